//! `vmap`: writes what was computed for one position again, for all positions along a new first axis.
//!
//! The position is an index, and a row is what that index takes. So every derivative inside a `vmap` is an
//! ordinary one, and has been expanded by the time that it is mapped.

mod indices;
mod loops;

use rustc_hash::{FxHashMap, FxHashSet};

use super::contraction::{Terms, as_matmul, factors_of};
use super::tape::{Calculus, Function, Tape};
use crate::costs::unrolling::{MOST_TERMS, SMALL_EXTENTS};
use crate::diagnostic::Result;
use crate::flat::loops::{Looping, SharedLoop};
use crate::flat::{Extension, Folding, Id, Map, Move, Node, Op, Operands, Routine};
use crate::graph::{Binary, Fold};
use crate::lower::checked;
use crate::shape::{Pick, Picks, Shape};

/// `value` for each place that the index `position` could name.
pub fn stacked(tape: &mut Tape, value: Id, position: Id) -> Result<Id> {
    let extent = tape[position].checked_extent().unwrap_or(1);
    let origin = tape.origin;
    let all = tape.exact_positions(extent, [0, 1], extent);
    let all = tape.routine(Routine::Check { axis: 0, extent, aligned: 1 }, &[all], &[extent]);
    let mapped = FxHashMap::from_iter([(position, all)]);
    let (functions, runs, visited) = <_>::default();
    let mut mapper =
        Mapper { tape, position, extent, mapped, visited, functions, runs, loop_depth: 0 };
    mapper.map_beneath(&[value])?;
    mapper.define_functions();
    mapper.tape.origin = origin;
    Ok(mapper.in_full(value))
}

/// An index below `extent` that equals no other.
pub fn new_position(tape: &mut Tape, extent: usize) -> Id {
    let zero = tape.constant(0.0);
    let distinct = tape.new_boundary(zero);
    tape.routine(Routine::Check { axis: 0, extent, aligned: 0 }, &[distinct], &[])
}

/// `function` of each row of the `arrays` that are given, along their first `axes` axes.
pub fn each_row(
    tape: &mut Tape,
    arrays: &[Option<Id>],
    axes: usize,
    function: &impl Fn(&mut Tape, &[Option<Id>]) -> Option<Id>,
) -> Result<Option<Id>> {
    let Some(&first) = arrays.iter().flatten().next().filter(|_| axes > 0) else {
        return Ok(function(tape, arrays));
    };
    let position = new_position(tape, tape[first].shape[0]);
    let mut row = |array: Id| {
        let shape = tape.shape(array);
        tape.apply(Op::Move(Move::Take { axis: 0 }), &[array, position], &shape[1..])
    };
    let rows = Vec::from_iter(arrays.iter().map(|array| array.map(&mut row)));
    let value = each_row(tape, &rows, axes - 1, function)?;
    value.map(|value| stacked(tape, value, position)).transpose()
}

struct Mapper<'t> {
    tape: &'t mut Tape,
    position: Id,
    extent: usize,
    /// For each node that differs from one position to the next: its value at all of them.
    mapped: FxHashMap<Id, Id>,
    visited: FxHashSet<Id>,
    /// The user's functions that have been mapped.
    functions: Vec<MappedFunction>,
    /// All results of each run of a loop that has been.
    runs: FxHashMap<(SharedLoop<Calculus>, Operands), Vec<Id>>,
    /// How many loops are around the node that is being mapped.
    loop_depth: usize,
}

struct MappedFunction {
    of_row: Function,
    of_all: Function,
    /// That of its value for one row.
    rank: usize,
}

