//! The checks of one step: its paths, its tiles of scratch, and what its kernels assume of them.

use gradfuse_jit::Operand;
use gradfuse_jit::ir::{Layout, Sink};

use super::claims::{Offsets, Owner};
use super::{Audit, Owners, contains, dense, in_bytes, strided};
use crate::diagnostic::{Verdict, require};
use crate::element::ElementType;
use crate::flat::{Op, Role};
use crate::fusion::{Access, Destination, StepId};
use crate::schedule::bundles::{self, Bundle};
use crate::schedule::loops::Split;
use crate::schedule::memory::{ALIGNMENT, LINE};
use crate::schedule::sweep::TiledAxis;
use crate::schedule::{
    Address, Base, BoundKernel, Cuts, MOST_COLUMNS, Matmul, Path, Route, RoutineCall,
    ScheduledGroup, ScheduledStep, SweepOperand, TiledSweep, Vectors,
};
use crate::shape::{self, Shape, Strides};

/// The positions that a step visits, and how its group cuts them.
struct Domain<'a> {
    extents: Shape,
    split: Split,
    group: &'a ScheduledGroup,
}

impl Audit<'_> {
    pub(super) fn step(
        &mut self,
        id: StepId,
        step: &ScheduledStep,
        group: &ScheduledGroup,
    ) -> Verdict {
        match step {
            ScheduledStep::Sweep(sweep) => self.sweep(id, sweep, group),
            ScheduledStep::Matmul(matmul) => self.matmul(id, matmul, group),
            ScheduledStep::Routine(call) => self.routine(id, call, group),
        }
    }

    fn routine(&mut self, id: StepId, call: &RoutineCall, group: &ScheduledGroup) -> Verdict {
        let step = &self.plan[id];
        let split = Split { axis: call.row_axis, scale: 1 };
        let domain = Domain::new(call.extents.clone(), split, group)?;
        require!(step.independent_axes().contains(&call.row_axis), "a core is cut");
        require!(call.operands.len() == step.accesses().count(), "an operand is missing");
        for (side, (access, operand)) in step.accesses().zip(&call.operands).enumerate() {
            let path = &operand.path;
            let is_result = side == step.reads.len();
            let has_positions = if is_result {
                call.routine.gives_positions()
            } else {
                <Op>::Routine(call.routine).role(side) == Role::Index
            };
            let is_typed = if has_positions {
                path.address.element == ElementType::U32
            } else {
                !path.is_foreign
            };
            require!(path.is_plain() && is_typed, "a routine cannot use {:?}", access.buffer);
            let is_writable = !matches!(path.address.base, Base::Input(_) | Base::Constants);
            require!(is_writable || !is_result, "{:?} cannot be written", access.buffer);
            self.access(access, path, &domain)?;
        }
        Ok(())
    }

    fn matmul(&mut self, id: StepId, matmul: &Matmul, group: &ScheduledGroup) -> Verdict {
        let step = &self.plan[id];
        let split = Split { axis: matmul.row_axis, scale: 1 };
        let domain = Domain::new(matmul.extents.clone(), split, group)?;
        let factors = matmul.terms.as_flattened();
        let is_plain =
            factors.iter().chain([&matmul.product]).all(|path| path.is_plain() && !path.is_foreign);
        require!(is_plain, "a matmul has windows, indices or another dtype");
        require!(factors.len() == step.reads.len(), "an operand is missing");
        for (access, path) in step.reads.iter().zip(factors) {
            self.access(access, path, &domain)?;
        }
        self.write(&step.writes[0], &matmul.product, Route::Direct, &domain)
    }

    fn sweep(&mut self, id: StepId, sweep: &TiledSweep, group: &ScheduledGroup) -> Verdict {
        let step = &self.plan[id];
        let extents = sweep.axes.iter().map(|axis| axis.extent).collect();
        let domain = Domain::new(extents, sweep.split, group)?;
        let is_whole =
            sweep.reads.len() == step.reads.len() && sweep.writes.len() == step.writes.len();
        require!(is_whole, "an operand is missing");
        for (access, read) in step.reads.iter().zip(&sweep.reads) {
            self.access(access, &read.path, &domain)?;
            check_windows(sweep, &read.path)?;
            let is_irregular =
                (sweep.axes.len() - 2..sweep.axes.len()).any(|axis| read.path.is_irregular(axis));
            require!(
                read.staging.is_some() || !is_irregular,
                "{:?} is not gathered",
                access.buffer
            );
        }
        for (destination, write) in step.writes.iter().zip(&sweep.writes) {
            self.write(destination, &write.path, write.route, &domain)?;
            let is_converted =
                matches!(write.route, Route::Spread(_) | Route::Direct) || !write.path.is_foreign;
            require!(is_converted, "{:?} is not converted", destination.access.buffer);
        }
        self.stagings(id, sweep, group.vectors)?;
        self.tables(id, sweep, group.vectors)?;
        check_bundles(sweep)?;
        check_entries(sweep)?;
        let is_direct = sweep.direct == sweep.direct_operands(group.cuts.block_rows);
        require!(is_direct, "the direct operands differ from the paths");
        let is_listed = sweep.listed == sweep.listed_tiles(group.cuts.block_rows);
        require!(is_listed, "the listed tiles differ from the paths");
        for bound in &sweep.kernels {
            check_rows(sweep, bound)?;
            check_conversions(sweep, bound)?;
            for (&slot, write) in bound.writes.iter().zip(&bound.kernel.writes) {
                let is_aligned = || self.starts_on_lines(sweep, slot, group.cuts);
                require!(
                    write.sink != Sink::Stream || is_aligned(),
                    "{slot:?} bypasses the cache unaligned"
                );
            }
        }
        Ok(())
    }

    /// Whether each row that a kernel writes for `slot`, in any tile, starts on a cache line.
    fn starts_on_lines(&self, sweep: &TiledSweep, slot: SweepOperand, cuts: Cuts) -> bool {
        let Some(path) = sweep.unstaged_path(slot) else { return false };
        let Base::Output(output) = path.address.base else { return false };
        let along = sweep.axes.len() - if sweep.is_joined { 2 } else { 1 };
        let TiledAxis { extent, tile, ref borders, .. } = sweep.axes[along];
        let cut_every =
            [cuts.chunk_rows, cuts.block_rows].map(|rows| sweep.positions(along, &(0..rows)).end);
        let starts =
            cut_every.iter().chain([&tile]).chain(borders).filter(|&&start| start < extent);
        let offsets = starts.map(|&start| start as isize * path.strides[along]);
        let mut offsets = offsets
            .chain(path.strides[..along].iter().copied())
            .chain([path.address.offset + path.offset]);
        let line = ALIGNMENT / path.address.element.bytes();
        self.layouts.outputs[output].is_aligned
            && offsets.all(|offset| offset.unsigned_abs().is_multiple_of(line))
    }

    /// Claims what a path uses, and gives that as offsets from its address.
    fn access(&mut self, access: &Access, path: &Path, domain: &Domain) -> Result<Offsets, String> {
        let mut counts = domain.counts(path)?;
        let mut strides = Strides::from_slice(&path.strides);
        let is_alike = access.index.is_some() == path.index.is_some();
        require!(is_alike, "the path of {:?} differs from the plan in its indices", access.buffer);
        if let (Some(indexing), Some(index)) = (&access.index, &path.index) {
            let array = &self.plan.indices[indexing.array];
            let used = strided(index.offset, &domain.whole_counts(path), &index.strides);
            let owner = self.owners_of_buffer(array.buffer).first;
            let start = Address::new(Base::Workspace, ElementType::U32, index.array);
            let bytes = in_bytes(
                index.array as i128 + used.start..index.array as i128 + used.end,
                start.element,
            );
            let is_inside =
                self.workspace.held_by(owner).is_some_and(|held| contains(held, &bytes));
            require!(is_inside, "the indices of {:?} are outside their array", access.buffer);
            self.claim(owner, start, used)?;
            require!(index.extent == array.extent, "{:?} has another extent", access.buffer);
            counts.push(array.extent);
            strides.push(index.step);
        }
        let used = strided(path.offset, &counts, &strides);
        self.claim_at(
            self.owners_of_buffer(access.buffer),
            path.address,
            &used,
            domain.group.cuts,
        )?;
        Ok(used)
    }

    fn write(
        &mut self,
        destination: &Destination,
        path: &Path,
        route: Route,
        domain: &Domain,
    ) -> Verdict {
        let buffer = destination.access.buffer;
        let used = self.access(&destination.access, path, domain)?;
        let is_writable = !matches!(path.address.base, Base::Input(_) | Base::Constants);
        require!(is_writable && path.windows.is_empty(), "{buffer:?} cannot be written");
        let meets_itself = |axis: usize| path.strides[axis] == 0 || path.index.is_some();
        let is_folded = shape::long_axes(&domain.extents).any(meets_itself);
        require!(destination.fold.is_some() || !is_folded, "{buffer:?} is stored to twice");
        let is_raced = domain.group.cuts.chunks() > 1 && path.strides[domain.split.axis] == 0;
        let is_shared = domain.group.shared.iter().any(|shared| shared.buffer == buffer);
        let has_copies = is_shared && path.address.partials.is_some();
        require!(!is_raced || has_copies, "chunks write the same elements of {buffer:?}");
        let Some(errors) = route.errors() else { return Ok(()) };
        let is_alike = errors.slide == path.address.slide
            && errors.partials.is_some() == path.address.partials.is_some();
        require!(is_alike, "the errors of {buffer:?} are not laid out as it is");
        self.claim_at(Owners::of_errors(buffer), errors, &used, domain.group.cuts)
    }

    fn stagings(&mut self, id: StepId, sweep: &TiledSweep, vectors: Vectors) -> Verdict {
        let [.., rows, columns] = &*sweep.axes else { return Err("there is no tile".into()) };
        for slot in sweep.slots() {
            let Some(staging) = sweep.staging(slot) else { continue };
            let width = if staging.is_wide { columns.tile } else { 1 };
            require!(staging.pitch == 0 || staging.pitch >= width, "the rows of {slot:?} overlap");
            let offsets = dense(staging.offset, (rows.tile - 1) * staging.pitch + width);
            self.claim(Owner::Staging(id, slot), scratch(vectors), offsets)?;
        }
        Ok(())
    }

    fn tables(&mut self, id: StepId, sweep: &TiledSweep, vectors: Vectors) -> Verdict {
        let longest = sweep.kernels.iter().map(|kernel| kernel.slots().count()).max().unwrap_or(0);
        for (owner, start, operands) in [
            (Owner::SweepTable(id), sweep.sweep_table, sweep.slots().count()),
            (Owner::KernelTable(id), sweep.kernel_table, longest),
        ] {
            require!(start.is_multiple_of(LINE), "{owner:?} is not aligned");
            let room = vectors.room_for::<Operand>(operands);
            self.claim(owner, scratch(vectors), dense(start, room))?;
        }
        Ok(())
    }
}

