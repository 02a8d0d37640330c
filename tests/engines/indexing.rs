//! `take` and `index_add`, each the other's gradient.

use gradfuse::{DType, ErrorKind, Program, inputs};
use ndarray::{Array1, Array2, Axis, arr0, array};

use crate::common::*;

#[test]
fn take_follows_numpy_along_any_axis_with_an_index_of_any_rank() {
    Case::new(
        "rows = take(x, i[0]); grid = take(x, i, axis=-1); one = take(2 * x, k, axis=1)
         none = take(x, i[0, :0]); flat = take(x[1], reshape(transpose(i), (-1,)))
         return rows, grid, one, none, flat",
    )
    .input("x", array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
    .index("i", array![[1, -2], [2, 2]])
    .index("k", arr0(-1))
    .exactly("rows", array![[4.0, 5.0, 6.0], [1.0, 2.0, 3.0]])
    .exactly("grid", array![[[2.0, 2.0], [3.0, 3.0]], [[5.0, 5.0], [6.0, 6.0]]])
    .exactly("one", [6.0, 12.0])
    .exactly("none", Array2::zeros((0, 3)))
    .exactly("flat", [5.0, 6.0, 5.0, 6.0])
    .holds();
}

#[test]
fn repeated_indices_add_up_and_each_operation_is_the_gradient_of_the_other() {
    Case::new(
        "added = index_add(x, i, v); to_x = grad(take(x, i), x, head=v)
         to_v = grad(added, v, head=x); back = grad(to_x, v, head=x); counts = index_add(x, i, 1)
         return added, to_x, to_v, back, counts",
    )
    .input("x", [10.0, 20.0, 30.0])
    .input("v", [1.0, 2.0, 4.0, 8.0])
    .index("i", array![2, 0, -1, 2])
    .exactly("added", [12.0, 20.0, 43.0])
    .exactly("to_x", [2.0, 0.0, 13.0])
    .exactly("to_v", [30.0, 10.0, 30.0, 30.0])
    .exactly("back", [30.0, 10.0, 30.0, 30.0])
    .exactly("counts", [11.0, 20.0, 33.0])
    .holds();
}

#[test]
fn forces_over_a_long_neighbour_list_match_a_plain_loop() {
    let mut rng = fastrand::Rng::with_seed(0);
    let position = uniform(&mut rng, &[50, 3], -4.0, 4.0).round();
    let pairs = Array2::from_shape_simple_fn((20_001, 2), || rng.i64(-50..50));
    let mut want = Array::zeros(position.shape());
    for pair in pairs.rows() {
        let [i, j] = [pair[0], pair[1]].map(|index| index.rem_euclid(50) as usize);
        let d = &position.index_axis(Axis(0), i) - &position.index_axis(Axis(0), j);
        let pull = 4.0 * d.pow2().sum() * d;
        want.index_axis_mut(Axis(0), i).scaled_add(1.0, &pull);
        want.index_axis_mut(Axis(0), j).scaled_add(-1.0, &pull);
    }
    Case::new("d = take(p, pairs[:, 0]) - take(p, pairs[:, 1]); grad(sum(d * d, axis=1)**2, p)")
        .input("p", position)
        .index("pairs", pairs)
        .exactly("out", want)
        .holds();
}

#[test]
fn runs_of_equal_indices_add_up_for_points_of_any_dimension() {
    let mut rng = fastrand::Rng::with_seed(0);
    let index = Array1::from_shape_fn(3000, |at| (at * at / 100_000 % 40) as i64);
    for dimension in 1..=5 {
        let terms = uniform(&mut rng, &[index.len(), dimension], -4.0, 4.0).round();
        let mut want = Array::zeros(vec![40, dimension]);
        for (&at, term) in index.iter().zip(terms.outer_iter()) {
            want.index_axis_mut(Axis(0), at as usize).scaled_add(1.0, &term);
        }
        Case::new("index_add(x, index, terms)")
            .input("x", Array::zeros(want.shape()))
            .input("terms", terms)
            .index("index", index.clone())
            .exactly("out", want)
            .holds();
    }
}

#[test]
fn points_are_taken_from_a_table_in_either_order() {
    let mut rng = fastrand::Rng::with_seed(0);
    let index: Vec<usize> = (0..3000).map(|_| rng.usize(..40)).collect();
    for dimension in 1..=5 {
        let by_rows = uniform(&mut rng, &[40, dimension], -9.0, 9.0).round();
        let by_columns = by_rows.t().as_standard_layout().into_owned();
        let want = by_rows.select(Axis(0), &index).pow2().sum_axis(Axis(1));
        for (table, array) in [("p", by_rows), ("transpose(p)", by_columns)] {
            Case::new(&format!("sum(take({table}, index)**2, axis=1)"))
                .input("p", array)
                .index("index", index.iter().map(|&at| at as i64).collect::<Array1<_>>())
                .exactly("out", want.clone())
                .holds();
        }
    }
}

#[test]
fn indices_count_among_the_bytes_moved() -> gradfuse::Result<()> {
    let table = [0.0f64; 10];
    let index = [0i32; 100];
    let description =
        Program::parse("take(x, i)")?.describe(inputs! { "x" => &table, "i" => &index })?;
    assert_eq!(description.bytes_moved, 10 * 8 + 100 * 4 + 100 * 8);
    Ok(())
}

#[test]
fn an_integer_input_is_also_a_number() {
    Case::new("take(x, i) * i")
        .input("x", [0.5, 1.5, 2.5])
        .index("i", array![2, -3, 1])
        .exactly("out", [5.0, -1.5, 1.5])
        .holds();
}

#[test]
fn an_index_is_not_rounded_to_f32() {
    let mut x = vec![0.0f32; (1 << 24) + 2];
    x[(1 << 24) + 1] = 7.0;
    for options in [reference(), gradfuse::Options::default()] {
        let program = Program::parse("take(x, i[::-1])").unwrap().with_options(options).unwrap();
        let outputs = program.run(inputs! { "x" => &x, "i" => &[0, (1 << 24) + 1] }).unwrap();
        assert_eq!(results(&program, &outputs)["out"], [7.0, 0.0].into_array());
    }
}

#[test]
fn an_index_out_of_range_is_an_error_that_gives_its_position() {
    let uses =
        ["take(x, pairs[:, 1])", "index_add(x, pairs[::-1, 1], 1)", "grad(take(x, pairs), x)"];
    for text in uses {
        for wrong in [7, -8, i64::MAX, i64::MIN] {
            let mut pairs = Array2::zeros((40, 2));
            pairs[[33, 1]] = wrong;
            let case = Case::new(text).input("x", Array1::zeros(7)).index("pairs", pairs);
            for options in setups() {
                let error = case.try_run(&options, DType::F32).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::Index, "{error}");
                for part in ["pairs[33, 1]", &wrong.to_string(), "extent 7"] {
                    assert!(error.to_string().contains(part), "no `{part}` in {error}");
                }
            }
        }
    }
}

