//! A saved program with a few bytes changed, and its checksum mended, is refused or is a program.
#![no_main]

use gradfuse::{ErrorKind, Program};
use gradfuse_fuzz::{Case, exercise};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((changes, rest)) = bytes.split_first_chunk::<9>() else { return };
    let case = Case::new(rest);
    let mut content = Program::parse(&case.text(0.0)).unwrap().save();
    content.truncate(content.len() - size_of::<u32>());
    for &[low, high, flipped] in changes.as_chunks().0 {
        let position = usize::from(u16::from_le_bytes([low, high])) % content.len();
        content[position] ^= flipped;
    }
    content.extend(crc32fast::hash(&content).to_le_bytes());
    match Program::load("p.gfg", &content) {
        Ok(program) => {
            let saved = program.save();
            assert_eq!(Program::load("p.gfg", &saved).unwrap().save(), saved);
            exercise(&program, &case.inputs(&program));
        }
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::Program, "{error}");
            assert!(error.message().starts_with("p.gfg"), "{error}");
        }
    }
});
