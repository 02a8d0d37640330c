//! The same checks for a graph with loops: of the arrays that its stages pass on, and of the tiles of a recurrence.

use super::claims::{Claims, Owner};
use super::{contains, dense, in_bytes, strided};
use crate::diagnostic::{Error, Verdict, require};
use crate::schedule::Layouts;
use crate::schedule::stages::{Home, Located, Recurrence, Site, Stage, Stages};
use crate::shape;

impl Stages {
    pub fn verify(&self, layouts: &Layouts) -> Result<(), Error> {
        // Sizes that have saturated cannot get their memory, so such stages never run.
        if self.arrays.bytes > isize::MAX as usize {
            return Ok(());
        }
        self.audit(layouts).map_err(|fault| Error::malformed("sequence of stages", fault))
    }

    fn audit(&self, layouts: &Layouts) -> Verdict {
        let mut claims = Claims::default();
        for (time, stage) in self.stages.iter().enumerate() {
            if let Stage::Loop(site) = stage {
                check_site(site)?;
            }
            for array in stage.reads() {
                if let Home::Shared(number) = array.home {
                    let is_written = claims.held_by(Owner::Shared(number)).is_some();
                    require!(
                        is_written,
                        "stage {time} reads the array {number} before it is written"
                    );
                }
            }
            require!(
                !stage.writes().any(|it| matches!(it.home, Home::Input(_))),
                "stage {time} writes an input"
            );
            for array in stage.reads().chain(stage.writes()) {
                self.claim(array, layouts, &mut claims, time)?;
            }
        }
        claims.check_apart()
    }

    fn claim(
        &self,
        array: &Located,
        layouts: &Layouts,
        claims: &mut Claims,
        time: usize,
    ) -> Verdict {
        let Located { home, element, offset, .. } = *array;
        let mut used = in_bytes(strided(offset, &array.shape, &array.strides), element);
        let bounds = match home {
            Home::Input(position) => {
                let input = &layouts.inputs[position];
                in_bytes(strided(0, &input.shape, &input.strides), input.element)
            }
            Home::Output(position) => {
                let output = &layouts.outputs[position];
                in_bytes(strided(0, &output.shape, &output.strides), output.element)
            }
            Home::Shared(number) => {
                let start = self.arrays.offsets[number] as i128;
                used = start + used.start..start + used.end;
                claims.add(Owner::Shared(number), used.clone(), time);
                dense(0, self.arrays.bytes)
            }
        };
        require!(
            contains(&bounds, &used),
            "stage {time} uses the bytes {used:?}, outside {bounds:?} of {home:?}"
        );
        Ok(())
    }
}

/// The steps of a loop move along rows, and swap the arrays of carries, with no look at their shapes.
fn check_site(site: &Site) -> Verdict {
    let of = &site.run.of;
    let mut with_rows = site.operands[of.rows()].iter().chain(&site.results[of.carried..]);
    let has_rows = |array: &Located| array.shape.first().is_some_and(|&rows| rows >= of.count);
    require!(with_rows.all(has_rows), "a loop has more steps than an array has rows");
    let is_dense = |array: &Located| shape::is_standard(&array.shape, &array.strides);
    require!(
        site.results.iter().chain(&site.spares).all(is_dense),
        "a result of a loop is not dense"
    );
    for carry in 0..of.carried {
        let forms = [&site.operands, &site.results, &site.spares]
            .map(|it| (it[carry].element, &it[carry].shape));
        require!(forms.iter().all(|form| *form == forms[0]), "the arrays of carry {carry} differ");
    }
    Ok(())
}

impl Recurrence {
    pub fn verify(&self) -> Result<(), Error> {
        self.audit().map_err(|fault| Error::malformed("recurrence", fault))
    }

    fn audit(&self) -> Verdict {
        let (of, element) = (&self.site.run.of, self.vectors.dtype.element());
        require!(
            !self.kernel.holds_vectors() || self.block == self.vectors.lanes,
            "it holds other than one vector"
        );
        let (carries, collected) = self.writes.split_at(of.carried);
        require!(
            carries.iter().zip(&self.reads).all(|(a, b)| a.tile == b.tile),
            "a carry has two tiles"
        );
        for port in self.reads.iter().chain(&self.writes) {
            let Located { shape, strides, .. } = &port.array;
            require!(
                self.vectors.dtype.carries(port.array.element),
                "a port has another type than the kernel"
            );
            let counts = [&self.lanes[..], &[of.count]].concat();
            let reach =
                strided(0, &counts, &[&port.strides[..], &[port.step.unwrap_or(0)]].concat());
            require!(
                contains(&strided(0, shape, strides), &reach),
                "a port reaches outside its array"
            );
        }
        let mut claims = Claims::default();
        for (number, port) in self.reads.iter().chain(collected).enumerate() {
            let Some(tile) = port.tile else { continue };
            let used =
                in_bytes(dense(tile, port.step.map_or(1, |_| self.segment) * self.block), element);
            require!(
                contains(&dense(0, self.scratch), &used),
                "tile {number} lies outside scratch"
            );
            claims.add(Owner::Tile(number), used, 0);
        }
        claims.check_apart()
    }
}
