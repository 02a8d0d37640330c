//! Every estimate that steers a choice between two right ways of computing something.
//!
//! A bound that only keeps a pass's own time in check stands in that pass.
//!
//! A wrong estimate costs time, never a number beyond the rounding of a sum. The figures are fixed, not
//! measured at run time, so that a program is planned the same way on every run.
//!
//! Their sources are of three kinds. A *count* follows from the code. A *size* is a share of a usual CPU's
//! caches. The rest are *tuned*: set by hand, and judged only as a
//! whole, by the workloads in `docs/performance.md`. The code generators keep their own, in
//! `jit/src/math/cost.rs` and `jit/src/nest/`.

/// The choice of how to take derivatives.
pub mod derivatives {
    /// Tuned. Jets take a pass for each target, so more targets than this share one reverse pass.
    pub const JET_TARGETS: usize = 2;
    /// Tuned. The same above order 2, for gradients taken directly of gradients.
    pub const NESTED_JET_TARGETS: usize = 8;
    /// A count: the coordinates of space and time. So many columns that mix may each have jets.
    pub const MOST_COLUMNS: usize = 4;
    /// Tuned. Nested reverse passes are taken to cost `REVERSE_SCALE * REVERSE_GROWTH ^ order`, in the
    /// units in which jets are estimated. That errs high: a test in `autodiff/tests.rs` counts 2.2 times
    /// the operations for each order, on a pointwise function and on a small network.
    pub const REVERSE_GROWTH: f64 = 3.5;
    pub const REVERSE_SCALE: f64 = 4.0;
    /// Tuned. Embeddings that are this many times as large as what they embed are mostly zeros.
    pub const SPARSE: usize = 2;
    /// Tuned. Up to this many slices with gaps are added as wholes, which needs no copy.
    pub const FEW_STRIDED: usize = 8;
    /// Tuned. Another strategy is given up once its tape is this many times as long as the best one's, which
    /// is taken to have at least `LEAST_RIVAL_NODES`.
    pub const RIVAL_NODES: usize = 2;
    pub const LEAST_RIVAL_NODES: usize = 200;
    /// Tuned. It wins with less than this share of the instructions, since the count is rough.
    pub const RIVAL_SHARE: f64 = 0.95;
    /// Tuned. The most patterns in one tangent, the most of those with no own axis, and the most sheaves with
    /// one pattern. Past those, the work that is saved does not repay the larger graph.
    pub const MOST_PATTERNS: usize = 32;
    pub const MOST_DIAGONALS: usize = 16;
    pub const MOST_BASES: usize = 2;
    /// Tuned. More sheaves with no own axis become one as soon as they are a quarter of all directions.
    pub const FEW_DIAGONALS: usize = 2;
    /// Tuned. Sheaves that take this many times the work of a dense one become that.
    pub const WIDEST: f64 = 1.5;
    /// Tuned. One triangle of a large Hessian is computed in so many strips, if each has at least `LEAST_STRIP`
    /// rows and they take less than this share of the instructions.
    pub const STRIPS: usize = 4;
    pub const LEAST_STRIP: usize = 24;
    pub const STRIPS_SHARE: f64 = 0.8;
    /// Tuned. A sum of fewer products is not made a matmul.
    pub const LEAST_DEPTH: usize = 5;
    /// The most factors that a scale is taken apart into before a sum. The gradient of a dense layer has a head, a
    /// slope and the weight, and each further one would only be multiplied back in.
    pub const MOST_FACTORS: usize = 4;
}

/// The choice of the small axes that become separate values. All are tuned.
pub mod unrolling {
    /// The longest axis that is small. The later ones are tried in turn if the graph would grow by more
    /// than `MOST_NODES`.
    pub const SMALL_EXTENTS: [usize; 3] = [9, 4, 2];
    pub const MOST_NODES: usize = 40_000;
    /// The same for the rows of a matrix that is factored or solved with.
    pub const SMALL_MATRIX_ROWS: [usize; 2] = [8, 4];
    /// The most parts of one value: the terms of a product of 4 × 4 matrices, along 16 directions.
    pub const MOST_PARTS: usize = 1024;
    /// The most elements, from a folded axis inwards, that make a reason to unroll it.
    pub const SHORT_ROW: usize = 81;
    /// The fewest elements of a part that are worth the longer code.
    pub const LEAST_BATCH: usize = 8;
    /// The most multiply-adds that a matmul is written out as, and the same if two of its sides are large.
    pub const MOST_TERMS: usize = 216;
    pub const SMALL_BESIDE_LARGE: usize = 4;
}

