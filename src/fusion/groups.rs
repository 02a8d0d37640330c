//! Finds the steps that can run block by block along a shared row axis, with their intermediates in cache.
//!
//! That is legal where every read of a value that the group writes stays in its own row.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Access, Aim, BufferId, Destination, Fusing, Group, Plan, Rows, Step, StepId, Storage,
    StorageId, Work,
};
use crate::cancel;
use crate::costs::groups::{
    DWARFED, ENOUGH_ROWS, FEW_ROWS, LONG_ROW, LOOKAHEAD, MOST_FOR_RUNS, MOST_MOVED_AHEAD,
    MOST_RESTARTS, RUN,
};
use crate::diagnostic::Result;
use crate::shape;

pub fn find(plan: &Plan, fusing: Fusing, aim: Aim) -> Result<Vec<Group>> {
    // Last first, so that taking from the front is cheap.
    let mut left: Vec<StepId> = (0..plan.steps.len()).rev().map(StepId).collect();
    let mut groups = Vec::new();
    while let Some(first) = left.pop() {
        cancel::after_nodes(LOOKAHEAD)?;
        let best = match (fusing, aim) {
            (Fusing::Never, _) => None,
            (_, Aim::Speed) => Attempt::best(plan, first, &left),
            (_, Aim::Memory) => {
                Attempt::best(plan, first, &left).map(|it| it.cut_short(plan, &left))
            }
        };
        let best = best.filter(|attempt| attempt.group.steps.len() > 1);
        let alone = |step: StepId| Group { steps: vec![step], ..Group::default() };
        let Some(Attempt { mut group, written, examined, earlier, largest, .. }) = best else {
            groups.push(alone(first));
            continue;
        };
        let mut passed = left.split_off(left.len() - examined);
        passed.retain(|step| {
            [&group.steps, &earlier].iter().all(|it| it.binary_search(step).is_err())
        });
        groups.extend(earlier.into_iter().map(alone));
        left.extend(passed);
        let steps = group.steps.iter().map(|&step| &plan[step]).zip(&group.row_axes);
        let large = steps.filter(|(step, _)| footprint(step) >= largest / DWARFED);
        if let Some(stride) = large.filter_map(|(step, &axis)| inner_stride(plan, step, axis)).min()
        {
            group.least_rows = RUN.div_ceil(stride);
            group.has_rows_inside = stride == 1;
        }
        group.locals = written.into_values().flatten().collect();
        groups.push(group);
    }
    keep_private_locals(plan, &mut groups);
    Ok(groups)
}

/// Whether blocks along this axis of a step are worth having.
fn can_split(plan: &Plan, step: &Step, axis: usize) -> bool {
    let rows = step.domain[axis];
    let has_runs = inner_stride(plan, step, axis)
        .is_none_or(|stride| footprint(step) / rows <= MOST_FOR_RUNS / RUN.div_ceil(stride));
    let has_enough_rows = rows >= FEW_ROWS || footprint(step) / rows < LONG_ROW;
    let is_quick = has_runs && has_enough_rows && !repeats_indices(step, axis);
    rows > 1 && !needs_large_partials(plan, step, axis) && (is_quick || plan.has_vast(step))
}

/// Whether a scatter keeps `axis`, so that each block would go through all of its indices again.
fn repeats_indices(step: &Step, axis: usize) -> bool {
    let mut scatters =
        step.writes.iter().map(|write| &write.access).filter(|it| it.index.is_some());
    scatters.any(|access| access.follows(axis))
}

/// Whether each chunk along `axis` would need its own copy of a product that is larger than its factors.
fn needs_large_partials(plan: &Plan, step: &Step, axis: usize) -> bool {
    let (Work::Matmul, [Destination { access, .. }]) = (&step.work, &*step.writes) else {
        return false;
    };
    let factors = step.reads.iter().map(|read| plan[read.buffer].size() as f64).sum::<f64>();
    !access.follows(axis) && plan[access.buffer].size() as f64 > factors
}

/// The least stride along `axis` of a large array in which it is not the outermost axis, if that is short.
fn inner_stride(plan: &Plan, step: &Step, axis: usize) -> Option<usize> {
    let large =
        step.accesses().filter(|access| plan[access.buffer].size() >= footprint(step) / DWARFED);
    let inner = large.filter(|access| access.index.is_none()).filter_map(|access| {
        let (_, strides) =
            shape::view_strides(&plan[access.buffer].strides, &access.picks, step.domain.len());
        let along = strides[axis].unsigned_abs();
        (along > 0 && strides.iter().any(|other| other.unsigned_abs() > along)).then_some(along)
    });
    inner.min().filter(|&stride| stride < RUN)
}

