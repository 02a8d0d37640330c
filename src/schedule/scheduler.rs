//! Gives each storage of a plan its place, and schedules each group in turn.

use super::arrays::{Conversion, IndexCopy, Layouts};
use super::chunks::{self, Cuts, Vectors};
use super::locals::{self, Locals};
use super::loops::{Loops, Split, Workload, WritePath};
use super::memory::{Address, Arena, Base, Partials, Placed, PlacedIndices};
use super::path::Path;
use super::sweep::Route;
use super::tiler::Tiler;
use super::{Matmul, ScheduledGroup, ScheduledStep, SharedResult, cutting};
use crate::array::Walk;
use crate::cancel;
use crate::costs::tiles::BYPASS_BYTES;
use crate::diagnostic::Result;
use crate::flat::Flat;
use crate::fusion::{Access, BufferId, Destination, Group, Plan, Step, Storage, StorageId, Work};
use crate::shape;

pub struct Scheduler<'a> {
    plan: &'a Plan,
    vectors: Vectors,
    is_read: Vec<bool>,
    /// For each node, its uses by the results. One that has none serves only the alarm.
    uses_by_results: Vec<u32>,
    /// Where each storage is; a temporary is nowhere until its first group.
    storages: Vec<Option<Address>>,
    indices: Vec<PlacedIndices>,
    /// Whether writes to each storage may bypass the cache.
    may_bypass: Vec<bool>,
    pub workspace: Arena,
    /// The elements of scratch that each thread needs.
    pub scratch: usize,
}

/// The memory that lasts for one group.
#[derive(Default)]
struct GroupMemory {
    locals: Locals,
    /// The offset and the size of each piece of workspace.
    reserved: Vec<(usize, usize)>,
    shared: Vec<SharedResult>,
}

impl<'a> Scheduler<'a> {
    pub fn new(flat: &Flat, plan: &'a Plan, vectors: Vectors) -> Self {
        Scheduler {
            plan,
            vectors,
            is_read: plan.storages_read(),
            uses_by_results: flat.uses_by(flat.results()),
            storages: Vec::new(),
            indices: Vec::new(),
            may_bypass: Vec::new(),
            workspace: Arena::default(),
            scratch: 0,
        }
    }

    /// Places the inputs, outputs and constants. An input that kernels cannot read in place is copied.
    pub fn place_arrays(&mut self, layouts: &Layouts) -> Vec<Conversion> {
        let mut conversions = Vec::new();
        for (&storage, &is_read) in self.plan.storages.iter().zip(&self.is_read) {
            self.storages.push(match storage {
                Storage::Input(input) => {
                    let layout = &layouts.inputs[input];
                    match layout.converted(layouts.dtype).filter(|_| is_read) {
                        None => Some(Address::new(Base::Input(input), 0)),
                        Some(distinct) => {
                            let walk = Walk::new(&distinct, &layout.strides);
                            let offset = self.workspace.allocate(walk.size());
                            let element = layout.element;
                            conversions.push(Conversion { input, element, walk, offset });
                            Some(Address::new(Base::Workspace, offset))
                        }
                    }
                }
                Storage::Output(position) => Some(Address::new(Base::Output(position), 0)),
                Storage::Constants => Some(Address::new(Base::Constants, 0)),
                Storage::Temporary(_) => None,
            });
        }
        conversions
    }

    pub fn place_indices(&mut self, flat: &Flat, layouts: &Layouts) -> Result<Vec<IndexCopy>> {
        let mut copies = Vec::new();
        for array in &self.plan.indices {
            let node = &flat[array.node];
            let start = self.workspace.allocate(self.vectors.room_for::<u32>(node.size()));
            self.indices
                .push(PlacedIndices { start, strides: shape::standard_strides(&node.shape) });
            copies.push(IndexCopy::new(flat, array, layouts.inputs, start)?);
        }
        Ok(copies)
    }

