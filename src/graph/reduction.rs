//! The reductions that a program can name.

use gradfuse_jit::named;
use serde::{Deserialize, Serialize};

use crate::diagnostic::Error;

named! {
    /// A reduction that a program can name.
    #[derive(Serialize, Deserialize)]
    Reduction {
        Sum = "sum",
        Mean = "mean",
        Max = "max",
        Min = "min",
        Logsumexp = "logsumexp",
        Prod = "prod",
        Any = "any",
        All = "all",
        Argmax = "argmax",
        Argmin = "argmin",
    }
}

impl Reduction {
    /// An `error` about the axis, with help in case the axis was meant as a second value.
    pub fn with_pairwise_help(self, error: Error) -> Error {
        match self {
            Reduction::Max => error.help("the greater of two values is `maximum(a, b)`"),
            Reduction::Min => error.help("the lesser of two values is `minimum(a, b)`"),
            Reduction::Sum
            | Reduction::Mean
            | Reduction::Logsumexp
            | Reduction::Prod
            | Reduction::Any
            | Reduction::All
            | Reduction::Argmax
            | Reduction::Argmin => error,
        }
    }
}
