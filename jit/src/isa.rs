//! The CPU that Cranelift compiles for, and its settings.

use std::sync::OnceLock;

use cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use target_lexicon::{Architecture, Triple};

use crate::Error;

/// This CPU, with every feature that it has.
pub fn host() -> Result<OwnedTargetIsa, Error> {
    static HOST: OnceLock<Result<OwnedTargetIsa, Error>> = OnceLock::new();
    let unknown = |cause: &str| Error::Host(cause.to_owned());
    let build = || finish(cranelift_native::builder().map_err(unknown)?, "backtracking");
    HOST.get_or_init(build).clone()
}

/// A CPU with only what its architecture guarantees.
pub fn baseline(triple: Triple) -> Result<OwnedTargetIsa, Error> {
    finish(isa::lookup(triple).map_err(Error::generator)?, "backtracking")
}

/// The same CPU, with the register allocator that is quicker and makes slower code.
pub fn single_pass(isa: &dyn TargetIsa) -> Result<OwnedTargetIsa, Error> {
    finish(isa::Builder::from_target_isa(isa), "single_pass")
}

/// The calling convention of kernels, and of the functions that serve their rescues.
pub fn convention(isa: &dyn TargetIsa) -> CallConv {
    match isa.triple().architecture {
        Architecture::X86_64 => CallConv::SystemV,
        _ => isa.default_call_conv(),
    }
}

fn finish(target: isa::Builder, allocator: &str) -> Result<OwnedTargetIsa, Error> {
    let mut flags = settings::builder();
    for (name, value) in [
        // The optimiser would undo the interleaving, and hoist constants only to spill them.
        ("opt_level", "none"),
        ("regalloc_algorithm", allocator),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
        ("unwind_info", "false"),
    ] {
        flags.set(name, value).map_err(Error::generator)?;
    }
    let isa = target.finish(settings::Flags::new(flags)).map_err(Error::generator)?;
    // Cranelift would panic on the first vector.
    let is_off = |flag: &settings::Value| flag.name == "has_v" && flag.as_bool() == Some(false);
    if isa.isa_flags().iter().any(is_off) {
        return Err(Error::Host("it is a RISC-V CPU without the vector extension".to_owned()));
    }
    Ok(isa)
}
