//! A kernel on its way into Cranelift's IR.

use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value, types};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FunctionBuilder, Variable};
use rustc_hash::FxHashMap;

use super::homes::{Home, Placement};
use crate::Operand;
use crate::ir::Float;
use crate::nest::Nest;
use crate::rescue::Rescuers;

/// Memory that is known to be there, at any alignment.
pub const MEMORY: MemFlagsData = MemFlagsData::new().with_notrap();

/// A function under construction, and where its loops stand.
pub struct Translation<'a> {
    pub builder: FunctionBuilder<'a>,
    pub isa: &'a dyn TargetIsa,
    /// Without AVX, Cranelift 0.135 folds an unaligned load into `cmpps`, which then faults. A bitcast
    /// between the two keeps them apart.
    pub hides_loads: bool,
    pub nest: &'a Nest,
    pub types: Types,
    pub placement: Placement,
    pub cells: Vec<Home>,
    /// The homes whose values are done with.
    pub free_homes: Vec<Home>,
    pub rescuers: &'a Rescuers,
    pub rescue_table: Value,
    pub mending: Option<cranelift_codegen::ir::StackSlot>,
    /// The current column, in bytes.
    pub column: Variable,
    /// The length of a row, in bytes.
    pub length: Value,
    pub table: Value,
    pub held: FxHashMap<u32, Value>,
}

/// The two views of a vector.
#[derive(Clone, Copy)]
pub struct Types {
    pub numbers: Type,
    pub integers: Type,
}

impl Types {
    pub fn of(float: Float) -> Types {
        match float {
            Float::F32 => Types { numbers: types::F32X4, integers: types::I32X4 },
            Float::F64 => Types { numbers: types::F64X2, integers: types::I64X2 },
        }
    }
}

impl Translation<'_> {
    /// The offset in bytes of the element this many past the current column.
    pub fn column_plus(&mut self, elements: usize) -> Value {
        let column = self.builder.use_var(self.column);
        if elements == 0 {
            return column;
        }
        self.builder.ins().iadd_imm_u(column, (elements * self.nest.float.bytes()) as i64)
    }

    /// The start of this operand's current row.
    pub fn pointer(&mut self, operand: u32) -> Value {
        self.held.get(&operand).copied().unwrap_or_else(|| {
            let word = self.isa.pointer_type();
            self.builder.ins().load(word, MEMORY, self.table, Operand::offsets(operand).0)
        })
    }
}
