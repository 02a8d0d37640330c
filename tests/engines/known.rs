//! Right values from elsewhere: SymPy, mpmath, and faults reported against other systems.

use std::sync::LazyLock;

use gradfuse::DType;
use ndarray::{Array1, Axis};
use serde_json::Value;

use crate::common::*;

static DERIVATIVES: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../data/derivatives.json")).unwrap());

fn table(name: &str) -> impl Iterator<Item = (&'static str, &'static Value)> {
    DERIVATIVES[name].as_array().unwrap().iter().map(|row| (row["text"].as_str().unwrap(), row))
}

/// Nested lists of numbers, with `"nan"` and `"inf"` as text, or a `shape` with a `fill`.
fn array(value: &Value) -> Array {
    match value {
        Value::String(text) => text.parse::<f64>().unwrap().into_array(),
        Value::Array(rows) if rows.is_empty() => [].into_array(),
        Value::Array(rows) => {
            let rows: Vec<_> = rows.iter().map(array).collect();
            ndarray::stack(Axis(0), &Vec::from_iter(rows.iter().map(|row| row.view()))).unwrap()
        }
        Value::Object(_) => {
            let shape = Vec::from_iter(array(&value["shape"]).iter().map(|&n| n as usize));
            Array::from_elem(shape, value["fill"].as_f64().unwrap_or(0.0))
        }
        _ => value.as_f64().unwrap().into_array(),
    }
}

#[test]
fn faults_reported_against_other_systems_are_absent() {
    let rows: Vec<Value> = serde_json::from_str(include_str!("../data/reported.json")).unwrap();
    each(rows.iter(), |row| {
        let number = |key: &str| row[key].as_f64().unwrap();
        let mut case =
            Case::new(&format!("# {}\n{}", row["name"], row["program"].as_str().unwrap()));
        for (name, value) in row["inputs"].as_object().unwrap() {
            case = case.input(name, array(value));
        }
        for (name, value) in row["expect"].as_object().unwrap() {
            let allowed = array(value).abs() * number("rtol") + number("atol");
            case = case.expect(name, array(value), Within::Absolute(allowed));
        }
        case.holds_in(if row["dtype"] == "f32" { DType::F32 } else { DType::F64 });
    });
}

/// A derivative may be off by 64 times what rounding `x` could do to it, so that a zero of it is
/// judged fairly, and a tail that cancels to 0 is not let through.
#[test]
fn each_function_and_four_derivatives_keep_their_digits_into_the_tails() {
    each(table("unary"), |(text, row)| {
        let x = array(&row["x"]);
        let orders = array(&row["orders"]);
        let order = |k| orders.index_axis(Axis(0), k).to_owned();
        let program = format!(
            "d0 = {text}; d1 = grad(d0, x); d2 = grad(d1, x); d3 = grad(d2, x); d4 = grad(d3, x)
             return d0, d1, d2, d3, d4"
        );
        for dtype in DTYPES {
            let mut case = Case::new(&program).input("x", &x);
            for k in 0..=4 {
                let size = match k {
                    0 if !text.contains("gamma") && text != "gelu(x)" => 4.0 * order(0).abs(),
                    _ => 64.0 * (order(k).abs() + (&x * order(k + 1)).abs()),
                };
                let allowed = size * epsilon(dtype) + underflow(dtype);
                case = case.expect(&format!("d{k}"), order(k), Within::Absolute(allowed));
            }
            case.holds_in(dtype);
        }
    });
}

