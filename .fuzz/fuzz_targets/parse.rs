//! Any bytes give a program, or a short and printable error that blames the text.
#![no_main]

use gradfuse::{ErrorKind, Program};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match Program::parse_file("p.gf", bytes) {
        Ok(program) => assert!(!program.outputs().is_empty()),
        Err(error) => {
            let text = error.to_string();
            assert!(matches!(error.kind(), ErrorKind::Program | ErrorKind::Limit), "{text}");
            assert!(text.contains("p.gf") && text.chars().count() < 2000, "{text}");
            assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
        }
    }
});
