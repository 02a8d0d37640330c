//! Loops whose bodies lie in the graph around them.

use rustc_hash::FxHashMap;

use super::{Loop, Looping, Numbering, SharedLoop, Slot};
use crate::flat::{Builder, Extension, Flat, Id, Op, Operands, Type};

/// A position among the open loops of a builder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OpenLoop(pub(super) u32);

/// What the slots of an open loop stand for.
pub struct Bindings {
    pub count: usize,
    pub numbering: Numbering,
    pub(super) of_slots: FxHashMap<Id, Binding>,
}

#[derive(Clone, Copy)]
pub enum Binding {
    /// `first` in the first step, and then what `next` was in the step before.
    Carry { first: Id, next: Id },
    /// Each row of this array in turn.
    Row(Id),
}

/// A result of an open loop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    /// What this carry would be in one more step.
    Last(Id),
    /// This value in every step, along a new first axis.
    Collected(Id),
}

/// A loop that has been opened.
pub struct Opened {
    pub open: OpenLoop,
    /// What stands for each operand.
    pub slots: Vec<Id>,
    /// The next value of each carry, and then the row of each other result.
    pub outputs: Vec<Id>,
    pub carried: usize,
}

impl Wanted {
    pub fn value(self) -> Id {
        let (Wanted::Last(id) | Wanted::Collected(id)) = self;
        id
    }

    /// The same kind of result of another value.
    pub fn of(self, value: Id) -> Wanted {
        match self {
            Wanted::Last(_) => Wanted::Last(value),
            Wanted::Collected(_) => Wanted::Collected(value),
        }
    }
}

impl Opened {
    /// What gives the result at this position.
    pub fn result(&self, result: usize) -> Wanted {
        match result < self.carried {
            true => Wanted::Last(self.slots[result]),
            false => Wanted::Collected(self.outputs[result]),
        }
    }
}

impl<X: Extension> Builder<X> {
    pub fn begin_loop(&mut self, count: usize) -> OpenLoop {
        self.open_loops.push(Bindings {
            count,
            numbering: Numbering::PLAIN,
            of_slots: FxHashMap::default(),
        });
        OpenLoop(self.open_loops.len() as u32 - 1)
    }

    pub fn has_had_loops(&self) -> bool {
        !self.open_loops.is_empty()
    }

    /// Begins one with the steps of a closed loop.
    pub fn begin_like<Y>(&mut self, other: &Loop<Y>) -> OpenLoop {
        let open = self.begin_loop(other.count);
        self.bindings_mut(open).numbering = other.numbering;
        open
    }

    pub fn bindings(&self, open: OpenLoop) -> &Bindings {
        &self.open_loops[open.0 as usize]
    }

    pub fn bindings_mut(&mut self, open: OpenLoop) -> &mut Bindings {
        &mut self.open_loops[open.0 as usize]
    }

    /// A slot that is not bound yet. It may depend on the `sources`.
    pub fn slot(&mut self, owner: OpenLoop, dtype: Type, shape: &[usize], sources: &[Id]) -> Id {
        let slot = Slot { owner, number: self.nodes.len() as u32, dtype };
        self.node(Op::Loop(Looping::Slot(slot)), sources.into(), shape.into())
    }

    /// The same, with the type and the shape that `like` has in memory.
    pub fn slot_like(&mut self, owner: OpenLoop, like: Id, sources: &[Id]) -> Id {
        self.slot(owner, self.stored_type(like), &self.shape(like), sources)
    }

    /// Has `id`, which is a slot or any other node, stand for the values of each step.
    pub fn bind(&mut self, open: OpenLoop, id: Id, binding: Binding) {
        let binding = match binding {
            Binding::Carry { first, next } => {
                let [first, next] = [first, next].map(|x| self.broadcast(x, &self.shape(id)));
                Binding::Carry { first, next }
            }
            Binding::Row(_) => binding,
        };
        self.bindings_mut(open).of_slots.insert(id, binding);
    }

