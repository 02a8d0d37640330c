//! Vector maths: every function of the expression IR, written once in primitive operations.
