//! Writes that go into the head side by side, and upkeep that is spread over threads.

use std::sync::{Arc, Barrier, Mutex};
use std::thread;
use std::time::Duration;

use promgrid::model::{Millis, TimeRange};
use promgrid::store::{Change, ChangeListener, Refusal, Store};

use super::harness::*;
use crate::support::eventually;

/// Keeps a write to the metric `slow` in flight for as long as somebody holds it.
#[derive(Default)]
struct Gate(Mutex<()>);

impl ChangeListener for Gate {
    fn changed(&self, changes: &[Change<'_>]) {
        if changes.iter().any(|change| change.metric == "slow") {
            drop(self.0.lock());
        }
    }
}

#[test]
fn a_write_in_flight_holds_up_only_its_own_series_and_a_flush() {
    let (folder, gate, now) =
        (tempfile::tempdir().unwrap(), Arc::new(Gate::default()), Millis::now());
    let store = Store::open(folder.path(), hasty(), gate.clone()).unwrap();
    let write = |name, at| fill(&store, [float(name, now + Millis(at), 1.0)]).commit().unwrap();
    let count = |name| read(&store, &metric(name), TimeRange::ALL).unwrap().len();
    write("slow", 0);
    write("other", 0);
    thread::scope(|scope| {
        let held = gate.0.lock().unwrap();
        scope.spawn(|| write("slow", 1));
        eventually("the slow write to be visible", || count("slow") == 2);
        assert_eq!(write("other", 1).floats, 1);
        // It adds nothing, so only its turn can hold it up.
        let retry = scope.spawn(|| write("slow", 1));
        thread::sleep(Duration::from_millis(50));
        let flush = scope.spawn(|| store.flush().unwrap());
        thread::sleep(Duration::from_millis(100));
        assert_eq!((retry.is_finished(), flush.is_finished()), (false, false));
        drop(held);
        assert_eq!(retry.join().unwrap().duplicates, 1);
    });
    assert_eq!((count("slow"), count("other")), (2, 2));
}

#[test]
fn of_rivals_for_one_time_the_one_that_was_acknowledged_stays_even_after_a_crash() {
    const WRITERS: usize = 4;
    let (rig, start, barrier) = (Rig::new(), yesterday(), Barrier::new(WRITERS));
    let race = |writer: usize| {
        let won = |round: i64| {
            let time = start + Millis::hours(round / 10) + Millis(round);
            let contested = float("m", time, writer as f64);
            // Batches of unlike lengths reach their last sample in another order than the log's.
            let own = format!("p{{w={writer},r={round}}}");
            let padding = noise(&own, start, 300 * writer as i64);
            let batch = fill(&rig.store, padding.chain([contested.clone()]));
            barrier.wait();
            let conflicts = batch.commit().unwrap().refused[Refusal::Conflict as usize];
            (conflicts == 0).then_some(contested)
        };
        Vec::from_iter((0..100).filter_map(won))
    };
    let winners = thread::scope(|scope| {
        let writers = Vec::from_iter((0..WRITERS).map(|writer| scope.spawn(move || race(writer))));
        Vec::from_iter(writers.into_iter().flat_map(|writer| writer.join().unwrap()))
    });
    assert_eq!(winners.len(), 100);
    let stored = |rig: &Rig| read(&rig.store, &metric("m"), TimeRange::ALL).unwrap();
    let winners = Contents::from_iter(winners);
    assert_same(&stored(&rig), &winners);
    assert_same(&stored(&rig.restart()), &winners);
}

/// That many series are several parcels, whose borders cut chains and share a column of times.
#[test]
fn a_dense_block_that_several_threads_have_packed_reads_back_and_has_its_times_once() {
    const HISTOGRAMS: usize = 1500;
    let (rig, start) = (Rig::new(), yesterday() - Millis::days(3));
    let times =
        Vec::from_iter((0..40).map(|at| start + Millis::seconds(30 * at) + Millis(at * at * at)));
    let value = |id: usize, bucket: usize, at: usize| ((at * at * at + id) * 999 + bucket) as f64;
    let series = |id, bucket| crate::support::labels(&format!("m{{id={id},le={}}}", 1 << bucket));
    let mut batch = rig.store.batch();
    for (id, bucket) in (0..HISTOGRAMS).flat_map(|id| (0..10).map(move |bucket| (id, bucket))) {
        let own = series_in(&mut batch, &series(id, bucket));
        for (at, &time) in times.iter().enumerate() {
            batch.push_float(own, time, Millis::ZERO, value(id, bucket, at));
        }
    }
    batch.commit().unwrap();
    rig.store.flush().unwrap();
    rig.store.wait_until_idle();
    // The index takes 30 bytes a series. Unchained values would take 110, and times 70.
    assert!(rig.store.bytes() < 10 * HISTOGRAMS as u64 * 70, "{}", rig.store.bytes());
    let selection = rig.store.select(&metric("m"), TimeRange::ALL).unwrap();
    assert_eq!(selection.len(), 10 * HISTOGRAMS);
    let mut reader = selection.reader();
    for row in 0..selection.len() {
        let labels = selection.labels(row);
        let [id, le] = ["id", "le"].map(|name| labels.get(name).parse::<usize>().unwrap());
        let samples = reader.read(row, TimeRange::ALL).unwrap();
        assert_eq!(samples.times, times);
        assert!(
            (0..40).map(|at| value(id, le.ilog2() as usize, at)).eq(samples.values.iter().copied())
        );
    }
}
