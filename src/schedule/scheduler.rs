//! Gives each storage of a plan its place, and schedules each group in turn.

use std::ops::Range;

use gradfuse_jit::Width;

use super::arrays::{Conversion, IndexCopy, Layouts, OutputLayout};
use super::chunks::{self, Cuts, Vectors};
use super::locals::{self, Locals};
use super::loops::{Loops, Split, Workload, WritePath};
use super::memory::{Address, Arena, Base, Partials, Placed, PlacedIndices, Workspace};
use super::path::Path;
use super::tiler::Tiler;
use super::{
    GridPath, Matmul, RoutineCall, ScheduledGroup, ScheduledStep, SharedResult, cutting, kernels,
};
use crate::array::Walk;
use crate::cancel;
use crate::costs::tiles::BYPASS_BYTES;
use crate::diagnostic::Result;
use crate::element::ElementType;
use crate::flat::{Flat, Reading};
use crate::fusion::{
    Access, Buffer, BufferId, Destination, Group, Plan, Step, Storage, StorageId, Work,
};
use crate::shape;

pub struct Scheduler<'a> {
    flat: &'a Flat,
    plan: &'a Plan,
    layouts: &'a Layouts<'a>,
    /// Those of the group that is being scheduled.
    vectors: Vectors,
    is_read: Vec<bool>,
    /// For each node, its uses by the results. One that has none serves only the alarm.
    uses_by_results: Vec<u32>,
    /// Where each storage is; a temporary is nowhere until its first group.
    storages: Vec<Option<Address>>,
    indices: Vec<PlacedIndices>,
    /// Whether writes to each storage may bypass the cache.
    may_bypass: Vec<bool>,
    pub workspace: Workspace,
    /// The bytes of scratch that each thread needs.
    pub scratch: usize,
}

/// The memory that lasts for one group.
#[derive(Default)]
struct GroupMemory {
    locals: Locals,
    /// The address and the size of each piece of workspace.
    reserved: Vec<(Address, usize)>,
    shared: Vec<SharedResult>,
}

impl<'a> Scheduler<'a> {
    pub fn new(flat: &'a Flat, plan: &'a Plan, layouts: &'a Layouts, width: Width) -> Self {
        Scheduler {
            flat,
            plan,
            layouts,
            vectors: Vectors::new(flat.typing.float, width),
            is_read: plan.storages_read(),
            uses_by_results: flat.uses_by(flat.results()),
            storages: Vec::new(),
            indices: Vec::new(),
            may_bypass: Vec::new(),
            workspace: Workspace::default(),
            scratch: 0,
        }
    }

    /// Places the inputs, outputs and constants. An input that kernels cannot read in place is copied.
    pub fn place_arrays(&mut self) -> Vec<Conversion> {
        let mut conversions = Vec::new();
        for (position, &storage) in self.plan.storages.iter().enumerate() {
            let start_of = |base, element| Some(Address::new(base, element, 0));
            let address = match storage {
                Storage::Input(_) if !self.is_read[position] => None,
                Storage::Input(reading) => Some(self.place_input(reading, &mut conversions)),
                Storage::Output(output) => {
                    start_of(Base::Output(output), self.layouts.outputs[output].element)
                }
                Storage::Constants => start_of(Base::Constants, ElementType::F64),
                Storage::Positions(_) => start_of(Base::Positions, ElementType::U8),
                Storage::Temporary(_) => None,
            };
            self.storages.push(address);
        }
        conversions
    }

    fn place_input(&mut self, reading: Reading, conversions: &mut Vec<Conversion>) -> Address {
        let layouts = self.layouts;
        let layout = &layouts.inputs[reading.input];
        let Some(distinct) = layouts.copied(reading) else {
            return Address::new(Base::Input(reading.input), layout.element, 0);
        };
        let walk = Walk::new(&distinct, &layout.strides);
        let to = self.workspace.allocate(layouts.given(reading).element, walk.size());
        conversions.push(Conversion { reading, element: layout.element, walk, to });
        to
    }

    /// Places each array of indices from the start of the call, and gives the copies of those that are inputs.
    pub fn place_indices(&mut self) -> Result<Vec<IndexCopy>> {
        let mut copies = Vec::new();
        for array in &self.plan.indices {
            let node = &self.flat[array.node];
            let address = self.storages[self.plan[array.buffer].storage.0]
                .get_or_insert_with(|| self.workspace.allocate(ElementType::U32, node.size()));
            let start = address.offset as usize;
            let strides = shape::standard_strides(&node.shape);
            self.indices.push(PlacedIndices { start, strides, extent: array.extent });
            if array.is_given {
                copies.push(IndexCopy::new(self.flat, array, self.layouts.inputs, start)?);
            }
        }
        Ok(copies)
    }

