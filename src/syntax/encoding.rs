//! The bytes of a program file to text.

use crate::diagnostic::{Error, ErrorKind, Result};

/// Reads UTF-8, or UTF-16 that starts with a byte-order mark. Diagnostics call the file `name`.
pub fn decode(name: &str, bytes: &[u8]) -> Result<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if !is_malformed && !text.contains('\0') {
        return Ok(text.into_owned());
    }
    let help = if bytes.starts_with(b"\x93NUMPY") || bytes.starts_with(b"PK\x03\x04") {
        "it looks like a NumPy file, which holds a program's inputs"
    } else {
        "save it as UTF-8, or as UTF-16 with a byte-order mark"
    };
    let message = format!("{name} is not program text in UTF-8 or UTF-16");
    Err(Error::new(ErrorKind::Program, message).help(help))
}
