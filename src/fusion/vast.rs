//! Vast temporaries: what a plan stores of them, and an order in which nothing runs between them and their readers.

use super::placement::Placement;
use super::{BufferId, Group, Plan, Step, Storage};
use crate::costs::chunks::LARGE_PARTIALS;
use crate::costs::groups::VAST;
use crate::flat::{Flat, Id, Op};

impl Plan {
    pub(super) fn is_vast(&self, buffer: BufferId) -> bool {
        matches!(self.storages[self[buffer].storage.0], Storage::Temporary(size) if size > VAST)
    }

    pub(super) fn has_vast(&self, step: &Step) -> bool {
        step.accesses().any(|access| self.is_vast(access.buffer))
    }

    /// The size of all the vast temporaries that exist whole, their partials included.
    pub(super) fn vast_elements_stored(&self) -> f64 {
        let of_group = |group: &Group| -> f64 {
            (0..group.steps.len()).map(|position| self.stored_by(group, position)).sum()
        };
        self.groups.iter().map(of_group).sum()
    }

    /// The same for the step at this `position` of a group.
    fn stored_by(&self, group: &Group, position: usize) -> f64 {
        let writes = self[group.steps[position]].writes.iter().map(|write| &write.access);
        let stored =
            writes.filter(|it| self.is_vast(it.buffer) && group.local_axis(it.buffer).is_none());
        let sizes = stored.map(|access| {
            let has_partials =
                group.row_axes.get(position).is_some_and(|&axis| !access.follows(axis));
            let copies = if has_partials { LARGE_PARTIALS } else { 1 };
            self[access.buffer].size() as f64 * copies as f64
        });
        sizes.sum()
    }
}

/// When a value is written, as vast temporaries see it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// It needs none.
    Before,
    Among,
    /// It comes from one, but nothing so large is made from it.
    After,
}

/// The phase of each node.
pub fn phases(flat: &Flat, placement: &Placement) -> Vec<Phase> {
    let mut is_vast = Vec::with_capacity(flat.nodes.len());
    let mut follows = Vec::with_capacity(flat.nodes.len());
    for (node, buffer) in flat.nodes.iter().zip(&placement.buffer_of) {
        follows.push(node.operands.iter().any(|id| is_vast[id.index()] || follows[id.index()]));
        is_vast.push(buffer.is_some_and(|buffer| placement.plan.is_vast(buffer)));
    }
    weights(flat, &follows).for_each(|weight| is_vast[weight.index()] = false);
    let precedes = precedes_large(flat);
    let phase = |id: Id| match (is_vast[id.index()], follows[id.index()]) {
        (false, false) => Phase::Before,
        (false, true) if !precedes[id.index()] => Phase::After,
        _ => Phase::Among,
    };
    flat.ids().map(phase).collect()
}

/// The factors that serve only to multiply what `follows` a vast temporary. Each of its blocks needs all of them.
fn weights(flat: &Flat, follows: &[bool]) -> impl Iterator<Item = Id> {
    let uses = flat.use_counts();
    let under_view = |id: Id| flat[id].viewed().unwrap_or(id);
    let matmuls = flat.nodes.iter().filter(|node| node.op == Op::Matmul);
    let products = matmuls.flat_map(|node| node.operands.as_chunks::<2>().0);
    let sides = products.flat_map(|&[left, right]| [[left, right], [right, left]]);
    sides.filter_map(move |factors| {
        let [weight, other] = factors.map(under_view);
        let is_weight = follows[other.index()] && !follows[weight.index()];
        (is_weight && uses[weight.index()] == 1).then_some(weight)
    })
}

/// For each node, whether it or anything made from it has an operand or a result as large as a vast temporary.
fn precedes_large(flat: &Flat) -> Vec<bool> {
    let mut precedes = vec![false; flat.nodes.len()];
    for id in flat.ids().rev() {
        let operands = &flat[id].operands;
        if precedes[id.index()] || operands.iter().chain([&id]).any(|&it| flat[it].size() > VAST) {
            operands.iter().chain([&id]).for_each(|it| precedes[it.index()] = true);
        }
    }
    precedes
}
