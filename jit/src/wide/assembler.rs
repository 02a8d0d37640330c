//! Encodes instructions, and knows the address of everything that they can reach.

use iced_x86::{Code, Encoder, Instruction, OpKind, Register};
use rustc_hash::FxHashMap;

use super::instruction::{Class, Location, Memory};
use super::opcodes::{self as opcode, VectorType};
use crate::{Error, Operand};

pub const TABLE: Register = Register::RDI;
pub const ROWS: Register = Register::RSI;
pub const COLUMNS: Register = Register::RDX;
pub const COLUMN: Register = Register::RCX;
pub const POOL: Register = Register::R11;
pub const FRAME: Register = Register::RBP;
pub const SCRATCH: Register = Register::RAX;

/// The pool starts with the masks of partial vectors, and these bytes of them are zero.
const POOL_ZERO: i32 = 56;

/// `[base + index * scale + offset]`.
#[derive(Clone, Copy)]
pub struct EffectiveAddress {
    base: Register,
    index: Register,
    scale: u32,
    offset: i32,
    broadcast: bool,
}

pub fn at(base: Register, offset: i32) -> EffectiveAddress {
    EffectiveAddress { base, index: Register::None, scale: 1, offset, broadcast: false }
}

impl EffectiveAddress {
    pub fn plus(self, bytes: i32) -> EffectiveAddress {
        EffectiveAddress { offset: self.offset + bytes, ..self }
    }
}

#[derive(Clone, Copy)]
pub enum Argument {
    Register(Register),
    Memory(EffectiveAddress),
    Immediate(OpKind, u64),
}

impl From<Register> for Argument {
    fn from(register: Register) -> Self {
        Argument::Register(register)
    }
}

impl From<EffectiveAddress> for Argument {
    fn from(address: EffectiveAddress) -> Self {
        Argument::Memory(address)
    }
}

impl From<u8> for Argument {
    fn from(byte: u8) -> Self {
        Argument::Immediate(OpKind::Immediate8, byte.into())
    }
}

impl From<u32> for Argument {
    fn from(word: u32) -> Self {
        Argument::Immediate(OpKind::Immediate32, word.into())
    }
}

/// The immediate of a 64-bit instruction.
impl From<i32> for Argument {
    fn from(word: i32) -> Self {
        Argument::Immediate(OpKind::Immediate32to64, i64::from(word) as u64)
    }
}

/// `emit!(assembler, code, arguments..)` encodes one instruction.
macro_rules! emit {
    ($assembler:expr, $code:expr $(, $argument:expr)*) => {{
        let code = $code;
        let arguments = [$($argument.into()),*];
        $assembler.encode($crate::wide::assembler::build(code, &arguments))
    }};
}
pub(super) use emit;

pub fn build(code: Code, arguments: &[Argument]) -> Instruction {
    // Not `Instruction::with`, which asserts in debug builds that the code has no operands.
    let mut instruction = Instruction::new();
    instruction.set_code(code);
    for (position, &argument) in (0..).zip(arguments) {
        match argument {
            Argument::Register(register) => instruction.set_op_register(position, register),
            Argument::Memory(address) => {
                instruction.set_op_kind(position, OpKind::Memory);
                instruction.set_memory_base(address.base);
                instruction.set_memory_index(address.index);
                instruction.set_memory_index_scale(address.scale);
                instruction.set_memory_displacement64(i64::from(address.offset) as u64);
                // The encoder widens a one-byte displacement that does not fit.
                instruction.set_memory_displ_size(u32::from(address.offset != 0));
                instruction.set_is_broadcast(address.broadcast);
            }
            Argument::Immediate(kind, value) => {
                instruction.set_op_kind(position, kind);
                instruction.set_immediate_u64(position, value);
            }
        }
    }
    instruction
}

/// A place in the code, which may be jumped to before it is bound.
#[derive(Clone, Copy)]
pub struct Label(usize);

