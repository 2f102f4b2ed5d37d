//! The lease: requests that go wrong, rivals, standbys and the last upload.

use std::time::Instant;

use promgrid::bucket::{Bucket, BucketOptions, Lease};
use promgrid::engine::CloseError;
use promgrid::store::CommitError;

use super::*;
use crate::support::{PATIENCE, labels};

fn refuses_writes(fixture: &Fixture) -> bool {
    let (mut batch, series) = (fixture.engine.store().batch(), labels("refused"));
    let series = batch.register(series.as_bytes(), &series);
    batch.push_float(series, START, Millis::ZERO, 1.0);
    matches!(batch.commit(), Err(CommitError::Bucket(BucketError::Replaced(_))))
}

fn standby(link: &Link) -> Option<BucketOptions> {
    link.options(NO_CACHE, SHORT_LEASE).map(|options| BucketOptions { standby: true, ..options })
}

/// Counts the requests of one kind from now on, and gives all of them this fate.
fn count(link: &Link, kind: Request, fate: Fate) -> impl Fn() -> usize + use<> {
    let count = Arc::new(AtomicUsize::new(0));
    let counted = count.clone();
    link.judge(move |request| {
        counted.fetch_add(usize::from(request == kind), Relaxed);
        fate
    });
    move || count.load(Relaxed)
}

#[test]
fn another_server_takes_over_only_after_the_lease_and_the_old_one_then_changes_nothing() {
    let link = Link::to_new_bucket();
    let old = Fixture::with(|options| options.bucket = link.options(u64::MAX, 4 * SHORT_LEASE));
    write(&old, 0..2);
    old.engine.ship().unwrap();
    let refused = refusal(tempfile::tempdir().unwrap().path(), Some(&link.another()));
    assert!(matches!(refused, OpenError::Bucket(BucketError::InUse(_))), "{refused}");

    link.judge(|_| Fate::Fails);
    let new = serve(&link.another(), NO_CACHE);
    write(&old, 2..4);
    let changes = Arc::new(AtomicUsize::new(0));
    let counted = changes.clone();
    link.judge(move |request| {
        counted.fetch_add(usize::from(request != Request::Read), Relaxed);
        Fate::Succeeds
    });
    eventually("the old one to notice", || old.engine.check_writer().is_err());
    assert!(matches!(old.engine.ship(), Err(OpenError::Bucket(BucketError::Replaced(_)))));
    assert!(refuses_writes(&old));
    let old = old.restart();
    assert!(refuses_writes(&old));
    assert!(matches!(old.engine.close(), Err(CloseError::Upload(_))));
    assert_eq!(changes.load(Relaxed), 0);
    assert_eq!(total(&old).unwrap(), written(0..4, 0..PODS));
    assert_eq!(total(&new).unwrap(), written(0..2, 0..PODS));
}

#[test]
fn an_old_copy_of_the_folder_does_not_undo_what_came_after() {
    let link = Link::to_new_bucket();
    let fixture = serve(&link, u64::MAX);
    write(&fixture, 0..2);
    fixture.engine.close().unwrap();
    let mut saved = Vec::new();
    let fixture = fixture.restart_after(|folder| {
        let kept = files(folder).into_iter().chain([folder.join("manifest")]);
        saved.extend(kept.map(|file| (fs::read(&file).unwrap(), file)));
    });
    write(&fixture, 30..32);
    fixture.engine.close().unwrap();
    let fixture = fixture
        .restart_after(|_| saved.iter().for_each(|(bytes, file)| fs::write(file, bytes).unwrap()));
    assert!(matches!(fixture.engine.ship(), Err(OpenError::Bucket(BucketError::Replaced(_)))));
    let all = written(0..2, 0..PODS) + written(30..32, 0..PODS);
    assert_eq!(total(&serve(&link, NO_CACHE)).unwrap(), all);
}

#[test]
fn a_copy_of_the_folder_that_lacks_some_of_the_uploaded_wal_is_an_old_one() {
    let link = Link::to_new_bucket();
    let fixture = serve(&link, u64::MAX);
    log(&fixture, 0..1);
    fixture.engine.ship().unwrap();
    let kept = ["manifest", "00000000.wal"].map(|name| fixture.engine.store().folder().join(name));
    let saved = kept.map(|file| (fs::read(&file).unwrap(), file));
    log(&fixture, 1..2);
    fixture.engine.ship().unwrap();
    let fixture = fixture
        .restart_after(|_| saved.iter().for_each(|(bytes, file)| fs::write(file, bytes).unwrap()));
    assert!(refuses_writes(&fixture));
    assert_eq!(total(&successor(&link)).unwrap(), written(0..2, 0..PODS));
}

#[test]
fn one_request_that_goes_wrong_costs_neither_a_start_nor_a_renewal() {
    for (request, fate) in [
        (Request::WriteLease, Fate::GoesUnanswered),
        (Request::WriteLease, Fate::Fails),
        (Request::WriteLease, Fate::Hangs),
        (Request::Read, Fate::Fails),
        (Request::Read, Fate::Hangs),
        (Request::Read, Fate::Stalls),
    ] {
        let link = Link::to_new_bucket();
        for epoch in 1..=2 {
            let bucket = Bucket::new(link.options(NO_CACHE, LONG_LEASE).unwrap()).unwrap();
            link.once(request, fate);
            let lease = Lease::take_over(bucket, true).unwrap();
            link.once(request, fate);
            lease.renew().unwrap();
            assert!(lease.is_held() && link.lease()["epoch"] == epoch, "{request:?} {fate:?}");
            lease.release().unwrap();
        }
    }
}

