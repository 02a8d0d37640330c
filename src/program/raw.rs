//! The checks on arrays in foreign memory, which no borrow vouches for.

use smallvec::SmallVec;

use super::Program;
use super::binding::argument;
use super::layouts::Call;
use crate::array::{Reach, find_overlap};
use crate::diagnostic::Result;

/// What the check of foreign arrays keeps from call to call.
pub type Reaches = SmallVec<[Reach; 8]>;

/// Refuses foreign outputs that kernels could not write safely. Borrows rule that out for the others.
pub fn check_raw(
    program: &Program,
    Call { inputs, outputs, .. }: Call,
    room: &mut Reaches,
) -> Result<()> {
    for (name, output) in program.outputs().iter().zip(outputs.iter()) {
        let span = output.span();
        if !span.address.is_multiple_of(span.bytes) && !span.shape.contains(&0) {
            return Err(argument(format!(
                "the output `{name}` is not aligned for {}",
                output.element
            )));
        }
        if output.is_raw && span.overlaps_itself() {
            return Err(argument(format!(
                "the output `{name}` overlaps itself, with strides {:?}",
                span.strides
            )));
        }
    }
    // The arrays are numbered through the inputs, and on through the outputs.
    let first_output = program.inputs().len();
    let layout = |array: usize| match array.checked_sub(first_output) {
        Some(position) => outputs.at(position).span(),
        None => inputs.at(array).span(),
    };
    let describe = |array: usize| match array.checked_sub(first_output) {
        Some(position) => format!("the output `{}`", program.outputs()[position]),
        None => format!("the input `{}`", program.inputs()[array]),
    };
    match find_overlap(layout, first_output + program.outputs().len(), first_output, room) {
        Some((a, b)) => Err(argument(format!("{} overlaps {}", describe(a), describe(b)))),
        None => Ok(()),
    }
}