#[test]
fn nothing_can_be_taken_from_an_empty_axis() {
    let case = Case::new("take(x, i)").input("x", []).index("i", array![0]);
    for options in setups() {
        assert_eq!(case.try_run(&options, DType::F64).unwrap_err().kind(), ErrorKind::Index);
    }
}

#[test]
fn one_element_that_gets_every_term_is_as_accurate_as_a_pairwise_sum() {
    Case::new("grad(take(x, index), x, head=0.1)[0]")
        .input("x", ndarray::Array1::zeros(20_000))
        .index("index", ndarray::Array1::zeros(200_000))
        .expect("out", 20_000.0, Within::Epsilons(4.0))
        .holds();
}

#[test]
fn a_large_table_gets_each_row_of_its_gradient_once() {
    let text = "y = table[k] * table[(k + 1) % len(table)]; d = grad(y, table, head=h)
        e = index_add(table, k.T[0], h[:, 0, ::-1]); f = grad(sum(table[k]), table); return d, e, f";
    let mut rng = fastrand::Rng::with_seed(4);
    for (rows, columns) in [(9000, 17), (300, 600)] {
        // Many rows get nothing, and one gets half of all.
        let k = ndarray::Array2::from_shape_simple_fn((40, 25), || {
            if rng.bool() { -3 } else { rng.i64(0..rows as i64) }
        });
        let case = (Case::new(text).index("k", k.clone()))
            .input("table", uniform(&mut rng, &[rows, columns], -4.0, 4.0).round())
            .input("h", uniform(&mut rng, &[40, 25, columns], -4.0, 4.0).round());
        let dump =
            case.program.dump(gradfuse::Stage::Ir, gradfuse::Format::Text, case.inputs(DType::F32));
        assert!(dump.unwrap().contains("sum_chains"));
        let expected = case.run(&reference(), DType::F64);
        expected
            .into_iter()
            .fold(case.clone(), |case, (name, want)| case.exactly(&name, want))
            .holds();
    }
    let case = Case::new("index_add(table, k, 1)").input("table", Array::zeros(vec![9000, 17]));
    let error = case
        .index("k", ndarray::array![0, 9000])
        .try_run(&gradfuse::Options::default(), DType::F64)
        .unwrap_err();
    assert!(error.to_string().contains("`k[1]` is 9000"), "{error}");
}

