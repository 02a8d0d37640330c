//! Turns a sweep's expression into kernels. A long one becomes several, which run in turn on each tile,
//! so that compile time stays linear and a stack frame stays small.

use gradfuse_jit::ir::{self, Instruction, Kernel, Layout, Sink, Value, Write};
use gradfuse_jit::math;
use rustc_hash::FxHashMap;

use crate::costs::tiles::{KERNEL_COST, KERNEL_INSTRUCTIONS};
use crate::flat::Id;
use crate::fusion::Expression;

/// A kernel, and what each of its operands is in the sweep.
pub struct BoundKernel {
    pub kernel: Kernel,
    pub reads: Vec<SweepOperand>,
    pub writes: Vec<SweepOperand>,
    /// The node that each instruction was written for.
    pub nodes: Vec<Id>,
}

/// An operand of a sweep, by its position among those of its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SweepOperand {
    Read(usize),
    Write(usize),
    /// A tile that carries a value from one kernel to a later one.
    Carrier(usize),
}

impl BoundKernel {
    /// Its operands in the order that its code takes them.
    #[inline]
    pub fn slots(&self) -> impl Iterator<Item = SweepOperand> {
        self.reads.iter().chain(&self.writes).copied()
    }
}

/// The kernels of an expression, and how many carriers they need.
pub fn split(
    expression: &Expression,
    float: ir::Float,
    layouts: &[Layout],
    sinks: &[Sink],
) -> (Vec<BoundKernel>, usize) {
    let owners = owners(expression, float);
    let count = owners.last().map_or(1, |last| last + 1);
    let last_users = last_users(expression, &owners);
    let mut results = vec![Vec::new(); count];
    for (write, value) in expression.results.iter().enumerate() {
        results[owners[value.index()]].push(write);
    }
    let mut carriers = Carriers { freed_after: vec![Vec::new(); count], ..Carriers::default() };
    let mut kernels = Vec::new();
    for (owner, results) in results.iter().enumerate() {
        let mut writer = KernelWriter::new(expression, float, layouts);
        let first = owners.partition_point(|&other| other < owner);
        let end = owners.partition_point(|&other| other <= owner);
        let values = (first..end).map(|index| Value(index as u32));
        for value in values.filter(|&value| !is_leaf(expression, value)) {
            writer.compute(value, &carriers);
            if last_users[value.index()] > owner {
                let carrier = carriers.assign(value, last_users[value.index()]);
                writer.write(value, Sink::Store, carrier, &carriers);
            }
        }
        for &write in results {
            writer.write(
                expression.results[write],
                sinks[write],
                SweepOperand::Write(write),
                &carriers,
            );
        }
        carriers.free.append(&mut carriers.freed_after[owner]);
        kernels.push(writer.bound);
    }
    (kernels, carriers.count)
}

/// Whether an expression takes more than one kernel.
pub fn is_split(expression: &Expression, float: ir::Float) -> bool {
    owners(expression, float).last().is_some_and(|&last| last > 0)
}

/// The last kernel that needs each instruction's value.
fn last_users(expression: &Expression, owners: &[usize]) -> Vec<usize> {
    let mut last_users = owners.to_vec();
    for (instruction, &owner) in expression.instructions.iter().zip(owners) {
        instruction.map_operands(|value| {
            last_users[value.index()] = owner;
            value
        });
    }
    last_users
}

/// The kernel that each instruction belongs to.
fn owners(expression: &Expression, float: ir::Float) -> Vec<usize> {
    let mut owner = 0;
    let mut cost = 0;
    let mut count = 0;
    let assign = |instruction| {
        if cost >= KERNEL_COST || count >= KERNEL_INSTRUCTIONS {
            owner += 1;
            cost = 0;
            count = 0;
        }
        cost += math::cost(instruction, float);
        count += 1;
        owner
    };
    expression.instructions.iter().map(assign).collect()
}

/// Reads and constants are repeated in each kernel that uses them.
fn is_leaf(expression: &Expression, value: Value) -> bool {
    matches!(
        expression.instructions[value.index()],
        Instruction::Read(_) | Instruction::Constant(_)
    )
}

/// The tiles that carry values to later kernels.
#[derive(Default)]
struct Carriers {
    count: usize,
    of: FxHashMap<Value, SweepOperand>,
    free: Vec<SweepOperand>,
    /// For each kernel, those that it is the last to read.
    freed_after: Vec<Vec<SweepOperand>>,
}

impl Carriers {
    fn assign(&mut self, value: Value, last_user: usize) -> SweepOperand {
        let carrier = self.free.pop().unwrap_or_else(|| {
            self.count += 1;
            SweepOperand::Carrier(self.count - 1)
        });
        self.of.insert(value, carrier);
        self.freed_after[last_user].push(carrier);
        carrier
    }
}

struct KernelWriter<'a> {
    expression: &'a Expression,
    layouts: &'a [Layout],
    bound: BoundKernel,
    /// The kernel's value for each of the expression's that it has.
    imported: FxHashMap<Value, Value>,
}

impl<'a> KernelWriter<'a> {
    fn new(expression: &'a Expression, float: ir::Float, layouts: &'a [Layout]) -> Self {
        let kernel = Kernel { float, reads: Vec::new(), body: Vec::new(), writes: Vec::new() };
        let bound =
            BoundKernel { kernel, reads: Vec::new(), writes: Vec::new(), nodes: Vec::new() };
        KernelWriter { expression, layouts, bound, imported: FxHashMap::default() }
    }

    /// Adds an instruction on behalf of the expression's `value`.
    fn push(&mut self, instruction: Instruction, value: Value) -> Value {
        self.bound.kernel.body.push(instruction);
        self.bound.nodes.push(self.expression.nodes[value.index()]);
        Value(self.bound.nodes.len() as u32 - 1)
    }

    fn read(&mut self, slot: SweepOperand, value: Value) -> Value {
        self.bound.kernel.reads.push(match slot {
            SweepOperand::Read(read) => self.layouts[read],
            SweepOperand::Write(_) | SweepOperand::Carrier(_) => Layout::Contiguous,
        });
        self.bound.reads.push(slot);
        self.push(Instruction::Read(self.bound.reads.len() as u32 - 1), value)
    }

    /// The expression's `value` in this kernel, which reads it if it does not compute it.
    fn import(&mut self, value: Value, carriers: &Carriers) -> Value {
        if let Some(&known) = self.imported.get(&value) {
            return known;
        }
        let instruction = self.expression.instructions[value.index()];
        let local = if let Instruction::Read(read) = instruction {
            self.read(SweepOperand::Read(read as usize), value)
        } else if let Instruction::Constant(_) = instruction {
            self.push(instruction, value)
        } else if self.expression.is_mask(value) {
            let number = self.read(carriers.of[&value], value);
            number.to_mask(|instruction| self.push(instruction, value))
        } else {
            self.read(carriers.of[&value], value)
        };
        self.imported.insert(value, local);
        local
    }

    fn compute(&mut self, value: Value, carriers: &Carriers) {
        let instruction = self.expression.instructions[value.index()];
        let instruction = instruction.map_operands(|operand| self.import(operand, carriers));
        let local = self.push(instruction, value);
        self.imported.insert(value, local);
    }

    fn write(&mut self, value: Value, sink: Sink, slot: SweepOperand, carriers: &Carriers) {
        let mut number = self.import(value, carriers);
        if self.expression.is_mask(value) {
            number = number.to_number(|instruction| self.push(instruction, value));
        }
        self.bound.kernel.writes.push(Write { value: number, sink });
        self.bound.writes.push(slot);
    }
}
