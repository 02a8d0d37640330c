//! Draws a benchmark as SVG: the time of a call on the left, the speed-up on the right.

use std::io;
use std::ops::Range;
use std::time::Duration;

use plotters::coord::Shift;
use plotters::element::DashedPathElement;
use plotters::prelude::*;

use crate::point::Point;

const FONT: &str = "sans-serif";
/// Okabe and Ito's colours, which stay apart for colour-blind readers.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];

type Drawn = Result<(), DrawingAreaErrorKind<io::Error>>;

/// The horizontal axis: where each point of the series lies, and what it is called.
struct Scale {
    name: &'static str,
    ticks: Vec<(i32, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stroke {
    Solid,
    Dashed,
}

struct Line {
    label: Option<String>,
    colour: RGBColor,
    stroke: Stroke,
    points: Vec<(i32, f64)>,
}

/// `points` come order by order, and within one order by rising size.
pub fn draw(title: &str, points: &[Point]) -> io::Result<String> {
    let over_sizes = points.iter().any(|point| point.size != points[0].size);
    let over_orders = points.iter().any(|point| point.order != points[0].order);
    let tick = |point: &Point| match (point.size, point.order) {
        (Some(size), _) if over_sizes => ((1000.0 * (size as f64).ln()) as i32, size.to_string()),
        (_, Some(order)) => (1000 * i32::from(order), order.to_string()),
        _ => (0, String::new()),
    };
    let groups: Vec<&[Point]> = points.chunk_by(|a, b| !over_sizes || a.order == b.order).collect();
    let name = if over_sizes { "n" } else { points[0].order.map_or("", |_| "order") };
    let scale = Scale { name, ticks: groups[0].iter().map(tick).collect() };

    let mut times = Vec::new();
    let mut speedups = Vec::new();
    for (group, &colour) in groups.iter().zip(COLOURS.iter().cycle()) {
        let line = |label, colour, stroke, value: fn(&Point) -> Option<f64>| {
            let points = group.iter().filter_map(|point| Some((tick(point).0, value(point)?)));
            Line { label, colour, stroke, points: points.collect() }
        };
        let order = group[0].order.filter(|_| over_sizes && over_orders);
        let order = order.map(|order| format!("order {order}"));
        let (fused, unfused, second_colour) = match order {
            Some(_) => (None, None, colour),
            None => (Some("fused".into()), Some("unfused".into()), COLOURS[1]),
        };
        times.push(line(order.clone().or(fused), colour, Stroke::Solid, |point| {
            Some(point.benchmark.fused.median.as_secs_f64())
        }));
        times.push(line(unfused, second_colour, Stroke::Dashed, |point| {
            Some(point.benchmark.unfused.as_ref()?.median.as_secs_f64())
        }));
        speedups.push(line(None, colour, Stroke::Solid, |point| point.benchmark.speedup()));
    }
    let mut svg = String::new();
    figure(&mut svg, title, &scale, &times, &speedups).map_err(io::Error::other)?;
    Ok(svg)
}

fn figure(svg: &mut String, title: &str, scale: &Scale, times: &[Line], ratios: &[Line]) -> Drawn {
    let root = SVGBackend::with_string(svg, (1000, 440)).into_drawing_area();
    root.fill(&WHITE)?;
    let (left, right) = root.margin(10, 0, 0, 0).titled(title, (FONT, 22))?.split_horizontally(500);
    let time = |seconds: &f64| format!("{:.0?}", Duration::from_secs_f64(*seconds));
    panel(&left, "time of one call (unfused is dashed)", scale, times, &time)?;
    panel(&right, "speed-up of fused over unfused", scale, ratios, &|ratio| format!("{ratio}x"))?;
    root.present()
}

fn panel(
    area: &DrawingArea<SVGBackend, Shift>,
    caption: &str,
    scale: &Scale,
    lines: &[Line],
    format: &dyn Fn(&f64) -> String,
) -> Drawn {
    let places: Vec<i32> = scale.ticks.iter().map(|tick| tick.0).collect();
    let first = places[0];
    let last = places[places.len() - 1];
    let margin = (last - first) / 15 + 1;
    let Some((range, levels)) = vertical_axis(lines) else { return Ok(()) };
    let mut chart = ChartBuilder::on(area)
        .caption(caption, (FONT, 17))
        .margin(15)
        .x_label_area_size(45)
        .y_label_area_size(60)
        .build_cartesian_2d(
            (first - margin..last + margin).with_key_points(places),
            range.with_key_points(levels.iter().map(|&level| height(level)).collect()),
        )?;
    let tick_at = |x: &i32| scale.ticks.iter().find(|tick| tick.0 == *x).map(|tick| tick.1.clone());
    let level_at = |y: &i32| levels.iter().find(|&&level| height(level) == *y).map(format);
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .bold_line_style(BLACK.mix(0.1))
        .label_style((FONT, 15))
        .x_desc(scale.name)
        .x_label_formatter(&|x| tick_at(x).unwrap_or_default())
        .y_label_formatter(&|y| level_at(y).unwrap_or_default())
        .draw()?;
    for line in lines {
        let points: Vec<_> = line.points.iter().map(|&(x, y)| (x, height(y))).collect();
        let stroke = line.colour.stroke_width(2);
        chart.draw_series(points.iter().map(|&at| Circle::new(at, 4, line.colour.filled())))?;
        let series = if line.stroke == Stroke::Dashed {
            chart.draw_series(DashedLineSeries::new(points, 6, 5, stroke))?
        } else {
            chart.draw_series(LineSeries::new(points, stroke))?
        };
        if let Some(label) = &line.label {
            // A solid line is one long dash.
            let dash = if line.stroke == Stroke::Dashed { 6 } else { 20 };
            let sample =
                move |(x, y)| DashedPathElement::new([(x, y), (x + 20, y)], dash, 5, stroke);
            series.label(label).legend(sample);
        }
    }
    if lines.iter().all(|line| line.label.is_none()) {
        return Ok(());
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperLeft)
        .label_font((FONT, 15))
        .background_style(WHITE.mix(0.8))
        .draw()
}

/// Where a value lies on a logarithmic axis.
fn height(value: f64) -> i32 {
    (1000.0 * value.max(1e-12).ln()).round() as i32
}

/// A range of heights that holds every point, and round values to mark in it.
fn vertical_axis(lines: &[Line]) -> Option<(Range<i32>, Vec<f64>)> {
    let heights = || lines.iter().flat_map(|line| &line.points).map(|point| height(point.1));
    let margin = height(2.0);
    let range = heights().min()? - margin..heights().max()? + margin;
    let leading: &[u8] = if range.end - range.start > height(1e3) { &[1] } else { &[1, 2, 5] };
    // Through text, so that each level prints as the round number that it is.
    let round =
        (-9..6).flat_map(|power| leading.iter().map(move |digit| format!("{digit}e{power}")));
    let levels =
        round.flat_map(|text| text.parse()).filter(|&level| range.contains(&height(level)));
    Some((range.clone(), levels.collect()))
}