    /// Lets large outputs that nothing reads again be written past the cache.
    pub fn choose_bypasses(&mut self, flat: &Flat, layouts: &Layouts) {
        let written = flat.outputs.iter().map(|&id| flat[id].size()).fold(0, usize::saturating_add);
        let is_large = written >= BYPASS_BYTES / layouts.dtype.bytes();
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
            used.iter().for_each(|(storage, _)| last_use[storage.0] = position);
        }
        let mut groups = Vec::new();
        for (position, (group, used)) in plan.groups.iter().zip(&temporaries).enumerate() {
            let mut ending = Vec::new();
            for &(storage, size) in used {
                let address = self.storages[storage.0].get_or_insert_with(|| {
                    Address::new(Base::Workspace, self.workspace.allocate(size))
                });
                if last_use[storage.0] == position {
                    ending.push((address.offset as usize, size));
                }
            }
            groups.push(self.group(group)?);
            ending.into_iter().for_each(|(offset, size)| self.workspace.release(offset, size));
        }
        Ok(groups)
    }

    fn group(&mut self, group: &Group) -> Result<ScheduledGroup> {
        let plan = self.plan;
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
        memory.reserved.iter().for_each(|&(offset, size)| self.workspace.release(offset, size));
        self.scratch = self.scratch.max(memory.locals.size);
        Ok(ScheduledGroup { cuts, steps, shared: memory.shared })
    }

    fn placed(&self, id: BufferId, locals: &Locals) -> Placed {
        locals.placed.get(&id).cloned().unwrap_or_else(|| {
            let buffer = &self.plan[id];
            let mut address =
                self.storages[buffer.storage.0].unwrap_or(Address::new(Base::Workspace, 0));
            address.offset = address.offset.wrapping_add(buffer.offset);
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
        let rank = step.domain.len();
        let read = |access: &Access| {
            Path::new(access, &self.placed(access.buffer, locals), rank, &self.indices)
        };
        let write = |Destination { access, fold }: &Destination| {
            let placed = self.placed(access.buffer, locals);
            let node = self.plan[access.buffer].node;
            let serves_alarm = node.is_some_and(|id| self.uses_by_results[id.index()] == 0);
            WritePath {
                path: Path::new(access, &placed, rank, &self.indices),
                fold: *fold,
                is_alarm: serves_alarm && placed.size == 1 && access.index.is_none(),
                size: placed.size,
                may_bypass_cache: self.may_bypass[self.plan[access.buffer].storage.0],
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
            Work::Matmul => {}
        }
        loops
    }

    /// `copies` arrays of `size` in the workspace, for this group only.
    fn reserve(&mut self, size: usize, copies: usize, memory: &mut GroupMemory) -> Partials {
        let pitch = Arena::pitch(size);
        let offset = self.workspace.allocate(pitch.saturating_mul(copies));
        memory.reserved.push((offset, pitch.saturating_mul(copies)));
        Partials { offset, pitch }
    }

    fn step(
        &mut self,
        step: &Step,
        mut loops: Loops,
        cuts: Cuts,
        memory: &mut GroupMemory,
    ) -> Result<ScheduledStep> {
        let row_axis = loops.split.map_or(0, |split| split.axis);
        for write in &mut loops.writes {
            if write.is_shared(row_axis) && cuts.chunks() > 1 {
                let partials = self.reserve(write.size, cuts.chunks() - 1, memory);
                write.path.address.partials = Some(partials);
            }
        }
        cancel::after_nodes(step.accesses().count())?;
        Ok(match &step.work {
            Work::Sweep(expression) => {
                let tiler = Tiler { loops: &loops, cuts, vectors: self.vectors };
                let scratch_start = memory.locals.size;
                let reserve = &mut |size, copies| self.reserve(size, copies, memory);
                let sweep = tiler.tile(expression, scratch_start, reserve);
                for (position, write) in sweep.writes.iter().enumerate() {
                    let destination = &step.writes[position];
                    memory.shared.extend(shared(destination, &loops.writes[position], write.route));
                }
                self.scratch = self.scratch.max(sweep.scratch_end);
                ScheduledStep::Sweep(sweep)
            }
            Work::Matmul => {
                memory.shared.extend(shared(&step.writes[0], &loops.writes[0], Route::Direct));
                ScheduledStep::Matmul(Matmul {
                    terms: loops.reads.as_chunks().0.to_vec(),
                    product: loops.writes[0].path.clone(),
                    extents: loops.extents,
                    row_axis,
                })
            }
        })
    }
}

/// The whole temporaries that a group uses, with their sizes.
fn temporaries(plan: &Plan, group: &Group) -> Vec<(StorageId, usize)> {
    let mut found = Vec::new();
    for access in group.steps.iter().flat_map(|&step| plan[step].accesses()) {
        let storage = plan[access.buffer].storage;
        if let Storage::Temporary(size) = plan.storages[storage.0]
            && group.local_axis(access.buffer).is_none()
        {
            found.push((storage, size));
        }
    }
    found.sort_unstable();
    found.dedup();
    found
}

/// A write as its group sees it, if the group has to clear it or to combine its partials.
fn shared(destination: &Destination, write: &WritePath, route: Route) -> Option<SharedResult> {
    let address = write.path.address;
    let is_scatter = write.path.index.is_some();
    let fold = write.fold.filter(|_| is_scatter || address.partials.is_some())?;
    let scatter_errors = route.errors().filter(|_| is_scatter);
    let buffer = destination.access.buffer;
    Some(SharedResult { buffer, address, size: write.size, fold, scatter_errors })
}
