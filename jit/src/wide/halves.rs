//! Vectors of 16-bit elements in AVX2. It has no masked move for them, so a partial one goes by lanes.

use iced_x86::{Code, Register};

use super::assembler::{Assembler, COLUMN, COLUMNS, EffectiveAddress, at, emit};
use super::instruction::Memory;

const LANES: u8 = 8;

/// The byte of a pattern that gives zero.
const Z: u8 = 0x80;

/// From eight halves in each block to the upper halves of the lanes: one operation, where widening and
/// shifting take up to three.
#[rustfmt::skip]
pub const SPREAD: [u8; 32] = [
    Z, Z, 0, 1, Z, Z, 2, 3, Z, Z, 4, 5, Z, Z, 6, 7,
    Z, Z, 8, 9, Z, Z, 10, 11, Z, Z, 12, 13, Z, Z, 14, 15,
];

/// From the upper halves of the lanes to the first pair of words of each block.
#[rustfmt::skip]
pub const PACK: [u8; 32] = [
    2, 3, 6, 7, 10, 11, 14, 15, Z, Z, Z, Z, Z, Z, Z, Z,
    2, 3, 6, 7, 10, 11, 14, 15, Z, Z, Z, Z, Z, Z, Z, Z,
];

pub fn load(assembler: &mut Assembler, target: Register, operand: u32, copy: u8) {
    let halves = assembler.vector_type.first_block(target);
    emit!(assembler, Code::VEX_Vpxor_xmm_xmm_xmmm128, halves, halves, halves);
    for_each_inside(assembler, operand, copy, |assembler, element, lane| {
        emit!(assembler, Code::VEX_Vpinsrw_xmm_xmm_r32m16_imm8, halves, halves, element, lane)
    });
    emit!(assembler, Code::VEX_Vinserti128_ymm_ymm_xmmm128_imm8, target, target, halves, 1_u8);
}

pub fn store(assembler: &mut Assembler, source: Register, operand: u32, copy: u8) {
    let halves = assembler.vector_type.first_block(source);
    for_each_inside(assembler, operand, copy, |assembler, element, lane| {
        emit!(assembler, Code::VEX_Vpextrw_r32m16_xmm_imm8, element, halves, lane)
    });
}

/// Encodes `action` for each lane, with a jump past the rest at the first that lies outside the row.
fn for_each_inside(
    assembler: &mut Assembler,
    operand: u32,
    copy: u8,
    action: impl Fn(&mut Assembler, EffectiveAddress, u8),
) {
    let done = assembler.label();
    for lane in 0..LANES {
        let column = assembler.scratch();
        emit!(assembler, Code::Lea_r64_m, column, at(COLUMN, i32::from(copy * LANES + lane)));
        emit!(assembler, Code::Cmp_r64_rm64, column, COLUMNS);
        assembler.jump(Code::Jae_rel32_64, done);
        let element = assembler.address(Memory::Halves { operand, copy }).plus(2 * i32::from(lane));
        action(assembler, element, lane);
    }
    assembler.bind(done);
}
