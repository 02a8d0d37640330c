//! Finds the steps that can run block by block along a shared row axis, with their intermediates in cache.
//!
//! That is legal where every read of a value that the group writes stays in its own row.

use rustc_hash::FxHashMap;

use super::{Access, BufferId, Group, Plan, Step, StepId, Storage, StorageId, Work};

/// A search for more steps ends after this many in a row that cannot join, which keeps it linear.
const LOOKAHEAD: usize = 48;
/// With fewer rows than this, long rows are better split among threads one step at a time.
const FEW_ROWS: usize = 16;
const LONG_ROW: usize = 1 << 15;
/// A step does not join a group whose steps are all this many times smaller, unless it uses their
/// results along its first axis: a small side computation must not choose the axis of a large one.
const DWARFED: usize = 4;

pub fn find(plan: &Plan, fuse: bool) -> Vec<Group> {
    // Last first, so that taking from the front is cheap.
    let mut left: Vec<StepId> = (0..plan.steps.len()).rev().map(StepId).collect();
    let mut groups = Vec::new();
    while let Some(&first) = left.last() {
        let axes =
            (0..plan[first].domain.len()).filter(|&axis| fuse && can_split(&plan[first], axis));
        let attempts = axes.map(|axis| Attempt::grow(plan, &left, axis));
        let best = attempts
            .rev()
            .max_by_key(Attempt::merit)
            .filter(|attempt| attempt.group.steps.len() > 1);
        let Some(Attempt { mut group, written, examined, .. }) = best else {
            left.pop();
            groups.push(Group { steps: vec![first], ..Group::default() });
            continue;
        };
        let mut passed = left.split_off(left.len() - examined);
        passed.retain(|step| group.steps.binary_search(step).is_err());
        left.extend(passed);
        group.locals = written.into_values().flatten().collect();
        group.locals.sort_unstable();
        groups.push(group);
    }
    keep_private_locals(plan, &mut groups);
    groups
}

/// Whether blocks along this axis of a step are worth having, and can be told apart in its results.
pub fn can_split(step: &Step, axis: usize) -> bool {
    let rows = step.domain[axis];
    let scatters_along = |access: &Access| access.index.is_none() || !access.follows(axis);
    rows > 1
        && (rows >= FEW_ROWS || step.size() / rows < LONG_ROW)
        && step.writes.iter().all(|write| scatters_along(&write.access))
}

struct Attempt {
    group: Group,
    rows: usize,
    largest: usize,
    /// For each storage that the group, or a step that it passed over, writes: the buffer and axis whose
    /// rows are complete block by block, or `None` if it is complete only after the group.
    written: FxHashMap<StorageId, Option<(BufferId, usize)>>,
    /// How many of the remaining steps it has looked at.
    examined: usize,
}

impl Attempt {
    fn grow(plan: &Plan, left: &[StepId], axis: usize) -> Attempt {
        let mut steps = left.iter().rev().copied();
        let mut attempt = Attempt {
            group: Group::default(),
            rows: 0,
            largest: 0,
            written: FxHashMap::default(),
            examined: 1,
        };
        steps.next().into_iter().for_each(|first| attempt.join(plan, first, axis));
        let mut misses = 0;
        for id in steps {
            attempt.examined += 1;
            match (0..plan[id].domain.len()).find(|&axis| attempt.admits(plan, &plan[id], axis)) {
                Some(axis) => {
                    attempt.join(plan, id, axis);
                    misses = 0;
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

    /// More steps are better, and then enough rows to share among threads.
    fn merit(&self) -> (usize, usize) {
        (self.group.steps.len(), self.rows.min(16 * FEW_ROWS))
    }

    fn admits(&self, plan: &Plan, step: &Step, axis: usize) -> bool {
        if step.domain[axis] != self.rows || !can_split(step, axis) {
            return false;
        }
        let mut uses_group = false;
        for read in &step.reads {
            let Some(&written) = self.written.get(&plan[read.buffer].storage) else { continue };
            uses_group = true;
            let stays_in_row = written.is_some_and(|(buffer, own)| {
                buffer == read.buffer
                    && read.picks[own].whole_axis(self.rows, &step.domain) == Some(axis)
                    && read.windows.iter().all(|window| window.axis != axis)
            });
            if !stays_in_row {
                return false;
            }
        }
        let is_far_larger = footprint(step) / DWARFED > self.largest;
        match uses_group {
            true => {
                !is_far_larger
                    || (axis == 0 && step.domain.iter().all(|&extent| extent <= self.rows))
            }
            false => !is_far_larger && axis == self.group.row_axes[0],
        }
    }

    fn join(&mut self, plan: &Plan, id: StepId, axis: usize) {
        let step = &plan[id];
        self.group.steps.push(id);
        self.group.row_axes.push(axis);
        self.rows = step.domain[axis];
        self.largest = self.largest.max(footprint(step));
        for Access { buffer, picks, .. } in step.writes.iter().map(|write| &write.access) {
            let rows =
                picks.iter().position(|pick| pick.axis == Some(axis)).map(|own| (*buffer, own));
            self.written
                .entry(plan[*buffer].storage)
                .and_modify(|known| *known = None)
                .or_insert(rows);
        }
    }
}

/// The size of a step's largest value.
fn footprint(step: &Step) -> usize {
    match (&step.work, &*step.domain) {
        (Work::Matmul, &[.., m, n, k]) => step.size() / m.min(n).min(k),
        _ => step.size(),
    }
}

/// Drops from each group's locals those that anything outside the group needs.
fn keep_private_locals(plan: &Plan, groups: &mut [Group]) {
    let mut sole_user: FxHashMap<StorageId, Option<(usize, BufferId)>> = FxHashMap::default();
    for (position, group) in groups.iter().enumerate() {
        for access in group.steps.iter().flat_map(|&step| plan[step].accesses()) {
            let user = Some((position, access.buffer));
            let known = sole_user.entry(plan[access.buffer].storage).or_insert(user);
            if *known != user {
                *known = None;
            }
        }
    }
    for group in groups {
        group.locals.retain(|&(buffer, _)| {
            let storage = plan[buffer].storage;
            matches!(plan.storages[storage.0], Storage::Temporary(_))
                && sole_user[&storage].is_some()
        });
    }
}
