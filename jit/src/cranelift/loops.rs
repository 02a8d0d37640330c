//! The loops over rows and columns, in Cranelift's IR.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    AbiParam, Function, InstBuilder, MemFlagsData, Signature, SourceLoc, UserFuncName, Value,
};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use rustc_hash::FxHashMap;

use super::steps::{Types, Vectors};
use super::target;
use crate::nest::{Nest, Shape, Stage};
use crate::rescue::Rescuers;
use crate::{Error, Operand};

/// How many operands keep their pointers in registers. The others are fetched at each use.
const HELD_POINTERS: usize = 9;

/// Memory that is known to be there, at any alignment.
pub const MEMORY: MemFlagsData = MemFlagsData::new().with_notrap();

/// A function under construction, and where its loops stand.
pub struct Loops<'a> {
    pub builder: FunctionBuilder<'a>,
    pub isa: &'a dyn TargetIsa,
    /// Without AVX, Cranelift 0.135 folds an unaligned load into `cmpps`, which then faults. A bitcast
    /// between the two keeps them apart.
    pub hides_loads: bool,
    pub nest: &'a Nest,
    pub types: Types,
    pub cells: Vec<Variable>,
    pub rescuers: &'a Rescuers,
    pub rescue_table: Value,
    pub request: Option<cranelift_codegen::ir::StackSlot>,
    /// The current column, in bytes.
    pub column: Variable,
    /// The length of a row, in bytes.
    pub length: Value,
    table: Value,
    held: FxHashMap<u32, Value>,
}

pub fn function(nest: &Nest, rescuers: &Rescuers, isa: &dyn TargetIsa) -> Result<Function, Error> {
    let word = isa.pointer_type();
    let mut signature = Signature::new(target::convention(isa));
    signature.params.extend([AbiParam::new(word); 4]);
    let mut function = Function::with_name_signature(UserFuncName::testcase("kernel"), signature);
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut function, &mut context);
    builder.set_srcloc(SourceLoc::new(0));

    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    builder.seal_block(entry);
    let [table, rows, columns, rescue_table] = [0, 1, 2, 3].map(|i| builder.block_params(entry)[i]);
    let types = Types::of(nest.float);
    let mut loops = Loops {
        cells: nest.cells.iter().map(|_| builder.declare_var(types.numbers)).collect(),
        column: builder.declare_var(word),
        length: builder.ins().ishl_imm_u(columns, i64::from(nest.float.bytes().ilog2())),
        builder,
        isa,
        hides_loads: isa
            .isa_flags()
            .iter()
            .any(|flag| flag.name == "has_avx" && flag.as_bool() == Some(false)),
        nest,
        types,
        rescuers,
        rescue_table,
        request: None,
        table,
        held: FxHashMap::default(),
    };
    loops.rows(rows)?;
    loops.builder.finalize(isa.frontend_config());
    Ok(function)
}

impl Loops<'_> {
    fn rows(&mut self, rows: Value) -> Result<(), Error> {
        let (nest, word) = (self.nest, self.isa.pointer_type());
        let (moving, fixed) = nest.operands();
        let [row, advance, done] = [(); 3].map(|()| self.builder.create_block());
        let left = self.builder.append_block_param(row, word);
        self.builder.ins().jump(row, &[rows.into()]);

        self.builder.switch_to_block(row);
        for &operand in moving.iter().take(HELD_POINTERS) {
            let pointer = self.pointer(operand);
            self.held.insert(operand, pointer);
        }
        let zero = self.builder.ins().iconst(word, 0);
        self.builder.def_var(self.column, zero);
        Vectors::emit(self, &nest.row_start)?;
        nest.stages.iter().try_for_each(|stage| self.stage(stage))?;
        Vectors::emit(self, &nest.row_end)?;
        let left = self.builder.ins().iadd_imm_s(left, -1);
        self.builder.ins().brif(left, advance, &[], done, &[]);

        self.builder.switch_to_block(advance);
        self.builder.seal_block(advance);
        for operand in moving.into_iter().chain(fixed) {
            let (pointer_offset, stride_offset) = Operand::offsets(operand);
            let pointer = self.pointer(operand);
            let stride = self.builder.ins().load(word, MEMORY, self.table, stride_offset);
            let next = self.builder.ins().iadd(pointer, stride);
            self.builder.ins().store(MEMORY, next, self.table, pointer_offset);
        }
        self.builder.ins().jump(row, &[left.into()]);
        self.builder.seal_block(row);

        self.builder.switch_to_block(done);
        self.builder.seal_block(done);
        self.builder.ins().return_(&[]);
        Ok(())
    }

    fn stage(&mut self, stage: &Stage) -> Result<(), Error> {
        let [turn, after] = [(); 2].map(|()| self.builder.create_block());
        let fits = self.fits(stage.shape);
        self.builder.ins().brif(fits, turn, &[], after, &[]);

        self.builder.switch_to_block(turn);
        Vectors::emit(self, &stage.block)?;
        let column = self.column_plus(stage.shape.step(self.nest.lanes));
        self.builder.def_var(self.column, column);
        let fits = self.fits(stage.shape);
        self.builder.ins().brif(fits, turn, &[], after, &[]);
        self.builder.seal_block(turn);

        self.builder.switch_to_block(after);
        self.builder.seal_block(after);
        Ok(())
    }

    fn fits(&mut self, shape: Shape) -> Value {
        let end = self.column_plus(shape.least(self.nest.lanes));
        self.builder.ins().icmp(IntCC::UnsignedLessThanOrEqual, end, self.length)
    }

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
