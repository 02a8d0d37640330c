//! The primitive operations on vector lanes: all that a back end has to encode.
//!
//! Every operation is defined to the bit (NaN payloads and signs aside), which is why pointwise
//! results do not depend on the vector width.

pub mod builder;
pub mod interpret;

use crate::ir::{Comparison, Float, Layout, Sink};

/// The result of the operation at this position of a [`Body`]: a vector of numbers or of masks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct VectorId(pub u32);

impl VectorId {
    /// The position in the body.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The direction of [`Op::Round`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Rounding {
    NearestEven,
    Down,
    Up,
    TowardZero,
}

/// Scalar maths for arguments too rare to be worth vector code. It gets a lane of the `argument`
/// and of the `usual` value of its [`Op::Rescue`], widened to `f64`, and the `parameter`. Its result is
/// rounded to the kernel's type.
#[derive(Clone, Copy, Debug)]
pub struct Rescuer {
    /// What dumps call it. Two rescuers with one name are the same.
    pub name: &'static str,
    /// The function, which must not panic.
    pub function: fn(f64, f64, u32) -> f64,
}

impl PartialEq for Rescuer {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Rescuer {}

impl std::hash::Hash for Rescuer {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// One operation. The bit and integer operations see a number as an unsigned integer of its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Op {
    /// The current element of the read with this index.
    Read(u32),
    /// A number's bits; the low 32 of them in an f32 kernel.
    Constant(u64),
    Add(VectorId, VectorId),
    Sub(VectorId, VectorId),
    Mul(VectorId, VectorId),
    Div(VectorId, VectorId),
    Sqrt(VectorId),
    /// `±(a * b) ± c`, rounded once.
    MulAdd {
        a: VectorId,
        b: VectorId,
        c: VectorId,
        negate_product: bool,
        negate_addend: bool,
    },
    /// `a < b ? a : b`, so NaN in either gives `b`.
    Min(VectorId, VectorId),
    /// `a > b ? a : b`, so NaN in either gives `b`.
    Max(VectorId, VectorId),
    Round(Rounding, VectorId),
    BitAnd(VectorId, VectorId),
    BitOr(VectorId, VectorId),
    BitXor(VectorId, VectorId),
    /// The bits of the second operand where the first has ones, and of the third elsewhere.
    BitSelect(VectorId, VectorId, VectorId),
    IntegerAdd(VectorId, VectorId),
    IntegerSub(VectorId, VectorId),
    ShiftLeft(VectorId, u8),
    /// Shifts zeros in.
    ShiftRight(VectorId, u8),
    /// `a * 2^floor(b)` as `vscalef` gives it. Only in bodies built for AVX-512.
    Scale(VectorId, VectorId),
    /// `floor(log2(|a|))` as `vgetexp` gives it. Only in bodies built for AVX-512.
    Exponent(VectorId),
    /// `vgetmant` with this immediate. Only in bodies built for AVX-512.
    Mantissa(VectorId, u8),
    Compare(Comparison, VectorId, VectorId),
    MaskAnd(VectorId, VectorId),
    MaskOr(VectorId, VectorId),
    MaskNot(VectorId),
    /// A mask, the number where it holds, and the number where it does not.
    Select(VectorId, VectorId, VectorId),
    /// `mask ? rescuer(argument, usual, parameter) : usual`, off the hot path when no lane needs it.
    Rescue {
        mask: VectorId,
        usual: VectorId,
        argument: VectorId,
        rescuer: Rescuer,
        parameter: u32,
    },
}

impl Op {
    /// Whether the result is a mask rather than a number.
    pub fn is_mask(self) -> bool {
        matches!(self, Op::Compare(..) | Op::MaskAnd(..) | Op::MaskOr(..) | Op::MaskNot(_))
    }

    /// This operation with each operand replaced, in order.
    pub fn map_operands(mut self, mut replace: impl FnMut(VectorId) -> VectorId) -> Op {
        let mut visit = |ids: &mut [&mut VectorId]| {
            for id in ids {
                **id = replace(**id);
            }
        };
        match &mut self {
            Op::Read(_) | Op::Constant(_) => {}
            Op::Sqrt(a)
            | Op::Round(_, a)
            | Op::ShiftLeft(a, _)
            | Op::ShiftRight(a, _)
            | Op::Exponent(a)
            | Op::Mantissa(a, _)
            | Op::MaskNot(a) => visit(&mut [a]),
            Op::Add(a, b)
            | Op::Sub(a, b)
            | Op::Mul(a, b)
            | Op::Div(a, b)
            | Op::Min(a, b)
            | Op::Max(a, b)
            | Op::BitAnd(a, b)
            | Op::BitOr(a, b)
            | Op::BitXor(a, b)
            | Op::IntegerAdd(a, b)
            | Op::IntegerSub(a, b)
            | Op::Scale(a, b)
            | Op::Compare(_, a, b)
            | Op::MaskAnd(a, b)
            | Op::MaskOr(a, b) => visit(&mut [a, b]),
            Op::MulAdd { a, b, c, .. }
            | Op::BitSelect(a, b, c)
            | Op::Select(a, b, c)
            | Op::Rescue { mask: a, usual: b, argument: c, .. } => visit(&mut [a, b, c]),
        }
        self
    }

    /// The operands, in order.
    pub fn operands(self) -> smallvec::SmallVec<[VectorId; 3]> {
        let mut operands = smallvec::SmallVec::new();
        self.map_operands(|id| {
            operands.push(id);
            id
        });
        operands
    }
}

/// A kernel with its functions expanded into primitive operations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Body {
    /// The type of its numbers.
    pub float: Float,
    /// The layout of each read.
    pub reads: Vec<Layout>,
    /// The operations, operands first. No two are equal; some may be unused.
    pub ops: Vec<Op>,
    /// The numbers that leave it. [`Sink::Brain`] does not round here: it drops the lower half.
    pub writes: Vec<(VectorId, Sink)>,
}

impl Body {
    /// The same without the operations that no write needs. The code generators take no others.
    pub fn pruned(mut self) -> Body {
        let mut is_live = vec![false; self.ops.len()];
        self.writes.iter().for_each(|(id, _)| is_live[id.index()] = true);
        for (position, op) in self.ops.iter().enumerate().rev() {
            if is_live[position] {
                op.operands().iter().for_each(|operand| is_live[operand.index()] = true);
            }
        }
        let mut moved = Vec::with_capacity(self.ops.len());
        for (op, is_live) in std::mem::take(&mut self.ops).into_iter().zip(is_live) {
            moved.push(VectorId(self.ops.len() as u32));
            if is_live {
                self.ops.push(op.map_operands(|operand| moved[operand.index()]));
            }
        }
        self.writes.iter_mut().for_each(|(id, _)| *id = moved[id.index()]);
        self
    }

    /// For each operation, whether it changes along a row.
    pub(crate) fn varying(&self) -> Vec<bool> {
        let mut varies: Vec<bool> = Vec::with_capacity(self.ops.len());
        for op in &self.ops {
            varies.push(match *op {
                Op::Read(read) => self.reads[read as usize] != Layout::Uniform,
                op => op.operands().iter().any(|operand| varies[operand.index()]),
            });
        }
        varies
    }
}
