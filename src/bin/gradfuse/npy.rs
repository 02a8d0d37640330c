//! NumPy's `.npy` format: one array behind a short header.

use std::io::{self, Read, Write};

use gradfuse::ElementType;
use half::f16;
use npyz::{Endianness, NpyHeader, TypeChar, TypeStr};

use crate::array::{Array, Form};
use crate::console::excerpt;

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy refuses longer ones too. A header of plain numbers has a few hundred bytes.
const LONGEST_HEADER: usize = 10_000;
/// Small enough that swapping or converting a piece finds it still in cache.
const PIECE_BYTES: usize = 256 << 10;
const NATIVE: Endianness =
    if cfg!(target_endian = "big") { Endianness::Big } else { Endianness::Little };

/// How the elements lie in the file.
struct Encoding {
    /// The nearest kind that a program takes.
    kind: ElementType,
    size: usize,
    swapped: bool,
}

/// Reads an array from a stream of at most `available` bytes. Floats are cast to `floats`, if given.
pub fn read(
    mut reader: impl Read,
    available: u64,
    floats: Option<ElementType>,
) -> io::Result<Array> {
    let (header, header_size) = read_header(&mut reader)?;
    let npyz::DType::Plain(descriptor) = header.dtype() else { return Err(records()) };
    let encoding = Encoding::of(&descriptor)?;
    let shape = header.shape().iter().map(|&n| usize::try_from(n).unwrap_or(usize::MAX)).collect();
    let form = Form { kind: encoding.kind, shape };
    let length = form.length()?;
    let promised = length * encoding.size;
    let held = available.saturating_sub(header_size);
    if promised as u64 > held {
        return Err(io::Error::other(format!(
            "it is cut short: its header promises {promised} bytes for {form}, and {held} follow"
        )));
    }
    let kind = floats.filter(|_| form.kind.is_float()).unwrap_or(form.kind);
    let mut array = Array::zeros(Form { kind, ..form }, header.order())?;
    if kind.bytes() == encoding.size {
        for piece in array.bytes_mut().chunks_mut(PIECE_BYTES) {
            encoding.read_piece(&mut reader, piece)?;
        }
        return Ok(array);
    }
    let mut buffer = vec![0; PIECE_BYTES];
    for start in (0..promised).step_by(PIECE_BYTES) {
        let piece = &mut buffer[..PIECE_BYTES.min(promised - start)];
        encoding.read_piece(&mut reader, piece)?;
        encoding.convert(piece, &mut array, start / encoding.size);
    }
    Ok(array)
}

/// The header and its size in bytes. The parser sees only short, flat text: it allocates whatever
/// length it is told, and backtracks on nested brackets.
fn read_header(reader: &mut impl Read) -> io::Result<(NpyHeader, u64)> {
    let mut bytes = vec![0; MAGIC.len() + 2];
    fill(reader, &mut bytes)?;
    let length_size = match bytes.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        Some(_) => return Err(io::Error::other("its version of the .npy format is unknown")),
        None => return Err(io::Error::other("it is not in the .npy format")),
    };
    let mut length = [0; 4];
    fill(reader, &mut length[..length_size])?;
    bytes.extend(&length[..length_size]);
    let length = u32::from_le_bytes(length) as usize;
    if length > LONGEST_HEADER {
        return Err(damaged(&format!("it claims {length} bytes")));
    }
    let mut text = vec![0; length];
    fill(reader, &mut text)?;
    if text.contains(&b'[') {
        return Err(records());
    }
    if text.iter().filter(|byte| b"({".contains(byte)).count() > 2 {
        return Err(damaged("its brackets nest"));
    }
    // Python 2 wrote extents as `3L`.
    bytes.extend(text.iter().map(|&byte| if byte == b'L' { b' ' } else { byte }));
    let header = NpyHeader::from_reader(bytes.as_slice());
    Ok((header.map_err(|error| damaged(&error.to_string()))?, bytes.len() as u64))
}

fn damaged(detail: &str) -> io::Error {
    io::Error::other(format!("its header is damaged: {}", excerpt(detail)))
}

fn records() -> io::Error {
    io::Error::other("it holds records, not plain numbers; save each field as an array")
}

fn fill(reader: &mut impl Read, bytes: &mut [u8]) -> io::Result<()> {
    reader.read_exact(bytes).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => io::Error::other("it is cut short"),
        _ => error,
    })
}

