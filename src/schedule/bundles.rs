//! Finds the operands of a sweep that are the coordinates of the same points, such as `x[:, 0]` and
//! `x[:, 1]`. One transposing copy serves them all, where each alone would move number by number.

use rustc_hash::FxHashMap;

use super::Base;
use super::kernels::SweepOperand;
use super::path::Path;

/// Reads, or writes, whose elements lie side by side in memory, in this order. Their tiles of scratch
/// lie `spacing` apart.
pub struct Bundle {
    pub slots: Vec<SweepOperand>,
    pub spacing: usize,
}

/// Where a plain path starts in its base.
pub fn start(path: &Path) -> isize {
    path.address.offset + path.offset
}

/// Whether two plain paths lie a fixed distance apart, wherever a block and a tile are.
pub fn run_alongside(a: &Path, b: &Path) -> bool {
    course(a) == course(b)
}

/// All of a plain path but its start.
fn course(path: &Path) -> (Base, isize, &[isize]) {
    (path.address.base, path.address.slide, &path.strides)
}

/// The slots that are worth bundling, among those of one kind that go through scratch.
pub fn find<'a>(staged: impl Iterator<Item = (SweepOperand, &'a Path)>) -> Vec<Vec<SweepOperand>> {
    let mut numbers = FxHashMap::default();
    let mut candidates = Vec::new();
    for (slot, path) in staged.filter(|(_, path)| path.is_plain() && !path.is_foreign) {
        let fresh = numbers.len();
        candidates.push((*numbers.entry(course(path)).or_insert(fresh), slot, path));
    }
    candidates.sort_by_key(|&(number, _, path)| (number, start(path)));
    let runs = candidates.chunk_by(|a, b| a.0 == b.0 && start(a.2) + 1 == start(b.2));
    let points = runs.flat_map(|run| {
        let coordinates = run[0].2.strides.last().map_or(1, |&stride| stride.max(1));
        run.chunks(coordinates as usize)
    });
    let slots =
        |point: &[(usize, SweepOperand, &Path)]| point.iter().map(|&(_, slot, _)| slot).collect();
    points.filter(|point| point.len() > 1).map(slots).collect()
}
