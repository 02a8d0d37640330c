//! Chooses the loops of a sweep: merges axes, and picks the two that a kernel's tile covers.

use super::chunks::Vectors;
use super::memory::LINE;
use super::path::Path;
use crate::costs::tile_axes::{
    JOINED_COLUMNS, JOINED_TILE, REPAID, REPEATED, ROW, ROW_FOLD, SCATTERED, STAGED,
    STAGED_IN_ROWS, TALLEST, TILE, TILE_OPERAND, TRANSPOSED,
};
use crate::costs::tiles::TRANSPOSED_ROWS;
use crate::fusion::Window;
use crate::graph::Fold;
use crate::shape::Shape;

/// The axis along which a sweep is cut up, and how many of its positions make one row of the group.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    pub axis: usize,
    pub scale: usize,
}

/// The axes of a sweep that are a tile's rows and its columns.
#[derive(Clone, Copy)]
pub struct TileAxes {
    pub rows: usize,
    pub columns: usize,
}

/// A step's index space, and the paths through it.
pub struct Loops {
    pub extents: Shape,
    pub reads: Vec<Path>,
    pub writes: Vec<WritePath>,
    pub split: Option<Split>,
    /// The rows over which a tile repays the cost of starting it.
    pub least_tile_rows: usize,
    /// Whether a kernel takes a tile's rows end to end, as one long row.
    pub is_joined: bool,
}

pub struct WritePath {
    pub path: Path,
    pub fold: Option<Fold>,
    /// It is one number for the alarm. Its rounding does not matter, so its fold limits no tile.
    pub is_alarm: bool,
    /// The elements of its buffer.
    pub size: usize,
    /// Its buffer is aligned, large, and not read again.
    pub may_bypass_cache: bool,
    /// A read of the sweep may have the very same elements.
    pub is_in_place: bool,
}

impl WritePath {
    /// Whether it is a fold that must stay accurate, and keep the rows of a tile apart.
    pub fn folds_result(&self) -> bool {
        self.fold.is_some() && !self.is_alarm
    }

    /// Whether chunks along `axis` add to the same elements.
    pub fn is_shared(&self, axis: usize) -> bool {
        self.fold.is_some() && self.path.strides[axis] == 0
    }
}

/// What the choice of a tile depends on besides the paths.
pub struct Workload {
    /// For one vector.
    pub instructions: usize,
    pub vectors: Vectors,
    /// The rows of the group in one block.
    pub block_rows: usize,
}

/// The estimated cost of starting a tile, and of each of its rows.
struct TileCost {
    per_tile: f64,
    per_row: f64,
}

/// One way to tile a sweep.
struct Candidate {
    axes: TileAxes,
    is_joined: bool,
    cost_per_element: f64,
}

