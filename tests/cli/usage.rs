//! Arguments, typed values, printing and exit statuses.

use std::io;

use crate::{Folder, run};

#[test]
fn flags_inputs_and_the_program_come_in_any_order() {
    let folder = Folder::new().with("p.gf", "out = -(gx*gx)*ograd");
    for arguments in [
        &["run", "-e", "-(gx*gx)*ograd", "gx=0.5,1,2", "ograd=2"][..],
        &["run", "ograd=2", "--threads", "1", "p.gf", "gx=0.5,1,2"],
        &["--engine", "reference", "run", "gx=0.5,1,2", "-e", "-(gx*gx)*ograd", "ograd=2"],
    ] {
        assert_eq!(folder.prints(arguments), "out = [-0.5 -2.  -8. ]");
    }
}

#[test]
fn typed_whole_numbers_serve_as_indices_and_as_floats() {
    assert_eq!(run(&["take(x, i) / 4", "x=10,20,30", "i=2,-3"]), "out = [7.5 2.5]");
    assert_eq!(run(&["grad(x**3, x)", "x=2"]), "out = 12.0");
    assert_eq!(run(&["1 / x", "x=-0,0,nan,-inf"]), "out = [-inf  inf  nan  -0.]");
}

#[test]
fn typed_booleans_are_a_mask() {
    let text = "y = x; y[m] = 0; t = take(x, m); n = sum(m); return y, t, n";
    let printed = run(&[text, "x=1,2,3", "m=True,False,True"]);
    assert_eq!(printed, "y = [0. 2. 0.]\nt = [2. 1. 2.]\nn = 2.0");
}

#[test]
fn uniform_repeats_itself_and_differs_between_inputs() {
    let inputs = ["x=uniform(1, 3, [100, 64])", "y=uniform(1, 3, [100, 64])"];
    let of = |text| run(&[text, inputs[0], inputs[1]]);
    assert_eq!(of("x + y"), of("x + y"));
    assert_eq!(of("sum((x == y) | (x < 1) | (x > 3))"), "out = 0.0");
    assert_eq!(of("abs(mean((x - 2) * (y - 2))) + abs(mean(x) - 2) < 0.05"), "out = 1.0");
}

/// The expected text is NumPy's.
#[test]
fn outputs_print_as_numpy_prints_them() {
    for (value, expected) in [
        ("x=linspace(0, 1, 4)", "[0.         0.33333333 0.66666667 1.        ]"),
        ("x=1e-5,-2.5,1e100", "[ 1.0e-005 -2.5e+000  1.0e+100]"),
        ("x=1e-7", "1e-07"),
        ("x=[[[1,2]],[[3,40]]]", "[[[ 1.  2.]]\n\n       [[ 3. 40.]]]"),
        ("x=[[],[]]", "[]  # f64[2,0]"),
        ("x=linspace(0, 1000, 1001)", "[   0.    1.    2. ...  998.  999. 1000.]  # f64[1001]"),
    ] {
        assert_eq!(run(&["x", value]), format!("out = {expected}"));
    }
    assert_eq!(run(&["x / 3", "x=1", "--dtype", "f32"]), "out = 0.33333334");
}

#[test]
fn show_adds_named_values() {
    assert_eq!(run(&["y = x * x; z = y + 1", "x=3", "--show", "y,z"]), "z = 10.0\ny = 9.0");
}

#[test]
fn warnings_go_to_standard_error() {
    let text = "u = sum(X * X)\nx = X[0]\ngrad(u, x)";
    let (out, error) = Folder::new().call(0, &["run", "-e", text, "X=1,2"]);
    assert_eq!(out, "out = 0.0");
    assert!(error.starts_with("warning"), "{error}");
}

#[test]
fn wrong_usage_exits_with_2() {
    let folder = Folder::new();
    for (arguments, cause) in [
        (&["run"][..], "no program"),
        (&["run", "sin(x)", "x=1"], "put -e before"),
        (&["run", "-e", "x * weight", "x=1"], "weight"),
        (&["run", "-e", "x", "x=1", "xx=2"], "xx"),
        (&["run", "-e", "rate", "rate=1", "rate=2"], "rate"),
        (&["run", "-e", "x", "x=1,", "2,", "3"], "quote spaces"),
        (&["run", "-e", "x", "x=1,000"], "comma"),
        (&["run", "-e", "x", "x=f32[3]"], "without numbers"),
        (&["run", "-e", "x", "x=linspace(0, 1, n)"], "`n`"),
        (&["run", "-e", "x", "x=1", "--threads", "0"], "--threads"),
        (&["run", "-e", "x", "x=1", "--out", "out.csv"], ".npz"),
    ] {
        folder.refuses(2, arguments, cause);
    }
}

#[test]
fn a_fault_in_the_program_or_data_exits_with_1() {
    let folder = Folder::new().with("p.gf", "y = x\nz = (y + * 2)");
    folder.refuses(1, &["run", "p.gf", "x=1"], "p.gf:2:10");
    folder.refuses(1, &["run", "absent.gf"], "absent.gf");
    folder.refuses(1, &["run", "-e", "x + y", "x=1,2", "y=1,2,3"], "[3]");
    folder.refuses(1, &["run", "-e", "x", "x=uniform(0, 1, [1e8, 1e8])"], "memory");
    folder.refuses(1, &["run", "-e", "x", "x=uniform(0, 1, [1e15, 1e15, 0])"], "too many");
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let folder = Folder::new();
    let output = folder.command(&["run", "-e", "x", "x=1"]).stdout(writer).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}
