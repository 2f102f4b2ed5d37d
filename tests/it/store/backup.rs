//! Backups, snapshots and restores.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use promgrid::model::{Metadata, Millis, TimeRange};
use promgrid::store::{OpenError, StoreOptions, backup, restore};
use tempfile::TempDir;

use super::harness::*;

#[test]
fn a_backup_during_writes_holds_whole_batches_and_all_that_were_acknowledged() {
    const ROUNDS: i64 = 150;
    let (rig, start) = (Rig::with(StoreOptions { head_bytes: 1_000, ..hasty() }), yesterday());
    let batch = |round| noise("m", start + Millis::minutes(5 * round), 20);
    let acknowledged = AtomicI64::new(0);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for round in 0..ROUNDS {
                rig.write(batch(round));
                acknowledged.store(round + 1, SeqCst);
            }
        });
        let mut last = false;
        while !last {
            last = writer.is_finished();
            let (before, copy) = (acknowledged.load(SeqCst), TempDir::new().unwrap());
            backup(rig.folder.path(), copy.path()).unwrap();
            let found = Rig::open(copy, hasty()).contents();
            assert_same(
                &found,
                &(0..before.max(found.len() as i64 / 20)).flat_map(batch).collect(),
            );
        }
    });
}

#[test]
fn a_snapshot_keeps_its_moment_and_restores_without_grids() {
    let rig = Rig::new();
    let mut batch =
        fill(&rig.store, noise("kept", yesterday(), 50).chain(noise("deleted", yesterday(), 50)));
    batch.push_metadata("kept", Metadata::default());
    batch.commit().unwrap();
    rig.store.delete(&metric("deleted"), TimeRange::ALL).unwrap();
    rig.write(noise("logged", yesterday(), 50));
    std::fs::create_dir(rig.folder.path().join("grids")).unwrap();
    let (expected, name) = (rig.contents(), rig.store.snapshot().unwrap());
    rig.store.delete(&[], TimeRange::ALL).unwrap();
    rig.store.clean_tombstones().unwrap();

    let (snapshot, restored) =
        (rig.folder.path().join("snapshots").join(name), TempDir::new().unwrap());
    assert_eq!(restore(&snapshot, restored.path()).unwrap().files, 4);
    assert!(matches!(restore(&snapshot, restored.path()), Err(OpenError::NotEmpty(_))));
    let restored = Rig::open(restored, hasty());
    assert_same(&restored.contents(), &expected);
    assert_eq!(restored.store.metadata(None).len(), 1);
}

#[test]
fn a_damaged_backup_is_refused_and_leaves_nothing_behind() {
    let rig = Rig::new();
    rig.write(noise("m", yesterday() - Millis::minutes(10), 100));
    rig.store.close().unwrap();
    let (source, target) = (rig.stop(), TempDir::new().unwrap());
    flip_bit(files(source.path(), "block").last().unwrap(), |length| length / 2);
    assert!(matches!(restore(source.path(), target.path()), Err(OpenError::Damaged(_))));
    assert_eq!(target.path().read_dir().unwrap().count(), 0);
}
