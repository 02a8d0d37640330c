//! How the benchmarks sum up and print their times.

pub fn median(mut numbers: Vec<f64>) -> f64 {
    numbers.sort_by(f64::total_cmp);
    numbers[numbers.len() / 2]
}

/// Prints a row of a Markdown table, with each of its positive figures to two significant digits.
pub fn print_row(label: &str, figures: &[f64]) {
    let cell = |figure: &f64| {
        let decimals = 1 - figure.log10().floor() as i32;
        let scale = 10f64.powi(decimals);
        format!(" {:.*} |", decimals.max(0) as usize, (figure * scale).round() / scale)
    };
    println!("| {label} |{}", String::from_iter(figures.iter().map(cell)));
}
