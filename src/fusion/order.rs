//! Gathers the values that are written to memory into steps, in an order that respects their inputs.
//!
//! A sweep takes everything of its domain that is ready. Matmuls and small domains go first, so that
//! more is ready by the time a large sweep starts. Where the aim is memory, that holds within each phase.

use std::collections::BTreeMap;

use super::placement::{Duplicate, Placement};
use super::vast::{self, Phase};
use super::{Aim, BufferId, Fusing, Plan, Reason};
use crate::cancel;
use crate::diagnostic::Result;
use crate::element::DType;
use crate::flat::{Flat, Folding, Id, Kind, Move, Op, Routine};
use crate::shape::{self, Shape};

/// A value to write to memory.
#[derive(Clone, Copy)]
pub struct Store {
    pub node: Id,
    pub buffer: BufferId,
    pub job: Job,
    /// The dtype of its step.
    pub float: DType,
}

/// How a store gets its value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Job {
    /// A sweep over the value computes it.
    Compute,
    /// A sweep over the value copies it. Its own buffer, if it has one, is another.
    Duplicate,
    /// A sweep over its first operand folds that.
    Fold(Folding),
    Matmul,
    Routine(Routine),
}

impl Store {
    /// The store that fills the buffer of `node`, unless it has none, is given, or is filled in parts.
    fn of_node(flat: &Flat, placement: &Placement, node: Id) -> Option<Store> {
        let buffer = placement.buffer_of[node.index()]?;
        let job = match flat[node].op {
            _ if placement.plan[buffer].reason == Reason::Given => return None,
            Op::Leaf(_)
            | Op::Move(Move::Reshape | Move::Concat { .. })
            | Op::Loop(_)
            | Op::Calculus(_) => {
                return None;
            }
            Op::Map(_) | Op::Move(Move::View(_) | Move::Embed(_) | Move::Take { .. }) => {
                Job::Compute
            }
            Op::Fold(folding) => Job::Fold(folding),
            Op::Matmul => Job::Matmul,
            Op::Routine(routine) => Job::Routine(routine),
        };
        Some(Store { node, buffer, job, float: flat[node].dtype.float })
    }

    fn of_duplicate(flat: &Flat, placement: &Placement, duplicate: &Duplicate) -> Store {
        let Duplicate { node, buffer, .. } = *duplicate;
        let dtype = flat[node].dtype;
        let keeps_digits =
            dtype.kind == Kind::Exact && DType::F64.carries(placement.plan[buffer].element);
        Store {
            node,
            buffer,
            job: Job::Duplicate,
            float: if keeps_digits { DType::F64 } else { dtype.float },
        }
    }

    /// The value whose positions its sweep visits.
    pub fn swept(self, flat: &Flat) -> Id {
        match self.job {
            Job::Fold(_) => flat[self.node].operands[0],
            Job::Compute | Job::Duplicate | Job::Matmul | Job::Routine(_) => self.node,
        }
    }
}

/// The stores of one step: a matmul, a routine, or any number that share a domain and a dtype.
pub struct Batch {
    pub domain: Shape,
    pub stores: Vec<Store>,
}

pub fn batches(flat: &Flat, placement: &Placement, fusing: Fusing, aim: Aim) -> Result<Vec<Batch>> {
    let mut queue = Queue::new(flat, placement, aim);
    let mut batches = Vec::new();
    loop {
        while let Some(item) = queue.released.pop() {
            cancel::after_nodes(1)?;
            queue.release(item);
        }
        let Some(priority) = queue.ready.keys().next().cloned() else { return Ok(batches) };
        let stores = match (&priority.kind, fusing) {
            (StepKind::Sweep { .. }, Fusing::WhereItPays) => queue.take_sweep(&priority),
            (StepKind::Alone, _) | (_, Fusing::Never) => queue.take_one(&priority),
        };
        let domain = match priority.kind {
            StepKind::Alone => Shape::new(),
            StepKind::Sweep { domain, .. } => domain,
        };
        batches.push(Batch { domain, stores });
    }
}

/// Of the stores that are ready, the least go first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Priority {
    phase: Option<Phase>,
    kind: StepKind,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum StepKind {
    /// A matmul or a routine.
    Alone,
    Sweep {
        size: usize,
        domain: Shape,
        is_double: bool,
    },
}

#[derive(Clone, Copy)]
struct User {
    item: usize,
    /// It reads the value at the sweep's own position, so it can join the same sweep.
    is_aligned: bool,
}

/// The items are the nodes, and then the duplicates.
struct Queue<'a> {
    flat: &'a Flat,
    plan: &'a Plan,
    /// That of each node, if the aim is memory.
    phases: Option<Vec<Phase>>,
    stores: Vec<Option<Store>>,
    users: Vec<Vec<User>>,
    waiting_for: Vec<u32>,
    /// Items of which one more input has become available.
    released: Vec<usize>,
    ready: BTreeMap<Priority, Vec<usize>>,
}