/// The choice of how to multiply matrices.
pub mod products {
    /// A size. A right factor with more elements leaves the second-level cache, and is packed by `gemm`.
    pub const MOST_UNPACKED: usize = 1 << 17;
    /// A size. The depth that is taken at once without packing, so that a panel stays in cache.
    pub const UNPACKED_DEPTH: usize = 256;
    /// Tuned. A transposed right factor that is this many times as large as the left one and the result
    /// is not copied. The transpose of the product is computed instead. One that leaves the cache
    /// only has to be larger than they are.
    pub const TURNED: usize = 4;
    /// A count: the lanes of the widest vector. A product with fewer columns leaves some idle.
    pub const WIDE: usize = 16;
}

/// The choice between storing a value and computing it again. Costs are in vector instructions.
pub mod storing {
    /// Tuned. `take` loads a vector lane by lane.
    pub const TAKE: u32 = 24;
    /// Tuned. A value up to this cost is computed again at each position that it is read at.
    pub const CHEAP: u32 = 16;
    /// Tuned. The same for a value far larger than the call's own arrays.
    pub const CHEAP_WHEN_OVERSIZED: u32 = 400;
    /// Tuned. A broadcast value up to this cost is not worth a kernel of its own.
    pub const TRIVIAL: u32 = 3;
    /// Tuned. A `concat` computed in place evaluates every part at every position.
    pub const MOST_PARTS_IN_PLACE: usize = 4;
    /// Tuned. An embedded output with fewer elements is not worth the sweeps that clear its borders.
    pub const LEAST_BORDERED: usize = 1 << 12;
    /// Tuned. The rows of a table gather what a scatter adds, if it has so many elements and columns, and
    /// if there are not so many more terms that storing them would cost the most.
    pub const LEAST_GATHERING_TABLE: usize = 1 << 17;
    pub const LEAST_GATHERING_COLUMNS: usize = 16;
    pub const MOST_GATHERED_PER_ROW: usize = 4;
    /// A size. Values with this many elements in all do not stay in cache from one sweep to the next.
    pub const OUT_OF_CACHE: usize = 1 << 18;
    /// A size. A value with fewer elements is never oversized, however small the call's arrays are.
    pub const LEAST_OVERSIZED: usize = 1 << 20;

    /// The most work that is repeated rather than stored, and what a full-size load counts as.
    #[derive(PartialEq, Eq)]
    pub struct Budget {
        pub limit: u32,
        pub load: u32,
    }

    /// Tuned, for a value that would be stored in cache, in main memory, or at a size that dwarfs the
    /// call's own arrays.
    pub const IN_CACHE: Budget = Budget { limit: 3, load: 1 };
    pub const THROUGH_MEMORY: Budget = Budget { limit: 45, load: 15 };
    pub const OVERSIZED: Budget = Budget { limit: 2000, load: 1 };
    /// Tuned, for a value that needs no full-size load. Stored, it would take far more of the cache
    /// than what it is computed from.
    pub const FROM_SMALLER: Budget = Budget { limit: 8, load: 9 };
}

/// The choice of the steps that run block by block. All are tuned.
pub mod groups {
    /// A search for more steps ends after this many in a row that cannot join, which keeps it linear.
    pub const LOOKAHEAD: usize = 48;
    /// With fewer rows than this, long rows are better split among threads one step at a time.
    pub const FEW_ROWS: usize = 16;
    pub const LONG_ROW: usize = 1 << 15;
    /// More rows than this do not make one axis a better row axis than another.
    pub const ENOUGH_ROWS: usize = 256;
    /// A step does not join a group whose steps are all this many times smaller, unless it uses their
    /// results along its first axis: a small side computation must not choose the axis of a large one.
    pub const DWARFED: usize = 4;
    /// The elements that a block should have side by side in memory, and the most that it may have in
    /// all for that.
    pub const RUN: usize = 128;
    pub const MOST_FOR_RUNS: usize = 1 << 16;
    /// A temporary with more elements is *vast*. Keeping it to one block at a time then counts for more than
    /// any of the above.
    pub const VAST: usize = 1 << 21;
    /// A group is tried anew from each of its first so many steps that write one.
    pub const MOST_RESTARTS: usize = 4;
    /// The largest sweep that runs alone ahead of a group so as not to end it, as a weight's copy does.
    pub const MOST_MOVED_AHEAD: usize = super::products::MOST_UNPACKED;
}

