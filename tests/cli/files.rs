//! Reading and writing `.npy` and `.npz`, against bytes laid out from the format's description.

use std::fs;
use std::io::{Cursor, Read, Write};

use zip::CompressionMethod::{self, Deflated, Stored};
use zip::write::SimpleFileOptions;

use crate::Folder;

const ECHO: &[&str] = &["run", "-e", "x", "x=x.npy"];

fn npy_of_header(version: u8, header: &str, data: &[u8]) -> Vec<u8> {
    let length = (header.len() as u32 + 1).to_le_bytes();
    let length = &length[..if version == 1 { 2 } else { 4 }];
    [b"\x93NUMPY", &[version, 0][..], length, header.as_bytes(), b"\n", data].concat()
}

fn npy(descriptor: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descriptor}', 'fortran_order': False, 'shape': {shape}, }}");
    npy_of_header(1, &header, data)
}

fn doubles(values: &[f64]) -> Vec<u8> {
    let data: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    npy("<f8", &format!("({},)", values.len()), &data)
}

fn npz(method: CompressionMethod, members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        zip.start_file(name, SimpleFileOptions::default().compression_method(method)).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn every_real_dtype_is_read_in_either_byte_order() {
    let third = (1.0f64 / 3.0).to_le_bytes();
    let x86 = cfg!(target_arch = "x86_64");
    let long: u128 = if x86 { 0xdead_c000_a000 << 48 } else { 0xc000_4000 << 96 };
    let cases: [(&str, &[u8], &str); 13] = [
        ("f2", &[0x55, 0x35], "0.33325195"),
        ("f4", &(1.0f32 / 3.0).to_le_bytes(), "0.33333334"),
        ("f8", &third, "0.3333333333333333"),
        ("f16", &long.to_le_bytes(), "-2.5"),
        ("i1", &[0xfe], "-2.0"),
        ("i2", &(-300i16).to_le_bytes(), "-300.0"),
        ("i4", &(-70_000i32).to_le_bytes(), "-70000.0"),
        ("i8", &(-5_000_000_000i64).to_le_bytes(), "-5000000000.0"),
        ("u1", &[0xfe], "254.0"),
        ("u2", &65_000u16.to_le_bytes(), "65000.0"),
        ("u4", &4_000_000_000u32.to_le_bytes(), "4000000000.0"),
        ("u8", &10_000_000_000_000_000_000u64.to_le_bytes(), "1e+19"),
        ("b1", &[7], "1.0"),
    ];
    for (code, little, expected) in cases {
        let big: Vec<u8> = little.iter().rev().copied().collect();
        for (order, bytes) in [('<', little), ('>', &big)] {
            let folder = Folder::new().with("x.npy", npy(&format!("{order}{code}"), "()", bytes));
            assert_eq!(folder.prints(ECHO), format!("out = {expected}"), "{order}{code}");
        }
    }
}

#[test]
fn fortran_order_is_read_in_every_version() {
    for (version, shape) in [(1, "(2L, 3L)"), (2, "(2, 3)"), (3, "(2, 3)")] {
        let header = format!("{{'shape': {shape}, 'fortran_order': True, 'descr': '|u1'}}");
        let file = npy_of_header(version, &header, &[1, 4, 2, 5, 3, 6]);
        let printed = Folder::new().with("x.npy", file).prints(ECHO);
        assert_eq!(printed, "out = [[1. 2. 3.]\n       [4. 5. 6.]]");
    }
}

#[test]
fn a_long_array_is_read_whole_with_or_without_a_cast() {
    let values: Vec<f64> = (0..100_001).map(f64::from).collect();
    let folder = Folder::new().with("x.npy", doubles(&values));
    for dtype in ["f32", "f64"] {
        let ramp = "y=linspace(0, 100000, 100001)";
        let arguments = ["run", "-e", "sum(x == y)", "x=x.npy", ramp, "--dtype", dtype];
        assert_eq!(folder.prints(&arguments), "out = 100001.0");
    }
}

#[test]
fn typed_numbers_take_the_dtype_of_the_files() {
    let folder = Folder::new().with("x.npy", npy("<f4", "()", &1f32.to_le_bytes()));
    for y in ["y=3", "y=3.0", "y=uniform(3, 3, [])"] {
        assert_eq!(folder.prints(&["run", "-e", "x / y", "x=x.npy", y]), "out = 0.33333334");
    }
}

#[test]
fn an_archive_gives_what_is_needed_and_not_typed() {
    let x = doubles(&[1.0, 2.0]);
    let y = doubles(&[10.0]);
    for method in [Stored, Deflated] {
        let archive = npz(method, &[("junk.npy", b"never parsed"), ("x.npy", &x), ("y.npy", &y)]);
        let folder = Folder::new().with("in.npz", archive);
        let run = |rest: &[&str]| folder.prints(&[&["run", "-e", "x + y"], rest].concat());
        assert_eq!(run(&["--inputs", "in.npz"]), "out = [11. 12.]");
        assert_eq!(run(&["--inputs", "in.npz", "y=2"]), "out = [3. 4.]");
        assert_eq!(run(&["x=in.npz", "y=2"]), "out = [3. 4.]");
        folder.refuses(2, &["bench", "-e", "x + z", "--inputs", "in.npz"], "has: junk, x, y");
    }
}

#[test]
fn a_bad_file_is_refused_by_its_cause_and_the_earlier_result_stays() {
    let good = doubles(&[1.0, 2.0]);
    let archive = npz(Stored, &[("x.npy", &good)]);
    let mut flipped = archive.clone();
    flipped[archive.windows(8).position(|bytes| bytes == 2f64.to_le_bytes()).unwrap()] = 1;
    let promise = npy("<f8", "(1000000000000,)", &[]);
    for (content, cause) in [
        (vec![], "empty"),
        (b"x\n1\n2\n".to_vec(), "np.loadtxt"),
        (good[..20].to_vec(), "cut short"),
        (good[..good.len() - 1].to_vec(), "promises 16 bytes"),
        (npz(Deflated, &[("x.npy", &promise)]), "promises 8000000000000 bytes"),
        (promise, "promises 8000000000000 bytes"),
        (npy("<f8", "(4294967296, 4294967296)", &[]), "too many"),
        (npy("<f8", "(-1,)", &[]), "damaged"),
        (npy("<f8", &"(".repeat(5000), &[]), "damaged"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "claims"),
        (npy_of_header(9, "{}", &[]), "version"),
        (npy("<c16", "()", &[0; 16]), "complex"),
        (npy("<U1", "()", &[0; 4]), "text"),
        (npy("|O", "()", &[]), "objects"),
        (npy_of_header(1, "{'descr': [('a', '<f8')]}", &[]), "records"),
        (archive[..archive.len() - 30].to_vec(), "cut short"),
        (flipped, "checksum"),
    ] {
        let folder = Folder::new().with("x.npy", content).with("out.npz", "earlier");
        let (_, error) = folder.call(1, &[ECHO, &["--out", "out.npz"]].concat());
        assert!(error.contains("x.npy") && error.contains(cause), "{cause}: {error}");
        assert_eq!(fs::read(folder.path("out.npz")).unwrap(), b"earlier");
    }
}

#[test]
fn out_writes_each_output_by_name() {
    let folder = Folder::new().with("out.npz", "earlier");
    folder.prints(&["run", "-e", "σ = x > 1; s = sum(x); return σ, s", "x=1,2", "--out=out.npz"]);
    let mut zip = zip::ZipArchive::new(fs::File::open(folder.path("out.npz")).unwrap()).unwrap();
    for (name, shape, values) in [("σ.npy", "(2,)", &[0f64, 1.0][..]), ("s.npy", "()", &[3.0])] {
        let mut bytes = Vec::new();
        zip.by_name(name).unwrap().read_to_end(&mut bytes).unwrap();
        let start = 10 + usize::from(u16::from_le_bytes([bytes[8], bytes[9]]));
        let header = format!("{{'descr': '<f8', 'fortran_order': False, 'shape': {shape}}}");
        assert_eq!(str::from_utf8(&bytes[10..start]).unwrap().trim_end(), header);
        assert_eq!(start % 64, 0);
        assert_eq!(bytes[start..], Vec::from_iter(values.iter().flat_map(|v| v.to_le_bytes())));
    }
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 1, "a temporary file is left");
}

