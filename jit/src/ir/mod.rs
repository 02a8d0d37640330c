//! The expression IR: what one kernel computes at each element of a tile.
//!
//! A tile is `rows` × `columns` elements, and vector lanes run along the columns. Extents, addresses
//! and row strides are arguments of the compiled code, so they are no part of a [`Kernel`].

mod function;
mod listing;
mod verify;

pub use function::{Binary, Comparison, Fold, Unary};

/// The floating-point type of every number in a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Float {
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
}

impl Float {
    /// The size of one number.
    pub fn bytes(self) -> usize {
        match self {
            Float::F32 => 4,
            Float::F64 => 8,
        }
    }
}

/// The result of the instruction at this position of a kernel's body: a number or a mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

impl Value {
    /// The position in the body.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One line of a kernel's body. Its operands stand earlier in the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Instruction {
    /// The current element of the read with this index.
    Read(u32),
    /// The bits of an `f64`, which is rounded to the kernel's type.
    Constant(u64),
    /// A function of one number.
    Unary(Unary, Value),
    /// A function of two numbers.
    Binary(Binary, Value, Value),
    /// `a * b + c`, rounded once.
    MulAdd(Value, Value, Value),
    /// A mask from two numbers.
    Compare(Comparison, Value, Value),
    /// Both masks.
    And(Value, Value),
    /// Either mask.
    Or(Value, Value),
    /// The opposite mask.
    Not(Value),
    /// A mask, the number where it holds, and the number where it does not.
    Select(Value, Value, Value),
}

/// How a read moves along a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// One element for each column, adjacent in memory.
    Contiguous,
    /// As `Contiguous`, but not in cache yet, so what lies ahead may be prefetched.
    Stream,
    /// One element for the whole row.
    Uniform,
    /// As `Stream`, but each element is a bf16: the upper half of an f32. Only in f32 kernels.
    Brain,
    /// One vector, which is read before the first row and then kept in a register. A kernel that has one
    /// takes rows of exactly one vector.
    Held,
}

/// What becomes of a value that leaves a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sink {
    /// `row[column] = value`.
    Store,
    /// As `Store`, but it may bypass the cache. Each row starts at a multiple of 64 bytes.
    Stream,
    /// As `Store`, but its rows may be the very rows of some reads, which still give what was there before.
    Replace,
    /// As `Store`, but it is rounded to a bf16. Only in f32 kernels.
    Brain,
    /// `row[column] = fold(row[column], value)`. With a row stride of 0 this folds down the columns.
    Accumulate(Fold),
    /// `row[0] = ` the fold of the row's values. The earlier content is not read.
    FoldRow(Fold),
    /// `row[0] = value`, which is the same in all columns.
    First,
    /// What the held read with this index gives in the next row. It is stored once, after the last row.
    Hold(u32),
}

/// A number that leaves a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Write {
    /// What is written.
    pub value: Value,
    /// How it is written.
    pub sink: Sink,
}

/// All that a kernel's machine code depends on. No write overlaps another, or a read unless it is a
/// [`Sink::Replace`] or a [`Sink::Hold`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// The type of its numbers.
    pub float: Float,
    /// The layout of each read.
    pub reads: Vec<Layout>,
    /// The instructions, operands first.
    pub body: Vec<Instruction>,
    /// The results.
    pub writes: Vec<Write>,
}

impl Kernel {
    /// Whether it keeps vectors from row to row, and so takes only one in each.
    pub fn holds_vectors(&self) -> bool {
        self.reads.contains(&Layout::Held)
    }
}

impl Instruction {
    /// Whether it gives a mask, and no number.
    pub fn is_mask(self) -> bool {
        use Instruction::*;
        match self {
            Compare(..) | And(..) | Or(..) | Not(_) => true,
            Read(_) | Constant(_) | Unary(..) | Binary(..) | MulAdd(..) | Select(..) => false,
        }
    }

    /// The same operation on other values.
    pub fn map_operands(self, mut f: impl FnMut(Value) -> Value) -> Instruction {
        match self {
            Instruction::Read(_) | Instruction::Constant(_) => self,
            Instruction::Unary(function, a) => Instruction::Unary(function, f(a)),
            Instruction::Binary(function, a, b) => Instruction::Binary(function, f(a), f(b)),
            Instruction::MulAdd(a, b, c) => Instruction::MulAdd(f(a), f(b), f(c)),
            Instruction::Compare(comparison, a, b) => Instruction::Compare(comparison, f(a), f(b)),
            Instruction::And(a, b) => Instruction::And(f(a), f(b)),
            Instruction::Or(a, b) => Instruction::Or(f(a), f(b)),
            Instruction::Not(a) => Instruction::Not(f(a)),
            Instruction::Select(mask, a, b) => Instruction::Select(f(mask), f(a), f(b)),
        }
    }
}

impl Value {
    /// This mask as 1 or 0, by instructions that `emit` adds.
    pub fn to_number(self, mut emit: impl FnMut(Instruction) -> Value) -> Value {
        let [one, zero] = [1f64, 0.0].map(|number| emit(Instruction::Constant(number.to_bits())));
        emit(Instruction::Select(self, one, zero))
    }

    /// The mask of where this number is not 0, likewise.
    pub fn to_mask(self, mut emit: impl FnMut(Instruction) -> Value) -> Value {
        let zero = emit(Instruction::Constant(0));
        emit(Instruction::Compare(Comparison::NotEqual, self, zero))
    }
}
