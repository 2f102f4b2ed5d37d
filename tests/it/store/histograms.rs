//! Long series of native histograms, in the head and in blocks.

use promgrid::model::histogram::Bucket;
use promgrid::model::{Histogram, Millis, TimeRange};
use promgrid::store::{Refusal, StoreOptions};

use super::harness::*;
use crate::support::labels;

/// Up to 40 buckets, which appear one by one and then gain up to three at each scrape.
fn scrapes(series: &str, start: Millis, count: i64) -> Vec<Sample> {
    let mut positive = Vec::<Bucket>::new();
    let scrape = |scrape: i64| {
        if scrape % 3 == 0 && positive.len() < 40 {
            positive.insert(0, Bucket { index: -scrape as i32 / 2, count: 1e6 });
        }
        for (bucket, at) in positive.iter_mut().zip(0..) {
            let random = (scrape * 40 + at).pow(2).wrapping_mul(0x2545_f491_4f6c_dd1d) >> 40;
            bucket.count += (random & 3) as f64;
        }
        let count = positive.iter().map(|bucket| bucket.count).sum();
        let (positive, sum) = (positive.clone(), count / 7.0);
        let value = Histogram { count, sum, positive, integer: true, ..Histogram::default() };
        ((labels(series), start + Millis::seconds(30 * scrape)), (start, Value::Histogram(value)))
    };
    (0..count).map(scrape).collect()
}

#[test]
fn pages_of_histograms_are_small_and_give_any_range_back_wherever_they_lie() {
    let (mut rig, start) = (Rig::new(), yesterday());
    let samples = scrapes("h", start, 600);
    let (late, punctual): (Vec<_>, Vec<_>) =
        samples.iter().cloned().partition(|((_, time), _)| (*time - start).0 % 2_910_000 == 0);
    rig.write(punctual);
    rig.write(late);
    // Two bits for each bucket are ten bytes, and the sum takes up to eight.
    for (place, most_bytes) in [("head", 45), ("replayed", 45), ("block", 25)] {
        match place {
            "replayed" => rig = rig.restart(),
            "block" => rig.store.flush().unwrap(),
            _ => {}
        }
        assert!(rig.store.bytes() < 600 * most_bytes, "{place}: {}", rig.store.bytes());
        for wanted in [0..600, 31..34, 64..65, 250..270, 599..600].map(|range| &samples[range]) {
            let range = TimeRange::new(wanted[0].0.1, wanted[wanted.len() - 1].0.1);
            assert_same(&read(&rig.store, &[], range).unwrap(), &wanted.iter().cloned().collect());
        }
        assert_eq!(rig.write(samples.clone()).duplicates, 600, "{place}");
        let rival = rig.write([(samples[40].0.clone(), samples[41].1.clone())]);
        assert_eq!(rival.refused[Refusal::Conflict as usize] + rival.superseded, 1, "{place}");
    }
}

#[test]
fn a_head_of_histograms_holds_dozens_of_scrapes_unless_memory_is_short() {
    for (max_active_series, is_flushed) in [(None, false), (Some(30), true)] {
        let rig = Rig::with(StoreOptions { head_bytes: 1000, max_active_series, ..hasty() });
        for id in 0..10 {
            rig.write(scrapes(&format!("h{{id={id}}}"), yesterday(), 170).split_off(130));
        }
        rig.store.wait_until_idle();
        assert_eq!(!files(rig.folder.path(), "block").is_empty(), is_flushed);
    }
}