/// The choice of a tile's axes. All are tuned, and costs are in vector instructions.
pub mod tile_axes {
    /// Starting a tile, and each of its operands then.
    pub const TILE: f64 = 150.0;
    pub const TILE_OPERAND: f64 = 25.0;
    /// Starting a row, and folding one.
    pub const ROW: f64 = 8.0;
    pub const ROW_FOLD: f64 = 12.0;
    /// Moving one element through scratch, and one that misses the cache too.
    pub const STAGED: f64 = 2.5;
    pub const SCATTERED: f64 = 10.0;
    /// Moving one element through scratch as part of a contiguous row.
    pub const STAGED_IN_ROWS: f64 = STAGED / 4.0;
    /// Moving one byte by vector shuffles.
    pub const TRANSPOSED: f64 = 0.18;
    /// Repeating one element along a short row, besides the stores.
    pub const REPEATED: f64 = 2.0;
    /// The most columns of rows that are joined, and the elements that such a tile is taken to have.
    pub const JOINED_COLUMNS: usize = 64;
    pub const JOINED_TILE: usize = 2048;
    /// The most rows that a tile is taken to have.
    pub const TALLEST: f64 = 128.0;
    /// A tile repays its start once its rows cost this many times as much.
    pub const REPAID: f64 = 8.0;
}

/// The size of tiles and kernels.
pub mod tiles {
    /// A size. In a sweep of more elements, finding the operands of its tiles is a small part of the time.
    pub const MOST_LISTED_ELEMENTS: usize = 1 << 15;
    /// A size. The gradient of a stencil has 5 × 5 tiles on a plane, and 5 × 5 × 5 in space.
    pub const MOST_LISTED_TILES: usize = 128;
    /// A size. What the scratch tiles of a sweep should fit in: the first-level cache.
    pub const STAGING_BYTES: usize = 24 << 10;
    /// Tuned. Many scratch tiles may take this much instead, to have the elements that repay their start.
    pub const SPILLED_STAGING_BYTES: usize = 128 << 10;
    pub const REPAYING_ELEMENTS: usize = 1024;
    /// Tuned. However many there are, fewer elements would not repay fetching the kernels' code.
    pub const LEAST_ELEMENTS: usize = 256;
    /// Tuned. A bundle is copied a row at a time, which shorter rows do not repay.
    pub const LEAST_BUNDLED_COLUMNS: usize = 32;
    /// A size. The rows of a tile that an operand runs across, so that it uses whole cache lines.
    pub const TRANSPOSED_ROWS: usize = 64;
    /// A size. The most columns that are folded down at once, so that their sums stay in cache.
    pub const ACCUMULATED_COLUMNS: usize = 1024;
    /// Tuned. An input of floats with fewer elements is converted once, and not tile by tile.
    pub const LEAST_CONVERTED_IN_PLACE: usize = 1024;
    /// A size. Outputs of this many bytes would only push the inputs out of the cache.
    pub const BYPASS_BYTES: usize = 12 << 20;
    /// A size. An array of this many bytes is in no core's own cache. Prefetching a smaller one only costs.
    pub const PREFETCHED_BYTES: usize = 4 << 20;
    /// Tuned. In a block, rows up to this long would leave too many lanes idle, and lie across.
    pub const SHORT_ROW: usize = 7;
    /// Tuned. The most lane operations in one kernel, and the most instructions.
    pub const KERNEL_COST: u32 = 4000;
    pub const KERNEL_INSTRUCTIONS: usize = 1500;
    /// Tuned. Kernels with this many instructions in all are compiled on several threads.
    pub const PARALLEL_COMPILATION: usize = 4000;
}

