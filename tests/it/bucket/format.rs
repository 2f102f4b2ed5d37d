//! What earlier releases have stored, which every later one must open.
//!
//! `format-1` is a bucket as the first release leaves it after a clean stop, and the data folder
//! that wrote it. They have two blocks, a tombstone, metadata and grids. `format-2` is a bucket
//! whose writer has crashed, with a block, a WAL and a side file, and two backups of that writer.

use promgrid::model::{Metadata, MetricKind};
use promgrid::store::backup::Archive;

use super::*;

fn saved(path: &str) -> PathBuf {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/bucket")).join(path)
}

/// The name and the contents of each file in a folder.
fn entries(folder: &Path) -> impl Iterator<Item = (String, Vec<u8>)> + use<> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|own| (own.file_name().into_string().unwrap(), fs::read(own.path()).unwrap()))
}

fn bucket_of(folder: &Path) -> Link {
    let link = Link::to_new_bucket();
    link.put("lease", fs::read(folder.join("lease")).unwrap());
    entries(&folder.join("objects"))
        .for_each(|(name, own)| link.put(&format!("objects/{name}"), own));
    link
}

fn assert_whole(fixture: &Fixture) {
    let sum =
        |hour, summaries| ask(fixture, "sum(sum_over_time(m[10d]))", hour, summaries).unwrap().0;
    for summaries in [Summaries::Off, Summaries::Prefer] {
        assert_eq!(sum(100, summaries), written(0..6, 0..PODS));
        assert_eq!(sum(700, summaries), written(600..601, 0..4));
        let expected: f64 = (0..PODS).map(|pod| value(pod, 5 * SCRAPES_AN_HOUR)).sum();
        assert_eq!(ask(fixture, "sum(m)", 5, summaries).unwrap().0, expected);
    }
    let metadata = Metadata { kind: MetricKind::Gauge, help: "Noise.".into(), unit: "jobs".into() };
    assert_eq!(fixture.engine.store().metadata(None)["m"], [metadata]);
}

#[test]
fn a_bucket_of_format_1_opens_whole_with_its_folder_and_without() {
    for has_folder in [false, true] {
        let link = bucket_of(&saved("format-1/bucket"));
        let fixture = Fixture::with(|options| {
            options.bucket = link.options(NO_CACHE, LONG_LEASE);
            for (name, bytes) in entries(&saved("format-1/folder")).filter(|_| has_folder) {
                fs::write(options.folder.join(name), bytes).unwrap();
            }
        });
        assert_whole(&fixture);
        log(&fixture, 1000..1001);
        fixture.engine.ship().unwrap();
        let successor = successor(&link);
        assert_whole(&successor);
        let added = ask(&successor, "sum(sum_over_time(m[10d]))", 1100, Summaries::Off);
        assert_eq!(added.unwrap().0, written(1000..1001, 0..PODS));
    }
}

#[test]
fn a_bucket_of_format_2_and_its_backups_open_whole() {
    let (link, archive) = (bucket_of(&saved("format-2/bucket")), saved("format-2/backups"));
    let restored = |number| {
        Fixture::with(|options| {
            store::restore(&Archive::folder(&archive), Some(number), &options.folder).unwrap();
        })
    };
    for (fixture, hours) in [(successor(&link), 3), (restored(1), 2), (restored(2), 3)] {
        assert_eq!(total(&fixture).unwrap(), written(0..hours, 0..PODS));
        let state = fixture.engine.store().folder().join("rules/a.state");
        assert_eq!(fs::read(state).unwrap(), b"firing");
    }
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let link = Link::to_new_bucket();
    link.put("lease", br#"{"format": 3}"#.into());
    let refused = refusal(tempfile::tempdir().unwrap().path(), Some(&link));
    assert!(matches!(refused, OpenError::Bucket(BucketError::NewerFormat(_))));
    assert_eq!(link.lease(), serde_json::json!({"format": 3}));
}
