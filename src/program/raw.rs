//! The checks on arrays in foreign memory, which no borrow vouches for.

use std::ops::Range;

use smallvec::SmallVec;

use super::Program;
use super::binding::argument;
use super::layouts::Call;
use crate::array::{ByteLayout, Reach, find_overlap};
use crate::diagnostic::Result;

const IN_PLACE: &str = "an output can replace an input that has the very same type, shape and strides, by `Input::from_output` or, in C, `gradfuse_run_in_place`";

/// What the check keeps for later calls with the same layouts. Arrays are numbered through the inputs, and on
/// through the outputs.
#[derive(Default)]
pub struct RawCheck {
    /// Each array that has elements, with its bounds, in the order that they had in memory.
    arrays: SmallVec<[(usize, Range<isize>); 8]>,
    /// Whether that list is made, and no output overlaps itself.
    knows_layouts: bool,
    room: SmallVec<[Reach; 8]>,
}

impl RawCheck {
    pub fn forget_layouts(&mut self) {
        self.knows_layouts = false;
    }

    /// Refuses foreign outputs that kernels could not write safely. Borrows rule that out for the others.
    #[inline]
    pub fn run(&mut self, program: &Program, call: Call) -> Result<()> {
        for (name, output) in program.outputs().iter().zip(call.outputs.iter()) {
            let is_aligned = output.pointer.addr() & (output.element.bytes() - 1) == 0;
            if !is_aligned && !output.shape.contains(&0) {
                return Err(argument(format!(
                    "the output `{name}` is not aligned for {}",
                    output.element
                )));
            }
        }
        if !self.knows_layouts {
            self.learn_layouts(program, call)?;
        }
        if self.lie_apart_in_order(call) {
            return Ok(());
        }
        self.arrays.sort_unstable_by_key(|(array, bounds)| {
            span(call, *array).address.wrapping_add_signed(bounds.start)
        });
        if self.lie_apart_in_order(call) { Ok(()) } else { self.check_interleaved(program, call) }
    }

    fn learn_layouts(&mut self, program: &Program, call: Call) -> Result<()> {
        for (name, output) in program.outputs().iter().zip(call.outputs.iter()) {
            if output.is_raw && output.span().overlaps_itself() {
                let message = format!(
                    "the output `{name}` overlaps itself, with strides {:?}",
                    &*output.strides
                );
                return Err(argument(message));
            }
        }
        let arrays = 0..call.inputs.len() + call.outputs.len();
        self.arrays.clear();
        self.arrays.extend(arrays.filter_map(|array| Some((array, span(call, array).bounds()?))));
        self.knows_layouts = true;
        Ok(())
    }

    /// Whether each output starts after all before it in the list have ended, and each input after all outputs.
    #[inline]
    fn lie_apart_in_order(&self, call: Call) -> bool {
        let (mut end_of_all, mut end_of_outputs) = (0, 0);
        self.arrays.iter().all(|&(array, Range { start, end })| {
            let address = span(call, array).address;
            let (start, end) =
                (address.wrapping_add_signed(start), address.wrapping_add_signed(end));
            let is_output = array >= call.inputs.len();
            let is_apart = start >= if is_output { end_of_all } else { end_of_outputs };
            end_of_all = end_of_all.max(end);
            end_of_outputs = if is_output { end } else { end_of_outputs };
            is_apart
        })
    }

    fn check_interleaved(&mut self, program: &Program, call: Call) -> Result<()> {
        let first_output = call.inputs.len();
        let describe = |array: usize| match array.checked_sub(first_output) {
            Some(position) => format!("the output `{}`", program.outputs()[position]),
            None => format!("the input `{}`", program.inputs()[array]),
        };
        let count = first_output + call.outputs.len();
        match find_overlap(|array| span(call, array), count, first_output, &mut self.room) {
            Some((a, b)) => {
                let error = argument(format!("{} overlaps {}", describe(a), describe(b)));
                Err(if b < first_output { error.help(IN_PLACE) } else { error })
            }
            None => Ok(()),
        }
    }
}

#[inline]
fn span(call: Call<'_>, array: usize) -> ByteLayout<'_> {
    match array.checked_sub(call.inputs.len()) {
        Some(position) => call.outputs.at(position).span(),
        None => call.inputs.at(array).span(),
    }
}
