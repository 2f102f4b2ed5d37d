//! The long windows that a rule carries from round to round give what a fresh query gives.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use promgrid::engine::Query;
use promgrid::model::{Matcher, Millis, STALE_MARKER, Steps, Summaries, TimeRange};
use promgrid::store::HostClock;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{Fixture, points};

const QUERIES: [&str; 6] = [
    "rate(m[8h])",
    "sum(increase(m{id='0'}[8h])) / sum(increase(m[8h] offset 20m))",
    "avg_over_time(m[8h]) + count_over_time(m[8h])",
    "sum_over_time(m[7h])",
    "min_over_time(m[8h])",
    "max_over_time(m[8h])",
];
const START: Millis = Millis::days(20_000);

#[test]
fn carried_windows_follow_resets_churn_late_writes_and_deletions() {
    let (fixture, mut random) = (Fixture::new(), StdRng::seed_from_u64(30));
    // Counters that fall now and then: for all the time, ending early, starting late, and one NaN.
    for (id, hours) in [(0, 0..20), (1, 0..5), (2, 9..20), (3, 0..20)] {
        let [first, last] = [hours.start, hours.end].map(|hour| START + Millis::hours(hour));
        let mut total = 0.0;
        let samples = Steps::between(first + Millis(id * 7001), last, Millis::minutes(2)).times();
        let samples = Vec::from_iter(samples.enumerate().map(|(index, time)| {
            total = if random.random_bool(0.03) { 0.0 } else { total } + random.random::<f64>();
            match (id, index) {
                (3, 100) => (time, f64::NAN),
                _ if random.random_bool(0.02) => (time, STALE_MARKER),
                _ => (time, total),
            }
        }));
        fixture.write(&format!("m{{id=\"{id}\"}}"), samples);
    }
    let carried = QUERIES.map(|_| Arc::default());
    let (mut read, mut read_afresh) = (0, 0);
    for round in 0..60 {
        let time = START + Millis::hours(7) + Millis::minutes(7) * round;
        let earlier = time - Millis::hours(3) + Millis(round);
        match round {
            10 => fixture.write(r#"m{id="0"}"#, [(earlier, 500.0)]),
            20 => fixture.write(r#"m{id="new"}"#, [(earlier, 1.0), (earlier + Millis(9), 2.0)]),
            30 => {
                let range = TimeRange::window(earlier, Millis::minutes(30));
                fixture.engine.store().delete(&[Matcher::equal("id", "0")], range).unwrap();
            }
            40 => fixture.engine.store().flush().unwrap(),
            _ => {}
        }
        for (text, carried) in QUERIES.iter().zip(&carried) {
            let query = Query::instant(text, time);
            let got = fixture.query(&Query { carried: Some(Arc::clone(carried)), ..query.clone() });
            let expected = fixture.query(&Query { summaries: Summaries::Off, ..query });
            let (got, expected) = (got.unwrap(), expected.unwrap());
            (read, read_afresh) = (read + got.samples_read, read_afresh + expected.samples_read);
            let (got, expected) = (points(&got), points(&expected));
            assert!(!expected.is_empty() && got.keys().eq(expected.keys()), "{text} in {round}");
            for (got, expected) in got.values().zip(expected.values()) {
                let (got, expected) = (got[0].1, expected[0].1);
                let is_near = (got - expected).abs() <= 1e-12 * expected.abs();
                let are_nan = got.is_nan() && expected.is_nan();
                assert!(is_near || are_nan, "{text} in round {round}: {got}, not {expected}");
            }
        }
    }
    assert!(read * 4 < read_afresh * 3, "{read} samples were read, and {read_afresh} afresh");
}

/// A host that has been running for so many hours since [`START`].
#[derive(Debug, Default)]
struct Hours(AtomicU32);

impl HostClock for Hours {
    fn wall(&self) -> Millis {
        START + Millis::hours(self.0.load(Relaxed).into())
    }

    fn monotonic(&self) -> Duration {
        Duration::from_secs(3600) * self.0.load(Relaxed)
    }
}

#[test]
fn samples_that_retention_takes_leave_a_carried_window() {
    let clock = Arc::new(Hours(9.into()));
    let fixture = Fixture::with(|options| {
        options.store.retention_time = Some(Millis::hours(10));
        options.store.clock = clock.clone();
    });
    let write = |minutes: RangeInclusive<i64>| {
        fixture.write("m", minutes.map(|minute| (START + Millis::minutes(minute), 1.0)));
        fixture.engine.store().clean_tombstones().unwrap();
    };
    let query = Query::instant("count_over_time(m[1d])", START + Millis::hours(8));
    let query = Query { carried: Some(Arc::default()), ..query };
    let count = || points(&fixture.query(&query).unwrap()).into_values().next().unwrap()[0].1;
    write(0..=9 * 60);
    assert_eq!(count(), 481.0);
    clock.0.store(15, Relaxed);
    write(9 * 60..=15 * 60);
    // The minutes from the fifth hour to the eighth, with both ends.
    assert_eq!(count(), 181.0);
}
