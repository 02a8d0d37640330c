//! Joins the loops that carry some of the same values.
//!
//! Each derivative of a loop is a loop of its own, which also carries the original's values and the lower
//! orders. Two carries are the same if they start so, and if their next values are once that is assumed.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Opened, Run, Wanted};
use crate::cancel;
use crate::diagnostic::Result;
use crate::flat::{Builder, Flat, Id, Operands};

impl Flat {
    pub fn merged_loops(&self) -> Result<Flat> {
        let depths = self.loop_depths();
        let mut peers: BTreeMap<_, Vec<Run>> = BTreeMap::new();
        for run in self.runs() {
            peers
                .entry((depths[run.first().index()], run.of.count, run.of.numbering))
                .or_default()
                .push(run);
        }
        let mut order = Vec::from_iter(self.ids().filter(|&id| self[id].as_result().is_none()));
        order.sort_by_key(|id| depths[id.index()]);
        let mut graph = Builder::new(self.typing.clone());
        let mut moved = vec![Id(0); self.nodes.len()];
        let mut order = order.into_iter().peekable();
        let peers = peers.into_iter().map(|((depth, ..), runs)| (depth, runs));
        for (depth, runs) in peers.chain([(usize::MAX, Vec::new())]) {
            while let Some(id) = order.next_if(|id| depths[id.index()] < depth) {
                let node = &self[id];
                let x: Operands = node.operands.iter().map(|id| moved[id.index()]).collect();
                graph.origin = node.origin;
                moved[id.index()] = graph.apply(node.op.clone(), &x, &node.shape);
            }
            if !runs.is_empty() {
                Peers::new(self, &mut graph, runs, &moved).merge(&mut moved)?;
            }
        }
        let outputs = self.outputs.iter().map(|id| moved[id.index()]).collect();
        let merged = self.rebuilt(graph, outputs, |id| std::slice::from_ref(&moved[id.index()]));
        merged.with_bodies(Flat::merged_loops)
    }

    /// For each node, the most loops that run one after another before it is known.
    fn loop_depths(&self) -> Vec<usize> {
        let mut depths: Vec<usize> = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            let before = node.operands.iter().map(|id| depths[id.index()]).max().unwrap_or(0);
            depths.push(before + usize::from(node.as_result().is_some()));
        }
        depths
    }
}

/// Loops of one count, none of which needs another.
struct Peers<'a> {
    old: &'a Flat,
    graph: &'a mut Builder,
    /// Their operands are in the new graph, and their results in the old.
    runs: Vec<Run>,
    /// For each run and each of its carries, the number of those that are taken to be the same.
    classes: Vec<Vec<usize>>,
}

/// Numbers each distinct key, in the order that they come.
fn numbered<K: std::hash::Hash + Eq>(keys: Vec<Vec<K>>) -> Vec<Vec<usize>> {
    let mut numbers = FxHashMap::default();
    let mut number = |key: K| {
        let next = numbers.len();
        *numbers.entry(key).or_insert(next)
    };
    keys.into_iter().map(|keys| keys.into_iter().map(&mut number).collect()).collect()
}

impl<'a> Peers<'a> {
    fn new(old: &'a Flat, graph: &'a mut Builder, mut runs: Vec<Run>, moved: &[Id]) -> Self {
        for operand in runs.iter_mut().flat_map(|run| &mut run.operands) {
            *operand = moved[operand.index()];
        }
        let starts = |run: &Run| {
            (0..run.of.carried)
                .map(|carry| (run.operands[carry], run.of.result_type(carry)))
                .collect()
        };
        let classes = numbered(runs.iter().map(starts).collect());
        Peers { old, graph, runs, classes }
    }

    /// Notes the new node of each of their results.
    fn merge(mut self, moved: &mut [Id]) -> Result<()> {
        let opened = loop {
            let opened = self.open();
            cancel::after_nodes(self.runs.iter().map(|run| run.of.body.nodes.len()).sum())?;
            let steps = |(classes, opened): (&Vec<usize>, &Opened)| {
                classes.iter().copied().zip(opened.outputs.iter().copied()).collect()
            };
            let classes = numbered(self.classes.iter().zip(&opened).map(steps).collect());
            if std::mem::replace(&mut self.classes, classes) == self.classes {
                break opened;
            }
        };
        for family in self.families() {
            let results = family.iter().flat_map(|&member| {
                let opened = &opened[member];
                self.runs[member].results.iter().map(|&(result, id)| (id, opened.result(result)))
            });
            let (ids, wanted): (Vec<Id>, Vec<Wanted>) = results.unzip();
            self.graph.origin = self.old[ids[0]].origin;
            for (old, new) in ids.into_iter().zip(self.graph.close(opened[0].open, &wanted)) {
                moved[old.index()] = new;
            }
        }
        Ok(())
    }

    /// Opens all as one loop, with a slot for each class and for each array.
    fn open(&mut self) -> Vec<Opened> {
        let graph = &mut *self.graph;
        let open = graph.begin_like(&self.runs[0].of);
        let mut carries = FxHashMap::default();
        let mut rows = FxHashMap::default();
        let open_one = |(run, classes): (&Run, &Vec<usize>)| {
            graph.origin = self.old[run.first()].origin;
            let mut slots = graph.slots(open, &run.of, &run.operands, |_| Operands::new());
            for (slot, &class) in slots.iter_mut().zip(classes) {
                *slot = *carries.entry(class).or_insert(*slot);
            }
            for side in run.of.rows() {
                slots[side] = *rows.entry(run.operands[side]).or_insert(slots[side]);
            }
            let copies = graph.replay(&run.of.body, &slots, Clone::clone);
            graph.opened(open, (&run.of, &run.operands), slots, &copies)
        };
        self.runs.iter().zip(&self.classes).map(open_one).collect()
    }

    /// The sets of runs that are linked by the carries that they share.
    fn families(&self) -> Vec<Vec<usize>> {
        let mut families: Vec<Vec<usize>> = Vec::new();
        for (run, classes) in self.classes.iter().enumerate() {
            let shares = |&other: &usize| self.classes[other].iter().any(|it| classes.contains(it));
            let linked = families.extract_if(.., |family| family.iter().any(shares));
            let family = linked.flatten().chain([run]).collect();
            families.push(family);
        }
        families
    }
}
