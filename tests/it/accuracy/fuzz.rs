//! The decoders of grids take any bytes that carry the right checksums.

use std::fs;
use std::path::Path;

use promgrid::engine::Query;
use promgrid::grid::PinnedGrid;
use promgrid::model::{Accuracy, Millis, Summaries, SummaryKind};
use rand::prelude::*;
use serde_json::Value;

use super::fleet::{Fleet, send};
use super::steps;
use super::upkeep::files;
use crate::support::Fixture;

const QUERIES: [&str; 14] = [
    "sum by (job) (load)",
    "max(load)",
    "stddev(load)",
    "quantile by (job) (0.9, load)",
    "sum(rate(requests[5m]))",
    "sum(rate(requests[3599s]))",
    "histogram_quantile(0.9, sum by (le) (rate(latency_bucket[5m])))",
    "histogram_quantile(0.9, sum(rate(size[5m])))",
    "avg_over_time(load[1h]) + quantile_over_time(0.5, load[1h])",
    "increase(requests[1h])",
    "load + max_over_time(load[1h])",
    "stddev_over_time(load[1h])",
    "topk(2, sum by (pod) (increase(requests[90m])))",
    "count(count by (pod) (count_over_time(requests[90m])))",
];

/// Changes a few bytes of each sheet, as `docs/summaries.md` lays them out, and signs for them.
fn mutate(file: &Path, original: &[u8], random: &mut StdRng) {
    let length = u32::from_le_bytes(original[8..12].try_into().unwrap()) as usize;
    let mut directory: Value = serde_json::from_slice(&original[16..16 + length]).unwrap();
    let mut sheets = original[16 + length..].to_vec();
    for entry in directory["sheets"].as_array_mut().unwrap() {
        let [offset, length] =
            ["offset", "length"].map(|key| entry[key].as_u64().unwrap() as usize);
        let sheet = &mut sheets[offset..][..length];
        for _ in 0..random.random_range(1..4) {
            // Headers and lengths lie near the start.
            let within = *[length.min(64), length].choose(random).unwrap();
            let byte = &mut sheet[random.random_range(0..within)];
            *byte = *[0, 0x7f, 0xff, *byte ^ 1, random.random()].choose(random).unwrap();
        }
        entry["checksum"] = crc_fast::crc32_iso_hdlc(sheet).into();
    }
    let directory = directory.to_string().into_bytes();
    let header =
        [directory.len() as u32, crc_fast::crc32_iso_hdlc(&directory)].map(u32::to_le_bytes);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, [&original[..8], header.as_flattened(), &directory, &sheets].concat()).unwrap();
}

#[test]
fn no_bytes_in_a_sheet_make_a_query_panic_or_fail() {
    use SummaryKind::*;
    let pin = |metric: &str, label: &str, kinds| PinnedGrid {
        metric: metric.into(),
        labels: vec![label.into()],
        kinds,
    };
    let pinned = vec![
        pin("requests", "pod", vec![Hll, SpaceSaving]),
        pin("load", "job", vec![Kll, TDigest]),
    ];
    let mut fixture = Fixture::with(|options| options.grids = super::roomy(pinned));
    send(&fixture, &Fleet { seed: 1, pods: 2, length: Millis::hours(2), mishaps: 0.005 }.scrapes());
    fixture.engine.settle();
    fixture.engine.close().unwrap();
    let originals = files(fixture.engine.store().folder()).into_iter();
    let originals = Vec::from_iter(originals.map(|file| (fs::read(&file).unwrap(), file)));
    let vouchers = fixture.engine.store().folder().join("vouchers");
    let vouched = fs::read(&vouchers).unwrap();
    let (mut random, mut served) = (StdRng::seed_from_u64(1), 0);
    let rounds = 25 * super::scale();
    for _ in 0..rounds {
        fixture = fixture.restart_after(|_| {
            fs::write(&vouchers, &vouched).unwrap();
            originals.iter().for_each(|(bytes, file)| mutate(file, bytes, &mut random))
        });
        let kinds =
            [Summaries::Prefer, Summaries::Prefer, Summaries::Kind(Kll), Summaries::Kind(TDigest)];
        for text in QUERIES.sample(&mut random, 8).collect::<Vec<_>>() {
            let (accuracy, summaries) =
                (Some(Accuracy::BestEffort), *kinds.choose(&mut random).unwrap());
            let query = Query { accuracy, summaries, ..Query::range(text, steps(90, 120, 600)) };
            served += usize::from(
                fixture.query(&query).unwrap().accuracy.unwrap().achieved.summarised > 0.0,
            );
        }
    }
    assert!(served > rounds / 2, "only {served} queries got past the decoders");
}
