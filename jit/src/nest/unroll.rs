//! Writes out the blocks of a nest: hoisted values, interleaved copies, and the sinks.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::order::Order;
use super::{Access, Cell, Content, Nest, Shape, Stage, Step};
use crate::ir::{Comparison, Float, Fold, Sink};
use crate::lanes::{Body, Lane, Op};

/// One value for each interleaved vector.
type Copies = SmallVec<[Lane; 8]>;

/// What all the blocks share.
struct Source<'a> {
    body: &'a Body,
    varies: &'a [bool],
    /// For each operation, the cell that carries it into the column loop.
    hoisted: Vec<Option<Cell>>,
    /// For each write, its accumulator.
    accumulators: Vec<Option<(Cell, Fold)>>,
    /// For each operation, the writes of it.
    writes: Vec<SmallVec<[u32; 2]>>,
}

pub fn nest(body: &Body, varies: &[bool], stages: &[(Shape, &Order)], lanes: usize) -> Nest {
    let (widest, order) = stages[0];
    let mut cells = Vec::new();
    let mut new_cell = |content| {
        cells.push(content);
        Cell(cells.len() as u32 - 1)
    };

    let mut hoisted = vec![None; body.ops.len()];
    let used = order.lanes.iter().flat_map(|lane| body.ops[lane.index()].operands());
    for lane in used.chain(body.writes.iter().map(|write| write.0)) {
        let op = body.ops[lane.index()];
        if !varies[lane.index()] && !matches!(op, Op::Constant(_)) {
            let content = if op.is_mask() { Content::Mask } else { Content::Number };
            hoisted[lane.index()].get_or_insert_with(|| new_cell(content));
        }
    }

    let mut writes = vec![SmallVec::new(); body.ops.len()];
    let mut accumulators = Vec::new();
    for (write, &(lane, sink)) in body.writes.iter().enumerate() {
        writes[lane.index()].push(write as u32);
        accumulators.push(match sink {
            Sink::FoldRow(fold) => Some((new_cell(Content::Accumulator), fold)),
            Sink::Store | Sink::Stream | Sink::Accumulate(_) => None,
        });
    }

    let source = Source { body, varies, hoisted, accumulators, writes };
    let stage = |&(shape, order)| Stage { shape, block: Block::new(&source).columns(order, shape) };
    Nest {
        float: body.float,
        lanes,
        cells,
        row_start: Block::new(&source).row_start(),
        stages: stages.iter().map(stage).collect(),
        row_end: Block::new(&source).row_end(lanes),
        pressure: order.pressure * usize::from(widest.copies),
        cost: super::cost(body),
    }
}

/// A block under construction.
struct Block<'a> {
    source: &'a Source<'a>,
    steps: Vec<Step>,
    /// For each operation of the body, the steps that give it.
    values: Vec<Copies>,
    constants: FxHashMap<u64, Lane>,
}

impl<'a> Block<'a> {
    fn new(source: &'a Source<'a>) -> Self {
        let values = vec![Copies::new(); source.body.ops.len()];
        Block { source, steps: Vec::new(), values, constants: FxHashMap::default() }
    }

    fn row_start(mut self) -> Vec<Step> {
        let source = self.source;
        for (position, &op) in source.body.ops.iter().enumerate() {
            let value = match op {
                _ if source.varies[position] => continue,
                Op::Constant(_) => continue,
                Op::Read(read) => self.push(Step::Broadcast(read)),
                op => self.copy_of(op, 0, None),
            };
            self.values[position].push(value);
            if let Some(cell) = source.hoisted[position] {
                self.push(Step::Set(cell, value));
            }
        }
        for &(cell, fold) in source.accumulators.iter().flatten() {
            let identity = self.identity(fold);
            self.push(Step::Set(cell, identity));
        }
        self.steps
    }

    fn columns(mut self, order: &Order, shape: Shape) -> Vec<Step> {
        let source = self.source;
        self.steps.reserve(source.body.ops.len() * usize::from(shape.copies));
        let last = shape.copies - 1;
        let active = shape.partial.then(|| self.push(Step::Active(last)));
        let access =
            |operand, copy| Access { operand, copy, active: active.filter(|_| copy == last) };
        let accesses = |write: u32| {
            let operand = source.body.reads.len() as u32 + write;
            (0..shape.copies).map(move |copy| access(operand, copy))
        };

        for &lane in &order.lanes {
            for copy in 0..shape.copies {
                let value = match source.body.ops[lane.index()] {
                    Op::Read(read) => self.push(Step::Load(access(read, copy))),
                    op => self.copy_of(op, copy, active.filter(|_| copy == last)),
                };
                self.values[lane.index()].push(value);
            }
            for &write in &source.writes[lane.index()] {
                self.write(write as usize, accesses(write));
            }
        }
        for (write, (lane, _)) in source.body.writes.iter().enumerate() {
            if !source.varies[lane.index()] {
                self.write(write, accesses(write as u32));
            }
        }
        self.steps
    }

