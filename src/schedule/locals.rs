//! Places the buffers that exist only one block at a time in a thread's scratch.

use rustc_hash::FxHashMap;

use super::memory::{Address, Arena, Base, Placed};
use crate::costs::tiles::SHORT_ROW;
use crate::element::ElementType;
use crate::fusion::{BufferId, Group, Plan, Rows, Step, StepId, StorageId, Work};
use crate::shape::{self, Strides};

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
    let required = required_by_matrices(plan, group);
    let has_rows_inside =
        group.has_rows_inside && required.values().all(|&axis| axis == RowAxis::Innermost);
    let mut placed = FxHashMap::default();
    let mut allocations = FxHashMap::default();
    let mut arena = Arena::default();
    for &step in &group.steps {
        for local in locals_of(step) {
            let buffer = &plan[local.buffer];
            let row = Row::of(plan, local);
            let length = row.length;
            let is_short = length <= SHORT_ROW.max(lanes * 3 / 4) && block_rows >= lanes;
            let is_inside = length > 1 && (has_rows_inside || is_short);
            let preferred = if is_inside { RowAxis::Innermost } else { RowAxis::Outermost };
            let row_axis = required.get(&buffer.storage).copied().unwrap_or(preferred);
            let mut block = row.lay_out(buffer.element, local.axis, block_rows, row_axis);
            let (offset, _) = allocations
                .entry(buffer.storage)
                .or_insert_with(|| (arena.allocate(block.size), block.size));
            block.address.offset += *offset as isize;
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

/// The right factors and the results of a group's matmuls, which run their vectors along the columns,
/// and all operands of its routines on matrices.
fn required_by_matrices(plan: &Plan, group: &Group) -> FxHashMap<StorageId, RowAxis> {
    let mut required = FxHashMap::default();
    for (&step, &axis) in group.steps.iter().zip(&group.row_axes) {
        if matches!(plan[step].work, Work::Routine { routine, .. } if routine.is_on_matrices()) {
            let storages = plan[step].accesses().map(|access| plan[access.buffer].storage);
            required.extend(storages.map(|storage| (storage, RowAxis::Outermost)));
        }
        let Step { work: Work::Matmul, domain, reads, writes, .. } = &plan[step] else { continue };
        let is_cut_into_columns = axis + 2 == domain.len();
        let row_axis = if is_cut_into_columns { RowAxis::Innermost } else { RowAxis::Outermost };
        let accesses = reads.iter().skip(1).step_by(2).chain([&writes[0].access]);
        required.extend(accesses.map(|access| (plan[access.buffer].storage, row_axis)));
    }
    required
}

/// Where the elements of one row of a local lie, if the row has a run of memory to itself.
struct Row {
    offset: isize,
    strides: Strides,
    /// That of the run, which all buffers of one storage agree on.
    length: usize,
}

impl Row {
    fn of(plan: &Plan, local: Rows) -> Row {
        let buffer = &plan[local.buffer];
        if let Some(length) = plan.row_length(local) {
            return Row { offset: buffer.offset, strides: buffer.strides.clone(), length };
        }
        let mut shape = buffer.shape.clone();
        shape[local.axis] = 1;
        Row { offset: 0, strides: shape::standard_strides(&shape), length: shape.iter().product() }
    }

    /// A block of such rows along `axis`, in a piece of scratch that starts at 0.
    fn lay_out(
        self,
        element: ElementType,
        axis: usize,
        block_rows: usize,
        row_axis: RowAxis,
    ) -> Placed {
        let Row { offset, mut strides, length } = self;
        let (spacing, slide, size) = match row_axis {
            RowAxis::Outermost => (1, length as isize, length.saturating_mul(block_rows)),
            RowAxis::Innermost => {
                (Arena::pitch(block_rows) as isize, 1, length * Arena::pitch(block_rows))
            }
        };
        strides.iter_mut().for_each(|stride| *stride *= spacing);
        strides[axis] = slide;
        let address = Address {
            base: Base::Scratch,
            element,
            offset: offset * spacing,
            slide,
            partials: None,
        };
        Placed { address, strides, size }
    }
}
