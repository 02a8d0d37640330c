//! Chooses the instructions for the statements of a list.
//!
//! A statement may take over the instruction of an operand that nothing else uses: a selection masks it,
//! a negation flips its predicate, and two bit operations become one.

use smallvec::SmallVec;

use super::halves;
use super::homes::Homes;
use super::instruction::{
    Class, Form, Freedom, Instruction, Location, Masking, Memory, TRUTH, ValueInfo, opposite,
};
use super::opcodes::{self as opcode, Family, VectorType};
use crate::ir::Comparison;
use crate::lanes::{Op, Rounding, VectorId};
use crate::nest::{Content, Nest, Statement, VectorAccess};

/// A list of statements as instructions. Its first values are the results of the statements.
pub struct Selected {
    pub instructions: Vec<Instruction>,
    pub values: Vec<ValueInfo>,
}

struct Selector<'a> {
    vector_type: VectorType,
    homes: &'a Homes,
    statements: &'a [Statement],
    /// For each statement, how many others use it.
    uses: Vec<u32>,
    /// For each statement, the position of the instruction that ends it.
    positions: Vec<Option<usize>>,
    /// With holes where one was taken over.
    instructions: Vec<Option<Instruction>>,
    values: Vec<ValueInfo>,
}

pub fn select(
    nest: &Nest,
    statements: &[Statement],
    homes: &Homes,
    vector_type: VectorType,
) -> Selected {
    let mut uses = vec![0; statements.len()];
    let mut values = Vec::with_capacity(statements.len());
    let mut is_stored = vec![false; statements.len()];
    for statement in statements {
        if let Statement::Store { value, .. } = statement {
            is_stored[value.index()] = true;
        }
    }
    for (&statement, is_stored) in statements.iter().zip(is_stored) {
        statement.operands().iter().for_each(|id| uses[id.index()] += 1);
        let (is_mask, home) = match statement {
            Statement::Compute(Op::Constant(bits)) => (false, Some(homes.constant(bits))),
            Statement::Compute(op) => (op.is_mask(), None),
            Statement::Get(cell) => {
                (nest.cells[cell.index()] == Content::Mask, Some(homes.cells[cell.index()]))
            }
            // A whole vector can be read again rather than spilled, up to the stores that may replace it.
            Statement::Load(access @ VectorAccess { active: None, is_half: false, .. })
                if !is_stored =>
            {
                (false, Some(Location::Memory(memory(access))))
            }
            statement => (matches!(statement, Statement::Active(_)), None),
        };
        let class = if is_mask && vector_type.avx512 { Class::Mask } else { Class::Vector };
        values.push(ValueInfo { class, home });
    }

    let positions = vec![None; statements.len()];
    let instructions = Vec::with_capacity(statements.len());
    let mut selector =
        Selector { vector_type, homes, statements, uses, positions, instructions, values };
    for (position, &statement) in statements.iter().enumerate() {
        if selector.values[position].home.is_some() {
            continue;
        }
        if let Some(mut instruction) = selector.statement(statement) {
            let is_sink = matches!(
                instruction.form,
                Form::Store(..) | Form::StoreSomeHalves { .. } | Form::Put(_)
            );
            instruction.result = (!is_sink).then_some(VectorId(position as u32));
            selector.positions[position] = Some(selector.instructions.len());
            selector.instructions.push(Some(instruction));
        }
    }
    let instructions = selector.instructions.into_iter().flatten().collect();
    Selected { instructions, values: selector.values }
}

pub fn memory(VectorAccess { operand, copy, is_half, .. }: VectorAccess) -> Memory {
    if is_half { Memory::Halves { operand, copy } } else { Memory::Vector { operand, copy } }
}

fn instruction(form: Form, inputs: &[VectorId]) -> Instruction {
    Instruction { form, inputs: SmallVec::from_slice(inputs), masking: Masking::None, result: None }
}

