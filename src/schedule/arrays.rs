//! The caller's arrays, and the copies that a call makes of those that kernels cannot read in place.

use super::memory::Address;
use crate::array::Walk;
use crate::costs::chunks::COPIED_ELEMENTS;
use crate::costs::tiles::LEAST_CONVERTED_IN_PLACE;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::element::ElementType;
use crate::flat::{Flat, Id, Leaf, Move, Op, Reading, Typing};
use crate::fusion::{Fusing, Given, IndexArray, Request};
use crate::lower::InputType;
use crate::shape::{self, Shape, Strides};

/// The most chunks that the copy of one array is cut into.
const MOST_COPY_CHUNKS: usize = 1024;

/// How many chunks a copy of so many elements is made in.
pub fn copy_chunks(size: usize) -> usize {
    size.div_ceil(COPIED_ELEMENTS).min(MOST_COPY_CHUNKS)
}

#[derive(Clone)]
pub struct InputLayout {
    pub element: ElementType,
    pub shape: Shape,
    pub strides: Strides,
    pub is_misaligned: bool,
    /// The output whose array it is, if any.
    pub replaced_by: Option<usize>,
}

#[derive(Clone)]
pub struct OutputLayout {
    pub element: ElementType,
    pub shape: Shape,
    pub strides: Strides,
    /// It starts on a cache line.
    pub is_aligned: bool,
    /// It is written straight over the inputs that it replaces.
    pub is_in_place: bool,
}

/// The arrays of a call, in the program's order.
pub struct Layouts<'a> {
    pub typing: Typing,
    pub inputs: &'a [InputLayout],
    pub outputs: Vec<OutputLayout>,
}

impl Layouts<'_> {
    /// What fusion needs to know of them.
    pub fn request(&self, fusing: Fusing) -> Request {
        let readings = |input| [false, true].map(|is_wide| self.given(Reading { input, is_wide }));
        Request {
            inputs: (0..self.inputs.len()).map(readings).collect(),
            output_strides: self.outputs.iter().map(|output| output.strides.clone()).collect(),
            fusing,
        }
    }

    /// The shape of the copy that is made for this reading of an input, if it needs one.
    pub(super) fn copied(&self, reading: Reading) -> Option<Shape> {
        let InputLayout { element, shape, strides, is_misaligned, .. } =
            &self.inputs[reading.input];
        let distinct = |(&extent, &stride): (&usize, &isize)| if stride == 0 { 1 } else { extent };
        let distinct: Shape = shape.iter().zip(strides).map(distinct).collect();
        let is_widened = element.is_half() || (element.is_float() && reading.is_wide);
        let is_in_place = *element == self.typing.of_input(reading).element()
            || (is_widened && distinct.iter().product::<usize>() >= LEAST_CONVERTED_IN_PLACE);
        (*is_misaligned || !is_in_place).then_some(distinct)
    }

    pub(super) fn given(&self, reading: Reading) -> Given {
        let InputLayout { element, strides, .. } = &self.inputs[reading.input];
        let Some(distinct) = self.copied(reading) else {
            return Given { element: *element, strides: strides.clone() };
        };
        let strides = shape::standard_strides(&distinct).into_iter().zip(&distinct);
        let strides = strides.map(|(stride, &extent)| if extent == 1 { 0 } else { stride });
        Given { element: self.typing.of_input(reading).element(), strides: strides.collect() }
    }
}

impl InputLayout {
    pub fn input_type(&self) -> InputType {
        InputType { element: self.element, shape: self.shape.clone() }
    }
}

impl OutputLayout {
    /// The layout of an output that the call allocates itself.
    pub fn fresh(element: ElementType, shape: &[usize]) -> OutputLayout {
        let strides = shape::standard_strides(shape);
        OutputLayout { element, shape: shape.into(), strides, is_aligned: true, is_in_place: false }
    }
}

/// An input that is copied to the workspace as kernels take it. Its broadcast axes stay broadcast.
pub struct Conversion {
    pub reading: Reading,
    pub element: ElementType,
    pub walk: Walk,
    /// The copy, of f32, f64 or i64.
    pub to: Address,
}

/// An array of indices that is checked, and copied to the workspace as row-major `u32`.
pub struct IndexCopy {
    pub array: IndexArray,
    pub size: usize,
    pub input: usize,
    pub element: ElementType,
    pub input_strides: Strides,
    /// Where it starts in the input and how it lies there, unless strides cannot say.
    pub walk: Option<(isize, Walk)>,
    /// How many indices of the workspace stand before the copy.
    pub offset: usize,
}

impl IndexCopy {
    pub(super) fn new(
        flat: &Flat,
        array: &IndexArray,
        inputs: &[InputLayout],
        offset: usize,
    ) -> Result<IndexCopy> {
        let beneath = |&id: &Id| flat[id].operands.first().copied();
        let mut moves: Vec<Id> = std::iter::successors(Some(array.node), beneath).collect();
        let Some(&Op::Leaf(Leaf::Input(Reading { input, .. }))) =
            moves.pop().map(|id| &flat[id].op)
        else {
            return Err(Error::new(ErrorKind::Internal, "an index does not come from an input"));
        };
        let InputLayout { element, strides, .. } = &inputs[input];
        let node = &flat[array.node];
        let walk = moved_layout(flat, &moves, strides)
            .map(|(start, strides)| (start, Walk::new(&node.shape, &strides)));
        Ok(IndexCopy {
            array: array.clone(),
            size: node.size(),
            input,
            element: *element,
            input_strides: strides.clone(),
            walk,
            offset,
        })
    }
}

/// The start and the strides that these views and reshapes, outermost first, make of an array.
fn moved_layout(flat: &Flat, moves: &[Id], strides: &[isize]) -> Option<(isize, Strides)> {
    let mut start = 0;
    let mut strides = Strides::from_slice(strides);
    for node in moves.iter().rev().map(|&id| &flat[id]) {
        if let Op::Move(Move::View(picks)) = &node.op {
            let (offset, viewed) = shape::view_strides(&strides, picks, node.shape.len());
            start += offset;
            strides = viewed;
        } else {
            strides = shape::reshape_strides(&flat[node.operands[0]].shape, &strides, &node.shape)?;
        }
    }
    Some((start, strides))
}