pub struct Assembler {
    pub vector_type: VectorType,
    encoder: Encoder,
    length: usize,
    /// The first refusal of the encoder, which `finish` reports.
    error: Option<Error>,
    labels: Vec<usize>,
    /// The end of each jump, and its target.
    jumps: Vec<(usize, Label)>,
    pub pool: Vec<u8>,
    constants: FxHashMap<u64, i32>,
    patterns: FxHashMap<&'static [u8; 32], i32>,
    /// The operands whose rows have a register.
    pub pointers: FxHashMap<u32, Register>,
    /// The operand whose row the scratch register points to.
    fetched: Option<u32>,
}

impl Assembler {
    pub fn new(vector_type: VectorType) -> Assembler {
        // By the number of missing lanes: a mask each for AVX-512, and a sliding window for AVX2.
        let lanes = vector_type.bytes() / vector_type.float.bytes();
        let mask = |missing: usize| (u16::MAX >> (16 - lanes + missing)).to_le_bytes();
        let mut pool: Vec<u8> =
            if vector_type.avx512 { (0..lanes).flat_map(mask).collect() } else { vec![0xff; 32] };
        pool.resize(64, 0);
        Assembler {
            vector_type,
            encoder: Encoder::new(64),
            length: 0,
            error: None,
            labels: Vec::new(),
            jumps: Vec::new(),
            pool,
            constants: FxHashMap::default(),
            patterns: FxHashMap::default(),
            pointers: FxHashMap::default(),
            fetched: None,
        }
    }

    pub fn encode(&mut self, instruction: Instruction) {
        match self.encoder.encode(&instruction, self.length as u64) {
            Ok(length) => self.length += length,
            Err(cause) => {
                let cause = || Error::Generator(format!("{:?}: {cause}", instruction.code()));
                self.error.get_or_insert_with(cause);
            }
        }
    }

