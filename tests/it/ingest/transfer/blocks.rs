//! Which blocks of a folder or a bucket are imported, and as what. `compat transfer` has promtool
//! vouch for the blocks that are written here.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use integer_encoding::VarInt;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use promgrid::bucket::BucketOptions;
use promgrid::engine::Query;
use promgrid::ingest::Points;
use promgrid::tsdb::{Block, BlockWriter, Catalog, Place};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::support::points;

/// Each series has its value at each of the seconds. `meta` replaces keys of `meta.json`.
fn block(parent: &Path, series: &[(&str, f64)], seconds: &[i64], meta: Value) -> PathBuf {
    let draft = TempDir::new().unwrap();
    let mut writer = BlockWriter::new(draft.path()).unwrap();
    for (name, value) in series {
        let (times, values) = seconds.iter().map(|own| (Millis::seconds(*own), *value)).unzip();
        writer.add(&labels(name), &Samples { times, values, ..Samples::default() }).unwrap();
    }
    writer.finish().unwrap();
    let written = draft.path().read_dir().unwrap().next().unwrap().unwrap();
    let path = parent.join(written.file_name());
    fs::create_dir_all(parent).unwrap();
    fs::rename(written.path(), &path).unwrap();
    let file = path.join("meta.json");
    let mut all: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    meta.as_object().unwrap().iter().for_each(|(key, value)| all[key] = value.clone());
    fs::write(file, all.to_string()).unwrap();
    path
}

fn ulid(block: &Path) -> &str {
    block.file_name().unwrap().to_str().unwrap()
}

fn thanos(labels: Value, resolution: i64) -> Value {
    json!({"thanos": {"labels": labels, "downsample": {"resolution": resolution}}})
}

fn import(source: &Path, flags: &[&str]) -> (Vec<String>, Run) {
    let (db, run) =
        run(Fixture::new(), &[&["import", source.to_str().unwrap()], flags].concat(), b"");
    (lines(&db), run)
}

