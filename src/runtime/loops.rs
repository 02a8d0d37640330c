//! Chooses the loops of a sweep: merges axes, and picks the two that a kernel's tile covers.

use super::chunks::Vectors;
use super::layout::{LINE, Path};
use crate::flat::Shape;

/// Costs, in vector instructions: of starting a tile, and of each operand then; of starting a row; of
/// folding a row; of moving one element through scratch; and of one that misses the cache too.
const TILE: f64 = 150.0;
const TILE_OPERAND: f64 = 25.0;
const ROW: f64 = 8.0;
const ROW_FOLD: f64 = 12.0;
const STAGED: f64 = 2.5;
const SCATTERED: f64 = 10.0;
/// The cost of a byte that is moved by vector shuffles.
const TRANSPOSED: f64 = 0.18;
/// The cost of repeating one element along a short row, besides that of the stores.
const REPEATED: f64 = 2.0;
/// The most columns of rows that are joined, and the elements that such a tile is counted on to have.
const SHORT_ROW: usize = 64;
const JOINED_TILE: usize = 2048;
/// The most rows that a tile is counted on to have.
const TALLEST: f64 = 128.0;
/// The rows of a tile that an operand runs across, so that it uses several cache lines at a time.
pub const TRANSPOSED_ROWS: usize = 64;

/// The axis along which a sweep is cut up, and how many of its positions make one row of the group.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    pub axis: usize,
    pub scale: usize,
}

/// A sweep's index space, and the paths of its reads and then its writes.
pub struct Loops {
    pub extents: Shape,
    pub paths: Vec<Path>,
    pub split: Option<Split>,
    /// The rows over which a tile repays the cost of starting it.
    pub least_tile_rows: usize,
    /// Whether a kernel takes a tile's rows end to end, as one long row.
    pub is_joined: bool,
}

/// What the choice of a tile depends on besides the paths.
pub struct Load<'a> {
    /// For one vector.
    pub instructions: usize,
    pub vectors: Vectors,
    pub reads: usize,
    /// Whether each write is a fold.
    pub folds: &'a [bool],
    /// The rows of the group in one block.
    pub block_rows: usize,
}

impl Loops {
    /// Makes one axis of any two that every path walks evenly. The row axis stays outermost in its own.
    pub fn merge(&mut self) {
        while let Some((outer, inner)) = self.mergeable() {
            if let Some(split) = self.split.as_mut().filter(|split| split.axis == outer) {
                *split = Split { axis: inner, scale: split.scale * self.extents[inner] };
            }
            self.extents[inner] *= self.extents[outer];
            self.reorder(
                &(0..self.extents.len())
                    .filter(|&axis| axis != outer)
                    .map(Some)
                    .collect::<Vec<_>>(),
            );
        }
    }

