//! Writes out the statements of a nest: hoisted values, interleaved copies, and the sinks.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::order::Order;
use super::{Cell, ColumnLoop, Content, Nest, Statement, Turn, VectorAccess};
use crate::ir::{Comparison, Fold, Layout, Sink};
use crate::lanes::{Body, Op, VectorId};

/// One value for each interleaved vector.
type Copies = SmallVec<[VectorId; 8]>;

/// What all the lists share.
struct Outline<'a> {
    body: &'a Body,
    varies: &'a [bool],
    /// For each operation, the cell that carries it into the column loop.
    hoisted: Vec<Option<Cell>>,
    /// For each read, its cell if it is held.
    held: Vec<Option<Cell>>,
    /// For each write, its accumulator.
    accumulators: Vec<Option<(Cell, Fold)>>,
    /// For each operation, the writes of it that need not wait for the end of a turn.
    writes: Vec<SmallVec<[u32; 2]>>,
}

impl Outline<'_> {
    /// Each write that goes to a held read, with its value and the cell of that.
    fn holding_writes(&self) -> impl Iterator<Item = (usize, VectorId, Cell)> {
        self.body.writes.iter().enumerate().filter_map(|(write, &(id, sink))| {
            let Sink::Hold(read) = sink else { return None };
            Some((write, id, self.held[read as usize]?))
        })
    }
}

pub fn nest(body: &Body, varies: &[bool], turns: &[(Turn, &Order)], lanes: usize) -> Nest {
    let (widest, order) = turns[0];
    let mut cells = Vec::new();
    let mut new_cell = |content| {
        cells.push(content);
        Cell(cells.len() as u32 - 1)
    };

    let mut hoisted = vec![None; body.ops.len()];
    let used = order.ids.iter().flat_map(|id| body.ops[id.index()].operands());
    for id in used.chain(body.writes.iter().map(|write| write.0)) {
        let op = body.ops[id.index()];
        if !varies[id.index()] && !matches!(op, Op::Constant(_)) {
            let content = if op.is_mask() { Content::Mask } else { Content::Number };
            hoisted[id.index()].get_or_insert_with(|| new_cell(content));
        }
    }

    let held_cell = |(read, &layout): (u32, &Layout)| {
        let is_written = body.writes.iter().any(|&(_, sink)| sink == Sink::Hold(read));
        let content = if is_written { Content::Accumulator } else { Content::Number };
        (layout == Layout::Held).then(|| new_cell(content))
    };
    let held = (0..).zip(&body.reads).map(held_cell).collect();

    let mut writes = vec![SmallVec::new(); body.ops.len()];
    let mut accumulators = Vec::new();
    for (write, &(id, sink)) in body.writes.iter().enumerate() {
        writes[id.index()].extend((!comes_last(sink)).then_some(write as u32));
        accumulators.push(match sink {
            Sink::FoldRow(fold) => Some((new_cell(Content::Accumulator), fold)),
            Sink::Store | Sink::Stream | Sink::Replace | Sink::Brain | Sink::Accumulate(_) => None,
            Sink::First | Sink::Hold(_) => None,
        });
    }

    let outline = Outline { body, varies, hoisted, held, accumulators, writes };
    let column_loop = |&(turn, order)| ColumnLoop {
        turn,
        statements: ListWriter::new(&outline).columns(order, turn),
    };
    let streams = (0..)
        .zip(&body.reads)
        .filter(|&(_, &layout)| matches!(layout, Layout::Stream | Layout::Brain));
    Nest {
        float: body.float,
        lanes,
        prefetched: streams.map(|(read, _)| read).collect(),
        cells,
        start: ListWriter::new(&outline).start(),
        row_start: ListWriter::new(&outline).row_start(),
        column_loops: turns.iter().map(column_loop).collect(),
        row_end: ListWriter::new(&outline).row_end(lanes),
        end: ListWriter::new(&outline).end(),
        pressure: order.pressure * usize::from(widest.copies),
    }
}

/// Whether a write must wait until nothing needs what it replaces.
fn comes_last(sink: Sink) -> bool {
    matches!(sink, Sink::Replace | Sink::Hold(_))
}

