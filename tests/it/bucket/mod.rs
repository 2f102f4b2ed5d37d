//! Blocks and grids in a bucket: recovery, the cache, outages, crashes and the lease.

mod backup;
mod commands;
mod faulty;
mod format;
mod lease;
mod wal;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use faulty::{Fate, Link, Request};
use promgrid::bucket::BucketError;
use promgrid::engine::{Engine, EngineOptions, Query, QueryError};
use promgrid::exec::ExecError;
use promgrid::model::{Labels, Matcher, Millis, Summaries, TimeRange};
use promgrid::store::{self, OpenError, ReadError};

use crate::store::panes::rule;
use crate::support::{Fixture, eventually, points};

const START: Millis = Millis::days(20_000);
const PODS: i64 = 8;
const SCRAPES_AN_HOUR: i64 = 240;
const LONG_LEASE: Duration = Duration::from_secs(3600);
const SHORT_LEASE: Duration = Duration::from_millis(500);
const NO_CACHE: u64 = 0;

fn serve(link: &Link, cache_bytes: u64) -> Fixture {
    Fixture::with(|options| options.bucket = link.options(cache_bytes, LONG_LEASE))
}

fn refusal(folder: &Path, link: Option<&Link>) -> OpenError {
    let bucket = link.and_then(|link| link.options(NO_CACHE, LONG_LEASE));
    Engine::open(EngineOptions { bucket, ..EngineOptions::at(folder) }).err().expect("a refusal")
}

/// Whole numbers that do not compress, so that a block is many chunks long.
fn value(pod: i64, scrape: i64) -> f64 {
    (xxhash_rust::xxh3::xxh3_64(bytemuck::bytes_of(&[pod, scrape])) >> 32) as f64
}

fn scrapes(hours: &std::ops::Range<i64>) -> std::ops::RangeInclusive<i64> {
    hours.start * SCRAPES_AN_HOUR + 1..=hours.end * SCRAPES_AN_HOUR
}

/// Writes these hours after the start, which stay in the WAL.
fn log(fixture: &Fixture, hours: std::ops::Range<i64>) {
    for pod in 0..PODS {
        let samples = scrapes(&hours)
            .map(|scrape| (START + Millis::seconds(15 * scrape), value(pod, scrape)));
        fixture.write(&format!(r#"m{{job="{}", pod="{pod}"}}"#, pod / 4), samples);
    }
}

/// Writes these hours, and makes a block and grids of them.
fn write(fixture: &Fixture, hours: std::ops::Range<i64>) {
    log(fixture, hours);
    fixture.engine.store().flush().unwrap();
    fixture.engine.store().wait_until_idle();
    fixture.engine.settle();
}

fn written(hours: std::ops::Range<i64>, pods: std::ops::Range<i64>) -> f64 {
    pods.flat_map(|pod| scrapes(&hours).map(move |scrape| value(pod, scrape))).sum()
}

/// One value, and the share of it that came from grids.
fn ask(
    fixture: &Fixture,
    text: &str,
    hour: i64,
    summaries: Summaries,
) -> Result<(f64, f64), QueryError> {
    let answer =
        fixture.query(&Query { summaries, ..Query::instant(text, START + Millis::hours(hour)) })?;
    let value = points(&answer).get(&Labels::default()).map_or(0.0, |points| points[0].1);
    Ok((value, answer.accuracy.unwrap().achieved.summarised))
}

fn total(fixture: &Fixture) -> Result<f64, QueryError> {
    ask(fixture, "sum(sum_over_time(m[10d]))", 100, Summaries::Off).map(|(total, _)| total)
}

/// What a server with an empty disk finds, were the bucket's writer to vanish now.
fn successor(link: &Link) -> Fixture {
    let copy = link.fork();
    copy.end_lease();
    serve(&copy, NO_CACHE)
}

/// The blocks and the grids.
fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let within = paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] });
    within
        .filter(|path| path.extension().is_some_and(|own| own == "block" || own == "grid"))
        .collect()
}

