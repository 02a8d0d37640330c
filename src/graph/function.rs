//! The written functions that are compositions of primitive ones, with their names.

use gradfuse_jit::named;

named! {
    /// A function of one number that is written in terms of the primitive ones.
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

named! {
    /// A reduction that a program can name.
    Reduction {
        Sum = "sum",
        Mean = "mean",
        Max = "max",
        Min = "min",
        Logsumexp = "logsumexp",
    }
}