/// The first vector of an operand.
fn first_vector(operand: usize) -> VectorAccess {
    VectorAccess { operand: operand as u32, copy: 0, active: None, is_half: false }
}

/// A list of statements under construction.
struct ListWriter<'a> {
    outline: &'a Outline<'a>,
    statements: Vec<Statement>,
    /// For each operation of the body, the statements that give it.
    values: Vec<Copies>,
    constants: FxHashMap<u64, VectorId>,
}

impl<'a> ListWriter<'a> {
    fn new(outline: &'a Outline<'a>) -> Self {
        let values = vec![Copies::new(); outline.body.ops.len()];
        ListWriter { outline, statements: Vec::new(), values, constants: FxHashMap::default() }
    }

    fn start(mut self) -> Vec<Statement> {
        for (read, cell) in self.outline.held.iter().enumerate() {
            let Some(cell) = *cell else { continue };
            let value = self.push(Statement::Load(first_vector(read)));
            self.push(Statement::Set(cell, value));
        }
        self.statements
    }

    fn end(mut self) -> Vec<Statement> {
        for (write, _, cell) in self.outline.holding_writes() {
            let value = self.push(Statement::Get(cell));
            let access = first_vector(self.outline.body.reads.len() + write);
            self.push(Statement::Store { access, value, stream: false });
        }
        self.statements
    }

    fn row_start(mut self) -> Vec<Statement> {
        let outline = self.outline;
        for (position, &op) in outline.body.ops.iter().enumerate() {
            let value = match op {
                _ if outline.varies[position] => continue,
                Op::Constant(_) => continue,
                Op::Read(read) => self.push(Statement::Broadcast(read)),
                op => self.copy_of(op, 0, None),
            };
            self.values[position].push(value);
            if let Some(cell) = outline.hoisted[position] {
                self.push(Statement::Set(cell, value));
            }
        }
        for &(cell, fold) in outline.accumulators.iter().flatten() {
            let identity = self.identity(fold);
            self.push(Statement::Set(cell, identity));
        }
        self.statements
    }

    fn columns(mut self, order: &Order, turn: Turn) -> Vec<Statement> {
        let outline = self.outline;
        self.statements.reserve(outline.body.ops.len() * usize::from(turn.copies));
        let last = turn.copies - 1;
        let active = turn.partial.then(|| self.push(Statement::Active(last)));
        let access = |operand, copy, is_half| VectorAccess {
            operand,
            copy,
            active: active.filter(|_| copy == last),
            is_half,
        };
        let accesses = |write: u32| {
            let operand = outline.body.reads.len() as u32 + write;
            let is_half = outline.body.writes[write as usize].1 == Sink::Brain;
            (0..turn.copies).map(move |copy| access(operand, copy, is_half))
        };

        for &id in &order.ids {
            for copy in 0..turn.copies {
                let value = match outline.body.ops[id.index()] {
                    Op::Read(read) if let Some(cell) = outline.held[read as usize] => {
                        self.push(Statement::Get(cell))
                    }
                    Op::Read(read) => {
                        let is_half = outline.body.reads[read as usize] == Layout::Brain;
                        self.push(Statement::Load(access(read, copy, is_half)))
                    }
                    op => self.copy_of(op, copy, active.filter(|_| copy == last)),
                };
                self.values[id.index()].push(value);
            }
            for &write in &outline.writes[id.index()] {
                self.write(write as usize, accesses(write));
            }
        }
        let writes = || (0..).zip(&outline.body.writes);
        for (write, &(id, sink)) in writes() {
            if !outline.varies[id.index()] && !comes_last(sink) {
                self.write(write as usize, accesses(write));
            }
        }
        // What replaces a read comes last, when nothing needs the old elements any more.
        for (write, _) in writes().filter(|&(_, &(_, sink))| sink == Sink::Replace) {
            self.write(write as usize, accesses(write));
        }
        self.hold();
        self.statements
    }

