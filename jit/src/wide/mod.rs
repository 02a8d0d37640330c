//! The wide back end: whole loop nests in AVX2 or AVX-512, which Cranelift cannot emit.
//!
//! [`select`] turns each list of a nest into instructions on any number of values, [`allocate`]
//! gives those values registers, and [`loops`] puts the loops around them.
//!
//! | register | holds |
//! | --- | --- |
//! | `rdi` | the table of operands |
//! | `rsi` | the rows that are left |
//! | `rdx` | the number of columns |
//! | `rcx` | the current column |
//! | `r11` | the constants, which stand before the code |
//! | `rbp` | the stack frame, if there is one |
//! | `rax` | anything, briefly |
//! | the rest | the current rows of the first operands |

mod allocate;
mod assembler;
mod halves;
mod homes;
mod instruction;
mod loops;
mod opcodes;
mod select;
mod stubs;

use crate::lanes::Body;
use crate::nest::{Machine, Nest};
use crate::rescue::{self, Rescuers};
use crate::{Code, Error, Registers, Width};

/// The caller has checked that the CPU has this width.
pub fn compile(body: &Body, width: Width, limit: Registers) -> Result<Code, Error> {
    let vector_type = opcodes::VectorType { avx512: width == Width::Bits512, float: body.float };
    let fewest = Registers::FEWEST;
    let registers = Registers {
        vectors: limit.vectors.clamp(fewest.vectors, vector_type.vectors()),
        masks: limit.masks.clamp(fewest.masks, 7),
        pointers: limit.pointers,
    };
    let machine = Machine {
        bytes: width.bytes(),
        registers: vector_type.vectors().into(),
        masks: vector_type.avx512,
        spill_cost: 0.09,
        budget: 2400,
    };
    let nest = Nest::new(body, machine);
    let rescuers = Rescuers::of(&nest);
    let image = loops::image(&nest, &rescuers, vector_type, registers)?;
    Code::new(image, rescuers.table(rescue::server(body.float)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Float, Layout, Sink};
    use crate::lanes::{Op, VectorId};

    /// It runs nothing, so it needs no such CPU.
    #[test]
    fn avx512_masks_the_last_vector_of_a_row_of_bf16() {
        let (ops, writes) = (vec![Op::Read(0)], vec![(VectorId(0), Sink::Brain)]);
        let body = Body { float: Float::F32, reads: vec![Layout::Brain], ops, writes };
        let listing = compile(&body, Width::Bits512, Registers::ALL).unwrap().disassemble();
        for masked in ["vpmovzxwd zmm0{k1}{z}, [r8+rcx*2]", "vpmovdw [r9+rcx*2]{k1}, zmm0"] {
            assert!(listing.contains(masked), "{listing}");
        }
    }
}
