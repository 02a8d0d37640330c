//! The functions of values that work element by element.

use super::{Operand, Value};
use crate::graph::{Binary, Comparison, Derived, Op, Unary};

/// Declares methods that apply the variants of one enum of functions to `self`.
macro_rules! of_one {
    ($kind:ident: $($method:ident = $variant:ident $(($order:literal))?, $doc:literal;)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $method(self) -> Self {
            self.apply(Op::$kind($kind::$variant $(($order))?))
        }
    )*};
}

/// Declares methods that apply an operation to `self` and one more operand.
macro_rules! of_two {
    ($($method:ident($other:ident) = $op:expr, $doc:literal;)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $method(self, $other: impl Operand<'g>) -> Self {
            self.combine($op, $other)
        }
    )*};
}

/// Powers and logarithms.
impl<'g> Value<'g> {
    of_one! { Unary:
        exp = Exp, "`eˣ`.";
        exp2 = Exp2, "`2ˣ`.";
        expm1 = Expm1, "`exp(x) - 1`, accurate near 0.";
        log = Log, "The natural logarithm.";
        log2 = Log2, "The logarithm to base 2.";
        log10 = Log10, "The logarithm to base 10.";
        log1p = Log1p, "`log(1 + x)`, accurate near 0.";
        sqrt = Sqrt, "The square root.";
        rsqrt = Rsqrt, "`1 / sqrt(x)`.";
        cbrt = Cbrt, "The cube root.";
        rcbrt = Rcbrt, "`1 / cbrt(x)`.";
    }
    of_one! { Derived:
        reciprocal = Reciprocal, "`1 / x`.";
        square = Square, "`x * x`.";
    }
    of_two! {
        pow(exponent) = Op::Binary(Binary::Pow), "`x**exponent`, where `0**0` is 1.";
        hypot(y) = Op::Binary(Binary::Hypot), "`sqrt(x² + y²)`, without overflow.";
        logaddexp(y) = Op::Binary(Binary::Logaddexp), "`log(exp(x) + exp(y))`, without overflow.";
    }
}

/// Angles, in radians, and the hyperbolic functions.
impl<'g> Value<'g> {
    of_one! { Unary:
        sin = Sin, "The sine.";
        cos = Cos, "The cosine.";
        tan = Tan, "The tangent.";
        arcsin = Arcsin, "The inverse sine.";
        arccos = Arccos, "The inverse cosine.";
        arctan = Arctan, "The inverse tangent.";
        sinh = Sinh, "The hyperbolic sine.";
        cosh = Cosh, "The hyperbolic cosine.";
        tanh = Tanh, "The hyperbolic tangent.";
        arcsinh = Arcsinh, "The inverse hyperbolic sine.";
        arccosh = Arccosh, "The inverse hyperbolic cosine.";
        arctanh = Arctanh, "The inverse hyperbolic tangent.";
    }
    of_one! { Derived:
        degrees = Degrees, "Converts radians to degrees.";
        radians = Radians, "Converts degrees to radians.";
    }
    of_two! {
        arctan2(x) = Op::Binary(Binary::Arctan2), "The angle of the point `(x, self)`.";
    }
}

/// Special functions.
impl<'g> Value<'g> {
    of_one! { Unary:
        erf = Erf, "The error function.";
        erfc = Erfc, "`1 - erf(x)`, accurate in the tail.";
        erfcx = Erfcx(0), "`exp(x²) * erfc(x)`, without overflow.";
        erfinv = Erfinv, "The inverse of the error function.";
        ndtr = Ndtr, "The standard normal distribution function.";
        ndtri = Ndtri, "The inverse of `ndtr`.";
        sinc = Sinc(0), "`sin(πx) / (πx)`, and 1 at 0.";
        i0e = I0e(0), "The modified Bessel function of order 0, times `exp(-|x|)`.";
        i1e = I1e(0), "The modified Bessel function of order 1, times `exp(-|x|)`.";
        sigmoid = Sigmoid, "`1 / (1 + exp(-x))`.";
        log_sigmoid = LogSigmoid, "`log(sigmoid(x))`, accurate in both tails.";
        softplus = Softplus, "`log(1 + exp(x))`, without overflow.";
        silu = Silu, "`x * sigmoid(x)`.";
        gelu = Gelu, "`x * erfc(-x / sqrt(2)) / 2`.";
        lgamma = Lgamma, "The logarithm of the gamma function's magnitude.";
    }
    of_one! { Derived:
        logit = Logit, "`log(x / (1 - x))`, the inverse of `sigmoid`.";
        log_ndtr = LogNdtr, "`log(ndtr(x))`, accurate in both tails.";
    }
    of_two! {
        xlogy(y) = Op::Derived(Derived::Xlogy), "`x * log(y)`, and 0 where `x` is 0.";
        xlog1py(y) = Op::Derived(Derived::Xlog1py), "`x * log1p(y)`, and 0 where `x` is 0.";
        betaln(b) = Op::Derived(Derived::Betaln), "The logarithm of the beta function's magnitude.";
    }

