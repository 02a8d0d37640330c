//! Cuts a graph with loops into stages: loops, and the pieces of graph between them.
//!
//! A piece is planned as a program of its own, and so is the body of a loop. What passes from one stage to a
//! later one lies in an array of the workspace.

mod cutter;
mod recurrence;

use crate::element::ElementType;
use crate::flat::loops::Run;
use crate::flat::{Flat, Id};
use crate::shape::{self, Shape, Strides};
pub use cutter::stages;
pub use recurrence::{Port, Recurrence};

use super::{InputLayout, OutputLayout};

pub struct Stages {
    pub stages: Vec<Stage>,
    pub arrays: SharedArrays,
}

pub enum Stage {
    Piece(Piece, Flat),
    Loop(Site),
}

/// The arrays that stages share.
#[derive(Default)]
pub struct SharedArrays {
    /// Where each starts in the workspace, in bytes.
    pub offsets: Vec<usize>,
    /// The bytes that they take together.
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Input(usize),
    Output(usize),
    /// A position among the [`SharedArrays`].
    Shared(usize),
}

/// Where a value lies.
#[derive(Clone)]
pub struct Located {
    pub home: Home,
    pub element: ElementType,
    pub shape: Shape,
    /// In elements, as the strides are.
    pub offset: isize,
    pub strides: Strides,
}

/// The arrays of a piece, each with the node of the whole graph that it holds.
pub struct Piece {
    /// Those after the inputs of the whole graph.
    pub inputs: Vec<(Id, Located)>,
    pub outputs: Vec<(Id, Located)>,
}

/// A loop with its arrays.
pub struct Site {
    pub run: Run,
    pub operands: Vec<Located>,
    /// All of them. Each is dense.
    pub results: Vec<Located>,
    /// A second array for each carry. The steps write to those and to the results in turn.
    pub spares: Vec<Located>,
}

impl Located {
    fn dense(home: Home, element: ElementType, shape: &[usize]) -> Located {
        Located {
            home,
            element,
            shape: shape.into(),
            offset: 0,
            strides: shape::standard_strides(shape),
        }
    }

    /// Its first row.
    fn row(&self) -> Located {
        Located { shape: self.shape[1..].into(), strides: self.strides[1..].into(), ..*self }
    }

    pub fn as_input(&self) -> InputLayout {
        let Located { element, shape, strides, .. } = self.clone();
        InputLayout { element, shape, strides, is_misaligned: false, replaced_by: None }
    }

    /// It is soon read again, so it should not bypass the cache.
    pub fn as_output(&self) -> OutputLayout {
        let Located { element, shape, strides, .. } = self.clone();
        OutputLayout { element, shape, strides, is_aligned: false, is_in_place: false }
    }
}

impl Site {
    /// What the body reads in the first step.
    pub fn body_inputs(&self) -> Vec<Located> {
        let of = &self.run.of;
        let rows = self.operands[of.rows()].iter().map(Located::row);
        let fixed = self.operands[of.fixed()].iter().cloned();
        self.results[..of.carried].iter().cloned().chain(rows).chain(fixed).collect()
    }

    /// What it writes there.
    pub fn body_outputs(&self) -> Vec<Located> {
        let (carries, collected) = self.results.split_at(self.run.of.carried);
        carries.iter().cloned().chain(collected.iter().map(Located::row)).collect()
    }
}

impl Stage {
    /// The arrays that it reads, apart from the inputs that a piece has of the whole graph.
    pub fn reads(&self) -> Box<dyn Iterator<Item = &Located> + '_> {
        match self {
            Stage::Piece(piece, _) => Box::new(piece.inputs.iter().map(|(_, array)| array)),
            Stage::Loop(site) => Box::new(site.operands.iter()),
        }
    }

    pub fn writes(&self) -> Box<dyn Iterator<Item = &Located> + '_> {
        match self {
            Stage::Piece(piece, _) => Box::new(piece.outputs.iter().map(|(_, array)| array)),
            Stage::Loop(site) => Box::new(site.results.iter().chain(&site.spares)),
        }
    }
}
