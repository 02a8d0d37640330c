//! A loop as one kernel, whose rows are the steps and whose columns are the lanes.
//!
//! A block of columns goes through all steps before the next begins. Its carries stay in registers if it is
//! one vector, and else in the first-level cache.

use gradfuse_jit::Width;
use gradfuse_jit::ir::{Kernel, Layout, Sink, Write};

use super::super::memory::Workspace;
use super::super::{MOST_CHUNKS, Vectors};
use super::{Located, Site};
use crate::array::Walk;
use crate::costs::chunks::{CHUNK_TIME, ENOUGH_CHUNKS, INSTRUCTION_TIME};
use crate::costs::recurrences::{
    BLOCK_GRANULE, LEAST_SEGMENT, MOST_BLOCK, MOST_PADDED, SEGMENT_WORK,
};
use crate::costs::tiles::{PREFETCHED_BYTES, STAGING_BYTES};
use crate::flat::Id;
use crate::fusion::pointwise_expression;
use crate::shape::{self, Shape, Strides};

pub struct Recurrence {
    pub site: Site,
    pub vectors: Vectors,
    pub lanes: Shape,
    /// Its reads are the loop's operands, and its writes the results.
    pub kernel: Kernel,
    /// The node of the body that each instruction was written for.
    pub nodes: Vec<Id>,
    pub reads: Vec<Port>,
    pub writes: Vec<Port>,
    /// The columns of a block, which are also those of a tile.
    pub block: usize,
    /// The kernel also runs on the columns of the one block that lie past the lanes. They repeat the last.
    pub is_padded: bool,
    /// The steps of one call of the kernel.
    pub segment: usize,
    pub chunks: usize,
    /// The bytes that each thread needs.
    pub scratch: usize,
}

/// How the kernel reaches an operand or a result.
pub struct Port {
    pub array: Located,
    /// The stride from one step to the next, if it has a row for each.
    pub step: Option<isize>,
    /// Its stride along each axis of the lanes.
    pub strides: Strides,
    pub walk: Walk,
    /// Where in scratch it has a tile, in elements, unless the kernel finds it in place.
    pub tile: Option<usize>,
}

impl Port {
    fn new(array: &Located, has_steps: bool, lanes: &[usize]) -> Port {
        let row = if has_steps { array.row() } else { array.clone() };
        let (_, strides) = shape::view_strides(
            &row.strides,
            &shape::aligned(&row.shape, lanes.len()),
            lanes.len(),
        );
        let (step, walk) = (has_steps.then(|| array.strides[0]), Walk::new(lanes, &strides));
        Port { array: array.clone(), step, strides, walk, tile: None }
    }

    fn bytes(&self) -> f64 {
        let distinct =
            self.array.shape.iter().zip(&self.array.strides).filter(|&(_, &stride)| stride != 0);
        distinct
            .fold(self.array.element.bytes() as f64, |bytes, (&extent, _)| bytes * extent as f64)
    }

    fn is_uniform(&self) -> bool {
        self.strides.iter().all(|&stride| stride == 0)
    }

    fn is_dense(&self) -> bool {
        self.walk.stride() == 1 && self.walk.runs(0..self.walk.size()).nth(1).is_none()
    }
}

impl Recurrence {
    /// The loop at `site`, which has these `lanes`. Few of them get narrower vectors than `width`.
    pub fn new(site: Site, lanes: Shape, width: Width) -> Recurrence {
        let of = &site.run.of;
        let (columns, dtype) =
            (lanes.iter().product::<usize>(), of.body.only_float().unwrap_or(of.body.typing.float));
        let holds_all = |narrow: &Width| {
            narrow.bytes() <= width.bytes() && columns * dtype.bytes() <= narrow.bytes()
        };
        let narrowest = [Width::Bits128, Width::Bits256].into_iter().find(holds_all);
        let vectors = Vectors::new(dtype, narrowest.unwrap_or(width));
        let operands = site.operands.iter().enumerate();
        let reads = operands
            .map(|(side, array)| Port::new(array, of.rows().contains(&side), &lanes))
            .collect();
        let results = site.results.iter().enumerate();
        let writes =
            results.map(|(result, array)| Port::new(array, result >= of.carried, &lanes)).collect();
        let expression = pointwise_expression(&of.body);
        let results = expression.results.iter().map(|&value| Write { value, sink: Sink::Store });
        let kernel = Kernel {
            float: vectors.float,
            reads: Vec::new(),
            writes: results.collect(),
            body: expression.instructions,
        };
        let is_padded = columns <= vectors.lanes
            || (columns < MOST_PADDED && !columns.is_multiple_of(vectors.lanes));
        let nodes = expression.nodes;
        let (block, segment, chunks, scratch) = (columns.next_multiple_of(vectors.lanes), 1, 1, 0);
        let mut recurrence = Recurrence {
            site,
            vectors,
            lanes,
            kernel,
            nodes,
            reads,
            writes,
            block,
            is_padded,
            segment,
            chunks,
            scratch,
        };
        recurrence.cut_columns();
        recurrence.route();
        recurrence.place_tiles();
        recurrence
    }

