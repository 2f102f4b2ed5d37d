//! The WAL in the bucket: what a lost disk costs.

use std::os::unix::fs::FileExt;

use promgrid::bucket::{Amendment, Bucket, GrowingFile, Lease, Log, LogWriter};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

#[test]
fn what_is_only_in_the_wal_reaches_the_bucket_unasked() {
    let link = Link::to_new_bucket();
    let mut bucket = link.options(NO_CACHE, LONG_LEASE).unwrap();
    bucket.timing.log_interval = Duration::from_millis(20);
    let fixture = Fixture::with(|options| options.bucket = Some(bucket));
    for hour in 1..=2 {
        log(&fixture, hour - 1..hour);
        let end = fixture.engine.store().wal_end().1;
        eventually("the WAL's upload", || link.lease()["log"]["stretches"][0]["end"] == end);
        assert_eq!(total(&successor(&link)).unwrap(), written(0..hour, 0..PODS));
    }
}

#[test]
fn each_byte_is_uploaded_once_across_restarts_and_takeovers() {
    let link = Link::to_new_bucket();
    let logged = || link.objects().iter().map(|(_, bytes)| bytes).sum::<u64>();
    let mut fixture = serve(&link, NO_CACHE);
    for hour in 1..=4 {
        log(&fixture, hour - 1..hour);
        fixture.engine.ship().unwrap();
        let catalog = link.lease()["catalog"][1].as_u64().unwrap();
        assert_eq!(logged() - catalog, fixture.engine.store().wal_end().1);
        fixture = match hour {
            1 => fixture,
            2 => fixture.restart(),
            _ => {
                drop(fixture);
                link.end_lease();
                serve(&link, NO_CACHE)
            }
        };
        assert_eq!(total(&fixture).unwrap(), written(0..hour, 0..PODS));
    }
    close_without_orphans(fixture, &link);
}

fn refuse_blocks(link: &Link) {
    link.judge(|own| if own == Request::UploadBlock { Fate::Fails } else { Fate::Succeeds });
}

#[test]
fn while_blocks_cannot_be_uploaded_the_wal_covers_them() {
    let link = Link::to_new_bucket();
    let mut bucket = link.options(NO_CACHE, LONG_LEASE).unwrap();
    bucket.timing.log_interval = Duration::from_millis(20);
    let fixture = Fixture::with(|options| options.bucket = Some(bucket));
    let is_shipped = || {
        let ((file, end), lease) = (fixture.engine.store().wal_end(), link.lease());
        let last = lease["log"]["stretches"].as_array().and_then(|all| all.last());
        last.is_some_and(|last| last["file"] == file && last["end"] == end)
    };
    log(&fixture, 0..1);
    eventually("the first upload", is_shipped);
    refuse_blocks(&link);
    // The file is flushed and removed, most likely before its end has been uploaded.
    write(&fixture, 1..2);
    log(&fixture, 2..3);
    eventually("the next file's upload", is_shipped);
    assert_eq!(total(&successor(&link)).unwrap(), written(0..3, 0..PODS));
}

#[test]
fn files_that_were_pinned_are_uploaded_whole_after_they_are_gone() {
    let bucket = Bucket::new(Link::to_new_bucket().options(NO_CACHE, LONG_LEASE).unwrap()).unwrap();
    let lease = Lease::take_over(bucket.clone(), true).unwrap();
    let (mut writer, texts) = (LogWriter::new((0, 0)), ["first", "second"]);
    for (number, text) in (0..).zip(texts) {
        let file = tempfile::tempfile().unwrap();
        writer.pin(vec![GrowingFile { number, file: file.try_clone().unwrap(), length: 0 }]);
        file.write_all_at(text.as_bytes(), 0).unwrap();
    }
    let growth = writer.upload(&lease, &Log::default(), Vec::new()).unwrap();
    lease.commit(1, &Amendment::Log { growth: &growth, side_files: None }).unwrap();
    for (number, text) in (0..).zip(texts) {
        let mut found = Vec::new();
        let take = |bytes: &[u8]| {
            found.extend_from_slice(bytes);
            Ok::<_, BucketError>(())
        };
        lease.held().unwrap().log.download(&bucket, number, take).unwrap();
        assert_eq!(found, text.as_bytes());
    }
}

#[test]
fn a_file_that_never_got_there_costs_only_its_own_samples() {
    let link = Link::to_new_bucket();
    let fixture = serve(&link, NO_CACHE);
    fixture.engine.ship().unwrap();
    let fixture = fixture.restart_after(|_| link.judge(|_| Fate::Fails));
    write(&fixture, 0..1);
    log(&fixture, 1..2);
    let _fixture = fixture.restart_after(|_| refuse_blocks(&link));
    eventually("the second file's upload", || link.lease()["log"]["stretches"][0]["file"] == 1);
    let successor = successor(&link);
    assert_eq!(total(&successor).unwrap(), written(1..2, 0..PODS));
    successor.engine.close().unwrap();
    assert_eq!(total(&successor.restart()).unwrap(), written(1..2, 0..PODS));
}

