//! Gives the values of a list registers while it is encoded.
//!
//! When registers run out, the value whose next use is furthest away gives up its own. It is stored
//! only if it has no copy in memory yet. An instruction takes one input straight from memory.

use iced_x86::{Code, Register};
use smallvec::SmallVec;

use super::assembler::{Argument, Assembler, build};
use super::halves;
use super::homes::Homes;
use super::instruction::{
    Class, Form, Freedom, Instruction, Location, Masking, Memory, mirrored, reorder_truth,
};
use super::opcodes as opcode;
use super::select::Selected;
use super::stubs::Stubs;
use crate::lanes::VectorId;

/// Where a value is now.
#[derive(Clone, Copy)]
struct State {
    class: Class,
    register: Option<u8>,
    memory: Option<Memory>,
    /// Its register is its own for good.
    pinned: bool,
    /// Its uses still to come, as a range of `Allocator::uses`.
    next: u32,
    end: u32,
}

/// The registers of one class, as sets of bits.
struct Bank {
    all: u32,
    free: u32,
    /// Needed by the instruction at hand.
    locked: u32,
    owners: [VectorId; 32],
    /// The position of each owner's next use.
    needed: [u32; 32],
}

impl Bank {
    fn new(registers: u8) -> Bank {
        let all = u32::MAX >> (32 - registers);
        Bank { all, free: all, locked: 0, owners: [VectorId(0); 32], needed: [0; 32] }
    }
}

struct Allocator<'a> {
    assembler: &'a mut Assembler,
    stubs: &'a mut Stubs,
    states: Vec<State>,
    /// The positions at which values are used, grouped by value.
    uses: Vec<u32>,
    banks: [Bank; 2],
    /// The part of the frame that holds spills, and the slots in it that are vacant.
    spills: std::ops::Range<u32>,
    vacant: Vec<u32>,
}

/// Encodes a list, and returns the bytes of frame that it needs.
pub fn encode(
    selected: &Selected,
    homes: &Homes,
    assembler: &mut Assembler,
    stubs: &mut Stubs,
) -> u32 {
    let mut counts = vec![0; selected.values.len()];
    selected.instructions.iter().flat_map(Instruction::uses).for_each(|it| counts[it.index()] += 1);
    let mut total = 0;
    let mut states = Vec::with_capacity(counts.len());
    for (value, count) in selected.values.iter().zip(counts) {
        let (register, memory) = match value.home {
            Some(Location::Register(register)) => (Some(register), None),
            Some(Location::Memory(memory)) => (None, Some(memory)),
            None => (None, None),
        };
        let class = value.class;
        let pinned = register.is_some();
        states.push(State { class, register, memory, pinned, next: total, end: total });
        total += count;
    }
    let mut uses = vec![0; total as usize];
    for (position, instruction) in (0..).zip(&selected.instructions) {
        for id in instruction.uses() {
            let end = &mut states[id.index()].end;
            uses[*end as usize] = position;
            *end += 1;
        }
    }

    let banks = [Bank::new(homes.free.vectors), Bank::new(homes.free.masks)];
    let spills = homes.frame..homes.frame;
    let mut allocator = Allocator { assembler, stubs, states, uses, banks, spills, vacant: vec![] };
    selected.instructions.iter().for_each(|instruction| allocator.instruction(instruction));
    allocator.spills.end
}

