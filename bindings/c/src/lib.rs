//! The C interface of gradfuse. `include/gradfuse.h` is generated from it.
//!
//! The exported functions share one contract: a pointer that is not null points to what the header
//! says it does. All else is checked.
#![allow(clippy::missing_safety_doc)]

mod array;
mod calls;
mod error;
mod pointer;

use std::ffi::{CString, c_char, c_int};

use gradfuse::{DType, Input, Options, Program};

use array::{Data, Named};
pub use array::{
    GRADFUSE_AUTO, GRADFUSE_BF16, GRADFUSE_BOOL, GRADFUSE_F16, GRADFUSE_F32, GRADFUSE_F64,
    GRADFUSE_I32, GRADFUSE_I64, GRADFUSE_MAX_RANK, GRADFUSE_U8, GradfuseInput, GradfuseOutput,
};
pub use calls::{
    GradfuseShape, gradfuse_dump, gradfuse_free_text, gradfuse_output_shape, gradfuse_run,
    gradfuse_run_in_place, gradfuse_warnings,
};
use error::{Failure, Result, c_string, guard};
pub use error::{Status, gradfuse_last_error};

/// A parsed program, which takes arrays of any shapes that fit it.
pub struct GradfuseProgram {
    program: Program,
    inputs: Names,
    outputs: Names,
}

struct Names {
    pointers: Vec<*const c_char>,
    _owners: Vec<CString>,
}

impl Names {
    fn new(names: &[String]) -> Names {
        let owners: Vec<_> = names.iter().map(|name| c_string(name)).collect();
        Names { pointers: owners.iter().map(|name| name.as_ptr()).collect(), _owners: owners }
    }

    unsafe fn lend(&self, names: *mut *const *const c_char, count: *mut usize) -> Result<()> {
        // SAFETY: by the crate's contract.
        let (names, count) =
            unsafe { (pointer::result(names, "`names`")?, pointer::result(count, "`count`")?) };
        names.write(self.pointers.as_ptr());
        count.write(self.pointers.len());
        Ok(())
    }
}

impl GradfuseProgram {
    /// A new handle, which `gradfuse_free` frees.
    fn lend(program: Program) -> *mut Self {
        let (inputs, outputs) = (Names::new(program.inputs()), Names::new(program.outputs()));
        Box::into_raw(Box::new(GradfuseProgram { program, inputs, outputs }))
    }

    unsafe fn borrow<'a>(handle: *const Self) -> Result<&'a Self> {
        pointer::check(handle, "`program`")?;
        // SAFETY: by the crate's contract.
        Ok(unsafe { &*handle })
    }

    unsafe fn configure(handle: *mut Self, change: impl FnOnce(&mut Options)) -> Result<()> {
        pointer::check(handle, "`program`")?;
        // SAFETY: by the crate's contract, no other thread is using it.
        let program = unsafe { &mut (*handle).program };
        let mut options = program.options().clone();
        change(&mut options);
        *program = program.with_options(options)?;
        Ok(())
    }

    unsafe fn convert_inputs<'a>(
        &self,
        inputs: (*const GradfuseInput, usize),
        data: Data,
    ) -> Result<Named<'a, Input<'a>>> {
        let names = ("inputs", self.program.inputs());
        // SAFETY: by the crate's contract.
        unsafe { array::convert_all(names, inputs, |input| input.convert(data)) }
    }
}

/// Reads program text into a new `*program`, which `gradfuse_free` frees.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gradfuse_parse(
    text: *const c_char,
    program: *mut *mut GradfuseProgram,
) -> Status {
    guard(|| {
        // SAFETY: by the crate's contract.
        let (text, handle) =
            unsafe { (pointer::text(text, "`text`")?, pointer::result(program, "`program`")?) };
        handle.write(GradfuseProgram::lend(Program::parse(text)?));
        Ok(())
    })
}