fn scratch(vectors: Vectors) -> Address {
    Address::new(Base::Scratch, vectors.dtype.element(), 0)
}

impl<'a> Domain<'a> {
    fn new(extents: Shape, split: Split, group: &'a ScheduledGroup) -> Result<Self, String> {
        let is_covered = extents[split.axis] == group.cuts.rows * split.scale;
        require!(is_covered, "the group's rows are not those of axis {}", split.axis);
        Ok(Domain { extents, split, group })
    }

    /// How many positions along each axis a path takes, in all blocks together.
    fn whole_counts(&self, path: &Path) -> Shape {
        let mut counts = self.extents.clone();
        path.windows.iter().for_each(|window| counts[window.axis] = window.count);
        counts
    }

    /// The same from the path's address, which for a local starts anew at each block.
    fn counts(&self, path: &Path) -> Result<Shape, String> {
        let Split { axis, scale } = self.split;
        let mut counts = self.whole_counts(path);
        let is_local = path.address.base == Base::Scratch;
        let slide = if is_local { path.strides[axis] * scale as isize } else { 0 };
        require!(path.address.slide == slide, "a buffer does not slide with its rows");
        if is_local {
            counts[axis] = self.group.cuts.block_rows * scale;
        }
        Ok(counts)
    }
}

/// A tile that meets a window lies inside it, and one that misses it reads a row of zeros.
fn check_windows(sweep: &TiledSweep, path: &Path) -> Verdict {
    for window in &path.windows {
        let axis = &sweep.axes[window.axis];
        let is_border = |end| end == 0 || end == axis.extent || axis.borders.contains(&end);
        require!(is_border(window.first) && is_border(window.end()), "a tile crosses {window:?}");
        let is_narrow = sweep.axes.last().is_some_and(|columns| columns.tile <= MOST_COLUMNS);
        require!(is_narrow && !sweep.is_joined, "a tile is longer than the row of zeros");
    }
    Ok(())
}