#[test]
fn a_npy_file_takes_one_output_and_never_replaces_an_input() {
    let folder = Folder::new();
    folder.prints(&["run", "-e", "2 * y", "y=[[1], [2]]", "--out", "x.npy"]);
    folder.refuses(2, &["run", "-e", "a = 1; b = 2; return a, b", "--out", "x.npy"], "one output");
    folder.refuses(2, &["run", "-e", "-x", "x=x.npy", "--out", "./x.npy"], "is an input");
    folder.refuses(1, &["run", "-e", "1", "--out", "absent/x.npy"], "folder");
    assert_eq!(folder.prints(ECHO), "out = [[2.]\n       [4.]]");
}

#[cfg(unix)]
#[test]
fn out_has_ordinary_permissions_and_keeps_earlier_ones_and_links() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = Folder::new().with("ordinary", "").with("x.npy", "earlier");
    let mode = |name| fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777;
    folder.prints(&["run", "-e", "1", "--out", "new.npz"]);
    assert_eq!(mode("new.npz"), mode("ordinary"));

    fs::set_permissions(folder.path("x.npy"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("x.npy", folder.path("link.npy")).unwrap();
    folder.prints(&["run", "-e", "1", "--out", "link.npy"]);
    assert_eq!((mode("x.npy"), folder.prints(ECHO).as_str()), (0o640, "out = 1.0"));
}

#[test]
fn the_advice_for_a_table_does_not_drop_its_first_row() {
    let folder = Folder::new().with("x.csv", "1,2\n3,4\n");
    let (_, error) = folder.call(1, &["run", "-e", "x", "x=x.csv"]);
    assert!(error.contains("delimiter=','))") && error.contains("only if"), "{error}");
}

#[test]
#[cfg(unix)]
fn an_archive_that_cannot_be_written_gives_one_message_and_keeps_the_earlier_file() {
    let folder = Folder::new().with("out.npz", "earlier");
    let script =
        "trap '' XFSZ; ulimit -f 4; \"$0\" run -e x 'x=linspace(0, 1, 9999)' --out out.npz";
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_gradfuse")]).current_dir(folder.path(""));
    let error = String::from_utf8(shell.output().unwrap().stderr).unwrap();
    assert!(error.starts_with("error") && error.contains("out.npz"), "{error}");
    assert_eq!(error.lines().count(), 1, "{error}");
    assert_eq!(std::fs::read(folder.path("out.npz")).unwrap(), b"earlier");
}

#[test]
fn outputs_are_printed_and_saved_in_their_own_types() {
    let text = "at = argsort(x); big = astype(x > 1, bool); h = astype(x, float16); b = astype(x, bfloat16)
        return at, big, h, b";
    let folder = Folder::new();
    let printed = folder.prints(&["run", "-e", text, "x=257,-0.5", "--out", "typed.npz"]);
    assert_eq!(printed, "at = [1 0]\nbig = [ True False]\nh = [257.   -0.5]\nb = [256.   -0.5]");
    let read_back = ["run", "-e", "y = h[at]; y[big] = 9; out = y + b", "--inputs", "typed.npz"];
    assert_eq!(folder.prints(&read_back), "out = [265.  256.5]");
}

#[test]
fn a_saved_program_runs_in_its_dtype_and_a_damaged_one_is_named() {
    let single = gradfuse::Options::default().dtype(gradfuse::DType::F32);
    let saved = gradfuse::Program::parse("x / 3").unwrap().with_options(single).unwrap().save();
    let folder = Folder::new().with("third.gfg", &saved).with("cut.gfg", &saved[..30]);
    assert_eq!(folder.prints(&["run", "third.gfg", "x=1"]), "out = 0.33333334");
    folder.refuses(1, &["run", "cut.gfg", "x=1"], "cut.gfg is damaged");
}
