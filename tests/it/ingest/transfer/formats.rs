//! Every encoding of chunks and of the WAL's records. The Prometheus that `compat` runs does not
//! write the newest, so these are bytes that 3.14's encoders made of the samples below.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use promgrid::ingest::{FloatSample, Points};
use promgrid::model::histogram::Bucket;
use promgrid::model::{Histogram, HistogramSample};
use promgrid::tsdb::chunk::{self, Counts};
use promgrid::tsdb::{Logged, Wal};
use tempfile::TempDir;

use super::*;
use crate::plan::memory::peak_bytes;

const TIMES: [i64; 12] = [
    1000, 2000, 3000, 4000, 5000, 6001, 7000, 108_000, 109_000, 90_000_000, 90_001_000, 90_002_000,
];
const STALE: f64 = STALE_MARKER;
const VALUES: [f64; 12] = [STALE, 1.0, 1.0, 2.0, STALE, 2.0, 2.5, STALE, -0.1, -0.1, 3.0, 2.5];
const STARTS: [i64; 12] = [900, 900, 900, 3500, 3500, 0, 0, 7000, 7000, 7000, 7000, 7000];

const CHUNKS: [&str; 6] =
    ["xor", "histogram", "float_histogram", "xor2", "histogram_st", "float_histogram_st"];
const ENCODINGS: &str = include_str!("../../tools/prometheus-encodings.txt");
const PAGE: usize = 32 << 10;

fn encoded(name: &str) -> Vec<u8> {
    let mut lines = ENCODINGS.lines().filter_map(|line| line.split_once(' '));
    BASE64_STANDARD.decode(lines.find(|line| line.0 == name).unwrap().1).unwrap()
}

fn float(index: usize, has_start: bool) -> FloatSample {
    let start = Millis(if has_start { STARTS[index] } else { 0 });
    FloatSample { time: Millis(TIMES[index]), start, value: VALUES[index] }
}

fn floats(has_starts: bool) -> Points {
    Points { floats: (0..12).map(|index| float(index, has_starts)).collect(), ..Points::default() }
}

/// Three histograms, and a stale marker.
fn histograms(integer: bool, has_starts: bool) -> Points {
    let sample = |index: usize| {
        let (n, FloatSample { time, start, .. }) =
            ((index * index + 1) as f64, float(index, has_starts));
        let value = Histogram {
            schema: 2,
            zero_threshold: 0.25,
            zero_count: n,
            count: 7.0 * n,
            sum: n / 10.0,
            positive: vec![Bucket { index: -1, count: 3.0 * n }, Bucket { index: 2, count: n }],
            negative: vec![Bucket { index: 5, count: 2.0 * n }],
            integer,
            ..Histogram::default()
        };
        HistogramSample { time, start, value }
    };
    let floats = vec![FloatSample { value: STALE, ..float(3, has_starts) }];
    Points { floats, histograms: (0..3).map(sample).collect(), ..Points::default() }
}

fn assert_same(found: &Points, expected: &Points, name: &str) {
    let bits = |points: &Points| {
        Vec::from_iter(points.floats.iter().map(|own| (own.time, own.start, own.value.to_bits())))
    };
    assert_eq!((bits(found), &found.histograms), (bits(expected), &expected.histograms), "{name}");
}

fn decoded(encoding: u8, data: &[u8]) -> Points {
    let mut points = Points::default();
    chunk::decode(encoding, data, &mut points).unwrap();
    points
}

#[test]
fn each_encoding_of_a_chunk_gives_its_samples() {
    let expected =
        [false, true].map(|own| [floats(own), histograms(true, own), histograms(false, own)]);
    for ((encoding, name), expected) in (1..).zip(CHUNKS).zip(expected.as_flattened()) {
        let data = encoded(name);
        assert_same(&decoded(encoding, &data), expected, name);
        let mut nothing = Points::default();
        assert!(chunk::decode(encoding, &data[..data.len() - 3], &mut nothing).is_err(), "{name}");
        assert!(nothing.is_empty());
    }
    // From the 128th on, a sample has a start timestamp even if that has not changed.
    let steady =
        |second| FloatSample { time: Millis::seconds(second), start: Millis(900), value: 1.0 };
    let expected = Points { floats: (1..=130).map(steady).collect(), ..Points::default() };
    assert_same(&decoded(4, &encoded("long_xor2")), &expected, "long");
}

#[test]
fn what_is_encoded_is_decoded_the_same() {
    for expected in [floats(false), histograms(true, false), histograms(false, false)] {
        let (times, values) = expected.floats.iter().map(|own| (own.time, own.value)).unzip();
        let histograms = expected.histograms.clone();
        let samples = Samples { times, values, histograms, ..Samples::default() };
        let mut found = Points::default();
        for chunk in chunk::encode(&samples, Counts::AsSent).unwrap() {
            chunk::decode(chunk.encoding, &chunk.data, &mut found).unwrap();
        }
        assert_same(&found, &expected, "");
    }
}

#[test]
fn mutated_chunks_are_decoded_or_refused_in_little_memory() {
    let mut outcomes = [0, 0];
    for (encoding, name) in (1..).zip(CHUNKS) {
        for data in fuzz::mutations(&encoded(name)) {
            let decode = || chunk::decode(encoding, &data, &mut Points::default()).is_ok();
            let (is_ok, bytes) = peak_bytes(decode);
            assert!(bytes < 8 << 20, "{name}: {data:?}");
            outcomes[usize::from(is_ok)] += 1;
        }
    }
    assert!(outcomes.iter().all(|count| *count > 100), "{outcomes:?}");
}

