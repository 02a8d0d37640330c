//! What `grad`, `jvp` and `partials` mean: heads, targets, and variables that are out of reach.

use std::f64::consts::{LN_2, LN_10};

use ndarray::{Axis, array, stack};

use crate::common::*;

fn xy() -> (Array, Array) {
    ([0.5, 1.25, 3.0].into_array(), [2.0, -0.75, 0.25].into_array())
}

fn with_xy(text: &str) -> Case {
    Case::new(text).input("x", xy().0).input("y", xy().1)
}

#[test]
fn the_second_derivative_of_log_can_be_written_from_the_first() {
    Case::new("gx = grad(log(x), x); out = -(gx*gx)*ograd")
        .input("x", [0.5, 1.0, 2.0])
        .input("ograd", 1.0)
        .exactly("out", [-4.0, -1.0, -0.25])
        .holds();
}

#[test]
fn logarithms_are_linear_in_each_head_at_second_order() {
    let x = [0.5, 3.0, 8.0, 0.125].into_array();
    let g = [2.0, 0.0, -1.5, 3.0].into_array();
    let h = [-0.5, 4.0, 3.0, 0.0].into_array();
    for (function, log_base) in [("log", 1.0), ("log2", LN_2), ("log10", LN_10)] {
        let program = format!(
            "gx = grad({function}(x), x, head=g); ggx = grad(gx, x, head=h)
             to_head = grad(gx, g, head=h)
             return gx, ggx, to_head"
        );
        Case::new(&program)
            .input("x", &x)
            .input("g", &g)
            .input("h", &h)
            .expect("gx", &g / &x / log_base, Within::Epsilons(4.0))
            .expect("ggx", -&g * &h / &x / &x / log_base, Within::Epsilons(4.0))
            .expect("to_head", &h / &x / log_base, Within::Epsilons(4.0))
            .holds();
    }
}

#[test]
fn a_head_is_held_fixed_for_its_own_step_only() {
    let (x, _) = xy();
    with_xy("first = grad(x * x, x, head=x); second = grad(first, x); return first, second")
        .exactly("first", 2.0 * &x * &x)
        .exactly("second", 4.0 * &x)
        .holds();
}

#[test]
fn with_an_order_the_head_applies_at_the_first_step_only() {
    let (x, y) = xy();
    with_xy(
        "a = grad(x**4, x, head=y, order=3); b = grad(x**3, x, head=x, order=2)
         c = grad(x * y, x, order=0)
         return a, b, c",
    )
    .closely("a", 24.0 * &x * &y)
    .closely("b", 9.0 * &x * &x)
    .exactly("c", &x * &y)
    .holds();
}

#[test]
fn a_head_broadcasts_and_its_gradient_sums_back() {
    Case::new("d = grad(x * x, x, head=h); to_head = grad(d, h); return d, to_head")
        .input("x", array![[1.0, 2.0], [3.0, 4.0]])
        .input("h", [10.0, -1.0])
        .exactly("d", array![[20.0, -4.0], [60.0, -8.0]])
        .exactly("to_head", [8.0, 12.0])
        .holds();
}

#[test]
fn a_product_has_mixed_partials() {
    let (x, y) = xy();
    with_xy(
        "z = x * y; dx = grad(z, x); dy = grad(z, y)
         dxy = grad(dx, y); dyx = grad(dy, x); dxx = grad(dx, x)
         return dx, dy, dxy, dyx, dxx",
    )
    .exactly("dx", y)
    .exactly("dy", x)
    .exactly("dxy", [1.0; 3])
    .exactly("dyx", [1.0; 3])
    .exactly("dxx", [0.0; 3])
    .holds();
}

#[test]
fn a_variable_used_twice_gets_both_contributions() {
    let (x, _) = xy();
    with_xy(
        "a = grad(x * x, x); b = grad(x * x * x, x, order=2); c = grad(x**x, x); return a, b, c",
    )
    .exactly("a", 2.0 * &x)
    .exactly("b", 6.0 * &x)
    .closely("c", x.mapv(|x| x.powf(x) * (1.0 + x.ln())))
    .holds();
}

#[test]
fn a_variable_out_of_reach_gives_zeros_of_its_shape() {
    Case::new(
        "a = grad(3 * x + w, x, order=2); b = grad(sin(x), w); c = grad(grad(x + w, x), w)
         d = jvp(exp(x), w, w)
         return a, b, c, d",
    )
    .input("x", [1.0, 2.0, 3.0])
    .input("w", array![[1.0], [NAN]])
    .exactly("a", [0.0; 3])
    .exactly("b", array![[0.0], [0.0]])
    .exactly("c", array![[0.0], [0.0]])
    .exactly("d", [0.0; 3])
    .holds();
}

#[test]
fn a_gradient_to_an_intermediate_value_keeps_the_chain_behind_it() {
    let (x, _) = xy();
    let u = &x * &x + 1.0;
    with_xy("u = x * x + 1; du = grad(x * log(u), u); dux = grad(du, x); return du, dux")
        .closely("du", &x / &u)
        .closely("dux", (1.0 - &x * &x) / &u / &u)
        .holds();
}

#[test]
fn a_change_reaches_only_the_uses_of_the_name() {
    let (x, _) = xy();
    with_xy(
        "a = sin(x); b = sin(x); c = x
         to_a = grad(a * b, a); to_c = grad(c * x, c); to_x = grad(c * x, x)
         return to_a, to_c, to_x",
    )
    .closely("to_a", x.sin())
    .exactly("to_c", &x)
    .exactly("to_x", 2.0 * &x)
    .holds();
}

