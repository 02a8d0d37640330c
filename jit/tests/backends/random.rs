//! Seeded random bodies that use every operation and sink.

use fastrand::Rng;
use gradfuse_jit::ir::{Comparison, Float, Fold, Layout, Sink};
use gradfuse_jit::lanes::interpret::encode;
use gradfuse_jit::lanes::{Body, Op, Rescuer, Rounding, VectorId};

pub const RESCUERS: [Rescuer; 2] = [
    Rescuer { name: "wave", function: |x, _, shift| libm::sin(x) + f64::from(shift % 7) },
    Rescuer { name: "slope", function: |x, usual, shift| x.atan() + usual - f64::from(shift % 5) },
];

#[derive(Clone, Copy)]
pub struct Recipe {
    pub reads: usize,
    pub ops: usize,
    pub writes: usize,
    /// How far back an operation looks for its operands, which sets the register pressure.
    pub reach: usize,
}

struct Maker {
    rng: Rng,
    float: Float,
    reach: usize,
    ops: Vec<Op>,
    numbers: Vec<VectorId>,
    masks: Vec<VectorId>,
}

impl Recipe {
    pub fn body(self, seed: u64, float: Float, avx512: bool) -> Body {
        let rng = Rng::with_seed(seed);
        let reach = self.reach;
        let mut maker = Maker { rng, float, reach, ops: vec![], numbers: vec![], masks: vec![] };
        let narrowest = if float == Float::F32 { Layout::Brain } else { Layout::Contiguous };
        let layouts = [Layout::Uniform, Layout::Contiguous, Layout::Stream, narrowest];
        let reads = (0..self.reads).map(|_| maker.pick(&layouts)).collect();
        let first = maker.constant();
        maker.numbers.push(first);
        for read in 0..self.reads {
            maker.keep(Op::Read(read as u32));
        }
        for _ in 0..self.ops {
            let op = maker.op(avx512);
            maker.keep(op);
        }
        maker.reach = self.reach.max(self.ops / 2);
        let writes = (0..self.writes).map(|_| (maker.recent_number(), maker.sink())).collect();
        Body { float, reads, ops: maker.ops, writes }.pruned()
    }
}

impl Maker {
    fn op(&mut self, avx512: bool) -> Op {
        let [a, b, c] = [(); 3].map(|()| self.number());
        let bits = 8 * self.float.bytes() as u8;
        match self.rng.u8(..if avx512 { 34 } else { 31 }) {
            0 | 1 => Op::Add(a, b),
            2 | 3 => Op::Sub(a, b),
            4 | 5 => Op::Mul(a, b),
            6 => Op::Div(a, b),
            7 => Op::Sqrt(if self.rng.u8(..4) == 0 { a } else { self.push(Op::Mul(a, a)) }),
            8..=11 => {
                let negate_product = self.rng.bool();
                let negate_addend = self.rng.bool();
                Op::MulAdd { a, b, c, negate_product, negate_addend }
            }
            12 => Op::Min(a, b),
            13 => Op::Max(a, b),
            14 => {
                use Rounding::*;
                Op::Round(self.pick(&[NearestEven, Down, Up, TowardZero]), a)
            }
            15..=18 => {
                // The bits of a NaN are not defined, so bit operations get none, and make none.
                let mut value = self.without_nan(a);
                for _ in 0..self.rng.u8(1..=3) {
                    let [b, c] = [b, c].map(|lane| self.without_nan(lane));
                    let mut x = [value, b, c];
                    self.rng.shuffle(&mut x);
                    let shift = self.rng.u8(..bits);
                    let op = self.pick(&[
                        Op::BitAnd(x[0], x[1]),
                        Op::BitOr(x[0], x[1]),
                        Op::BitXor(x[0], x[1]),
                        Op::BitSelect(x[0], x[1], x[2]),
                        Op::IntegerAdd(x[0], x[1]),
                        Op::IntegerSub(x[0], x[1]),
                        Op::ShiftLeft(value, shift),
                        Op::ShiftRight(value, shift),
                    ]);
                    value = self.push(op);
                }
                Op::Max(value, self.push(Op::Constant(encode(self.float, -9.0))))
            }
            19 | 20 => self.comparison(),
            21 => Op::MaskAnd(self.mask(), self.mask()),
            22 => Op::MaskOr(self.mask(), self.mask()),
            23 => Op::MaskNot(self.mask()),
            24..=26 => Op::Select(self.mask(), a, b),
            27..=29 => {
                // An arm that nothing else uses can be computed under the mask.
                let negate_product = false;
                let negate_addend = self.rng.bool();
                let fused = Op::MulAdd { a, b, c, negate_product, negate_addend };
                let op = self.pick(&[Op::Mul(a, b), Op::Sub(b, a), Op::Sqrt(b), fused]);
                let arm = self.push(op);
                let zero = self.push(Op::Constant(0));
                let other = self.number();
                let mut arms = [arm, self.pick(&[a, c, zero, other])];
                self.rng.shuffle(&mut arms);
                Op::Select(self.mask(), arms[0], arms[1])
            }
            30 => {
                let rescuer = self.pick(&RESCUERS);
                let parameter = self.rng.u32(..);
                Op::Rescue { mask: self.mask(), usual: a, argument: b, rescuer, parameter }
            }
            31 => Op::Scale(self.without_nan(a), self.without_nan(b)),
            32 => Op::Exponent(a),
            _ => Op::Mantissa(a, self.pick(&[0, 3])),
        }
    }

