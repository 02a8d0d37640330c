//! The portable back end: 128-bit vectors on every CPU that Cranelift supports.

mod homes;
mod loops;
mod statements;
mod trampoline;
mod translation;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::{CompiledCode, Context};
use cranelift_module::{FuncId, ModuleReloc};
use target_lexicon::Architecture;

pub use self::homes::Placement;
use crate::isa::{baseline, host, single_pass};
use crate::lanes::Body;
use crate::limits::FRAME_LIMIT;
use crate::nest::{Machine, Nest};
use crate::pages::Image;
use crate::rescue::Rescuers;
use crate::{Code, Error};

/// Past this many statements the single-pass register allocator takes over: its time is linear.
const HUGE: usize = 8000;

/// Compiles for the host, or for the host with fewer features. `placement` is the one to try first.
pub fn compile(body: &Body, isa: OwnedTargetIsa, placement: Placement) -> Result<Code, Error> {
    let nest = nest(body, &*isa);
    let rescuers = Rescuers::of(&nest);
    let server = if rescuers.is_empty() { 0 } else { trampoline::address(nest.float)? };
    Code::new(image(&nest, &rescuers, &*isa, placement)?, rescuers.table(server))
}

/// The function that [`compile`] hands to Cranelift, as text.
pub fn text(body: &Body) -> Result<String, Error> {
    let isa = host()?;
    let nest = nest(body, &*isa);
    let function = loops::function(&nest, &Rescuers::of(&nest), &*isa, Placement::Allocator)?;
    Ok(function.display().to_string())
}

/// The machine code for another CPU, such as `aarch64-unknown-linux-gnu`. It is not loaded.
#[doc(hidden)]
pub fn cross_compile(body: &Body, triple: &str) -> Result<Vec<u8>, Error> {
    let isa = baseline(triple.parse().map_err(Error::generator)?)?;
    trampoline::image(0, &*isa)?;
    let nest = nest(body, &*isa);
    Ok(image(&nest, &Rescuers::of(&nest), &*isa, Placement::Allocator)?.bytes)
}

/// Compiles for the host's architecture with none of its optional features, such as AVX and FMA.
#[doc(hidden)]
pub fn compile_baseline(body: &Body) -> Result<Code, Error> {
    compile(body, baseline(target_lexicon::Triple::host())?, Placement::Allocator)
}

fn nest(body: &Body, isa: &dyn TargetIsa) -> Nest {
    let registers = if isa.triple().architecture == Architecture::X86_64 { 16 } else { 32 };
    Nest::new(body, Machine { bytes: 16, registers, masks: false, spill_cost: 0.25, budget: 1200 })
}

/// Where the frame is too large, it tries again in a way that reuses more of the stack.
fn image(
    nest: &Nest,
    rescuers: &Rescuers,
    isa: &dyn TargetIsa,
    placement: Placement,
) -> Result<Image, Error> {
    let function = |placement| loops::function(nest, rescuers, isa, placement);
    if nest.statements().count() > HUGE {
        match generate(function(placement)?, &*single_pass(isa)?) {
            // That allocator never reuses a spill slot.
            Err(Error::Frame(_)) => {}
            result => return result,
        }
    }
    match generate(function(placement)?, isa) {
        Err(Error::Frame(_)) => generate(function(Placement::Stack)?, isa),
        result => result,
    }
}

fn generate(function: Function, isa: &dyn TargetIsa) -> Result<Image, Error> {
    let mut context = Context::for_function(function);
    if let Err(error) = context.compile(isa, &mut ControlPlane::default()) {
        return Err(Error::Generator(format!("{:?}", error.inner)));
    }
    let code = context.take_compiled_code().ok_or(Error::generator("Cranelift gave no code"))?;
    let frame = code.buffer.frame_layout().map_or(0, |frame| frame.frame_to_fp_offset as usize);
    if frame > FRAME_LIMIT {
        return Err(Error::Frame(frame));
    }
    let relocate = |place| ModuleReloc::from_mach_reloc(place, &context.func, FuncId::from_u32(0));
    Ok(Image {
        bytes: code.code_buffer().to_vec(),
        instructions: 0..end_of_instructions(&code),
        relocations: code.buffer.relocs().iter().map(relocate).collect(),
    })
}

/// Every instruction that we emit has a source location, and the constants after them have none.
fn end_of_instructions(code: &CompiledCode) -> usize {
    let last = code.buffer.get_srclocs_sorted().last();
    last.map_or(code.code_buffer().len(), |location| location.end as usize)
}