/// A bundle touches just what its members would, and nothing else is left to one.
fn check_bundles(sweep: &TiledSweep) -> Verdict {
    let all = || sweep.read_bundles.iter().chain(&sweep.write_bundles);
    let member =
        |slot: SweepOperand| sweep.path(slot).zip(sweep.staging(slot).filter(|it| it.is_bundled));
    for Bundle { slots, spacing } in all() {
        let follows = |&[a, b]: &[SweepOperand; 2]| {
            member(a).zip(member(b)).is_some_and(|((a, first), (b, next))| {
                a.is_plain()
                    && b.is_plain()
                    && bundles::run_alongside(a, b)
                    && bundles::start(a) + 1 == bundles::start(b)
                    && (first.offset + spacing, first.pitch) == (next.offset, next.pitch)
            })
        };
        require!(slots.array_windows().all(follows), "the bundle {slots:?} is not side by side");
    }
    let members = all().map(|bundle| bundle.slots.len()).sum::<usize>();
    require!(sweep.slots().filter_map(member).count() == members, "no bundle copies a tile");
    Ok(())
}

/// A tour that starts inside an axis covers all of it, so chunks must not cut that axis.
fn check_entries(sweep: &TiledSweep) -> Verdict {
    for (axis, TiledAxis { borders, entry, .. }) in sweep.axes.iter().enumerate() {
        let is_sound = *entry == 0 || (borders.contains(entry) && axis != sweep.split.axis);
        require!(is_sound, "tiles cannot start at {entry} along axis {axis}");
    }
    Ok(())
}