    /// The derivative of [`lgamma`](Self::lgamma).
    #[track_caller]
    pub fn digamma(self) -> Self {
        self.polygamma(0)
    }

    /// The derivative of [`digamma`](Self::digamma) of this order.
    #[track_caller]
    pub fn polygamma(self, order: usize) -> Self {
        self.apply(Op::Unary(Unary::Polygamma(order.try_into().unwrap_or(u32::MAX))))
    }
}

/// Piecewise functions and masks. A mask is 1 where it holds and 0 elsewhere.
impl<'g> Value<'g> {
    of_one! { Unary:
        abs = Abs, "The magnitude. Its derivative at 0 is 0.";
        sign = Sign, "-1, 0 or 1.";
        floor = Floor, "Rounds down.";
        ceil = Ceil, "Rounds up.";
        round = Round, "Rounds to the nearest whole number, and a tie to the even one.";
        trunc = Trunc, "Rounds towards 0.";
    }
    of_one! { Derived:
        relu = Relu, "`maximum(x, 0)`, with derivative 0 at 0.";
        isnan = IsNan, "The mask of the elements that are NaN.";
        isfinite = IsFinite, "The mask of the elements that are neither NaN nor infinite.";
    }
    of_two! {
        maximum(other) = Op::Binary(Binary::Maximum), "The greater of the two, or NaN if either is.";
        minimum(other) = Op::Binary(Binary::Minimum), "The lesser of the two, or NaN if either is.";
        copysign(sign) = Op::Binary(Binary::Copysign), "This magnitude, with the sign of `sign`.";
        floor_divide(divisor) = Op::Derived(Derived::FloorDivide), "The exact quotient, rounded down.";
        remainder(divisor) = Op::Derived(Derived::Remainder), "What `floor_divide` leaves. It has the divisor's sign.";
        fmod(divisor) = Op::Binary(Binary::Fmod), "The remainder that has this value's sign.";
        less(other) = Op::Compare(Comparison::Less), "The mask `self < other`.";
        less_equal(other) = Op::Compare(Comparison::LessEqual), "The mask `self <= other`.";
        equal(other) = Op::Compare(Comparison::Equal), "The mask `self == other`.";
        not_equal(other) = Op::Compare(Comparison::NotEqual), "The mask `self != other`.";
    }

    /// The mask `self > other`.
    #[track_caller]
    pub fn greater(self, other: impl Operand<'g>) -> Self {
        self.graph().apply(Op::Compare(Comparison::Less), &[other.into_value(self.graph()), self])
    }

    /// The mask `self >= other`.
    #[track_caller]
    pub fn greater_equal(self, other: impl Operand<'g>) -> Self {
        let operands = [other.into_value(self.graph()), self];
        self.graph().apply(Op::Compare(Comparison::LessEqual), &operands)
    }

    /// This value held between two bounds. On a bound, the derivative goes to this value.
    #[track_caller]
    pub fn clip(self, low: impl Operand<'g>, high: impl Operand<'g>) -> Self {
        self.combine_two(Op::Clip, low, high)
    }

    /// `a` where this mask holds and `b` elsewhere: `where(mask, a, b)` in text.
    ///
    /// What is left out adds exactly 0 to every derivative, even where it is NaN or infinite.
    #[doc(alias = "where")]
    #[track_caller]
    pub fn select(self, a: impl Operand<'g>, b: impl Operand<'g>) -> Self {
        self.combine_two(Op::Where, a, b)
    }
}
