//! Checks what the runtime takes on trust: that every offset of a schedule is inside its memory, and
//! that nothing in use at the same time overlaps.
//!
//! It works from the finished paths and sizes, and knows nothing of how they were allocated.

mod claims;
mod stages;
mod steps;
#[cfg(test)]
mod tests;

use super::{Address, Base, Cuts, Layouts, OutputLayout, Schedule, ScheduledGroup};
use crate::diagnostic::{Error, Verdict, require};
use crate::element::ElementType;
use crate::fusion::{BufferId, Group, Plan, Storage, StorageId};
use crate::shape;
use claims::{Claims, Offsets, Owner};

impl Schedule {
    pub fn verify(&self, plan: &Plan, layouts: &Layouts) -> Result<(), Error> {
        // Two kinds never run: one whose sizes have saturated cannot get its memory, and a call refuses
        // an output whose elements coincide.
        let is_saturated = self.workspace.saturating_add(self.scratch) > isize::MAX as usize;
        let coincides = |output: &OutputLayout| {
            !output.shape.contains(&0)
                && shape::long_axes(&output.shape).any(|axis| output.strides[axis] == 0)
        };
        if is_saturated || layouts.outputs.iter().any(coincides) {
            return Ok(());
        }
        let mut audit = Audit {
            schedule: self,
            plan,
            layouts,
            workspace: Claims::default(),
            scratch: Claims::default(),
            group_time: 0,
            step_time: 0,
        };
        audit.all().map_err(|fault| Error::malformed("schedule", fault))
    }
}

struct Audit<'a> {
    schedule: &'a Schedule,
    plan: &'a Plan,
    layouts: &'a Layouts<'a>,
    workspace: Claims,
    scratch: Claims,
    /// The workspace is timed in groups, since threads are at different steps of a group at once.
    group_time: usize,
    /// Scratch is timed in steps.
    step_time: usize,
}

/// Who holds the memory at an address, and who holds its copies for later chunks.
#[derive(Clone, Copy)]
struct Owners {
    first: Owner,
    partials: Owner,
}

