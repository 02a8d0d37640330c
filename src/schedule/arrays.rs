//! The caller's arrays, and the copies that a call makes of those that kernels cannot read in place.

use crate::array::Walk;
use crate::costs::chunks::COPIED_ELEMENTS;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::element::{DType, ElementType};
use crate::flat::{Flat, Id, Leaf, Move, Op};
use crate::fusion::{Fusing, IndexArray, Request};
use crate::shape::{self, Shape, Strides};

/// The most chunks that the copy of one array is cut into.
const MOST_COPY_CHUNKS: usize = 1024;

/// How many chunks a copy of so many elements is made in.
pub fn copy_chunks(size: usize) -> usize {
    size.div_ceil(COPIED_ELEMENTS).min(MOST_COPY_CHUNKS)
}

pub struct InputLayout {
    pub element: ElementType,
    pub shape: Shape,
    pub strides: Strides,
    pub is_misaligned: bool,
}

#[derive(Clone)]
pub struct OutputLayout {
    pub dtype: DType,
    pub shape: Shape,
    pub strides: Strides,
    /// It starts on a cache line.
    pub is_aligned: bool,
}

/// The arrays of a call, in the program's order.
pub struct Layouts<'a> {
    pub dtype: DType,
    pub inputs: &'a [InputLayout],
    pub outputs: Vec<OutputLayout>,
}

impl Layouts<'_> {
    /// What fusion needs to know of them.
    pub fn request(&self, fusing: Fusing) -> Request {
        Request {
            input_strides: self.inputs.iter().map(|input| input.strides_in(self.dtype)).collect(),
            output_strides: self.outputs.iter().map(|output| output.strides.clone()).collect(),
            fusing,
        }
    }
}

impl OutputLayout {
    /// The layout of an output that the call allocates itself.
    pub fn fresh(dtype: DType, shape: &[usize]) -> OutputLayout {
        let strides = shape::standard_strides(shape);
        OutputLayout { dtype, shape: shape.into(), strides, is_aligned: true }
    }
}

impl InputLayout {
    /// The shape of its copy in `dtype`, if it needs one.
    pub(super) fn converted(&self, dtype: DType) -> Option<Shape> {
        let distinct = |(&extent, &stride): (&usize, &isize)| if stride == 0 { 1 } else { extent };
        let needs_copy = self.element != dtype.element() || self.is_misaligned;
        needs_copy.then(|| self.shape.iter().zip(&self.strides).map(distinct).collect())
    }

    /// The strides that kernels see.
    fn strides_in(&self, dtype: DType) -> Strides {
        let Some(distinct) = self.converted(dtype) else { return self.strides.clone() };
        let strides = shape::standard_strides(&distinct).into_iter().zip(&distinct);
        strides.map(|(stride, &extent)| if extent == 1 { 0 } else { stride }).collect()
    }
}

/// An input that is copied to the workspace in the call's dtype. Its broadcast axes stay broadcast.
pub struct Conversion {
    pub input: usize,
    pub element: ElementType,
    pub walk: Walk,
    /// Where the copy goes in the workspace.
    pub offset: usize,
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
    /// Where the copy goes in the workspace.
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
        let Some(&Op::Leaf(Leaf::Input(input))) = moves.pop().map(|id| &flat[id].op) else {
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
