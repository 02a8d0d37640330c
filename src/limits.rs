//! The limits that turn a runaway program into a quick refusal.

/// The highest `order` of one derivative.
pub const ORDER: usize = 128;
/// The most axes of one array.
pub const RANK: usize = 32;
/// The deepest nesting of brackets in program text.
pub const NESTING: usize = 256;
/// The most parameters of one `def`.
pub const PARAMETERS: usize = 255;
/// The most nodes in a graph, as written or while it is differentiated.
pub const NODES: usize = 4_000_000;
/// The most instructions that reading a text may run. A node takes two or three, and calls that make no node
/// must be bounded too.
pub const INSTRUCTIONS: usize = 4 * NODES;
/// The most lower derivatives that jets may look up.
pub const JET_TERMS: usize = 16 * NODES;
/// The most elements of one value, stored or not, so that byte offsets fit an `isize`.
pub const ELEMENTS: usize = isize::MAX as usize / 16;
/// The most positions that an index, a sort, a loop or a `vmap` runs over, so that a checked index fits 32 bits.
pub const INDEXED_EXTENT: usize = u32::MAX as usize;
/// The most nodes that a graph may have while it is differentiated, and still be run again with care.
/// That can take twenty times as many.
pub const CAREFUL_NODES: usize = 100_000;
/// The most arrays in one `einsum`.
pub const EINSUM_OPERANDS: usize = 64;
/// The deepest nesting of loops.
pub const LOOP_DEPTH: usize = 12;
