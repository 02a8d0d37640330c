//! Gathers the values that are written to memory into steps, in an order that respects their inputs.
//!
//! A sweep takes everything of its domain that is ready. Matmuls and small domains go first, so that
//! more is ready by the time a large sweep starts.

use std::collections::BTreeMap;

use super::placement::{Placement, is_unit_view};
use super::{BufferId, Reason};
use crate::flat::{Flat, Id, Op, Shape, shape};

/// A value to write.
#[derive(Clone, Copy)]
pub struct Task {
    pub node: Id,
    pub buffer: BufferId,
    /// It only copies the value, whose own buffer, if it has one, is another.
    pub is_copy: bool,
}

/// The tasks of one step: a matmul, or any number that share a domain.
pub struct Batch {
    pub domain: Shape,
    pub tasks: Vec<Task>,
}

pub fn batches(flat: &Flat, placement: &Placement, fuse: bool) -> Vec<Batch> {
    let mut queue = Queue::new(flat, placement);
    let mut batches = Vec::new();
    loop {
        while let Some(item) = queue.released.pop() {
            queue.release(item);
        }
        let Some(mut entry) = queue.ready.first_entry() else { return batches };
        let (key, mut tasks) = (entry.key().clone(), Vec::new());
        if key.0 == MATMUL || !fuse {
            let item = entry.get_mut().pop();
            tasks.extend(item.and_then(|item| queue.tasks[item]));
            queue
                .released
                .extend(item.iter().flat_map(|&item| &queue.users[item]).map(|user| user.item));
            if entry.get().is_empty() {
                entry.remove();
            }
        } else {
            queue.fill_sweep(&key, &mut tasks);
        }
        batches.push(Batch { domain: key.1, tasks });
    }
}

/// The size and shape of a domain; the size of a matmul counts as this.
type Key = (usize, Shape);
const MATMUL: usize = 0;

#[derive(Clone, Copy)]
struct User {
    item: usize,
    /// It reads the value at the sweep's own position, so it can join the same sweep.
    is_aligned: bool,
}

/// The items are the nodes, and then the copies.
struct Queue<'a> {
    flat: &'a Flat,
    tasks: Vec<Option<Task>>,
    users: Vec<Vec<User>>,
    waiting_for: Vec<u32>,
    /// Items of which one more input has become available.
    released: Vec<usize>,
    ready: BTreeMap<Key, Vec<usize>>,
}

impl<'a> Queue<'a> {
    fn new(flat: &'a Flat, placement: &Placement) -> Self {
        let own_task = |node: Id| {
            let buffer = placement.buffer_of[node.index()]?;
            let is_filled_by_others = matches!(flat[node].op, Op::Reshape | Op::Concat { .. });
            (placement.plan[buffer].reason != Reason::Given && !is_filled_by_others)
                .then_some(Task { node, buffer, is_copy: false })
        };
        let copies = placement
            .copies
            .iter()
            .map(|copy| Some(Task { node: copy.node, buffer: copy.buffer, is_copy: true }));
        let tasks: Vec<Option<Task>> = flat.ids().map(own_task).chain(copies).collect();
        // Every item starts with one release to come, which wakes those that wait for nothing.
        let (mut users, mut waiting_for) = (vec![Vec::new(); tasks.len()], vec![1; tasks.len()]);
        let mut link = |from: usize, item: usize, is_aligned: bool| {
            users[from].push(User { item, is_aligned });
            waiting_for[item] += 1;
        };
        for id in flat.ids() {
            for (side, &operand) in flat[id].operands.iter().enumerate() {
                link(operand.index(), id.index(), is_aligned(flat, id, side));
            }
        }
        for (item, copy) in (flat.nodes.len()..).zip(&placement.copies) {
            link(copy.node.index(), item, true);
            copy.owner.into_iter().for_each(|owner| link(item, owner.index(), false));
        }
        let released = (0..tasks.len()).rev().collect();
        Queue { flat, tasks, users, waiting_for, released, ready: BTreeMap::new() }
    }

    /// Counts one input of `item` as available. True if that makes a value with no task available.
    fn count_down(&mut self, item: usize) -> bool {
        self.waiting_for[item] -= 1;
        match self.tasks[item] {
            _ if self.waiting_for[item] > 0 => false,
            Some(task) => {
                self.ready.entry(self.key(task)).or_default().push(item);
                false
            }
            None => true,
        }
    }

    fn release(&mut self, item: usize) {
        if self.count_down(item) {
            self.released.extend(self.users[item].iter().map(|user| user.item));
        }
    }

    fn key(&self, task: Task) -> Key {
        let node = &self.flat[task.node];
        let swept = match node.op {
            _ if task.is_copy => node,
            Op::Matmul => return (MATMUL, Shape::new()),
            Op::Reduce(_) | Op::Scatter { .. } => &self.flat[node.operands[0]],
            _ => node,
        };
        (swept.size(), shape::squeeze(&swept.shape))
    }

    /// Takes the ready tasks of one domain, and those that become ready inside their sweep.
    fn fill_sweep(&mut self, key: &Key, tasks: &mut Vec<Task>) {
        while let Some(mut available) = self.ready.remove(key) {
            tasks.extend(available.iter().filter_map(|&item| self.tasks[item]));
            while let Some(item) = available.pop() {
                let is_folded = self
                    .flat
                    .nodes
                    .get(item)
                    .is_some_and(|node| matches!(node.op, Op::Reduce(_) | Op::Scatter { .. }));
                for user in std::mem::take(&mut self.users[item]) {
                    if is_folded || !user.is_aligned {
                        self.released.push(user.item);
                    } else if self.count_down(user.item) {
                        available.push(user.item);
                    }
                }
            }
        }
        tasks.sort_by_key(|task| task.node);
    }
}

fn is_aligned(flat: &Flat, id: Id, side: usize) -> bool {
    let node = &flat[id];
    match node.op {
        Op::Reduce(_) | Op::Scatter { .. } => side == 0,
        Op::View(_) => is_unit_view(flat, id),
        _ => node.op.is_pointwise() && flat[node.operands[side]].size() == node.size(),
    }
}
