//! Where constants and cells stay while the loops run.
//!
//! The registers that the main loop leaves over go to accumulators, and then to the constants and
//! hoisted values that it uses most. Other cells get a slot in the frame.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::instruction::{Location, Memory};
use super::opcodes::VectorType;
use crate::Registers;
use crate::lanes::Op;
use crate::nest::{Content, Nest, Statement};

pub struct Homes {
    pub cells: Vec<Location>,
    /// The constants that have a register.
    pub constants: FxHashMap<u64, u8>,
    /// The registers that are left for the allocator: the first ones of each class.
    pub free: Registers,
    /// The bytes of the frame that are taken.
    pub frame: u32,
}

impl Homes {
    /// The first `reserved` bytes of the frame are left alone.
    pub fn new(nest: &Nest, vector_type: VectorType, registers: Registers, reserved: u32) -> Homes {
        let statements = &nest.column_loops[0].statements;
        let mut uses = vec![0_u32; statements.len()];
        statements
            .iter()
            .flat_map(|statement| statement.operands())
            .for_each(|id| uses[id.index()] += 1);

        let mut wanted = Vec::new();
        for (&statement, uses) in statements.iter().zip(uses) {
            match statement {
                Statement::Get(cell) => match nest.cells[cell.index()] {
                    Content::Accumulator => wanted.push((u32::MAX, statement)),
                    Content::Mask if vector_type.avx512 => {}
                    Content::Number | Content::Mask => wanted.push((uses, statement)),
                },
                Statement::Compute(Op::Constant(_)) => wanted.push((uses, statement)),
                _ => {}
            }
        }
        wanted.sort_by_key(|&(uses, _)| Reverse(uses));

        let total = usize::from(registers.vectors);
        let accumulators = nest.cells.iter().filter(|&&cell| cell == Content::Accumulator).count();
        let spare = total.saturating_sub(nest.pressure + 2).max(accumulators.min(total / 4));
        wanted.truncate(spare.min(total - usize::from(Registers::FEWEST.vectors)));

        let mut free = registers;
        let mut pinned = vec![None; nest.cells.len()];
        let mut constants = FxHashMap::default();
        for (_, statement) in wanted {
            free.vectors -= 1;
            if let Statement::Get(cell) = statement {
                pinned[cell.index()] = Some(Location::Register(free.vectors));
            } else if let Statement::Compute(Op::Constant(bits)) = statement {
                constants.insert(bits, free.vectors);
            }
        }

        let slot = vector_type.bytes() as u32;
        let mut frame = reserved.next_multiple_of(slot);
        let mut new_slot = || {
            frame += slot;
            Location::Memory(Memory::Frame(frame - slot))
        };
        let cells = pinned.into_iter().map(|place| place.unwrap_or_else(&mut new_slot)).collect();
        Homes { cells, constants, free, frame }
    }

    pub fn constant(&self, bits: u64) -> Location {
        let pinned = self.constants.get(&bits).copied();
        pinned.map_or(Location::Memory(Memory::Constant(bits)), Location::Register)
    }
}
