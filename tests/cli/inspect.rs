//! `dump`, `check` and `--explain-nan` reach the library with the right inputs.

use crate::{Folder, run};

#[test]
fn dump_needs_no_data_and_shows_every_stage() {
    let folder = Folder::new();
    let dump = |rest: &[&str]| folder.prints(&[&["dump", "-e", "-(gx*gx)*ograd"], rest].concat());
    let mut stages =
        Vec::from(["graph", "grad", "ir", "clif", "asm"].map(|s| dump(&["--stage", s])));
    assert_eq!(dump(&[]), stages[2]);
    stages.sort();
    stages.dedup();
    assert_eq!(stages.len(), 5);
    assert!(dump(&["--format", "dot"]).starts_with("digraph"));
    let shaped = dump(&["--stage", "grad", "gx=f32[1000000,77777]"]);
    assert!(
        shaped.contains("f32") && shaped.contains("77777") && !shaped.contains("f64"),
        "{shaped}"
    );
}

#[test]
fn check_exits_with_1_only_if_it_fails() {
    let folder = Folder::new();
    let report = folder.prints(&["check", "-e", "slope = grad(x**y, y)", "x=1,2,3", "y=2"]);
    assert!(report.contains("slope"), "{report}");
    folder.call(1, &["check", "-e", "grad(sin(x) / x, x, order=16)", "x=0.7"]);
}

#[test]
fn explain_nan_follows_the_outputs() {
    assert_eq!(run(&["log(x)", "x=1", "--explain-nan"]), "out = 0.0\nevery output is finite");
    let text = run(&["2 * sqrt(x)", "x=-1", "--explain-nan"]);
    assert!(text.starts_with("out = nan\n") && text.contains("sqrt"), "{text}");
}