/// `flags` has the fragment's place in its record, and its compression.
fn fragment(flags: u8, data: &[u8]) -> Vec<u8> {
    let (length, sum) = ((data.len() as u16).to_be_bytes(), crc_fast::crc32_iscsi(data));
    [&[flags][..], &length, &sum.to_be_bytes(), data].concat()
}

fn whole(names: &[&str]) -> Vec<u8> {
    names.iter().flat_map(|name| fragment(1, &encoded(name))).collect()
}

fn page(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.resize(PAGE, 0);
    bytes
}

fn data_folder(files: &[(&str, Vec<u8>)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

/// By metric, and the damage.
fn logged(folder: &Path, start: Millis) -> (BTreeMap<String, Points>, Vec<String>) {
    let (mut series, mut damage) = (BTreeMap::<String, Points>::new(), Vec::new());
    let Ok(()) = Wal::open(folder, start).read(TimeRange::ALL, |logged| {
        match logged {
            Logged::Damage(own) => damage.push(own.to_string()),
            Logged::Point(labels, point) => {
                let own = series.entry(labels.metric().into()).or_default();
                own.floats.append(&mut point.floats);
                own.histograms.append(&mut point.histograms);
            }
        }
        Ok::<_, std::convert::Infallible>(())
    });
    (series, damage)
}

#[test]
fn each_version_of_a_record_gives_its_samples_however_it_is_compressed_and_cut() {
    for (suffix, has_starts) in [("", false), ("_v2", true)] {
        let record = |name: &str| encoded(&format!("{name}{suffix}"));
        let snappy = snap::raw::Encoder::new().compress_vec(&record("floats")).unwrap();
        let zstd = zstd::encode_all(&*record("histograms"), 1).unwrap();
        let plain = record("float_histograms");
        let first = [fragment(1 | 8, &snappy), fragment(1 | 16, &zstd), fragment(2, &plain[..9])];
        let rest = [fragment(3, &plain[9..20]), fragment(4, &plain[20..])];
        // A crash has cut the last record short.
        let torn = whole(&["tombstone"])[..12].to_vec();
        let folder = data_folder(&[
            ("wal/checkpoint.00000004/00000000", page(whole(&["series"]))),
            ("wal/00000004", b"what the checkpoint stands for".into()),
            ("wal/00000005", [page(first.concat()), rest.concat(), torn].concat()),
        ]);
        let (series, damage) = logged(folder.path(), Millis::MIN);
        assert_eq!(damage, [""; 0]);
        assert_same(&series["m"], &floats(has_starts), suffix);
        assert_same(&series["integer"], &histograms(true, has_starts), suffix);
        assert_same(&series["float"], &histograms(false, has_starts), suffix);
    }
}

#[test]
fn a_wal_gives_neither_what_is_deleted_nor_what_blocks_have_but_its_late_samples_are_kept() {
    let times = |files: &[(&str, Vec<u8>)]| {
        let (series, _) = logged(data_folder(files).path(), Millis(2000));
        Vec::from_iter(series["m"].floats.iter().map(|sample| sample.time.0).take(3))
    };
    assert_eq!(times(&[("wal/0", whole(&["series", "floats", "tombstone"]))]), [2000, 6001, 7000]);
    let late = [("wal/0", whole(&["series", "tombstone"])), ("wbl/0", whole(&["floats"]))];
    assert_eq!(times(&late), [1000, 2000, 6001]);
}

#[test]
fn damage_to_a_wal_is_named_and_the_rest_is_imported_with_metadata_and_exemplars() {
    let mut damaged = whole(&["series", "histograms"]);
    *damaged.last_mut().unwrap() ^= 1;
    let rest = whole(&["floats_v2", "metadata", "exemplar"]);
    let folder = data_folder(&[
        ("wal/00000000", [page(damaged), rest].concat()),
        ("wal/00000002", whole(&["float_histograms"])),
    ]);
    let (db, run) = run(Fixture::new(), &["import", folder.path().to_str().unwrap()], b"");
    for named in
        ["wal/00000000: it is damaged from byte", "wal/00000001: it is missing", "2 in all"]
    {
        assert!(!run.ok && run.stderr.contains(named), "{run:?}");
    }
    let series = stored(&db);
    assert_eq!(Vec::from_iter(series.keys().map(Labels::metric)), ["float", "m"]);
    assert_eq!(series[&labels("m")].starts, STARTS.map(Millis));
    let said = Metadata { kind: MetricKind::Gauge, help: "h".into(), unit: "u".into() };
    assert_eq!(db.engine.store().metadata(None)["m"], [said]);
    let exemplars = db.engine.store().exemplars(&[everything()], TimeRange::ALL).unwrap();
    assert_eq!(exemplars[0].1[0].labels, labels("{trace=t}"));
}

#[test]
fn mutated_records_and_pages_are_read_or_named() {
    let names = ["series", "floats", "floats_v2", "histograms", "float_histograms_v2", "exemplar"];
    let mut log = page(whole(&["series"]));
    for record in names.iter().flat_map(|name| Vec::from_iter(fuzz::mutations(&encoded(name)))) {
        let fragment = fragment(1, &record);
        if log.len() % PAGE + fragment.len() > PAGE {
            log.resize(log.len().next_multiple_of(PAGE), 0);
        }
        log.extend(fragment);
    }
    log.resize(log.len().next_multiple_of(PAGE), 0);
    log.extend(fuzz::mutations(&whole(&names)).flat_map(page));
    let (series, damage) = logged(data_folder(&[("wal/0", log)]).path(), Millis::MIN);
    assert!(series.len() >= 3 && damage.len() > 100);
}
