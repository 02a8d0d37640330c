//! Turns a sweep's expression into kernels. A long one becomes several, which run in turn on each tile,
//! so that compile time stays linear and a stack frame stays small.

use gradfuse_jit::ir::{self, Instruction, Kernel, Layout, Sink, Value, Write};
use gradfuse_jit::math;
use rustc_hash::FxHashMap;

use crate::flat::Id;
use crate::fusion::Body;

/// The most primitive operations in one kernel, and the most instructions.
const MOST_COST: u32 = 4000;
const MOST_INSTRUCTIONS: usize = 1500;

pub struct Part {
    pub kernel: Kernel,
    /// For each read and then each write of the kernel, its position among the sweep's reads, then its
    /// writes, then the tiles that carry values from one part to another.
    pub operands: Vec<usize>,
    /// The node that each instruction was written for.
    pub nodes: Vec<Id>,
}

/// The parts, and how many tiles carry values between them.
pub fn split(
    body: &Body,
    float: ir::Float,
    layouts: &[Layout],
    sinks: &[Sink],
) -> (Vec<Part>, usize) {
    let owners = owners(body, float);
    let count = owners.last().map_or(1, |last| last + 1);
    let mut last_user = owners.clone();
    for (instruction, &owner) in body.instructions.iter().zip(&owners) {
        map_operands(*instruction, |value| {
            last_user[value.index()] = owner;
            value
        });
    }
    let mut results = vec![Vec::new(); count];
    for (write, value) in body.results.iter().enumerate() {
        results[owners[value.index()]].push(write);
    }
    let mut carriers = Carriers {
        first: layouts.len() + sinks.len(),
        freed_after: vec![Vec::new(); count],
        ..Carriers::default()
    };
    let (mut parts, mut next) = (Vec::new(), 0);
    for (owner, results) in results.iter().enumerate() {
        let mut writer = Writer::new(body, float, layouts);
        let own = next..next + owners[next..].iter().take_while(|&&other| other == owner).count();
        next = own.end;
        let computed = own.map(|index| Value(index as u32)).filter(|&value| !is_leaf(body, value));
        for value in computed {
            writer.compute(value, &carriers);
            if last_user[value.index()] > owner {
                writer.write(
                    value,
                    Sink::Store,
                    carriers.assign(value, last_user[value.index()]),
                    &carriers,
                );
            }
        }
        for &write in results {
            writer.write(body.results[write], sinks[write], layouts.len() + write, &carriers);
        }
        carriers.free.append(&mut carriers.freed_after[owner]);
        parts.push(writer.finish());
    }
    (parts, carriers.count)
}

/// The part that each instruction belongs to.
fn owners(body: &Body, float: ir::Float) -> Vec<usize> {
    let (mut owner, mut cost, mut count) = (0, 0, 0);
    let assign = |instruction| {
        if cost >= MOST_COST || count >= MOST_INSTRUCTIONS {
            (owner, cost, count) = (owner + 1, 0, 0);
        }
        cost += math::cost(instruction, float);
        count += 1;
        owner
    };
    body.instructions.iter().map(assign).collect()
}

/// Reads and constants are repeated in each part that uses them.
fn is_leaf(body: &Body, value: Value) -> bool {
    matches!(body.instructions[value.index()], Instruction::Read(_) | Instruction::Constant(_))
}

fn map_operands(instruction: Instruction, mut f: impl FnMut(Value) -> Value) -> Instruction {
    match instruction {
        Instruction::Read(_) | Instruction::Constant(_) => instruction,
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

/// The tiles that carry values to later parts.
#[derive(Default)]
struct Carriers {
    first: usize,
    count: usize,
    of: FxHashMap<Value, usize>,
    free: Vec<usize>,
    freed_after: Vec<Vec<usize>>,
}

impl Carriers {
    fn assign(&mut self, value: Value, last_user: usize) -> usize {
        let operand = self.free.pop().unwrap_or_else(|| {
            self.count += 1;
            self.first + self.count - 1
        });
        self.of.insert(value, operand);
        self.freed_after[last_user].push(operand);
        operand
    }
}

struct Writer<'a> {
    body: &'a Body,
    layouts: &'a [Layout],
    part: Part,
    written: Vec<usize>,
    moved: FxHashMap<Value, Value>,
}

impl<'a> Writer<'a> {
    fn new(body: &'a Body, float: ir::Float, layouts: &'a [Layout]) -> Self {
        let kernel = Kernel { float, reads: Vec::new(), body: Vec::new(), writes: Vec::new() };
        let part = Part { kernel, operands: Vec::new(), nodes: Vec::new() };
        Writer { body, layouts, part, written: Vec::new(), moved: FxHashMap::default() }
    }

    /// Adds an instruction on behalf of the body's `value`.
    fn push(&mut self, instruction: Instruction, value: Value) -> Value {
        self.part.kernel.body.push(instruction);
        self.part.nodes.push(self.body.nodes[value.index()]);
        Value(self.part.nodes.len() as u32 - 1)
    }

    fn read(&mut self, operand: usize, value: Value) -> Value {
        self.part
            .kernel
            .reads
            .push(self.layouts.get(operand).copied().unwrap_or(Layout::Contiguous));
        self.part.operands.push(operand);
        self.push(Instruction::Read(self.part.operands.len() as u32 - 1), value)
    }

    /// The body's `value` in this part, which reads it if it does not compute it.
    fn import(&mut self, value: Value, carriers: &Carriers) -> Value {
        if let Some(&known) = self.moved.get(&value) {
            return known;
        }
        let own = match self.body.instructions[value.index()] {
            Instruction::Read(read) => self.read(read as usize, value),
            constant @ Instruction::Constant(_) => self.push(constant, value),
            _ if self.body.is_mask(value) => {
                let (number, zero) = (
                    self.read(carriers.of[&value], value),
                    self.push(Instruction::Constant(0), value),
                );
                self.push(Instruction::Compare(ir::Comparison::NotEqual, number, zero), value)
            }
            _ => self.read(carriers.of[&value], value),
        };
        self.moved.insert(value, own);
        own
    }

    fn compute(&mut self, value: Value, carriers: &Carriers) {
        let instruction = map_operands(self.body.instructions[value.index()], |operand| {
            self.import(operand, carriers)
        });
        let own = self.push(instruction, value);
        self.moved.insert(value, own);
    }

    fn write(&mut self, value: Value, sink: Sink, operand: usize, carriers: &Carriers) {
        let mut own = self.import(value, carriers);
        if self.body.is_mask(value) {
            let [one, zero] =
                [1f64, 0.0].map(|number| self.push(Instruction::Constant(number.to_bits()), value));
            own = self.push(Instruction::Select(own, one, zero), value);
        }
        self.part.kernel.writes.push(Write { value: own, sink });
        self.written.push(operand);
    }

    fn finish(mut self) -> Part {
        self.part.operands.append(&mut self.written);
        self.part
    }
}
