//! The executor, through the engine. Prometheus's own scripts run in `compat promqltest`.

mod frequency;
mod joins;
mod labels;
mod limits;
mod runs;
mod scale;

use promgrid::engine::Query;
use promgrid::model::{Millis, Steps};

use crate::support::{Fixture, Points, labels};

const INTERVAL: Millis = Millis::seconds(10);

/// The time of the sample with this index.
fn tick(index: usize) -> Millis {
    INTERVAL * index as i64
}

fn ticks(last: usize) -> Steps {
    Steps::between(tick(0), tick(last), INTERVAL)
}

/// Writes each series' values, one at each tick.
fn load(fixture: &Fixture, series: &[(&str, &[f64])]) {
    for (name, values) in series {
        fixture.write(name, values.iter().enumerate().map(|(index, &value)| (tick(index), value)));
    }
}

fn loaded(series: &[(&str, &[f64])]) -> Fixture {
    let fixture = Fixture::new();
    load(&fixture, series);
    fixture
}

/// The answer that has these values at these ticks.
fn expect(series: &[(&str, &[(usize, f64)])]) -> Points {
    let points =
        |points: &[(usize, f64)]| points.iter().map(|&(at, value)| (tick(at), value)).collect();
    series.iter().map(|(name, values)| (labels(name), points(values))).collect()
}

fn failure(fixture: &Fixture, query: &Query) -> String {
    fixture.query(query).err().unwrap_or_else(|| panic!("{} did not fail", query.text)).to_string()
}
