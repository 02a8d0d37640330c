//! What the tests share: their sizes, where they run, and programs with known answers.

use std::process::Command;

use gradfuse::{Options, Program, Simd, inputs};
use ndarray::ArrayViewD;

/// `long` where `GRADFUSE_LONG` is set, else `quick`.
pub fn size<T>(quick: T, long: T) -> T {
    let is_long = std::env::var("GRADFUSE_LONG").is_ok_and(|value| !["", "0"].contains(&&*value));
    if is_long { long } else { quick }
}

/// The program at each vector width that this CPU has.
pub fn at_each_width(text: &str, options: Options) -> Vec<Program> {
    let program = Program::parse(text).unwrap();
    let widths = [Simd::Bits128, Simd::Bits256, Simd::Bits512].into_iter();
    let available = widths.filter(|simd| simd.is_available());
    available.map(|simd| program.with_options(options.clone().simd(simd)).unwrap()).collect()
}

/// Runs the calling test's `body` in a process of its own, since it watches or limits all of it.
pub fn alone(body: impl FnOnce()) {
    const MARK: &str = "GRADFUSE_TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        return body();
    }
    // A closure's type is named `crate::module::test::{{closure}}`.
    let (_, closure) = std::any::type_name_of_val(&body).split_once("::").unwrap();
    let (test, _) = closure.rsplit_once("::").unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    let child = command.args([test, "--exact", "--nocapture"]).env(MARK, "1").output().unwrap();
    let [printed, errors] =
        [&child.stdout, &child.stderr].map(|text| String::from_utf8_lossy(text));
    eprint!("{errors}");
    assert!(child.status.success() && printed.contains(" 1 passed"), "{}{printed}", child.status);
}

/// Runs `body` on a thread with a 256 KB stack.
pub fn on_small_stack(body: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(256 << 10).spawn(body).unwrap().join().unwrap();
}

/// One of 4⁹ programs that differ in their operations, and so in their kernels.
pub struct Numbered {
    number: usize,
    pub program: Program,
}

/// The text of a statement, and its meaning for `y` and `x`. Each is exact on small whole numbers.
type Statement = (&'static str, fn(f64, f64) -> f64);

const STATEMENTS: [Statement; 4] = [
    ("y = y + x\n", |y, x| y + x),
    ("y = 5 * x - y\n", |y, x| 5.0 * x - y),
    ("y = abs(y) - 3\n", |y, _| y.abs() - 3.0),
    ("y = maximum(y, x) * 2\n", |y, x| y.max(x) * 2.0),
];

fn statements(number: usize) -> impl Iterator<Item = Statement> {
    (0..9).map(move |digit| STATEMENTS[(number >> (2 * digit)) % 4])
}

impl Numbered {
    /// The numbers take turns at the vector widths, so that both generators of code are under load.
    pub fn new(number: usize) -> Numbered {
        let text: String = statements(number).map(|(text, _)| text).collect();
        let mut programs = at_each_width(&format!("y = x * x\n{text}"), Options::default());
        Numbered { number, program: programs.swap_remove(number % programs.len()) }
    }

    /// Runs it on so many elements, and checks each.
    pub fn check(&self, length: usize) {
        let period: [f64; 7] = [-3.0, 2.0, -1.0, 0.0, 1.0, -2.0, 3.0];
        let answers = period.map(|x| statements(self.number).fold(x * x, |y, (_, f)| f(y, x)));
        let mut x = period.repeat(length.div_ceil(period.len()));
        x.truncate(length);
        let outputs = self.program.run(inputs! { "x" => &x }).unwrap();
        let y = outputs.get::<ArrayViewD<f64>>("y").unwrap();
        assert_eq!(y.shape(), [length]);
        for chunk in y.as_slice().unwrap().chunks(period.len()) {
            assert_eq!(chunk, &answers[..chunk.len()], "program {} on {length}", self.number);
        }
    }
}