    pub fn binding(&self, open: OpenLoop, id: Id) -> Option<Binding> {
        self.bindings(open).of_slots.get(&id).copied()
    }

    /// Each row of `array` in turn.
    pub fn row(&mut self, open: OpenLoop, array: Id) -> Id {
        let shape = self.shape(array);
        let narrow = self.narrowed(array, &shape);
        let row = if self[narrow].shape[0] == 1 {
            self.reshape(narrow, &self.shape(narrow)[1..])
        } else {
            let slot =
                self.slot(open, self.stored_type(array), &self.shape(narrow)[1..], &[narrow]);
            self.bind(open, slot, Binding::Row(narrow));
            slot
        };
        self.broadcast(row, &shape[1..])
    }

    /// Copies `body` with these `arguments` for its inputs, and gives the copy of each of its nodes.
    pub fn replay(
        &mut self,
        body: &Flat<X>,
        arguments: &[Id],
        mut renamed: impl FnMut(&X) -> X,
    ) -> Vec<Id> {
        let origin = self.origin;
        let mut copies: Vec<Id> = Vec::with_capacity(body.nodes.len());
        for node in &body.nodes {
            self.origin = node.origin;
            let x: Operands = node.operands.iter().map(|id| copies[id.index()]).collect();
            copies.push(if let Some(reading) = node.op.reading() {
                self.in_float_or_wider(arguments[reading.input], node.dtype.float)
            } else if let Op::Calculus(extension) = &node.op {
                self.node(Op::Calculus(renamed(extension)), x, node.shape.clone())
            } else {
                self.apply(node.op.clone(), &x, &node.shape)
            });
        }
        self.origin = origin;
        copies
    }

    /// What stands for each of the `operands` of a loop. The carries are not bound yet, and each may depend
    /// on its `sources`.
    pub fn slots<Y>(
        &mut self,
        open: OpenLoop,
        of: &Loop<Y>,
        operands: &[Id],
        sources: impl Fn(usize) -> Operands,
    ) -> Vec<Id> {
        let (mut slots, origin) = (operands.to_vec(), self.origin);
        for (side, slot) in slots.iter_mut().enumerate().take(of.rows().end) {
            self.origin = of.input(side).map_or(origin, |input| input.origin);
            *slot = match side < of.carried {
                true => self.slot(open, of.result_type(side), &self.shape(*slot), &sources(side)),
                false => self.row(open, *slot),
            };
        }
        self.origin = origin;
        slots
    }

    /// Binds the carries among the `slots` of a loop, whose body has these `copies`.
    pub fn opened(
        &mut self,
        open: OpenLoop,
        (of, operands): (&Loop<X>, &[Id]),
        slots: Vec<Id>,
        copies: &[Id],
    ) -> Opened {
        let outputs = Vec::from_iter(of.body.outputs.iter().map(|id| copies[id.index()]));
        for ((&slot, &first), &next) in slots.iter().zip(operands).zip(&outputs).take(of.carried) {
            self.bind(open, slot, Binding::Carry { first, next });
        }
        Opened { open, slots, outputs, carried: of.carried }
    }

    /// The result at this position of a run of a loop on these `operands`.
    pub fn result(&mut self, of: &SharedLoop<X>, operands: &[Id], result: usize) -> Id {
        let op = Op::Loop(Looping::Result(of.clone(), result));
        self.node(op, operands.into(), of.result_shape(result))
    }

    pub fn results(&mut self, of: &SharedLoop<X>, operands: &[Id]) -> Vec<Id> {
        of.results().map(|result| self.result(of, operands, result)).collect()
    }
}

impl Builder {
    pub fn open(&mut self, of: &Loop, operands: &[Id]) -> Opened {
        let open = self.begin_like(of);
        let slots = self.slots(open, of, operands, |_| Operands::new());
        let copies = self.replay(&of.body, &slots, Clone::clone);
        self.opened(open, (of, operands), slots, &copies)
    }
}