/// Where a kernel uses an element for each column, they lie side by side.
fn check_rows(sweep: &TiledSweep, bound: &BoundKernel) -> Verdict {
    let is_whole = bound.reads.len() == bound.kernel.reads.len()
        && bound.writes.len() == bound.kernel.writes.len();
    require!(is_whole, "a kernel lacks an operand");
    let reads = bound.kernel.reads.iter().map(|&layout| layout != Layout::Uniform);
    let writes = bound.kernel.writes.iter().map(|write| !matches!(write.sink, Sink::FoldRow(_)));
    for (slot, uses_whole_rows) in bound.slots().zip(reads.chain(writes)) {
        require!(!uses_whole_rows || has_whole_rows(sweep, slot), "the rows of {slot:?} have gaps");
    }
    Ok(())
}

/// A kernel converts just the foreign operands that it meets where they lie, and those are bf16.
fn check_conversions(sweep: &TiledSweep, bound: &BoundKernel) -> Verdict {
    let reads = bound.kernel.reads.iter().map(|&layout| layout == Layout::Brain);
    let writes = bound.kernel.writes.iter().map(|write| write.sink == Sink::Brain);
    for (slot, converts) in bound.slots().zip(reads.chain(writes)) {
        let foreign = sweep.unstaged_path(slot).filter(|path| path.is_foreign);
        let is_brain = |path: &Path| path.is_plain() && path.address.element == ElementType::BF16;
        let is_sound = foreign.map_or(!converts, |path| converts && is_brain(path));
        require!(is_sound, "{slot:?} is not converted as its type needs");
    }
    Ok(())
}

fn has_whole_rows(sweep: &TiledSweep, slot: SweepOperand) -> bool {
    let columns = sweep.axes.len() - 1;
    let width = sweep.axes[columns].tile;
    let (row_stride, is_contiguous) = match (sweep.staging(slot), sweep.unstaged_path(slot)) {
        (Some(staging), _) => (staging.pitch as isize, staging.is_wide),
        (None, Some(path)) => (path.strides[columns - 1], path.strides[columns] == 1 || width == 1),
        (None, None) => return false,
    };
    is_contiguous && (!sweep.is_joined || row_stride == width as isize)
}
