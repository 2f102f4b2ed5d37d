//! Folders that are locked, foreign, torn or damaged.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use promgrid::model::{Metadata, Millis, TimeRange};
use promgrid::store::{OpenError, ReadError, check, repair};
use tempfile::TempDir;

use super::harness::*;

fn listing(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap_or_default())).collect()
}

/// Why the folder does not open. Trying must not change it.
fn refusal(folder: &Path) -> OpenError {
    let before = listing(folder);
    let error = open(folder).err().unwrap();
    assert!(listing(folder) == before);
    error
}

#[test]
fn a_folder_in_use_is_refused() {
    let rig = Rig::new();
    rig.store.wait_until_idle();
    assert!(matches!(refusal(rig.folder.path()), OpenError::Locked(_)));
    assert!(matches!(repair(rig.folder.path()), Err(OpenError::Locked(_))));
}

#[test]
fn a_foreign_folder_is_refused_untouched_and_an_empty_volume_is_taken() {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("lost+found")).unwrap();
    fs::create_dir(folder.path().join("chunks_head")).unwrap();
    assert!(
        matches!(refusal(folder.path()), OpenError::Foreign { entry, .. } if entry == "chunks_head")
    );
    assert!(matches!(repair(folder.path()), Err(OpenError::Foreign { .. })));
    fs::remove_dir(folder.path().join("chunks_head")).unwrap();
    assert!(matches!(repair(folder.path()), Err(OpenError::NoData(_))));
    assert_eq!(listing(folder.path()).len(), 1);
    open(folder.path()).unwrap();
}

/// A block of `a` and `b`, and a WAL with one frame each for `c`, `d` and `c` again.
fn populated() -> (TempDir, [Contents; 4]) {
    let (rig, start) = (Rig::new(), yesterday());
    let flushed = noise("a", start, 2000).chain(noise("b", start, 2000)).collect();
    let logged = |name, hour| Contents::from_iter(noise(name, start + Millis::hours(hour), 100));
    let batches = [flushed, logged("c", 0), logged("d", 0), logged("c", 1)];
    let mut first = fill(&rig.store, batches[0].clone());
    first.push_metadata("a", Metadata::default());
    first.commit().unwrap();
    rig.store.close().unwrap();
    let rig = rig.restart();
    batches[1..].iter().for_each(|batch| drop(rig.write(batch.clone())));
    (rig.stop(), batches)
}

fn union<'a>(batches: impl IntoIterator<Item = &'a Contents>) -> Contents {
    batches.into_iter().flat_map(Contents::clone).collect()
}

fn the(folder: &TempDir, extension: &str) -> PathBuf {
    let [file] = files(folder.path(), extension).try_into().unwrap();
    file
}

#[test]
fn a_newer_format_of_any_file_is_refused_untouched() {
    let (folder, _) = populated();
    let named = ["manifest", "metadata"].map(|name| folder.path().join(name));
    for file in named.into_iter().chain([the(&folder, "block"), the(&folder, "wal")]) {
        let original = fs::read(&file).unwrap();
        let mut header = [&original[..8], &3u32.to_le_bytes()].concat();
        header.extend(crc_fast::crc32_iso_hdlc(&header).to_le_bytes());
        fs::write(&file, [&header, &original[16..]].concat()).unwrap();
        assert!(matches!(refusal(folder.path()), OpenError::NewerFormat { version: 3, .. }));
        assert!(matches!(repair(folder.path()), Err(OpenError::NewerFormat { .. })));
        fs::write(&file, original).unwrap();
    }
}

#[test]
fn a_torn_tail_is_cut_and_writes_go_on_after_it() {
    let (folder, batches) = populated();
    let wal = the(&folder, "wal");
    let bytes = fs::read(&wal).unwrap();
    fs::write(&wal, &bytes[..bytes.len() - 5]).unwrap();
    assert!(check(folder.path()).unwrap().faults.is_empty());
    let rig = Rig::open(folder, hasty());
    assert_same(&rig.contents(), &union(&batches[..3]));
    rig.write(batches[3].clone());
    assert_same(&rig.restart().contents(), &union(&batches));
}