impl Loops {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.reads.iter().chain(self.writes.iter().map(|write| &write.path))
    }

    /// The axes of the tile, once they have been arranged.
    pub fn tile_axes(&self) -> TileAxes {
        TileAxes { rows: self.extents.len() - 2, columns: self.extents.len() - 1 }
    }

    /// Makes one axis of any two that every path walks evenly. The row axis stays outermost in its own.
    pub fn merge(&mut self) {
        while let Some(TileAxes { rows: outer, columns: inner }) = self.mergeable() {
            if let Some(split) = self.split.as_mut().filter(|split| split.axis == outer) {
                *split = Split { axis: inner, scale: split.scale * self.extents[inner] };
            }
            let scale = self.extents[inner];
            let windows = self.reads.iter_mut().flat_map(|path| &mut path.windows);
            for window in windows.filter(|window| window.axis == outer) {
                let Window { first, count, .. } = *window;
                *window =
                    Window { axis: inner, first: first * scale, period: 1, count: count * scale };
            }
            self.extents[inner] *= self.extents[outer];
            let others = (0..self.extents.len()).filter(|&axis| axis != outer);
            self.reorder(&others.map(Some).collect::<Vec<_>>());
        }
    }

    fn pairs(&self) -> impl DoubleEndedIterator<Item = TileAxes> + use<> {
        let rank = self.extents.len();
        let all =
            (0..rank * rank).map(move |pair| TileAxes { rows: pair / rank, columns: pair % rank });
        all.filter(|pair| pair.rows != pair.columns)
    }

    fn mergeable(&self) -> Option<TileAxes> {
        self.pairs().find(|&TileAxes { rows: outer, columns: inner }| {
            let is_even = |strides: &[isize]| {
                strides[inner].checked_mul(self.extents[inner] as isize) == Some(strides[outer])
            };
            let allows = |path: &Path| {
                is_even(&path.strides)
                    && path.index.as_ref().is_none_or(|index| is_even(&index.strides))
                    && path
                        .windows
                        .iter()
                        .all(|it| it.axis != inner && (it.axis != outer || it.period == 1))
            };
            self.split.is_none_or(|split| split.axis != inner) && self.paths().all(allows)
        })
    }

    /// Keeps the axes `order`, in that order; `None` is a new axis of extent 1.
    fn reorder(&mut self, order: &[Option<usize>]) {
        self.extents = order.iter().map(|axis| axis.map_or(1, |axis| self.extents[axis])).collect();
        self.reads.iter_mut().for_each(|path| path.reorder(order));
        self.writes.iter_mut().for_each(|write| write.path.reorder(order));
        if let Some(split) = &mut self.split {
            split.axis = order.iter().position(|&axis| axis == Some(split.axis)).unwrap_or(0);
        }
    }

    /// Orders the axes from outermost to innermost. The last two are a tile's rows and columns.
    pub fn arrange(&mut self, workload: &Workload) {
        let rank = self.extents.len();
        let Some(Candidate { axes, is_joined, .. }) = self.cheapest_tiling(workload) else {
            // There are fewer than two axes.
            return self.reorder(&[None, (rank == 1).then_some(0)]);
        };
        // Chunks of joined rows then start on cache lines.
        self.least_tile_rows = if is_joined { LINE } else { self.rows_to_repay(axes, workload) };
        self.is_joined = is_joined;
        let inner = [axes.rows, axes.columns];
        let mut outer: Vec<usize> = (0..rank).filter(|axis| !inner.contains(axis)).collect();
        outer.sort_by(|&a, &b| self.reach(b).total_cmp(&self.reach(a)));
        self.reorder(&outer.into_iter().chain(inner).map(Some).collect::<Vec<_>>());
    }

    fn cheapest_tiling(&self, workload: &Workload) -> Option<Candidate> {
        let apart = self.pairs().rev().map(|axes| {
            let height = self.span(axes.rows, workload.block_rows) as f64;
            let width = self.span(axes.columns, workload.block_rows) as f64;
            let TileCost { per_tile, per_row } = self.cost(axes, workload);
            let cost_per_element = (per_row + per_tile / height.min(TALLEST)) / width;
            Candidate { axes, is_joined: false, cost_per_element }
        });
        let joined = self.pairs().filter_map(|axes| {
            let cost_per_element = self.joined_cost(axes, workload)?;
            Some(Candidate { axes, is_joined: true, cost_per_element })
        });
        apart.chain(joined).min_by(|a, b| a.cost_per_element.total_cmp(&b.cost_per_element))
    }

    fn rows_to_repay(&self, axes: TileAxes, workload: &Workload) -> usize {
        let TileCost { per_tile, per_row } = self.cost(axes, workload);
        ((REPAID * per_tile / per_row).min(TALLEST) as usize).max(self.rows_for_whole_lines(axes))
    }

    /// The rows of a tile that use whole cache lines of an operand that runs across them.
    pub fn rows_for_whole_lines(&self, TileAxes { rows, columns }: TileAxes) -> usize {
        let crosses_rows = |path: &Path| {
            let [down, along] = [rows, columns].map(|axis| path.strides[axis].unsigned_abs());
            (1..LINE).contains(&down) && (along > down || path.is_irregular(columns))
        };
        if self.paths().any(crosses_rows) { TRANSPOSED_ROWS } else { 1 }
    }

    /// Whether a kernel can take the rows of a path end to end, where they lie.
    pub fn joins(&self, path: &Path, TileAxes { rows, columns }: TileAxes) -> bool {
        let strides = [path.strides[rows], path.strides[columns]];
        (strides == [0, 0] || strides == [self.extents[columns] as isize, 1])
            && !path.is_irregular(rows)
            && !path.is_irregular(columns)
    }

    /// The cost of an element if short rows are joined. Folds and windows need to tell the rows apart.
    fn joined_cost(&self, axes: TileAxes, workload: &Workload) -> Option<f64> {
        let TileAxes { rows, columns } = axes;
        let width = self.extents[columns];
        if width > JOINED_COLUMNS
            || self.split.is_some_and(|split| split.axis == columns)
            || self.writes.iter().any(WritePath::folds_result)
            || self.paths().any(|path| !path.windows.is_empty())
        {
            return None;
        }
        let vector = 1.0 / workload.vectors.lanes as f64;
        let staging = |path: &Path| match (path.varies(rows), path.varies(columns)) {
            _ if self.joins(path, axes) => 0.0,
            _ if path.is_irregular(rows) || path.is_irregular(columns) => STAGED,
            (false, _) => 2.0 * vector,
            (true, false) => 2.0 * vector + REPEATED / width as f64,
            (true, true) => SCATTERED,
        };
        let per_tile = TILE + TILE_OPERAND * self.paths().count() as f64;
        let elements = self.span(rows, workload.block_rows).saturating_mul(width).min(JOINED_TILE);
        let arithmetic = workload.instructions as f64 * vector;
        Some(arithmetic + self.paths().map(staging).sum::<f64>() + per_tile / elements as f64)
    }

    /// How far a step along `axis` moves in memory, over all paths.
    fn reach(&self, axis: usize) -> f64 {
        self.paths().map(|path| path.strides[axis].unsigned_abs() as f64).sum()
    }

    /// The most positions along `axis` that so many rows of the group cover.
    pub fn span(&self, axis: usize, group_rows: usize) -> usize {
        let split = self.split.filter(|split| split.axis == axis);
        split.map_or(self.extents[axis], |split| group_rows * split.scale)
    }

    fn cost(&self, axes: TileAxes, workload: &Workload) -> TileCost {
        let TileAxes { rows, columns } = axes;
        let width = self.span(columns, workload.block_rows);
        let operands = self.paths().count() as f64;
        let arithmetic = workload.instructions * width.div_ceil(workload.vectors.lanes);
        let mut per_row = ROW + operands + arithmetic as f64;
        let mut per_tile = TILE + TILE_OPERAND * operands;
        let reads = self.reads.iter().map(|path| (path, None));
        for (path, fold) in reads.chain(self.writes.iter().map(|write| (&write.path, write.fold))) {
            let is_near = |axis: usize| (1..LINE).contains(&path.strides[axis].unsigned_abs());
            let per_element = match path.strides[columns] {
                _ if path.is_irregular(columns) => STAGED,
                0 => {
                    per_row += if fold.is_some() { ROW_FOLD } else { 0.0 };
                    continue;
                }
                1 if fold.is_none() && !path.is_irregular(rows) => continue,
                1 => STAGED_IN_ROWS,
                _ if fold.is_none() && path.strides[rows] == 1 => {
                    TRANSPOSED * workload.vectors.float.bytes() as f64
                }
                _ if is_near(columns) || is_near(rows) => STAGED,
                _ => SCATTERED,
            };
            if path.varies(rows) {
                per_row += per_element * width as f64;
            } else {
                per_tile += per_element * width as f64;
            }
        }
        TileCost { per_tile, per_row }
    }
}