#[test]
fn stop_gradient_keeps_the_value_and_blocks_every_order() {
    let (x, _) = xy();
    with_xy("z = x * x * stop_gradient(x); a = grad(z, x); b = grad(a, x); return z, a, b")
        .exactly("z", x.powi(3))
        .exactly("a", 2.0 * &x * &x)
        .exactly("b", 2.0 * &x)
        .holds();
}

#[test]
fn a_direction_is_held_fixed_through_every_order_of_one_jvp() {
    let (x, _) = xy();
    with_xy(
        "once = jvp(x**3, x, x, order=2); twice = jvp(jvp(x**3, x, x), x, x)
         through = grad(once, x)
         return once, twice, through",
    )
    .closely("once", 6.0 * x.powi(3))
    .closely("twice", 9.0 * x.powi(3))
    .closely("through", 18.0 * x.powi(2))
    .holds();
}

#[test]
fn partials_are_stacked_in_dictionary_order() {
    let (x, y) = xy();
    let rows = [6.0 * &x * &y * &y, 6.0 * &x * &x * &y, 2.0 * x.powi(3)];
    with_xy("out = partials(x**3 * y**2, [x, y], order=2)")
        .closely("out", stack(Axis(0), &rows.each_ref().map(|row| row.view())).unwrap())
        .holds();
}

#[test]
fn a_parameter_of_a_function_is_its_argument() {
    let (x, _) = xy();
    with_xy("def slope(f, t): return grad(f, t)\nout = slope(slope(x**3, x), x)")
        .closely("out", 6.0 * x)
        .holds();
}

#[test]
fn the_gradient_to_fifty_inputs_costs_a_small_multiple_of_the_function() {
    let mut rng = fastrand::Rng::with_seed(2);
    let xs: Vec<_> = (0..50).map(|_| uniform(&mut rng, &[3], 0.9, 1.1)).collect();
    let list = |form: fn(usize) -> String, glue| Vec::from_iter((0..50).map(form)).join(glue);
    let mut case = Case::new(&format!(
        "y = exp({})\n{}\nreturn {}",
        list(|k| format!("x{k}"), " * "),
        list(|k| format!("d{k} = grad(y, x{k})"), "\n"),
        list(|k| format!("d{k}"), ", "),
    ));
    let product = xs.iter().fold([1.0; 3].into_array(), |product, x| product * x);
    for (k, x) in xs.iter().enumerate() {
        let want = product.exp() * &product / x;
        case = case.input(&format!("x{k}"), x).closely(&format!("d{k}"), want);
    }
    case.holds();
    assert!(case.operations() <= 300, "{} operations", case.operations());
}

#[test]
fn a_whole_exponent_that_is_an_input_is_as_right_as_a_literal_one() {
    // sin(x)² is (1 - cos 2x) / 2.
    let x = ndarray::array![0.0, 0.01, 1.0];
    Case::new(
        "a = grad(sin(x)**n, x, order=10); b = grad((x + x * x)**n, x, order=10); return a, b",
    )
    .input("x", &x)
    .input("n", 2.0)
    .expect("a", (&x * 2.0).cos() * 512.0, Within::Epsilons(64.0))
    .exactly("b", [0.0; 3])
    .holds();
}

#[test]
fn a_fractional_power_keeps_its_digits_at_every_order() {
    let x = ndarray::array![0.25, 1.0];
    for order in 1..=12 {
        Case::new(&format!("grad(exp(x)**0.5, x, order={order})"))
            .input("x", &x)
            .expect("out", (&x / 2.0).exp() / 2f64.powi(order), Within::Epsilons(64.0))
            .holds();
    }
}

#[test]
fn arctan_of_a_huge_argument_keeps_its_slope() {
    let x = ndarray::array![45.0, 50.0];
    Case::new("slope = grad(arctan(exp(x)), x); bend = -grad(slope, x); return slope, bend")
        .input("x", &x)
        .expect("slope", (-&x).exp(), Within::Epsilons(64.0))
        .expect("bend", (-&x).exp(), Within::Epsilons(64.0))
        .holds();
}

#[test]
fn rearranging_a_variable_does_not_count_as_mixing_it() {
    for value in ["exp(reshape(x, (2, 6)))", "exp(x[::-1])", "exp(x[:, ::2])", "sum(exp(x[:, 0]))"]
    {
        let program = gradfuse::Program::parse(&format!("grad({value}, x, order=2)")).unwrap();
        let description = program.describe([("x", gradfuse::Input::placeholder::<f64>(&[3, 4]))]);
        assert!(description.unwrap().warnings.is_empty(), "{value}");
    }
}

#[test]
fn a_partial_of_a_power_stays_in_range_where_its_result_does() {
    let x = ndarray::array![0.0, 1.0 / 64.0, -0.125];
    let factorial: f64 = (11..=40).map(f64::from).product();
    Case::new("literal = grad(x**40, x, order=30); given = grad(x**n, x, order=30); return literal, given")
        .input("x", &x)
        .input("n", 40.0)
        .expect("literal", x.powi(10) * factorial, Within::Epsilons(64.0))
        .expect("given", x.powi(10) * factorial, Within::Epsilons(64.0))
        .holds();
}
