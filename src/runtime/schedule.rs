//! Turns each group of a plan into a stage: its cuts, its memory, and a runner for each step.

use rustc_hash::FxHashMap;

use super::chunks::{self, Cuts, Vectors};
use super::layout::{Address, Arena, Base, Partials, Path, Placed};
use super::locals::{self, local_axis};
use super::loops::{Load, Loops, Split};
use super::matmul::Matmul;
use super::nest::{Draft, Route, Target};
use super::stage::{Runner, Shared, Stage};
use crate::flat::Strides;
use crate::fusion::{Access, BufferId, Group, Plan, Step, Storage, StorageId, Work};

/// Chunks of a lone sweep's columns start at multiples of this, so that only the last has a tail.
const COLUMN_GRANULE: usize = 128;
/// More chunks than this do not make one axis a better one to split than another.
const ENOUGH_CHUNKS: usize = 16;

pub struct Scheduler<'a> {
    pub plan: &'a Plan,
    pub vectors: Vectors,
    /// Where each storage is; a temporary is nowhere until its first group.
    pub storages: Vec<Option<Address>>,
    /// The start and the strides of each index array.
    pub indices: Vec<(usize, Strides)>,
    /// Whether writes to each storage may bypass the cache.
    pub bypass: Vec<bool>,
    pub workspace: Arena,
    /// The elements of scratch that each thread needs.
    pub scratch: usize,
}

/// The memory that lasts for one stage.
#[derive(Default)]
struct Transient {
    locals: FxHashMap<BufferId, Placed>,
    scratch: usize,
    workspace: Vec<(usize, usize)>,
    shared: Vec<Shared>,
}

