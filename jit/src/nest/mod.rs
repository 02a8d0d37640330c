//! The loop nest over a tile, as lists of statements that any back end can encode.
//!
//! ```text
//! start                              held vectors loaded
//! for each row:
//!     row_start                      what does not change along the row; accumulators reset
//!     for each column loop:
//!         while its turn fits:       its statements, for several vectors at once
//!     row_end                        accumulators folded across their lanes and stored
//! end                                held vectors stored
//! ```

mod estimate;
mod machine;
mod order;
mod overlap;
mod turns;
mod unroll;

use smallvec::{SmallVec, smallvec};

use crate::ir::Float;
use crate::lanes::{Body, Op, VectorId};
pub use machine::Machine;
pub use turns::Turn;

/// A vector that outlives a list of statements: a hoisted value, a held read or an accumulator.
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
pub struct VectorAccess {
    /// The position in the table of operands.
    pub operand: u32,
    /// How many vectors past the current column it starts.
    pub copy: u8,
    /// The [`Statement::Active`] that tells which lanes exist, unless all do.
    pub active: Option<VectorId>,
    /// Whether its elements have 16 bits. Each is the upper half of a lane, and a load clears the lower.
    pub is_half: bool,
}

/// One line of a list. A [`VectorId`] is the result of the statement at that position of the same list.
#[derive(Clone, Copy, Debug)]
pub enum Statement {
    /// Any operation but [`Op::Read`].
    Compute(Op),
    /// The first element of this operand's row, in every lane.
    Broadcast(u32),
    /// Inactive lanes get any value.
    Load(VectorAccess),
    Store {
        access: VectorAccess,
        value: VectorId,
        stream: bool,
    },
    /// Stores lane 0 as the first element of this operand's row.
    StoreFirst(u32, VectorId),
    Get(Cell),
    Set(Cell, VectorId),
    /// The mask of the lanes inside the row, in the vector this many past the current column.
    Active(u8),
    /// Swaps neighbouring groups of this many bytes.
    Exchange(VectorId, u8),
}

impl Statement {
    /// The results of earlier statements that it needs.
    pub fn operands(self) -> SmallVec<[VectorId; 3]> {
        match self {
            Statement::Compute(op) => op.operands(),
            Statement::Broadcast(_) | Statement::Get(_) | Statement::Active(_) => smallvec![],
            Statement::Load(access) => access.active.into_iter().collect(),
            Statement::Store { access, value, .. } => {
                access.active.into_iter().chain([value]).collect()
            }
            Statement::StoreFirst(_, value)
            | Statement::Set(_, value)
            | Statement::Exchange(value, _) => {
                smallvec![value]
            }
        }
    }

    /// The operand whose memory it touches.
    pub fn operand(self) -> Option<u32> {
        match self {
            Statement::Broadcast(operand) | Statement::StoreFirst(operand, _) => Some(operand),
            Statement::Load(access) | Statement::Store { access, .. } => Some(access.operand),
            Statement::Compute(_)
            | Statement::Get(_)
            | Statement::Set(..)
            | Statement::Active(_)
            | Statement::Exchange(..) => None,
        }
    }
}

/// A loop along the row. It takes over at the column where the loop before it stopped.
#[derive(Debug)]
pub struct ColumnLoop {
    pub turn: Turn,
    pub statements: Vec<Statement>,
}

/// A whole kernel, ready to encode.
#[derive(Debug)]
pub struct Nest {
    pub float: Float,
    /// The numbers in a vector.
    pub lanes: usize,
    /// The operands that are read as a stream.
    pub prefetched: Vec<u32>,
    pub cells: Vec<Content>,
    /// These, and `end`, run at column 0.
    pub start: Vec<Statement>,
    pub row_start: Vec<Statement>,
    /// Between them they cover every column.
    pub column_loops: Vec<ColumnLoop>,
    pub row_end: Vec<Statement>,
    pub end: Vec<Statement>,
    /// About how many vector registers the first column loop needs, constants and cells aside.
    pub pressure: usize,
}

impl Nest {
    /// Hoists, orders and interleaves.
    pub fn new(body: &Body, machine: Machine) -> Nest {
        let varies = body.varying();
        let graph = order::Dependences::new(body, &varies, machine);
        let order = order::order(body, &varies, &graph);
        let orders = turns::interleave(&graph, &order, machine);
        let turns = turns::choose(body, &orders, machine);
        unroll::nest(body, &varies, &turns, machine.bytes / body.float.bytes())
    }

    /// The statements of every list.
    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        let column_loops = self.column_loops.iter().flat_map(|column_loop| &column_loop.statements);
        let rows = self.row_start.iter().chain(column_loops).chain(&self.row_end);
        self.start.iter().chain(rows).chain(&self.end)
    }

    /// The operands that the code touches in each row: first those that move along the row, then the others.
    pub fn operands(&self) -> (Vec<u32>, Vec<u32>) {
        let touched = |lists: &[&[Statement]]| {
            let statements = lists.iter().copied().flatten();
            let mut operands: Vec<u32> =
                statements.filter_map(|statement| statement.operand()).collect();
            operands.sort_unstable();
            operands.dedup();
            operands
        };
        (touched(&[&self.column_loops[0].statements]), touched(&[&self.row_start, &self.row_end]))
    }
}
