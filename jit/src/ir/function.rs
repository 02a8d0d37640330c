//! The one list of primitive functions and folds, which graphs and kernels share.
//!
//! A *whole* is an `i64` whose bits are carried in an `f64`. Only f64 kernels have them.

/// Declares an enum whose variants have names, which are those of program text where it has them.
#[macro_export]
macro_rules! named {
    (
        $(#[$doc:meta])*
        $kind:ident { $($(#[$about:meta])* $variant:ident $(($parameter:ty))? = $name:literal,)* }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[allow(missing_docs)]
        pub enum $kind { $($(#[$about])* $variant $(($parameter))?,)* }

        impl $kind {
            /// Every variant. One with a parameter stands once, with a parameter of 0.
            pub const ALL: &[$kind] = &[$($kind::$variant $((0 as $parameter))?,)*];

            /// Its name, without any parameter.
            pub fn name(self) -> &'static str {
                match self { $($kind::$variant { .. } => $name,)* }
            }
        }
    };
}

named! {
    /// A function of one number. Each has the meaning that NumPy or SciPy gives its name.
    Unary {
        Negative = "negative",
        Abs = "abs",
        /// -1, 0 or 1, and NaN for NaN.
        Sign = "sign",
        Floor = "floor",
        Ceil = "ceil",
        /// Ties go to even.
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
        Erfinv = "erfinv",
        /// The derivative of `exp(x²) erfc(x)` of this order.
        Erfcx(u32) = "erfcx",
        /// `erfc(-x / √2) / 2`, without the rounding of that argument.
        Ndtr = "ndtr",
        Ndtri = "ndtri",
        /// The derivative of `sin(t) / t` of this order, at `t = π x`.
        Sinc(u32) = "sinc",
        /// The derivative of `exp(-|x|) I₀(x)` of this order. At 0 it is the mean of both sides.
        I0e(u32) = "i0e",
        /// The same for `I₁`.
        I1e(u32) = "i1e",
        Sigmoid = "sigmoid",
        LogSigmoid = "log_sigmoid",
        Softplus = "softplus",
        Silu = "silu",
        /// `x erfc(-x / √2) / 2`.
        Gelu = "gelu",
        Lgamma = "lgamma",
        /// The derivative of digamma of this order; 0 is digamma itself.
        Polygamma(u32) = "polygamma",
        /// `1 / cosh(x)²`, the slope of `tanh`.
        Sech2 = "sech2",
        /// `sigmoid(x) sigmoid(-x)`, the slope of `sigmoid`.
        SigmoidSlope = "sigmoid_slope",
        /// `tanh(x / 2)`, which can share an exponential with `sigmoid(x)`.
        HalfTanh = "half_tanh",
        /// `exp(-x²)`, which can share an exponential with `erfc(x)`.
        Gaussian = "gaussian",
        /// Truncates to a whole. NaN, and whatever is out of range, gives `i64::MIN`.
        ToWhole = "to_whole",
        /// The number nearest to a whole.
        FromWhole = "from_whole",
        /// The identity, which marks a change of precision.
        ToDouble = "to_double",
        /// The nearest value of `f32`.
        ToSingle = "to_single",
        /// The nearest value of IEEE half precision.
        ToHalf = "to_half",
        /// The nearest value of bfloat16.
        ToBrain = "to_brain",
    }
}

impl Unary {
    /// Whether only the compiler uses it, so that programs cannot name it.
    pub fn is_internal(self) -> bool {
        matches!(self, Unary::Sech2 | Unary::SigmoidSlope | Unary::HalfTanh | Unary::Gaussian)
            || self.is_conversion()
    }

    /// The order that stands beside its name: that of `polygamma`, or of a derivative of another function.
    pub fn order(self) -> Option<u32> {
        use Unary::*;
        match self {
            Polygamma(order) => Some(order),
            Erfcx(order) | Sinc(order) | I0e(order) | I1e(order) if order > 0 => Some(order),
            _ => None,
        }
    }

    /// Whether it changes the type or the precision of a number.
    pub fn is_conversion(self) -> bool {
        use Unary::*;
        matches!(self, ToWhole | FromWhole | ToDouble | ToSingle | ToHalf | ToBrain)
    }
}

named! {
    /// A function of two numbers. Each has the meaning that NumPy gives its name.
    Binary {
        Add = "add",
        Sub = "sub",
        Mul = "mul",
        Div = "div",
        Pow = "pow",
        /// NaN in either operand comes through.
        Maximum = "maximum",
        /// NaN in either operand comes through.
        Minimum = "minimum",
        Hypot = "hypot",
        /// The operands are `y`, then `x`.
        Arctan2 = "arctan2",
        Logaddexp = "logaddexp",
        /// The remainder that has the sign of the dividend.
        Fmod = "fmod",
        Copysign = "copysign",
        /// The wrapping sum of wholes.
        WholeAdd = "whole_add",
        /// The wrapping difference of wholes.
        WholeSub = "whole_sub",
        /// The wrapping product of wholes.
        WholeMul = "whole_mul",
        /// The wrapping quotient of wholes, rounded down. Division by 0 gives 0.
        WholeFloorDiv = "whole_floor_divide",
        /// The number -1, 0 or 1, as the first whole is below, at or above the second.
        WholeOrder = "whole_order",
    }
}

impl Binary {
    /// Whether only the compiler uses it, so that programs cannot name it.
    pub fn is_internal(self) -> bool {
        self.is_whole()
    }

    /// Whether its operands are wholes.
    pub fn is_whole(self) -> bool {
        use Binary::*;
        matches!(self, WholeAdd | WholeSub | WholeMul | WholeFloorDiv | WholeOrder)
    }
}

named! {
    /// An IEEE comparison: only `NotEqual` holds where an operand is NaN. `a > b` is `b < a`.
    Comparison {
        Less = "less",
        LessEqual = "less_equal",
        Equal = "equal",
        NotEqual = "not_equal",
    }
}

named! {
    /// How a reduction combines two numbers. NaN comes through each.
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

impl From<Fold> for Binary {
    /// The function that folds two numbers.
    fn from(fold: Fold) -> Binary {
        match fold {
            Fold::Sum => Binary::Add,
            Fold::Max => Binary::Maximum,
            Fold::Min => Binary::Minimum,
        }
    }
}
