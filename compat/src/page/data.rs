//! The series that the scenes need besides the demo's fleet.

use promgrid::ingest::{Encoder, Points, Version};
use promgrid::model::histogram::Bucket;
use promgrid::model::{Histogram, HistogramSample, Labels, Millis};

/// It would show as text only if it were escaped, and would set `window.owned` if it ran.
pub const HOSTILE: &str = r#"<script>owned=1</script><img src=x onerror="owned=1">"#;
/// More than the page fetches at once.
pub const WIDE_METRICS: usize = 6000;
/// More than a profile examines.
pub const WIDE_VALUES: usize = 10_050;
pub const SHARDS: usize = 1500;
pub const SLOW_SHARD: &str = "1490";

/// The last quarter of an hour, as one request.
pub fn oddities(now: Millis) -> Vec<u8> {
    let mut encoder = Encoder::new(Version::V1);
    let time = |scrape: i32| now - Millis::seconds(15) * i64::from(59 - scrape);
    let mut floats = |labels: &[(&str, &str)], scrapes: i32, value: &dyn Fn(f64) -> f64| {
        let samples = (60 - scrapes..60).map(|scrape| (time(scrape), value(scrape.into())));
        encoder.floats(&labels.iter().copied().collect(), samples);
    };
    floats(&[("__name__", "hostile"), ("text", HOSTILE)], 60, &|_| 1.0);
    floats(&[("__name__", HOSTILE), (HOSTILE, "name")], 60, &|_| 1.0);
    floats(&[("__name__", "rpc.server.calls"), ("service.name", "front.door")], 60, &|_| 1.0);
    floats(&[("__name__", "stored_bytes")], 60, &|_| 2.609e9);
    floats(&[("__name__", "sent_bytes_total")], 60, &|scrape| 2.609e9 + scrape);
    floats(&[("__name__", "traced"), ("path", &"0123456789".repeat(60))], 60, &|own| own / 7.0);
    for rung in 1..=20 {
        floats(&[("__name__", "ladder"), ("rung", &rung.to_string())], 60, &|_| rung.into());
    }
    for shard in (0..SHARDS).map(|shard| format!("{shard:04}")) {
        let scale = if shard == SLOW_SHARD { 100.0 } else { 1.0 };
        let labels = [("__name__", "shard_latency_seconds"), ("shard", &shard)];
        floats(&labels, 4, &|scrape| scale * (1.0 + scrape % 4.0));
    }
    for index in 0..WIDE_METRICS {
        floats(&[("__name__", &format!("wide_metric_{index:04}"))], 1, &|_| 1.0);
    }
    for index in 0..WIDE_VALUES {
        floats(&[("__name__", "wide"), ("id", &format!("id-{index:05}"))], 1, &|_| 1.0);
    }
    for (job, bucket) in [("a", -3), ("b", -3), ("c", -3), ("slow", 1), ("z", -3)] {
        let sample = |scrape| HistogramSample {
            time: time(scrape),
            start: Millis::ZERO,
            value: latencies(bucket, f64::from(scrape + 1)),
        };
        let points = Points { histograms: (0..60).map(sample).collect(), ..Points::default() };
        encoder.series(&Labels::from([("__name__", "call_seconds"), ("job", job)]), &points, None);
    }
    encoder.finish().body
}

/// Each scrape adds ten observations, around the bucket that ends at two to the power `middle`.
fn latencies(middle: i32, scrapes: f64) -> Histogram {
    let bucket = |(offset, count)| Bucket { index: middle + offset, count: count * scrapes };
    Histogram {
        count: 10.0 * scrapes,
        sum: 8.0 * scrapes * 2f64.powi(middle),
        positive: [(-1, 2.0), (0, 6.0), (1, 2.0)].map(bucket).to_vec(),
        ..Histogram::default()
    }
}