impl Mapper<'_> {
    /// Maps the nodes after the position that the `values` or their derivatives need.
    fn map_beneath(&mut self, values: &[Id]) -> Result<()> {
        let mut found = FxHashSet::default();
        let mut open = values.to_vec();
        while let Some(id) = open.pop() {
            if id > self.position && !self.visited.contains(&id) && found.insert(id) {
                open.extend(&self.tape[id].operands);
                if let Op::Calculus(Calculus::Custom(function)) = self.tape[id].op {
                    open.extend(self.tape.partials.get(&function).into_iter().flatten());
                }
            }
        }
        let mut found = Vec::from_iter(found);
        found.sort_unstable();
        found.into_iter().try_for_each(|id| self.map(id))
    }

    fn is_mapped(&self, id: Id) -> bool {
        self.mapped.contains_key(&id)
    }

    fn with_rows(&self, shape: &[usize]) -> Shape {
        [&[self.extent], shape].concat().into()
    }

    /// `id` with the new axis, along which it may repeat.
    fn in_full(&mut self, id: Id) -> Id {
        let to = self.with_rows(&self.tape[id].shape);
        self.tape.broadcast(self.mapped.get(&id).copied().unwrap_or(id), &to)
    }

    /// `id` as an operand of a pointwise operation whose rows have this `rank`.
    fn aligned(&mut self, id: Id, rank: usize) -> Id {
        let Some(&mapped) = self.mapped.get(&id) else { return id };
        let mut to = self.tape.shape(mapped);
        to.insert_many(1, std::iter::repeat_n(1, rank + 1 - to.len()));
        self.tape.reshape(mapped, &to)
    }

    fn map(&mut self, id: Id) -> Result<()> {
        if !self.visited.insert(id) {
            return Ok(());
        }
        if let Op::Loop(Looping::Slot(slot)) = self.tape[id].op {
            let row = self.row(slot.owner, id);
            self.mapped.extend(row.map(|row| (id, row)));
        } else if self.tape[id].operands.iter().any(|&operand| self.is_mapped(operand)) {
            let node = self.tape[id].clone();
            self.tape.origin = node.origin;
            let to = checked(self.with_rows(&node.shape))?;
            let mapped = self.rule(&node, &to)?;
            self.mapped.insert(id, self.tape.broadcast(mapped, &to));
        }
        self.tape.check_size()
    }

    /// `node` for all positions, which broadcasts to the shape `to`.
    fn rule(&mut self, node: &Node<Calculus>, to: &[usize]) -> Result<Id> {
        let x = &node.operands;
        let op = match node.op {
            Op::Leaf(_) | Op::Loop(Looping::Slot(_)) => unreachable!("it has no operand to map"),
            Op::Loop(Looping::Result(ref of, result)) => return self.result(of, x, result),
            Op::Map(_) | Op::Calculus(_) => return Ok(self.pointwise(node)),
            Op::Move(Move::Take { axis }) => return self.take([x[0], x[1]], axis, to),
            Op::Fold(Folding::Scatter { axis }) => return self.scatter([x[0], x[1]], axis, to),
            Op::Routine(routine) => return self.routine(routine, x, to),
            Op::Matmul => return Ok(self.matmul([x[0], x[1]], to)),
            Op::Fold(Folding::Reduce(fold)) => return Ok(self.reduce(fold, x[0], to)),
            Op::Move(Move::View(ref picks)) => Move::View(after_rows(picks)),
            Op::Move(Move::Embed(ref picks)) => Move::Embed(after_rows(picks)),
            Op::Move(Move::Reshape) => Move::Reshape,
            Op::Move(Move::Concat { axis }) => Move::Concat { axis: axis + 1 },
        };
        Ok(self.on_full_operands(Op::Move(op), x, to))
    }

    fn on_full_operands(&mut self, op: Op<Calculus>, x: &[Id], to: &[usize]) -> Id {
        let x: Operands = x.iter().map(|&id| self.in_full(id)).collect();
        self.tape.apply(op, &x, to)
    }

    fn pointwise(&mut self, node: &Node<Calculus>) -> Id {
        let rank = node.shape.len();
        let x: Operands = node.operands.iter().map(|&id| self.aligned(id, rank)).collect();
        let Op::Calculus(op) = node.op else { return self.tape.pointwise(node.op.clone(), &x) };
        if let Calculus::Custom(of_row) = op {
            let of_all = self.tape.new_function(of_row);
            self.functions.push(MappedFunction { of_row, of_all, rank });
            self.tape.pointwise_in_full(Calculus::Custom(of_all), &x)
        } else if op.ends_with_its_loop() {
            // They stand for the derivatives of one row, which have all been taken.
            x[0]
        } else {
            self.tape.calculus(op, &x)
        }
    }

    /// Partials may use the value of their function, and so are mapped after it.
    fn define_functions(&mut self) {
        for MappedFunction { of_row, of_all, rank } in std::mem::take(&mut self.functions) {
            let Some(partials) = self.tape.partials.get(&of_row).cloned() else { continue };
            let partials = partials.into_iter().map(|id| self.aligned(id, rank)).collect();
            self.tape.partials.insert(of_all, partials);
        }
    }

    /// A product of a matrix with a vector is a sum of terms, which for many vectors is a matmul again.
    fn reduce(&mut self, fold: Fold, x: Id, to: &[usize]) -> Id {
        let terms = self.in_full(x);
        if fold == Fold::Sum
            && let Some(factors) = self.factors(x, terms)
            && let Some(product) = self.contracted(factors, &self.tape.shape(terms), to)
        {
            return product;
        }
        self.tape.reduce(fold, terms, to)
    }

    /// The two factors of the mapped `terms` of a sum, if it may take them in. One row has the terms `of_row`.
    fn factors(&mut self, of_row: Id, terms: Id) -> Option<[Id; 2]> {
        // A product that the user wrote apart from the sum must be rounded by itself. Only the row's own node
        // tells, since the mapped one may be shared with an equal product from another line.
        let is_part_of_sum = self.tape[of_row].origin == self.tape.origin;
        match (&self.tape[terms].op, &*self.tape[terms].operands) {
            (Op::Map(Map::Binary(Binary::Mul)), &[a, b]) if is_part_of_sum => Some([a, b]),
            _ => factors_of(self.tape, terms),
        }
    }

    /// Where the matrices of one row are narrow, the rows may be a better side for them.
    fn matmul(&mut self, x: [Id; 2], to: &[usize]) -> Id {
        let [a, b] = x.map(|id| self.in_full(id));
        let terms = Terms::of(self.tape, [a, b]);
        let factors = [0, 1].map(|side| terms.factor(self.tape, side));
        match self.contracted(factors, &terms.shape, &terms.summed()) {
            Some(product) => self.tape.reshape(product, to),
            None => self.tape.matmul(a, b),
        }
    }

    /// The sum to the shape `to` of the products of two `factors` in the shape `whole`, if a matmul suits it.
    fn contracted(&mut self, factors: [Id; 2], whole: &[usize], to: &[usize]) -> Option<Id> {
        // A loop keeps small matrices in registers, with the lanes across the rows.
        let is_small = whole[1..].iter().all(|&extent| extent <= SMALL_EXTENTS[0])
            && whole[1..].iter().product::<usize>() <= MOST_TERMS;
        if self.loop_depth > 0 && is_small {
            return None;
        }
        let factors = factors.map(|factor| self.tape.narrowed(factor, whole));
        let has_all_terms =
            |axis: usize| to[axis] == whole[axis] || self.tape[factors[0]].shape[axis] > 1;
        if !(0..to.len()).all(has_all_terms) {
            return None;
        }
        let product = as_matmul(self.tape, factors, to, |tape, a, b| tape.matmul(a, b))?;
        Some(self.tape.broadcast(product, to))
    }

    fn routine(&mut self, routine: Routine, x: &[Id], to: &[usize]) -> Result<Id> {
        let routine = match routine {
            Routine::Cumsum { axis, is_reversed } => {
                Routine::Cumsum { axis: axis + 1, is_reversed }
            }
            Routine::Argsort { axis } => Routine::Argsort { axis: axis + 1 },
            Routine::Check { axis, extent, .. } => Routine::Check { axis, extent, aligned: 0 },
            Routine::Search { is_right } => return self.search([x[0], x[1]], is_right, to),
            Routine::Chain { .. } => return self.chain(x[0]),
            Routine::Solve { .. } if !self.is_mapped(x[0]) && !self.is_mapped(x[2]) => {
                return Ok(self.solve_as_columns(routine, x));
            }
            Routine::Lu | Routine::Cholesky | Routine::Solve { .. } => routine,
            Routine::SumChains => unreachable!("only `rewrite` makes one"),
        };
        Ok(self.on_full_operands(Op::Routine(routine), x, to))
    }

    /// The right sides of all rows are further columns for the one matrix.
    fn solve_as_columns(&mut self, solve: Routine, x: &[Id]) -> Id {
        let mut merged = self.tape.shape(x[1]);
        let columns = merged.len() - 1;
        merged[columns] *= self.extent;
        let sides = self.in_full(x[1]);
        let sides = self.tape.move_axis(sides, 0, columns);
        let apart = self.tape.shape(sides);
        let sides = self.tape.reshape(sides, &merged);
        let solutions = self.tape.routine(solve, &[x[0], sides, x[2]], &merged);
        let solutions = self.tape.reshape(solutions, &apart);
        self.tape.move_axis(solutions, columns, 0)
    }
}

/// The picks of the same view or embedding, behind a new first axis on both sides.
fn after_rows(picks: &[Pick]) -> Picks {
    let later = picks.iter().map(|pick| pick.shifted(1));
    [Pick::whole(0)].into_iter().chain(later).collect()
}
