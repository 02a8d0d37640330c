//! Executable memory: written once, then read-only until it is dropped.

use std::mem::ManuallyDrop;

use cranelift_codegen::ir::{LibCall, Signature};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, ModuleError, ModuleReloc, default_libcall_names};

use crate::Error;
use crate::isa::host;

/// What a back end makes. It can run at any address that is a multiple of 64.
pub struct Image {
    pub bytes: Vec<u8>,
    /// Where the instructions lie. They are entered at the first, and the rest is constants.
    pub instructions: std::ops::Range<usize>,
    /// The places that need the address of a library function.
    pub relocations: Vec<ModuleReloc>,
}

/// The one owner of a module, which would leak its memory if it were simply dropped.
pub struct Pages {
    module: ManuallyDrop<JITModule>,
    start: *const u8,
    size: usize,
}

// SAFETY: the module is `Send`, and `start` points into memory that it owns.
unsafe impl Send for Pages {}
// SAFETY: a shared reference reaches only the finished bytes, which never change.
unsafe impl Sync for Pages {}

impl Pages {
    pub fn new(image: &Image) -> Result<Pages, Error> {
        let mut builder = JITBuilder::with_isa(host()?, default_libcall_names());
        if !image.relocations.is_empty() {
            let name = default_libcall_names();
            builder.symbols(library().map(|(call, address)| (name(call), address)));
        }
        let module = ManuallyDrop::new(JITModule::new(builder));
        let mut pages = Pages { module, start: std::ptr::null(), size: image.bytes.len() };
        let function = pages.define(image).map_err(|cause| refusal(&cause))?;
        pages.start = pages.module.get_finalized_function(function);
        Ok(pages)
    }

    fn define(&mut self, image: &Image) -> Result<FuncId, Box<ModuleError>> {
        // Nothing calls the function through the module, so its signature is never looked at.
        let signature = Signature::new(self.module.isa().default_call_conv());
        let function = self.module.declare_anonymous_function(&signature)?;
        self.module.define_function_bytes(function, 64, &image.bytes, &image.relocations)?;
        self.module.finalize_definitions()?;
        Ok(function)
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the module keeps these bytes readable and unchanged until it is dropped.
        unsafe { std::slice::from_raw_parts(self.start, self.size) }
    }
}

/// Tells a system that has no memory from one that will not let it be executed. The module's error does
/// not hand out the system's, so this reads the thread's last.
fn refusal(cause: &ModuleError) -> Error {
    let system = std::io::Error::last_os_error();
    if system.kind() == std::io::ErrorKind::PermissionDenied {
        return Error::Host(format!("the system forbids executable memory: {system}"));
    }
    Error::Memory(cause.to_string())
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the module is not used again, and a running call borrows its pages.
        unsafe { ManuallyDrop::take(&mut self.module).free_memory() }
    }
}

/// What Cranelift calls on CPUs without FMA or SSE4.1. The process need not have a C maths library.
fn library() -> [(LibCall, *const u8); 10] {
    macro_rules! entry {
        ($call:ident, $function:ident($($argument:ident),*): $float:ty) => {{
            extern "C" fn function($($argument: $float),*) -> $float {
                libm::$function($($argument),*)
            }
            (LibCall::$call, function as *const u8)
        }};
    }
    [
        entry!(FmaF32, fmaf(a, b, c): f32),
        entry!(FmaF64, fma(a, b, c): f64),
        entry!(CeilF32, ceilf(x): f32),
        entry!(CeilF64, ceil(x): f64),
        entry!(FloorF32, floorf(x): f32),
        entry!(FloorF64, floor(x): f64),
        entry!(TruncF32, truncf(x): f32),
        entry!(TruncF64, trunc(x): f64),
        entry!(NearestF32, rintf(x): f32),
        entry!(NearestF64, rint(x): f64),
    ]
}
