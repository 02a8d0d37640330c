//! The steps of a block as Cranelift's vector instructions.
//!
//! Masks are kept in the type of numbers. Cranelift has no masked load or store, so in a partial
//! vector each lane past the row's end repeats the last element: it loads, computes and stores the
//! same as that one.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{
    ConstantData, Endianness, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, Type, Value,
    types,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::FuncInstBuilder;

use super::loops::{Loops, MEMORY};
use super::trampoline;
use crate::Error;
use crate::ir::{Comparison, Float};
use crate::lanes::{Lane, Op, Rescuer, Rounding};
use crate::nest::{Access, Step};
use crate::rescue::Request;

/// A constant serves this many steps and is then loaded again, rather than held or spilled.
const CONSTANT_LIFE: usize = 4;

/// The two views of a vector.
#[derive(Clone, Copy)]
pub struct Types {
    pub numbers: Type,
    integers: Type,
}

impl Types {
    pub fn of(float: Float) -> Types {
        match float {
            Float::F32 => Types { numbers: types::F32X4, integers: types::I32X4 },
            Float::F64 => Types { numbers: types::F64X2, integers: types::I64X2 },
        }
    }
}

/// The translation of one block.
pub struct Vectors<'a, 'b> {
    loops: &'a mut Loops<'b>,
    steps: &'a [Step],
    /// For each step so far, its result and the position at which that was made.
    values: Vec<Option<(Value, usize)>>,
    /// For each step, the position of the last one that uses it.
    last_uses: Vec<usize>,
    /// The offset in the row of each lane of the partial vector.
    clamped: Vec<Value>,
}

impl<'a, 'b> Vectors<'a, 'b> {
    pub fn emit(loops: &'a mut Loops<'b>, steps: &'a [Step]) -> Result<(), Error> {
        let values = Vec::with_capacity(steps.len());
        let mut last_uses = vec![0; steps.len()];
        for (position, step) in steps.iter().enumerate() {
            step.operands().iter().for_each(|lane| last_uses[lane.index()] = position);
        }
        let mut vectors = Vectors { loops, steps, values, last_uses, clamped: Vec::new() };
        for (position, &step) in steps.iter().enumerate() {
            let value = vectors.step(step)?;
            vectors.values.push(value.map(|value| (value, position)));
        }
        Ok(())
    }

    fn step(&mut self, step: Step) -> Result<Option<Value>, Error> {
        let numbers = self.loops.types.numbers;
        let inputs: smallvec::SmallVec<[Value; 3]> =
            step.operands().into_iter().filter_map(|lane| self.value(lane)).collect();
        Ok(Some(match step {
            Step::Compute(Op::Constant(_)) => return Ok(None),
            Step::Compute(op) => self.compute(op, &inputs)?,
            Step::Broadcast(operand) => {
                let pointer = self.loops.pointer(operand);
                let element = self.ins().load(numbers.lane_type(), MEMORY, pointer, 0);
                self.ins().splat(numbers, element)
            }
            Step::Load(access) => self.load(access),
            Step::Store { access, .. } => {
                self.store(access, inputs[inputs.len() - 1]);
                return Ok(None);
            }
            Step::StoreFirst(operand, _) => {
                let pointer = self.loops.pointer(operand);
                let element = self.ins().extractlane(inputs[0], 0);
                self.ins().store(MEMORY, element, pointer, 0);
                return Ok(None);
            }
            Step::Get(cell) => self.loops.builder.use_var(self.loops.cells[cell.index()]),
            Step::Set(cell, _) => {
                self.loops.builder.def_var(self.loops.cells[cell.index()], inputs[0]);
                return Ok(None);
            }
            Step::Active(copy) => self.active(copy),
            Step::Exchange(_, bytes) => {
                let pattern: ConstantData = (0..16).map(|byte| byte ^ bytes).collect();
                let pattern = self.loops.builder.func.dfg.immediates.push(pattern);
                let value = self.cast(types::I8X16, inputs[0]);
                let exchanged = self.ins().shuffle(value, value, pattern);
                self.cast(numbers, exchanged)
            }
        }))
    }

