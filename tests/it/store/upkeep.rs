//! Compaction and retention.

use promgrid::model::{MatchOp, Matcher, Millis, TimeRange};
use promgrid::store::StoreOptions;

use super::harness::*;

fn blocks(rig: &Rig) -> usize {
    rig.store.wait_until_idle();
    files(rig.folder.path(), "block").len()
}

#[test]
fn a_selection_outlives_the_flush_compaction_and_deletion_of_what_it_reads() {
    let rig = Rig::new();
    let hour = |hour| noise("m", yesterday() + Millis::hours(hour), 100);
    rig.write(hour(0));
    rig.store.flush().unwrap();
    rig.write(hour(1));
    let selection = rig.store.select(&metric("m"), TimeRange::ALL).unwrap();
    for later in 2..5 {
        rig.store.flush().unwrap();
        rig.write(hour(later).chain(noise("other", yesterday() + Millis::hours(later), 1)));
    }
    assert_eq!(blocks(&rig), 1, "four blocks of a size are merged");
    rig.store.delete(&[], TimeRange::ALL).unwrap();
    rig.store.clean_tombstones().unwrap();
    assert_eq!((blocks(&rig), rig.store.bytes()), (0, 0));
    assert_same(
        &read_selection(&selection, TimeRange::ALL).unwrap(),
        &hour(0).chain(hour(1)).collect(),
    );
}

#[test]
fn old_days_become_one_smaller_block() {
    let start = (yesterday() - Millis::days(100)).floor(Millis::days(16));
    // Mostly small steps and a few large ones, which fixed widths serve badly.
    let step = |index: i64| {
        1i64 << (index.wrapping_mul(0x2545_f491_4f6c_dd1d) >> 40).trailing_zeros().min(9)
    };
    let mut total = 0;
    let samples = Contents::from_iter((0..2 * 5760).map(|index| {
        total += step(index);
        float("m", start + Millis::seconds(15 * index), total as f64)
    }));
    let rig = Rig::new();
    rig.write(samples.clone());
    rig.store.close().unwrap();
    let fast = rig.store.bytes();
    assert_eq!(files(rig.folder.path(), "block").len(), 2, "a flush cuts at midnight");
    let rig = rig.restart();
    assert_eq!(blocks(&rig), 1);
    assert!(rig.store.bytes() < fast * 3 / 4, "{} of {fast}", rig.store.bytes());
    assert_same(&rig.contents(), &samples);
}

#[test]
fn no_merge_joins_blocks_of_sixteen_days() {
    let (rig, start) = (Rig::new(), (yesterday() - Millis::days(200)).floor(Millis::days(16)));
    let days = (0..6).flat_map(|window| [16 * window, 16 * window + 9]);
    let samples =
        Contents::from_iter(days.flat_map(|day| noise("m", start + Millis::days(day), 200)));
    rig.write(samples.clone());
    rig.store.flush().unwrap();
    assert_eq!(blocks(&rig), 6);
    assert_same(&rig.contents(), &samples);
}

#[test]
fn old_buckets_take_a_fraction_of_the_bytes_and_can_be_read_in_any_selection() {
    let (rig, start) = (Rig::new(), yesterday() - Millis::days(3));
    let samples = Contents::from_iter(buckets(start, 3000));
    rig.write(samples.clone());
    rig.store.flush().unwrap();
    assert_eq!(blocks(&rig), 1);
    // By itself, each would take the ten bits by which the first bucket's steps vary.
    assert!(rig.store.bytes() * 8 < samples.len() as u64 * 4, "{}", rig.store.bytes());
    let deleted = TimeRange::new(start + Millis::hours(2), start + Millis::hours(3));
    rig.store.delete(&[Matcher::equal("le", "64")], deleted).unwrap();
    let late = TimeRange::new(start + Millis::hours(9), Millis::MAX);
    for (pattern, range) in
        [".+", "4", ".*[26]"].into_iter().flat_map(|le| [(le, TimeRange::ALL), (le, late)])
    {
        let matcher = Matcher::new("le", MatchOp::Regex, pattern).unwrap();
        let mut expected = samples.clone();
        expected.retain(|(series, time), _| {
            let is_deleted = series.get("le") == "64" && deleted.contains(*time);
            matcher.matches(series.get("le")) && range.contains(*time) && !is_deleted
        });
        assert_same(&read(&rig.store, &[matcher], range).unwrap(), &expected);
    }
}