    /// Takes the code so far, in which every label must be bound, and starts afresh.
    pub fn finish(&mut self) -> Result<Vec<u8>, Error> {
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        let mut bytes = self.encoder.take_buffer();
        for (end, label) in self.jumps.drain(..) {
            let distance = self.labels[label.0] as i32 - end as i32;
            bytes[end - 4..end].copy_from_slice(&distance.to_le_bytes());
        }
        self.length = 0;
        Ok(bytes)
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0] = self.length;
        self.fetched = None;
    }

    /// A jump or call with a 32-bit distance.
    pub fn jump(&mut self, code: Code, target: Label) {
        let mut instruction = build(code, &[]);
        instruction.set_op0_kind(OpKind::NearBranch64);
        self.encode(instruction);
        self.jumps.push((self.length, target));
    }

    /// The scratch register, for the caller to overwrite.
    pub fn scratch(&mut self) -> Register {
        self.fetched = None;
        SCRATCH
    }

    /// How far `POOL` points into the pool, so that negative one-byte displacements are used too.
    pub fn pool_bias(&self) -> i32 {
        128 * if self.vector_type.avx512 { self.vector_type.float.bytes() as i32 } else { 1 }
    }

    /// How far `FRAME` points into the frame, for the same reason.
    pub fn frame_bias(&self) -> i32 {
        128 * if self.vector_type.avx512 { 64 } else { 1 }
    }

    /// Points `POOL` at a pool that ends where this piece of code starts.
    pub fn find_pool(&mut self) {
        let start = at(Register::RIP, self.pool_bias() - self.pool.len() as i32);
        emit!(self, Code::Lea_r64_m, POOL, start);
    }

    /// An address, good until the next one is asked for. It may take an instruction to form.
    pub fn address(&mut self, memory: Memory) -> EffectiveAddress {
        let vector_type = self.vector_type;
        match memory {
            Memory::Constant(bits) => {
                let offset = *self.constants.entry(bits).or_insert_with(|| {
                    let element = &bits.to_le_bytes()[..vector_type.float.bytes()];
                    let size = if vector_type.avx512 { element.len() } else { vector_type.bytes() };
                    self.pool.extend(element.iter().cycle().take(size));
                    (self.pool.len() - size) as i32
                });
                EffectiveAddress {
                    broadcast: vector_type.avx512,
                    ..at(POOL, offset - self.pool_bias())
                }
            }
            Memory::Pattern(bytes) => {
                let offset = *self.patterns.entry(bytes).or_insert_with(|| {
                    self.pool.extend(bytes);
                    (self.pool.len() - bytes.len()) as i32
                });
                at(POOL, offset - self.pool_bias())
            }
            Memory::Frame(offset) => at(FRAME, offset as i32 - self.frame_bias()),
            Memory::Vector { operand, copy } => {
                let start = at(self.row(operand), i32::from(copy) * vector_type.bytes() as i32);
                EffectiveAddress { index: COLUMN, scale: vector_type.float.bytes() as u32, ..start }
            }
            Memory::Halves { operand, copy } => {
                let start = at(self.row(operand), i32::from(copy) * vector_type.bytes() as i32 / 2);
                EffectiveAddress { index: COLUMN, scale: 2, ..start }
            }
            Memory::First(operand) => at(self.row(operand), 0),
        }
    }

    fn row(&mut self, operand: u32) -> Register {
        if let Some(&register) = self.pointers.get(&operand) {
            return register;
        }
        if self.fetched.replace(operand) != Some(operand) {
            emit!(self, Code::Mov_r64_rm64, SCRATCH, at(TABLE, Operand::offsets(operand).0));
        }
        SCRATCH
    }

    /// `k0` cannot mask, so mask registers are numbered from `k1`.
    pub fn register(&self, class: Class, number: u8) -> Register {
        match class {
            Class::Vector => self.vector_type.vector(number),
            Class::Mask => Register::K1 + u32::from(number),
        }
    }

    /// Copies a value into a register.
    pub fn load(&mut self, class: Class, number: u8, source: Location) {
        let vector_type = self.vector_type;
        let target = self.register(class, number);
        let code = |vector| match class {
            Class::Vector => vector_type.code(vector),
            Class::Mask => Code::VEX_Kmovw_kr_km16,
        };
        match source {
            Location::Register(source) if source == number => {}
            Location::Register(source) => {
                emit!(self, code(opcode::COPY), target, self.register(class, source));
            }
            Location::Memory(Memory::Constant(0)) => {
                emit!(self, code(opcode::XOR), target, target, target);
            }
            Location::Memory(memory) => {
                let address = self.address(memory);
                let family = if address.broadcast { opcode::BROADCAST } else { opcode::LOAD };
                emit!(self, code(family), target, EffectiveAddress { broadcast: false, ..address });
            }
        }
    }

    pub fn store(&mut self, class: Class, target: Memory, number: u8) {
        let code = match class {
            Class::Vector => self.vector_type.code(opcode::STORE),
            Class::Mask => Code::VEX_Kmovw_m16_kr,
        };
        emit!(self, code, self.address(target), self.register(class, number));
    }

    /// Asks for the cache line this many bytes past `memory`. That never faults, wherever it lies.
    pub fn prefetch(&mut self, memory: Memory, bytes: i32) {
        emit!(self, Code::Prefetcht0_m8, self.address(memory).plus(bytes));
    }

    /// The mask of the lanes inside the row, in the vector `copy` past the current column.
    pub fn active(&mut self, target: Register, copy: u8) {
        let VectorType { avx512, float } = self.vector_type;
        let lanes = (self.vector_type.bytes() / float.bytes()) as i32;
        let missing = self.scratch();
        let masks = at(POOL, -self.pool_bias());
        emit!(self, Code::Lea_r64_m, missing, at(COLUMN, lanes * (i32::from(copy) + 1)));
        emit!(self, Code::Sub_r64_rm64, missing, COLUMNS);
        emit!(self, Code::Cmovb_r64_rm64, missing, at(POOL, masks.offset + POOL_ZERO));
        let (code, scale) = match avx512 {
            true => (Code::VEX_Kmovw_kr_km16, 2),
            false => (self.vector_type.code(opcode::LOAD), float.bytes() as u32),
        };
        emit!(self, code, target, EffectiveAddress { index: missing, scale, ..masks });
    }
}
