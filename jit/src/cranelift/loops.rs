//! The loops over rows and columns, in Cranelift's IR.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    AbiParam, Function, InstBuilder, Signature, SourceLoc, UserFuncName, Value,
};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use rustc_hash::FxHashMap;

use super::homes::Placement;
use super::statements::ListTranslation;
use super::translation::{MEMORY, Translation, Types};
use crate::isa::convention;
use crate::nest::{ColumnLoop, Nest, Statement, Turn};
use crate::rescue::Rescuers;
use crate::{Error, Operand};

/// How many operands keep their pointers in registers. The others are fetched at each use.
const HELD_POINTERS: usize = 9;

pub fn function(
    nest: &Nest,
    rescuers: &Rescuers,
    isa: &dyn TargetIsa,
    placement: Placement,
) -> Result<Function, Error> {
    let word = isa.pointer_type();
    let mut signature = Signature::new(convention(isa));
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
    let mut translation = Translation {
        column: builder.declare_var(word),
        length: builder.ins().ishl_imm_u(columns, i64::from(nest.float.bytes().ilog2())),
        builder,
        isa,
        hides_loads: isa
            .isa_flags()
            .iter()
            .any(|flag| flag.name == "has_avx" && flag.as_bool() == Some(false)),
        nest,
        types: Types::of(nest.float),
        placement,
        cells: Vec::new(),
        free_homes: Vec::new(),
        rescuers,
        rescue_table,
        mending: None,
        table,
        held: FxHashMap::default(),
    };
    translation.cells = nest.cells.iter().map(|_| translation.home()).collect();
    translation.rows(rows)?;
    translation.builder.finalize(isa.frontend_config());
    Ok(function)
}

impl Translation<'_> {
    fn rows(&mut self, rows: Value) -> Result<(), Error> {
        let nest = self.nest;
        let word = self.isa.pointer_type();
        let (moving, fixed) = nest.operands();
        let [row, advance, done] = [(); 3].map(|()| self.builder.create_block());
        let left = self.builder.append_block_param(row, word);
        if !nest.start.is_empty() {
            self.at_first_column(&nest.start)?;
        }
        self.builder.ins().jump(row, &[rows.into()]);

        self.builder.switch_to_block(row);
        for &operand in moving.iter().take(HELD_POINTERS) {
            let pointer = self.pointer(operand);
            self.held.insert(operand, pointer);
        }
        self.at_first_column(&nest.row_start)?;
        nest.column_loops.iter().try_for_each(|column_loop| self.column_loop(column_loop))?;
        ListTranslation::emit(self, &nest.row_end)?;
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
        if !nest.end.is_empty() {
            self.at_first_column(&nest.end)?;
        }
        self.builder.ins().return_(&[]);
        Ok(())
    }

    fn at_first_column(&mut self, statements: &[Statement]) -> Result<(), Error> {
        let zero = self.builder.ins().iconst(self.isa.pointer_type(), 0);
        self.builder.def_var(self.column, zero);
        ListTranslation::emit(self, statements)
    }

    fn column_loop(&mut self, column_loop: &ColumnLoop) -> Result<(), Error> {
        let [top, after] = [(); 2].map(|()| self.builder.create_block());
        let fits = self.fits(column_loop.turn);
        self.builder.ins().brif(fits, top, &[], after, &[]);

        self.builder.switch_to_block(top);
        ListTranslation::emit(self, &column_loop.statements)?;
        let column = self.column_plus(column_loop.turn.columns(self.nest.lanes));
        self.builder.def_var(self.column, column);
        let fits = self.fits(column_loop.turn);
        self.builder.ins().brif(fits, top, &[], after, &[]);
        self.builder.seal_block(top);

        self.builder.switch_to_block(after);
        self.builder.seal_block(after);
        Ok(())
    }

    fn fits(&mut self, turn: Turn) -> Value {
        let end = self.column_plus(turn.least(self.nest.lanes));
        self.builder.ins().icmp(IntCC::UnsignedLessThanOrEqual, end, self.length)
    }
}