#[test]
fn a_damaged_end_is_cut_and_the_successors_own_writes_are_kept() {
    let link = Link::to_new_bucket();
    let fixture = serve(&link, NO_CACHE);
    log(&fixture, 0..1);
    fixture.engine.ship().unwrap();
    fixture.write(r#"m{job="0", pod="torn"}"#, [(START, 1.0)]);
    fixture.engine.ship().unwrap();
    drop(fixture);
    link.end_lease();
    let lease = link.lease();
    let last = lease["log"]["stretches"].as_array().unwrap().last().unwrap();
    let (object, parts) = (last["object"].as_str().unwrap(), last["parts"].as_u64().unwrap());
    link.put(&format!("objects/{object}.{}", parts - 1), vec![0; 20]);

    let second = serve(&link, NO_CACHE);
    log(&second, 1..2);
    second.engine.ship().unwrap();
    assert_eq!(total(&successor(&link)).unwrap(), written(0..2, 0..PODS));
}

#[test]
fn a_wal_that_was_removed_by_hand_is_not_continued() {
    let link = Link::to_new_bucket();
    let fixture = serve(&link, NO_CACHE);
    log(&fixture, 0..2);
    fixture.engine.ship().unwrap();
    let fixture =
        fixture.restart_after(|folder| fs::remove_file(folder.join("00000000.wal")).unwrap());
    for end in [3, 6] {
        log(&fixture, 2..end);
        fixture.engine.ship().unwrap();
        assert_eq!(total(&successor(&link)).unwrap(), written(2..end, 0..PODS));
    }
}

#[test]
fn a_recovery_that_is_cut_short_starts_again() {
    let link = Link::to_new_bucket();
    let fixture = serve(&link, NO_CACHE);
    write(&fixture, 0..1);
    log(&fixture, 1..2);
    fs::create_dir(fixture.engine.store().folder().join("rules")).unwrap();
    fs::write(fixture.engine.store().folder().join("rules/a.state"), "firing").unwrap();
    fixture.engine.ship().unwrap();
    drop(fixture);
    let open = |link: &Link, folder: &Path| {
        link.end_lease();
        let bucket = link.options(NO_CACHE, LONG_LEASE);
        Engine::open(EngineOptions { bucket, ..EngineOptions::at(folder) })
    };
    for survived in 0.. {
        let (link, folder, mut left) = (link.fork(), tempfile::tempdir().unwrap(), survived);
        link.judge(move |_| {
            left -= 1;
            if left < 0 { Fate::Fails } else { Fate::Succeeds }
        });
        let is_through = open(&link, folder.path()).is_ok();
        link.judge(|_| Fate::Succeeds);
        drop(open(&link, folder.path()).unwrap());
        let recovered = Fixture::with(|options| {
            options.folder = folder.path().into();
            options.bucket = link.options(NO_CACHE, LONG_LEASE);
        });
        assert_eq!(total(&recovered).unwrap(), written(0..2, 0..PODS), "{survived}");
        assert_eq!(fs::read(folder.path().join("rules/a.state")).unwrap(), b"firing");
        if is_through {
            return assert!(survived > 6);
        }
    }
}

/// Each step writes one sample with a value of its own bit, so a sum says which are there.
#[test]
fn whatever_requests_fail_a_successor_has_all_that_was_known_to_be_shipped() {
    for seed in 0..6 {
        let (link, mut random) = (Link::to_new_bucket(), StdRng::seed_from_u64(seed));
        let (mut fixture, mut shipped) = (serve(&link, NO_CACHE), 0);
        let mut faults = StdRng::seed_from_u64(seed);
        link.judge(move |request| match faults.random_range(0..10) {
            0..3 if request != Request::Read => Fate::Fails,
            3..6 => Fate::GoesUnanswered,
            _ => Fate::Succeeds,
        });
        for step in 0..20 {
            let (time, all) = (START + Millis::minutes(step), (2_u64 << step) - 1);
            fixture.write(&format!(r#"m{{pod="{}"}}"#, step % 3), [(time, (1 << step) as f64)]);
            match random.random_range(0..6) {
                0 => fixture.engine.store().flush().unwrap(),
                1 => fixture = fixture.restart(),
                _ if fixture.engine.ship().is_ok() => shipped = all,
                _ => {}
            }
            if step % 2 == 1 {
                let found = total(&successor(&link)).unwrap() as u64;
                assert!(found & shipped == shipped && found <= all, "seed {seed}, step {step}");
            }
        }
        link.judge(|_| Fate::Succeeds);
        close_without_orphans(fixture, &link);
        assert_eq!(total(&successor(&link)).unwrap(), f64::from((1 << 20) - 1));
    }
}

fn holds_text(link: &Link, text: &str) -> bool {
    link.objects().iter().any(|(path, _)| {
        let bytes = link.get(path);
        let plain = zstd::decode_all(&bytes[..]).unwrap_or(bytes);
        memchr::memmem::find(&plain, text.as_bytes()).is_some()
    })
}

#[test]
fn a_deleted_series_leaves_no_trace_in_the_bucket() {
    let link = Link::to_new_bucket();
    let (fixture, doomed) = (serve(&link, NO_CACHE), "ann@example.org");
    log(&fixture, 0..1);
    fixture.write(&format!(r#"logins{{user="{doomed}"}}"#), [(Millis::now(), 1.0)]);
    fixture.engine.ship().unwrap();
    assert!(holds_text(&link, doomed));
    let store = fixture.engine.store();
    store.delete(&[Matcher::equal("user", doomed)], TimeRange::ALL).unwrap();
    log(&fixture, 1..2);
    fixture.engine.ship().unwrap();
    store.clean_tombstones().unwrap();
    log(&fixture, 2..3);
    fixture.engine.ship().unwrap();
    assert!(!holds_text(&link, doomed));
    assert_eq!(total(&successor(&link)).unwrap(), written(0..3, 0..PODS));
}