impl<'a> Queue<'a> {
    fn new(flat: &'a Flat, placement: &'a Placement, aim: Aim) -> Self {
        let originals = flat.ids().map(|node| Store::of_node(flat, placement, node));
        let duplicates = placement.duplicates.iter();
        let duplicates = duplicates.map(|it| Some(Store::of_duplicate(flat, placement, it)));
        let stores: Vec<Option<Store>> = originals.chain(duplicates).collect();
        let mut users = vec![Vec::new(); stores.len()];
        // Every item starts with one release to come, which wakes those that wait for nothing.
        let mut waiting_for = vec![1; stores.len()];
        let mut link = |from: usize, user: User| {
            users[from].push(user);
            waiting_for[user.item] += 1;
        };
        for id in flat.ids() {
            for (side, &operand) in flat[id].operands.iter().enumerate() {
                let is_aligned = is_aligned(flat, id, side);
                link(operand.index(), User { item: id.index(), is_aligned });
            }
        }
        for (item, duplicate) in (flat.nodes.len()..).zip(&placement.duplicates) {
            link(duplicate.node.index(), User { item, is_aligned: true });
            if let Some(owner) = duplicate.owner {
                link(item, User { item: owner.index(), is_aligned: false });
                // Written early, the constant parts of a vast `concat` would make all of it exist.
                let is_constant = |id: Id| flat[id].op.filling().is_some();
                if is_constant(duplicate.node)
                    && placement.plan.is_vast(duplicate.buffer)
                    && let Some(part) =
                        flat[owner].operands.iter().find(|&&part| !is_constant(part))
                {
                    link(part.index(), User { item, is_aligned: false });
                }
            }
        }
        let released = (0..stores.len()).rev().collect();
        Queue {
            flat,
            plan: &placement.plan,
            phases: (aim == Aim::Memory).then(|| vast::phases(flat, placement)),
            stores,
            users,
            waiting_for,
            released,
            ready: BTreeMap::new(),
        }
    }

    /// Counts one input of `item` as available. True if that makes a value with no store available.
    fn count_down(&mut self, item: usize) -> bool {
        self.waiting_for[item] -= 1;
        if self.waiting_for[item] > 0 {
            return false;
        }
        let Some(store) = self.stores[item] else { return true };
        self.ready.entry(self.priority(store)).or_default().push(item);
        false
    }

    fn release(&mut self, item: usize) {
        if self.count_down(item) {
            self.released.extend(self.users[item].iter().map(|user| user.item));
        }
    }

    fn priority(&self, store: Store) -> Priority {
        let swept = &self.flat[store.swept(self.flat)];
        let kind = match store.job {
            Job::Matmul | Job::Routine(_) => StepKind::Alone,
            Job::Compute | Job::Duplicate | Job::Fold(_) => {
                let (size, domain) = (swept.size(), shape::squeeze(&swept.shape));
                StepKind::Sweep { size, domain, is_double: store.float == DType::F64 }
            }
        };
        Priority { phase: self.phase(store), kind }
    }

    fn phase(&self, store: Store) -> Option<Phase> {
        let of_node = self.phases.as_ref()?[store.node.index()];
        let is_vast_copy = store.job == Job::Duplicate && self.plan.is_vast(store.buffer);
        Some(if is_vast_copy { Phase::Among } else { of_node })
    }

    /// Takes the store of this priority that became ready last.
    fn take_one(&mut self, priority: &Priority) -> Vec<Store> {
        let mut items = self.ready.remove(priority).unwrap_or_default();
        let Some(item) = items.pop() else { return Vec::new() };
        if !items.is_empty() {
            self.ready.insert(priority.clone(), items);
        }
        self.released.extend(self.users[item].iter().map(|user| user.item));
        Vec::from_iter(self.stores[item])
    }

    /// Takes the ready stores of one domain, and those that become ready inside their sweep.
    fn take_sweep(&mut self, priority: &Priority) -> Vec<Store> {
        let mut stores = Vec::new();
        while let Some(mut available) = self.ready.remove(priority) {
            stores.extend(available.iter().filter_map(|&item| self.stores[item]));
            while let Some(item) = available.pop() {
                let is_complete_only_after =
                    self.stores[item].is_some_and(|store| match store.job {
                        Job::Fold(_) | Job::Matmul | Job::Routine(_) => true,
                        Job::Compute | Job::Duplicate => false,
                    });
                for user in std::mem::take(&mut self.users[item]) {
                    if is_complete_only_after || !user.is_aligned {
                        self.released.push(user.item);
                    } else if self.count_down(user.item) {
                        available.push(user.item);
                    }
                }
            }
        }
        stores.sort_by_key(|store| store.node);
        stores
    }
}

/// Whether the sweep of `id` meets each element of the operand at `side` once, in the operand's order.
fn is_aligned(flat: &Flat, id: Id, side: usize) -> bool {
    let node = &flat[id];
    match node.op {
        Op::Map(_) => flat[node.operands[side]].size() == node.size(),
        Op::Move(Move::View(_)) => node.is_unit_view(&flat.nodes),
        Op::Fold(_) => side == 0,
        Op::Leaf(_)
        | Op::Move(Move::Embed(_) | Move::Reshape | Move::Concat { .. } | Move::Take { .. })
        | Op::Matmul
        | Op::Routine(_)
        | Op::Loop(_)
        | Op::Calculus(_) => false,
    }
}