impl Allocator<'_> {
    fn instruction(&mut self, instruction: &Instruction) {
        self.banks.iter_mut().for_each(|bank| bank.locked = 0);
        for id in instruction.uses() {
            self.states[id.index()].next += 1;
            self.lock(id);
        }
        if let Some(mask) = instruction.masking.mask() {
            self.fetch(mask);
        }
        let inputs = &instruction.inputs[..];
        match instruction.form {
            Form::Plain { code, freedom, immediate } => {
                self.plain(instruction, code, freedom, immediate);
            }
            Form::Fused(families) => {
                let order = self.arrange(instruction);
                // Of 132, 213 and 231, the form that adds the input at this position.
                let addend = order.iter().position(|&input| input == 2).unwrap_or(0);
                let code = self.assembler.vector_type.code(families[[2, 0, 1][addend]]);
                self.overwriting(instruction, code, order, None);
            }
            Form::Logic(table) => {
                let order = self.arrange(instruction);
                let code = self.assembler.vector_type.code(opcode::LOGIC);
                self.overwriting(instruction, code, order, Some(reorder_truth(table, order)));
            }
            Form::Load(code, memory) => {
                let mut sources = self.sources(inputs, None);
                sources.push(Fetched::Memory(memory));
                self.finish(instruction, None, code, &sources, None);
            }
            Form::Store(code, memory) => {
                let mut sources = self.sources(inputs, None);
                let vector_type = self.assembler.vector_type;
                let is_short = matches!(memory, Memory::First(_))
                    || matches!(memory, Memory::Halves { .. }) && !vector_type.avx512;
                if is_short && let Fetched::Register(whole) = &mut sources[0] {
                    *whole = vector_type.first_block(*whole);
                }
                sources.insert(0, Fetched::Memory(memory));
                self.finish(instruction, None, code, &sources, None);
            }
            Form::LoadSomeHalves { operand, copy } => {
                if let Some(target) = self.define(instruction, None) {
                    halves::load(self.assembler, target, operand, copy);
                }
            }
            Form::StoreSomeHalves { operand, copy } => {
                let source = self.fetch_register(inputs[0]);
                halves::store(self.assembler, source, operand, copy);
                self.release(instruction);
            }
            Form::Put(Location::Register(number)) => {
                self.assembler.load(Class::Vector, number, self.location(inputs[0]));
                self.release(instruction);
            }
            Form::Put(Location::Memory(memory)) => {
                let number = self.fetch(inputs[0]);
                self.assembler.store(self.states[inputs[0].index()].class, memory, number);
                self.release(instruction);
            }
            Form::Active(copy) => {
                if let Some(target) = self.define(instruction, None) {
                    self.assembler.active(target, copy);
                }
            }
            Form::Rescue(rescuer, parameter) => {
                let [mask, argument] = [inputs[1], inputs[2]].map(|id| self.fetch_register(id));
                if let Some(value) = self.define(instruction, Some(inputs[0])) {
                    self.stubs.call(self.assembler, [value, mask, argument], rescuer, parameter);
                }
            }
        }
    }

    fn plain(&mut self, it: &Instruction, code: Code, freedom: Freedom, mut immediate: Option<u8>) {
        let mut inputs = it.inputs.clone();
        let from_memory = match freedom {
            Freedom::Registers => None,
            Freedom::Memory(position) => Some(position),
            Freedom::Commutes | Freedom::Compares => {
                if self.suits_memory(inputs[0]) > self.suits_memory(inputs[1]) {
                    inputs.swap(0, 1);
                    immediate = immediate.map(mirrored);
                }
                Some(1)
            }
        };
        let sources = self.sources(&inputs, from_memory);
        self.finish(it, it.masking.merge(), code, &sources, immediate);
    }

    /// For three inputs in any order: which to overwrite, which comes from a register, and which
    /// may come from memory.
    fn arrange(&self, instruction: &Instruction) -> [usize; 3] {
        let inputs = &instruction.inputs;
        let suits_overwriting = |&input: &usize| {
            let id = inputs[input];
            let merges = instruction.masking.merge() == Some(id);
            let absent = !self.is_held(id);
            (merges, self.can_overwrite(id), absent, self.suits_memory(id))
        };
        let first = (0..3).max_by_key(suits_overwriting).unwrap_or(0);
        let [second, third] = [(first + 1) % 3, (first + 2) % 3];
        match self.suits_memory(inputs[second]) > self.suits_memory(inputs[third]) {
            true => [first, third, second],
            false => [first, second, third],
        }
    }

    fn overwriting(&mut self, it: &Instruction, code: Code, order: [usize; 3], table: Option<u8>) {
        let [overwritten, second, third] = order.map(|input| it.inputs[input]);
        let sources = self.sources(&[second, third], Some(1));
        self.finish(it, Some(overwritten), code, &sources, table);
    }

    /// Fetches the inputs, but perhaps for the one that may stay in memory.
    fn sources(
        &mut self,
        inputs: &[VectorId],
        from_memory: Option<usize>,
    ) -> SmallVec<[Fetched; 3]> {
        let source = |(position, &id): (usize, &VectorId)| match self.location(id) {
            Location::Memory(memory)
                if from_memory == Some(position) && !self.worth_holding(id) =>
            {
                Fetched::Memory(memory)
            }
            _ => Fetched::Register(self.fetch_register(id)),
        };
        inputs.iter().enumerate().map(source).collect()
    }

    /// Encodes `code result, sources.., immediate`, with `overwritten` in the result beforehand.
    fn finish(
        &mut self,
        instruction: &Instruction,
        overwritten: Option<VectorId>,
        code: Code,
        sources: &[Fetched],
        immediate: Option<u8>,
    ) {
        let mask = instruction.masking.mask().map(|mask| self.fetch_register(mask));
        let mut arguments = SmallVec::<[Argument; 5]>::new();
        arguments.extend(self.define(instruction, overwritten).map(Argument::from));
        for &source in sources {
            arguments.push(match source {
                Fetched::Register(register) => register.into(),
                Fetched::Memory(memory) => self.assembler.address(memory).into(),
            });
        }
        arguments.extend(immediate.map(Argument::from));
        let mut encoded = build(code, &arguments);
        encoded.set_op_mask(mask.unwrap_or(Register::None));
        encoded.set_zeroing_masking(matches!(instruction.masking, Masking::Zero(_)));
        self.assembler.encode(encoded);
    }

    /// Gives the result its register, with a copy of `overwritten` in it, and releases the inputs.
    fn define(
        &mut self,
        instruction: &Instruction,
        overwritten: Option<VectorId>,
    ) -> Option<Register> {
        let Some(result) = instruction.result else {
            self.release(instruction);
            return None;
        };
        let State { class, register: pinned, .. } = self.states[result.index()];
        let number = if let Some(id) = overwritten {
            let in_place = self.states[id.index()].register.filter(|_| self.can_overwrite(id));
            let number = pinned.or(in_place).unwrap_or_else(|| self.vacate(class));
            self.assembler.load(class, number, self.location(id));
            self.release(instruction);
            number
        } else {
            // Inputs are read before the result is written, so any of their registers will do.
            self.banks[class as usize].locked = 0;
            instruction.uses().for_each(|id| self.release_register(id));
            let number = pinned.unwrap_or_else(|| self.vacate(class));
            self.release(instruction);
            number
        };
        if pinned.is_none() {
            self.hold(result, number);
            self.release_register(result);
        }
        Some(self.assembler.register(class, number))
    }

    /// Frees the registers and slots of the inputs that have had their last use.
    fn release(&mut self, instruction: &Instruction) {
        for id in instruction.uses() {
            self.release_register(id);
            let state = &mut self.states[id.index()];
            if let Some(Memory::Frame(slot)) = state.memory
                && state.next == state.end
                && self.spills.contains(&slot)
            {
                state.memory = None;
                self.vacant.push(slot);
            }
        }
    }

    fn release_register(&mut self, id: VectorId) {
        if self.can_overwrite(id) {
            let state = &mut self.states[id.index()];
            self.banks[state.class as usize].free |= state.register.take().map_or(0, |it| 1 << it);
        }
    }

    /// The number of a register that holds the value for this instruction.
    fn fetch(&mut self, id: VectorId) -> u8 {
        let State { class, register, .. } = self.states[id.index()];
        register.unwrap_or_else(|| {
            let number = self.vacate(class);
            self.assembler.load(class, number, self.location(id));
            self.hold(id, number);
            number
        })
    }

    fn fetch_register(&mut self, id: VectorId) -> Register {
        let number = self.fetch(id);
        self.assembler.register(self.states[id.index()].class, number)
    }

    /// The number of a free register, after a spill if there was none.
    fn vacate(&mut self, class: Class) -> u8 {
        if self.banks[class as usize].free == 0 {
            let victim = self.victim(class).expect("an instruction leaves a register unlocked");
            let Location::Register(number) = self.location(victim) else {
                unreachable!("it is held")
            };
            if self.states[victim.index()].memory.is_none() {
                let slot = Memory::Frame(self.slot());
                self.assembler.store(class, slot, number);
                self.states[victim.index()].memory = Some(slot);
            }
            self.states[victim.index()].register = None;
            self.banks[class as usize].free |= 1 << number;
        }
        self.banks[class as usize].free.trailing_zeros() as u8
    }

    /// The value in an unlocked register that is needed last.
    fn victim(&self, class: Class) -> Option<VectorId> {
        let bank = &self.banks[class as usize];
        let candidates = bank.all & !bank.free & !bank.locked;
        // With the number in the low bits, this is a plain maximum, which the compiler vectorises.
        let key = |(number, needed)| (needed << 5 | number) * (candidates >> number & 1);
        let last = (0..32_u32).zip(bank.needed).map(key).fold(0, u32::max);
        (candidates != 0).then(|| bank.owners[last as usize % 32])
    }

    /// Whether a value that could be read from memory should be loaded for the sake of later uses.
    fn worth_holding(&self, id: VectorId) -> bool {
        let State { class, memory, .. } = self.states[id.index()];
        let coming = self.coming(id);
        // A vector of an operand may straddle two cache lines, which doubles the cost of a load.
        let saved = if matches!(memory, Some(Memory::Vector { .. })) { 1 } else { 2 };
        let Some(&later) = coming.get(saved - 1) else { return false };
        if self.banks[class as usize].free.count_ones() > 1 {
            return true;
        }
        self.victim(class).is_some_and(|victim| {
            self.states[victim.index()].memory.is_some()
                && self.coming(victim).first().is_some_and(|&next| next > later)
        })
    }

    /// Greater for a value that is in memory, and greater still if it is not needed soon.
    fn suits_memory(&self, id: VectorId) -> u32 {
        if self.is_held(id) { 0 } else { self.coming(id).first().copied().unwrap_or(u32::MAX) }
    }

    fn slot(&mut self) -> u32 {
        self.vacant.pop().unwrap_or_else(|| {
            let slot = self.spills.end;
            self.spills.end += self.assembler.vector_type.bytes() as u32;
            slot
        })
    }

    fn hold(&mut self, id: VectorId, number: u8) {
        let state = &mut self.states[id.index()];
        state.register = Some(number);
        let bank = &mut self.banks[state.class as usize];
        bank.free &= !(1 << number);
        bank.owners[usize::from(number)] = id;
        self.lock(id);
    }

    /// Keeps a value in its register for this instruction, and notes when it is needed after that.
    fn lock(&mut self, id: VectorId) {
        if let State { class, register: Some(number), .. } = self.states[id.index()] {
            let needed = self.coming(id).first().copied().unwrap_or(0);
            let bank = &mut self.banks[class as usize];
            bank.locked |= 1 << number;
            bank.needed[usize::from(number)] = needed;
        }
    }

    fn location(&self, id: VectorId) -> Location {
        let State { register, memory, .. } = self.states[id.index()];
        let place = register.map(Location::Register).or(memory.map(Location::Memory));
        place.expect("a value is kept until its last use")
    }

    /// The positions of its uses after this instruction.
    fn coming(&self, id: VectorId) -> &[u32] {
        let State { next, end, .. } = self.states[id.index()];
        &self.uses[next as usize..end as usize]
    }

    fn is_held(&self, id: VectorId) -> bool {
        self.states[id.index()].register.is_some()
    }

    fn can_overwrite(&self, id: VectorId) -> bool {
        let state = &self.states[id.index()];
        state.register.is_some() && !state.pinned && state.next == state.end
    }
}

/// An input as the instruction will name it.
#[derive(Clone, Copy)]
enum Fetched {
    Register(Register),
    Memory(Memory),
}
