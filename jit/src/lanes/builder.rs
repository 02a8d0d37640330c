//! Collects lane operations, merging equal ones and making the simplifications that change no bit.

use rustc_hash::FxHashMap;

use super::interpret::{CLEAR_SIGN, apply, decode, encode};
use super::{Body, Op, VectorId};
use crate::ir::{Comparison, Float, Layout, Sink};

/// The constant 0. A constant mask is a comparison of it with itself.
const ZERO: VectorId = VectorId(0);
/// The mask that holds nowhere.
const NEVER: VectorId = VectorId(1);
/// The mask that holds everywhere.
const ALWAYS: VectorId = VectorId(2);
/// The constant -0: the sign bit.
const SIGN: VectorId = VectorId(3);
/// Every bit but the sign.
const MAGNITUDE: VectorId = VectorId(4);

/// A [`Body`] under construction.
pub struct Builder {
    float: Float,
    ops: Vec<Op>,
    known: FxHashMap<Op, VectorId>,
}

impl Builder {
    /// An empty body with room for about `capacity` operations.
    pub fn new(float: Float, capacity: usize) -> Self {
        let known = FxHashMap::with_capacity_and_hasher(capacity, Default::default());
        let mut builder = Builder { float, ops: Vec::with_capacity(capacity), known };
        let sign = encode(float, -0.0);
        builder.intern(Op::Constant(0));
        builder.intern(Op::Compare(Comparison::NotEqual, ZERO, ZERO));
        builder.intern(Op::Compare(Comparison::Equal, ZERO, ZERO));
        builder.intern(Op::Constant(sign));
        builder.intern(Op::Constant(sign - 1));
        builder
    }

    /// A vector with the value of `op`.
    pub fn push(&mut self, op: Op) -> VectorId {
        if let Some(id) = self.fold(op) {
            return id;
        }
        let op = self.absorb(op);
        let op = self.order(op);
        self.shortcut(op).unwrap_or_else(|| self.intern(op))
    }

    /// The constant nearest to `value`.
    pub fn constant(&mut self, value: f64) -> VectorId {
        self.intern(Op::Constant(encode(self.float, value)))
    }

    /// `-a`.
    pub fn negate(&mut self, a: VectorId) -> VectorId {
        self.push(Op::BitXor(a, SIGN))
    }

    /// `|a|`.
    pub fn abs(&mut self, a: VectorId) -> VectorId {
        self.push(Op::BitAnd(a, MAGNITUDE))
    }

    /// The value of `id`, if it is a constant number.
    pub fn value(&self, id: VectorId) -> Option<f64> {
        self.bits(id).map(|bits| decode(self.float, bits))
    }

    /// What `id` is the negative of, if it was made so.
    fn negated(&self, id: VectorId) -> Option<VectorId> {
        match self.ops[id.index()] {
            Op::BitXor(a, SIGN) => Some(a),
            _ => None,
        }
    }

    /// The body that has these writes, without the operations that they do not need.
    pub fn finish(self, reads: Vec<Layout>, writes: Vec<(VectorId, Sink)>) -> Body {
        Body { float: self.float, reads, ops: self.ops, writes }.pruned()
    }

    fn intern(&mut self, op: Op) -> VectorId {
        *self.known.entry(op).or_insert_with(|| {
            self.ops.push(op);
            VectorId(self.ops.len() as u32 - 1)
        })
    }

    /// The bits of a constant number or mask.
    fn bits(&self, id: VectorId) -> Option<u64> {
        match (id, &self.ops[id.index()]) {
            (NEVER, _) => Some(0),
            (ALWAYS, _) => Some(1),
            (_, &Op::Constant(bits)) => Some(bits),
            _ => None,
        }
    }

    /// The result of an operation on constants alone.
    fn fold(&mut self, op: Op) -> Option<VectorId> {
        let mut constant = !matches!(op, Op::Read(_));
        op.map_operands(|id| {
            constant = constant && self.bits(id).is_some();
            id
        });
        if !constant {
            return None;
        }
        let bits = apply(self.float, op, |id| self.bits(id).unwrap_or(0), &[]);
        Some(match (op.is_mask(), bits) {
            (true, 0) => NEVER,
            (true, _) => ALWAYS,
            (false, _) => self.intern(Op::Constant(bits)),
        })
    }

    /// A vector that differs from `id` at most in the sign of a zero.
    fn up_to_zero_sign(&self, id: VectorId) -> VectorId {
        match self.ops[id.index()] {
            Op::Add(a, ZERO) => a,
            _ => id,
        }
    }

    /// A vector that differs from `id` at most in its sign.
    fn up_to_sign(&self, mut id: VectorId) -> VectorId {
        while let Op::BitXor(a, SIGN) | Op::BitAnd(a, MAGNITUDE) | Op::Add(a, ZERO) =
            self.ops[id.index()]
        {
            id = a;
        }
        id
    }

    /// `-id`, where that takes no operation.
    fn free_negative(&mut self, id: VectorId) -> Option<VectorId> {
        self.negated(id).or_else(|| self.value(id).map(|value| self.constant(-value)))
    }

    /// The operands of a product or quotient, both negated if that removes a negation.
    fn cancel_signs(&mut self, a: VectorId, b: VectorId) -> (VectorId, VectorId) {
        if self.negated(a).is_none() && self.negated(b).is_none() {
            return (a, b);
        }
        self.free_negative(a).zip(self.free_negative(b)).unwrap_or((a, b))
    }