impl Encoding {
    fn of(descriptor: &TypeStr) -> io::Result<Encoding> {
        let refuse = |what| {
            Err(io::Error::other(format!("it holds {what} ({descriptor}), not real numbers")))
        };
        let size = descriptor.size_field() as usize;
        let kind = match (descriptor.type_char(), size) {
            (TypeChar::Float, 2) => ElementType::F16,
            (TypeChar::Float, 4) => ElementType::F32,
            (TypeChar::Float, 8 | 16) => ElementType::F64,
            (TypeChar::Int, 1) => ElementType::I8,
            (TypeChar::Int, 2) => ElementType::I16,
            (TypeChar::Int, 4) => ElementType::I32,
            (TypeChar::Int, 8) => ElementType::I64,
            (TypeChar::Uint, 1) => ElementType::U8,
            (TypeChar::Uint, 2) => ElementType::U16,
            (TypeChar::Uint, 4) => ElementType::U32,
            (TypeChar::Uint, 8) => ElementType::U64,
            (TypeChar::Bool, 1) => ElementType::Bool,
            (TypeChar::Complex, _) => return refuse("complex numbers"),
            (TypeChar::ByteStr | TypeChar::UnicodeStr, _) => return refuse("text"),
            (TypeChar::DateTime | TypeChar::TimeDelta, _) => return refuse("times"),
            (TypeChar::RawData, 2) => {
                return refuse("raw bytes, as when bfloat16 is not saved as float32");
            }
            _ => return refuse("Python objects or raw bytes"),
        };
        let swapped = ![NATIVE, Endianness::Irrelevant].contains(&descriptor.endianness());
        Ok(Encoding { kind, size, swapped })
    }

    /// Reads whole elements, and leaves them in native byte order.
    fn read_piece(&self, reader: &mut impl Read, piece: &mut [u8]) -> io::Result<()> {
        fn swap<const SIZE: usize>(piece: &mut [u8]) {
            piece.as_chunks_mut::<SIZE>().0.iter_mut().for_each(|element| element.reverse());
        }
        fill(reader, piece)?;
        match self.size {
            1 if self.kind == ElementType::Bool => {
                piece.iter_mut().for_each(|b| *b = u8::from(*b != 0))
            }
            2 if self.swapped => swap::<2>(piece),
            4 if self.swapped => swap::<4>(piece),
            8 if self.swapped => swap::<8>(piece),
            16 if self.swapped => swap::<16>(piece),
            _ => {}
        }
        Ok(())
    }

    /// Stores a piece of floats into an array of another precision, from element `start` on.
    fn convert(&self, piece: &[u8], array: &mut Array, start: usize) {
        fn each<const SIZE: usize>(piece: &[u8]) -> impl Iterator<Item = [u8; SIZE]> {
            piece.as_chunks().0.iter().copied()
        }
        match self.size {
            2 => array.store_floats(start, each(piece).map(f16::from_ne_bytes).map(f64::from)),
            4 => array.store_floats(start, each(piece).map(f32::from_ne_bytes).map(f64::from)),
            8 => array.store_floats(start, each(piece).map(f64::from_ne_bytes)),
            _ => array.store_floats(start, each(piece).map(u128::from_ne_bytes).map(long_double)),
        }
    }
}

/// The file does not say which `long double` it holds. Like NumPy, take it for this machine's:
/// the 80-bit format on x86, with its explicit leading bit, and IEEE quadruple elsewhere.
fn long_double(bits: u128) -> f64 {
    let x86 = cfg!(any(target_arch = "x86", target_arch = "x86_64"));
    let (fraction_bits, head) = if x86 { (63, bits >> 64) } else { (112, bits >> 112) };
    let fraction = bits & ((1 << fraction_bits) - 1);
    let magnitude = match (head & 0x7fff) as i32 {
        0 => 0.0,
        0x7fff if fraction == 0 => f64::INFINITY,
        0x7fff => f64::NAN,
        exponent => {
            libm::scalbn((fraction | 1 << fraction_bits) as f64, exponent - 16383 - fraction_bits)
        }
    };
    if head & 0x8000 == 0 { magnitude } else { -magnitude }
}

/// Writes a row-major array of any kind that NumPy has, straight from its `bytes`.
pub fn write(mut writer: impl Write, form: &Form, bytes: &[u8]) -> io::Result<()> {
    const ALIGNMENT: usize = 64;
    let extents: String = form.shape.iter().map(|extent| format!("{extent},")).collect();
    let letter = match form.kind {
        ElementType::F16 | ElementType::F32 | ElementType::F64 => 'f',
        ElementType::I8 | ElementType::I16 | ElementType::I32 | ElementType::I64 => 'i',
        ElementType::U8 | ElementType::U16 | ElementType::U32 | ElementType::U64 => 'u',
        ElementType::Bool => 'b',
        other => return Err(io::Error::other(format!("the .npy format has no {other}"))),
    };
    let order = if form.kind.bytes() == 1 { Endianness::Irrelevant } else { NATIVE };
    let descriptor = format!("{}{letter}{}", order.to_str(), form.kind.bytes());
    let text = format!("{{'descr': '{descriptor}', 'fortran_order': False, 'shape': ({extents})}}");
    let preamble = MAGIC.len() + 4;
    let width = (preamble + text.len() + 1).next_multiple_of(ALIGNMENT) - preamble - 1;
    let text = format!("{text:width$}\n");
    let length = (text.len() as u16).to_le_bytes();
    writer.write_all(&[MAGIC, &[1, 0], &length, text.as_bytes()].concat())?;
    // In pieces, so that an archive's checksum reads each from cache.
    bytes.chunks(PIECE_BYTES).try_for_each(|piece| writer.write_all(piece))
}
