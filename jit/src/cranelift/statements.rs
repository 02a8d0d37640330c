//! The statements of a list as Cranelift's vector instructions.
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
use rustc_hash::FxHashMap;

use super::homes::{Home, Placement};
use super::trampoline;
use super::translation::{MEMORY, Translation, Types};
use crate::Error;
use crate::ir::Comparison;
use crate::lanes::{Op, Rescuer, Rounding, VectorId};
use crate::nest::{Statement, VectorAccess};
use crate::rescue::Mending;

/// A constant serves this many statements and is then loaded again, rather than held or spilled.
const CONSTANT_LIFE: usize = 4;

/// The translation of one list.
pub struct ListTranslation<'a, 'b> {
    kernel: &'a mut Translation<'b>,
    statements: &'a [Statement],
    /// For each statement so far, its result and the position at which that was made.
    values: Vec<Option<(Value, usize)>>,
    /// The results that wait on the stack instead, by the position of their statement.
    homes: FxHashMap<usize, Home>,
    /// For each statement, the position of the last one that uses it.
    last_uses: Vec<usize>,
    /// The offset in the row of each lane of the partial vector.
    clamped: Vec<Value>,
}

impl<'a, 'b> ListTranslation<'a, 'b> {
    pub fn emit(kernel: &'a mut Translation<'b>, statements: &'a [Statement]) -> Result<(), Error> {
        let values = Vec::with_capacity(statements.len());
        let mut last_uses = vec![0; statements.len()];
        for (position, statement) in statements.iter().enumerate() {
            statement.operands().iter().for_each(|id| last_uses[id.index()] = position);
        }
        let mut list = ListTranslation {
            kernel,
            statements,
            values,
            homes: FxHashMap::default(),
            last_uses,
            clamped: Vec::new(),
        };
        for (position, &statement) in statements.iter().enumerate() {
            let value = list.statement(statement)?;
            if list.kernel.placement == Placement::Stack {
                list.keep_on_stack(position, value);
            }
            list.values.push(value.map(|value| (value, position)));
        }
        Ok(())
    }

    /// Frees the homes of the operands that this statement was the last to use, and gives its result one.
    fn keep_on_stack(&mut self, position: usize, result: Option<Value>) {
        for id in self.statements[position].operands() {
            if self.last_uses[id.index()] == position {
                self.kernel.free_homes.extend(self.homes.remove(&id.index()));
            }
        }
        if let Some(result) = result
            && self.last_uses[position] > position
        {
            let home = self.kernel.home();
            self.kernel.set(home, result);
            self.homes.insert(position, home);
        }
    }

