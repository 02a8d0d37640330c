//! The way that an access takes through memory as a step goes over its domain.

use super::memory::{Address, Placed, PlacedIndices};
use crate::fusion::{Access, Step, Window};
use crate::shape::{self, Strides};

/// An access in memory.
#[derive(Clone, Debug)]
pub struct Path {
    pub address: Address,
    /// From the address to the element at the start of the domain, or of the windows.
    pub offset: isize,
    /// One for each axis of the domain.
    pub strides: Strides,
    pub windows: Vec<Window>,
    pub index: Option<IndexPath>,
    /// Its elements are not what its step computes on, so they are converted as they are read or written.
    pub is_foreign: bool,
}

/// Where an access finds its indices, which are `u32`.
#[derive(Clone, Debug)]
pub struct IndexPath {
    /// The start of the index array in the workspace, counted in indices.
    pub array: usize,
    pub offset: isize,
    pub strides: Strides,
    /// How far one step of the index moves in the buffer.
    pub step: isize,
    /// Every index is less than this.
    pub extent: usize,
}

impl Path {
    pub(super) fn new(
        access: &Access,
        placed: &Placed,
        step: &Step,
        indices: &[PlacedIndices],
    ) -> Path {
        let rank = step.domain.len();
        let is_foreign = !step.float.carries(placed.address.element);
        let (offset, mut strides) = shape::view_strides(&placed.strides, &access.picks, rank + 1);
        let step = strides.pop().unwrap_or(0);
        let index = access.index.as_ref().map(|indexing| {
            let array = &indices[indexing.array];
            let (offset, strides) = shape::view_strides(&array.strides, &indexing.picks, rank);
            IndexPath { array: array.start, offset, strides, step, extent: array.extent }
        });
        Path {
            address: placed.address,
            offset,
            strides,
            windows: access.windows.to_vec(),
            index,
            is_foreign,
        }
    }

    /// Whether the element changes along `axis` in a way that no stride describes.
    pub fn is_irregular(&self, axis: usize) -> bool {
        self.index.as_ref().is_some_and(|index| index.strides[axis] != 0)
            || self.windows.iter().any(|window| window.axis == axis && window.period > 1)
    }

    /// Whether strides alone describe it.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.windows.is_empty() && self.index.is_none()
    }

    pub fn varies(&self, axis: usize) -> bool {
        self.strides[axis] != 0 || self.is_irregular(axis)
    }

    /// Whether every position along `axis` sees the same element, or the same 0.
    pub fn repeats(&self, axis: usize) -> bool {
        !self.varies(axis) && self.windows.iter().all(|window| window.axis != axis)
    }

    /// The same path over the axes `order` of its domain; `None` is a new axis of extent 1.
    pub fn reorder(&mut self, order: &[Option<usize>]) {
        let pick = |strides: &Strides| {
            order.iter().map(|axis| axis.map_or(0, |axis| strides[axis])).collect()
        };
        self.strides = pick(&self.strides);
        if let Some(index) = &mut self.index {
            index.strides = pick(&index.strides);
        }
        for window in &mut self.windows {
            window.axis = order.iter().position(|&axis| axis == Some(window.axis)).unwrap_or(0);
        }
    }
}