fn change(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

/// Deletes a span of the block's first series.
fn delete(block: &Path, first: i64, last: i64) {
    let index = fs::read(block.join("index")).unwrap();
    let series =
        u64::from_be_bytes(index[index.len() - 44..][..8].try_into().unwrap()).div_ceil(16);
    let stone = [series.encode_var_vec(), first.encode_var_vec(), last.encode_var_vec()].concat();
    let sum = crc_fast::crc32_iscsi(&stone).to_be_bytes();
    fs::write(block.join("tombstones"), [&[1, 0x30, 0xba, 0x30, 1][..], &stone, &sum].concat())
        .unwrap();
}

#[test]
fn overlapping_blocks_of_many_days_give_each_sample_once_less_what_is_deleted() {
    let folder = TempDir::new().unwrap();
    let seconds = [-5, 1, 2, 86_399, 86_400, 900_000_000];
    let long = block(folder.path(), &[("a", 1.0), ("b", 2.0)], &seconds, json!({}));
    delete(&long, 2000, 86_399_000);
    block(folder.path(), &[("a", 1.0)], &[0, 1], json!({}));
    let (found, run) = import(folder.path(), &["--match=a"]);
    let expected =
        [-5000_i64, 0, 1000, 86_400_000, 900_000_000_000].map(|own| format!("a{{}} 1 @{own}"));
    assert_eq!((run.ok, found), (true, expected.into()), "{run:?}");

    let (found, _) = import(&long, &["--start=2", "--end=86399", "--label=site=x"]);
    assert_eq!(found, [r#"b{site="x"} 2 @2000"#, r#"b{site="x"} 2 @86399000"#]);
}

#[test]
fn an_index_of_version_one_refers_to_symbols_and_series_by_their_offsets() {
    let folder = TempDir::new().unwrap();
    let path = block(folder.path(), &[("other", 4.0)], &[1], json!({}));
    let mut index = vec![0xba, 0xaa, 0xd7, 0, 1];
    let mut put = |length: &[u8], bytes: &[u8]| {
        let offset = index.len() as u8;
        index.extend([length, bytes, &crc_fast::crc32_iscsi(bytes).to_be_bytes()].concat());
        offset
    };
    let symbols = put(&[0, 0, 0, 15], b"\0\0\0\x02\x08__name__\x01m");
    // One label, and one chunk: at 1000 ms, no longer than that, and at byte 8 of its file.
    let series = put(&[8], &[1, symbols + 8, symbols + 17, 1, 0xd0, 0x0f, 0, 8]);
    let postings = put(&[0, 0, 0, 8], &[0, 0, 0, 1, 0, 0, 0, series]);
    let table = put(&[0, 0, 0, 8], &[0, 0, 0, 1, 2, 0, 0, postings]);
    put(
        &[],
        &[symbols, series, 0, 0, postings, table].map(|own| u64::from(own).to_be_bytes()).concat(),
    );
    fs::write(path.join("index"), index).unwrap();
    assert_eq!(import(&path, &[]).0, ["m{} 4 @1000"]);
}

#[test]
fn blocks_that_are_marked_superseded_or_unfinished_are_left_out() {
    let folder = TempDir::new().unwrap();
    let add = |name, meta| block(folder.path(), &[(name, 1.0)], &[1], meta);
    fs::write(add("marked", json!({})).join("deletion-mark.json"), "{}").unwrap();
    let listed = format!("markers/{}-deletion-mark.json", ulid(&add("listed", json!({}))));
    fs::create_dir(folder.path().join("markers")).unwrap();
    fs::write(folder.path().join(listed), "{}").unwrap();
    add("deletable", json!({"compaction": {"deletable": true}}));
    let [parent, source, draft] = ["parent", "source", "draft"].map(|name| add(name, json!({})));
    fs::rename(&draft, draft.with_extension("tmp-for-creation")).unwrap();
    let sources = [ulid(&source), "another"];
    add("kept", json!({"compaction": {"parents": [{"ulid": ulid(&parent)}], "sources": sources}}));
    block(&folder.path().join("snapshots/old"), &[("snapshot", 1.0)], &[1], json!({}));
    let (found, run) = import(folder.path(), &[]);
    assert_eq!((run.ok, found), (true, vec!["kept{} 1 @1000".into()]), "{run:?}");
    assert!(run.stderr.contains("leaving out 5 deleted or superseded"), "{run:?}");
}

#[test]
fn series_get_their_blocks_external_labels_or_their_tenant() {
    let folder = TempDir::new().unwrap();
    let add = |prefix, series, labels| {
        block(&folder.path().join(prefix), &[(series, 1.0)], &[1], thanos(labels, 0))
    };
    add("", "thanos{zone=own}", json!({"cluster": "eu", "zone": "external"}));
    let shop = add("shop", "mimir", json!({"__compactor_shard_id__": "1_of_2"}));
    add("anonymous", "single", json!({}));
    let expected =
        [r#"mimir{tenant_id="shop"}"#, "single{}", r#"thanos{cluster="eu", zone="own"}"#];
    assert_eq!(import(folder.path(), &[]).0, expected.map(|own| format!("{own} 1 @1000")));
    assert_eq!(import(shop.parent().unwrap(), &[]).0, ["mimir{} 1 @1000"]);
}

#[test]
fn a_second_replica_only_fills_the_first_ones_gaps() {
    let folder = TempDir::new().unwrap();
    let first = Vec::from_iter((0..60).filter(|own| !(20..30).contains(own)).map(|own| own * 10));
    let second = Vec::from_iter((0..55).map(|own| own * 10 + 5));
    for (replica, value, seconds) in [("a", 1.0, first), ("b", 2.0, second)] {
        block(folder.path(), &[("m", value)], &seconds, thanos(json!({"replica": replica}), 0));
    }
    let (found, run) = import(folder.path(), &["--replica-label=replica"]);
    let mut values = Vec::from_iter(found.iter().map(|line| line.split(" @").next().unwrap()));
    let of_first = values.iter().filter(|own| **own == "m{} 1").count();
    values.dedup();
    assert_eq!((of_first, values), (50, vec!["m{} 1", "m{} 2", "m{} 1"]), "{run:?}");
}

#[test]
fn a_downsampled_block_becomes_panes_where_no_raw_or_finer_block_covers_its_time() {
    let folder = TempDir::new().unwrap();
    let add = |value, seconds: &[i64], resolution| {
        block(folder.path(), &[("m", value)], seconds, thanos(json!({"site": "x"}), resolution))
    };
    add(1.0, &[7200, 7260], 0);
    add(10.0, &[3600, 3900, 7260], 300_000);
    add(100.0, &[0, 3600, 7260], 3_600_000);
    let mut db = Fixture::new();
    for _ in 0..2 {
        let imported;
        (db, imported) = run(db, &["import", folder.path().to_str().unwrap()], b"");
        assert!(imported.ok && imported.stderr.contains("summaries of 5m"), "{imported:?}");
        let sum = Query::instant("sum_over_time(m{site='x'}[1d])", Millis::seconds(7260));
        let answer = db.query(&sum).unwrap();
        assert_eq!(points(&answer)[&labels("{site=\"x\"}")][0].1, 122.0);
        assert_eq!((answer.accuracy.unwrap().achieved.bound, lines(&db).len()), (None, 2));
    }
    let exported = run(db, &["export"], b"").1;
    assert!(exported.ok && exported.stderr.contains("only summaries"), "{exported:?}");
}

#[test]
fn each_damaged_file_is_named_and_the_rest_is_imported() {
    let folder = TempDir::new().unwrap();
    let add = |name: &str| block(folder.path(), &[(name, 1.0), ("z", 1.0)], &[1], json!({}));
    let files = ["chunks/000001", "index", "meta.json", "tombstones"];
    let blocks = ["a", "b", "c", "d"].map(add);
    change(&blocks[0].join(files[0]), |bytes| bytes[12] ^= 1);
    change(&blocks[1].join(files[1]), |bytes| bytes.truncate(30));
    change(&blocks[2].join(files[2]), Vec::clear);
    delete(&blocks[3], 0, 1000);
    change(&blocks[3].join(files[3]), |bytes| bytes[6] ^= 1);
    let (found, run) = import(folder.path(), &[]);
    for (block, file) in blocks.iter().zip(files) {
        assert!(run.stderr.contains(&format!("{}/{file}: ", ulid(block))), "{file}: {run:?}");
    }
    assert_eq!((run.ok, found), (false, vec!["z{} 1 @1000".into()]));
}

#[test]
fn a_folder_with_no_blocks_or_with_several_servers_is_refused() {
    let folder = TempDir::new().unwrap();
    assert!(import(folder.path(), &[]).1.stderr.contains("holds no blocks"));
    for server in ["a/data", "b/data"] {
        block(&folder.path().join(server), &[("m", 1.0)], &[1], json!({}));
    }
    let (found, run) = import(folder.path(), &[]);
    assert!(found.is_empty() && run.stderr.contains("several data folders"), "{run:?}");
    assert_eq!(import(&folder.path().join("a"), &[]).0.len(), 1);
}

/// The number of samples that can be read.
fn count(place: &Place) -> usize {
    let (mut count, mut points) = (0, Points::default());
    for listed in &Catalog::of(place).unwrap().blocks {
        let Ok(block) = Block::open(place, listed) else { continue };
        for series in block.series().flatten() {
            series.read(TimeRange::ALL, &mut points, drop);
            count += points.len();
        }
    }
    count
}

#[test]
fn a_bucket_is_read_as_a_folder_is() {
    let (folder, store) = (TempDir::new().unwrap(), Arc::new(InMemory::new()));
    let path = block(folder.path(), &[("a", 1.0), ("b", 2.0)], &[1, 2, 3], thanos(json!({}), 0));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    for file in ["index", "meta.json", "chunks/000001"] {
        let object = format!("shop/{}/{file}", ulid(&path)).into();
        runtime.block_on(store.put(&object, fs::read(path.join(file)).unwrap().into())).unwrap();
    }
    let place = Place::bucket(BucketOptions::of("s3://test", store)).unwrap();
    assert_eq!(Catalog::of(&place).unwrap().blocks[0].labels, labels("{tenant_id=shop}"));
    assert_eq!(count(&place), 6);
}

#[test]
fn a_mutated_index_is_read_or_named_even_where_its_checksums_hold() {
    let folder = TempDir::new().unwrap();
    let seconds = Vec::from_iter(0..300);
    let path = block(folder.path(), &[("a{b=c}", 1.0), ("d", 2.0)], &seconds, json!({}));
    let (file, place) = (path.join("index"), Place::Folder(folder.path().into()));
    let original = fs::read(&file).unwrap();
    let sum = |bytes: &[u8]| crc_fast::crc32_iscsi(bytes).to_be_bytes();
    let spans = (0..original.len()).flat_map(|end| (0..end).map(move |start| start..end));
    let checked = Vec::from_iter(
        spans.filter(|own| original[own.end..].starts_with(&sum(&original[own.clone()]))),
    );
    let mut counts = std::collections::BTreeSet::new();
    for mut index in fuzz::mutations(&original) {
        if index.len() == original.len() {
            for span in &checked {
                let sum = sum(&index[span.clone()]);
                index[span.end..][..4].copy_from_slice(&sum);
            }
        }
        fs::write(&file, index).unwrap();
        counts.insert(count(&place));
    }
    assert!(counts.len() > 3 && counts.contains(&600), "{counts:?}");
}

#[test]
fn an_export_as_blocks_reads_back_with_its_stale_markers() {
    let db = imported(&[], OPENMETRICS.as_bytes());
    db.write("Z{A=upper}", [(Millis(-1), STALE_MARKER), (Millis::days(9), -0.0)]);
    let folder = TempDir::new().unwrap();
    let export = ["export", "--format=blocks", "--output", folder.path().to_str().unwrap()];
    let (db, first) = run(db, &export, b"");
    assert!(first.stderr.contains("exported 7 samples"), "{first:?}");
    let back = imported(&[folder.path().to_str().unwrap()], b"");
    assert_eq!(lines(&back), lines(&db));
    assert_eq!(stored(&back)[&labels("Z{A=upper}")].values[0].to_bits(), STALE_MARKER.to_bits());
    assert!(run(db, &export, b"").1.stderr.contains("is not empty"));
}
