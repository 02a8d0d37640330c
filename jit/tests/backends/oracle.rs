//! Runs code on buffers that touch guard pages, and holds every byte to the interpreter's.

use fastrand::Rng;
use gradfuse_jit::ir::{Float, Fold, Layout, Sink};
use gradfuse_jit::lanes::Body;
use gradfuse_jit::lanes::interpret::{decode, encode, evaluate};
use gradfuse_jit::{Code, Operand};

use crate::guarded::Guarded;

/// What fills the bytes between and around the rows.
const FILLER: u8 = 0xc5;

/// The memory of one operand.
struct Tile {
    memory: Guarded,
    float: Float,
    /// The bytes of an element. A bf16 has the upper two of an f32.
    size: usize,
    start: usize,
    stride: isize,
    columns: usize,
}

impl Tile {
    /// Rows with gaps, forwards or backwards, against one guard page or off any alignment.
    fn new(
        rng: &mut Rng,
        (float, size): (Float, usize),
        rows: usize,
        columns: usize,
        sink: Option<Sink>,
    ) -> Tile {
        let length = columns * size;
        let may_repeat = matches!(sink, None | Some(Sink::Accumulate(_)));
        let is_one_row = matches!(sink, Some(Sink::Hold(_)));
        let alignment = if sink == Some(Sink::Stream) { 64 } else { 1 };
        let gap = if rng.bool() { 0 } else { rng.usize(..40) };
        let repeats = is_one_row || may_repeat && rng.u8(..3) == 0;
        let stride = if repeats { 0 } else { (length + gap).next_multiple_of(alignment) };
        let extent = (rows - 1) * stride + length;
        let mut memory = Guarded::new(extent + 64);
        memory.bytes().fill(FILLER);
        let slack = memory.bytes().len() - extent;
        let lowest = [0, slack, slack, rng.usize(..64)][rng.usize(..4)] / alignment * alignment;
        let (start, stride) = match rng.u8(..4) {
            0 => (lowest + (rows - 1) * stride, -(stride as isize)),
            _ => (lowest, stride as isize),
        };
        let mut tile = Tile { memory, float, size, start, stride, columns };
        let rarity = if rng.bool() { 12 } else { 1000 };
        for (row, column) in elements(rows, columns) {
            let special = [0.0, -0.0, 1.0, 2.5, f64::NAN, f64::INFINITY, 1e-40][rng.usize(..7)];
            let value = if rng.u16(..rarity) == 0 { special } else { rng.f64() * 6.0 - 3.0 };
            let bits = encode(float, value).to_le_bytes();
            tile.element(row, column).copy_from_slice(&bits[float.bytes() - size..float.bytes()]);
        }
        tile
    }

    /// A tile of one column gives the same element for any column.
    fn element(&mut self, row: usize, column: usize) -> &mut [u8] {
        let row = self.start.strict_add_signed(row as isize * self.stride);
        let size = self.size;
        &mut self.memory.bytes()[row + column % self.columns * size..][..size]
    }

    fn get(&mut self, row: usize, column: usize) -> f64 {
        let mut bits = [0; 8];
        bits[self.float.bytes() - self.size..self.float.bytes()]
            .copy_from_slice(self.element(row, column));
        decode(self.float, u64::from_le_bytes(bits))
    }

    fn operand(&mut self) -> Operand {
        let pointer = self.memory.bytes().as_mut_ptr().wrapping_add(self.start);
        Operand { pointer, row_stride: self.stride }
    }
}

fn elements(rows: usize, columns: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..rows).flat_map(move |row| (0..columns).map(move |column| (row, column)))
}

fn fold(fold: Fold, a: f64, b: f64) -> f64 {
    match fold {
        _ if a.is_nan() || b.is_nan() => f64::NAN,
        Fold::Sum => a + b,
        Fold::Max => a.max(b),
        Fold::Min => a.min(b),
    }
}

/// Whether `found` is the fold of `terms`, which a sum may add in any order.
fn is_fold(found: f64, kind: Fold, terms: &[f64], float: Float) -> bool {
    let expected = terms.iter().copied().reduce(|a, b| fold(kind, a, b)).unwrap();
    let (epsilon, largest) = match float {
        Float::F32 => (f64::from(f32::EPSILON), f64::from(f32::MAX)),
        Float::F64 => (f64::EPSILON, f64::MAX),
    };
    let magnitude: f64 = terms.iter().filter(|term| term.is_finite()).map(|term| term.abs()).sum();
    let rounds = kind == Fold::Sum;
    let may_overflow = rounds && magnitude > largest / 2.0;
    let close = rounds && (found - expected).abs() <= terms.len() as f64 * epsilon * magnitude;
    found == expected || found.is_nan() && expected.is_nan() || close || may_overflow
}

