//! Places the buffers that exist only one block at a time in a thread's scratch.

use rustc_hash::{FxHashMap, FxHashSet};

use super::memory::{Address, Arena, Base, Placed};
use crate::costs::tiles::SHORT_ROW;
use crate::fusion::{BufferId, Group, Plan, Rows, StepId, StorageId, Work};
use crate::shape::{self, Shape};

#[derive(Default)]
pub struct Locals {
    pub placed: FxHashMap<BufferId, Placed>,
    /// The elements of scratch that they take.
    pub size: usize,
}

/// Where the row axis of a block lies in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
enum RowAxis {
    Outermost,
    Innermost,
}

/// Places one block of each local for as long as it is used.
pub fn place(plan: &Plan, group: &Group, block_rows: usize, lanes: usize) -> Locals {
    let locals_of = |step: StepId| {
        let buffers = plan[step].accesses().map(|access| access.buffer);
        buffers.filter_map(|buffer| Some(Rows { buffer, axis: group.local_axis(buffer)? }))
    };
    let mut last_use: FxHashMap<StorageId, StepId> = FxHashMap::default();
    for &step in &group.steps {
        last_use.extend(locals_of(step).map(|local| (plan[local.buffer].storage, step)));
    }
    // A matmul runs its vectors along the rows of its right factors and of its result.
    let matmuls = group
        .steps
        .iter()
        .map(|&step| &plan[step])
        .filter(|step| matches!(step.work, Work::Matmul));
    let in_rows = matmuls
        .flat_map(|step| step.reads.iter().skip(1).step_by(2).chain([&step.writes[0].access]));
    let by_rows: FxHashSet<StorageId> = in_rows.map(|access| plan[access.buffer].storage).collect();
    let mut placed = FxHashMap::default();
    let mut allocations = FxHashMap::default();
    let mut arena = Arena::default();
    for &step in &group.steps {
        for local in locals_of(step) {
            let buffer = &plan[local.buffer];
            // Reshapes of one value have rows of one length, so they agree on this.
            let length = buffer.size() / buffer.shape[local.axis];
            let is_short = length <= SHORT_ROW.max(lanes * 3 / 4) && block_rows >= lanes;
            let is_inside = length > 1
                && (group.has_rows_inside || is_short)
                && !by_rows.contains(&buffer.storage);
            let row_axis = if is_inside { RowAxis::Innermost } else { RowAxis::Outermost };
            let mut block = lay_out(&buffer.shape, local.axis, block_rows, row_axis);
            let (offset, _) = allocations
                .entry(buffer.storage)
                .or_insert_with(|| (arena.allocate(block.size), block.size));
            block.address.offset = *offset as isize;
            placed.insert(local.buffer, block);
        }
        for storage in locals_of(step).map(|local| plan[local.buffer].storage) {
            if last_use[&storage] == step
                && let Some((offset, size)) = allocations.remove(&storage)
            {
                arena.release(offset, size);
            }
        }
    }
    Locals { placed, size: arena.size }
}

/// A block of an array whose rows lie along `axis`.
fn lay_out(whole: &[usize], axis: usize, block_rows: usize, row_axis: RowAxis) -> Placed {
    let mut row = Shape::from_slice(whole);
    row[axis] = 1;
    let length = row.iter().product::<usize>();
    let mut strides = shape::standard_strides(&row);
    let mut size = length.saturating_mul(block_rows);
    strides[axis] = length as isize;
    if row_axis == RowAxis::Innermost {
        let pitch = Arena::pitch(block_rows);
        strides.iter_mut().for_each(|stride| *stride *= pitch as isize);
        strides[axis] = 1;
        size = length * pitch;
    }
    let address = Address { slide: strides[axis], ..Address::new(Base::Scratch, 0) };
    Placed { address, strides, size }
}
