//! Writes a loop of the tape in plain operations.
//!
//! Gates, factors and exponents end with each step, as they do at a matmul. What the body has to watch is
//! added up in carries of its own.

use super::super::finish::{Finisher, Finishing};
use super::super::tape::{Calculus, Tape};
use crate::diagnostic::Result;
use crate::flat::loops::{Binding, OpenLoop, Run, Wanted};
use crate::flat::{Builder, Id, Operands};
use crate::graph::Binary;

/// Writes the results of `run` that have nodes.
pub fn write(finishing: Finishing, finisher: &mut dyn Finisher, run: &Run<Calculus>) -> Result<()> {
    let of = &*run.of;
    let is_needed = of.sources(run.positions(), |node| 0..node.evaluated().len());
    let unread = finisher.graph().constant(0.0);
    let operand = |(&id, &is_needed): (&Id, &bool)| match is_needed {
        true => finisher.argument(id),
        false => finisher.graph().broadcast(unread, &finishing.tape[id].shape),
    };
    let operands = Vec::from_iter(run.operands.iter().zip(&is_needed).map(operand));
    let graph = finisher.graph();
    let (origin, open) = (graph.origin, graph.begin_like(of));
    let slots = graph.slots(open, of, &operands, |_| Operands::new());

    let carries = Vec::from_iter((0..of.carried).filter(|&carry| is_needed[carry]));
    let collected = run.positions().filter(|&result| result >= of.carried);
    let outputs = carries.iter().copied().chain(collected).map(|result| of.body.outputs[result]);
    let body = Finishing { tape: &Tape::of_body(of), ..finishing };
    // A derivative that is carried or collected keeps its NaN, and is watched where it is used.
    let is_users =
        |&&carry: &&usize| of.input(carry).is_some_and(|it| it.origin.derivative.is_none());
    let leaving =
        Vec::from_iter(carries.iter().filter(is_users).map(|&carry| of.body.outputs[carry]));
    let step = body.write(graph, Some(&slots), [&Vec::from_iter(outputs), &leaving], &[])?;
    graph.origin = origin;

    let mut values = step.values.into_iter();
    for (&carry, next) in carries.iter().zip(&mut values) {
        graph.bind(open, slots[carry], Binding::Carry { first: operands[carry], next });
    }
    let result = |result: usize| match result < of.carried {
        true => Some(Wanted::Last(slots[result])),
        false => values.next().map(Wanted::Collected),
    };
    let mut wanted = Vec::from_iter(run.positions().filter_map(result));
    let inside = graph.inside(open, step.watched.clone());
    let (changing, fixed): (Vec<Id>, Vec<Id>) =
        step.watched.iter().partition(|id| inside.binary_search(id).is_ok());
    wanted.extend(changing.into_iter().map(|value| total(graph, open, value)));
    let mut results = graph.close(open, &wanted).into_iter();
    for (&(_, id), result) in run.results.iter().zip(&mut results) {
        finisher.set(id, result);
    }
    results.chain(fixed).for_each(|total| finisher.watch(total));
    Ok(())
}

fn total(graph: &mut Builder, open: OpenLoop, value: Id) -> Wanted {
    let (slot, first) = (graph.slot_like(open, value, &[]), graph.constant(0.0));
    let next = graph.binary(Binary::Add, slot, value);
    graph.bind(open, slot, Binding::Carry { first, next });
    Wanted::Last(slot)
}
