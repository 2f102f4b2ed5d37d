//! The step at which a query is recorded, and what Grafana will ask at the same panel's other zooms.

use super::Form;
use crate::model::{Millis, Steps};

/// Grafana's steps in minutes, for ranges from some hours to a month.
const OTHER_STEPS: [i64; 7] = [1, 2, 5, 10, 15, 20, 30];
/// The scrape intervals, in seconds, that a datasource is taken to be set to.
const SCRAPE_INTERVALS: [i64; 6] = [5, 10, 15, 20, 30, 60];
/// Grafana shifts its steps by the UTC offset. A grid may be this many times finer to meet them.
const MOST_STEPS_BETWEEN: i64 = 12;

/// The longest step whose multiples hold all of these, unless that is far shorter than theirs.
pub(super) fn recorded_step(steps: Steps) -> Option<Millis> {
    let (mut step, mut rest) = (steps.interval.0, steps.start.0.rem_euclid(steps.interval.0));
    while rest != 0 {
        (step, rest) = (rest, step % rest);
    }
    let is_near = Millis(step) * MOST_STEPS_BETWEEN >= steps.interval;
    Some(Millis(step)).filter(|&step| steps.count > 1 && is_near && step >= Millis::seconds(1))
}

/// `$__rate_interval`.
fn rate_window(step: Millis, scrape: Millis) -> Millis {
    (step + scrape).max(scrape * 4)
}

/// The forms and steps of a panel that has this form at this step. A window that could be
/// `$__rate_interval` is taken to be.
pub(super) fn other_zooms(form: &Form, step: Millis) -> Vec<(Form, Millis)> {
    let windows = form.windows();
    let mut scrapes = SCRAPE_INTERVALS.into_iter().map(Millis::seconds);
    let scrape = scrapes.find(|&scrape| windows.contains(&rate_window(step, scrape)));
    // Unless a panel says otherwise, its shortest step is the scrape interval.
    let shortest = scrape.map_or(vec![Millis::seconds(15)], |own| vec![own, Millis::seconds(30)]);
    let mut steps = [shortest, OTHER_STEPS.map(Millis::minutes).into()].concat();
    steps.retain(|&other| other != step && scrape.is_none_or(|scrape| other >= scrape));
    steps.dedup();
    let zoomed = |other| match scrape {
        Some(own) => (form.with_window(rate_window(step, own), rate_window(other, own)), other),
        None => (form.clone(), other),
    };
    steps.into_iter().map(zoomed).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_that_a_utc_offset_has_shifted_are_recorded_at_their_common_divisor() {
        let step = |start, interval| recorded_step(Steps { start, interval, count: 9 });
        assert_eq!(step(Millis::hours(6), Millis::hours(2)), Some(Millis::hours(2)));
        assert_eq!(step(Millis::minutes(-330), Millis::hours(2)), Some(Millis::minutes(30)));
        assert_eq!(step(Millis(60_001), Millis::minutes(1)), None);
    }
}
