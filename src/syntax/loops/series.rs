//! Lists that a loop has added to. Their length is known only with the shapes.

use std::rc::Rc;

use super::super::Span;
use super::super::item::{Item, Meaning, Writer};
use crate::diagnostic::Result;
use crate::graph::{Arranging, NodeId, Op};

#[derive(Clone)]
pub struct Series {
    pub(super) pieces: Rc<[Piece]>,
    /// A loop is adding to it, and it has only what the current step has added.
    pub(super) is_growing: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Piece {
    One(NodeId),
    /// Each row of this array.
    Rows(NodeId),
}

impl Series {
    pub fn piece_count(&self) -> usize {
        self.pieces.len()
    }

    pub(super) fn with(&self, piece: Piece) -> Series {
        Series { pieces: self.pieces.iter().copied().chain([piece]).collect(), ..*self }
    }
}

impl Writer<'_> {
    /// `list` with one more `item`.
    pub fn append(&mut self, list: &Item, item: Item, span: Span) -> Result<Meaning> {
        match &list.meaning {
            Meaning::List(list) if !list.is_tuple => {
                self.new_list(list.items.iter().cloned().chain([item]).collect(), false, span)
            }
            Meaning::Series(series) => {
                Ok(Meaning::Series(series.with(Piece::One(self.array(&item)?))))
            }
            _ => Err(self
                .mismatch(list, "a list")
                .help("start with `path = []`; to join arrays, write `concat([a, b])`")),
        }
    }

    /// The items of a list in the other order, or the rows of an array.
    pub fn reversed(&mut self, item: &Item, span: Span) -> Result<Meaning> {
        if let Meaning::List(list) = &item.meaning {
            return self.new_list(list.items.iter().rev().cloned().collect(), false, span);
        }
        let array = self.array(item)?;
        self.push(Op::Arrange(Arranging::Flip(Some(vec![0]))), &[array], span).map(Meaning::Node)
    }

    /// A list that a loop is to add to.
    pub(super) fn as_series(&mut self, item: &Item) -> Result<Series> {
        match &item.meaning {
            Meaning::Series(series) => Ok(series.clone()),
            Meaning::List(list) if !list.is_tuple => {
                let pieces = self.list(item)?.into_iter().map(Piece::One).collect();
                Ok(Series { pieces, is_growing: false })
            }
            _ => Err(self.mismatch(item, "a list").help("start with `path = []`")),
        }
    }

    /// The items of a list that is complete, along a new first axis.
    pub fn series_array(&mut self, series: &Series, span: Span) -> Result<NodeId> {
        if series.is_growing {
            let error = self.file.error(span, "a list cannot be read in the loop that adds to it");
            return Err(error.help("keep what the next step needs in a name of its own"));
        }
        self.stacked(&series.pieces, span)
    }

    pub(super) fn stacked(&mut self, pieces: &[Piece], span: Span) -> Result<NodeId> {
        let rows = |&piece: &Piece| match piece {
            Piece::One(item) => self.push(Op::Stack { axis: 0 }, &[item], span),
            Piece::Rows(rows) => Ok(rows),
        };
        let parts = pieces.iter().map(rows).collect::<Result<Vec<_>>>()?;
        self.push(Op::Concat { axis: 0 }, &parts, span)
    }

    /// `stack` or `concat` of a list, given as the array of its items.
    pub fn join_rows(&mut self, op: &Op, rows: NodeId, span: Span) -> Result<NodeId> {
        let arranging = match *op {
            Op::Concat { axis } => Arranging::JoinRows(axis),
            Op::Stack { axis } => Arranging::Moveaxis { from: vec![0], to: vec![axis] },
            _ => unreachable!("nothing else joins a list"),
        };
        self.push(Op::Arrange(arranging), &[rows], span)
    }
}
