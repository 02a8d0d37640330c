//! The loops of a finished graph, each with all its results together.

use std::convert::Infallible;

use rustc_hash::FxHashMap;

use super::{Looping, SharedLoop};
use crate::diagnostic::Result;
use crate::flat::{Builder, Flat, Id, Node, Op, Operands};

/// One loop on one list of operands.
pub struct Run<X = Infallible> {
    pub of: SharedLoop<X>,
    pub operands: Operands,
    /// The position of each result that has a node, with that node.
    pub results: Vec<(usize, Id)>,
}

impl<X: Clone> Run<X> {
    /// Those of these `nodes`, in the order of their first results.
    pub fn all<'a>(nodes: impl IntoIterator<Item = (Id, &'a Node<X>)>) -> Vec<Run<X>>
    where
        X: 'a,
    {
        let mut runs: Vec<Run<X>> = Vec::new();
        let mut numbers = FxHashMap::default();
        for (id, node) in nodes {
            let Some((of, result)) = node.as_result() else { continue };
            let number = *numbers.entry((of, &node.operands)).or_insert_with(|| {
                runs.push(Run { of: of.clone(), operands: node.operands.clone(), results: vec![] });
                runs.len() - 1
            });
            runs[number].results.push((result, id));
        }
        runs
    }

    /// The node of its first result.
    pub fn first(&self) -> Id {
        self.results[0].1
    }

    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.results.iter().map(|&(result, _)| result)
    }
}

impl Flat {
    pub fn has_loops(&self) -> bool {
        self.nodes.iter().any(|node| node.as_result().is_some())
    }

    pub fn runs(&self) -> Vec<Run> {
        Run::all(self.ids().zip(&self.nodes))
    }

    /// A copy in which `replace` may give the results of each run that have nodes. It gets the operands in the copy.
    pub fn rebuild_runs(
        &self,
        mut replace: impl FnMut(&mut Builder, &Run, &[Id]) -> Result<Option<Vec<Id>>>,
    ) -> Result<Flat> {
        let runs = self.runs();
        let mut runs = runs.iter().peekable();
        let mut replaced = FxHashMap::default();
        self.try_rebuild(|graph, id, operands| {
            if let Some(run) = runs.next_if(|run| run.first() == id) {
                let results = replace(graph, run, operands)?;
                replaced.extend(
                    run.results.iter().map(|&(_, id)| id).zip(results.into_iter().flatten()),
                );
            }
            Ok(replaced.remove(&id))
        })
    }

    /// The same graph with the body of each loop changed by `change`, which keeps its inputs and outputs.
    pub fn with_bodies(mut self, change: impl Fn(&Flat) -> Result<Flat>) -> Result<Flat> {
        let mut changed: FxHashMap<SharedLoop, SharedLoop> = FxHashMap::default();
        for node in &mut self.nodes {
            let Op::Loop(Looping::Result(of, _)) = &mut node.op else { continue };
            if !changed.contains_key(of) {
                changed.insert(of.clone(), of.with_body(change(&of.body)?).shared());
            }
            *of = changed[of].clone();
        }
        Ok(self)
    }
}