#[test]
fn a_mask_is_one_however_it_was_made() {
    for (mask, expected) in [
        ("m = zeros(3) > 1", [1.0, 2.0, 3.0]),
        ("m = ones_like(x) > 0", [7.0; 3]),
        ("m = full(3, True)", [7.0; 3]),
        ("m = zeros(3, dtype=bool); m[2] = True", [1.0, 2.0, 7.0]),
        ("m = zeros_like(x > 0); m[2] = True", [1.0, 2.0, 7.0]),
        ("m = x > 1; m[1] = False", [1.0, 2.0, 7.0]),
        ("m = (x > 1) * (x < 3)", [1.0, 7.0, 3.0]),
        ("m = where(x > 2, True, False)", [1.0, 2.0, 7.0]),
        ("m = concat([ones(2) < 0, x[2:] > 0])", [1.0, 2.0, 7.0]),
        ("m = [False, x[1] > 0, True]", [1.0, 7.0, 7.0]),
        ("m = tile(True, 3) * True", [7.0; 3]),
        ("m = triu(ones((3, 3), dtype=bool), 1)[1]", [1.0, 2.0, 7.0]),
        ("m = diff(concat([x > 1, [False]]))", [7.0, 2.0, 7.0]),
        ("m = len(x) > 2", [7.0; 3]),
        // These are positions.
        ("m = where(x > 2, 1, 0)", [7.0, 7.0, 3.0]),
        ("m = astype(ones(3) > 0, int64)", [1.0, 7.0, 3.0]),
        ("m = flip(astype(x > 2, int64))", [7.0, 7.0, 3.0]),
        ("m = reshape(astype(x > 0, uint8), (1, 3))[0]", [1.0, 7.0, 3.0]),
        ("k = astype(x > 2, int32); m = where(x > 1, k, k[::-1])", [7.0, 7.0, 3.0]),
    ] {
        let case = Case::new(&format!("{mask}; y = x; y[m] = 7")).input("x", [1.0, 2.0, 3.0]);
        case.exactly("y", expected).holds();
    }
    let read = gradfuse::Program::parse("x[ones(3, dtype=bool)]").unwrap();
    let error = read.run(gradfuse::inputs! { "x" => &[1.0, 2.0, 3.0] }).unwrap_err();
    assert!(error.to_string().contains("a mask cannot decide a shape"), "{error}");
}

#[test]
fn subscripts_are_assigned_to_in_tuples_and_in_chains() {
    let text =
        "y = z = x; y[0], y[2] = y[2], y[0]; k, z[k] = 1, 9; y[1] = w = z[1] + 1; return y, z, w";
    let case = Case::new(text).input("x", [1.0, 2.0, 3.0]);
    case.exactly("y", [3.0, 10.0, 1.0]).exactly("z", [1.0, 9.0, 3.0]).exactly("w", 10.0).holds();
}
