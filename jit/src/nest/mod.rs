//! The loop nest over a tile, as straight-line blocks that any back end can encode.
//!
//! ```text
//! for each row:
//!     row_start                      what does not change along the row; accumulators reset
//!     for each stage:
//!         while its vectors fit:     stage.block, for several vectors at once
//!     row_end                        accumulators folded across their lanes and stored
//! ```

mod estimate;
mod order;
mod overlap;
mod prune;
mod stages;
mod unroll;

use smallvec::{SmallVec, smallvec};

use crate::ir::Float;
use crate::lanes::{Body, Lane, Op};
pub use stages::{Machine, Shape};

/// A vector that outlives a block: a hoisted value or an accumulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cell(pub u32);

impl Cell {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a cell holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Number,
    Mask,
    Accumulator,
}

/// One vector of an operand's current row.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// The position in the table of operands.
    pub operand: u32,
    /// How many vectors past the current column it starts.
    pub copy: u8,
    /// The [`Step::Active`] that tells which lanes exist, unless all do.
    pub active: Option<Lane>,
}

/// One step of a block. A [`Lane`] is the result of the step at that position of the same block.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// Any operation but [`Op::Read`].
    Compute(Op),
    /// The first element of this operand's row, in every lane.
    Broadcast(u32),
    /// Inactive lanes get any value.
    Load(Access),
    Store {
        access: Access,
        value: Lane,
        stream: bool,
    },
    /// Stores lane 0 as the first element of this operand's row.
    StoreFirst(u32, Lane),
    Get(Cell),
    Set(Cell, Lane),
    /// The mask of the lanes inside the row, in the vector this many past the current column.
    Active(u8),
    /// Swaps neighbouring groups of this many bytes.
    Exchange(Lane, u8),
}

impl Step {
    /// The results of earlier steps that it needs.
    pub fn operands(self) -> SmallVec<[Lane; 3]> {
        match self {
            Step::Compute(op) => op.operands(),
            Step::Broadcast(_) | Step::Get(_) | Step::Active(_) => smallvec![],
            Step::Load(access) => access.active.into_iter().collect(),
            Step::Store { access, value, .. } => access.active.into_iter().chain([value]).collect(),
            Step::StoreFirst(_, value) | Step::Set(_, value) | Step::Exchange(value, _) => {
                smallvec![value]
            }
        }
    }

    /// The operand whose memory it touches.
    pub fn operand(self) -> Option<u32> {
        match self {
            Step::Broadcast(operand) | Step::StoreFirst(operand, _) => Some(operand),
            Step::Load(access) | Step::Store { access, .. } => Some(access.operand),
            Step::Compute(_)
            | Step::Get(_)
            | Step::Set(..)
            | Step::Active(_)
            | Step::Exchange(..) => None,
        }
    }
}

/// A loop along the row. It takes over at the column where the stage before it stopped.
#[derive(Debug)]
pub struct Stage {
    pub shape: Shape,
    pub block: Vec<Step>,
}

/// A whole kernel, ready to encode.
#[derive(Debug)]
pub struct Nest {
    pub float: Float,
    /// The numbers in a vector.
    pub lanes: usize,
    pub cells: Vec<Content>,
    pub row_start: Vec<Step>,
    /// Between them they cover every column.
    pub stages: Vec<Stage>,
    pub row_end: Vec<Step>,
    /// About how many vector registers the first stage needs, constants and cells aside.
    pub pressure: usize,
    /// The operations for one vector, with slow ones counted several times.
    pub cost: u32,
}

impl Nest {
    /// Removes dead code, hoists, orders and interleaves.
    pub fn new(body: &Body, machine: Machine) -> Nest {
        let body = prune::prune(body);
        let varies = prune::varying(&body);
        let graph = order::Graph::new(&body, &varies, machine);
        let order = order::order(&body, &varies, &graph);
        let orders = stages::interleave(&graph, &order, machine);
        let stages = stages::choose(&body, &orders, machine);
        unroll::nest(&body, &varies, &stages, machine.bytes / body.float.bytes())
    }

    /// Every step of every block.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        let stages = self.stages.iter().flat_map(|stage| &stage.block);
        self.row_start.iter().chain(stages).chain(&self.row_end)
    }

    /// The operands that the code touches: first those that move along the row, then the others.
    pub fn operands(&self) -> (Vec<u32>, Vec<u32>) {
        let touched = |blocks: &[&[Step]]| {
            let steps = blocks.iter().copied().flatten();
            let mut operands: Vec<u32> = steps.filter_map(|step| step.operand()).collect();
            operands.sort_unstable();
            operands.dedup();
            operands
        };
        (touched(&[&self.stages[0].block]), touched(&[&self.row_start, &self.row_end]))
    }
}

/// The cost of [`Nest::cost`], for a body without dead code.
fn cost(body: &Body) -> u32 {
    let weight = |op: &Op| match op {
        Op::Constant(_) => 0,
        Op::Div(..) | Op::Sqrt(_) => 6,
        _ => 1,
    };
    body.ops.iter().map(weight).sum::<u32>() + body.writes.len() as u32
}
