//! What dumps and messages call each written operation.

use super::{Arranging, Making, MatrixOp, Op, Operator, Statistic};

impl Op {
    pub fn name(&self) -> &'static str {
        match self {
            Op::Input(_) => "input",
            Op::Constant(_) => "constant",
            Op::Copy => "copy",
            Op::Unary(function) => function.name(),
            Op::Derived(function) => function.name(),
            Op::Binary(function) => function.name(),
            Op::Compare(comparison) => comparison.name(),
            Op::And => "and",
            Op::Or => "or",
            Op::Not => "not",
            Op::Where => "where",
            Op::Clip => "clip",
            Op::Reduce { reduction, .. } => reduction.name(),
            Op::Statistic { statistic: Statistic::Var, .. } => "var",
            Op::Statistic { statistic: Statistic::Std, .. } => "std",
            Op::Statistic { statistic: Statistic::Norm(_), .. } => "norm",
            Op::Softmax { .. } => "softmax",
            Op::LogSoftmax { .. } => "log_softmax",
            Op::Along { function, .. } => function.name(),
            Op::Diff { .. } => "diff",
            Op::Searchsorted { .. } => "searchsorted",
            Op::Cast(_) => "astype",
            Op::Make(making) => making.name(),
            Op::Measure(measure) => measure.name(),
            Op::Arrange(arranging) => arranging.name(),
            Op::Matrix(op) => op.name(),
            Op::Reshape(_) => "reshape",
            Op::Transpose(_) => "transpose",
            Op::Subscript(_) => "x[...]",
            Op::Update(_) => "x[...] = v",
            Op::BroadcastLike => "broadcast_like",
            Op::FullLike(_) => "full_like",
            Op::Concat { .. } => "concat",
            Op::Stack { .. } => "stack",
            Op::Matmul => "matmul",
            Op::Take { .. } => "take",
            Op::TakeAlongAxis { .. } => "take_along_axis",
            Op::IndexAdd { .. } => "index_add",
            Op::Grad { .. } => "grad",
            Op::Jvp { .. } => "jvp",
            Op::Operator { operator: Operator::Jacobian, .. } => "jacobian",
            Op::Operator { operator: Operator::Hessian, .. } => "hessian",
            Op::Operator { operator: Operator::Laplacian, .. } => "laplacian",
            Op::Position => "position",
            Op::Row => "row",
            Op::Stacked => "vmap",
            Op::Steps { .. } => "steps",
            Op::Carried => "carried",
            Op::Loop => "loop",
            Op::Last => "last",
            Op::Collected { .. } => "collected",
            Op::StopGradient => "stop_gradient",
            Op::Custom | Op::Define => "custom",
        }
    }
}

impl Making {
    fn name(&self) -> &'static str {
        match self {
            Making::Table { .. } => "array",
            Making::Full => "full",
            Making::Arange => "arange",
            Making::Linspace { .. } => "linspace",
            Making::Eye => "eye",
            Making::Extents => "extents",
        }
    }
}

impl Arranging {
    fn name(&self) -> &'static str {
        match self {
            Arranging::Reshape => "reshape",
            Arranging::BroadcastTo => "broadcast_to",
            Arranging::Flip(_) => "flip",
            Arranging::Roll(_) => "roll",
            Arranging::Pad(_) => "pad",
            Arranging::Tile => "tile",
            Arranging::Repeat(_) => "repeat",
            Arranging::Squeeze(_) => "squeeze",
            Arranging::ExpandDims(_) => "expand_dims",
            Arranging::Swapaxes(..) => "swapaxes",
            Arranging::JoinRows(_) => "concat",
            Arranging::Moveaxis { .. } => "moveaxis",
            Arranging::Unpack { .. } => "a, b = x",
        }
    }
}

impl MatrixOp {
    fn name(&self) -> &'static str {
        match self {
            MatrixOp::Diag => "diag",
            MatrixOp::Diagonal(..) => "diagonal",
            MatrixOp::Trace(..) => "trace",
            MatrixOp::Tril => "tril",
            MatrixOp::Triu => "triu",
            MatrixOp::Outer => "outer",
            MatrixOp::Cross { .. } => "cross",
            MatrixOp::Dot => "dot",
            MatrixOp::Einsum(_) => "einsum",
            MatrixOp::Det => "det",
            MatrixOp::DetSign => "det_sign",
            MatrixOp::LogAbsDet => "log_abs_det",
            MatrixOp::Inv => "inv",
            MatrixOp::Solve => "solve",
            MatrixOp::SolveTriangular { .. } => "solve_triangular",
            MatrixOp::Cholesky => "cholesky",
        }
    }
}