/// The value of each write at each element.
fn interpreted(body: &Body, reads: &mut [Tile], rows: usize, columns: usize) -> Vec<Vec<f64>> {
    let mut values: Vec<Vec<f64>> = Vec::new();
    for (row, column) in elements(rows, columns) {
        let mut inputs: Vec<f64> = reads.iter_mut().map(|tile| tile.get(row, column)).collect();
        for (write, &(_, sink)) in body.writes.iter().enumerate() {
            if let (Sink::Hold(read), 1..) = (sink, row) {
                inputs[read as usize] = values[(row - 1) * columns + column][write];
            }
        }
        values.push(evaluate(body, &inputs));
    }
    values
}

/// Panics unless `code` does to a random tile just what `body` says.
pub fn check(body: &Body, code: &Code, rows: usize, columns: usize, case: &str) {
    let float = body.float;
    let mut rng = Rng::with_seed((body.ops.len() * 1000 + columns) as u64);
    let mut tile = |single, is_brain, sink| {
        let element = (float, if is_brain { 2 } else { float.bytes() });
        Tile::new(&mut rng, element, rows, if single { 1 } else { columns }, sink)
    };
    let read = |&layout| {
        let like = (layout == Layout::Held).then_some(Sink::Hold(0));
        tile(layout == Layout::Uniform, layout == Layout::Brain, like)
    };
    let mut reads: Vec<_> = body.reads.iter().map(read).collect();
    let write = |&(_, sink): &(_, Sink)| {
        tile(matches!(sink, Sink::FoldRow(_) | Sink::First), sink == Sink::Brain, Some(sink))
    };
    let mut writes: Vec<_> = body.writes.iter().map(write).collect();

    let values = interpreted(body, &mut reads, rows, columns);
    let contents = |tile: &mut Tile| -> Vec<f64> {
        elements(rows, columns).map(|(row, column)| tile.get(row, column)).collect()
    };
    let before: Vec<_> = writes.iter_mut().map(contents).collect();
    let inputs: Vec<_> = reads.iter_mut().map(|tile| tile.memory.bytes().to_vec()).collect();

    let mut table: Vec<_> = reads.iter_mut().chain(&mut writes).map(Tile::operand).collect();
    // SAFETY: each operand has a tile of its own, with the extent and alignment that it needs.
    unsafe { code.call(table.as_mut_ptr(), rows, columns) };

    for (index, (tile, &(_, sink))) in writes.iter_mut().zip(&body.writes).enumerate() {
        let case = format!("{case}, {float:?}, {rows} x {columns}, write {index} ({sink:?})");
        let value = |row: usize, column: usize| values[row * columns + column][index];
        let same = |a: f64, b: f64| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
        for (row, column) in elements(rows, tile.columns) {
            let found = tile.get(row, column);
            let right = match sink {
                Sink::Store | Sink::Stream | Sink::Replace | Sink::First => {
                    same(found, value(row, column))
                }
                Sink::Hold(_) => same(found, value(rows - 1, column)),
                // What is left of a NaN depends on its payload, which is not defined.
                Sink::Brain if value(row, column).is_nan() => !found.is_finite(),
                Sink::Brain => {
                    same(found, decode(float, encode(float, value(row, column)) & !0xffff))
                }
                Sink::Accumulate(kind) => {
                    let sources = if tile.stride == 0 { 0..rows } else { row..row + 1 };
                    let expected = sources.fold(before[index][row * columns + column], |a, row| {
                        decode(float, encode(float, fold(kind, a, value(row, column))))
                    });
                    same(found, expected) || kind != Fold::Sum && found == expected
                }
                Sink::FoldRow(kind) => {
                    let terms: Vec<f64> = (0..columns).map(|column| value(row, column)).collect();
                    is_fold(found, kind, &terms, float)
                }
            };
            assert!(right, "{case}: {found:e} at {row}, {column} from {:e}", value(row, column));
        }
        elements(rows, tile.columns)
            .for_each(|(row, column)| tile.element(row, column).fill(FILLER));
        assert!(tile.memory.bytes().iter().all(|&byte| byte == FILLER), "{case}: wrote in a gap");
    }
    for (tile, input) in reads.iter_mut().zip(inputs) {
        assert!(tile.memory.bytes() == input, "{case}: changed a read");
    }
}