/// Repairs a folder with one fault, in `file`, and returns what it then holds.
fn repaired(folder: TempDir, file: &Path) -> Contents {
    let damaged = fs::read(file).ok();
    fs::create_dir(folder.path().join("grids")).unwrap();
    let found = check(folder.path()).unwrap();
    assert_eq!(Vec::from_iter(found.faults.iter().map(|fault| &*fault.damage.file)), [file]);
    let report = repair(folder.path()).unwrap();
    assert_eq!(report.faults[0].set_aside.as_ref().map(|kept| fs::read(kept).unwrap()), damaged);
    assert!(!folder.path().join("grids").exists());
    assert!(check(folder.path()).unwrap().faults.is_empty());
    let contents = Rig::open(folder, hasty()).contents();
    assert_eq!(contents.len() as u64, report.samples);
    contents
}

#[test]
fn damage_inside_the_wal_is_reported_and_a_repair_keeps_the_other_frames() {
    let (folder, batches) = populated();
    let wal = the(&folder, "wal");
    flip_bit(&wal, |length| length / 2);
    assert!(
        matches!(refusal(folder.path()), OpenError::Damaged(at) if at.file == wal && at.offset > 16)
    );
    assert_same(&repaired(folder, &wal), &union([0, 1, 3].map(|index| &batches[index])));
}

#[test]
fn a_repair_drops_samples_whose_series_was_in_a_lost_frame() {
    let (folder, batches) = populated();
    let wal = the(&folder, "wal");
    flip_bit(&wal, |_| 17);
    assert_same(&repaired(folder, &wal), &union([&batches[0], &batches[2]]));
}

#[test]
fn damage_in_a_block_fails_only_the_reads_that_need_it() {
    let (folder, batches) = populated();
    let block = the(&folder, "block");
    flip_bit(&block, |length| length * 3 / 4);
    let rig = Rig::open(folder, hasty());
    let mut results = ["a", "b"].map(|name| read(&rig.store, &metric(name), TimeRange::ALL));
    results.sort_by_key(Result::is_err);
    let [Ok(spared), Err(ReadError::Damaged(damage))] = results else { panic!("one should fail") };
    assert_eq!((spared.len(), damage.file, damage.offset % 4096), (2000, block.clone(), 0));

    // Compaction must neither stall on the block nor drop it.
    let mut expected = union(batches[1..].iter().chain([&spared]));
    for minute in 0..12 {
        let more = Vec::from_iter(noise("e", yesterday() + Millis(minute), 1000));
        expected.extend(more.clone());
        rig.write(more);
        rig.store.flush().unwrap();
        rig.store.wait_until_idle();
    }
    assert!(files(rig.folder.path(), "block").len() < 8);
    assert_same(&repaired(rig.stop(), &block), &expected);
}

#[test]
fn a_block_that_is_missing_or_has_lost_its_ends_fails_only_queries_of_its_time() {
    let harms: [fn(&Path); 4] = [
        |block| fs::remove_file(block).unwrap(),
        |block| fs::write(block, b"").unwrap(),
        |block| flip_bit(block, |length| length - 9),
        |block| flip_bit(block, |length| length - 200),
    ];
    for harm in harms {
        let (folder, batches) = populated();
        let block = the(&folder, "block");
        harm(&block);
        let (rig, recent) = (Rig::open(folder, hasty()), float("a", Millis::now(), 1.0));
        rig.write([recent.clone()]);
        assert!(matches!(
            rig.store.select(&metric("a"), TimeRange::ALL),
            Err(ReadError::Damaged(_))
        ));
        assert_eq!(read(&rig.store, &metric("a"), TimeRange::at(recent.0.1)).unwrap().len(), 1);
        let expected = union(batches[1..].iter().chain([&[recent].into()]));
        assert_same(&repaired(rig.stop(), &block), &expected);
    }
}