impl Scheduler<'_> {
    /// Places each temporary for as long as it is used, and makes the stages.
    pub fn stages(&mut self) -> Vec<Stage> {
        let plan = self.plan;
        let mut last_use = vec![0; plan.storages.len()];
        for (position, group) in plan.groups.iter().enumerate() {
            self.temporaries(group)
                .into_iter()
                .for_each(|(storage, _)| last_use[storage.0] = position);
        }
        let stage = |(position, group): (usize, &Group)| {
            let temporaries = self.temporaries(group);
            for &(storage, size) in &temporaries {
                self.storages[storage.0].get_or_insert_with(|| {
                    Address::new(Base::Workspace, self.workspace.allocate(size))
                });
            }
            let stage = self.stage(group);
            for &(storage, size) in
                temporaries.iter().filter(|(storage, _)| last_use[storage.0] == position)
            {
                self.storages[storage.0]
                    .into_iter()
                    .for_each(|address| self.workspace.release(address.offset as usize, size));
            }
            stage
        };
        plan.groups.iter().enumerate().map(stage).collect()
    }

    /// The whole temporaries that a group uses, with their sizes.
    fn temporaries(&self, group: &Group) -> Vec<(StorageId, usize)> {
        let buffers = group
            .steps
            .iter()
            .flat_map(|&step| self.plan[step].accesses())
            .map(|access| access.buffer);
        let whole = buffers
            .filter(|&buffer| local_axis(group, buffer).is_none())
            .map(|buffer| self.plan[buffer].storage);
        let sized = |storage: StorageId| match self.plan.storages[storage.0] {
            Storage::Temporary(size) => Some((storage, size)),
            _ => None,
        };
        let mut found: Vec<_> = whole.filter_map(sized).collect();
        found.sort_unstable();
        found.dedup();
        found
    }

    fn stage(&mut self, group: &Group) -> Stage {
        let plan = self.plan;
        let time: f64 =
            group.steps.iter().map(|&step| chunks::time(plan, &plan[step], self.vectors)).sum();
        let mut transient = Transient::default();
        let (cuts, runners) = if group.row_axes.is_empty() {
            let step = &plan[group.steps[0]];
            let mut loops = self.loops(step, None, 0, &transient);
            let cuts = self.split_alone(step, &mut loops, time);
            (cuts, vec![self.runner(step, loops, cuts, &mut transient)])
        } else {
            let cuts = self.split_together(group, time);
            (transient.locals, transient.scratch) =
                locals::place(plan, group, cuts.block_rows, self.vectors.lanes);
            let runner = |(&step, &axis)| {
                let loops = self.loops(
                    &plan[step],
                    Some(Split { axis, scale: 1 }),
                    cuts.block_rows,
                    &transient,
                );
                self.runner(&plan[step], loops, cuts, &mut transient)
            };
            (cuts, group.steps.iter().zip(&group.row_axes).map(runner).collect())
        };
        transient.workspace.iter().for_each(|&(offset, size)| self.workspace.release(offset, size));
        self.scratch = self.scratch.max(transient.scratch);
        Stage { cuts, runners, shared: transient.shared }
    }

    fn placed(&self, id: BufferId, transient: &Transient) -> Placed {
        transient.locals.get(&id).cloned().unwrap_or_else(|| {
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
        transient: &Transient,
    ) -> Loops {
        let path = |access: &Access| {
            Path::new(
                access,
                &self.placed(access.buffer, transient),
                step.domain.len(),
                &self.indices,
            )
        };
        let mut loops = Loops {
            extents: step.domain.clone(),
            paths: step.accesses().map(path).collect(),
            least_tile_rows: 1,
            is_joined: false,
            split,
        };
        if let Work::Sweep(_) = step.work {
            let folds: Vec<bool> = step.writes.iter().map(|write| write.fold.is_some()).collect();
            let instructions = chunks::instructions(step, self.vectors.float);
            loops.merge();
            loops.arrange(&Load {
                instructions,
                vectors: self.vectors,
                reads: step.reads.len(),
                folds: &folds,
                block_rows,
            });
        }
        loops
    }

    /// Splits a step on its own along the axis that gives enough chunks for the least partial results.
    fn split_alone(&self, step: &Step, loops: &mut Loops, time: f64) -> Cuts {
        let last = loops.extents.len() - 1;
        let writes = || loops.paths[step.reads.len()..].iter().zip(&step.writes);
        let option = |axis: usize| {
            let shared =
                writes().filter(|(path, write)| write.fold.is_some() && is_shared(path, axis));
            let partials = shared
                .map(|(_, write)| self.plan[write.access.buffer].size())
                .fold(0, usize::saturating_add);
            let granule = match step.work {
                Work::Matmul => chunks::least_rows(step, axis),
                Work::Sweep(_) if axis == last => COLUMN_GRANULE,
                Work::Sweep(_) if axis == last - 1 => loops.least_tile_rows,
                Work::Sweep(_) => 1,
            };
            (
                axis,
                partials,
                Cuts::unblocked(
                    loops.extents[axis],
                    chunks::count(time, partials, self.vectors),
                    granule,
                ),
            )
        };
        let is_columns = |axis: usize| axis == last && matches!(step.work, Work::Sweep(_));
        let best = (0..=last).map(option).min_by_key(|&(axis, partials, cuts)| {
            (ENOUGH_CHUNKS.saturating_sub(cuts.chunks()), is_columns(axis), partials)
        });
        let (axis, _, cuts) = best.unwrap_or_else(|| option(0));
        loops.split = Some(Split { axis, scale: 1 });
        cuts
    }

    fn split_together(&self, group: &Group, time: f64) -> Cuts {
        let plan = self.plan;
        let steps =
            || group.steps.iter().map(|&step| &plan[step]).zip(group.row_axes.iter().copied());
        let rows = plan[group.steps[0]].domain[group.row_axes[0]];
        let (mut partials, mut streamed) = (0usize, FxHashMap::default());
        for (step, axis) in steps() {
            let shared = step.writes.iter().filter(|write| !write.access.follows(axis));
            partials = shared
                .map(|write| plan[write.access.buffer].size())
                .fold(partials, usize::saturating_add);
            for access in step
                .accesses()
                .filter(|access| access.follows(axis) && local_axis(group, access.buffer).is_none())
            {
                streamed.insert(access.buffer, plan[access.buffer].size().min(step.size()) / rows);
            }
        }
        let sample = 64;
        let row_elements = streamed.into_values().fold(
            locals::place(plan, group, sample, self.vectors.lanes).1 / sample,
            usize::saturating_add,
        );
        let least_rows = steps()
            .map(|(step, axis)| chunks::least_rows(step, axis))
            .fold(group.least_rows, usize::max);
        let row_bytes = row_elements.saturating_mul(self.vectors.float.bytes());
        Cuts::blocked(rows, chunks::count(time, partials, self.vectors), least_rows, row_bytes)
    }

    /// `copies` arrays of `size` in the workspace, for this stage only.
    fn reserve(&mut self, size: usize, copies: usize, transient: &mut Transient) -> Partials {
        let pitch = Arena::pitch(size);
        let offset = self.workspace.allocate(pitch.saturating_mul(copies));
        transient.workspace.push((offset, pitch.saturating_mul(copies)));
        Partials { offset, pitch }
    }

    fn runner(
        &mut self,
        step: &Step,
        mut loops: Loops,
        cuts: Cuts,
        transient: &mut Transient,
    ) -> Runner {
        let (axis, reads) = (loops.split.map_or(0, |split| split.axis), step.reads.len());
        let mut targets = Vec::new();
        for (path, write) in loops.paths[reads..].iter_mut().zip(&step.writes) {
            let size = self.placed(write.access.buffer, transient).size;
            let may_bypass_cache = self.bypass[self.plan[write.access.buffer].storage.0];
            targets.push(Target { fold: write.fold, size, may_bypass_cache });
            if write.fold.is_some() && is_shared(path, axis) && cuts.chunks() > 1 {
                path.address.partials = Some(self.reserve(size, cuts.chunks() - 1, transient));
            }
        }
        let Work::Sweep(body) = &step.work else {
            transient.shared.extend(shared(&loops.paths[reads], &targets[0], Route::Direct));
            return Runner::Matmul(Matmul {
                extents: loops.extents,
                paths: loops.paths,
                split: axis,
            });
        };
        let draft = Draft { loops, body, targets: &targets, cuts, vectors: self.vectors };
        let nest = draft
            .finish(transient.scratch, &mut |size, copies| self.reserve(size, copies, transient));
        let writes = nest.streams[reads..].iter().zip(&targets);
        transient.shared.extend(
            writes.filter_map(|(stream, target)| shared(&stream.path, target, stream.route)),
        );
        self.scratch = self.scratch.max(nest.scratch);
        Runner::Sweep(nest)
    }
}

/// A write as its stage sees it, if the stage has to clear it or to combine its partials.
fn shared(path: &Path, target: &Target, route: Route) -> Option<Shared> {
    let (address, is_scatter) = (path.address, path.index.is_some());
    let fold = target.fold.filter(|_| is_scatter || address.partials.is_some())?;
    let errors = if let Route::Scatter(_, errors) = route { Some(errors) } else { None };
    Some(Shared { address, size: target.size, fold, is_scatter, errors })
}

/// Whether chunks along `axis` add to the same elements of a fold.
fn is_shared(path: &Path, axis: usize) -> bool {
    path.strides[axis] == 0 || path.index.is_some()
}
