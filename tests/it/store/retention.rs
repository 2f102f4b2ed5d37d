//! Retention, and its day of grace, on clocks that the tests move.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use promgrid::model::{Millis, TimeRange};
use promgrid::store::{DiskProxy, DiskStep, HostClock, StoreOptions};

use super::disk::Hasty;
use super::harness::*;
use crate::support::log::logged;

/// Where the tests' clock starts.
pub const TODAY: Millis = Millis::days(20_000);

#[derive(Debug, Default)]
pub struct Host {
    pub ran: AtomicI64,
    /// By how much the time of day is wrong.
    error: AtomicI64,
    is_nearly_full: AtomicBool,
}

impl HostClock for Host {
    fn wall(&self) -> Millis {
        TODAY + Millis(self.ran.load(SeqCst) + self.error.load(SeqCst))
    }

    fn monotonic(&self) -> Duration {
        Duration::from_millis(self.ran.load(SeqCst) as u64)
    }
}

impl DiskProxy for Host {
    fn step(
        &self,
        step: DiskStep<'_>,
        perform: &mut dyn FnMut() -> std::io::Result<()>,
    ) -> std::io::Result<()> {
        Hasty.step(step, perform)
    }

    fn is_nearly_full(&self) -> bool {
        self.is_nearly_full.load(SeqCst)
    }
}

/// Fifty minutes from the start of each of these days before today, and a sample right now.
fn days(ago: std::ops::RangeInclusive<i64>) -> Contents {
    let days = ago.flat_map(|ago| noise("m", TODAY - Millis::days(ago), 200));
    days.chain([float("m", TODAY, 1.0)]).collect()
}

struct Server {
    rig: Rig,
    host: Arc<Host>,
}

impl Server {
    /// Has run with these settings from its first sample on, and has a block for each of ten days.
    fn with_ten_days(time: Option<Millis>) -> Self {
        let host = Arc::new(Host::default());
        let (clock, disk) = (host.clone(), Some(host.clone() as Arc<dyn DiskProxy>));
        let options =
            StoreOptions { retention_time: time, merges_weeks: false, clock, disk, ..hasty() };
        let rig = Rig::with(options);
        rig.write(days(1..=10));
        rig.store.flush().unwrap();
        rig.store.wait_until_idle();
        Self { rig, host }
    }

    /// Restarts as after a crash.
    fn with(self, retention_time: Option<Millis>, retention_bytes: Option<u64>) -> Self {
        let options = StoreOptions { retention_time, retention_bytes, ..self.rig.options.clone() };
        Self { rig: Rig::open(self.rig.stop(), options), host: self.host }
    }

    fn keeping_days(self, days: i64) -> Self {
        self.with(Some(Millis::days(days)), None)
    }

    fn run_for(&self, time: Millis) {
        self.host.ran.fetch_add(time.0, SeqCst);
        self.rig.store.wait_until_idle();
    }

    #[track_caller]
    fn assert_shows(&self, expected: &Contents) {
        assert_same(&self.rig.contents(), expected);
    }

    /// What comes back once retention is switched off.
    fn on_disk(self) -> Contents {
        self.rig.store.wait_until_idle();
        self.with(None, None).rig.contents()
    }
}

#[test]
fn a_tighter_time_hides_at_once_to_the_sample_and_is_undone_by_the_old_one() {
    let server = Server::with_ten_days(Some(Millis::days(30)));
    let time = Millis::days(4) - Millis::minutes(20);
    let (server, log) = logged(|| server.with(Some(time), None));
    let mut visible = days(1..=10);
    visible.retain(|(_, at), _| *at >= TODAY - time);
    server.assert_shows(&visible);
    let span = "from 2024-09-24T00:00:00Z to 2024-09-30T00:19:59.999Z";
    assert!(log.contains("WARN") && log.contains("retention.time") && log.contains(span), "{log}");
    let (store, old) = (&server.rig.store, TimeRange::new(Millis::MIN, TODAY - Millis::days(5)));
    assert_eq!(
        store.label_names(&[], old).unwrap().len() as u64 + store.estimate(&[], old).series,
        0
    );
    assert_eq!(store.time_range().first, TODAY - time);

    server.run_for(Millis::hours(23));
    let server = server.keeping_days(30);
    server.assert_shows(&days(1..=10));
    let heard = server.rig.heard.take();
    assert!(days(1..=10).keys().all(|key| visible.contains_key(key) || covers(&heard, key)));
    server.run_for(Millis::hours(48));
    assert_same(&server.on_disk(), &days(1..=10));
}