    /// `1 / id`, where both are normal powers of two.
    fn exact_reciprocal(&mut self, id: VectorId) -> Option<VectorId> {
        let value = self.value(id)?;
        let normal = |value: f64| match self.float {
            Float::F32 => (value as f32).is_normal(),
            Float::F64 => value.is_normal(),
        };
        let exact = value.to_bits() << 12 == 0 && normal(value) && normal(1.0 / value);
        exact.then(|| self.constant(1.0 / value))
    }

    /// An equal operation that takes in the negations of its operands, or is cheaper.
    fn absorb(&mut self, op: Op) -> Op {
        match op {
            Op::Add(a, b) => match (self.negated(a), self.negated(b)) {
                (_, Some(b)) => self.absorb(Op::Sub(a, b)),
                (Some(a), None) => Op::Sub(b, a),
                (None, None) => op,
            },
            Op::Sub(a, b) => match (self.negated(a), self.negated(b), self.value(b)) {
                (_, Some(b), _) => self.absorb(Op::Add(a, b)),
                (_, None, Some(value)) => {
                    let opposite = self.constant(-value);
                    self.absorb(Op::Add(a, opposite))
                }
                (Some(a), None, None) => {
                    let minus_one = self.constant(-1.0);
                    Op::MulAdd { a, b: minus_one, c: b, negate_product: false, negate_addend: true }
                }
                (None, None, None) => op,
            },
            Op::Mul(a, b) => {
                let (a, b) = self.cancel_signs(a, b);
                Op::Mul(a, b)
            }
            Op::Div(a, b) => {
                let (a, b) = self.cancel_signs(a, b);
                self.exact_reciprocal(b).map_or(Op::Div(a, b), |b| Op::Mul(a, b))
            }
            Op::MulAdd { a, b, c, mut negate_product, mut negate_addend } => {
                let strip = |id, flag: &mut bool| {
                    self.negated(id).inspect(|_| *flag = !*flag).unwrap_or(id)
                };
                let a = strip(a, &mut negate_product);
                let b = strip(b, &mut negate_product);
                let c = strip(c, &mut negate_addend);
                Op::MulAdd { a, b, c, negate_product, negate_addend }
            }
            Op::BitAnd(a, MAGNITUDE) => Op::BitAnd(self.up_to_sign(a), MAGNITUDE),
            Op::Exponent(a) => Op::Exponent(self.up_to_sign(a)),
            Op::Mantissa(a, CLEAR_SIGN) => Op::Mantissa(self.up_to_sign(a), CLEAR_SIGN),
            Op::Compare(comparison, a, b) => {
                let a = self.up_to_zero_sign(a);
                let b = self.up_to_zero_sign(b);
                match self.cancel_signs(a, b) {
                    same if same == (a, b) => Op::Compare(comparison, a, b),
                    (a, b) => Op::Compare(comparison, b, a),
                }
            }
            Op::Select(mask, a, b) => match self.ops[mask.index()] {
                Op::MaskNot(mask) => Op::Select(mask, b, a),
                _ => op,
            },
            Op::MaskNot(mask) => match self.ops[mask.index()] {
                Op::Compare(Comparison::Equal, a, b) => Op::Compare(Comparison::NotEqual, a, b),
                Op::Compare(Comparison::NotEqual, a, b) => Op::Compare(Comparison::Equal, a, b),
                _ => op,
            },
            _ => op,
        }
    }

    /// Puts operands that commute in one order, with a constant last.
    fn order(&self, mut op: Op) -> Op {
        if let Op::Add(a, b)
        | Op::Mul(a, b)
        | Op::MulAdd { a, b, .. }
        | Op::BitAnd(a, b)
        | Op::BitOr(a, b)
        | Op::BitXor(a, b)
        | Op::IntegerAdd(a, b)
        | Op::MaskAnd(a, b)
        | Op::MaskOr(a, b)
        | Op::Compare(Comparison::Equal | Comparison::NotEqual, a, b) = &mut op
            && (self.bits(*a).is_some(), *a) > (self.bits(*b).is_some(), *b)
        {
            std::mem::swap(a, b);
        }
        op
    }

    /// A vector that has the value of the ordered operation `op`, if one costs less.
    fn shortcut(&mut self, op: Op) -> Option<VectorId> {
        match op {
            Op::Mul(a, b) if self.value(b) == Some(1.0) => Some(a),
            Op::Mul(a, b) if self.value(b) == Some(-1.0) => Some(self.negate(a)),
            Op::MulAdd { a, b, c, negate_product, negate_addend: false }
                if self.value(b) == Some(1.0) =>
            {
                Some(self.push(if negate_product { Op::Sub(c, a) } else { Op::Add(c, a) }))
            }
            Op::BitXor(a, SIGN) => self.negated(a),
            Op::BitAnd(_, ZERO) => Some(ZERO),
            Op::BitOr(a, ZERO) | Op::BitXor(a, ZERO) => Some(a),
            Op::MaskAnd(a, ALWAYS) | Op::MaskOr(a, NEVER) => Some(a),
            Op::MaskAnd(_, NEVER) => Some(NEVER),
            Op::MaskOr(_, ALWAYS) => Some(ALWAYS),
            Op::MaskAnd(a, b) | Op::MaskOr(a, b) | Op::Select(_, a, b) if a == b => Some(a),
            Op::MaskNot(mask) => match self.ops[mask.index()] {
                Op::MaskNot(mask) => Some(mask),
                _ => None,
            },
            Op::Select(ALWAYS, a, _) | Op::Select(NEVER, _, a) => Some(a),
            Op::Rescue { mask: NEVER, usual, .. } => Some(usual),
            _ => None,
        }
    }
}