/// Makes `*vjp`, which takes head gradients on the named outputs of a program back to its named inputs.
/// It has the program's options, and `gradfuse_free` frees it.
///
/// Its inputs are all of the program's, and then a head for each of `outputs`, called `head_y` for `y`.
/// A name that is taken gets `_` after it, as `gradfuse_inputs` shows.
/// Its outputs are the gradients in the order of `inputs`, called `grad_x` for `x`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gradfuse_vjp(
    program: *const GradfuseProgram,
    outputs: *const *const c_char,
    output_count: usize,
    inputs: *const *const c_char,
    input_count: usize,
    vjp: *mut *mut GradfuseProgram,
) -> Status {
    // SAFETY: by the crate's contract.
    guard(|| unsafe {
        let program = &GradfuseProgram::borrow(program)?.program;
        let text = |name: &*const c_char| Ok((pointer::text(*name, "a name")?, ()));
        let outputs =
            array::convert_all(("outputs", program.outputs()), (outputs, output_count), text)?;
        let inputs = array::convert_all(("inputs", program.inputs()), (inputs, input_count), text)?;
        let handle = pointer::result(vjp, "`vjp`")?;
        let [outputs, inputs] =
            [outputs, inputs].map(|names| names.into_iter().map(|(name, ())| name));
        handle.write(GradfuseProgram::lend(program.vjp(outputs, inputs)?));
        Ok(())
    })
}

/// Frees a program. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gradfuse_free(program: *mut GradfuseProgram) {
    guard(|| {
        // SAFETY: by the crate's contract, `lend` made it and nothing uses it again.
        drop((!program.is_null()).then(|| unsafe { Box::from_raw(program) }));
        Ok(())
    });
}

/// Sets the most threads in one call, which changes no bit of a result. With `GRADFUSE_AUTO` it is
/// `RAYON_NUM_THREADS`, else the number of cores.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gradfuse_set_threads(
    program: *mut GradfuseProgram,
    threads: c_int,
) -> Status {
    guard(|| {
        let negative = |_| Failure::argument(format_args!("a call cannot have {threads} threads"));
        let count = usize::try_from(threads).map_err(negative)?;
        let threads = (threads != GRADFUSE_AUTO).then_some(count);
        // SAFETY: by the crate's contract.
        unsafe { GradfuseProgram::configure(program, |options| options.threads = threads) }
    })
}

/// Sets the dtype of every call to `GRADFUSE_F32` or `GRADFUSE_F64`. With `GRADFUSE_AUTO` it is f32
/// where there are float inputs of rank 1 or more and none of those is f64, else f64.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gradfuse_set_dtype(program: *mut GradfuseProgram, dtype: c_int) -> Status {
    guard(|| {
        let dtype = match dtype {
            GRADFUSE_AUTO => None,
            GRADFUSE_F32 => Some(DType::F32),
            GRADFUSE_F64 => Some(DType::F64),
            code => return Err(Failure::argument(format_args!("there is no float dtype {code}"))),
        };
        // SAFETY: by the crate's contract.
        unsafe { GradfuseProgram::configure(program, |options| options.dtype = dtype) }
    })
}

/// Lists the names of the inputs: those of text in order of first use. They last as long as the program.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gradfuse_inputs(
    program: *const GradfuseProgram,
    names: *mut *const *const c_char,
    count: *mut usize,
) -> Status {
    // SAFETY: by the crate's contract.
    guard(|| unsafe { GradfuseProgram::borrow(program)?.inputs.lend(names, count) })
}

/// Lists the names of the outputs. They last as long as the program.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gradfuse_outputs(
    program: *const GradfuseProgram,
    names: *mut *const *const c_char,
    count: *mut usize,
) -> Status {
    // SAFETY: by the crate's contract.
    guard(|| unsafe { GradfuseProgram::borrow(program)?.outputs.lend(names, count) })
}

/// Releases pooled buffers, and the compiled code that no program holds.
#[unsafe(no_mangle)]
pub extern "C" fn gradfuse_clear_caches() {
    guard(|| {
        gradfuse::clear_caches();
        Ok(())
    });
}