    fn compute(&mut self, op: Op, x: &[Value]) -> Result<Value, Error> {
        Ok(match op {
            Op::Add(..) => self.ins().fadd(x[0], x[1]),
            Op::Sub(..) => self.ins().fsub(x[0], x[1]),
            Op::Mul(..) => self.ins().fmul(x[0], x[1]),
            Op::Div(..) => self.ins().fdiv(x[0], x[1]),
            Op::Sqrt(_) => self.ins().sqrt(x[0]),
            Op::MulAdd { b, negate_product, negate_addend, .. } => {
                // On x86-64 the first factor is overwritten, so it had better be one that is done with.
                let done = self.last_uses[b.index()] == self.values.len();
                let (a, b) = if done { (x[1], x[0]) } else { (x[0], x[1]) };
                // Cranelift folds these negations into the instruction.
                let a = if negate_product { self.ins().fneg(a) } else { a };
                let c = if negate_addend { self.ins().fneg(x[2]) } else { x[2] };
                self.ins().fma(a, b, c)
            }
            // Spelt so, each is one instruction on x86-64, where `fmin` and `fmax` are eight.
            Op::Min(..) => {
                let less = self.compare(Comparison::Less, x[0], x[1]);
                self.ins().bitselect(less, x[0], x[1])
            }
            Op::Max(..) => {
                let greater = self.compare(Comparison::Less, x[1], x[0]);
                self.ins().bitselect(greater, x[0], x[1])
            }
            Op::Round(Rounding::NearestEven, _) => self.ins().nearest(x[0]),
            Op::Round(Rounding::Down, _) => self.ins().floor(x[0]),
            Op::Round(Rounding::Up, _) => self.ins().ceil(x[0]),
            Op::Round(Rounding::TowardZero, _) => self.ins().trunc(x[0]),
            Op::BitAnd(..) | Op::MaskAnd(..) => self.ins().band(x[0], x[1]),
            Op::BitOr(..) | Op::MaskOr(..) => self.ins().bor(x[0], x[1]),
            Op::BitXor(..) => self.ins().bxor(x[0], x[1]),
            Op::MaskNot(_) => self.ins().bnot(x[0]),
            Op::BitSelect(..) => self.ins().bitselect(x[0], x[1], x[2]),
            Op::IntegerAdd(..) => self.integer(x, |ins, x| ins.iadd(x[0], x[1])),
            Op::IntegerSub(..) => self.integer(x, |ins, x| ins.isub(x[0], x[1])),
            Op::ShiftLeft(_, by) => self.integer(x, |ins, x| ins.ishl_imm_u(x[0], i64::from(by))),
            Op::ShiftRight(_, by) => self.integer(x, |ins, x| ins.ushr_imm_u(x[0], i64::from(by))),
            Op::Compare(comparison, ..) => self.compare(comparison, x[0], x[1]),
            Op::Select(_, _, otherwise) if self.is_zero(otherwise) => self.ins().band(x[0], x[1]),
            Op::Select(_, then, _) if self.is_zero(then) => self.ins().band_not(x[2], x[0]),
            // `bitselect` is a blend only when its mask comes straight from a comparison.
            Op::Select(..) if self.loops.isa.has_blendv_lowering(self.loops.types.integers) => {
                self.integer(x, |ins, x| ins.blendv(x[0], x[1], x[2]))
            }
            Op::Select(..) => self.ins().bitselect(x[0], x[1], x[2]),
            Op::Rescue { rescuer, parameter, .. } => {
                self.rescue([x[0], x[1], x[2]], rescuer, parameter)
            }
            Op::Read(_) | Op::Constant(_) | Op::Scale(..) | Op::Exponent(_) | Op::Mantissa(..) => {
                return Err(Error::Generator(format!("{op:?} has no 128-bit instruction")));
            }
        })
    }

    fn compare(&mut self, comparison: Comparison, a: Value, b: Value) -> Value {
        let condition = match comparison {
            Comparison::Less => FloatCC::LessThan,
            Comparison::LessEqual => FloatCC::LessThanOrEqual,
            Comparison::Equal => FloatCC::Equal,
            Comparison::NotEqual => FloatCC::NotEqual,
        };
        let mask = self.ins().fcmp(condition, a, b);
        self.cast(self.loops.types.numbers, mask)
    }

    /// An instruction that sees its operands as integers.
    fn integer(
        &mut self,
        operands: &[Value],
        build: impl FnOnce(FuncInstBuilder<'_, 'b>, &[Value]) -> Value,
    ) -> Value {
        let Types { numbers, integers } = self.loops.types;
        let operands: Vec<Value> = operands.iter().map(|&it| self.cast(integers, it)).collect();
        let result = build(self.ins(), &operands);
        self.cast(numbers, result)
    }

    fn rescue(&mut self, inputs: [Value; 3], rescuer: Rescuer, parameter: u32) -> Value {
        let [mask, usual, argument] = inputs;
        let Types { numbers, integers } = self.loops.types;
        let mask = self.cast(integers, mask);
        let Loops { builder, isa, request, rescuers, rescue_table, .. } = &mut *self.loops;
        let word = isa.pointer_type();
        let [cold, after] = [(); 2].map(|()| builder.create_block());
        let result = builder.append_block_param(after, numbers);
        let any = builder.ins().vany_true(mask);
        builder.ins().brif(any, cold, &[], after, &[usual.into()]);

        builder.set_cold_block(cold);
        builder.switch_to_block(cold);
        builder.seal_block(cold);
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, size_of::<Request>() as u32, 4);
        let slot = *request.get_or_insert_with(|| builder.create_sized_stack_slot(slot));
        let request = builder.ins().stack_addr(word, slot, 0);
        let function = builder.ins().load(word, MEMORY, *rescue_table, rescuers.offset(rescuer));
        for (value, offset) in [
            (usual, offset_of!(Request, values)),
            (argument, offset_of!(Request, arguments)),
            (function, offset_of!(Request, function)),
            (builder.ins().vhigh_bits(types::I32, mask), offset_of!(Request, lanes)),
            (
                builder.ins().iconst(types::I32, i64::from(parameter)),
                offset_of!(Request, parameter),
            ),
        ] {
            builder.ins().store(MEMORY, value, request, offset as i32);
        }
        let signature = trampoline::signature(CallConv::PreserveAll, *isa);
        let signature = builder.import_signature(signature);
        let server = builder.ins().load(word, MEMORY, *rescue_table, 0);
        builder.ins().call_indirect(signature, server, &[request]);
        let mended =
            builder.ins().load(numbers, MEMORY, request, offset_of!(Request, values) as i32);
        builder.ins().jump(after, &[mended.into()]);

