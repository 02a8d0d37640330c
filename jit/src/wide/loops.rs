//! The function around the statements: its frame, and the loops over rows and columns.

use iced_x86::{Code, Register};

use super::assembler::{Assembler, COLUMN, COLUMNS, FRAME, Label, ROWS, TABLE, at, emit};
use super::homes::Homes;
use super::instruction::{Class, Location, Memory};
use super::opcodes::VectorType;
use super::stubs::{self, Stubs};
use super::{allocate, select};
use crate::limits::FRAME_LIMIT;
use crate::nest::{Nest, Statement, Turn};
use crate::pages::Image;
use crate::rescue::Rescuers;
use crate::{Error, Operand, Registers};

/// The registers for pointers. Those after the first `VOLATILE` belong to the caller.
const POINTERS: [Register; 8] = {
    use Register::*;
    [R8, R9, R10, RBX, R14, R15, R12, R13]
};
const VOLATILE: usize = 3;
const PAGE: i32 = 4096;
const CACHE_LINE: usize = 64;
/// Tuned, in bytes. The CPU's own prefetching falls behind in a long loop body, and at each new page.
const PREFETCH_DISTANCE: i32 = 3072;

#[derive(Clone, Copy)]
enum Room {
    Enough,
    Lacking,
}

struct Routine<'a> {
    nest: &'a Nest,
    assembler: Assembler,
    homes: Homes,
    stubs: Stubs,
    /// The operands that the code touches. The first `held` have their pointers in registers.
    operands: Vec<u32>,
    held: usize,
    /// The bytes of frame that the statements so far need.
    frame: u32,
}

pub fn image(
    nest: &Nest,
    rescuers: &Rescuers,
    vector_type: VectorType,
    registers: Registers,
) -> Result<Image, Error> {
    let (moving, fixed) = nest.operands();
    let operands = [moving, fixed].concat();
    let held = operands.len().min(POINTERS.len()).min(registers.pointers.into());
    let mut assembler = Assembler::new(vector_type);
    assembler.pointers.extend(operands.iter().copied().zip(POINTERS).take(held));
    let reserved = if rescuers.is_empty() { 0 } else { stubs::RESERVED };
    let homes = Homes::new(nest, vector_type, registers, reserved);
    let stubs = Stubs::default();
    let frame = homes.frame;
    let mut function = Routine { nest, assembler, homes, stubs, operands, held, frame };

    if !rescuers.is_empty() {
        let assembler = &mut function.assembler;
        emit!(assembler, Code::Mov_rm64_r64, assembler.address(stubs::TABLE_SLOT), Register::RCX);
    }
    function.fill_registers();
    function.at_first_column(&nest.start);
    function.rows();
    function.at_first_column(&nest.end);
    if function.frame as usize > FRAME_LIMIT {
        return Err(Error::Frame(function.frame as usize));
    }
    function.epilogue();
    std::mem::take(&mut function.stubs).encode(&mut function.assembler, rescuers);
    let body = function.assembler.finish()?;

    // Only now are the sizes of the frame and the pool known.
    let start = function.assembler.pool.len().next_multiple_of(64);
    function.assembler.pool.resize(start, 0);
    function.prologue();
    let prologue = function.assembler.finish()?;
    let bytes = [function.assembler.pool, prologue, body].concat();
    Ok(Image { instructions: start..bytes.len(), bytes, relocations: Vec::new() })
}

