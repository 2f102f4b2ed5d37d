//! Inputs large enough to be split between threads, against the same statistics worked out here.

use std::collections::BTreeMap;

use promgrid::model::{Labels, STALE_MARKER};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{tick, ticks};
use crate::support::{Fixture, Points};

const STEPS: usize = 60;

/// Series that each live for a while, with small whole values, so that sums are exact and ties many.
struct Fleet {
    fixture: Fixture,
    series: Vec<(Labels, Vec<Option<f64>>)>,
}

impl Fleet {
    fn new() -> Self {
        let mut random = StdRng::seed_from_u64(7);
        let series = Vec::from_iter((0..3000).map(|index| {
            let [id, few, many] = [index, index % 3, index % 1400].map(|number| number.to_string());
            let labels =
                Labels::from([("__name__", "m"), ("id", &*id), ("few", &*few), ("many", &*many)]);
            let life = random.random_range(0..20)..random.random_range(20..2 * STEPS);
            let values = (0..STEPS)
                .map(|step| life.contains(&step).then(|| random.random_range(-200..200).into()));
            (labels, Vec::from_iter(values))
        }));
        let fixture = Fixture::new();
        fixture.write_all(series.iter().flat_map(|(labels, values)| {
            values
                .iter()
                .enumerate()
                .map(move |(step, value)| (labels, tick(step), value.unwrap_or(STALE_MARKER)))
        }));
        Self { fixture, series }
    }

    /// `reduce` gets a group's labels and its members at one step, by rising value and then labels.
    fn expect(
        &self,
        by: &str,
        reduce: impl Fn(&Labels, &[(f64, &Labels)]) -> Vec<(Labels, f64)>,
    ) -> Points {
        let mut points = Points::new();
        for step in 0..STEPS {
            let mut groups: BTreeMap<&str, Vec<_>> = BTreeMap::new();
            for (labels, values) in &self.series {
                groups
                    .entry(labels.get(by))
                    .or_default()
                    .extend(values[step].map(|value| (value, labels)));
            }
            for (group, mut members) in
                groups.into_iter().filter(|(_, members)| !members.is_empty())
            {
                members.sort_by(|a, b| a.partial_cmp(b).unwrap());
                for (labels, value) in reduce(&Labels::from([(by, group)]), &members) {
                    points.entry(labels).or_default().push((tick(step), value));
                }
            }
        }
        points
    }
}

#[test]
fn aggregations_do_not_depend_on_how_their_input_is_split() {
    let fleet = Fleet::new();
    let answer = |text: String| fleet.fixture.range(&text, ticks(STEPS - 1));
    for by in ["few", "many"] {
        let sums =
            fleet.expect(by, |group, all| vec![(group.clone(), all.iter().map(|m| m.0).sum())]);
        assert!(answer(format!("sum by ({by}) (m)")) == sums, "{by}");
        let least =
            fleet.expect(by, |_, all| all.iter().take(2).map(|m| (m.1.clone(), m.0)).collect());
        assert!(answer(format!("bottomk by ({by}) (2, m)")) == least, "{by}");
    }
    for quantile in [1.0 / 64.0, 0.5, 63.0 / 64.0] {
        let expected = fleet.expect("few", |group, all| {
            let rank = quantile * (all.len() - 1) as f64;
            let (lower, upper) = (all[rank.floor() as usize].0, all[rank.ceil() as usize].0);
            vec![(group.clone(), lower + (upper - lower) * rank.fract())]
        });
        assert!(answer(format!("quantile by (few) ({quantile}, m)")) == expected, "{quantile}");
    }
    let counts = fleet.expect("none", |_, all| {
        let runs = all.chunk_by(|a, b| a.0 == b.0);
        runs.map(|run| (Labels::from([("v", &*run[0].0.to_string())]), run.len() as f64)).collect()
    });
    assert!(answer(r#"count_values("v", m)"#.into()) == counts);
}