    pub fn columns(&self) -> usize {
        self.lanes.iter().product()
    }

    /// Whether its carries stay in registers. That fixes the width, so the kernel must be sure to compile at it.
    pub fn is_held(&self) -> bool {
        self.columns() <= self.vectors.lanes && self.kernel.surely_fits(self.vectors.width)
    }

    /// The instructions for one vector in one step.
    pub fn instructions(&self) -> usize {
        self.kernel
            .body
            .iter()
            .map(|it| gradfuse_jit::math::cost(it, self.kernel.float) as usize)
            .sum::<usize>()
            + self.writes.len()
    }

    /// What it reads and writes.
    pub fn bytes(&self) -> f64 {
        self.reads.iter().chain(&self.writes).map(Port::bytes).sum()
    }

    fn cut_columns(&mut self) {
        if self.is_padded {
            return;
        }
        let vectors = self.columns() as f64 / self.vectors.lanes as f64;
        let time =
            self.site.run.of.count as f64 * vectors * self.instructions() as f64 * INSTRUCTION_TIME;
        let worth = ((time / CHUNK_TIME) as usize).clamp(1, MOST_CHUNKS);
        let lasting =
            self.reads.iter().filter(|port| port.step.is_none() && !port.is_uniform()).count();
        let cached = STAGING_BYTES / self.vectors.dtype.bytes() / lasting.max(1);
        let block = cached.min(MOST_BLOCK).min(self.columns().div_ceil(worth.min(ENOUGH_CHUNKS)));
        self.block = self.block.min(block.next_multiple_of(BLOCK_GRANULE));
        self.chunks = worth.min(self.columns().div_ceil(self.block));
    }

    /// Gives each port its layout or its sink, and a tile if it needs one.
    fn route(&mut self) {
        let (carried, is_held) = (self.site.run.of.carried, self.is_held());
        let has_gap = self.is_padded && self.block > self.columns();
        for (side, port) in self.reads.iter_mut().enumerate() {
            let is_in_place = side >= carried && port.is_dense() && !has_gap;
            let is_large = port.bytes() >= PREFETCHED_BYTES as f64;
            let (layout, has_tile) = match port.step {
                None if is_held => (Layout::Held, true),
                _ if side >= carried && port.is_uniform() => (Layout::Uniform, false),
                Some(_) if is_in_place && !is_held && is_large => (Layout::Stream, false),
                Some(_) | None => (Layout::Contiguous, !is_in_place),
            };
            self.kernel.reads.push(layout);
            port.tile = has_tile.then_some(0);
        }
        for (result, (port, write)) in
            self.writes.iter_mut().zip(&mut self.kernel.writes).enumerate()
        {
            let has_tile;
            (write.sink, has_tile) = match port.step {
                None if is_held => (Sink::Hold(result as u32), true),
                None => (Sink::Replace, true),
                Some(_) if port.is_uniform() && self.chunks == 1 => (Sink::First, false),
                Some(_) => (Sink::Store, has_gap || !port.is_dense()),
            };
            port.tile = has_tile.then_some(0);
        }
    }

    /// A carry is read from and written to one tile.
    fn place_tiles(&mut self) {
        let (of, bytes) = (&self.site.run.of, self.vectors.dtype.bytes());
        let ports = self.reads.iter().chain(&self.writes);
        let staged = ports.filter(|port| port.step.is_some() && port.tile.is_some()).count();
        let cached = (STAGING_BYTES / bytes / self.block).checked_div(staged).unwrap_or(usize::MAX);
        let brief = SEGMENT_WORK / (self.block * self.instructions());
        self.segment = cached.min(brief).max(LEAST_SEGMENT).min(of.count);
        let mut end = 0;
        let (carries, collected) = self.writes.split_at_mut(of.carried);
        for port in self.reads.iter_mut().chain(collected).filter(|port| port.tile.is_some()) {
            port.tile = Some(end);
            let size = port.step.map_or(1, |_| self.segment) * self.block;
            end += Workspace::pitch(size * bytes) / bytes;
        }
        carries.iter_mut().zip(&self.reads).for_each(|(write, read)| write.tile = read.tile);
        self.scratch = Workspace::pitch(end * bytes);
    }
}