    fn row_end(mut self, lanes: usize) -> Vec<Step> {
        let Source { body, accumulators, .. } = self.source;
        for (write, accumulator) in accumulators.iter().enumerate() {
            let Some((cell, fold)) = *accumulator else { continue };
            let mut value = self.push(Step::Get(cell));
            for level in (0..lanes.ilog2()).rev() {
                let other = self.push(Step::Exchange(value, (body.float.bytes() << level) as u8));
                value = self.fold(fold, value, other);
            }
            self.push(Step::StoreFirst((body.reads.len() + write) as u32, value));
        }
        self.steps
    }

    fn write(&mut self, write: usize, accesses: impl Iterator<Item = Access>) {
        let (lane, sink) = self.source.body.writes[write];
        let mut terms = Copies::new();
        for access in accesses {
            let mut value = self.value(lane, access.copy);
            match sink {
                Sink::Store | Sink::Stream => {}
                Sink::Accumulate(fold) => {
                    let earlier = self.push(Step::Load(access));
                    value = self.fold(fold, earlier, value);
                }
                Sink::FoldRow(fold) => {
                    if let Some(active) = access.active {
                        let identity = self.identity(fold);
                        value = self.compute(Op::Select(active, value, identity));
                    }
                    terms.push(value);
                    continue;
                }
            }
            self.push(Step::Store { access, value, stream: sink == Sink::Stream });
        }
        if let Some((cell, fold)) = self.source.accumulators[write] {
            // A tree, so that only one operation of each turn waits for the turn before.
            while terms.len() > 1 {
                let pair =
                    |pair: &[Lane]| pair.iter().copied().reduce(|a, b| self.fold(fold, a, b));
                terms = terms.chunks(2).filter_map(pair).collect();
            }
            let earlier = self.push(Step::Get(cell));
            let value = self.fold(fold, earlier, terms[0]);
            self.push(Step::Set(cell, value));
        }
    }

    fn fold(&mut self, fold: Fold, a: Lane, b: Lane) -> Lane {
        let extreme = match fold {
            Fold::Sum => return self.compute(Op::Add(a, b)),
            Fold::Max => Op::Max(a, b),
            Fold::Min => Op::Min(a, b),
        };
        // `Max` and `Min` let through only the NaN of `b`.
        let is_number = self.compute(Op::Compare(Comparison::Equal, a, a));
        let extreme = self.compute(extreme);
        self.compute(Op::Select(is_number, extreme, a))
    }

    fn identity(&mut self, fold: Fold) -> Lane {
        let value = match fold {
            Fold::Sum => 0.0,
            Fold::Max => f64::NEG_INFINITY,
            Fold::Min => f64::INFINITY,
        };
        self.constant(match self.source.body.float {
            Float::F32 => (value as f32).to_bits().into(),
            Float::F64 => value.to_bits(),
        })
    }

    /// An operation of the body, for one of the interleaved vectors.
    fn copy_of(&mut self, op: Op, copy: u8, active: Option<Lane>) -> Lane {
        let mut op = op.map_operands(|operand| self.value(operand, copy));
        // What stands in lanes past the row's end must not send the loop down the slow path.
        if let (Op::Rescue { mask, .. }, Some(active)) = (&mut op, active) {
            *mask = self.compute(Op::MaskAnd(active, *mask));
        }
        self.compute(op)
    }

    fn value(&mut self, lane: Lane, copy: u8) -> Lane {
        let position = lane.index();
        if self.values[position].is_empty() {
            let value = match (self.source.hoisted[position], self.source.body.ops[position]) {
                (Some(cell), _) => self.push(Step::Get(cell)),
                (None, Op::Constant(bits)) => self.constant(bits),
                (None, op) => unreachable!("{op:?} is ordered before its users"),
            };
            self.values[position].push(value);
        }
        self.values[position][if self.source.varies[position] { copy.into() } else { 0 }]
    }

    fn constant(&mut self, bits: u64) -> Lane {
        let next = Lane(self.steps.len() as u32);
        let lane = *self.constants.entry(bits).or_insert(next);
        if lane == next { self.compute(Op::Constant(bits)) } else { lane }
    }

    fn compute(&mut self, op: Op) -> Lane {
        self.push(Step::Compute(op))
    }

    fn push(&mut self, step: Step) -> Lane {
        self.steps.push(step);
        Lane(self.steps.len() as u32 - 1)
    }
}
