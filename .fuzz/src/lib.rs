//! What the fuzz targets share.

mod case;

use std::time::{Duration, Instant};

pub use case::Case;
use gradfuse::{Error, ErrorKind, Format, Input, Program, Stage, cancellable};

/// A program may loop, or fill arrays, for as long as it likes.
const PATIENCE: Duration = Duration::from_millis(200);
const MOST_BYTES: u64 = 1 << 24;

/// Any program either runs, or is refused for a fault of its own or of its inputs.
pub fn exercise(program: &Program, inputs: &[(&str, Input)]) {
    let deadline = Instant::now() + PATIENCE;
    let work = || {
        if program.describe(inputs)?.bytes_moved < MOST_BYTES {
            program.dump(Stage::Graph, Format::Text, inputs)?;
            program.run(inputs)?;
        }
        Ok::<(), Error>(())
    };
    if let Err(error) = cancellable(move || Instant::now() > deadline, work) {
        assert_ne!(error.kind(), ErrorKind::Internal, "{error}");
    }
}
