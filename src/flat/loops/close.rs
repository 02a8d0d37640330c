//! Makes a loop of all that depends on the slots of an open one.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Binding, Loop, OpenLoop, Wanted};
use crate::element::{DType, ElementType};
use crate::flat::{Builder, Extension, Flat, Id, Kind, Node, Op, Operands, Role, Routine, Typing};

/// The further nodes that the derivatives of a node need.
type Attached<'a, X> = &'a dyn Fn(&Node<X>) -> Operands;

impl<X: Extension> Builder<X> {
    /// The `wanted` results. The loop stays open, and can be closed again for others.
    pub fn close(&mut self, open: OpenLoop, wanted: &[Wanted]) -> Vec<Id> {
        self.close_with(open, wanted, &|_| Operands::new())
    }

    pub fn close_with(
        &mut self,
        open: OpenLoop,
        wanted: &[Wanted],
        attached: Attached<X>,
    ) -> Vec<Id> {
        let inside = self.inside_with(open, wanted.iter().map(|it| it.value()), attached);
        let mut collected = Vec::new();
        for &result in wanted {
            let is_inside = inside.binary_search(&result.value()).is_ok();
            if is_inside && matches!(result, Wanted::Collected(_)) && !collected.contains(&result) {
                collected.push(result);
            }
        }
        let Closed { closed, operands, carries } =
            Closer::new(self, open, &inside).close(&collected, attached);
        let closed = closed.shared();
        let all = Vec::from_iter(carries.into_iter().map(Wanted::Last).chain(collected));
        let result = |wanted: &Wanted| match all.iter().position(|it| it == wanted) {
            Some(result) => self.result(&closed, &operands, result),
            None => {
                let to = [&[closed.count], &self[wanted.value()].shape[..]].concat();
                self.broadcast(wanted.value(), &to)
            }
        };
        wanted.iter().map(result).collect()
    }

    /// The nodes that depend on a slot, among those that the `roots` need in any step. They are sorted.
    pub fn inside(&self, open: OpenLoop, roots: impl IntoIterator<Item = Id>) -> Vec<Id> {
        self.inside_with(open, roots, &|_| Operands::new())
    }

    /// The same, where a node also needs those that are `attached` to it.
    fn inside_with(
        &self,
        open: OpenLoop,
        roots: impl IntoIterator<Item = Id>,
        attached: Attached<X>,
    ) -> Vec<Id> {
        let slots = &self.bindings(open).of_slots;
        let Some(&earliest) = slots.keys().min() else { return Vec::new() };
        let mut pending = Vec::from_iter(roots);
        let mut found = FxHashSet::default();
        while let Some(id) = pending.pop() {
            if id >= earliest && found.insert(id) {
                match slots.get(&id) {
                    Some(&Binding::Carry { next, .. }) => pending.push(next),
                    Some(Binding::Row(_)) => {}
                    None => pending.extend(self[id].operands.iter().chain(&attached(&self[id]))),
                }
            }
        }
        let mut sorted = Vec::from_iter(found.drain());
        sorted.sort_unstable();
        sorted.retain(|&id| {
            let depends =
                slots.contains_key(&id) || self[id].operands.iter().any(|it| found.contains(it));
            depends && found.insert(id)
        });
        sorted
    }
}

struct Closed<X> {
    closed: Loop<X>,
    operands: Vec<Id>,
    /// The slot of each carry.
    carries: Vec<Id>,
}

/// Copies the inside of an open loop to a body.
struct Closer<'a, X> {
    outer: &'a mut Builder<X>,
    open: OpenLoop,
    inside: &'a [Id],
    body: Builder<X>,
    /// The node of the body for each that has been copied or captured.
    copies: FxHashMap<Id, Id>,
    operands: Vec<Id>,
    /// The slot and the next value of each carry.
    carries: Vec<(Id, Id)>,
    scanned: usize,
}

impl<'a, X: Extension> Closer<'a, X> {
    /// Gives the slots among the nodes `inside` their inputs.
    fn new(outer: &'a mut Builder<X>, open: OpenLoop, inside: &'a [Id]) -> Self {
        let bound =
            Vec::from_iter(inside.iter().filter_map(|&id| Some((id, outer.binding(open, id)?))));
        let typing = Typing { inputs: [].into(), outputs: [].into(), ..outer.typing };
        let (body, copies) = (Builder::new(typing), FxHashMap::default());
        let (operands, carries) = (Vec::new(), Vec::new());
        let mut closer =
            Closer { outer, open, inside, body, copies, operands, carries, scanned: 0 };
        for &(slot, binding) in &bound {
            if let Binding::Carry { first, next } = binding {
                closer.add_input(slot, first);
                closer.carries.push((slot, next));
            }
        }
        for &(slot, binding) in &bound {
            if let Binding::Row(array) = binding {
                closer.add_input(slot, array);
                closer.scanned += 1;
            }
        }
        closer
    }