    /// Gives the held reads their next values. One that is another's cell is copied first, as in a swap.
    fn hold(&mut self) {
        let outline = self.outline;
        let mut next = |(_, id, cell): (usize, VectorId, Cell)| {
            let value = self.value(id, 0);
            let is_cell = matches!(self.statements[value.index()], Statement::Get(_));
            (cell, if is_cell { self.compute(Op::BitOr(value, value)) } else { value })
        };
        let mut nexts = Vec::from_iter(outline.holding_writes().map(&mut next));
        // The one that was computed last can go straight to its register.
        nexts.sort_by_key(|&(_, value)| std::cmp::Reverse(value));
        nexts.into_iter().for_each(|(cell, value)| _ = self.push(Statement::Set(cell, value)));
    }

    fn row_end(mut self, lanes: usize) -> Vec<Statement> {
        let Outline { body, accumulators, .. } = self.outline;
        for (write, accumulator) in accumulators.iter().enumerate() {
            let Some((cell, fold)) = *accumulator else { continue };
            let mut value = self.push(Statement::Get(cell));
            for level in (0..lanes.ilog2()).rev() {
                let other =
                    self.push(Statement::Exchange(value, (body.float.bytes() << level) as u8));
                value = self.fold(fold, value, other);
            }
            self.push(Statement::StoreFirst((body.reads.len() + write) as u32, value));
        }
        self.statements
    }

    fn write(&mut self, write: usize, accesses: impl Iterator<Item = VectorAccess>) {
        let (id, sink) = self.outline.body.writes[write];
        let mut terms = Copies::new();
        for access in accesses {
            let mut value = self.value(id, access.copy);
            match sink {
                Sink::Store | Sink::Stream | Sink::Replace | Sink::Brain | Sink::Hold(_) => {}
                Sink::First => {
                    self.push(Statement::StoreFirst(access.operand, value));
                    continue;
                }
                Sink::Accumulate(fold) => {
                    let earlier = self.push(Statement::Load(access));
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
            self.push(Statement::Store { access, value, stream: sink == Sink::Stream });
        }
        if let Some((cell, fold)) = self.outline.accumulators[write] {
            // A tree, so that only one operation of each turn waits for the turn before.
            while terms.len() > 1 {
                let pair =
                    |pair: &[VectorId]| pair.iter().copied().reduce(|a, b| self.fold(fold, a, b));
                terms = terms.chunks(2).filter_map(pair).collect();
            }
            let earlier = self.push(Statement::Get(cell));
            let value = self.fold(fold, earlier, terms[0]);
            self.push(Statement::Set(cell, value));
        }
    }

    fn fold(&mut self, fold: Fold, a: VectorId, b: VectorId) -> VectorId {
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

    fn identity(&mut self, fold: Fold) -> VectorId {
        self.constant(crate::lanes::interpret::encode(self.outline.body.float, fold.identity()))
    }

    /// An operation of the body, for one of the interleaved vectors.
    fn copy_of(&mut self, op: Op, copy: u8, active: Option<VectorId>) -> VectorId {
        let mut op = op.map_operands(|operand| self.value(operand, copy));
        // What stands in lanes past the row's end must not send the loop down the slow path.
        if let (Op::Rescue { mask, .. }, Some(active)) = (&mut op, active) {
            *mask = self.compute(Op::MaskAnd(active, *mask));
        }
        self.compute(op)
    }

    fn value(&mut self, id: VectorId, copy: u8) -> VectorId {
        let position = id.index();
        if self.values[position].is_empty() {
            let value = match (self.outline.hoisted[position], self.outline.body.ops[position]) {
                (Some(cell), _) => self.push(Statement::Get(cell)),
                (None, Op::Constant(bits)) => self.constant(bits),
                (None, op) => unreachable!("{op:?} is ordered before its users"),
            };
            self.values[position].push(value);
        }
        self.values[position][if self.outline.varies[position] { copy.into() } else { 0 }]
    }

    fn constant(&mut self, bits: u64) -> VectorId {
        let next = VectorId(self.statements.len() as u32);
        let id = *self.constants.entry(bits).or_insert(next);
        if id == next { self.compute(Op::Constant(bits)) } else { id }
    }

    fn compute(&mut self, op: Op) -> VectorId {
        self.push(Statement::Compute(op))
    }

    fn push(&mut self, statement: Statement) -> VectorId {
        self.statements.push(statement);
        VectorId(self.statements.len() as u32 - 1)
    }
}
