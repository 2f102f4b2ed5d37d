//! One script of writes, flushes, compactions and deletions, with a crash or a fault at every step.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use promgrid::model::{Millis, TimeRange};
use promgrid::store::{CommitError, DiskStep, Store, StoreOptions, check};
use tempfile::TempDir;

use super::disk::{Fate, Image, Simulated};
use super::harness::*;

enum Action {
    Write(Vec<Sample>),
    Flush,
    Delete(&'static str),
    Clean,
    Restart,
}

fn script() -> Vec<Action> {
    let start = yesterday();
    let scrape = |round: i64| {
        let time = start + Millis::minutes(round);
        let newcomer = format!("c{{round=\"{round}\"}}");
        Action::Write(["a", "b", &newcomer].map(|series| float(series, time, round as f64)).into())
    };
    let late =
        Action::Write(vec![float("a", start - Millis(1), 7.0), float("a", start + Millis(1), 8.0)]);
    use Action::*;
    // The fourth flush of one day sets a compaction off.
    let flushes = [scrape(0), scrape(1), Flush, scrape(2), Flush, scrape(3), Restart, late, Flush];
    flushes
        .into_iter()
        .chain([scrape(4), Flush, scrape(5), Delete("b"), scrape(6), Clean])
        .collect()
}

/// What the store holds before each action, and after the last.
fn states(script: &[Action]) -> Vec<Contents> {
    let mut states = vec![Contents::new()];
    for action in script {
        let mut next = states.last().unwrap().clone();
        match action {
            Action::Write(samples) => next.extend(samples.iter().cloned()),
            Action::Delete(name) => next.retain(|(series, _), _| series.metric() != *name),
            _ => {}
        }
        states.push(next);
    }
    states
}

/// Runs the script, trying once more whatever fails. `done` counts the finished actions.
fn run(script: &[Action], disk: &Arc<Simulated>, heard: &Arc<Heard>, done: &AtomicUsize) {
    let (folder, states) = (TempDir::new().unwrap(), states(script));
    let options = StoreOptions { disk: Some(disk.clone()), ..StoreOptions::default() };
    let try_open = || Store::open(folder.path(), options.clone(), heard.clone());
    let open = || try_open().or_else(|_| try_open()).unwrap();
    let mut store = open();
    for (index, action) in script.iter().enumerate() {
        let attempt = |store: &Store| match action {
            Action::Write(samples) => fill(store, samples.clone()).commit().map(drop),
            Action::Flush => store.flush(),
            Action::Delete(name) => store.delete(&metric(name), TimeRange::ALL),
            Action::Clean => store.clean_tombstones(),
            Action::Restart => Ok(()),
        };
        if let Err(error) = attempt(&store) {
            assert!(matches!(error, CommitError::Disk(_) | CommitError::Read(_)), "{error}");
            assert_same(&read(&store, &[], TimeRange::ALL).unwrap(), &states[index]);
            attempt(&store).unwrap();
        }
        done.store(index + 1, SeqCst);
        store.wait_until_idle();
        if let Action::Restart = action {
            drop(store);
            store = open();
        }
    }
    assert_same(&read(&store, &[], TimeRange::ALL).unwrap(), states.last().unwrap());
}

/// Says what is wrong with the folder that a crash has left after `done` actions, when the
/// listener had heard of the changes `heard`.
fn judge(
    image: &Image,
    states: &[Contents],
    done: usize,
    heard: &[(String, TimeRange, u64)],
) -> Result<(), String> {
    let (folder, hears) = (image.unpack(), Arc::new(Heard::default()));
    let store = Store::open(folder.path(), hasty(), hears.clone()).map_err(|e| e.to_string())?;
    let found = read(&store, &[], TimeRange::ALL).map_err(|error| error.to_string())?;
    if !states[done..].iter().take(2).any(|state| *state == found) {
        return Err(format!("after {done} actions it holds {found:?}"));
    }
    let (additions, removals): (Vec<_>, Vec<_>) =
        heard.iter().cloned().chain(hears.take()).partition(|(.., added)| *added > 0);
    let gone = |key: &&_| !found.contains_key(key) && !covers(&removals, key);
    let unheard =
        found.keys().find(|key| !covers(&additions, key)).or(states[done].keys().find(gone));
    unheard.map_or(Ok(()), |key| Err(format!("after {done} actions nobody has heard of {key:?}")))
}

/// Crashes in every way before every step and after the last. Returns how many folders that left.
fn crash_everywhere(fate: fn(DiskStep<'_>) -> Fate) -> Result<usize, String> {
    let (script, heard, done) =
        (script(), Arc::new(Heard::default()), Arc::new(AtomicUsize::new(0)));
    let crashes = Arc::new(Mutex::new(BTreeSet::new()));
    let note = {
        let (heard, done, crashes) = (heard.clone(), done.clone(), crashes.clone());
        move |images: Vec<Image>| {
            let crash = |image| (done.load(SeqCst), heard.count(), image);
            crashes.lock().unwrap().extend(images.into_iter().map(crash));
        }
    };
    let note_last = note.clone();
    let disk = Simulated::new(move |step, platters| {
        note(platters.after_any_crash());
        fate(step)
    });
    run(&script, &disk, &heard, &done);
    note_last(disk.inspect(|platters| platters.after_any_crash()));

    let (states, heard, crashes) = (states(&script), heard.take(), crashes.lock().unwrap());
    crashes
        .iter()
        .try_for_each(|(done, told, image)| judge(image, &states, *done, &heard[..*told]))?;
    Ok(crashes.len())
}

#[test]
fn a_power_cut_or_a_kill_at_any_step_loses_nothing_that_was_acknowledged() {
    let folders = crash_everywhere(|_| Fate::Done).unwrap();
    println!("{folders} folders");
    assert!(folders > 200);
}

#[test]
fn the_power_cut_finds_out_any_sync_that_is_taken_out() {
    fn skip_file(step: DiskStep<'_>, ending: &str) -> Fate {
        let is_it =
            matches!(step, DiskStep::Sync(path) if path.to_str().unwrap().ends_with(ending));
        if is_it { Fate::Skipped } else { Fate::Done }
    }
    let omissions: [fn(DiskStep<'_>) -> Fate; 5] = [
        |step| skip_file(step, ".wal"),
        |step| skip_file(step, ".wal.tmp"),
        |step| skip_file(step, ".block.tmp"),
        |step| skip_file(step, "manifest.tmp"),
        |step| if let DiskStep::SyncFolder(_) = step { Fate::Skipped } else { Fate::Done },
    ];
    for (index, omission) in omissions.into_iter().enumerate() {
        assert!(crash_everywhere(omission).is_err(), "omission {index} went unnoticed");
    }
}

#[test]
fn a_fault_at_any_step_changes_nothing_and_a_retry_succeeds() {
    let (script, steps) = (script(), Arc::new(AtomicUsize::new(0)));
    for failing in 0.. {
        steps.store(0, SeqCst);
        let counter = steps.clone();
        let disk = Simulated::new(move |_, _| {
            if counter.fetch_add(1, SeqCst) == failing { Fate::Refused } else { Fate::Done }
        });
        let heard = Arc::new(Heard::default());
        run(&script, &disk, &heard, &AtomicUsize::new(0));
        let heard = heard.take();
        for image in disk.inspect(|platters| [platters.after_power_cut(), platters.after_kill()]) {
            let verdict = judge(&image, &states(&script), script.len(), &heard);
            assert_eq!(verdict, Ok(()), "with step {failing} refused");
        }
        if failing >= steps.load(SeqCst) {
            return assert!(failing > 100);
        }
    }
}

/// A store whose disk refuses the steps that `full` names, while the flag is up.
fn filling_up(
    options: StoreOptions,
    full: fn(DiskStep<'_>) -> bool,
) -> (Rig, Arc<Simulated>, Arc<AtomicBool>) {
    let is_full = Arc::new(AtomicBool::new(false));
    let flag = is_full.clone();
    let disk =
        Simulated::new(
            move |step, _| if flag.load(SeqCst) && full(step) { Fate::Refused } else { Fate::Done },
        );
    (Rig::with(StoreOptions { disk: Some(disk.clone()), ..options }), disk, is_full)
}

#[test]
fn a_full_disk_or_a_failing_sync_refuses_writes_until_it_is_over() {
    let faults: [fn(DiskStep<'_>) -> bool; 2] =
        [|step| matches!(step, DiskStep::Write(_)), |step| matches!(step, DiskStep::Sync(_))];
    for fault in faults {
        let (rig, disk, is_full) = filling_up(StoreOptions::default(), fault);
        let [before, during] =
            ["before", "during"].map(|name| Contents::from_iter(noise(name, yesterday(), 9)));
        rig.write(before.clone());
        is_full.store(true, SeqCst);
        for _ in 0..2 {
            let refused = fill(&rig.store, during.clone()).commit();
            assert!(matches!(refused, Err(CommitError::Disk(_))), "{refused:?}");
            assert!(rig.store.flush().is_err());
            assert_same(&rig.contents(), &before);
        }
        is_full.store(false, SeqCst);
        assert_eq!(rig.write(during.clone()).duplicates, 0);

        let survivor =
            Rig::open(disk.inspect(|platters| platters.after_power_cut()).unpack(), hasty());
        assert_same(&survivor.contents(), &before.into_iter().chain(during).collect());
        rig.store.close().unwrap();
        assert!(check(rig.folder.path()).unwrap().faults.is_empty());
    }
}

#[test]
fn writes_are_held_back_and_then_refused_while_flushes_cannot_keep_up() {
    let head_bytes = 20_000;
    let options =
        StoreOptions { head_bytes, patience: Duration::from_millis(20), ..StoreOptions::default() };
    let blocks = |step: DiskStep<'_>| matches!(step, DiskStep::Create(path) if path.to_str().unwrap().contains(".block"));
    let (rig, _, is_full) = filling_up(options, blocks);
    is_full.store(true, SeqCst);
    let batch = |round: i64| noise("m", yesterday() + Millis::minutes(25 * (round - 100)), 100);
    let failure = |round| Some((round, fill(&rig.store, batch(round)).commit().err()?));
    let (refused, error) = (0..100).find_map(failure).unwrap();
    assert!(matches!(error, CommitError::Overloaded), "{error}");
    assert!(rig.store.bytes() < 3 * head_bytes as u64);

    is_full.store(false, SeqCst);
    crate::support::eventually("room", || fill(&rig.store, batch(refused)).commit().is_ok());
    assert_same(&rig.restart().contents(), &(0..=refused).flat_map(batch).collect());
}