#[test]
fn a_backfill_is_flushed_as_it_goes() {
    let rig = Rig::with(StoreOptions { head_bytes: 10_000, ..hasty() });
    for id in 0..30 {
        rig.write(noise(&format!("m{{id=\"{id}\"}}"), Millis::days(id), 300));
        rig.store.wait_until_idle();
        assert!(rig.store.cardinality(1).series <= 10);
    }
    assert_eq!(rig.contents().len(), 30 * 300);
}

#[test]
fn series_that_come_during_a_merge_or_a_flush_stay_active_and_keep_their_samples() {
    const REQUESTS: usize = 40;
    let (rig, now) = (Rig::new(), Millis::now());
    // Requests of both sizes, since only a large one leaves its merge to the background.
    let request = |number: usize, time| {
        let ids = 0..if number.is_multiple_of(3) { 7 } else { 600 };
        ids.map(move |id| float(&format!("m{{id=\"{number}-{id}\"}}"), time, id as f64))
    };
    let round = |time| (0..REQUESTS).flat_map(move |number| request(number, time));
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for number in 0..REQUESTS {
                rig.write(request(number, now));
            }
        });
        while !writer.is_finished() {
            rig.store.flush().unwrap();
        }
    });
    assert_eq!(rig.store.cardinality(1).series, round(now).count() as u64);
    let (earlier, retried) = (round(now - Millis(1)), round(now));
    assert_eq!(rig.write(earlier.chain(retried)).duplicates, round(now).count() as u64);
    let expected = round(now - Millis(1)).chain(round(now)).collect();
    assert_same(&rig.contents(), &expected);
    assert_same(&rig.restart().contents(), &expected);
}

#[test]
fn a_backfill_of_short_lived_series_sheds_them_long_before_the_head_is_full() {
    let rig = Rig::new();
    for hour in 0..12 {
        let time = yesterday() - Millis::hours(12 - hour);
        rig.write((0..10_000).map(|id| float(&format!("m{{id=\"{hour}-{id}\"}}"), time, 1.0)));
        rig.store.wait_until_idle();
    }
    assert!(rig.store.cardinality(1).series <= 40_000);
    assert_eq!(rig.store.estimate(&metric("m"), TimeRange::ALL).samples, 120_000);
}

#[test]
fn a_metric_of_more_series_than_a_table_holds_is_merged_and_found_again() {
    // Each flush has 40,000 series, of which the next shares three quarters.
    let flush = |number: i64| {
        let time = yesterday() + Millis::minutes(number);
        let ids = 10_000 * number..10_000 * number + 40_000;
        ids.map(move |id| float(&format!("m{{id={id}}}"), time, id as f64))
    };
    let rig = Rig::new();
    for number in 0..4 {
        rig.write(flush(number));
        rig.store.flush().unwrap();
    }
    assert_eq!(blocks(&rig), 1);
    let rig = rig.restart();
    assert_eq!(rig.write(flush(1)).duplicates, 40_000);
    assert_same(&rig.contents(), &(0..4).flat_map(flush).collect());
}

#[test]
fn an_index_that_outgrows_the_budget_of_the_wal_is_not_rewritten_for_each_write() {
    let rig = Rig::with(StoreOptions { retention_bytes: Some(800_000), ..hasty() });
    let (now, padding) = (Millis::now(), "x".repeat(1000));
    // Twice the eighth of the size that the WAL may take.
    rig.write((0..200).map(|id| float(&format!("m{{id={id}{padding}}}"), now, 1.0)));
    rig.store.wait_until_idle();
    let wal_after_write = |later| {
        rig.write([float(&format!("m{{id=0{padding}}}"), now + Millis(later), 1.0)]);
        rig.store.wait_until_idle();
        files(rig.folder.path(), "wal")
    };
    let first = wal_after_write(1);
    assert_eq!(first.len(), 1);
    (2..10).for_each(|later| assert_eq!(wal_after_write(later), first));
}
