//! Machine instructions on values that have no register yet.

use iced_x86::Code;
use smallvec::SmallVec;

use super::opcodes::Family;
use crate::lanes::{Rescuer, VectorId};

/// Something that an instruction can address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// The number with these bits, in every lane.
    Constant(u64),
    /// These bytes, which steer a shuffle.
    Pattern(&'static [u8; 32]),
    /// This many bytes into the stack frame.
    Frame(u32),
    /// The vector of an operand's row that starts `copy` vectors past the current column.
    Vector { operand: u32, copy: u8 },
    /// As `Vector`, in a row whose elements have 16 bits.
    Halves { operand: u32, copy: u8 },
    /// The start of an operand's row.
    First(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Register(u8),
    Memory(Memory),
}

/// A kind of register. In AVX2, masks are vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Vector,
    Mask,
}

#[derive(Clone, Copy)]
pub struct ValueInfo {
    pub class: Class,
    /// Where it is to be found for the whole list, without anybody having to save it.
    pub home: Option<Location>,
}

/// The use of an AVX-512 mask register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Masking {
    None,
    /// The instruction has a meaning of its own for the mask: a blend, a comparison or a store.
    Plain(VectorId),
    /// The result is zero outside the mask.
    Zero(VectorId),
    /// The result is the second value outside the mask.
    Merge(VectorId, VectorId),
}

impl Masking {
    pub fn mask(self) -> Option<VectorId> {
        match self {
            Masking::None => None,
            Masking::Plain(mask) | Masking::Zero(mask) | Masking::Merge(mask, _) => Some(mask),
        }
    }

    pub fn merge(self) -> Option<VectorId> {
        if let Masking::Merge(_, value) = self { Some(value) } else { None }
    }
}

/// What may be done with the inputs of a [`Form::Plain`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freedom {
    /// All are in registers.
    Registers,
    /// The input at this position may be in memory.
    Memory(usize),
    /// Either of the two may be in memory, since they can be swapped.
    Commutes,
    /// The same, if the predicate in the immediate is mirrored.
    Compares,
}

#[derive(Clone, Copy)]
pub enum Form {
    /// `code result, inputs.., immediate`.
    Plain { code: Code, freedom: Freedom, immediate: Option<u8> },
    /// A multiply-add, which overwrites any one of its inputs.
    Fused(&'static [Family; 3]),
    /// The function of three inputs' bits with this truth table, which overwrites any one of them.
    Logic(u8),
    /// `code result, inputs.., memory`.
    Load(Code, Memory),
    /// `code memory, inputs..`.
    Store(Code, Memory),
    /// In AVX2, a partial vector of 16-bit elements, side by side in each block of 128 bits.
    LoadSomeHalves { operand: u32, copy: u8 },
    /// In AVX2, the same from the first block of the input.
    StoreSomeHalves { operand: u32, copy: u8 },
    /// Copies the input.
    Put(Location),
    /// The mask of the lanes inside the row, in the vector this many past the current column.
    Active(u8),
    /// The inputs are the usual value, which it overwrites, the mask and the argument.
    Rescue(Rescuer, u32),
}

pub struct Instruction {
    pub form: Form,
    pub inputs: SmallVec<[VectorId; 3]>,
    pub masking: Masking,
    pub result: Option<VectorId>,
}

impl Instruction {
    /// Every value that it needs.
    pub fn uses(&self) -> impl Iterator<Item = VectorId> {
        self.inputs.iter().copied().chain(self.masking.mask()).chain(self.masking.merge())
    }
}

/// The truth tables of the three inputs of [`Form::Logic`] themselves.
pub const TRUTH: [u8; 3] = [0xf0, 0xcc, 0xaa];

/// The truth table that gives the same result once input `order[i]` has been moved to position `i`.
pub fn reorder_truth(table: u8, order: [usize; 3]) -> u8 {
    (0..8).fold(0, |reordered, row| {
        let old_row: u8 = (0..3).map(|i| (TRUTH[i] >> row & 1) << (2 - order[i])).sum();
        reordered | (table >> old_row & 1) << row
    })
}

/// The predicate of a comparison with its operands swapped: `lt` becomes `gt`, and `eq` stays.
pub fn mirrored(predicate: u8) -> u8 {
    if matches!(predicate & 3, 1 | 2) { predicate ^ 0xf } else { predicate }
}

/// The predicate that holds just where this one does not.
pub fn opposite(predicate: u8) -> u8 {
    predicate ^ 4
}