#[test]
fn a_lost_manifest_or_metadata_file_costs_no_sample() {
    type Harm = fn(&Path);
    let harms: [(&str, Harm); 3] = [
        ("manifest", |file| fs::remove_file(file).unwrap()),
        ("manifest", |file| flip_bit(file, |length| length / 2)),
        ("metadata", |file| flip_bit(file, |length| length / 2)),
    ];
    for (name, harm) in harms {
        let (folder, batches) = populated();
        let file = folder.path().join(name);
        harm(&file);
        assert!(
            matches!(refusal(folder.path()), OpenError::Damaged(damage) if damage.file == file)
        );
        assert_same(&repaired(folder, &file), &union(&batches));
    }
}

#[test]
fn a_check_finds_a_flipped_bit_anywhere_but_in_the_last_frame() {
    let rig = Rig::new();
    rig.write(noise("a", yesterday(), 5));
    rig.store.flush().unwrap();
    rig.write(noise("b", yesterday(), 5));
    let guarded = fs::metadata(the(&rig.folder, "wal")).unwrap().len() as usize;
    rig.write(noise("c", yesterday(), 5));
    let folder = rig.stop();
    for (file, end) in [
        (folder.path().join("manifest"), usize::MAX),
        (the(&folder, "block"), usize::MAX),
        (the(&folder, "wal"), guarded),
    ] {
        for offset in 0..end.min(fs::read(&file).unwrap().len()) {
            flip_bit(&file, |_| offset);
            assert_eq!(check(folder.path()).unwrap().faults[0].damage.file, file, "at {offset}");
            flip_bit(&file, |_| offset);
        }
    }
}

#[test]
fn a_page_that_the_disk_cannot_read_fails_one_read_and_is_asked_for_again() {
    let (folder, batches) = populated();
    let (block, rig) = (the(&folder, "block"), Rig::open(folder, hasty()));
    rig.store.wait_until_idle();
    // Once its checksums have passed, nothing but the fault itself can tell.
    assert_same(&rig.contents(), &union(&batches));
    let (selection, watch) =
        (rig.store.select(&[], TimeRange::ALL).unwrap(), rig.store.watch_reads());
    let (bytes, file) =
        (fs::read(&block).unwrap(), fs::File::options().write(true).open(&block).unwrap());

    // The kernel treats a page past the end of a file as it does one that the disk fails to read.
    file.set_len(4096).unwrap();
    let failed = read_selection(&selection, TimeRange::ALL);
    assert!(matches!(failed, Err(ReadError::Damaged(damage)) if damage.file == block));
    assert!(watch.check().is_err(), "the labels were unreadable too");
    file.write_all_at(&bytes, 0).unwrap();
    assert_same(&rig.contents(), &union(&batches));
}

#[test]
fn a_check_knows_the_files_of_other_layers_and_a_repair_keeps_a_ledgers_good_entries() {
    let (folder, batches) = populated();
    let entries = |rig: &Rig| {
        let mut entries = Vec::new();
        let ledger = rig
            .store
            .ledger("senders", |input| input.array::<100>().map(|own| entries.push(own[0])));
        (ledger.unwrap(), entries)
    };
    let rig = Rig::open(folder, hasty());
    let (ledger, _) = entries(&rig);
    for entry in 1..=3 {
        ledger.append(|out| out.extend([entry; 100]));
        ledger.sync().unwrap();
    }
    let folder = rig.stop();
    fs::create_dir(folder.path().join("rules")).unwrap();
    fs::write(folder.path().join("queried.json"), "{}").unwrap();
    assert!(check(folder.path()).unwrap().faults.is_empty());

    let [log] = files(&folder.path().join("ingest/senders"), "wal").try_into().unwrap();
    flip_bit(&log, |length| length / 2);
    let side_files = ["vouchers", "retention"].map(|name| folder.path().join(name));
    side_files.iter().for_each(|file| fs::write(file, "torn").unwrap());
    let faults = repair(folder.path()).unwrap().faults;
    assert!(faults.iter().map(|fault| &fault.damage.file).eq(side_files.iter().chain([&log])));
    assert!(check(folder.path()).unwrap().faults.is_empty());
    let rig = Rig::open(folder, hasty());
    assert_eq!(entries(&rig).1, [1, 3]);
    assert_same(&rig.contents(), &union(&batches));
}
