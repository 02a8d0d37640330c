//! Operations against the same arithmetic in plain candle.

use std::sync::Once;

use candle_core::{DType, Device, Result, Tensor, Var};
use gradfuse::Program;
use gradfuse_candle::Operation;

fn operation(text: &str, inputs: &[&str]) -> Operation {
    static HIGHER_ORDERS: Once = Once::new();
    // SAFETY: only Rust's own functions use the environment here, and those take a lock.
    HIGHER_ORDERS.call_once(|| unsafe { std::env::set_var("CANDLE_GRAD_DO_NOT_DETACH", "1") });
    Operation::new(Program::parse(text).unwrap().taking(inputs).unwrap())
}

fn tensor(shape: &[usize], seed: f64) -> Tensor {
    let numbers = (0..shape.iter().product()).map(|at: usize| (seed + 1.7 * at as f64).sin());
    Tensor::from_vec(numbers.collect(), shape, &Device::Cpu).unwrap()
}

fn numbers(tensor: &Tensor) -> Vec<f64> {
    tensor.flatten_all().unwrap().to_dtype(DType::F64).unwrap().to_vec1().unwrap()
}

/// The outputs, and then three orders of gradients, each of a sum of the sines of the order before.
fn orders(function: impl Fn(&[Var]) -> Result<Vec<Tensor>>, variables: &[Var]) -> Vec<Vec<Tensor>> {
    let mut orders = vec![function(variables).unwrap()];
    for order in 0..3 {
        let sums =
            orders[order].iter().map(|it| (it * 0.1).unwrap().sin().unwrap().sum_all().unwrap());
        let gradients = sums.reduce(|a, b| (a + b).unwrap()).unwrap().backward().unwrap();
        orders.push(variables.iter().map(|it| gradients.get(it).unwrap().clone()).collect());
    }
    orders
}

#[test]
fn five_inputs_and_three_outputs_match_candle_to_third_order() {
    let text = "h = tanh(x @ w + b); y = h * exp(s); z = sum(h * h * c, axis=0); t = sum(sin(x)); return y, z, t";
    let fused = operation(text, &["x", "w", "b", "s", "c"]);
    let plain = |given: &[Var]| {
        let [x, w, b, s, c] = given else { unreachable!() };
        let h = x.matmul(w)?.broadcast_add(b)?.tanh()?;
        Ok(vec![
            h.broadcast_mul(&s.exp()?)?,
            h.sqr()?.broadcast_mul(c)?.sum(0)?,
            x.sin()?.sum_all()?,
        ])
    };
    let shapes: [&[usize]; 5] = [&[6, 3], &[3, 4], &[4], &[], &[6, 1]];
    // Candle cannot multiply matrices of bf16 on the CPU, so its side takes the same numbers in f64.
    for (dtype, tolerance) in [(DType::F64, 1e-12), (DType::F32, 1e-5), (DType::BF16, 5e-2)] {
        let given = shapes
            .iter()
            .zip(0..)
            .map(|(shape, seed)| tensor(shape, seed.into()).to_dtype(dtype).unwrap());
        let variables = Vec::from_iter(given.map(|it| Var::from_tensor(&it).unwrap()));
        let wide = variables
            .iter()
            .map(|it| Var::from_tensor(&it.detach().to_dtype(DType::F64).unwrap()).unwrap());
        let expected = orders(plain, &Vec::from_iter(wide));
        let found = orders(
            |given| fused.apply(&Vec::from_iter(given.iter().map(Var::as_tensor))),
            &variables,
        );
        for (order, (found, expected)) in found.iter().zip(&expected).enumerate() {
            let largest = expected.iter().flat_map(numbers).fold(0.0, |a, b| b.abs().max(a));
            assert!(largest > 0.0);
            for (found, expected) in found.iter().zip(expected) {
                assert_eq!((found.dtype(), found.dims()), (dtype, expected.dims()));
                let errors =
                    numbers(found).into_iter().zip(numbers(expected)).map(|(a, b)| (a - b).abs());
                assert!(
                    errors.into_iter().all(|it| it < tolerance * largest),
                    "{dtype:?}, order {order}"
                );
            }
        }
    }
}