/// The cutting of rows into chunks and blocks. Times are in nanoseconds.
pub mod chunks {
    /// Tuned. The work for each chunk. Less than two chunks of it stays on the calling thread.
    pub const CHUNK_TIME: f64 = 8_000.0;
    /// Tuned. A vector instruction, a byte from cache, and an indexed element.
    pub const INSTRUCTION_TIME: f64 = 0.13;
    pub const BYTE_TIME: f64 = 0.012;
    pub const INDEXED_TIME: f64 = 0.4;
    /// Tuned. A byte that is transposed on its way.
    pub const TURNED_BYTE_TIME: f64 = 0.08;
    /// Tuned. The instructions for each vector of a matmul's domain.
    pub const MATMUL_INSTRUCTIONS: usize = 2;
    /// Tuned. The instructions for each vector of a routine's largest operand, and as many again for each
    /// `ROUTINE_ROWS` rows of its matrices.
    pub const ROUTINE_INSTRUCTIONS: usize = 64;
    pub const ROUTINE_ROWS: usize = 32;
    /// Tuned. Clearing and combining one element of a partial result.
    pub const PARTIAL_TIME: f64 = 0.5;
    /// Tuned. The share of all time that partial results may take.
    pub const PARTIAL_SHARE: f64 = 0.06;
    /// Tuned. The bytes of partial results that a group may have, and how many copies it may have anyway.
    pub const PARTIAL_BYTES: usize = 24 << 20;
    pub const LARGE_PARTIALS: usize = 4;
    /// A size. What one block may touch: it should stay in the second-level cache.
    pub const BLOCK_BYTES: usize = 256 << 10;
    /// Tuned. No step is given more rows than take this much, however much faster it would be.
    pub const MOST_BLOCK_BYTES: usize = 32 << 20;
    /// Tuned. A matmul reads all of its other operand for each block. Past `LARGE_OPERAND` elements, that
    /// takes `LARGE_MATMUL_ROWS` to repay, and otherwise `MATMUL_ROWS`.
    pub const LARGE_OPERAND: usize = 1 << 14;
    pub const LARGE_MATMUL_ROWS: usize = 192;
    pub const MATMUL_ROWS: usize = 16;
    /// Tuned. Where the rows are its depth, it reads and writes all of its result for each block.
    pub const MATMUL_DEPTH: usize = 32;
    /// A count: whole unrolled loops of the widest vectors. Chunks of a lone sweep's columns start at
    /// multiples of this, so that only the last has a tail.
    pub const COLUMN_GRANULE: usize = 128;
    /// Tuned. More chunks than this do not make one axis a better one to split than another.
    pub const ENOUGH_CHUNKS: usize = 16;
    /// Tuned. How many elements are worth a chunk when an array is only converted, checked or cleared.
    pub const COPIED_ELEMENTS: usize = 1 << 15;
}

/// The choices for the loops of a program.
pub mod recurrences {
    /// Tuned. A gradient with at most so many directions carries them all forwards, and keeps no step.
    pub const FEW_DIRECTIONS: usize = 8;
    /// A size. A reverse pass that would keep more bytes of carries cuts its loop into segments, if that has
    /// at least `LEAST_CUT` steps.
    pub const MOST_KEPT_BYTES: usize = 32 << 20;
    pub const LEAST_CUT: usize = 16;
    /// A size. So many elements may be taken from an array for all steps at once, however small it is.
    pub const MOST_TAKEN_AHEAD: usize = 1 << 22;
    /// Tuned. The most operations and operands that the body of a loop is written out as, and the most that it
    /// may then cost unless it has `ENOUGH_LANES` to fill some vectors.
    pub const MOST_OPERATIONS: usize = 4000;
    pub const MOST_OPERANDS: usize = 400;
    pub const MOST_NARROW_COST: usize = 3000;
    pub const ENOUGH_LANES: usize = 8;
    /// A size. The lanes are chosen for vectors of this many bytes, whatever the CPU has.
    pub const USUAL_VECTOR_BYTES: usize = 32;
    /// Tuned. A loop inside another is written out if it has at most so many steps.
    pub const MOST_INNER_STEPS: usize = 16;
    /// Tuned. Rows with so many elements are added up in the loop that makes them.
    pub const LEAST_SUMMED_ROW: usize = 64;
    /// A count. A sum of more terms carries its rounding errors.
    pub const MOST_PLAIN_TERMS: usize = 256;
    /// Tuned. A function of this cost moves out of a loop if it has at most `MOST_MOVED_LANES` elements.
    pub const COSTLY: u32 = 12;
    pub const MOST_MOVED_LANES: usize = 2;
    /// A size. It is then computed for at most so many steps at once.
    pub const MOST_MOVED_STEPS: usize = 1 << 13;
    /// Tuned. Fewer lanes than this are padded to whole vectors, since a partial store is slow to read again.
    pub const MOST_PADDED: usize = 128;
    /// Tuned. The columns of a block are a multiple of the first, and at most the second.
    pub const BLOCK_GRANULE: usize = 32;
    pub const MOST_BLOCK: usize = 384;
    /// Tuned. One call of a kernel takes at least so many steps, and beyond those at most this many lane operations.
    pub const LEAST_SEGMENT: usize = 16;
    pub const SEGMENT_WORK: usize = 1 << 20;
}