        builder.switch_to_block(after);
        builder.seal_block(after);
        result
    }

    fn active(&mut self, copy: u8) -> Value {
        let numbers = self.loops.types.numbers;
        let (lanes, size) = (self.loops.nest.lanes, self.loops.nest.float.bytes());
        let length = self.loops.length;
        let last = self.ins().iadd_imm_s(length, -(size as i64));
        for lane in 0..lanes {
            let offset = self.loops.column_plus(usize::from(copy) * lanes + lane);
            let offset = if lane == 0 { offset } else { self.ins().umin(offset, last) };
            self.clamped.push(offset);
        }
        // Compared as 32-bit integers in either type, since every CPU can do that.
        let (first, last) = (self.clamped[0], self.clamped[lanes - 1]);
        let span = self.ins().isub(last, first);
        let span = self.ins().ireduce(types::I32, span);
        let span = self.ins().splat(types::I32X4, span);
        let starts = (0..4).flat_map(|word| ((word * 4 / size * size) as u32).to_le_bytes());
        let starts = self.vector(types::I32X4, starts.collect());
        let mask = self.ins().icmp(IntCC::SignedLessThanOrEqual, starts, span);
        self.cast(numbers, mask)
    }

    fn load(&mut self, access: Access) -> Value {
        let numbers = self.loops.types.numbers;
        let pointer = self.loops.pointer(access.operand);
        if access.active.is_none() {
            let (address, offset) = self.whole(pointer, access);
            if self.loops.hides_loads {
                let bytes = self.ins().load(types::I8X16, MEMORY, address, offset);
                return self.cast(numbers, bytes);
            }
            return self.ins().load(numbers, MEMORY, address, offset);
        }
        let first = self.element(pointer, 0);
        let first = self.ins().load(numbers.lane_type(), MEMORY, first, 0);
        (1..self.clamped.len()).fold(self.ins().splat(numbers, first), |vector, lane| {
            let address = self.element(pointer, lane);
            let element = self.ins().load(numbers.lane_type(), MEMORY, address, 0);
            self.ins().insertlane(vector, element, lane as u8)
        })
    }

    fn store(&mut self, access: Access, vector: Value) {
        let pointer = self.loops.pointer(access.operand);
        if access.active.is_none() {
            let (address, offset) = self.whole(pointer, access);
            self.ins().store(MEMORY, vector, address, offset);
            return;
        }
        // Backwards, so that the real last lane is stored after its repeats: no rescue mends those.
        for lane in (0..self.clamped.len()).rev() {
            let address = self.element(pointer, lane);
            let element = self.ins().extractlane(vector, lane as u8);
            self.ins().store(MEMORY, element, address, 0);
        }
    }

    /// The address of a whole vector, as a base and an offset.
    fn whole(&mut self, pointer: Value, access: Access) -> (Value, i32) {
        let column = self.loops.column_plus(0);
        (self.ins().iadd(pointer, column), 16 * i32::from(access.copy))
    }

    /// The address of one lane of the partial vector.
    fn element(&mut self, pointer: Value, lane: usize) -> Value {
        let offset = self.clamped[lane];
        self.ins().iadd(pointer, offset)
    }

    fn value(&mut self, lane: Lane) -> Option<Value> {
        let now = self.values.len();
        if let Step::Compute(Op::Constant(bits)) = self.steps[lane.index()]
            && self.values[lane.index()].is_none_or(|(_, made)| now - made >= CONSTANT_LIFE)
        {
            let element = &bits.to_le_bytes()[..self.loops.nest.float.bytes()];
            let bytes = element.iter().copied().cycle().take(16).collect();
            self.values[lane.index()] = Some((self.vector(self.loops.types.numbers, bytes), now));
        }
        self.values[lane.index()].map(|(value, _)| value)
    }

    fn is_zero(&self, lane: Lane) -> bool {
        matches!(self.steps[lane.index()], Step::Compute(Op::Constant(0)))
    }

    fn vector(&mut self, kind: Type, bytes: ConstantData) -> Value {
        let constant = self.loops.builder.func.dfg.constants.insert(bytes);
        self.ins().vconst(kind, constant)
    }

    fn cast(&mut self, kind: Type, value: Value) -> Value {
        self.ins().bitcast(kind, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    fn ins(&mut self) -> FuncInstBuilder<'_, 'b> {
        self.loops.builder.ins()
    }
}