    /// Lets large outputs that nothing reads again be written past the cache.
    pub fn choose_bypasses(&mut self) {
        let layouts = self.layouts;
        let bytes = |output: &OutputLayout| {
            output
                .shape
                .iter()
                .fold(output.element.bytes(), |bytes, &extent| bytes.saturating_mul(extent))
        };
        let is_large =
            layouts.outputs.iter().map(bytes).fold(0, usize::saturating_add) >= BYPASS_BYTES;
        let may_bypass = |(storage, &is_read): (&Storage, &bool)| {
            let Storage::Output(position) = *storage else { return false };
            is_large && !is_read && layouts.outputs[position].is_aligned
        };
        self.may_bypass = self.plan.storages.iter().zip(&self.is_read).map(may_bypass).collect();
    }

    /// Schedules the groups, with each temporary in place from its first group to its last.
    pub fn groups(&mut self) -> Result<Vec<ScheduledGroup>> {
        let plan = self.plan;
        let temporaries: Vec<_> =
            plan.groups.iter().map(|group| temporaries(plan, group)).collect();
        let mut last_use = vec![0; plan.storages.len()];
        for (position, used) in temporaries.iter().enumerate() {
            used.iter().for_each(|(storage, ..)| last_use[storage.0] = position);
        }
        let mut groups = Vec::new();
        for (position, (group, used)) in plan.groups.iter().zip(&temporaries).enumerate() {
            let mut ending = Vec::new();
            for &(storage, element, size) in used {
                let address = self.storages[storage.0]
                    .get_or_insert_with(|| self.workspace.allocate(element, size));
                if last_use[storage.0] == position {
                    ending.push((*address, size));
                }
            }
            groups.push(self.group(group)?);
            ending.into_iter().for_each(|(address, size)| self.workspace.release(address, size));
        }
        Ok(groups)
    }

    fn group(&mut self, group: &Group) -> Result<ScheduledGroup> {
        let plan = self.plan;
        self.vectors = Vectors::new(plan[group.steps[0]].float, self.vectors.width);
        let mut memory = GroupMemory::default();
        let mut steps = Vec::new();
        let cuts;
        if group.row_axes.is_empty() {
            let step = &plan[group.steps[0]];
            let mut loops = self.loops(step, None, 0, &memory.locals);
            let cut = cutting::alone(plan, step, &loops, self.vectors);
            cuts = cut.cuts;
            loops.split = Some(Split { axis: cut.axis, scale: 1 });
            steps.push(self.step(step, loops, cuts, &mut memory)?);
        } else {
            cuts = cutting::together(plan, group, self.vectors);
            memory.locals = locals::place(plan, group, cuts.block_rows, self.vectors.lanes);
            for (&step, &axis) in group.steps.iter().zip(&group.row_axes) {
                let split = Some(Split { axis, scale: 1 });
                let loops = self.loops(&plan[step], split, cuts.block_rows, &memory.locals);
                steps.push(self.step(&plan[step], loops, cuts, &mut memory)?);
            }
        }
        memory.reserved.iter().for_each(|&(address, size)| self.workspace.release(address, size));
        self.need_scratch(memory.locals.size);
        Ok(ScheduledGroup { vectors: self.vectors, cuts, steps, shared: memory.shared })
    }

    fn need_scratch(&mut self, elements: usize) {
        self.scratch = self.scratch.max(elements.saturating_mul(self.vectors.dtype.bytes()));
    }

    fn placed(&self, id: BufferId, locals: &Locals) -> Placed {
        locals.placed.get(&id).cloned().unwrap_or_else(|| {
            let buffer = &self.plan[id];
            let nowhere = Address::new(Base::Workspace, buffer.element, 0);
            let mut address = self.storages[buffer.storage.0].unwrap_or(nowhere);
            address.offset = address.offset.wrapping_add(buffer.offset);
            if address.base == Base::Constants {
                address.element = self.vectors.dtype.element();
            }
            Placed { address, strides: buffer.strides.clone(), size: buffer.size() }
        })
    }

