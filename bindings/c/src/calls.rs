//! The functions that take the arrays of a call.

use std::ffi::{CString, c_char, c_int};

use gradfuse::{Format, Input, Stage};

use crate::array::{self, Data, GRADFUSE_MAX_RANK, GradfuseInput, GradfuseOutput, Named};
use crate::error::{Failure, Status, c_string, guard};
use crate::{GradfuseProgram, pointer};

/// The array that an output needs.
#[repr(C)]
pub struct GradfuseShape {
    /// The call's dtype, unless the program gives the output another.
    pub dtype: c_int,
    /// The number of axes.
    pub rank: usize,
    /// The extent of each axis.
    pub shape: [isize; GRADFUSE_MAX_RANK],
}

/// Finds the dtype and shape that the named output has with these inputs, whose `data` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gradfuse_output_shape(
    program: *const GradfuseProgram,
    inputs: *const GradfuseInput,
    input_count: usize,
    name: *const c_char,
    shape: *mut GradfuseShape,
) -> Status {
    guard(|| {
        // SAFETY: by the crate's contract.
        let (program, inputs, name, result) = unsafe {
            let handle = GradfuseProgram::borrow(program)?;
            let inputs = handle.convert_inputs((inputs, input_count), Data::Ignored)?;
            let name = pointer::text(name, "`name`")?;
            (&handle.program, inputs, name, pointer::result(shape, "`shape`")?)
        };
        let names = program.outputs();
        let position = names.iter().position(|known| known == name).ok_or_else(|| {
            Failure::argument(format_args!("the program has no output {name:?}, only {names:?}"))
        })?;
        let description = program.describe(inputs)?;
        let extents = &description.output_shapes[position];
        let mut shape = [0; GRADFUSE_MAX_RANK];
        for (axis, &extent) in extents.iter().enumerate() {
            shape[axis] = extent as isize;
        }
        let dtype = array::dtype_code(description.output_element_types[position])?;
        result.write(GradfuseShape { dtype, rank: extents.len(), shape });
        Ok(())
    })
}

/// Computes every output. The arrays are matched by name, in any order. The first call with new
/// shapes or strides plans, and compiles what is new.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gradfuse_run(
    program: *const GradfuseProgram,
    inputs: *const GradfuseInput,
    input_count: usize,
    outputs: *const GradfuseOutput,
    output_count: usize,
) -> Status {
    // SAFETY: by the crate's contract.
    guard(|| unsafe {
        let handle = GradfuseProgram::borrow(program)?;
        let inputs = handle.convert_inputs((inputs, input_count), Data::Read)?;
        let names = ("outputs", handle.program.outputs());
        let outputs =
            array::convert_all(names, (outputs, output_count), |output| output.convert())?;
        Ok(handle.program.run_into(inputs, outputs)?)
    })
}

/// As `gradfuse_run`, but it may update arrays in place.
///
/// An input may be the very array of an output, with the same `data`, dtype, shape and strides. It is read as it
/// was before the call. Unless `adds` is null, it has an entry for each of `outputs`, and where that is not 0
/// the result is added to what the array holds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gradfuse_run_in_place(
    program: *const GradfuseProgram,
    inputs: *const GradfuseInput,
    input_count: usize,
    outputs: *const GradfuseOutput,
    output_count: usize,
    adds: *const c_int,
) -> Status {
    // SAFETY: by the crate's contract. The counts have been checked by the time that they make slices.
    guard(|| unsafe {
        let handle = GradfuseProgram::borrow(program)?;
        let mut read = handle.convert_inputs((inputs, input_count), Data::Read)?;
        let names = ("outputs", handle.program.outputs());
        let written =
            array::convert_all(names, (outputs, output_count), |output| output.convert())?;
        let inputs = pointer::slice(inputs, input_count, "`inputs`")?;
        let outputs = pointer::slice(outputs, output_count, "`outputs`")?;
        for (input, output) in array::same_arrays(inputs, outputs)? {
            read[input].1 = Input::from_output(written[output].0);
        }
        let adds = pointer::slice(adds, if adds.is_null() { 0 } else { output_count }, "`adds`")?;
        let written = written.into_iter().enumerate().map(|(position, (name, output))| {
            let is_added_to = adds.get(position).is_some_and(|&adds| adds != 0);
            (name, if is_added_to { output.adding() } else { output })
        });
        Ok(handle.program.run_into(read, Named::from_iter(written))?)
    })
}

/// Lists what is legal but usually a mistake in a program with these inputs, whose `data` may be null.
/// The new `*text` is "" if there is nothing, and `gradfuse_free_text` frees it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gradfuse_warnings(
    program: *const GradfuseProgram,
    inputs: *const GradfuseInput,
    input_count: usize,
    text: *mut *mut c_char,
) -> Status {
    // SAFETY: by the crate's contract.
    guard(|| unsafe {
        let handle = GradfuseProgram::borrow(program)?;
        let inputs = handle.convert_inputs((inputs, input_count), Data::Ignored)?;
        let text = pointer::result(text, "`text`")?;
        let warnings = handle.program.describe(inputs)?.warnings;
        let lines = String::from_iter(warnings.iter().map(|warning| format!("{warning}\n")));
        text.write(c_string(&lines).into_raw());
        Ok(())
    })
}

/// Prints a `stage` ("graph", "grad", "ir", "clif" or "asm") in a `format` ("text" or "dot") for these
/// inputs, whose `data` may be null. `gradfuse_free_text` frees the new `*text`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gradfuse_dump(
    program: *const GradfuseProgram,
    inputs: *const GradfuseInput,
    input_count: usize,
    stage: *const c_char,
    format: *const c_char,
    text: *mut *mut c_char,
) -> Status {
    // SAFETY: by the crate's contract.
    guard(|| unsafe {
        let handle = GradfuseProgram::borrow(program)?;
        let inputs = handle.convert_inputs((inputs, input_count), Data::Ignored)?;
        let stage: Stage = pointer::text(stage, "`stage`")?.parse()?;
        let format: Format = pointer::text(format, "`format`")?.parse()?;
        let text = pointer::result(text, "`text`")?;
        text.write(c_string(&handle.program.dump(stage, format, inputs)?).into_raw());
        Ok(())
    })
}

/// Frees the text of a dump or of warnings, whose length must not have been changed. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gradfuse_free_text(text: *mut c_char) {
    // SAFETY: by the crate's contract, this library made it and nothing uses it again.
    drop((!text.is_null()).then(|| unsafe { CString::from_raw(text) }));
}
