//! Chooses the cuts of a group, from the time that it takes and the partial results that it needs.

use rustc_hash::FxHashMap;

use super::chunks::{self, Cuts, Vectors};
use super::locals;
use super::loops::Loops;
use super::memory::LINE;
use crate::costs::chunks::{COLUMN_GRANULE, ENOUGH_CHUNKS};
use crate::costs::tile_axes::JOINED_COLUMNS;
use crate::fusion::{Group, Plan, Step, Work};

/// A block of this many rows stands for any, in finding the scratch that a row takes.
const SAMPLE_ROWS: usize = 64;

// Rows that are joined end to end must never be cut across.
const _: () = assert!(COLUMN_GRANULE >= JOINED_COLUMNS);

/// One way to cut a step that is on its own.
pub struct LoneCut {
    pub axis: usize,
    pub cuts: Cuts,
    /// The elements of which each chunk needs a copy.
    partials: usize,
    /// It cuts across a kernel's rows, which shortens its loops.
    cuts_columns: bool,
}

/// Cuts a step on its own along the axis that gives enough chunks for the least partial results.
pub fn alone(plan: &Plan, step: &Step, loops: &Loops, vectors: Vectors) -> LoneCut {
    let time = chunks::time(plan, step, vectors);
    let last = loops.extents.len() - 1;
    let along = |axis: usize| {
        let shared = loops.writes.iter().filter(|write| write.is_shared(axis));
        let partials = shared.map(|write| write.size).fold(0, usize::saturating_add);
        let (granule, cuts_columns) = match step.work {
            Work::Matmul => (chunks::least_rows(step, axis).min(LINE), false),
            Work::Sweep(_) if axis == last => (COLUMN_GRANULE, true),
            Work::Sweep(_) if axis == last - 1 => (loops.least_tile_rows, false),
            Work::Sweep(_) => (1, false),
            // Lines that lie side by side are taken a vector at a time.
            Work::Routine { .. } if loops.writes[0].path.strides[axis] == 1 => (LINE, true),
            Work::Routine { .. } => (1, false),
        };
        let granule = granule.max(positions_for_whole_lines(loops, axis));
        let most = chunks::even_pieces(loops.extents[axis], chunks::least_rows(step, axis));
        let count = chunks::count(time, partials, vectors).min(most);
        let cuts = Cuts::unblocked(loops.extents[axis], count, granule);
        LoneCut { axis, cuts, partials, cuts_columns }
    };
    let drawbacks = |cut: &LoneCut| {
        (ENOUGH_CHUNKS.saturating_sub(cut.cuts.chunks()), cut.cuts_columns, cut.partials)
    };
    let cuttable = match step.work {
        Work::Sweep(_) => 0..last + 1,
        Work::Matmul | Work::Routine { .. } => step.independent_axes(),
    };
    cuttable.map(along).min_by_key(drawbacks).unwrap_or_else(|| along(0))
}

/// The positions along `axis` that fill a cache line of each scatter. Threads that shared its lines would take
/// them from each other at every index.
fn positions_for_whole_lines(loops: &Loops, axis: usize) -> usize {
    let scatters = loops.writes.iter().filter(|write| write.path.index.is_some());
    let strides = scatters.map(|write| write.path.strides[axis].unsigned_abs());
    strides.filter(|&stride| stride > 0).map(|stride| LINE.div_ceil(stride)).max().unwrap_or(1)
}

/// Cuts the rows that the steps of a group share.
pub fn together(plan: &Plan, group: &Group, vectors: Vectors) -> Cuts {
    let steps = || group.steps.iter().map(|&step| &plan[step]).zip(group.row_axes.iter().copied());
    let rows = plan[group.steps[0]].domain[group.row_axes[0]];
    let mut partials = 0usize;
    // The elements of each whole buffer that one row touches.
    let mut streamed = FxHashMap::default();
    for (step, axis) in steps() {
        for write in step.writes.iter().filter(|write| !write.access.follows(axis)) {
            partials = partials.saturating_add(plan[write.access.buffer].size());
        }
        for access in step.accesses().filter(|access| access.follows(axis)) {
            if group.local_axis(access.buffer).is_none() {
                streamed.insert(access.buffer, plan[access.buffer].size().min(step.size()) / rows);
            }
        }
    }
    let local = locals::place(plan, group, SAMPLE_ROWS, vectors.lanes).size / SAMPLE_ROWS;
    let row_elements = streamed.into_values().fold(local, usize::saturating_add);
    let row_bytes = row_elements.saturating_mul(vectors.float.bytes());
    let least_rows = steps()
        .map(|(step, axis)| chunks::least_rows(step, axis))
        .fold(group.least_rows, usize::max);
    let time: f64 = steps().map(|(step, _)| chunks::time(plan, step, vectors)).sum();
    Cuts::blocked(rows, chunks::count(time, partials, vectors), least_rows, row_bytes)
}
