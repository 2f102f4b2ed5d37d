//! The benchmark compares servers that are sent the fleet in different ways, so that must not matter.

use std::collections::BTreeMap;

use promgrid::cli::demo::fleet::{Fleet, SERVICE_SERIES, Troubles, service};
use promgrid::ingest::messages::v1::Request;
use promgrid::model::{Labels, Millis, is_stale_marker};
use prost::Message;

const SCRAPES: i64 = 40;

fn fleet(seed: u64, troubles: Troubles) -> Fleet {
    let (start, interval) = (Millis::days(20_000), Millis::seconds(15));
    Fleet { seed, targets: 3, blueprint: service, start, interval, phases: 3, troubles }
}

fn text(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).unwrap()
}

/// Each series' times and value bits, as `prost` reads them.
fn received(fleet: Fleet, senders: usize, batch: i64) -> BTreeMap<Labels, Vec<(i64, u64)>> {
    let mut series = BTreeMap::<_, Vec<_>>::new();
    let mut receive = |body: &[u8]| {
        let message = snap::raw::Decoder::new().decompress_vec(body)?;
        for sent in Request::decode(&*message)?.timeseries {
            let labels =
                sent.labels.iter().map(|label| (text(&label.name), text(&label.value))).collect();
            let samples = sent.samples.iter().map(|own| (own.timestamp, own.value.to_bits()));
            series.entry(labels).or_default().extend(samples);
        }
        Ok(())
    };
    for mut sender in fleet.senders(senders) {
        for round in 1..=SCRAPES / batch {
            sender
                .send_until(fleet.start + fleet.interval * (round * batch), &mut receive)
                .unwrap();
        }
    }
    series
}

#[test]
fn a_calm_fleet_has_every_scrape_and_its_counters_never_fall() {
    let series = received(fleet(1, Troubles::default()), 1, SCRAPES);
    assert_eq!(series.len(), 3 * SERVICE_SERIES);
    for (labels, samples) in series {
        assert_eq!(samples.len() as i64, SCRAPES, "{labels}");
        assert!(samples.windows(2).all(|pair| pair[1].0 - pair[0].0 == 15_000), "{labels}");
        let is_counter =
            ["_total", "_bucket", "_sum"].iter().any(|end| labels.metric().ends_with(end));
        let values = samples.iter().map(|(_, bits)| f64::from_bits(*bits));
        assert!(!is_counter || values.is_sorted(), "{labels}");
    }
}

#[test]
fn samples_depend_on_the_seed_and_not_on_senders_or_batches() {
    let troubles = Troubles { replaced: 0.05, restarted: 0.05, missed: 0.05, late: 0.3 };
    let whole = received(fleet(1, troubles), 1, SCRAPES);
    assert!(whole.values().flatten().any(|(_, bits)| is_stale_marker(f64::from_bits(*bits))));
    assert!(whole == received(fleet(1, troubles), 2, 1));
    assert!(whole != received(fleet(2, troubles), 1, SCRAPES));
}
