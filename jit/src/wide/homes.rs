//! Where constants and cells stay while the loops run.
//!
//! The registers that the main loop leaves over go to accumulators, and then to the constants and
//! hoisted values that it uses most. Other cells get a slot in the frame.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::instruction::{Memory, Place};
use super::opcodes::Format;
use crate::Registers;
use crate::lanes::Op;
use crate::nest::{Content, Nest, Step};

pub struct Homes {
    pub cells: Vec<Place>,
    /// The constants that have a register.
    pub constants: FxHashMap<u64, u8>,
    /// The registers that are left for the allocator: the first ones of each class.
    pub free: Registers,
    /// The bytes of the frame that are taken.
    pub frame: u32,
}

impl Homes {
    /// The first `reserved` bytes of the frame are left alone.
    pub fn new(nest: &Nest, format: Format, registers: Registers, reserved: u32) -> Homes {
        let block = &nest.stages[0].block;
        let mut uses = vec![0_u32; block.len()];
        block.iter().flat_map(|step| step.operands()).for_each(|lane| uses[lane.index()] += 1);

        let mut wanted = Vec::new();
        for (&step, uses) in block.iter().zip(uses) {
            match step {
                Step::Get(cell) => match nest.cells[cell.index()] {
                    Content::Accumulator => wanted.push((u32::MAX, step)),
                    Content::Mask if format.avx512 => {}
                    Content::Number | Content::Mask => wanted.push((uses, step)),
                },
                Step::Compute(Op::Constant(_)) => wanted.push((uses, step)),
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
        for (_, step) in wanted {
            free.vectors -= 1;
            if let Step::Get(cell) = step {
                pinned[cell.index()] = Some(Place::Register(free.vectors));
            } else if let Step::Compute(Op::Constant(bits)) = step {
                constants.insert(bits, free.vectors);
            }
        }

        let slot = format.bytes() as u32;
        let mut frame = reserved.next_multiple_of(slot);
        let mut new_slot = || {
            frame += slot;
            Place::Memory(Memory::Frame(frame - slot))
        };
        let cells = pinned.into_iter().map(|place| place.unwrap_or_else(&mut new_slot)).collect();
        Homes { cells, constants, free, frame }
    }

    pub fn constant(&self, bits: u64) -> Place {
        let pinned = self.constants.get(&bits).copied();
        pinned.map_or(Place::Memory(Memory::Constant(bits)), Place::Register)
    }
}
