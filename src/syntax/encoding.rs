//! The bytes of a program file to text.

use crate::diagnostic::{Error, ErrorKind, Result};

/// Reads UTF-8, or UTF-16 that starts with a byte-order mark. Diagnostics call the file `name`.
pub fn decode(name: &str, bytes: &[u8]) -> Result<String> {
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).ok().map(str::to_owned),
    };
    text.filter(|text| !text.contains('\0')).ok_or_else(|| {
        let help = if bytes.starts_with(b"\x93NUMPY") || bytes.starts_with(b"PK\x03\x04") {
            "it looks like a NumPy file, which holds a program's inputs"
        } else {
            "save it as UTF-8, or as UTF-16 with a byte-order mark"
        };
        Error::new(ErrorKind::Program, format!("{name} is not program text in UTF-8 or UTF-16"))
            .help(help)
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).map(|character| character.ok()).collect()
}