/// What the files take on disk, as a share of their lengths.
fn share_at_hand(fixture: &Fixture) -> f64 {
    let files =
        Vec::from_iter(files(fixture.engine.store().folder()).into_iter().flat_map(fs::metadata));
    let taken: u64 = files.iter().map(|file| (file.blocks() * 512).min(file.len())).sum();
    taken as f64 / files.iter().map(fs::Metadata::len).sum::<u64>() as f64
}

/// After a clean stop, the bucket holds the folder's files and one catalog.
fn close_without_orphans(fixture: Fixture, link: &Link) {
    fixture.engine.close().unwrap();
    assert_eq!(link.objects().len(), files(fixture.engine.store().folder()).len() + 1);
}

#[test]
fn an_empty_disk_recovers_blocks_and_grids_from_the_bucket_alone() {
    let link = Link::to_new_bucket();
    let first = serve(&link, u64::MAX);
    write(&first, 0..30);
    close_without_orphans(first, &link);

    let second = serve(&link, u64::MAX);
    assert!(share_at_hand(&second) < 0.1);
    let expected = (0..PODS).map(|pod| value(pod, 5 * SCRAPES_AN_HOUR)).sum();
    assert_eq!(ask(&second, "sum(m)", 5, Summaries::Prefer).unwrap(), (expected, 1.0));
    assert_eq!(total(&second).unwrap(), written(0..30, 0..PODS));

    // It goes on where the first left off, and a retry still counts once.
    write(&second, 29..32);
    close_without_orphans(second, &link);
    assert_eq!(total(&serve(&link, NO_CACHE)).unwrap(), written(0..32, 0..PODS));
}

