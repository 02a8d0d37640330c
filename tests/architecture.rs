//! Holds the library's modules to the order in which `docs/architecture.md` lists them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// The modules in the first column of the page's first table.
fn listed() -> Vec<&'static str> {
    let lines = include_str!("../docs/architecture.md").lines();
    let rows =
        lines.skip_while(|line| !line.starts_with('|')).take_while(|line| line.starts_with('|'));
    let cells = rows.filter_map(|row| row.split('|').nth(1));
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect()
}

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

/// The first name of each path from `crate::`, outside comments and tests.
fn imports(file: &Path) -> BTreeSet<String> {
    let text = fs::read_to_string(file).unwrap();
    if text.contains("\n#[test]") {
        return BTreeSet::new();
    }
    let code = text.split("\nmod tests {").next().unwrap().lines();
    let code = code.filter(|line| !line.trim_start().starts_with("//"));
    let is_in_name = |character: &char| character.is_alphanumeric() || *character == '_';
    let paths = code.flat_map(|line| {
        // An exported macro has to name an item by its public path.
        let starts = line.match_indices("crate::").filter(|&(at, _)| !line[..at].ends_with('$'));
        starts.map(|(at, prefix)| &line[at + prefix.len()..])
    });
    paths.map(|path| path.chars().take_while(is_in_name).collect()).collect()
}

#[test]
fn the_page_lists_every_module() {
    let entries = fs::read_dir(source()).unwrap().map(|entry| entry.unwrap().path());
    let mut modules: BTreeSet<_> =
        entries.map(|path| path.file_stem().unwrap().to_owned()).collect();
    modules.retain(|name| name != "bin" && name != "lib");
    assert_eq!(modules, listed().into_iter().map(Into::into).collect());
}

#[test]
fn each_module_imports_only_from_those_above_it() {
    let modules = listed();
    // The last may use the whole crate, by any path.
    for (position, module) in modules[..modules.len() - 1].iter().enumerate() {
        for file in files(&source().join(module)) {
            for import in imports(&file) {
                let is_above = modules[..=position].contains(&&*import);
                assert!(is_above, "{} imports `{import}`", file.display());
            }
        }
    }
}