#[test]
fn an_output_with_no_head_adds_no_nan() -> Result<()> {
    let x = Var::new(&[0f32, 2.0], &Device::Cpu)?;
    let outputs = operation("a = sqrt(x); b = x * x; return a, b", &["x"]).apply(&[&x])?;
    assert_eq!(numbers(outputs[1].backward()?.get(&x).unwrap()), [0.0, 4.0]);
    assert_eq!(numbers(outputs[0].backward()?.get(&x).unwrap())[0], f64::INFINITY);
    Ok(())
}

#[test]
fn views_indices_and_repeated_inputs_are_read_where_they_lie() -> Result<()> {
    let x = Var::new(&[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], &Device::Cpu)?;
    let part = x.t()?.narrow(0, 1, 2)?;
    let ones = Tensor::new(1.0, &Device::Cpu)?.broadcast_as((2, 2))?;
    let index = Tensor::new(&[1u32, 1, 0], &Device::Cpu)?;
    let text = "y = (a * b * c)[k]; best = argmax(a, axis=1); big = astype(a > 4, bool); return y, best, big";
    let outputs = operation(text, &["a", "b", "c", "k"]).apply(&[&part, &part, &ones, &index])?;
    assert_eq!(numbers(&outputs[0]), [9.0, 36.0, 9.0, 36.0, 4.0, 25.0]);
    assert_eq!(outputs[1].to_vec1::<i64>()?, [1, 1]);
    assert_eq!(outputs[2].to_vec2::<u8>()?, [[0, 1], [0, 1]]);
    assert_eq!(numbers(outputs[0].backward()?.get(&x).unwrap()), [0.0, 4.0, 12.0, 0.0, 10.0, 24.0]);
    Ok(())
}

#[test]
fn half_precision_gives_way_to_a_cast_and_to_a_wider_input() -> Result<()> {
    let both = operation("y = a * b; loss = astype(sum(y), float32); return y, loss", &["a", "b"]);
    let [half, single] =
        [DType::BF16, DType::F32].map(|dtype| tensor(&[3], 0.5).to_dtype(dtype).unwrap());
    let dtypes = |outputs: Vec<Tensor>| Vec::from_iter(outputs.iter().map(Tensor::dtype));
    assert_eq!(dtypes(both.apply(&[&half, &half])?), [DType::BF16, DType::F32]);
    assert_eq!(dtypes(both.apply(&[&half, &single])?), [DType::F32, DType::F32]);
    Ok(())
}

#[test]
fn no_inputs_and_no_elements_are_allowed() -> Result<()> {
    assert_eq!(numbers(&operation("arange(3)", &[]).apply(&[])?[0]), [0.0, 1.0, 2.0]);
    let x = Var::from_tensor(&tensor(&[4, 2], 0.0))?;
    let outputs = operation("sum(a) + sum(b)", &["a", "b"]).apply(&[&x.narrow(0, 4, 0)?, &x])?;
    assert_eq!(numbers(outputs[0].backward()?.get(&x).unwrap()), [1.0; 8]);
    Ok(())
}

#[test]
fn errors_name_their_cause() {
    let sum = operation("a + b", &["a", "b"]);
    let [two, three] = [2, 3].map(|length| tensor(&[length], 0.0));
    let message = |inputs: &[&Tensor]| sum.apply(inputs).unwrap_err().to_string();
    assert!(message(&[&two]).contains("is given 1"));
    assert!(message(&[&two, &three]).contains("[2] and [3]"));
    assert!(message(&[&two, &two.to_dtype(DType::F8E4M3).unwrap()]).contains("the input `b`"));
}
