//! How a primitive function is saved: as its name, and the order of a `polygamma`.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Binary, Comparison, Unary};

pub trait Primitive: Sized {
    fn spelled(&self) -> (&'static str, u32);

    /// `None` for a name that only the compiler uses, too.
    fn named(name: &str, order: u32) -> Option<Self>;
}

impl Primitive for Unary {
    fn spelled(&self) -> (&'static str, u32) {
        (self.name(), self.order().unwrap_or(0))
    }

    fn named(name: &str, order: u32) -> Option<Unary> {
        let functions = Unary::ALL.iter().copied().chain([Unary::Polygamma(order)]);
        functions.filter(|it| !it.is_internal()).find(|it| it.spelled() == (name, order))
    }
}

impl Primitive for Binary {
    fn spelled(&self) -> (&'static str, u32) {
        (self.name(), 0)
    }

    fn named(name: &str, _: u32) -> Option<Binary> {
        Binary::ALL.iter().copied().find(|it| it.name() == name && !it.is_internal())
    }
}

impl Primitive for Comparison {
    fn spelled(&self) -> (&'static str, u32) {
        (self.name(), 0)
    }

    fn named(name: &str, _: u32) -> Option<Comparison> {
        Comparison::ALL.iter().copied().find(|it| it.name() == name)
    }
}

pub fn serialize<S: Serializer>(function: &impl Primitive, to: S) -> Result<S::Ok, S::Error> {
    function.spelled().serialize(to)
}

pub fn deserialize<'a, D: Deserializer<'a>, F: Primitive>(from: D) -> Result<F, D::Error> {
    let (name, order) = <(String, u32)>::deserialize(from)?;
    F::named(&name, order)
        .ok_or_else(|| de::Error::custom(format!("there is no function `{name}`")))
}
