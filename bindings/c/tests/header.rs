//! Keeps the committed header equal to what the source generates.

use std::path::Path;

#[test]
fn the_header_is_current() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(folder.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(folder.join("src/lib.rs"));
    let mut generated = Vec::new();
    builder.generate().unwrap().write(&mut generated);

    let header = folder.join("include/gradfuse.h");
    if std::env::var_os("UPDATE_HEADER").is_some() {
        std::fs::write(&header, &generated).unwrap();
    }
    let committed = std::fs::read_to_string(header).unwrap();
    assert!(
        committed.lines().eq(String::from_utf8(generated).unwrap().lines()),
        "the header is stale: run `UPDATE_HEADER=1 cargo test -p gradfuse-c`"
    );
}
