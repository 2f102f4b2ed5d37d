//! A line of bars for each series, each on its own scale, with its least, greatest and last value.

use std::io::{self, Write};

use terminal_size::{Width, terminal_size};

use super::{columns, local_time, series_name};
use crate::cli::client::{Data, Point, Series};
use crate::model::{Millis, TimeRange, float_text};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const USUAL_WIDTH: usize = 100;
/// Where names leave less room, each gets a line of its own.
const FEWEST_BARS: usize = 40;
const MOST_BARS: usize = 80;

pub fn write(out: &mut impl Write, data: &Data) -> io::Result<()> {
    let times = data.series.iter().flat_map(|series| &series.points).map(|(time, _)| *time);
    let range = times.map(TimeRange::at).fold(TimeRange::EMPTY, TimeRange::hull);
    let mut rows = vec![["", "min", "max", "last"].map(String::from).to_vec()];
    rows.extend(data.series.iter().map(|series| {
        [series_name(&series.labels)].into_iter().chain(figures(series)).collect::<Vec<_>>()
    }));

    let width = terminal_size().map_or(USUAL_WIDTH, |(Width(width), _)| width.into());
    let room = |widths: &[usize]| {
        width.saturating_sub(widths.iter().map(|own| own + columns::GAP.len()).sum())
    };
    let widths = columns::widths(&rows);
    let are_names_long =
        room(&widths) < FEWEST_BARS || rows.iter().any(|row| row[0].chars().count() > widths[0]);
    // With more bars than points, there would be gaps where no value is missing.
    let points = data.series.iter().map(|series| series.points.len()).max().unwrap_or(1);
    let count = room(&widths[usize::from(are_names_long)..]).min(MOST_BARS).min(points).max(1);

    let courses = data.series.iter().map(|series| bars(series, range, count));
    let mut names = Vec::new();
    for (row, course) in rows.iter_mut().zip([String::new()].into_iter().chain(courses)) {
        row.insert(1, course);
        names.push(are_names_long.then(|| row.remove(0)).filter(|name| !name.is_empty()));
    }
    for (name, line) in names.iter().zip(columns::lines(&rows)) {
        name.iter().chain([&line]).try_for_each(|text| writeln!(out, "{text}"))?;
    }
    writeln!(out, "\nFrom {} to {}.", local_time(range.first), local_time(range.last))?;
    let is_histogram = |(_, point): &(Millis, Point)| matches!(point, Point::Histogram(_));
    if data.series.iter().any(|series| series.points.iter().any(is_histogram)) {
        writeln!(out, "A histogram is drawn by its count.")?;
    }
    Ok(())
}

/// Those that can be drawn.
fn values(series: &Series) -> impl Iterator<Item = (Millis, f64)> + Clone {
    let each = series.points.iter().filter_map(|(time, point)| match point {
        Point::Float(value) => Some((*time, *value)),
        Point::Histogram(histogram) => Some((*time, histogram.count.0)),
        Point::Text(_) => None,
    });
    each.filter(|(_, value)| value.is_finite())
}

/// NaN if there is no value.
fn extremes(series: &Series) -> (f64, f64) {
    let widen = |(least, most): (f64, f64), (_, value)| (least.min(value), most.max(value));
    values(series).fold((f64::NAN, f64::NAN), widen)
}

/// With enough digits to see the series move.
fn figures(series: &Series) -> [String; 3] {
    let (least, most) = extremes(series);
    let last = values(series).last().map_or(f64::NAN, |(_, value)| value);
    let shared = (least.abs().max(most.abs()) / (most - least)).log10().ceil();
    let decimals = if shared.is_finite() { (shared + 2.0).clamp(3.0, 14.0) as usize } else { 3 };
    [least, most, last].map(|value| match value.abs() {
        1e3..1e15 if decimals as f64 <= value.abs().log10() => format!("{value:.0}"),
        _ => float_text(format!("{value:.decimals$e}").parse().unwrap_or(value)),
    })
}

/// Each shows the greatest value of its time, so that no spike is lost.
fn bars(series: &Series, range: TimeRange, count: usize) -> String {
    let (least, most) = extremes(series);
    let length = (range.last - range.first).as_seconds();
    let mut peaks = vec![f64::NAN; count];
    for (time, value) in values(series) {
        let share = (time - range.first).as_seconds() / length;
        let peak = &mut peaks[((share * count as f64) as usize).min(count - 1)];
        *peak = peak.max(value);
    }
    let bar = |peak: f64| {
        let level = (peak - least) / (most - least) * (BARS.len() - 1) as f64;
        if peak.is_nan() { ' ' } else { BARS[(level.round() as usize).min(BARS.len() - 1)] }
    };
    peaks.into_iter().map(bar).collect()
}
