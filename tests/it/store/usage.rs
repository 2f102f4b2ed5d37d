//! What series take, and cardinality under matchers.

use promgrid::model::{Cancel, Matcher, Millis, TimeRange};
use promgrid::store::{Store, Usage};

use super::harness::*;
use crate::support::Fixture;

fn usage(store: &Store, by: &str, selectors: &[Vec<Matcher>]) -> Vec<Usage> {
    store.usage(by, selectors, &Cancel::default()).unwrap()
}

/// Each row's value, series, active series and samples.
fn counts(rows: &[Usage]) -> Vec<(&str, u64, u64, u64)> {
    rows.iter().map(|row| (&*row.value, row.series, row.active_series, row.samples)).collect()
}

#[test]
fn usage_counts_each_series_once_and_gives_bytes_to_those_that_take_them() {
    let (rig, now) = (Rig::new(), Millis::now());
    rig.write(noise("ended{team=a}", yesterday(), 100));
    for ago in [3, 2, 1] {
        rig.store.flush().unwrap();
        let noisy = Vec::from_iter(noise("m{team=a}", now - Millis::hours(ago), 240));
        let flat = |series| {
            let times = noisy.iter().map(|((_, time), _)| *time).skip(140);
            times.map(move |time| float(series, time, 1.0))
        };
        rig.write(flat("m{team=b}").chain(flat("m")).chain(noisy.clone()));
    }
    let store = &rig.store;
    assert_eq!(counts(&usage(store, "__name__", &[])), [("m", 3, 3, 1320), ("ended", 1, 0, 100)]);
    store.flush().unwrap();
    let mut rows = usage(store, "team", &[]);
    rows[1..].sort_by_key(|row| row.value.clone());
    assert_eq!(counts(&rows), [("a", 2, 1, 820), ("", 1, 1, 300), ("b", 1, 1, 300)]);
    // Noise takes nearly eight bytes a sample, and a constant next to none.
    assert!(rows[0].bytes > 820 * 6 && rows[2].bytes < 300 * 4, "{rows:?}");

    let selectors = [vec![Matcher::equal("team", "b")], metric("ended"), metric("ended")];
    assert_eq!(counts(&usage(store, "team", &selectors)), [("a", 1, 0, 100), ("b", 1, 1, 300)]);
    store.delete(&[Matcher::equal("team", "a")], TimeRange::ALL).unwrap();
    assert_eq!(counts(&usage(store, "__name__", &[])), [("m", 2, 2, 600)]);
}

#[test]
fn usage_adds_up_to_the_folder_with_its_wal_blocks_and_grids() {
    let (fixture, now) = (Fixture::new(), Millis::now());
    let store = fixture.engine.store();
    let check = |state| {
        store.wait_until_idle();
        fixture.engine.settle();
        let sizes = all_files(store.folder()).into_iter().filter_map(|file| file.metadata().ok());
        let folder = sizes.map(|file| file.len()).sum::<u64>() as f64;
        for by in ["__name__", "pod", "unknown"] {
            let total = usage(store, by, &[]).iter().map(|row| row.bytes).sum::<u64>() as f64;
            assert!((total / folder - 1.0).abs() < 0.05, "{state}, by {by}: {total} of {folder}");
        }
    };
    for id in 0..40 {
        let samples = (1..500).map(|ago| (now - Millis::seconds(15 * ago), (ago * id % 97) as f64));
        fixture.write(&format!("m{}{{pod={}{}}}", id % 3, id / 3, "x".repeat(300)), samples);
    }
    check("in the WAL");
    assert!(!fixture.engine.list_grids().is_empty());
    store.flush().unwrap();
    check("in blocks");
    fixture.write("late", [(now, 1.0)]);
    check("with a WAL that is all index");
}

#[test]
fn restricted_cardinality_is_that_of_a_store_with_no_other_series() {
    let (shared, alone) = (Rig::new(), Rig::new());
    for id in 0..9 {
        let own =
            Vec::from_iter(noise(&format!("m{}{{team=a, id={id}}}", id % 2), yesterday(), 300));
        shared.write(own.iter().cloned().chain(noise(
            &format!("m{id}{{team=b, own={id}}}"),
            Millis(0),
            900,
        )));
        alone.write(own);
    }
    let selectors = [vec![Matcher::equal("team", "a")], vec![Matcher::equal("id", "3")]];
    let restricted = shared.store.cardinality_of(&selectors, 100);
    assert_eq!(format!("{restricted:?}"), format!("{:?}", alone.store.cardinality(100)));
    assert_eq!(restricted.series_by_metric, [("m0".into(), 5), ("m1".into(), 4)]);
}