#[test]
fn hidden_samples_are_deleted_after_a_day_of_running_which_restarts_add_up() {
    let after = |minutes: i64| {
        let mut server = Server::with_ten_days(None);
        for _ in 0..3 {
            server = server.keeping_days(3);
            server.run_for(Millis::minutes(minutes / 3));
            // The time for which it is stopped does not count.
            server.host.error.fetch_add(Millis::days(5).0, SeqCst);
            server.assert_shows(&days(1..=3));
        }
        server.on_disk()
    };
    assert_same(&after(24 * 60 - 3), &days(1..=10));
    assert_same(&after(24 * 60), &days(1..=3));
}

#[test]
fn a_clock_that_is_a_year_ahead_deletes_nothing() {
    let server = Server::with_ten_days(Some(Millis::days(15)));
    server.host.error.store(Millis::days(365).0, SeqCst);
    let server = server.keeping_days(15);
    server.run_for(Millis::hours(1));
    server.assert_shows(&days(1..=10));
    let timely = float("timely", TODAY + Millis::hours(1), 1.0);
    assert_eq!(server.rig.write([timely.clone()]).refused_total(), 0);

    // A sender on the same host has the same clock.
    let ahead = float("local", server.host.wall(), 1.0);
    server.rig.write([ahead.clone()]);
    server.run_for(Millis::hours(1));
    server.assert_shows(&[ahead.clone()].into());
    let (server, log) = logged(|| server.keeping_days(15));
    assert!(log.contains("the clock has jumped"), "{log}");
    server.host.error.store(0, SeqCst);
    server.run_for(Millis::hours(30));
    server.assert_shows(&days(1..=10).into_iter().chain([timely, ahead]).collect());
}

#[test]
fn as_time_passes_whole_blocks_go_with_no_grace() {
    let server = Server::with_ten_days(Some(Millis::days(10)));
    let mut expected = days(1..=9);
    // At the end, the cutoff lies among the samples of the ninth day.
    for minutes in [30].repeat(48).into_iter().chain([20]) {
        server.host.ran.fetch_add(Millis::minutes(minutes).0, SeqCst);
        let live = float("live", server.host.wall(), 1.0);
        expected.extend([live.clone()]);
        server.rig.write([live]);
        server.rig.store.wait_until_idle();
    }
    let heard = server.rig.heard.take();
    assert!(noise("m", TODAY - Millis::days(10), 200).all(|(key, _)| covers(&heard, &key)));
    assert_same(&server.on_disk(), &expected);
}

#[test]
fn a_smaller_size_hides_the_oldest_blocks_until_the_disk_is_nearly_full() {
    let server = Server::with_ten_days(None);
    let size = Some(server.rig.store.bytes() * 3 / 4);
    let server = server.with(None, Some(100));
    server.run_for(Millis::hours(2));
    server.assert_shows(&Contents::new());
    let server = server.with(None, size);
    server.assert_shows(&days(1..=7));
    let server = server.with(None, None);
    server.assert_shows(&days(1..=10));

    let server = server.with(None, size);
    server.host.is_nearly_full.store(true, SeqCst);
    assert_same(&server.on_disk(), &days(1..=7));
}

#[test]
fn a_second_mistake_gets_a_day_of_its_own() {
    let server = Server::with_ten_days(None).keeping_days(6);
    server.run_for(Millis::hours(23));
    let server = server.keeping_days(2);
    server.run_for(Millis::hours(2));
    server.assert_shows(&days(1..=2));
    assert_same(&server.on_disk(), &days(1..=6));
}

#[test]
fn cleaning_applies_what_is_due_at_once_to_the_head_too() {
    let server = Server::with_ten_days(None);
    server.rig.write(noise("backfill", TODAY - Millis::days(40), 10));
    let time = Millis::days(2) - Millis::minutes(20);
    let server = server.with(Some(time), None);
    let mut expected = days(1..=2);
    expected.retain(|(_, at), _| *at >= TODAY - time);
    server.assert_shows(&expected);
    let grace = |server: &Server| {
        let register = |registry: &mut _| server.rig.store.register_metrics(registry);
        exported(register, "promgrid_store_retention_grace_seconds")
    };
    assert_eq!(grace(&server), 86_400.0);
    server.rig.store.clean_tombstones().unwrap();
    assert_eq!(grace(&server), 0.0);
    assert_same(&server.on_disk(), &expected);
}
