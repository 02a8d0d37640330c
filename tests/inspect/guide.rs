//! Keeps `docs/debugging.md` true: each `$ gradfuse` command in it prints what the guide shows.
//!
//! A line of `...` stands for lines that the guide leaves out.

use std::process::Command;

use gradfuse::Simd;

/// Splits at spaces, except inside single quotes.
fn words(command: &str) -> Vec<&str> {
    let parts = command.split('\'').zip([false, true].into_iter().cycle());
    parts
        .flat_map(|(part, is_quoted)| part.split(move |c| c == ' ' && !is_quoted))
        .filter(|word| !word.is_empty())
        .collect()
}

fn shows(excerpt: &str, printed: &str) -> bool {
    let mut rest = printed;
    for (position, piece) in excerpt.split("...\n").enumerate() {
        match rest.find(piece) {
            Some(start) if start == 0 || position > 0 => rest = &rest[start + piece.len()..],
            _ => return false,
        }
    }
    rest.is_empty() || excerpt.ends_with("...\n")
}

#[test]
fn the_guide_shows_what_its_commands_print() {
    let guide = include_str!("../../docs/debugging.md").replace('\r', "");
    let sessions = guide.split("```console\n$ gradfuse ").skip(1);
    let sessions = Vec::from_iter(sessions.map(|rest| rest.split("```").next().unwrap()));
    assert!(sessions.len() >= 7);
    for session in sessions {
        let (command, excerpt) = session.split_once('\n').unwrap();
        if command.contains("--simd 256") && !Simd::Bits256.is_available() {
            continue;
        }
        let output = Command::new(env!("CARGO_BIN_EXE_gradfuse")).args(words(command)).output();
        let printed = String::from_utf8(output.unwrap().stdout).unwrap();
        assert!(
            shows(excerpt, &printed),
            "the guide is out of date:\n$ gradfuse {command}\n{printed}"
        );
    }
}