/// The same rows in the buffer `other` of the same storage, if it has them: it is the same buffer, a
/// reshape that keeps the rows, or another part of a `concat` along an inner axis.
fn same_rows(plan: &Plan, rows: Rows, other: BufferId) -> Option<Rows> {
    if rows.buffer == other {
        return Some(rows);
    }
    let length = plan.row_length(rows)?;
    let candidate = Rows { buffer: other, axis: shape::long_axes(&plan[other].shape).next()? };
    (plan.row_length(candidate)? == length).then_some(candidate)
}

struct Attempt {
    group: Group,
    rows: usize,
    largest: usize,
    /// How often its steps come back to a vast temporary that it writes.
    vast_uses: usize,
    /// For each storage that the group, or a step that it passed over, writes: the buffer and axis whose
    /// rows are complete block by block, or `None` if it is complete only after the group.
    written: FxHashMap<StorageId, Option<Rows>>,
    /// How many of the remaining steps it has looked at.
    examined: usize,
    /// Small steps that need nothing of the group, and so run before it. Later steps may need them.
    earlier: Vec<StepId>,
}

impl Attempt {
    fn best(plan: &Plan, first: StepId, left: &[StepId]) -> Option<Attempt> {
        let axes =
            plan[first].independent_axes().filter(|&axis| can_split(plan, &plan[first], axis));
        axes.map(|axis| Attempt::grow(plan, first, axis, left)).rev().max_by_key(Attempt::merit)
    }

    /// Ends the group before one of its first vast temporaries, if a group from there would keep more of them.
    fn cut_short(self, plan: &Plan, left: &[StepId]) -> Attempt {
        let (first, axis) = (self.group.steps[0], self.group.row_axes[0]);
        let writes_vast =
            |step: &&StepId| plan[**step].writes.iter().any(|it| plan.is_vast(it.access.buffer));
        let starts = self.group.steps[1..].iter().filter(writes_vast);
        let shorter = starts.take(MOST_RESTARTS).find_map(|&start| {
            let (after, before) = left.split_at(left.partition_point(|&step| step >= start));
            let restarted = Attempt::best(plan, start, &after[..after.len() - 1])?;
            let shorter = Attempt::grow(plan, first, axis, before);
            (shorter.vast_uses + restarted.vast_uses > self.vast_uses).then_some(shorter)
        });
        shorter.unwrap_or(self)
    }

    fn grow(plan: &Plan, first: StepId, axis: usize, left: &[StepId]) -> Attempt {
        let mut attempt = Attempt {
            group: Group::default(),
            rows: 0,
            largest: 0,
            vast_uses: 0,
            written: FxHashMap::default(),
            examined: 0,
            earlier: Vec::new(),
        };
        attempt.join(plan, first, axis);
        let mut misses = 0;
        for &id in left.iter().rev() {
            attempt.examined += 1;
            match plan[id].independent_axes().find(|&axis| attempt.admits(plan, &plan[id], axis)) {
                Some(axis) => {
                    attempt.join(plan, id, axis);
                    misses = 0;
                }
                None if attempt.can_follow(plan, &plan[id]) => {
                    attempt.earlier.push(id);
                    misses += 1;
                }
                None => {
                    attempt.written.extend(
                        plan[id]
                            .writes
                            .iter()
                            .map(|write| (plan[write.access.buffer].storage, None)),
                    );
                    misses += 1;
                }
            }
            if misses == LOOKAHEAD {
                break;
            }
        }
        attempt
    }

    /// What may keep vast temporaries small is best, then more steps, and then enough rows for threads.
    fn merit(&self) -> (usize, usize, usize) {
        (self.vast_uses, self.group.steps.len(), self.rows.min(ENOUGH_ROWS))
    }

    /// Whether the group can run after this step, which is too small to be worth a group of its own.
    fn can_follow(&self, plan: &Plan, step: &Step) -> bool {
        let is_apart = |access: &Access| !self.written.contains_key(&plan[access.buffer].storage);
        matches!(step.work, Work::Sweep(_))
            && step.size() <= MOST_MOVED_AHEAD
            && step.accesses().all(is_apart)
            && self.has_indices_for(plan, step)
    }