#[test]
fn binary_functions_have_third_derivatives_with_heads_summed_back_to_each_shape() {
    let mut rng = fastrand::Rng::with_seed(1);
    each(table("binary").map(|row| (row, rng.fork())), |((text, row), mut rng)| {
        let [h, hx, hy] = [&[2, 3][..], &[2, 1], &[3]].map(|s| uniform(&mut rng, s, 0.5, 2.0));
        let partial = |name: &str| array(&row[name]) * &h;
        let to_x = |terms: Array| terms.sum_axis(Axis(1)).insert_axis(Axis(1));
        let to_y = |terms: Array| terms.sum_axis(Axis(0));
        let program = format!(
            "z = {text}
             x1 = grad(z, x, head=h); x2 = grad(x1, x, head=hx); x3 = grad(x2, x, head=hx)
             y1 = grad(z, y, head=h); y2 = grad(y1, y, head=hy); y3 = grad(y2, y, head=hy)
             xy = grad(x1, y, head=hx); xxy = grad(x2, y, head=hx); yyx = grad(y2, x, head=hy)
             to_head = grad(x1, h, head=hx)
             return x1, x2, x3, y1, y2, y3, xy, xxy, yyx, to_head"
        );
        Case::new(&program)
            .input("x", array(&row["x"]).insert_axis(Axis(1)))
            .input("y", array(&row["y"]))
            .input("h", &h)
            .input("hx", &hx)
            .input("hy", &hy)
            .closely("x1", to_x(partial("dx")))
            .closely("x2", to_x(partial("dxx") * &hx))
            .closely("x3", to_x(partial("dxxx") * &hx * &hx))
            .closely("y1", to_y(partial("dy")))
            .closely("y2", to_y(partial("dyy") * &hy))
            .closely("y3", to_y(partial("dyyy") * &hy * &hy))
            .closely("xy", to_y(partial("dxy") * &hx))
            .closely("xxy", to_y(partial("dxxy") * &hx * &hx))
            .closely("yyx", to_x(partial("dxyy") * &hy * &hy))
            .closely("to_head", array(&row["dx"]) * &hx)
            .holds();
    });
}

/// Asserts nine digits from at most 12 order² operations.
fn assert_high_order(case: Case, want: Array, order: u64) {
    let case = case.expect("d", want, Within::Epsilons(1e-9 / f64::EPSILON));
    case.holds_in(DType::F64);
    let operations = case.operations() as u64;
    assert!(operations <= 12 * order * order, "{operations} operations for\n{}", case.text);
}

#[test]
fn orders_up_to_32_are_right_and_take_quadratically_many_operations() {
    each(table("high"), |(text, row)| {
        let order = row["order"].as_u64().unwrap();
        let case = Case::new(&format!("d = grad({text}, x, order={order})"));
        assert_high_order(case.input("x", array(&row["x"])), array(&row["values"]), order);
    });
}

#[test]
fn sixteen_nested_grads_with_heads_cost_what_one_of_order_sixteen_does() {
    each(table("high").filter(|(_, row)| row["order"] == 16), |(text, row)| {
        let steps: String = (0..16).map(|k| format!("\nd = grad(d, x, head=h{k})")).collect();
        let mut case = Case::new(&format!("d = {text}{steps}")).input("x", array(&row["x"]));
        let mut want = array(&row["values"]);
        for k in 0..16 {
            let head = Array1::linspace(0.5, 1.5, want.len()) + f64::from(k) / 50.0;
            want *= &head;
            case = case.input(&format!("h{k}"), head);
        }
        assert_high_order(case, want, 16);
    });
}

#[test]
fn jvp_of_order_sixteen_scales_by_the_sixteenth_power_of_its_direction() {
    each(table("high").filter(|(_, row)| row["order"] == 16), |(text, row)| {
        let direction = [0.5, -1.0, 2.0, 1.5, -0.75].into_array();
        let case = Case::new(&format!("d = jvp({text}, x, v, order=16)"));
        let case = case.input("x", array(&row["x"])).input("v", &direction);
        assert_high_order(case, array(&row["values"]) * direction.powi(16), 16);
    });
}

#[test]
fn mixed_partials_of_high_order_stay_small() {
    let x = [0.25, -1.0, 2.0].into_array();
    let y = [0.5, 0.125, -0.75].into_array();
    let case = Case::new("d = grad(grad(sin(2 * x + 3 * y), x, order=7), y, order=5)");
    let want = (2.0 * &x + 3.0 * &y).sin() * (128.0 * 243.0);
    assert_high_order(case.input("x", x).input("y", y), want, 12);
}
