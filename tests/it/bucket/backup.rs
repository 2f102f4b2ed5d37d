//! Backups to a bucket, and of a store whose blocks are in one.

use promgrid::bucket::Bucket;
use promgrid::store::backup::{Archive, BackupError};

use super::*;

fn client(link: &Link) -> Arc<Bucket> {
    Bucket::new(link.options(NO_CACHE, LONG_LEASE).unwrap()).unwrap()
}

fn restored_total(archive: &Archive, number: u64) -> f64 {
    let restore = |options: &mut EngineOptions| {
        store::restore(archive, Some(number), &options.folder).unwrap();
    };
    total(&Fixture::with(restore)).unwrap()
}

#[test]
fn blocks_that_were_dropped_are_read_from_the_bucket_once_and_not_into_the_cache() {
    let (link, place) = (Link::to_new_bucket(), Link::to_new_bucket());
    let (fixture, archive) = (serve(&link, NO_CACHE), Archive::bucket(client(&place)));
    write(&fixture, 0..20);
    log(&fixture, 48..49);
    fixture.engine.ship().unwrap();
    let (folder, reader) = (fixture.engine.store().folder(), link.another());
    let unaided = store::backup(folder, None, &archive);
    assert!(matches!(unaided, Err(BackupError::Bucket(BucketError::NotConfigured))));

    let first = store::backup(folder, Some(&client(&reader)), &archive).unwrap();
    assert!(share_at_hand(&fixture) < 0.1);
    log(&fixture, 49..50);
    reader.judge(|_| Fate::Fails);
    let second = store::backup(folder, Some(&client(&reader)), &archive).unwrap();
    assert_eq!(second.copied_bytes, second.bytes - first.bytes);
    assert_eq!(place.list("pieces").iter().map(|(_, bytes)| bytes).sum::<u64>(), second.bytes);

    let flushed = written(0..20, 0..PODS);
    assert_eq!(restored_total(&archive, 1), flushed + written(48..49, 0..PODS));
    assert_eq!(archive.keep_newest(1.try_into().unwrap()).unwrap(), 1);
    assert_eq!(restored_total(&archive, 2), flushed + written(48..50, 0..PODS));
}

#[test]
fn a_block_that_the_bucket_has_damaged_gives_no_backup() {
    let link = Link::to_new_bucket();
    let (fixture, place) = (serve(&link, NO_CACHE), tempfile::tempdir().unwrap());
    write(&fixture, 0..20);
    fixture.engine.close().unwrap();
    for (path, _) in link.objects() {
        let mut bytes = link.get(&path);
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        link.put(&path, bytes);
    }
    let (folder, archive) = (fixture.engine.store().folder(), Archive::folder(place.path()));
    let saved = store::backup(folder, Some(&client(&link)), &archive);
    assert!(matches!(saved, Err(BackupError::Bucket(BucketError::Damaged(_)))));
}

#[test]
fn a_backup_that_is_cut_short_is_none_and_the_next_goes_on_from_it() {
    let (fixture, place) = (Fixture::new(), Link::to_new_bucket());
    let (folder, archive) = (fixture.engine.store().folder(), Archive::bucket(client(&place)));
    write(&fixture, 0..2);
    log(&fixture, 2..3);
    place.judge(|own| if own == Request::UploadBlock { Fate::Fails } else { Fate::Succeeds });
    assert!(store::backup(folder, None, &archive).is_err());
    assert!(matches!(archive.list(), Err(BackupError::Empty(_))));
    place.judge(|_| Fate::Succeeds);
    let saved = store::backup(folder, None, &archive).unwrap();
    assert!(saved.copied_bytes <= saved.bytes - fixture.engine.store().wal_end().1);
    assert_eq!(restored_total(&archive, 1), written(0..3, 0..PODS));
}

#[test]
fn a_servers_own_prefix_takes_no_backup() {
    let link = Link::to_new_bucket();
    let fixture = serve(&link, NO_CACHE);
    let saved =
        store::backup(fixture.engine.store().folder(), None, &Archive::bucket(client(&link)));
    assert!(matches!(saved, Err(BackupError::Foreign(_))));
}
