//! Finds the carries that only add up terms. No step reads one, so its terms may be added in any way.

use rustc_hash::FxHashMap;

use crate::flat::loops::{Binding, OpenLoop, Run, Wanted};
use crate::flat::{Builder, Id, Map, Op};
use crate::graph::{Binary, Unary};

/// A run that has been opened for the results that have nodes.
pub struct OpenRun {
    pub open: OpenLoop,
    pub wanted: Vec<Wanted>,
    /// For each of those, what it adds up, if it is such a carry.
    pub totals: Vec<Option<Total>>,
}

pub struct Total {
    pub first: Id,
    pub terms: Vec<Id>,
}

impl OpenRun {
    pub fn new(graph: &mut Builder, run: &Run, operands: &[Id]) -> OpenRun {
        let opened = graph.open(&run.of, operands);
        let wanted = Vec::from_iter(run.positions().map(|result| opened.result(result)));
        let mut uses: FxHashMap<Id, usize> = FxHashMap::default();
        for id in graph.inside(opened.open, wanted.iter().map(|it| it.value())) {
            let used = match graph.binding(opened.open, id) {
                Some(Binding::Carry { next, .. }) => &[next][..],
                Some(Binding::Row(_)) => &[],
                None => &graph[id].operands,
            };
            used.iter().for_each(|&used| *uses.entry(used).or_default() += 1);
        }
        for collected in wanted.iter().filter(|it| matches!(it, Wanted::Collected(_))) {
            *uses.entry(collected.value()).or_default() += 1;
        }
        let origin = graph.origin;
        let totals =
            wanted.iter().map(|&wanted| total(graph, opened.open, wanted, &uses)).collect();
        graph.origin = origin;
        OpenRun { open: opened.open, wanted, totals }
    }

    /// A new carry that adds `terms` to `first`, in this `shape`.
    pub fn sum(&self, graph: &mut Builder, first: Id, terms: &[Id], shape: &[usize]) -> Wanted {
        let slot = graph.slot(self.open, graph.stored_type(terms[0]), shape, &[]);
        let origin = graph.origin;
        let next = terms.iter().fold(slot, |sum, &term| {
            graph.origin = graph[term].origin;
            graph.binary(Binary::Add, sum, term)
        });
        graph.origin = origin;
        graph.bind(self.open, slot, Binding::Carry { first, next });
        Wanted::Last(slot)
    }
}

/// `uses` counts those of each node in the loop.
fn total(
    graph: &mut Builder,
    open: OpenLoop,
    wanted: Wanted,
    uses: &FxHashMap<Id, usize>,
) -> Option<Total> {
    let Wanted::Last(slot) = wanted else { return None };
    let Binding::Carry { first, next } = graph.binding(open, slot)? else { return None };
    let (mut terms, mut has_slot) = (Vec::new(), false);
    let mut pending = vec![(next, false)];
    while let Some((id, is_negative)) = pending.pop() {
        let node = graph[id].clone();
        graph.origin = node.origin;
        let is_own = uses.get(&id) == Some(&1)
            && node.shape == graph[slot].shape
            && node.dtype == graph[slot].dtype;
        match (is_own.then_some(&node.op), &*node.operands) {
            (Some(_), _) if id == slot && !is_negative => has_slot = true,
            (Some(&Op::Map(Map::Binary(sign @ (Binary::Add | Binary::Sub)))), &[a, b])
                if id > slot =>
            {
                pending.extend([(b, is_negative != (sign == Binary::Sub)), (a, is_negative)]);
            }
            (Some(Op::Map(Map::MulAdd)), &[a, b, c]) if id > slot => {
                let product = graph.binary(Binary::Mul, a, b);
                terms.push(signed(graph, product, is_negative));
                pending.push((c, is_negative));
            }
            _ => terms.push(signed(graph, id, is_negative)),
        }
    }
    (has_slot && !terms.is_empty()).then_some(Total { first, terms })
}

fn signed(graph: &mut Builder, term: Id, is_negative: bool) -> Id {
    if is_negative { graph.unary(Unary::Negative, term) } else { term }
}
