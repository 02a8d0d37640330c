//! What `gradfuse bench` reports. No test depends on how long anything takes.

use serde_json::{Value, json};

use crate::Folder;

fn report(arguments: &[&str]) -> Value {
    let text = Folder::new().prints(&[&["bench", "--json", "-e"], arguments].concat());
    serde_json::from_str(&text).unwrap()
}

#[test]
fn json_has_the_times_and_the_counts() {
    let report = report(&["exp(x * y) / z", "x=f32[10,100]", "z=2.5"]);
    assert_eq!(report["inputs"], json!({ "x": "f32[10,100]", "z": "f32[]", "y": "f32[100]" }));
    assert_eq!([&report["ops"], &report["kernels"], &report["unfused_kernels"]], [3, 1, 3]);
    assert!(report["fused_bytes"].as_u64() < report["unfused_bytes"].as_u64());
    for key in ["compile_s", "fused_s", "unfused_s"] {
        assert!(report[key].as_f64().unwrap() > 0.0, "{key}");
    }
}

#[test]
fn a_profile_follows_the_times_in_text_and_in_json() {
    let arguments = ["y = a @ a\ntanh(y)", "a=f32[40,40]", "--profile"];
    let steps = &report(&arguments)["profile"]["steps"];
    assert_eq!([&steps[0]["name"], &steps[1]["name"]], ["matmul 0", "kernel 0"]);
    assert_eq!(steps[1]["lines"], json!([2]));
    let text = Folder::new().prints(&[&["bench", "-e"], &arguments[..]].concat());
    assert!(
        text.contains("speed-up") && text.contains("kernel 0 over [40, 40], from line 2"),
        "{text}"
    );
}

#[test]
fn each_profile_of_a_sweep_names_its_order() {
    let text = "grad(sin(x), x, order=k)";
    let report = Folder::new().prints(&["bench", "-e", text, "x=1,2", "--orders=1,3", "--profile"]);
    assert!(report.starts_with("order: 1\n") && report.contains("\norder: 3\n"), "{report}");
}

#[test]
fn a_sweep_sets_the_order_in_the_text_and_n_in_the_shapes() {
    let report = report(&["grad(tanh(x), x, order = k)", "--orders=3,1", "--sizes=1k"]);
    let [first, third] = &report["sweep"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!([&first["order"], &third["order"]], [1, 3]);
    assert_eq!(first["inputs"], json!({ "x": "f64[1024]" }));
    assert!(first["ops"].as_u64() < third["ops"].as_u64());
}

#[test]
fn a_sweep_that_would_change_nothing_is_refused() {
    let folder = Folder::new();
    folder.refuses(2, &["bench", "-e", "sin(x)", "x=1,2", "--sizes", "1,2"], "`n`");
    folder.refuses(2, &["bench", "-e", "grad(x, x, order=kk)", "--orders", "1,2"], "order=k");
}

#[test]
fn a_fault_names_the_inputs_that_were_made_up() {
    for command in ["bench", "dump"] {
        Folder::new().refuses(1, &[command, "-e", "take(x, i)", "x=1,2"], "not given (i)");
    }
}

#[test]
fn a_plot_has_a_mark_for_each_figure_and_keeps_the_program_as_text() {
    let folder = Folder::new();
    let text = "(x < 1) & (x > 0) # </svg>";
    let table = folder.prints(&["bench", "-e", text, "--sizes=10,1000", "--plot=p.svg"]);
    assert_eq!(table.lines().count(), 3, "{table}");
    let svg = std::fs::read_to_string(folder.path("p.svg")).unwrap();
    assert_eq!(svg.matches("<circle").count(), 6);
    assert!(svg.contains("(x &lt; 1) &amp; (x &gt; 0) # &lt;/svg&gt;"), "{svg}");
}
