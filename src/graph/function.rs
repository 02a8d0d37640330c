//! The written functions that are compositions of primitive ones, with their names.

use gradfuse_jit::named;

named! {
    /// A pointwise function that is written in terms of the primitive ones.
    Derived {
        Reciprocal = "reciprocal",
        Square = "square",
        Degrees = "degrees",
        Radians = "radians",
        Relu = "relu",
        IsNan = "isnan",
        IsFinite = "isfinite",
    }
}

impl Derived {
    /// The name of each operand.
    pub fn parameters(self) -> &'static [&'static str] {
        &["x"]
    }
}