impl Selector<'_> {
    fn statement(&mut self, statement: Statement) -> Option<Instruction> {
        let vector_type = self.vector_type;
        Some(match statement {
            Statement::Compute(op) => self.compute(op)?,
            Statement::Broadcast(operand) => instruction(
                Form::Load(vector_type.code(opcode::BROADCAST), Memory::First(operand)),
                &[],
            ),
            Statement::Load(access) if access.is_half => self.load_halves(access),
            Statement::Store { access, value, .. } if access.is_half => {
                self.store_halves(access, value)
            }
            Statement::Load(access) => {
                let load =
                    |family| instruction(Form::Load(vector_type.code(family), memory(access)), &[]);
                match access.active {
                    Some(active) => self.partial(load(opcode::LOAD_PART), active, Masking::Zero),
                    None => load(opcode::LOAD),
                }
            }
            Statement::Store { access, value, stream } => {
                let store = |family| {
                    instruction(Form::Store(vector_type.code(family), memory(access)), &[value])
                };
                match access.active {
                    Some(active) => self.partial(store(opcode::STORE_PART), active, Masking::Plain),
                    None => store(if stream { opcode::STREAM } else { opcode::STORE }),
                }
            }
            Statement::StoreFirst(operand, value) => {
                let code = vector_type.code(opcode::STORE_FIRST);
                instruction(Form::Store(code, Memory::First(operand)), &[value])
            }
            Statement::Get(_) => return None,
            Statement::Set(cell, value) => return self.set(self.homes.cells[cell.index()], value),
            Statement::Active(copy) => instruction(Form::Active(copy), &[]),
            Statement::Exchange(value, bytes) => {
                let pairs = 0b01_00_11_10;
                let neighbours = 0b10_11_00_01;
                let (family, inputs, pattern) = match bytes {
                    4 => (opcode::PERMUTE_WORDS, 1, neighbours),
                    8 => (opcode::PERMUTE_WORDS, 1, pairs),
                    16 => {
                        (opcode::PERMUTE_BLOCKS, 2, if vector_type.avx512 { neighbours } else { 1 })
                    }
                    _ => (opcode::PERMUTE_BLOCKS, 2, pairs),
                };
                self.plain(family, Freedom::Registers, &[value; 2][..inputs], Some(pattern))
            }
        })
    }

    fn load_halves(&mut self, access: VectorAccess) -> Instruction {
        let VectorAccess { operand, copy, active, .. } = access;
        let load = Form::Load(self.vector_type.code(opcode::LOAD_HALVES), memory(access));
        if self.vector_type.avx512 {
            let masking = active.map_or(Masking::None, Masking::Zero);
            let lower_halves = self.temporary(Instruction { masking, ..instruction(load, &[]) });
            return self.shift(opcode::SHIFT_LEFT, lower_halves, 16);
        }
        let load = active.map_or(load, |_| Form::LoadSomeHalves { operand, copy });
        let blocks = self.temporary(instruction(load, &[]));
        self.shuffle(blocks, &halves::SPREAD)
    }

    fn store_halves(&mut self, access: VectorAccess, value: VectorId) -> Instruction {
        let VectorAccess { operand, copy, active, .. } = access;
        let store = Form::Store(self.vector_type.code(opcode::STORE_HALVES), memory(access));
        if self.vector_type.avx512 {
            let lower_halves = self.temporary(self.shift(opcode::SHIFT_RIGHT, value, 16));
            let masking = active.map_or(Masking::None, Masking::Plain);
            return Instruction { masking, ..instruction(store, &[lower_halves]) };
        }
        let blocks = self.shuffle(value, &halves::PACK);
        let blocks = self.temporary(blocks);
        let first_pairs = 0b10_00;
        let packed = self.temporary(self.unary(opcode::PERMUTE_PAIRS, blocks, Some(first_pairs)));
        instruction(active.map_or(store, |_| Form::StoreSomeHalves { operand, copy }), &[packed])
    }

    fn shuffle(&mut self, value: VectorId, pattern: &'static [u8; 32]) -> Instruction {
        let pattern = self.new_value(Some(Location::Memory(Memory::Pattern(pattern))));
        self.binary(opcode::SHUFFLE_BYTES, value, pattern)
    }

    /// A load or store of some lanes. AVX2 takes the mask as a first input.
    fn partial(
        &self,
        mut it: Instruction,
        mask: VectorId,
        how: fn(VectorId) -> Masking,
    ) -> Instruction {
        if self.vector_type.avx512 {
            it.masking = how(mask);
        } else {
            it.inputs.insert(0, mask);
        }
        it
    }

    fn set(&mut self, place: Location, value: VectorId) -> Option<Instruction> {
        // The instruction just before can put its result straight into the register of one cell.
        if let (Location::Register(_), Some(Some(last))) = (place, self.instructions.last())
            && last.result == Some(value)
            && self.values[value.index()].home.is_none()
            && matches!(last.form, Form::Plain { .. })
            && last.masking.merge().is_none_or(|it| self.values[it.index()].home == Some(place))
        {
            self.values[value.index()].home = Some(place);
            return None;
        }
        Some(instruction(Form::Put(place), &[value]))
    }

    fn compute(&mut self, op: Op) -> Option<Instruction> {
        Some(match op {
            Op::Read(_) | Op::Constant(_) => return None,
            Op::Add(a, b) => self.commutative(opcode::ADD, a, b),
            Op::Sub(a, b) => self.binary(opcode::SUB, a, b),
            Op::Mul(a, b) => self.commutative(opcode::MUL, a, b),
            Op::Div(a, b) => self.binary(opcode::DIV, a, b),
            Op::Sqrt(a) => self.unary(opcode::SQRT, a, None),
            Op::MulAdd { a, b, c, negate_product, negate_addend } => {
                let orders =
                    &opcode::FUSED[usize::from(negate_product)][usize::from(negate_addend)];
                instruction(Form::Fused(orders), &[a, b, c])
            }
            Op::Min(a, b) => self.binary(opcode::MIN, a, b),
            Op::Max(a, b) => self.binary(opcode::MAX, a, b),
            Op::Round(rounding, a) => {
                let quietly = 8;
                let mode = match rounding {
                    Rounding::NearestEven => 0,
                    Rounding::Down => 1,
                    Rounding::Up => 2,
                    Rounding::TowardZero => 3,
                };
                self.unary(opcode::ROUND, a, Some(quietly | mode))
            }
            Op::BitAnd(a, b) => self.bitwise(opcode::AND, op, a, b),
            Op::BitOr(a, b) => self.bitwise(opcode::OR, op, a, b),
            Op::BitXor(a, b) => self.bitwise(opcode::XOR, op, a, b),
            Op::BitSelect(pattern, ones, zeros) => self.bit_select(pattern, ones, zeros),
            Op::IntegerAdd(a, b) => self.commutative(opcode::INTEGER_ADD, a, b),
            Op::IntegerSub(a, b) => self.binary(opcode::INTEGER_SUB, a, b),
            Op::ShiftLeft(a, by) => self.shift(opcode::SHIFT_LEFT, a, by),
            Op::ShiftRight(a, by) => self.shift(opcode::SHIFT_RIGHT, a, by),
            Op::Scale(a, b) => self.binary(opcode::SCALE, a, b),
            Op::Exponent(a) => self.unary(opcode::EXPONENT, a, None),
            Op::Mantissa(a, control) => self.unary(opcode::MANTISSA, a, Some(control)),
            Op::Compare(comparison, a, b) => {
                let predicate = match comparison {
                    Comparison::Less => 0x11,
                    Comparison::LessEqual => 0x12,
                    Comparison::Equal => 0,
                    Comparison::NotEqual => 4,
                };
                self.plain(opcode::COMPARE, Freedom::Compares, &[a, b], Some(predicate))
            }
            Op::MaskAnd(a, b) => self.mask_and(a, b),
            Op::MaskOr(a, b) => self.on_masks(opcode::MASK_OR, &[a, b]),
            Op::MaskNot(a) => self.mask_not(a),
            Op::Select(mask, then, otherwise) if self.vector_type.avx512 => {
                self.select_masked(mask, then, otherwise)
            }
            Op::Select(mask, then, zero) if self.is_zero(zero) => {
                self.commutative(opcode::AND, mask, then)
            }
            Op::Select(mask, zero, otherwise) if self.is_zero(zero) => {
                self.binary(opcode::AND_NOT, mask, otherwise)
            }
            Op::Select(mask, then, otherwise) => {
                self.plain(opcode::BLEND, Freedom::Memory(1), &[otherwise, then, mask], None)
            }
            Op::Rescue { mask, usual, argument, rescuer, parameter } => {
                instruction(Form::Rescue(rescuer, parameter), &[usual, mask, argument])
            }
        })
    }

    fn bitwise(&mut self, family: Family, op: Op, a: VectorId, b: VectorId) -> Instruction {
        let truth = |op, x: u8, y: u8| match op {
            Op::BitAnd(..) => Some(x & y),
            Op::BitOr(..) => Some(x | y),
            Op::BitXor(..) => Some(x ^ y),
            _ => None,
        };
        for (inner, other) in [(a, b), (b, a)] {
            if let Statement::Compute(inner_op) = self.statements[inner.index()]
                && let Some(table) = truth(inner_op, TRUTH[0], TRUTH[1])
                && let Some(table) = truth(op, table, TRUTH[2])
                && self.vector_type.avx512
                && let Some(it) = self.take_if(inner, |it| it.inputs.len() == 2)
            {
                return instruction(Form::Logic(table), &[it.inputs[0], it.inputs[1], other]);
            }
        }
        self.commutative(family, a, b)
    }

    fn bit_select(&mut self, pattern: VectorId, ones: VectorId, zeros: VectorId) -> Instruction {
        if self.vector_type.avx512 {
            let table = TRUTH[0] & TRUTH[1] | !TRUTH[0] & TRUTH[2];
            return instruction(Form::Logic(table), &[pattern, ones, zeros]);
        }
        let difference = self.temporary(self.commutative(opcode::XOR, ones, zeros));
        let changes = self.temporary(self.commutative(opcode::AND, difference, pattern));
        self.commutative(opcode::XOR, changes, zeros)
    }

    fn mask_and(&mut self, a: VectorId, b: VectorId) -> Instruction {
        for (inner, other) in [(b, a), (a, b)] {
            if self.vector_type.avx512
                && let Some(comparison) = self.take_if(inner, is_comparison)
            {
                return Instruction { masking: Masking::Plain(other), ..comparison };
            }
            if let Statement::Compute(Op::MaskNot(negated)) = self.statements[inner.index()]
                && self.take_if(inner, |it| !is_comparison(it)).is_some()
            {
                return self.on_masks(opcode::MASK_AND_NOT, &[negated, other]);
            }
        }
        self.on_masks(opcode::MASK_AND, &[a, b])
    }

    fn mask_not(&mut self, mask: VectorId) -> Instruction {
        if self.flip(mask)
            && let Some(comparison) = self.take_if(mask, is_comparison)
        {
            return comparison;
        }
        if self.vector_type.avx512 {
            return self.on_masks(opcode::MASK_NOT, &[mask]);
        }
        let ones = self.new_value(Some(self.homes.constant(u64::MAX)));
        self.commutative(opcode::XOR, mask, ones)
    }

    fn select_masked(
        &mut self,
        mask: VectorId,
        mut then: VectorId,
        mut otherwise: VectorId,
    ) -> Instruction {
        let saves = |then, otherwise| self.can_mask(then, otherwise) || self.is_zero(otherwise);
        if !saves(then, otherwise) && saves(otherwise, then) && self.flip(mask) {
            (then, otherwise) = (otherwise, then);
        }
        let masking = match self.is_zero(otherwise) {
            true => Masking::Zero(mask),
            false => Masking::Merge(mask, otherwise),
        };
        if self.can_mask(then, otherwise)
            && let Some(arm) = self.take_if(then, |_| true)
        {
            return Instruction { masking, ..arm };
        }
        if self.is_zero(otherwise) {
            return Instruction { masking, ..self.commutative(opcode::AND, then, then) };
        }
        Instruction { masking: Masking::Plain(mask), ..self.binary(opcode::BLEND, otherwise, then) }
    }

    /// Whether the instruction of `arm` can leave `otherwise` in the lanes outside a mask.
    fn can_mask(&self, arm: VectorId, otherwise: VectorId) -> bool {
        let Some(it) = self.private(arm) else { return false };
        match it.form {
            // The lanes of an exchange are not those of a mask.
            Form::Plain { .. } => matches!(self.statements[arm.index()], Statement::Compute(_)),
            Form::Fused(_) | Form::Logic(_) => {
                self.is_zero(otherwise) || it.inputs.contains(&otherwise)
            }
            Form::Load(..)
            | Form::Store(..)
            | Form::LoadSomeHalves { .. }
            | Form::StoreSomeHalves { .. }
            | Form::Put(_)
            | Form::Active(_)
            | Form::Rescue(..) => false,
        }
    }

    /// Turns a comparison that only the caller uses into its opposite.
    fn flip(&mut self, mask: VectorId) -> bool {
        if self.private(mask).is_some_and(is_comparison)
            && let Some(position) = self.positions[mask.index()]
            && let Some(it) = &mut self.instructions[position]
            && let Form::Plain { immediate: Some(predicate), .. } = &mut it.form
        {
            *predicate = opposite(*predicate);
            return true;
        }
        false
    }

    /// The instruction of a statement, if it has no mask and only the caller uses its result.
    fn private(&self, id: VectorId) -> Option<&Instruction> {
        let position = self.positions[id.index()].filter(|_| self.uses[id.index()] == 1)?;
        self.instructions[position].as_ref().filter(|it| it.masking == Masking::None)
    }

    fn take_if(
        &mut self,
        id: VectorId,
        fits: impl Fn(&Instruction) -> bool,
    ) -> Option<Instruction> {
        self.private(id).filter(|it| fits(it))?;
        self.instructions[self.positions[id.index()]?].take()
    }

    fn is_zero(&self, id: VectorId) -> bool {
        matches!(self.statements[id.index()], Statement::Compute(Op::Constant(0)))
    }

    fn temporary(&mut self, instruction: Instruction) -> VectorId {
        let result = self.new_value(None);
        self.instructions.push(Some(Instruction { result: Some(result), ..instruction }));
        result
    }

    fn new_value(&mut self, home: Option<Location>) -> VectorId {
        self.values.push(ValueInfo { class: Class::Vector, home });
        VectorId(self.values.len() as u32 - 1)
    }

    fn on_masks(&self, family: Family, inputs: &[VectorId]) -> Instruction {
        let freedom = if self.vector_type.avx512 { Freedom::Registers } else { Freedom::Memory(1) };
        self.plain(family, freedom, inputs, None)
    }

    fn shift(&self, family: Family, a: VectorId, by: u8) -> Instruction {
        let freedom = if self.vector_type.avx512 { Freedom::Memory(0) } else { Freedom::Registers };
        self.plain(family, freedom, &[a], Some(by))
    }

    fn unary(&self, family: Family, a: VectorId, immediate: Option<u8>) -> Instruction {
        self.plain(family, Freedom::Memory(0), &[a], immediate)
    }

    fn binary(&self, family: Family, a: VectorId, b: VectorId) -> Instruction {
        self.plain(family, Freedom::Memory(1), &[a, b], None)
    }

    fn commutative(&self, family: Family, a: VectorId, b: VectorId) -> Instruction {
        self.plain(family, Freedom::Commutes, &[a, b], None)
    }

    fn plain(
        &self,
        family: Family,
        freedom: Freedom,
        inputs: &[VectorId],
        immediate: Option<u8>,
    ) -> Instruction {
        instruction(Form::Plain { code: self.vector_type.code(family), freedom, immediate }, inputs)
    }
}

fn is_comparison(instruction: &Instruction) -> bool {
    matches!(instruction.form, Form::Plain { freedom: Freedom::Compares, .. })
}
