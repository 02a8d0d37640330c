//! The least that an embedding needs: build a program once, and call it on your own arrays.
//!
//! `cargo run --release --example embed`

use gradfuse::{Graph, Program, inputs, outputs};
use ndarray::{Array1, ArrayViewD, array};

fn main() -> gradfuse::Result<()> {
    // The second-order term of log's backward pass, from Rust...
    let graph = Graph::new();
    let x = graph.input("x");
    let ograd = graph.input("ograd");
    let gx = x.log().grad(x);
    let built = graph.program([("ggx", -(gx * gx) * ograd)])?;
    // ...and from text.
    let parsed = Program::parse("gx = grad(log(x), x); ggx = -(gx * gx) * ograd")?;

    // Shapes and the dtype come from the data. The first call compiles.
    let x = array![0.5f32, 1.0, 2.0];
    let results = built.run(inputs! { "x" => &x, "ograd" => 1.0 })?;
    let ggx = results.get::<ArrayViewD<f32>>("ggx")?;
    println!("ggx = {ggx}");
    assert_eq!(ggx, array![-4.0, -1.0, -0.25].into_dyn());

    // A call can also write into an array of yours.
    let mut mine = Array1::<f32>::zeros(3);
    parsed.run_into(inputs! { "x" => &x, "ograd" => 1.0 }, outputs! { "ggx" => &mut mine })?;
    assert_eq!(mine.into_dyn(), ggx);
    Ok(())
}

#[test]
fn gives_the_second_derivative_of_log() -> gradfuse::Result<()> {
    main()
}