impl Audit<'_> {
    fn all(&mut self) -> Verdict {
        self.copies()?;
        require!(self.schedule.groups.len() == self.plan.groups.len(), "a group is missing");
        for (group, scheduled) in self.plan.groups.iter().zip(&self.schedule.groups) {
            self.group_time += 1;
            self.group(group, scheduled)?;
        }
        self.workspace.check_apart()?;
        self.scratch.check_apart()
    }

    /// The copies of inputs, which are made before any group runs.
    fn copies(&mut self) -> Verdict {
        for copy in &self.schedule.indices {
            let address = Address::new(Base::Workspace, ElementType::U32, 0);
            self.claim(
                self.owners_of_buffer(copy.array.buffer).first,
                address,
                dense(copy.offset, copy.size),
            )?;
        }
        for conversion in &self.schedule.conversions {
            let input = Storage::Input(conversion.reading);
            let storage = self.plan.storages.iter().position(|&storage| storage == input);
            let storage = storage.ok_or("an input that is not in the plan is converted")?;
            let offsets = dense(0, conversion.walk.size());
            self.claim(Owner::Storage(StorageId(storage)), conversion.to, offsets)?;
        }
        Ok(())
    }

    fn group(&mut self, group: &Group, scheduled: &ScheduledGroup) -> Verdict {
        let cuts = scheduled.cuts;
        require!(
            0 < cuts.block_rows && cuts.block_rows <= cuts.chunk_rows,
            "has the cuts {cuts:?}"
        );
        require!(scheduled.steps.len() == group.steps.len(), "a step is missing");
        for shared in &scheduled.shared {
            require!(
                shared.address.base != Base::Scratch,
                "{:?} is shared in scratch",
                shared.buffer
            );
            let whole = dense(0, shared.size);
            self.claim_at(self.owners_of_buffer(shared.buffer), shared.address, &whole, cuts)?;
        }
        for (&id, step) in group.steps.iter().zip(&scheduled.steps) {
            self.step_time += 1;
            self.step(id, step, scheduled).map_err(|fault| format!("in step {}, {fault}", id.0))?;
        }
        Ok(())
    }

    /// Claims these offsets from an address, for every chunk.
    fn claim_at(
        &mut self,
        owners: Owners,
        address: Address,
        used: &Offsets,
        cuts: Cuts,
    ) -> Verdict {
        self.claim(owners.first, address, used.clone())?;
        let Some(partials) = address.partials else { return Ok(()) };
        let is_apart = contains(&dense(0, partials.pitch), used);
        require!(is_apart, "the chunks of {:?} overlap each other", owners.partials);
        let first = Address::new(Base::Workspace, address.element, partials.offset);
        self.claim(owners.partials, first, dense(0, partials.pitch * (cuts.chunks() - 1)))
    }

    /// Claims the elements at these offsets from an address.
    fn claim(&mut self, owner: Owner, address: Address, used: Offsets) -> Verdict {
        let Address { base, element, offset, .. } = address;
        let offsets = in_bytes(offset as i128 + used.start..offset as i128 + used.end, element);
        let bounds = self.bounds(owner, address);
        require!(
            contains(&bounds, &offsets),
            "{owner:?} uses the bytes {offsets:?}, outside {bounds:?} of {base:?}"
        );
        match base {
            Base::Workspace => self.workspace.add(owner, offsets, self.group_time),
            Base::Scratch => self.scratch.add(owner, offsets, self.step_time),
            Base::Input(_) | Base::Output(_) | Base::Constants | Base::Positions => {
                require!(self.is_given(owner, address), "{owner:?} lies in {base:?}, as {element}");
            }
        }
        Ok(())
    }

    fn storage_of(&self, owner: Owner) -> Option<Storage> {
        let Owner::Storage(storage) = owner else { return None };
        Some(self.plan.storages[storage.0])
    }

    /// Whether `address` is in the very array that the plan means by `owner`, and has its type.
    fn is_given(&self, owner: Owner, Address { base, element, .. }: Address) -> bool {
        match self.storage_of(owner) {
            Some(Storage::Input(reading)) => {
                (base, element)
                    == (Base::Input(reading.input), self.layouts.inputs[reading.input].element)
                    && self.layouts.copied(reading).is_none()
            }
            Some(Storage::Output(position)) => {
                (base, element) == (Base::Output(position), self.layouts.outputs[position].element)
            }
            Some(Storage::Constants) => base == Base::Constants,
            Some(Storage::Positions(_)) => base == Base::Positions,
            Some(Storage::Temporary(_)) | None => false,
        }
    }

    /// The bytes of the memory that `address` is in.
    fn bounds(&self, owner: Owner, address: Address) -> Offsets {
        let elements = match (address.base, self.storage_of(owner)) {
            (Base::Input(position), _) => {
                let input = &self.layouts.inputs[position];
                strided(0, &input.shape, &input.strides)
            }
            (Base::Output(position), _) => {
                let output = &self.layouts.outputs[position];
                strided(0, &output.shape, &output.strides)
            }
            (Base::Constants, _) => dense(0, self.plan.constants.len()),
            (Base::Positions, Some(Storage::Positions(count))) => dense(0, count),
            (Base::Positions, _) => 0..0,
            (Base::Workspace, _) => return dense(0, self.schedule.workspace),
            (Base::Scratch, _) => return dense(0, self.schedule.scratch),
        };
        in_bytes(elements, address.element)
    }

    fn owners_of_buffer(&self, buffer: BufferId) -> Owners {
        Owners {
            first: Owner::Storage(self.plan[buffer].storage),
            partials: Owner::Partials(buffer),
        }
    }
}

impl Owners {
    fn of_errors(buffer: BufferId) -> Owners {
        Owners { first: Owner::Errors(buffer), partials: Owner::PartialErrors(buffer) }
    }
}

fn in_bytes(offsets: Offsets, element: ElementType) -> Offsets {
    let bytes = element.bytes() as i128;
    offsets.start.saturating_mul(bytes)..offsets.end.saturating_mul(bytes)
}

fn dense(start: usize, length: usize) -> Offsets {
    start as i128..start as i128 + length as i128
}

/// From the lowest offset of a strided array to just past the highest.
fn strided(start: isize, counts: &[usize], strides: &[isize]) -> Offsets {
    if counts.contains(&0) {
        return 0..0;
    }
    let mut offsets = start as i128..start as i128 + 1;
    for (&count, &stride) in counts.iter().zip(strides) {
        let distance = (count as i128 - 1) * stride as i128;
        offsets = offsets.start + distance.min(0)..offsets.end + distance.max(0);
    }
    offsets
}

fn contains(outer: &Offsets, inner: &Offsets) -> bool {
    inner.is_empty() || (outer.start <= inner.start && inner.end <= outer.end)
}