    fn statement(&mut self, statement: Statement) -> Result<Option<Value>, Error> {
        let numbers = self.kernel.types.numbers;
        let inputs: smallvec::SmallVec<[Value; 3]> =
            statement.operands().into_iter().filter_map(|id| self.value(id)).collect();
        Ok(Some(match statement {
            Statement::Compute(Op::Constant(_)) => return Ok(None),
            Statement::Compute(op) => self.compute(op, &inputs)?,
            Statement::Broadcast(operand) => {
                let pointer = self.kernel.pointer(operand);
                let element = self.ins().load(numbers.lane_type(), MEMORY, pointer, 0);
                self.ins().splat(numbers, element)
            }
            Statement::Load(access) => self.load(access),
            Statement::Store { access, .. } => {
                self.store(access, inputs[inputs.len() - 1]);
                return Ok(None);
            }
            Statement::StoreFirst(operand, _) => {
                let pointer = self.kernel.pointer(operand);
                let element = self.ins().extractlane(inputs[0], 0);
                self.ins().store(MEMORY, element, pointer, 0);
                return Ok(None);
            }
            Statement::Get(cell) => self.kernel.get(self.kernel.cells[cell.index()]),
            Statement::Set(cell, _) => {
                self.kernel.set(self.kernel.cells[cell.index()], inputs[0]);
                return Ok(None);
            }
            Statement::Active(copy) => self.active(copy),
            Statement::Exchange(_, bytes) => {
                let pattern: ConstantData = (0..16).map(|byte| byte ^ bytes).collect();
                let pattern = self.kernel.builder.func.dfg.immediates.push(pattern);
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
            Op::Select(..) if self.kernel.isa.has_blendv_lowering(self.kernel.types.integers) => {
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
        self.cast(self.kernel.types.numbers, mask)
    }

    /// An instruction that sees its operands as integers.
    fn integer(
        &mut self,
        operands: &[Value],
        build: impl FnOnce(FuncInstBuilder<'_, 'b>, &[Value]) -> Value,
    ) -> Value {
        let Types { numbers, integers } = self.kernel.types;
        let operands: Vec<Value> = operands.iter().map(|&it| self.cast(integers, it)).collect();
        let result = build(self.ins(), &operands);
        self.cast(numbers, result)
    }

    fn rescue(&mut self, inputs: [Value; 3], rescuer: Rescuer, parameter: u32) -> Value {
        let [mask, usual, argument] = inputs;
        let Types { numbers, integers } = self.kernel.types;
        let mask = self.cast(integers, mask);
        let Translation { builder, isa, mending, rescuers, rescue_table, .. } = &mut *self.kernel;
        let word = isa.pointer_type();
        let [cold, after] = [(); 2].map(|()| builder.create_block());
        let result = builder.append_block_param(after, numbers);
        let any = builder.ins().vany_true(mask);
        builder.ins().brif(any, cold, &[], after, &[usual.into()]);

        builder.set_cold_block(cold);
        builder.switch_to_block(cold);
        builder.seal_block(cold);
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, size_of::<Mending>() as u32, 4);
        let slot = *mending.get_or_insert_with(|| builder.create_sized_stack_slot(slot));
        let mending = builder.ins().stack_addr(word, slot, 0);
        let function = builder.ins().load(word, MEMORY, *rescue_table, rescuers.offset(rescuer));
        for (value, offset) in [
            (usual, offset_of!(Mending, values)),
            (argument, offset_of!(Mending, arguments)),
            (function, offset_of!(Mending, function)),
            (builder.ins().vhigh_bits(types::I32, mask), offset_of!(Mending, lanes)),
            (
                builder.ins().iconst(types::I32, i64::from(parameter)),
                offset_of!(Mending, parameter),
            ),
        ] {
            builder.ins().store(MEMORY, value, mending, offset as i32);
        }
        let signature = trampoline::signature(CallConv::PreserveAll, *isa);
        let signature = builder.import_signature(signature);
        let server = builder.ins().load(word, MEMORY, *rescue_table, 0);
        builder.ins().call_indirect(signature, server, &[mending]);
        let mended =
            builder.ins().load(numbers, MEMORY, mending, offset_of!(Mending, values) as i32);
        builder.ins().jump(after, &[mended.into()]);

        builder.switch_to_block(after);
        builder.seal_block(after);
        result
    }

    fn active(&mut self, copy: u8) -> Value {
        let numbers = self.kernel.types.numbers;
        let lanes = self.kernel.nest.lanes;
        let size = self.kernel.nest.float.bytes();
        let length = self.kernel.length;
        let last = self.ins().iadd_imm_s(length, -(size as i64));
        for lane in 0..lanes {
            let offset = self.kernel.column_plus(usize::from(copy) * lanes + lane);
            let offset = if lane == 0 { offset } else { self.ins().umin(offset, last) };
            self.clamped.push(offset);
        }
        // Compared as 32-bit integers in either type, since every CPU can do that.
        let first = self.clamped[0];
        let last = self.clamped[lanes - 1];
        let span = self.ins().isub(last, first);
        let span = self.ins().ireduce(types::I32, span);
        let span = self.ins().splat(types::I32X4, span);
        let starts = (0..4).flat_map(|word| ((word * 4 / size * size) as u32).to_le_bytes());
        let starts = self.vector(types::I32X4, starts.collect());
        let mask = self.ins().icmp(IntCC::SignedLessThanOrEqual, starts, span);
        self.cast(numbers, mask)
    }

    fn load(&mut self, access: VectorAccess) -> Value {
        let Types { numbers, integers } = self.kernel.types;
        let pointer = self.kernel.pointer(access.operand);
        if access.active.is_some() {
            let first = self.load_lane(pointer, access, 0);
            let first = self.ins().splat(if access.is_half { integers } else { numbers }, first);
            let vector = (1..self.clamped.len()).fold(first, |vector, lane| {
                let element = self.load_lane(pointer, access, lane);
                self.ins().insertlane(vector, element, lane as u8)
            });
            return if access.is_half { self.upper_halves(vector) } else { vector };
        }
        let (address, offset) = self.whole(pointer, access);
        if access.is_half {
            let lower_halves = self.ins().uload16x4(MEMORY, address, offset);
            return self.upper_halves(lower_halves);
        }
        if self.kernel.hides_loads {
            let bytes = self.ins().load(types::I8X16, MEMORY, address, offset);
            return self.cast(numbers, bytes);
        }
        self.ins().load(numbers, MEMORY, address, offset)
    }

    fn upper_halves(&mut self, lower_halves: Value) -> Value {
        let words = self.ins().ishl_imm_u(lower_halves, 16);
        self.cast(types::F32X4, words)
    }

    fn load_lane(&mut self, pointer: Value, access: VectorAccess, lane: usize) -> Value {
        let address = self.address(pointer, access, self.clamped[lane]);
        if access.is_half {
            return self.ins().uload16(types::I32, MEMORY, address, 0);
        }
        let number = self.kernel.types.numbers.lane_type();
        self.ins().load(number, MEMORY, address, 0)
    }

    fn store(&mut self, access: VectorAccess, mut vector: Value) {
        let pointer = self.kernel.pointer(access.operand);
        if access.is_half {
            let words = self.cast(types::I32X4, vector);
            let lower_halves = self.ins().ushr_imm_u(words, 16);
            vector = self.ins().unarrow(lower_halves, lower_halves);
        }
        if access.active.is_none() {
            let (address, offset) = self.whole(pointer, access);
            let stored = if access.is_half { self.first_half(vector) } else { vector };
            self.ins().store(MEMORY, stored, address, offset);
            return;
        }
        // Backwards, so that the real last lane is stored after its repeats: no rescue mends those.
        for lane in (0..self.clamped.len()).rev() {
            let address = self.address(pointer, access, self.clamped[lane]);
            let element = self.ins().extractlane(vector, lane as u8);
            self.ins().store(MEMORY, element, address, 0);
        }
    }

    /// The integer that has the first eight bytes of a vector, as they would lie in memory.
    fn first_half(&mut self, vector: Value) -> Value {
        let order = MemFlagsData::new().with_endianness(self.kernel.isa.endianness());
        let halves = self.ins().bitcast(types::I64X2, order, vector);
        self.ins().extractlane(halves, 0)
    }

    /// The address of a whole vector, as a base and an offset.
    fn whole(&mut self, pointer: Value, access: VectorAccess) -> (Value, i32) {
        let column = self.kernel.column_plus(0);
        let bytes = if access.is_half { 8 } else { 16 };
        (self.address(pointer, access, column), bytes * i32::from(access.copy))
    }

    /// The address of the element that lies `offset` bytes into a row of the kernel's own type.
    fn address(&mut self, pointer: Value, access: VectorAccess, offset: Value) -> Value {
        let offset = if access.is_half { self.ins().ushr_imm_u(offset, 1) } else { offset };
        self.ins().iadd(pointer, offset)
    }

    fn value(&mut self, id: VectorId) -> Option<Value> {
        if let Some(&home) = self.homes.get(&id.index()) {
            return Some(self.kernel.get(home));
        }
        let now = self.values.len();
        if let Statement::Compute(Op::Constant(bits)) = self.statements[id.index()]
            && self.values[id.index()].is_none_or(|(_, made)| now - made >= CONSTANT_LIFE)
        {
            let element = &bits.to_le_bytes()[..self.kernel.nest.float.bytes()];
            let bytes = element.iter().copied().cycle().take(16).collect();
            self.values[id.index()] = Some((self.vector(self.kernel.types.numbers, bytes), now));
        }
        self.values[id.index()].map(|(value, _)| value)
    }

    fn is_zero(&self, id: VectorId) -> bool {
        matches!(self.statements[id.index()], Statement::Compute(Op::Constant(0)))
    }

    fn vector(&mut self, kind: Type, bytes: ConstantData) -> Value {
        let constant = self.kernel.builder.func.dfg.constants.insert(bytes);
        self.ins().vconst(kind, constant)
    }

    fn cast(&mut self, kind: Type, value: Value) -> Value {
        self.ins().bitcast(kind, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    fn ins(&mut self) -> FuncInstBuilder<'_, 'b> {
        self.kernel.builder.ins()
    }
}