impl Routine<'_> {
    /// The caller's registers that the code uses, and the bytes of stack that it takes after them.
    fn stack(&self) -> (Vec<Register>, i32) {
        let pointers = POINTERS.into_iter().take(self.held).skip(VOLATILE);
        match self.frame {
            0 => (pointers.collect(), 0),
            // With room to align it.
            frame => (pointers.chain([FRAME]).collect(), frame as i32 + 64),
        }
    }

    fn prologue(&mut self) {
        let (saved, size) = self.stack();
        let assembler = &mut self.assembler;
        let stack = Register::RSP;
        assembler.find_pool();
        saved.into_iter().for_each(|register| emit!(assembler, Code::Push_r64, register));
        if size == 0 {
            return;
        }
        // Touch each page in turn, so that a guard page is hit rather than jumped over.
        for _ in 0..size / PAGE {
            emit!(assembler, Code::Sub_rm64_imm32, stack, PAGE);
            emit!(assembler, Code::Mov_rm32_r32, at(stack, 0), Register::EAX);
        }
        emit!(assembler, Code::Sub_rm64_imm32, stack, size % PAGE);
        emit!(assembler, Code::Lea_r64_m, FRAME, at(stack, 63 + assembler.frame_bias()));
        emit!(assembler, Code::And_rm64_imm32, FRAME, -64);
    }

    fn epilogue(&mut self) {
        let (saved, size) = self.stack();
        let assembler = &mut self.assembler;
        if self.nest.column_loops[0]
            .statements
            .iter()
            .any(|it| matches!(it, Statement::Store { stream: true, .. }))
        {
            emit!(assembler, Code::Sfence);
        }
        if size > 0 {
            emit!(assembler, Code::Add_rm64_imm32, Register::RSP, size);
        }
        saved.into_iter().rev().for_each(|register| emit!(assembler, Code::Pop_r64, register));
        emit!(assembler, Code::VEX_Vzeroupper);
        emit!(assembler, Code::Retnq);
    }

    fn fill_registers(&mut self) {
        let assembler = &mut self.assembler;
        for (&operand, register) in self.operands[..self.held].iter().zip(POINTERS) {
            emit!(assembler, Code::Mov_r64_rm64, register, at(TABLE, Operand::offsets(operand).0));
        }
        for (&bits, &number) in &self.homes.constants {
            assembler.load(Class::Vector, number, Location::Memory(Memory::Constant(bits)));
        }
    }

    fn at_first_column(&mut self, statements: &[Statement]) {
        if !statements.is_empty() {
            emit!(self.assembler, Code::Xor_r32_rm32, Register::ECX, Register::ECX);
            self.statements(statements);
        }
    }

    fn rows(&mut self) {
        let [row, row_end, done] = [(); 3].map(|()| self.assembler.label());
        self.assembler.bind(row);
        self.statements(&self.nest.row_start);
        emit!(self.assembler, Code::Xor_r32_rm32, Register::ECX, Register::ECX);
        let column_loops = &self.nest.column_loops;
        let last_turn = self.assembler.label();
        if column_loops.len() > 2 {
            // A row shorter than a vector would have to jump over each loop in turn.
            self.jump_if(Room::Lacking, Turn::whole(1), last_turn);
        }
        for (position, column_loop) in column_loops.iter().enumerate() {
            let is_last = position + 1 == column_loops.len();
            let top = if is_last { last_turn } else { self.assembler.label() };
            let after = self.assembler.label();
            // No loop is reached with nothing left of the row.
            if column_loop.turn.least(self.nest.lanes) > 1 {
                self.jump_if(Room::Lacking, column_loop.turn, after);
            }
            self.assembler.bind(top);
            self.prefetch(&column_loop.statements);
            self.statements(&column_loop.statements);
            let columns = column_loop.turn.columns(self.nest.lanes) as i32;
            emit!(self.assembler, Code::Add_rm64_imm32, COLUMN, columns);
            self.jump_if(Room::Enough, column_loop.turn, top);
            if !is_last {
                self.jump_if(Room::Lacking, Turn::partial(1), row_end);
            }
            self.assembler.bind(after);
        }
        self.assembler.bind(row_end);
        self.statements(&self.nest.row_end);
        emit!(self.assembler, Code::Dec_rm64, ROWS);
        self.assembler.jump(Code::Je_rel32_64, done);
        self.next_row();
        self.assembler.jump(Code::Jmp_rel32_64, row);
        self.assembler.bind(done);
    }

    /// Asks ahead for each cache line of a stream that a turn loads.
    fn prefetch(&mut self, statements: &[Statement]) {
        for statement in statements {
            let Statement::Load(access) = *statement else { continue };
            let bytes = self.assembler.vector_type.bytes() / if access.is_half { 2 } else { 1 };
            if self.nest.prefetched.contains(&access.operand)
                && (usize::from(access.copy) * bytes).is_multiple_of(CACHE_LINE)
            {
                self.assembler.prefetch(select::memory(access), PREFETCH_DISTANCE);
            }
        }
    }

    /// Jumps if the rest of the row has this `room` for a turn.
    fn jump_if(&mut self, room: Room, turn: Turn, target: Label) {
        let assembler = &mut self.assembler;
        let mut last = COLUMN;
        if let ahead @ 1.. = turn.least(self.nest.lanes) as i32 - 1 {
            last = assembler.scratch();
            emit!(assembler, Code::Lea_r64_m, last, at(COLUMN, ahead));
        }
        emit!(assembler, Code::Cmp_r64_rm64, last, COLUMNS);
        let jump = match room {
            Room::Enough => Code::Jb_rel32_64,
            Room::Lacking => Code::Jae_rel32_64,
        };
        assembler.jump(jump, target);
    }

    fn next_row(&mut self) {
        let assembler = &mut self.assembler;
        for &operand in &self.operands {
            let (pointer, stride) = Operand::offsets(operand);
            if let Some(&register) = assembler.pointers.get(&operand) {
                emit!(assembler, Code::Add_r64_rm64, register, at(TABLE, stride));
            } else {
                let scratch = assembler.scratch();
                emit!(assembler, Code::Mov_r64_rm64, scratch, at(TABLE, stride));
                emit!(assembler, Code::Add_rm64_r64, at(TABLE, pointer), scratch);
            }
        }
    }

    fn statements(&mut self, statements: &[Statement]) {
        let selected =
            select::select(self.nest, statements, &self.homes, self.assembler.vector_type);
        let frame = allocate::encode(&selected, &self.homes, &mut self.assembler, &mut self.stubs);
        self.frame = self.frame.max(frame);
    }
}