    fn without_nan(&mut self, lane: VectorId) -> VectorId {
        let limit = self.push(Op::Constant(encode(self.float, 1e6)));
        self.push(Op::Min(lane, limit))
    }

    fn comparison(&mut self) -> Op {
        use Comparison::*;
        let comparison = self.pick(&[Less, Less, LessEqual, LessEqual, Equal, NotEqual]);
        Op::Compare(comparison, self.number(), self.number())
    }

    fn sink(&mut self) -> Sink {
        let fold = self.pick(&[Fold::Sum, Fold::Sum, Fold::Max, Fold::Min]);
        let down = Sink::Accumulate(fold);
        let along = Sink::FoldRow(fold);
        let narrowest = if self.float == Float::F32 { Sink::Brain } else { Sink::Store };
        self.pick(&[Sink::Store, Sink::Replace, narrowest, Sink::Stream, down, along])
    }

    fn constant(&mut self) -> VectorId {
        let any = self.rng.f64() * 4.0 - 2.0;
        let value = self.pick(&[0.0, -0.0, 1.0, any, any, any]);
        self.push(Op::Constant(encode(self.float, value)))
    }

    /// Mostly a recent number. Early ones keep coming back, lest NaN spread to everything.
    fn number(&mut self) -> VectorId {
        match self.rng.u8(..8) {
            0 => self.constant(),
            1 | 2 => self.numbers[self.rng.usize(..self.numbers.len().min(self.reach))],
            _ => self.recent_number(),
        }
    }

    fn recent_number(&mut self) -> VectorId {
        self.numbers
            [self.rng.usize(self.numbers.len().saturating_sub(self.reach)..self.numbers.len())]
    }

    fn mask(&mut self) -> VectorId {
        if self.masks.is_empty() || self.rng.u8(..3) == 0 {
            let op = self.comparison();
            return self.push(op);
        }
        self.masks[self.rng.usize(self.masks.len().saturating_sub(self.reach)..self.masks.len())]
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn keep(&mut self, op: Op) {
        let lane = self.push(op);
        if op.is_mask() { &mut self.masks } else { &mut self.numbers }.push(lane);
    }

    fn push(&mut self, op: Op) -> VectorId {
        let position = self.ops.iter().position(|&other| other == op).unwrap_or_else(|| {
            self.ops.push(op);
            self.ops.len() - 1
        });
        VectorId(position as u32)
    }
}