#[test]
fn an_upload_or_a_fetch_that_hangs_is_sent_again() {
    let link = Link::to_new_bucket();
    let fixture = serve(&link, NO_CACHE);
    for (hour, fate) in [(10, Fate::Hangs), (20, Fate::Stalls)] {
        link.once(Request::UploadBlock, Fate::Hangs);
        write(&fixture, hour - 10..hour);
        fixture.engine.ship().unwrap();
        assert!(share_at_hand(&fixture) < 0.9);
        link.once(Request::Read, fate);
        assert_eq!(total(&fixture).unwrap(), written(0..hour, 0..PODS));
    }
}

#[test]
fn two_writes_of_the_lease_are_never_closer_than_the_store_allows() {
    const SPACING: Duration = Duration::from_millis(100);
    let (link, times) = (Link::to_new_bucket(), Arc::new(parking_lot::Mutex::new(Vec::new())));
    let noted = times.clone();
    link.judge(move |request| {
        let mut times = noted.lock();
        times.extend((request == Request::WriteLease).then(Instant::now));
        if request == Request::WriteLease && times.len() == 2 {
            Fate::Fails
        } else {
            Fate::Succeeds
        }
    });
    let mut bucket = link.options(NO_CACHE, LONG_LEASE).unwrap();
    bucket.timing.write_spacing = SPACING;
    let fixture = Fixture::with(|options| options.bucket = Some(bucket));
    log(&fixture, 0..1);
    fixture.engine.ship().unwrap();
    fixture.engine.close().unwrap();
    let times = times.lock();
    assert!(times.len() >= 6 && times.windows(2).all(|pair| pair[1] - pair[0] >= SPACING));
}

#[test]
fn a_stop_tries_its_last_upload_until_the_bucket_is_back() {
    let link = Link::to_new_bucket();
    let mut bucket = link.options(NO_CACHE, LONG_LEASE).unwrap();
    bucket.timing.last_upload = PATIENCE / 3;
    let fixture = Fixture::with(|options| options.bucket = Some(bucket));
    log(&fixture, 0..1);
    let failures = count(&link, Request::UploadBlock, Fate::Fails);
    std::thread::scope(|threads| {
        let stop = threads.spawn(|| fixture.engine.close());
        // More than the attempts of one round in the background, and of the stop's first.
        eventually("a second round", || failures() > 6);
        link.judge(|_| Fate::Succeeds);
        stop.join().unwrap().unwrap();
    });
    assert_eq!(total(&serve(&link, NO_CACHE)).unwrap(), written(0..1, 0..PODS));
}

#[test]
fn a_stop_fails_if_its_last_upload_does_and_the_next_start_makes_up_for_it() {
    for fate in [Fate::Fails, Fate::Hangs] {
        let link = Link::to_new_bucket();
        let fixture = serve(&link, NO_CACHE);
        log(&fixture, 0..1);
        link.judge(
            move |request| if request == Request::UploadBlock { fate } else { Fate::Succeeds },
        );
        let failure = fixture.engine.close().unwrap_err().to_string();
        assert!(failure.contains("local disk alone") && failure.contains("test://bucket"));
        close_without_orphans(fixture.restart_after(|_| link.judge(|_| Fate::Succeeds)), &link);
        assert_eq!(total(&serve(&link, NO_CACHE)).unwrap(), written(0..1, 0..PODS));
    }
}

#[test]
fn a_standby_waits_through_renewals_and_outages_and_takes_over_when_the_writer_is_gone() {
    let (link, lease) = (Link::to_new_bucket(), 8 * SHORT_LEASE);
    let writer = Fixture::with(|options| options.bucket = link.options(NO_CACHE, lease));
    write(&writer, 0..1);
    log(&writer, 1..2);
    eventually("an upload within the lease", || writer.engine.ship().is_ok());
    let (other, holder) = (link.another(), link.lease()["writer"].clone());
    std::thread::scope(|threads| {
        let failures = count(&other, Request::Read, Fate::Fails);
        let waiting = threads.spawn(|| Fixture::with(|options| options.bucket = standby(&other)));
        eventually("the standby to meet the outage", || failures() > 6);
        other.judge(|_| Fate::Succeeds);
        let beat = || link.lease()["beat"].as_u64().unwrap();
        let before = beat();
        eventually("two renewals", || beat() >= before + 2);
        assert!(!waiting.is_finished() && link.lease()["writer"] == holder);
        drop(writer);
        assert_eq!(total(&waiting.join().unwrap()).unwrap(), written(0..2, 0..PODS));
    });
}

#[test]
fn a_writer_that_has_handed_over_everything_comes_back_as_the_standby() {
    let link = Link::to_new_bucket();
    let first = Fixture::with(|options| options.bucket = standby(&link));
    write(&first, 0..1);
    eventually("a stop within the lease", || first.engine.close().is_ok());
    let second = serve(&link, NO_CACHE);
    write(&second, 1..2);
    log(&second, 2..3);
    second.engine.ship().unwrap();
    let reads = count(&link, Request::Read, Fate::Succeeds);
    let first = std::thread::scope(|threads| {
        let waiting = threads.spawn(|| first.restart());
        eventually("it to watch the lease", || reads() > 3);
        second.engine.close().unwrap();
        waiting.join().unwrap()
    });
    log(&first, 3..4);
    assert_eq!(total(&first).unwrap(), written(0..4, 0..PODS));
}

#[test]
fn a_standby_keeps_samples_that_only_it_has() {
    let link = Link::to_new_bucket();
    let first = Fixture::with(|options| options.bucket = standby(&link));
    eventually("an upload within the lease", || first.engine.ship().is_ok());
    log(&first, 0..1);
    let first = first.restart_after(|_| drop(serve(&link, NO_CACHE)));
    assert!(refuses_writes(&first));
    assert_eq!(total(&first).unwrap(), written(0..1, 0..PODS));
}