    fn loops(
        &self,
        step: &Step,
        split: Option<Split>,
        block_rows: usize,
        locals: &Locals,
    ) -> Loops {
        let read = |access: &Access| {
            Path::new(access, &self.placed(access.buffer, locals), step, &self.indices)
        };
        let write = |Destination { access, fold }: &Destination| {
            let placed = self.placed(access.buffer, locals);
            let node = self.plan[access.buffer].node;
            let storage = self.plan[access.buffer].storage.0;
            let serves_alarm = node.is_some_and(|id| self.uses_by_results[id.index()] == 0);
            WritePath {
                path: Path::new(access, &placed, step, &self.indices),
                fold: *fold,
                is_alarm: serves_alarm && placed.size == 1 && access.index.is_none(),
                size: placed.size,
                may_bypass_cache: self.may_bypass[storage],
                is_in_place: self.is_in_place(self.plan.storages[storage]),
            }
        };
        let mut loops = Loops {
            extents: step.domain.clone(),
            reads: step.reads.iter().map(read).collect(),
            writes: step.writes.iter().map(write).collect(),
            least_tile_rows: 1,
            is_joined: false,
            split,
        };
        match step.work {
            Work::Sweep(_) => {
                let instructions = chunks::instructions(step, self.vectors.float);
                loops.merge();
                loops.arrange(&Workload { instructions, vectors: self.vectors, block_rows });
            }
            Work::Matmul | Work::Routine { .. } => {}
        }
        loops
    }

    fn is_in_place(&self, storage: Storage) -> bool {
        matches!(storage, Storage::Output(output) if self.layouts.outputs[output].is_in_place)
    }

    /// `copies` arrays of `size` in the workspace, for this group only.
    fn reserve(&mut self, size: usize, copies: usize, memory: &mut GroupMemory) -> Partials {
        let pitch = Arena::pitch(size);
        let address =
            self.workspace.allocate(self.vectors.dtype.element(), pitch.saturating_mul(copies));
        memory.reserved.push((address, pitch.saturating_mul(copies)));
        Partials { offset: address.offset as usize, pitch }
    }

    fn step(
        &mut self,
        step: &Step,
        mut loops: Loops,
        cuts: Cuts,
        memory: &mut GroupMemory,
    ) -> Result<ScheduledStep> {
        let row_axis = loops.split.map_or(0, |split| split.axis);
        for (destination, write) in step.writes.iter().zip(&mut loops.writes) {
            if let Some(fold) = write.fold
                && write.is_shared(row_axis)
                && cuts.chunks() > 1
            {
                let partials = self.reserve(write.size, cuts.chunks() - 1, memory);
                write.path.address.partials = Some(partials);
                let (buffer, address) = (destination.access.buffer, write.path.address);
                memory.shared.push(SharedResult { buffer, address, size: write.size, fold });
            }
        }
        cancel::after_nodes(step.accesses().count())?;
        Ok(match &step.work {
            Work::Sweep(expression) => {
                let is_split = kernels::is_split(expression, self.vectors.float);
                let tiler = Tiler { loops: &loops, cuts, vectors: self.vectors, is_split };
                let scratch_start = memory.locals.size;
                let reserve = &mut |size, copies| self.reserve(size, copies, memory);
                let sweep = tiler.tile(expression, scratch_start, reserve);
                self.need_scratch(sweep.scratch_end);
                ScheduledStep::Sweep(sweep)
            }
            Work::Matmul => ScheduledStep::Matmul(Matmul {
                terms: loops.reads.as_chunks().0.to_vec(),
                product: loops.writes[0].path.clone(),
                extents: loops.extents,
                row_axis,
            }),
            &Work::Routine { routine, batch, ref cores, .. } => {
                let node = self.plan[step.writes[0].access.buffer].node;
                ScheduledStep::Routine(RoutineCall {
                    routine,
                    outer_axes: batch + cores[cores.len() - 1].len() - 2,
                    operands: loops
                        .paths()
                        .zip(cores)
                        .map(|(path, core)| grid_path(path, batch, core))
                        .collect(),
                    extents: loops.extents,
                    row_axis,
                    written: node.map(|id| self.flat[id].origin.node),
                })
            }
        })
    }
}

fn grid_path(path: &Path, batch: usize, core: &Range<usize>) -> GridPath {
    let axes = match core.len() {
        0 => [batch - 2, batch - 1],
        1 => [batch - 1, core.start],
        _ => [core.start, core.start + 1],
    };
    GridPath { path: path.clone(), axes }
}

/// The whole temporaries that a group uses, with their types and sizes.
fn temporaries(plan: &Plan, group: &Group) -> Vec<(StorageId, ElementType, usize)> {
    let mut found = Vec::new();
    for step in group.steps.iter().map(|&step| &plan[step]) {
        for id in step.accesses().map(|access| access.buffer).chain(plan.index_buffers(step)) {
            let Buffer { storage, element, .. } = plan[id];
            if let Storage::Temporary(size) = plan.storages[storage.0]
                && group.local_axis(id).is_none()
            {
                found.push((storage, element, size));
            }
        }
    }
    found.sort_unstable_by_key(|&(storage, ..)| storage);
    found.dedup();
    found
}