#[test]
fn one_bucket_of_a_histogram_is_fetched_with_those_that_it_is_stored_against() {
    let (link, hours) = (Link::to_new_bucket(), 0..20);
    let fixture = serve(&link, NO_CACHE);
    let count = |le, scrape| {
        value(0, scrape) * 256.0 + (1..=le).map(|own| value(own, scrape) % 65536.0).sum::<f64>()
    };
    for le in 1..=8 {
        let time = |scrape| START + Millis::seconds(15 * scrape);
        let samples = scrapes(&hours).map(|scrape| (time(scrape), count(le, scrape)));
        fixture.write(&format!(r#"m{{le="{le}"}}"#), samples);
    }
    fixture.engine.store().flush().unwrap();
    fixture.engine.store().wait_until_idle();
    fixture.engine.ship().unwrap();
    let (total, _) =
        ask(&fixture, r#"sum(sum_over_time(m{le="1"}[10d]))"#, 100, Summaries::Off).unwrap();
    assert_eq!(total, scrapes(&hours).map(|scrape| count(1, scrape)).sum::<f64>());
}

#[test]
fn local_copies_go_once_they_are_uploaded_and_come_back_when_they_are_read() {
    let link = Link::to_new_bucket();
    let mut fixture = serve(&link, NO_CACHE);
    write(&fixture, 0..20);
    for _ in 0..2 {
        fixture.engine.ship().unwrap();
        assert!(share_at_hand(&fixture) < 0.1);
        assert_eq!(total(&fixture).unwrap(), written(0..20, 0..PODS));
        fixture = fixture.restart();
    }
}

#[test]
fn an_upload_that_does_not_read_back_drops_nothing() {
    let link = Link::to_new_bucket();
    let fixture = serve(&link, NO_CACHE);
    link.judge(|_| Fate::Corrupts);
    write(&fixture, 0..20);
    assert!(matches!(fixture.engine.ship(), Err(OpenError::Bucket(BucketError::Damaged(_)))));
    assert_eq!(share_at_hand(&fixture), 1.0);
    link.judge(|_| Fate::Succeeds);
    close_without_orphans(fixture, &link);
    assert_eq!(total(&serve(&link, NO_CACHE)).unwrap(), written(0..20, 0..PODS));
}

#[test]
fn while_the_bucket_is_down_writes_go_on_and_queries_that_need_it_fail() {
    let link = Link::to_new_bucket();
    let fixture = serve(&link, NO_CACHE);
    write(&fixture, 0..20);
    fixture.engine.ship().unwrap();
    link.judge(|_| Fate::Fails);
    write(&fixture, 48..50);
    write(&fixture, 19..21);
    let fixture = fixture.restart();
    for summaries in [Summaries::Off, Summaries::Prefer] {
        let old = ask(&fixture, "sum(sum_over_time(m[10d]))", 100, summaries);
        assert!(
            matches!(old, Err(QueryError::Exec(ExecError::Read(ReadError::Bucket(_))))),
            "{old:?}"
        );
        let recent = ask(&fixture, "sum(sum_over_time(m[2h]))", 50, summaries);
        assert_eq!(recent.unwrap().0, written(48..50, 0..PODS));
    }
    link.judge(|_| Fate::Succeeds);
    let all = written(0..21, 0..PODS) + written(48..50, 0..PODS);
    eventually("the bucket to be tried again", || total(&fixture).ok() == Some(all));
    fixture.engine.close().unwrap();
    assert_eq!(total(&serve(&link, NO_CACHE)).unwrap(), all);
}

#[test]
fn a_crash_at_any_request_loses_nothing_and_leaves_no_orphan() {
    for survived in 0.. {
        let (link, requests) = (Link::to_new_bucket(), Arc::new(AtomicUsize::new(0)));
        let fixture = serve(&link, NO_CACHE);
        write(&fixture, 0..1);
        fixture.engine.ship().unwrap();
        let counted = requests.clone();
        link.judge(move |_| match counted.fetch_add(1, Relaxed).cmp(&survived) {
            std::cmp::Ordering::Less => Fate::Succeeds,
            std::cmp::Ordering::Equal => Fate::GoesUnanswered,
            std::cmp::Ordering::Greater => Fate::Fails,
        });
        // Compaction merges this with the block that the bucket has.
        write(&fixture, 1..2);
        let is_through = fixture.engine.ship().is_ok() && requests.load(Relaxed) <= survived;
        let fixture = fixture.restart_after(|_| link.judge(|_| Fate::Succeeds));
        fixture.engine.store().wait_until_idle();
        close_without_orphans(fixture, &link);
        assert_eq!(total(&serve(&link, NO_CACHE)).unwrap(), written(0..2, 0..PODS), "{survived}");
        if is_through {
            return assert!(survived > 8);
        }
    }
}

#[test]
fn panes_take_the_place_of_raw_samples_that_only_the_bucket_has() {
    let link = Link::to_new_bucket();
    let fixture = serve(&link, NO_CACHE);
    write(&fixture, 0..30);
    fixture.engine.ship().unwrap();
    let policy = rule("m", Millis::hours(4), Some(Millis::days(9)));
    fixture.engine.store().set_retention(vec![policy]).unwrap();
    fixture.engine.store().clean_tombstones().unwrap();
    fixture.engine.ship().unwrap();

    let next = successor(&link);
    assert_eq!(total(&next).unwrap(), written(26..30, 0..PODS));
    let (all, _) = ask(&next, "sum(sum_over_time(m[10d]))", 100, Summaries::Prefer).unwrap();
    assert_eq!(all, written(0..30, 0..PODS));
    close_without_orphans(fixture, &link);
}

#[test]
fn deletion_and_retention_reach_the_bucket() {
    let link = Link::to_new_bucket();
    let has_object_of = |bytes| link.objects().iter().any(|(_, size)| *size == bytes);
    let fixture = serve(&link, NO_CACHE);
    write(&fixture, 0..20);
    fixture.engine.ship().unwrap();
    let whole = fixture.engine.store().bytes();
    assert!(has_object_of(whole));
    fixture.engine.store().delete(&[Matcher::equal("job", "1")], TimeRange::ALL).unwrap();
    fixture.engine.close().unwrap();

    let fixture = serve(&link, NO_CACHE);
    assert_eq!(total(&fixture).unwrap(), written(0..20, 0..4));
    fixture.engine.store().clean_tombstones().unwrap();
    fixture.engine.close().unwrap();
    let left = fixture.engine.store().bytes();
    assert!(left < whole * 2 / 3 && has_object_of(left) && !has_object_of(whole));

    let fixture = fixture.restart_with(|options| options.store.retention_bytes = Some(1));
    fixture.engine.store().clean_tombstones().unwrap();
    fixture.engine.close().unwrap();
    assert_eq!(link.objects().len(), 1);
}

#[test]
fn a_clean_stop_uploads_grids_of_the_open_panes() {
    let link = Link::to_new_bucket();
    // Just ahead of the clock, and far enough into its chunk for that to be worth a grid.
    let (first, now) = (serve(&link, u64::MAX), Millis::now().ceil(Millis::minutes(5)));
    for pod in 0..64 {
        let samples =
            (-40..=0).map(|scrape| (now + Millis::seconds(15 * scrape), value(pod, scrape)));
        first.write(&format!(r#"m{{job="{}", pod="{pod}"}}"#, pod % 2), samples);
    }
    close_without_orphans(first, &link);
    let query = Query { summaries: Summaries::Prefer, ..Query::instant("count(m)", now) };
    let answer = serve(&link, NO_CACHE).query(&query).unwrap();
    assert_eq!((points(&answer)[&Labels::default()][0].1, answer.samples_read), (64.0, 0));
}

#[test]
fn a_recovered_grid_knows_no_sample_that_was_never_uploaded() {
    let link = Link::to_new_bucket();
    let fixture = Fixture::with(|options| options.bucket = link.options(u64::MAX, SHORT_LEASE));
    write(&fixture, 0..6);
    fixture.write(r#"m{job="0", pod="late"}"#, [(START + Millis::hours(3), 1.0)]);
    fixture.engine.settle();
    assert_eq!(ask(&fixture, "count(m)", 3, Summaries::Prefer).unwrap(), (9.0, 1.0));
    eventually("an upload within the lease", || fixture.engine.ship().is_ok());
    drop(fixture);
    // As if the disk had been lost between the catalog and the WAL.
    let mut lease = link.lease();
    lease["log"]["stretches"] = serde_json::json!([]);
    link.put("lease", lease.to_string().into());
    assert_eq!(ask(&serve(&link, NO_CACHE), "count(m)", 3, Summaries::Prefer).unwrap().0, 8.0);
}

#[test]
fn folders_and_buckets_that_do_not_belong_together_are_refused() {
    let link = Link::to_new_bucket();
    let attached = serve(&link, NO_CACHE);
    write(&attached, 0..20);
    attached.engine.close().unwrap();
    attached.restart_after(|folder| {
        assert!(matches!(refusal(folder, None), OpenError::NeedsBucket(_)));
        let report = store::repair(folder).unwrap();
        assert_eq!((report.faults.len(), report.uploaded_blocks), (0, 1));
    });
    let other = Fixture::new();
    write(&other, 0..1);
    other.restart_after(|folder| {
        assert!(matches!(
            refusal(folder, Some(&link)),
            OpenError::Bucket(BucketError::Occupied(_))
        ));
    });
}

#[test]
fn a_snapshot_holds_all_samples_and_needs_no_bucket() {
    let fixture = serve(&Link::to_new_bucket(), NO_CACHE);
    write(&fixture, 0..20);
    fixture.engine.ship().unwrap();
    let store = fixture.engine.store();
    let snapshot = store.folder().join("snapshots").join(store.snapshot().unwrap());
    assert_eq!(
        total(&Fixture::with(|options| options.folder = snapshot)).unwrap(),
        written(0..20, 0..PODS)
    );
}
