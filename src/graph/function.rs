//! The pointwise functions and folds, with their names.

/// Declares an enum whose variants have names, which are those of program text where it has them.
macro_rules! named {
    ($(#[$doc:meta])* $kind:ident { $($(#[$about:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $kind { $($(#[$about])* $variant,)* }

        impl $kind {
            #[allow(dead_code, reason = "only the kinds that text calls by name are listed")]
            pub const ALL: &[$kind] = &[$($kind::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $($kind::$variant => $name,)* }
            }
        }
    };
}

named! {
    /// A primitive function of one number.
    Unary {
        Negative = "negative",
        Abs = "abs",
        Sign = "sign",
        Floor = "floor",
        Ceil = "ceil",
        Round = "round",
        Trunc = "trunc",
        Sqrt = "sqrt",
        Rsqrt = "rsqrt",
        Cbrt = "cbrt",
        Rcbrt = "rcbrt",
        Exp = "exp",
        Exp2 = "exp2",
        Expm1 = "expm1",
        Log = "log",
        Log2 = "log2",
        Log10 = "log10",
        Log1p = "log1p",
        Sin = "sin",
        Cos = "cos",
        Tan = "tan",
        Arcsin = "arcsin",
        Arccos = "arccos",
        Arctan = "arctan",
        Sinh = "sinh",
        Cosh = "cosh",
        Tanh = "tanh",
        Arcsinh = "arcsinh",
        Arccosh = "arccosh",
        Arctanh = "arctanh",
        Erf = "erf",
        Erfc = "erfc",
        Sigmoid = "sigmoid",
        LogSigmoid = "log_sigmoid",
        Softplus = "softplus",
        Silu = "silu",
        Gelu = "gelu",
        Lgamma = "lgamma",
        /// `1 / cosh(x)²`, the slope of `tanh`.
        Sech2 = "sech2",
        /// `sigmoid(x) sigmoid(-x)`, the slope of `sigmoid`.
        SigmoidSlope = "sigmoid_slope",
        /// `tanh(x / 2)`.
        HalfTanh = "half_tanh",
        /// `exp(-x²)`.
        Gaussian = "gaussian",
    }
}

impl Unary {
    /// Whether only derivative rules use it, so that programs cannot name it.
    pub fn is_internal(self) -> bool {
        matches!(self, Unary::Sech2 | Unary::SigmoidSlope | Unary::HalfTanh | Unary::Gaussian)
    }
}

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
    /// A primitive function of two numbers.
    Binary {
        Add = "add",
        Sub = "sub",
        Mul = "mul",
        Div = "div",
        Pow = "pow",
        Maximum = "maximum",
        Minimum = "minimum",
        Hypot = "hypot",
        Arctan2 = "arctan2",
        Logaddexp = "logaddexp",
    }
}

named! {
    /// A comparison. `a > b` is `b < a`.
    Comparison {
        Less = "less",
        LessEqual = "less_equal",
        Equal = "equal",
        NotEqual = "not_equal",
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

named! {
    /// A primitive reduction.
    Fold {
        Sum = "sum",
        Max = "max",
        Min = "min",
    }
}

impl Fold {
    /// The fold of no numbers.
    pub fn identity(self) -> f64 {
        match self {
            Fold::Sum => 0.0,
            Fold::Max => f64::NEG_INFINITY,
            Fold::Min => f64::INFINITY,
        }
    }
}