    /// Whether all the indices that a step uses have been checked before the group starts.
    fn has_indices_for(&self, plan: &Plan, step: &Step) -> bool {
        plan.index_buffers(step).all(|buffer| !self.written.contains_key(&plan[buffer].storage))
    }

    fn admits(&self, plan: &Plan, step: &Step, axis: usize) -> bool {
        if step.domain[axis] != self.rows || !can_split(plan, step, axis) {
            return false;
        }
        if step.float != plan[self.group.steps[0]].float || !self.has_indices_for(plan, step) {
            return false;
        }
        let mut uses_group = false;
        for read in &step.reads {
            let Some(&written) = self.written.get(&plan[read.buffer].storage) else { continue };
            uses_group = true;
            let stays_in_row =
                written.and_then(|rows| same_rows(plan, rows, read.buffer)).is_some_and(|rows| {
                    read.picks[rows.axis].whole_axis(self.rows, &step.domain) == Some(axis)
                        && read.windows.iter().all(|window| window.axis != axis)
                });
            if !stays_in_row {
                return false;
            }
        }
        let is_far_larger = footprint(step) / DWARFED > self.largest && !self.writes_vast(plan);
        if uses_group {
            !is_far_larger || (axis == 0 && step.domain.iter().all(|&extent| extent <= self.rows))
        } else {
            !is_far_larger && axis == self.group.row_axes[0]
        }
    }

    fn writes_vast(&self, plan: &Plan) -> bool {
        self.written.values().flatten().any(|rows| plan.is_vast(rows.buffer))
    }

    fn vast_uses_by(&self, plan: &Plan, step: &Step) -> usize {
        let buffers = step.accesses().map(|access| access.buffer);
        buffers
            .filter(|&id| plan.is_vast(id) && self.written.contains_key(&plan[id].storage))
            .count()
    }

    fn join(&mut self, plan: &Plan, id: StepId, axis: usize) {
        let step = &plan[id];
        self.group.steps.push(id);
        self.group.row_axes.push(axis);
        self.rows = step.domain[axis];
        self.largest = self.largest.max(footprint(step));
        self.vast_uses += self.vast_uses_by(plan, step);
        for Access { buffer, picks, .. } in step.writes.iter().map(|write| &write.access) {
            let followed = picks.iter().position(|pick| pick.axis == Some(axis));
            let rows = followed.map(|axis| Rows { buffer: *buffer, axis });
            self.written
                .entry(plan[*buffer].storage)
                .and_modify(|known| {
                    *known = known
                        .filter(|&known| rows.is_some() && same_rows(plan, known, *buffer) == rows);
                })
                .or_insert(rows);
        }
    }
}

/// The size of a step's largest value.
fn footprint(step: &Step) -> usize {
    match (&step.work, &*step.domain) {
        (Work::Matmul, &[.., m, n, k]) => step.size() / m.min(n).min(k),
        (Work::Matmul | Work::Sweep(_) | Work::Routine { .. }, _) => step.size(),
    }
}

/// Drops from each group's locals those that anything outside the group needs, and adds their reshapes.
fn keep_private_locals(plan: &Plan, groups: &mut [Group]) {
    let mut users: FxHashMap<StorageId, FxHashSet<(usize, BufferId)>> = FxHashMap::default();
    for (position, group) in groups.iter().enumerate() {
        for access in group.steps.iter().flat_map(|&step| plan[step].accesses()) {
            users.entry(plan[access.buffer].storage).or_default().insert((position, access.buffer));
        }
    }
    for (position, group) in groups.iter_mut().enumerate() {
        let float = plan[group.steps[0]].float;
        let private = |&rows: &Rows| -> Option<Vec<Rows>> {
            // Scratch has the group's dtype. That leaves out indices, whose users are not listed.
            let storage = Some(&plan[rows.buffer]).filter(|it| float.carries(it.element))?.storage;
            let Storage::Temporary(_) = plan.storages[storage.0] else { return None };
            let as_local = |&(user, other): &(usize, BufferId)| {
                same_rows(plan, rows, other).filter(|_| user == position)
            };
            users[&storage].iter().map(as_local).collect()
        };
        group.locals = group.locals.iter().filter_map(private).flatten().collect();
        group.locals.sort_unstable();
    }
}
