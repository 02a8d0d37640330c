//! The arrays of a call, and all that a plan depends on of them.

use std::hash::Hasher;

use rustc_hash::FxHasher;

use super::binding::{Bound, Names, argument};
use crate::array::{Input, Output};
use crate::diagnostic::Result;
use crate::element::{DType, ElementType};
use crate::schedule::{ALIGNMENT, InputLayout, OutputLayout};

/// The arrays of a call, in the program's order. `outputs` is empty unless they are the caller's.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub inputs: Bound<'a, Input<'a>>,
    pub outputs: Bound<'a, Output<'a>>,
    pub output_names: &'a Names,
}

/// For each array of a call: its type and flags in one word, and then its extents and strides.
#[derive(PartialEq, Eq)]
pub struct Key(Vec<isize>);

/// An input as the compiled graph has it. After the program's own comes one for each output that is added to.
pub struct Resolved<'a> {
    pub input: Input<'a>,
    pub replaced_by: Option<usize>,
}

impl<'a> Call<'a> {
    /// Whether something `holds` for the word, the shape and the strides of each array.
    #[inline]
    fn all_layouts(&self, mut holds: impl FnMut(isize, &[usize], &[isize]) -> bool) -> bool {
        for input in self.inputs.iter() {
            if !holds(self.word_of(input), &input.shape, &input.strides) {
                return false;
            }
        }
        self.outputs.iter().all(|output| {
            let flags = [output.is_added_to, is_worth_aligning(output)];
            holds(word(output.element, &output.shape, flags), &output.shape, &output.strides)
        })
    }

    /// That of an input which lies in an output is negative, and tells which.
    #[inline]
    fn word_of(&self, input: &Input) -> isize {
        let Some(name) = input.output_name() else {
            return word(input.element, &input.shape, [input.is_number(), input.is_misaligned()]);
        };
        self.output_names.find(name).map_or(isize::MIN, |output| -1 - output as isize)
    }

    #[inline]
    fn for_each_word(&self, mut visit: impl FnMut(isize)) {
        self.all_layouts(|word, shape, strides| {
            visit(word);
            for (&extent, &stride) in shape.iter().zip(strides) {
                visit(extent as isize);
                visit(stride);
            }
            true
        });
    }

    pub fn key(&self) -> Key {
        let mut words = Vec::new();
        self.for_each_word(|word| words.push(word));
        Key(words)
    }

    /// That of its key.
    #[inline]
    pub fn hash(&self) -> u64 {
        let mut hasher = FxHasher::default();
        self.for_each_word(|word| hasher.write_isize(word));
        hasher.finish()
    }

    #[inline]
    pub fn fits(&self, Key(words): &Key) -> bool {
        let mut words = words.iter().copied();
        let is_same = self.all_layouts(|word, shape, strides| {
            words.next() == Some(word)
                && shape.iter().zip(strides).all(|(&extent, &stride)| {
                    words.next() == Some(extent as isize) && words.next() == Some(stride)
                })
        });
        is_same && words.next().is_none()
    }

    /// The outputs that are added to.
    pub fn sums(&self) -> impl Iterator<Item = (usize, &'a Output<'a>)> {
        self.outputs.iter().enumerate().filter(|(_, output)| output.is_added_to)
    }

    pub fn resolve(&self) -> Result<Vec<Resolved<'a>>> {
        let held_by = |position: usize, output| Resolved {
            input: Input::held_by(output),
            replaced_by: Some(position),
        };
        let given = self.inputs.iter().map(|input| {
            let Some(name) = input.output_name() else {
                return Ok(Resolved { input: input.clone(), replaced_by: None });
            };
            let position = self.output_names.position(name)?;
            let output = self.outputs.get(position).ok_or_else(|| {
                argument(format!(
                    "an input is to come from the output `{name}`, which is given no array"
                ))
                .help("only `run_into` and prepared calls can update an array in place")
            })?;
            Ok(held_by(position, output))
        });
        given.chain(self.sums().map(|(position, output)| Ok(held_by(position, output)))).collect()
    }

    pub fn dtype(&self, inputs: &[Resolved]) -> DType {
        let arrays = inputs[..self.inputs.len()].iter().filter(|it| !it.input.is_number());
        let floats = arrays.map(|it| it.input.element).filter(|element| element.is_float());
        let mut outputs = self.outputs.iter().map(|output| output.element);
        let is_dtype =
            |element: &ElementType| matches!(element, ElementType::F32 | ElementType::F64);
        match floats.max_by_key(|element| element.bytes()).or_else(|| outputs.find(is_dtype)) {
            Some(ElementType::F64) | None => DType::F64,
            Some(_) => DType::F32,
        }
    }

    pub fn output_layouts(&self, inputs: &[Resolved]) -> Vec<OutputLayout> {
        let layout = |output: &Output| OutputLayout {
            element: output.element,
            shape: output.shape.clone(),
            strides: output.strides.clone(),
            is_aligned: is_worth_aligning(output),
            is_in_place: false,
        };
        let mut layouts = Vec::from_iter(self.outputs.iter().map(layout));
        for output in inputs.iter().filter_map(|input| input.replaced_by) {
            layouts[output].is_in_place = true;
        }
        layouts
    }
}

impl Key {
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.0)
    }
}

impl Resolved<'_> {
    pub fn layout(&self) -> InputLayout {
        InputLayout {
            element: self.input.element,
            shape: self.input.shape.clone(),
            strides: self.input.strides.clone(),
            is_misaligned: self.input.is_misaligned(),
            replaced_by: self.replaced_by,
        }
    }
}

#[inline]
fn word(element: ElementType, shape: &[usize], flags: [bool; 2]) -> isize {
    let [first, second] = flags.map(isize::from);
    (shape.len() as isize) << 8 | (element as isize) << 2 | first << 1 | second
}

/// Whether an output starts on a cache line. That is no part of the key where it is too small to matter.
#[inline]
fn is_worth_aligning(output: &Output) -> bool {
    output.pointer.addr().is_multiple_of(ALIGNMENT)
        && output.shape.iter().fold(1usize, |size, &extent| size.wrapping_mul(extent)) > 1 << 16
}