    fn pairs(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> + use<> {
        let rank = self.extents.len();
        (0..rank * rank).map(move |pair| (pair / rank, pair % rank)).filter(|(a, b)| a != b)
    }

    fn mergeable(&self) -> Option<(usize, usize)> {
        self.pairs().find(|&(outer, inner)| {
            let is_even = |strides: &[isize]| {
                strides[inner].checked_mul(self.extents[inner] as isize) == Some(strides[outer])
            };
            self.split.is_none_or(|split| split.axis != inner)
                && self.paths.iter().all(|path| {
                    is_even(&path.strides)
                        && path.index.as_ref().is_none_or(|index| is_even(&index.strides))
                        && path
                            .windows
                            .iter()
                            .all(|window| window.axis != outer && window.axis != inner)
                })
        })
    }

    fn reorder(&mut self, order: &[Option<usize>]) {
        self.extents = order.iter().map(|axis| axis.map_or(1, |axis| self.extents[axis])).collect();
        self.paths.iter_mut().for_each(|path| path.reorder(order));
        if let Some(split) = &mut self.split {
            split.axis = order.iter().position(|&axis| axis == Some(split.axis)).unwrap_or(0);
        }
    }

    /// Orders the axes from outermost to innermost. The last two are a tile's rows and columns.
    pub fn arrange(&mut self, load: &Load) {
        let rank = self.extents.len();
        if rank < 2 {
            return self.reorder(&[None, (rank == 1).then_some(0)]);
        }
        let per_element = |(rows, columns): (usize, usize)| {
            let [height, width] =
                [rows, columns].map(|axis| self.span(axis, load.block_rows) as f64);
            let (per_tile, per_row) = self.cost(rows, columns, load);
            (per_row + per_tile / height.min(TALLEST)) / width
        };
        let apart = self.pairs().rev().map(|pair| (pair, false, per_element(pair)));
        let joined =
            self.pairs().filter_map(|pair| Some((pair, true, self.joined_cost(pair, load)?)));
        let best = apart.chain(joined).min_by(|a, b| a.2.total_cmp(&b.2));
        let ((rows, columns), is_joined, _) = best.unwrap_or(((0, 1), false, 0.0));
        self.least_tile_rows = match is_joined {
            // Chunks then start on cache lines.
            true => LINE,
            false => self.rows_to_repay(rows, columns, load),
        };
        self.is_joined = is_joined;
        let mut outer: Vec<usize> =
            (0..rank).filter(|&axis| axis != rows && axis != columns).collect();
        outer.sort_by(|&a, &b| self.reach(b).total_cmp(&self.reach(a)));
        self.reorder(&outer.into_iter().chain([rows, columns]).map(Some).collect::<Vec<_>>());
    }

    fn rows_to_repay(&self, rows: usize, columns: usize, load: &Load) -> usize {
        let (per_tile, per_row) = self.cost(rows, columns, load);
        let crosses_rows = |path: &Path| {
            path.strides[rows].abs() == 1 && path.strides[columns].unsigned_abs() > LINE
        };
        let for_lines = if self.paths.iter().any(crosses_rows) { TRANSPOSED_ROWS } else { 1 };
        ((8.0 * per_tile / per_row).min(TALLEST) as usize).max(for_lines)
    }

    /// Whether a kernel can take the rows of a path end to end, where they lie.
    pub fn joins(&self, path: &Path, rows: usize, columns: usize) -> bool {
        let strides = [path.strides[rows], path.strides[columns]];
        (strides == [0, 0] || strides == [self.extents[columns] as isize, 1])
            && !path.is_irregular(rows)
            && !path.is_irregular(columns)
    }

    /// The cost of an element if short rows are joined. Folds and windows need to tell the rows apart.
    fn joined_cost(&self, (rows, columns): (usize, usize), load: &Load) -> Option<f64> {
        let width = self.extents[columns];
        if width > SHORT_ROW
            || self.split.is_some_and(|split| split.axis == columns)
            || load.folds.contains(&true)
            || self.paths.iter().any(|path| !path.windows.is_empty())
        {
            return None;
        }
        let vector = 1.0 / load.vectors.lanes as f64;
        let staging = |path: &Path| match (path.varies(rows), path.varies(columns)) {
            _ if self.joins(path, rows, columns) => 0.0,
            _ if path.is_irregular(rows) || path.is_irregular(columns) => STAGED,
            (false, _) => 2.0 * vector,
            (true, false) => 2.0 * vector + REPEATED / width as f64,
            (true, true) => SCATTERED,
        };
        let per_tile = TILE + TILE_OPERAND * self.paths.len() as f64;
        let elements = self.span(rows, load.block_rows).saturating_mul(width).min(JOINED_TILE);
        let arithmetic = load.instructions as f64 * vector;
        Some(arithmetic + self.paths.iter().map(staging).sum::<f64>() + per_tile / elements as f64)
    }

    /// How far a step along `axis` moves in memory, over all paths.
    pub fn reach(&self, axis: usize) -> f64 {
        self.paths.iter().map(|path| path.strides[axis].unsigned_abs() as f64).sum()
    }

    /// The most positions along `axis` that one call of the sweep covers.
    pub fn span(&self, axis: usize, block_rows: usize) -> usize {
        match self.split {
            Some(split) if split.axis == axis => block_rows * split.scale,
            _ => self.extents[axis],
        }
    }

    /// The costs of a tile and of each of its rows, with these axes as its rows and columns.
    fn cost(&self, rows: usize, columns: usize, load: &Load) -> (f64, f64) {
        let width = self.span(columns, load.block_rows);
        let operands = self.paths.len() as f64;
        let mut per_row =
            ROW + operands + (load.instructions * width.div_ceil(load.vectors.lanes)) as f64;
        let mut per_tile = TILE + TILE_OPERAND * operands;
        for (position, path) in self.paths.iter().enumerate() {
            let is_fold = position >= load.reads && load.folds[position - load.reads];
            let is_near =
                |axis: usize| path.varies(axis) && path.strides[axis].unsigned_abs() < LINE;
            let element = match path.strides[columns] {
                _ if path.is_irregular(columns) => STAGED,
                0 => {
                    per_row += if is_fold { ROW_FOLD } else { 0.0 };
                    continue;
                }
                1 if !is_fold && !path.is_irregular(rows) => continue,
                1 => STAGED / 4.0,
                _ if !is_fold && path.strides[rows] == 1 => {
                    TRANSPOSED * load.vectors.float.bytes() as f64
                }
                _ if is_near(columns) || is_near(rows) => STAGED,
                _ => SCATTERED,
            };
            *(if path.varies(rows) { &mut per_row } else { &mut per_tile }) +=
                element * width as f64;
        }
        (per_tile, per_row)
    }
}
