//! Backups, snapshots and restores.

use std::fs;
use std::num::NonZero;
use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use promgrid::model::{Metadata, Millis, TimeRange};
use promgrid::store::backup::{Archive, BackupError};
use promgrid::store::{OpenError, StoreOptions, backup, restore};
use tempfile::TempDir;

use super::harness::*;

fn restored(archive: &Archive, number: Option<u64>) -> Rig {
    let folder = TempDir::new().unwrap();
    restore(archive, number, folder.path()).unwrap();
    Rig::open(folder, hasty())
}

fn piece_bytes(archive: &Path) -> u64 {
    let pieces = archive.join("pieces").read_dir().unwrap();
    pieces.map(|piece| piece.unwrap().metadata().unwrap().len()).sum()
}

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
        let (mut last, place) = (false, TempDir::new().unwrap());
        let archive = Archive::folder(place.path());
        while !last {
            last = writer.is_finished();
            let before = acknowledged.load(SeqCst);
            backup(rig.folder.path(), None, &archive).unwrap();
            let found = restored(&archive, None).contents();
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
    fs::create_dir_all(rig.folder.path().join("grids")).unwrap();
    let (expected, name) = (rig.contents(), rig.store.snapshot().unwrap());
    rig.store.delete(&[], TimeRange::ALL).unwrap();
    rig.store.clean_tombstones().unwrap();

    let (snapshot, restored) =
        (Archive::folder(&rig.folder.path().join("snapshots").join(name)), TempDir::new().unwrap());
    assert_eq!(restore(&snapshot, None, restored.path()).unwrap().files, 4);
    assert!(matches!(
        restore(&snapshot, None, restored.path()),
        Err(BackupError::Folder(OpenError::NotEmpty(_)))
    ));
    let restored = Rig::open(restored, hasty());
    assert_same(&restored.contents(), &expected);
    assert_eq!(restored.store.metadata(None).len(), 1);
}

