//! Places the buffers that exist only one block at a time in a thread's scratch.

use rustc_hash::FxHashMap;

use super::layout::{Address, Arena, Base, Placed};
use crate::flat::{Shape, shape};
use crate::fusion::{BufferId, Group, Plan, StepId, StorageId};

/// Rows up to this long, or up to three quarters of a vector, would leave too many lanes idle.
const SHORT_ROW: usize = 7;

/// The row axis of `buffer`, if it is local to the group.
pub fn local_axis(group: &Group, buffer: BufferId) -> Option<usize> {
    let found = group.locals.binary_search_by_key(&buffer, |&(buffer, _)| buffer).ok()?;
    Some(group.locals[found].1)
}

/// Places one block of each local for as long as it is used. Also gives the size of the scratch.
pub fn place(
    plan: &Plan,
    group: &Group,
    block_rows: usize,
    lanes: usize,
) -> (FxHashMap<BufferId, Placed>, usize) {
    let locals_of = |step: StepId| {
        let accesses = plan[step].accesses();
        accesses.filter_map(|access| Some((access.buffer, local_axis(group, access.buffer)?)))
    };
    let mut last_use: FxHashMap<StorageId, StepId> = FxHashMap::default();
    for &step in &group.steps {
        last_use.extend(locals_of(step).map(|(buffer, _)| (plan[buffer].storage, step)));
    }
    let (mut placed, mut offsets, mut arena) =
        (FxHashMap::default(), FxHashMap::default(), Arena::default());
    for &step in &group.steps {
        for (id, axis) in locals_of(step) {
            let buffer = &plan[id];
            // Reshapes of one value have rows of one length, so they agree on this.
            let length = buffer.size() / buffer.shape[axis];
            let is_short = length <= SHORT_ROW.max(lanes * 3 / 4) && block_rows >= lanes;
            let mut block =
                lay_out(&buffer.shape, axis, block_rows, group.has_rows_inside || is_short);
            let (offset, _) = offsets
                .entry(buffer.storage)
                .or_insert_with(|| (arena.allocate(block.size), block.size));
            block.address.offset = *offset as isize;
            placed.insert(id, block);
        }
        for storage in locals_of(step).map(|(buffer, _)| plan[buffer].storage) {
            if last_use[&storage] == step
                && let Some((offset, size)) = offsets.remove(&storage)
            {
                arena.release(offset, size);
            }
        }
    }
    (placed, arena.size)
}

/// A block of an array, with its row axis either outermost or innermost.
fn lay_out(whole: &[usize], axis: usize, block_rows: usize, rows_inside: bool) -> Placed {
    let mut row = Shape::from_slice(whole);
    row[axis] = 1;
    let (length, mut strides) = (row.iter().product::<usize>(), shape::standard_strides(&row));
    let mut size = length.saturating_mul(block_rows);
    strides[axis] = length as isize;
    if rows_inside && length > 1 {
        let pitch = Arena::pitch(block_rows);
        strides.iter_mut().for_each(|stride| *stride *= pitch as isize);
        (strides[axis], size) = (1, length * pitch);
    }
    let address = Address { slide: strides[axis], ..Address::new(Base::Scratch, 0) };
    Placed { address, strides, size }
}
