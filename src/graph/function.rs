//! The written functions that are compositions of primitive ones, with their names.

use gradfuse_jit::named;
use serde::{Deserialize, Serialize};

named! {
    /// A pointwise function that is written in terms of the primitive ones.
    #[derive(Serialize, Deserialize)]
    Derived {
        Reciprocal = "reciprocal",
        Square = "square",
        Degrees = "degrees",
        Radians = "radians",
        Relu = "relu",
        IsNan = "isnan",
        IsFinite = "isfinite",
        Remainder = "remainder",
        FloorDivide = "floor_divide",
        Logit = "logit",
        LogNdtr = "log_ndtr",
        Xlogy = "xlogy",
        Xlog1py = "xlog1py",
        Betaln = "betaln",
    }
}

impl Derived {
    /// The name of each operand.
    pub fn parameters(self) -> &'static [&'static str] {
        use Derived::*;
        match self {
            Reciprocal | Square | Degrees | Radians | Relu | IsNan | IsFinite => &["x"],
            Logit | LogNdtr => &["x"],
            Remainder | FloorDivide | Xlogy | Xlog1py => &["x", "y"],
            Betaln => &["a", "b"],
        }
    }
}