#[test]
fn a_damaged_snapshot_is_refused_and_leaves_nothing_behind() {
    let rig = Rig::new();
    rig.write(noise("m", yesterday() - Millis::minutes(10), 100));
    rig.store.close().unwrap();
    let (source, target) = (rig.stop(), TempDir::new().unwrap());
    flip_bit(files(source.path(), "block").last().unwrap(), |length| length / 2);
    let restored = restore(&Archive::folder(source.path()), None, target.path());
    assert!(matches!(restored, Err(BackupError::Folder(OpenError::Damaged(_)))));
    assert_eq!(target.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_second_backup_copies_only_what_is_new_and_each_can_be_restored() {
    let (rig, place, start) = (Rig::new(), TempDir::new().unwrap(), yesterday());
    let (archive, mut moments) = (Archive::folder(place.path()), Vec::new());
    let mut back_up = || {
        moments.push(rig.contents());
        backup(rig.folder.path(), None, &archive).unwrap()
    };
    rig.write(noise("flushed", start, 2000));
    rig.store.flush().unwrap();
    rig.write(noise("logged", start, 2000));
    let first = back_up();
    assert!(first.bytes > 2 * 2000 * 6 && first.copied_bytes == first.bytes);
    assert_eq!(back_up().copied_bytes, 0);
    rig.write(noise("more", start, 10));
    let third = back_up();
    assert_eq!(third.copied_bytes, third.bytes - first.bytes);
    assert_eq!(piece_bytes(place.path()), third.bytes);
    rig.store.delete(&metric("flushed"), TimeRange::ALL).unwrap();
    rig.store.clean_tombstones().unwrap();
    let last = back_up();

    assert_eq!(Vec::from_iter(archive.list().unwrap().iter().map(|own| own.number)), [1, 2, 3, 4]);
    for (number, expected) in (1..).zip(&moments) {
        assert_same(&restored(&archive, Some(number)).contents(), expected);
    }
    assert_eq!(archive.keep_newest(NonZero::new(2).unwrap()).unwrap(), 2);
    assert_same(&restored(&archive, Some(3)).contents(), &moments[2]);
    let gone = restore(&archive, Some(2), TempDir::new().unwrap().path());
    assert!(matches!(gone, Err(BackupError::Unknown { number: 2, .. })));
    archive.keep_newest(NonZero::new(1).unwrap()).unwrap();
    assert_eq!(piece_bytes(place.path()), last.bytes);
    assert_same(&restored(&archive, None).contents(), &moments[3]);
}

#[test]
fn stores_with_the_same_file_names_can_share_an_archive() {
    let place = TempDir::new().unwrap();
    let archive = Archive::folder(place.path());
    for name in ["a", "b"] {
        let rig = Rig::new();
        rig.write(noise(name, yesterday(), 50));
        rig.store.flush().unwrap();
        rig.write(noise(name, yesterday() + Millis::hours(1), 50));
        backup(rig.folder.path(), None, &archive).unwrap();
        assert_same(&restored(&archive, None).contents(), &rig.contents());
    }
}

#[test]
fn damage_in_any_file_of_a_backup_fails_its_restore_and_what_is_gone_is_copied_again() {
    let (rig, place) = (Rig::new(), TempDir::new().unwrap());
    let archive = Archive::folder(place.path());
    rig.write(noise("flushed", yesterday(), 50));
    rig.store.flush().unwrap();
    rig.write(noise("logged", yesterday(), 50));
    backup(rig.folder.path(), None, &archive).unwrap();
    let within = |name| place.path().join(name).read_dir().unwrap().map(|own| own.unwrap().path());
    let files = Vec::from_iter(within("pieces").chain(within("backups")));
    assert_eq!(files.len(), 4);
    for file in &files {
        let target = TempDir::new().unwrap();
        flip_bit(file, |length| length / 2);
        assert!(matches!(restore(&archive, None, target.path()), Err(BackupError::Damaged(_))));
        assert_eq!(target.path().read_dir().unwrap().count(), 0);
        flip_bit(file, |length| length / 2);
    }
    within("pieces").for_each(|piece| fs::remove_file(piece).unwrap());
    backup(rig.folder.path(), None, &archive).unwrap();
    assert_same(&restored(&archive, None).contents(), &rig.contents());
}

#[test]
fn a_damaged_store_gives_no_backup_and_a_place_in_other_use_is_left_alone() {
    let (rig, place) = (Rig::new(), TempDir::new().unwrap());
    rig.write(noise("m", yesterday(), 100));
    rig.store.close().unwrap();
    let (source, archive) = (rig.stop(), Archive::folder(place.path()));
    let into_itself = backup(source.path(), None, &Archive::folder(source.path()));
    assert!(matches!(into_itself, Err(BackupError::Foreign(_))));
    flip_bit(files(source.path(), "block").last().unwrap(), |length| length / 2);
    assert!(matches!(backup(source.path(), None, &archive), Err(BackupError::Read(_))));
    assert!(matches!(archive.list(), Err(BackupError::Empty(_))));
}

#[test]
fn backups_and_snapshots_carry_ledgers_and_the_state_of_alerts() {
    let (rig, place) = (Rig::new(), TempDir::new().unwrap());
    let ledger = rig.store.ledger("senders", |_| Ok(())).unwrap();
    ledger.append(|entries| entries.push(7));
    ledger.sync().unwrap();
    let rules = rig.folder.path().join("rules");
    fs::create_dir(&rules).unwrap();
    ["a.state", "b.state.tmp"].iter().for_each(|name| fs::write(rules.join(name), name).unwrap());
    backup(rig.folder.path(), None, &Archive::folder(place.path())).unwrap();
    let snapshot = rig.folder.path().join("snapshots").join(rig.store.snapshot().unwrap());
    for copy in [place.path(), &snapshot] {
        let (rig, mut entries) = (restored(&Archive::folder(copy), None), Vec::new());
        rig.store.ledger("senders", |input| input.byte().map(|own| entries.push(own))).unwrap();
        let rules = rig.folder.path().join("rules");
        assert_eq!((entries, rules.read_dir().unwrap().count()), (vec![7], 1));
        assert_eq!(fs::read(rules.join("a.state")).unwrap(), b"a.state");
    }
}

#[test]
fn a_backup_by_the_first_release_which_is_a_data_folder_is_restored() {
    let saved = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/store/format-1"));
    let folder = TempDir::new().unwrap();
    restore(&Archive::folder(saved), None, folder.path()).unwrap();
    let [before, after] = [saved, folder.path()].map(|own| promgrid::store::check(own).unwrap());
    assert!(after.faults.is_empty() && after.samples > 0);
    assert_eq!((after.files, after.samples), (before.files, before.samples));
}
