//! Serves a rescue without changing any register, so that the hot path spills nothing for it.

use std::sync::OnceLock;

use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, Signature, UserFuncName};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};

use crate::ir::Float;
use crate::isa::{convention, host};
use crate::pages::{Image, Pages};
use crate::{Error, rescue};

/// A function that takes the address of a mending.
pub fn signature(convention: CallConv, isa: &dyn TargetIsa) -> Signature {
    let mut signature = Signature::new(convention);
    signature.params.push(AbiParam::new(isa.pointer_type()));
    signature
}

/// The trampoline for this type, which all kernels share for the life of the process.
pub fn address(float: Float) -> Result<usize, Error> {
    static SHARED: [OnceLock<Pages>; 2] = [OnceLock::new(), OnceLock::new()];
    let shared = &SHARED[float as usize];
    let pages = match shared.get() {
        Some(pages) => pages,
        None => {
            let pages = Pages::new(&image(rescue::server(float), &*host()?)?)?;
            shared.get_or_init(|| pages)
        }
    };
    Ok(pages.bytes().as_ptr() as usize)
}

pub fn image(server: usize, isa: &dyn TargetIsa) -> Result<Image, Error> {
    let outer = signature(CallConv::PreserveAll, isa);
    let mut function = Function::with_name_signature(UserFuncName::default(), outer);
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut function, &mut context);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let mending = builder.block_params(entry)[0];
    let inner = builder.import_signature(signature(convention(isa), isa));
    let server = builder.ins().iconst(isa.pointer_type(), server as i64);
    builder.ins().call_indirect(inner, server, &[mending]);
    builder.ins().return_(&[]);
    builder.seal_all_blocks();
    builder.finalize(isa.frontend_config());
    super::generate(function, isa)
}
