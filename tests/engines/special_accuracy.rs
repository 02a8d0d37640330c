//! The errors of the special functions and their derivatives, against `scripts/special_values.py`.

use gradfuse::{DType, Options};
use ndarray::Array1;
use serde_json::Value;

use crate::common::*;

fn numbers(list: &Value) -> Vec<f64> {
    list.as_str().unwrap().split(' ').map(|number| number.parse().unwrap()).collect()
}

/// The derivative of a row's call to each of these variables in turn.
struct Trial<'a> {
    row: &'a Value,
    variables: &'a str,
}

fn trials(rows: &[Value]) -> impl Iterator<Item = Trial<'_>> {
    rows.iter().flat_map(|row| {
        let names = row["derivatives"].as_object().unwrap().keys();
        names.map(move |variables| Trial { row, variables })
    })
}

impl Trial<'_> {
    fn dtype(&self) -> DType {
        if self.row["dtype"] == "f32" { DType::F32 } else { DType::F64 }
    }

    /// What `docs/accuracy.md` promises, in epsilons of the table's sizes.
    fn bound(&self) -> f64 {
        match self.variables {
            "" => 4.0,
            "xxxx" if self.row["call"] == "log_ndtr(x)" => 200.0,
            _ => 64.0,
        }
    }

    fn case(&self) -> Case {
        let call = self.row["call"].as_str().unwrap().to_owned();
        let text = self.variables.chars().fold(call, |text, name| format!("grad({text}, {name})"));
        let inputs = self.row["inputs"].as_object().unwrap().iter();
        let add =
            |case: Case, (name, list): (&String, _)| case.input(name, Array1::from(numbers(list)));
        inputs.fold(Case::new(&text), add)
    }

    /// The worst error in epsilons, and its position. Past the range, its end stands in for a number.
    fn worst(&self, options: &Options) -> (f64, usize) {
        let dtype = self.dtype();
        let largest = if dtype == DType::F32 { f32::MAX.into() } else { f64::MAX };
        // A product that underflows may be brought back by a factor of up to 2³², with no alarm.
        let least = underflow(dtype) * epsilon(dtype);
        let floor = if self.variables.is_empty() { least } else { least * 2f64.powi(32) };
        let truth = &self.row["derivatives"][self.variables];
        let wanted = numbers(&truth["value"]).into_iter().zip(numbers(&truth["size"]));
        let results = self.case().run(options, dtype);
        let errors = results["out"].iter().zip(wanted).map(|(got, (want, size))| {
            let difference = got.clamp(-largest, largest) - want.clamp(-largest, largest);
            (difference / size.clamp(floor, largest) / epsilon(dtype)).abs()
        });
        errors.zip(0..).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
    }

    fn describe(&self, position: usize) -> String {
        let Trial { row, variables } = self;
        let inputs = row["inputs"].as_object().unwrap().values();
        let point = Vec::from_iter(inputs.map(|list| numbers(list)[position]));
        format!("{} {} to [{variables}] at {point:?}", row["dtype"], row["call"])
    }
}

#[test]
fn values_and_derivatives_keep_their_digits_into_the_tails() {
    let rows: Vec<Value> = serde_json::from_str(include_str!("../data/special.json")).unwrap();
    each(trials(&rows), |trial| {
        let bound = trial.bound();
        for options in setups() {
            let (error, position) = trial.worst(&options);
            assert!(error <= bound, "{error} eps in {} with {options:?}", trial.describe(position));
        }
    });
}

#[test]
#[ignore = "prints the figures of docs/accuracy.md, from a large table"]
fn sweep() {
    let table = concat!(env!("CARGO_MANIFEST_DIR"), "/target/special.json");
    let rows: Vec<Value> = serde_json::from_slice(&std::fs::read(table).unwrap()).unwrap();
    for trial in trials(&rows) {
        let (error, position) = trial.worst(&Options::default());
        let (plain, _) = trial.worst(&reference());
        println!("{error:8.2} (reference {plain:6.2}) {}", trial.describe(position));
    }
}
