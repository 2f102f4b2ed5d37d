//! `load_with_nhcb`: classic histograms are also loaded as native ones with custom buckets.

use std::collections::BTreeMap;

use promgrid::kernel::histogram::parse_bound;
use promgrid::model::histogram::CUSTOM_SCHEMA;
use promgrid::model::{Histogram, Labels, METRIC_NAME, Millis};

use super::script::{Load, Sample};
use super::series::{Point, buckets};

#[derive(Default)]
struct Parts {
    /// Bounds with their cumulative counts.
    buckets: Vec<(f64, f64)>,
    count: Option<f64>,
    sum: f64,
}

pub fn add_native(load: &mut Load) {
    let mut families: BTreeMap<(Labels, Millis), Parts> = BTreeMap::new();
    for (labels, samples) in &*load {
        let bound = parse_bound(labels.get("le")).filter(|bound| !bound.is_nan());
        let (name, part) = match labels.metric().rsplit_once('_') {
            Some(split @ (_, "sum" | "count")) => split,
            Some(split @ (_, "bucket")) if bound.is_some() => split,
            _ => continue,
        };
        let family: Labels = labels.iter().chain([("le", ""), (METRIC_NAME, name)]).collect();
        for sample in samples {
            let Point::Float(value) = sample.point else { continue };
            let parts = families.entry((family.clone(), sample.time)).or_default();
            match (part, bound) {
                ("bucket", Some(bound)) => parts.buckets.push((bound, value)),
                ("count", _) => parts.count = Some(value),
                _ => parts.sum = value,
            }
        }
    }
    for ((labels, time), parts) in families {
        let point = Point::Histogram { value: parts.into_histogram(), has_hint: false };
        load.entry(labels).or_default().push(Sample { time, start: Millis::ZERO, point });
    }
}

impl Parts {
    fn into_histogram(mut self) -> Histogram {
        self.buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.buckets.dedup_by_key(|(bound, _)| *bound);
        let count = self.count.or(self.buckets.last().map(|last| last.1)).unwrap_or(0.0);
        let (bounds, mut counts): (Vec<_>, Vec<_>) =
            self.buckets.into_iter().filter(|(bound, _)| *bound != f64::INFINITY).unzip();
        counts.push(count);
        for index in (1..counts.len()).rev() {
            counts[index] -= counts[index - 1];
        }
        let mut histogram = Histogram {
            schema: CUSTOM_SCHEMA,
            count,
            sum: self.sum,
            positive: buckets(0, &counts),
            custom_bounds: Some(bounds.into()),
            ..Histogram::default()
        };
        histogram.compact();
        histogram
    }
}
