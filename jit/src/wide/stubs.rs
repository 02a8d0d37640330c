//! The slow path of a rescue, kept out of the loops.
//!
//! The frame starts with a [`Mending`], followed by the address of the table of rescuers. Each
//! rescue has a stub that fills in the mending; one routine saves every register and serves it.

use std::mem::offset_of;

use iced_x86::{Code, Register};

use super::assembler::{Assembler, EffectiveAddress, Label, at, emit};
use super::instruction::Memory;
use super::opcodes as opcode;
use crate::lanes::Rescuer;
use crate::rescue::{Mending, Rescuers};

/// Where in the frame the address of the table lies.
pub const TABLE_SLOT: Memory = Memory::Frame(size_of::<Mending>() as u32);
/// The bytes at the start of the frame that rescues need.
pub const RESERVED: u32 = size_of::<Mending>() as u32 + 8;

struct Stub {
    start: Label,
    back: Label,
    /// The value, the mask and the argument.
    registers: [Register; 3],
    rescuer: Rescuer,
    parameter: u32,
}

/// The stubs that have been jumped to, and are yet to be written.
#[derive(Default)]
pub struct Stubs(Vec<Stub>);

impl Stubs {
    /// Mends the first of `registers` where the second, a mask, holds. The third is the argument.
    pub fn call(
        &mut self,
        assembler: &mut Assembler,
        registers: [Register; 3],
        rescuer: Rescuer,
        parameter: u32,
    ) {
        let start = assembler.label();
        let back = assembler.label();
        let mask = registers[1];
        emit!(assembler, assembler.vector_type.code(opcode::MASK_TEST), mask, mask);
        assembler.jump(Code::Jne_rel32_64, start);
        assembler.bind(back);
        self.0.push(Stub { start, back, registers, rescuer, parameter });
    }

    pub fn encode(self, assembler: &mut Assembler, rescuers: &Rescuers) {
        if self.0.is_empty() {
            return;
        }
        let vector_type = assembler.vector_type;
        let serve = assembler.label();
        for Stub { start, back, registers: [value, mask, argument], rescuer, parameter } in self.0 {
            let [values, arguments, function, lanes, parameter_field] = [
                offset_of!(Mending, values),
                offset_of!(Mending, arguments),
                offset_of!(Mending, function),
                offset_of!(Mending, lanes),
                offset_of!(Mending, parameter),
            ]
            .map(|offset| assembler.address(Memory::Frame(offset as u32)));
            assembler.bind(start);
            emit!(assembler, vector_type.code(opcode::STORE), values, value);
            emit!(assembler, vector_type.code(opcode::STORE), arguments, argument);
            emit!(assembler, vector_type.code(opcode::MASK_BITS), Register::EAX, mask);
            emit!(assembler, Code::Mov_rm32_r32, lanes, Register::EAX);
            emit!(assembler, Code::Mov_rm32_imm32, parameter_field, parameter);
            let entry = table_entry(assembler, rescuers.offset(rescuer));
            emit!(assembler, Code::Mov_r64_rm64, Register::RAX, entry);
            emit!(assembler, Code::Mov_rm64_r64, function, Register::RAX);
            assembler.jump(Code::Call_rel32_64, serve);
            emit!(assembler, vector_type.code(opcode::LOAD), value, values);
            assembler.jump(Code::Jmp_rel32_64, back);
        }
        assembler.bind(serve);
        serve_request(assembler);
    }
}

fn table_entry(assembler: &mut Assembler, offset: i32) -> EffectiveAddress {
    let table = assembler.scratch();
    emit!(assembler, Code::Mov_r64_rm64, table, assembler.address(TABLE_SLOT));
    at(table, offset)
}

fn serve_request(assembler: &mut Assembler) {
    use Register::{K0, R8, R9, R10, R11, RBX, RCX, RDI, RDX, RSI, RSP};
    let vector_type = assembler.vector_type;
    let general = [RBX, RCX, RDX, RSI, RDI, R8, R9, R10, R11];
    let vector_codes = (vector_type.code(opcode::STORE), vector_type.code(opcode::LOAD));
    let mask_codes = (Code::VEX_Kmovw_m16_kr, Code::VEX_Kmovw_kr_km16);
    let vectors =
        (0..vector_type.vectors()).map(|number| (vector_type.vector(number), vector_codes));
    let masks =
        (1..if vector_type.avx512 { 8 } else { 1 }).map(|number: u32| (K0 + number, mask_codes));
    let saved: Vec<_> = vectors.chain(masks).zip((0..).step_by(64)).collect();

    general.iter().for_each(|&register| emit!(assembler, Code::Push_r64, register));
    emit!(assembler, Code::Mov_r64_rm64, RBX, RSP);
    // Less than a page, so it needs no probe.
    emit!(assembler, Code::Sub_rm64_imm32, RSP, 64 * saved.len() as i32);
    emit!(assembler, Code::And_rm64_imm32, RSP, -64);
    for &((register, (store, _)), offset) in &saved {
        emit!(assembler, store, at(RSP, offset), register);
    }
    emit!(assembler, Code::VEX_Vzeroupper);
    emit!(assembler, Code::Lea_r64_m, RDI, assembler.address(Memory::Frame(0)));
    emit!(assembler, Code::Call_rm64, table_entry(assembler, 0));
    for &((register, (_, load)), offset) in &saved {
        emit!(assembler, load, register, at(RSP, offset));
    }
    emit!(assembler, Code::Mov_r64_rm64, RSP, RBX);
    general.iter().rev().for_each(|&register| emit!(assembler, Code::Pop_r64, register));
    emit!(assembler, Code::Retnq);
}
