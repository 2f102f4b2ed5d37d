//! The simulated fleet and cluster. The benchmark sends them to each server in another way, so that
//! must not matter.

use std::collections::{BTreeMap, BTreeSet};

use promgrid::cli::demo::Sender;
use promgrid::cli::demo::cluster::Cluster;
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

/// A time and a value's bits.
type Sample = (i64, u64);
/// As `prost` reads them.
type Received = BTreeMap<Labels, Vec<Sample>>;

fn received(fleet: Fleet, senders: usize, batch: i64) -> Received {
    let ends = (1..=SCRAPES / batch).map(|round| fleet.start + fleet.interval * (round * batch));
    receive_all(fleet.senders(senders), &Vec::from_iter(ends))
}

fn receive_all(senders: Vec<Sender>, ends: &[Millis]) -> Received {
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
    for mut sender in senders {
        for &end in ends {
            sender.send_until(end, &mut receive).unwrap();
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

#[test]
fn the_cluster_has_the_traits_of_a_real_one() {
    let cluster = Cluster::new(2, Millis::days(20_000));
    let [middle, end] = [7, 20].map(|minutes| cluster.start + Millis::minutes(minutes));
    let series = receive_all(cluster.senders(1), &[end]);
    assert!(series == receive_all(cluster.senders(3), &[middle, end]));

    for (labels, samples) in &series {
        assert!(samples.is_sorted_by(|a, b| a.0 < b.0), "{labels} is declared twice");
        assert!(!labels.to_string().contains('$'), "{labels} has an unknown variable");
    }
    let share = |has: &dyn Fn(&Labels, &[Sample]) -> bool| {
        series.iter().filter(|(labels, own)| has(labels, own)).count() as f64 / series.len() as f64
    };
    let constant = share(&|_, samples| samples.iter().all(|(_, bits)| *bits == samples[0].1));
    assert!((0.6..0.75).contains(&constant), "{constant} of the series never change");
    let is_unsteady = |pair: &[Sample]| (pair[1].0 - pair[0].0 - 30_000).abs() > 1000;
    assert!(share(&|_, samples| samples.windows(2).any(is_unsteady)) > 0.1);
    assert!(share(&|labels, _| labels.iter().any(|(_, value)| value.len() > 100)) > 0.1);
    assert!(share(&|labels, _| (10..=14).contains(&labels.iter().count())) > 0.5);
    assert!(share(&|_, own| own.iter().any(|it| is_stale_marker(f64::from_bits(it.1)))) > 0.0);
    assert!(BTreeSet::from_iter(series.keys().map(Labels::metric)).len() > 550);
}