    /// Makes the input that stands for `id`, and has its numbers from the loop's `operand`.
    fn add_input(&mut self, id: Id, operand: Id) -> Id {
        let outer = &self.outer;
        let is_widened = outer[operand].dtype.is_wide() && !outer[id].dtype.is_whole();
        let element = if is_widened { ElementType::F64 } else { outer.stored_type(id).element() };
        self.body.origin = outer[id].origin;
        let input = self.body.add_input(element, &outer[id].shape);
        self.operands.push(operand);
        self.copies.insert(id, input);
        input
    }

    fn close(mut self, collected: &[Wanted], attached: Attached<X>) -> Closed<X> {
        let inside = self.inside;
        for &id in inside {
            if !self.copies.contains_key(&id) {
                let copy = self.copy(id);
                self.copies.insert(id, copy);
            }
        }
        let (carries, nexts): (Vec<Id>, Vec<Id>) = self.carries.iter().copied().unzip();
        let rows = || collected.iter().map(|it| it.value());
        let outputs = nexts.into_iter().chain(rows()).map(|id| self.value(id)).collect();
        let of_rows = rows().map(|id| self.outer.stored_type(id).element());
        let elements: Arc<[ElementType]> =
            self.body.typing.inputs[..carries.len()].iter().copied().chain(of_rows).collect();
        let mut attached: Vec<_> =
            inside.iter().filter_map(|&id| self.attachment(id, attached)).collect();
        let (typing, nodes) = (Typing { outputs: elements, ..self.body.typing }, self.body.nodes);
        let body = Flat { typing, nodes, outputs, has_alarm: false, named: Vec::new() };
        let held = attached.iter_mut().flat_map(|(id, further)| further.iter_mut().chain([id]));
        let body = body.without_unused(held.collect());
        let bindings = self.outer.bindings(self.open);
        let closed = Loop {
            count: bindings.count,
            carried: carries.len(),
            scanned: self.scanned,
            body,
            attached,
            numbering: bindings.numbering,
            axes: <_>::default(),
            readers: <_>::default(),
            step_work: <_>::default(),
        };
        Closed { closed, operands: self.operands, carries }
    }

    fn attachment(&mut self, id: Id, attached: Attached<X>) -> Option<(Id, Operands)> {
        let further = Some(attached(&self.outer[id])).filter(|further| !further.is_empty())?;
        Some((self.copies[&id], further.into_iter().map(|id| self.value(id)).collect()))
    }

    fn copy(&mut self, id: Id) -> Id {
        let node = self.outer[id].clone();
        let x: Operands = (0..node.operands.len()).map(|side| self.operand(&node, side)).collect();
        self.body.origin = node.origin;
        match &node.op {
            Op::Calculus(label) if label.ends_with_its_loop() => x[0],
            Op::Calculus(_) => self.body.node(node.op, x, node.shape),
            Op::Leaf(_) | Op::Map(_) | Op::Move(_) | Op::Fold(_) | Op::Matmul => {
                self.body.apply(node.op, &x, &node.shape)
            }
            Op::Routine(_) | Op::Loop(_) => self.body.apply(node.op, &x, &node.shape),
        }
    }

    /// The operand of `user` at `side`. An input is a rounded number, and no checked index.
    fn operand(&mut self, user: &Node<X>, side: usize) -> Id {
        let id = user.operands[side];
        let is_slot = self.outer.binding(self.open, id).is_some();
        let is_copied = !is_slot && self.inside.binary_search(&id).is_ok();
        let indexed = user.indexed_axis(&self.outer.nodes);
        if let Some(indexed) = indexed.filter(|_| user.op.role(side) == Role::Index && !is_copied) {
            let exact = if is_slot { id } else { self.outer.exact_up_to(id, indexed.extent) };
            let numbers = self.value(exact);
            let check = Routine::Check { axis: indexed.axis, extent: indexed.extent, aligned: 0 };
            let was_checked = self.outer[id].checked_extent().is_some();
            let op = if was_checked { self.outer[id].op.clone() } else { Op::Routine(check) };
            self.body.origin = user.origin;
            return self.body.apply(op, &[numbers], &self.outer[id].shape);
        }
        let operand = &self.outer[id];
        let is_exact = operand.dtype.kind == Kind::Exact && operand.op.filling().is_none();
        if is_exact && !is_copied && !is_slot && user.dtype.float == DType::F64 {
            let wide = self.outer.in_float(id, DType::F64);
            return self.value(wide);
        }
        self.value(id)
    }

    /// The copy of `id`, or else the constant or the input that stands for it.
    fn value(&mut self, id: Id) -> Id {
        let node = &self.outer[id];
        if let Some(&copy) = self.copies.get(&id) {
            copy
        } else if node.op.filling().is_some() {
            self.body.origin = node.origin;
            self.body.apply(node.op.clone(), &[], &node.shape)
        } else {
            self.add_input(id, id)
        }
    }
}
