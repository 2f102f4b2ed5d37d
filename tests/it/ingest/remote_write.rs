//! The rows of the write table that are decided before the store sees a sample.

use promgrid::ingest::messages::{self, BucketSpan, Count, Sample, v1, v2};
use promgrid::ingest::{Malformed, Payload};
use promgrid::model::{Metadata, MetricKind, STALE_MARKER, is_stale_marker};
use prost::Message;

use super::*;

fn series(pairs: &[(&str, &str)]) -> v1::TimeSeries {
    let samples = vec![Sample { value: 1.0, timestamp: 5, start_timestamp: 0 }];
    v1::TimeSeries {
        labels: pairs.iter().map(|&it| it.into()).collect(),
        samples,
        ..Default::default()
    }
}

fn v1_request(timeseries: Vec<v1::TimeSeries>) -> Encoded {
    Encoded::new(Version::V1, &v1::Request { timeseries, metadata: vec![] }.encode_to_vec())
}

fn v2_request(symbols: &[&str], timeseries: Vec<v2::TimeSeries>) -> Encoded {
    let symbols = symbols.iter().map(|&symbol| symbol.into()).collect();
    Encoded::new(Version::V2, &v2::Request { symbols, timeseries }.encode_to_vec())
}

fn referring_to(labels_refs: &[u32]) -> v2::TimeSeries {
    v2::TimeSeries {
        labels_refs: labels_refs.into(),
        samples: series(&[]).samples,
        ..Default::default()
    }
}

/// The usual series is read from its end, where other bytes can look like its sample.
#[test]
fn a_known_series_gets_just_its_samples_however_its_message_ends() {
    const TIME: i64 = 1_700_000_000_000;
    let sample = |value: f64, timestamp| {
        let samples = vec![Sample { value, timestamp, start_timestamp: 0 }];
        v1::TimeSeries { samples, ..Default::default() }.encode_to_vec()
    };
    let label = |name, value| {
        v1::TimeSeries { samples: vec![], ..series(&[(name, value)]) }.encode_to_vec()
    };
    let db = Fixture::new();
    let written = |fields: &[&[u8]]| {
        let mut message = Vec::new();
        prost::encoding::bytes::encode(1, &fields.concat(), &mut message);
        send(&db, &Encoded::new(Version::V1, &message)).unwrap().samples
    };
    let (name, long) = (label("__name__", "m"), "x".repeat(200));
    let (job, mut expected) = (label("job", &long), Vec::new());
    // Its last bytes are those that start a sample of zero.
    let odd = f64::from_le_bytes([1, 2, 3, 4, 5, 6, 0x12, 7]);
    for (time, value) in [(TIME, 1.5), (TIME + 1, 0.0), (TIME + 2, odd), (1 << 34, -0.0), (-1, 2.0)]
    {
        assert_eq!(written(&[&name, &job, &sample(value, time)]), 1);
        expected.push((time, value.to_bits()));
    }
    let zero_left_out = [&[0x12, 7][..], &sample(1.0, TIME + 3)[11..]].concat();
    assert_eq!(written(&[&name, &job, &zero_left_out]), 1);
    // A field that nobody knows, with a sample for its text.
    assert_eq!(written(&[&name, &job, &[0x7a, 18], &sample(9.0, TIME + 9)]), 0);
    for time in [TIME + 5, TIME + 6] {
        assert_eq!(written(&[&name, &sample(4.0, TIME + 4), &job, &sample(5.0, time)]), 2);
    }
    let later = [(3, 0.0), (4, 4.0), (5, 5.0), (6, 5.0)];
    expected.extend(later.map(|(after, value)| (TIME + after, f64::to_bits(value))));
    expected.sort_unstable();
    let stored =
        db.engine.store().read_series(&labels(&format!("m{{job={long}}}")), TimeRange::ALL);
    let stored = stored.unwrap();
    let stored = stored.times.iter().zip(&stored.values).map(|(time, own)| (time.0, own.to_bits()));
    assert_eq!(Vec::from_iter(stored), expected);
}

#[test]
fn either_version_is_stored_in_either_compression_with_or_without_headers() {
    let (db, mut time) = (Fixture::new(), 0);
    for version in VERSIONS {
        for encoding in ["snappy", "zstd"] {
            let types = [None, Some("Application/X-Protobuf"), Some(version.content_type())];
            for (content_type, content_encoding) in
                types.into_iter().zip([None, Some(encoding)].into_iter().cycle())
            {
                time += 1;
                let mut body = request(version, &[("m", time, 2.0)]).body;
                if encoding == "zstd" {
                    let message = snap::raw::Decoder::new().decompress_vec(&body).unwrap();
                    body = zstd::encode_all(&*message, 1).unwrap();
                }
                let payload = Payload { content_type, content_encoding, body: &body };
                let written = db.engine.ingester().remote_write(payload).unwrap();
                let counts = Vec::from_iter(written.headers().map(|(_, count)| count));
                assert_eq!(counts, if version == Version::V2 { vec![1, 0, 0] } else { vec![] });
            }
        }
    }
    assert_eq!(lines(&db), Vec::from_iter((1..=12).map(|time| format!("m{{}} 2 @{time}"))));
}

#[test]
fn unknown_types_and_encodings_are_415() {
    let (db, request) = (Fixture::new(), request(Version::V1, &[("m", 1, 1.0)]));
    for payload in [
        Payload { content_type: Some("application/json"), ..request.payload() },
        Payload { content_type: Some("application/x-protobuf;proto=v3"), ..request.payload() },
        Payload { content_encoding: Some("gzip"), ..request.payload() },
    ] {
        assert_eq!(db.engine.ingester().remote_write(payload).unwrap_err().status(), 415);
    }
    assert!(lines(&db).is_empty());
    assert_eq!(metric(&db, r#"promgrid_ingest_failed_requests_total{reason="unsupported"}"#), 3.0);
}

#[test]
fn spellings_of_one_label_set_are_one_series() {
    let db = Fixture::new();
    let sorted = series(&[("__name__", "größe.m"), ("a.b", "é")]);
    let unsorted = series(&[("a.b", "é"), ("empty", ""), ("__name__", "größe.m")]);
    send(&db, &v1_request(vec![unsorted.clone(), sorted, unsorted])).unwrap();
    assert_eq!(lines(&db), [r#"größe.m{"a.b"="é"} 1 @5"#]);
}

#[test]
fn labels_after_samples_belong_to_the_series() {
    let db = Fixture::new();
    for job in ["a", "b"] {
        let late = v1::TimeSeries { samples: vec![], ..series(&[("job", job)]) };
        let message = [series(&[("__name__", "m")]).encode_to_vec(), late.encode_to_vec()].concat();
        send(&db, &Encoded::new(Version::V1, &message.encode_to_vec())).unwrap();
    }
    assert_eq!(lines(&db), [r#"m{job="a"} 1 @5"#, r#"m{job="b"} 1 @5"#]);
}

#[test]
fn a_bad_series_is_named_and_counted_and_the_rest_is_stored() {
    let names = Vec::from_iter((0..256).map(|index| format!("l{index}")));
    let named = |pairs: &[(&str, &str)]| series(&[&[("__name__", "bad")], pairs].concat());
    let wide = |count| Vec::from_iter(names[..count].iter().map(|name| (&**name, "v")));
    let mut not_utf8 = named(&[("a", "")]);
    not_utf8.labels[1].value = vec![0xff];
    let db = Fixture::new();
    for (bad, cause) in [
        (series(&[("job", "a\n")]), r#"series {job="a\n"} has no metric name"#),
        (series(&[("__name__", "")]), "has no metric name"),
        (named(&[("a", "1"), ("b", ""), ("a", "")]), r#"duplicate label name, "a""#),
        (named(&[("", "1")]), "empty name"),
        (not_utf8, r#"invalid UTF-8 in the label "a""#),
        (named(&wide(256)), "limit of 256 labels"),
        (named(&[(&"n".repeat(1025), "v")]), "limit of 1024 bytes"),
        (named(&[("a", &"v".repeat(65_537))]), "limit of 65536 bytes"),
    ] {
        let error = send(&db, &v1_request(vec![bad.clone(), series(&[("__name__", "m")]), bad]));
        let text = error.as_ref().unwrap_err().to_string();
        assert!(text.contains(cause) && text.len() < 1000, "{text}");
        assert_eq!((error.unwrap_err().status(), WriteError::refused_in(&text)), (400, Some(2)));
        assert_eq!(lines(&db), ["m{} 1 @5"]);
    }
    assert_eq!(metric(&db, r#"promgrid_ingest_rejected_samples_total{reason="label_limit"}"#), 6.0);
    let at_limits = [named(&wide(255)), named(&[(&"n".repeat(1024), &"v".repeat(65_536))])];
    send(&db, &v1_request(at_limits.into())).unwrap();
}

#[test]
fn a_partial_write_reports_what_was_written() {
    let db = Fixture::new();
    let samples = [("m", 1, 1.0), ("m", 1, 1.0), (r#"{a="1"}"#, 1, 1.0), ("m", i64::MAX, 1.0)];
    let error = send(&db, &request(Version::V2, &samples)).unwrap_err();
    assert!(matches!(error, WriteError::Rejected { count: 2, .. }), "{error}");
    assert_eq!(
        error.written(),
        Written { samples: 2, histograms: 0, exemplars: 0, reported: true }
    );
}

#[test]
fn an_exemplar_may_have_128_characters() {
    let db = Fixture::new();
    let exemplar = |timestamp, length| {
        let labels = vec![("id", &*"é".repeat(length)).into()];
        v1::Exemplar { labels, value: 1.0, timestamp }
    };
    let exemplars = vec![exemplar(1, 126), exemplar(2, 127)];
    let error =
        send(&db, &v1_request(vec![v1::TimeSeries { exemplars, ..series(&[("__name__", "m")]) }]));
    assert!(error.unwrap_err().to_string().contains("limit of 128 characters"));
    let kept = db.engine.store().exemplars(&[everything()], TimeRange::ALL).unwrap();
    assert_eq!(Vec::from_iter(kept[0].1.iter().map(|exemplar| exemplar.time)), [Millis(1)]);
    assert_eq!(lines(&db), ["m{} 1 @5"]);
}

#[test]
fn an_unreadable_request_stores_nothing() {
    let db = Fixture::new();
    let good = v1::Request { timeseries: vec![series(&[("__name__", "m")])], metadata: vec![] };
    let after_good =
        |tail: &[u8]| Encoded::new(Version::V1, &[&good.encode_to_vec(), tail].concat());
    let raw = |body: &[u8]| Encoded { version: Version::V1, body: body.into() };
    let symbols = ["", "__name__", "m"];
    let bad_help = Some(v2::Metadata { kind: 1, help_ref: 9, unit_ref: 0 });
    for (request, cause) in [
        (raw(b""), "not valid snappy"),
        (raw(&good.encode_to_vec()), "not valid snappy"),
        (raw(&[0x80, 0x80, 0x80, 0x10, 0]), "too short for the size"),
        (raw(&[0x81, 0x80, 0x80, 0x20, 0]), "larger than the limit"),
        (after_good(&[0x0a, 0x7f]), "past the end"),
        (after_good(&[0x08, 0x01]), "wrong wire type"),
        (
            Encoded { version: Version::V1, ..request(Version::V2, &[("m", 1, 1.0)]) },
            "fields of 2.0",
        ),
        (Encoded { version: Version::V2, ..after_good(&[]) }, "fields of 1.0"),
        (v2_request(&symbols, vec![referring_to(&[1, 2]), referring_to(&[1, 3])]), "reference 3"),
        (v2_request(&symbols, vec![referring_to(&[1, 2, 1])]), "odd length"),
        (
            v2_request(
                &symbols,
                vec![v2::TimeSeries { metadata: bad_help, ..referring_to(&[1, 2]) }],
            ),
            "reference 9",
        ),
    ] {
        let error = send(&db, &request).unwrap_err();
        assert!(error.status() == 400 && error.to_string().contains(cause), "{error}: not {cause}");
    }
    assert!(stored(&db).is_empty());
}

#[test]
fn a_request_that_swells_is_stopped_at_the_limit() {
    let db = Fixture::with(|options| options.ingest.limits.request_bytes = 100_000);
    let too_large =
        |result| matches!(result, Err(WriteError::Malformed(Malformed::TooLarge { .. })));
    let write_zstd = |body: &[u8]| {
        let payload = Payload { content_type: None, content_encoding: Some("zstd"), body };
        db.engine.ingester().remote_write(payload)
    };
    assert!(too_large(write_zstd(&zstd::encode_all(&[0; 1 << 20][..], 1).unwrap())));
    let long = "v".repeat(50_000);
    let repeats = vec![referring_to(&[1, 2]); 100];
    assert!(too_large(send(&db, &v2_request(&["", "__name__", &long], repeats))));
    let histograms = vec![messages::Histogram::default(); 40_000];
    assert!(too_large(send(&db, &v1_request(vec![v1::TimeSeries { histograms, ..series(&[]) }]))));
    write_zstd(&zstd::encode_all(&[][..], 1).unwrap()).unwrap();
}

#[test]
fn histograms_are_expanded_reduced_and_checked() {
    let db = Fixture::new();
    let write = |histogram: &messages::Histogram| {
        let (histograms, samples) = (vec![histogram.clone()], vec![]);
        send(
            &db,
            &v1_request(vec![v1::TimeSeries {
                histograms,
                samples,
                ..series(&[("__name__", "h")])
            }]),
        )
    };
    let span = |offset, length| BucketSpan { offset, length };
    let good = messages::Histogram {
        count: Some(Count::Int(10)),
        schema: 9,
        positive_spans: vec![span(-1, 3), span(2, 1)],
        positive_deltas: vec![1, 1, 1, 1],
        ..Default::default()
    };
    for (bad, cause) in [
        (messages::Histogram { count: Some(Count::Int(11)), ..good.clone() }, "count is 11"),
        (messages::Histogram { positive_deltas: vec![1, -2, 6, 0], ..good.clone() }, "negative"),
        (
            messages::Histogram { positive_spans: vec![span(0, u32::MAX)], ..good.clone() },
            "differ in number",
        ),
        (
            messages::Histogram { positive_spans: vec![span(i32::MAX, 4)], ..good.clone() },
            "out of range",
        ),
        (messages::Histogram { schema: -53, ..good.clone() }, "custom bounds"),
    ] {
        let error = write(&bad).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    write(&good).unwrap();
    let written =
        write(&messages::Histogram { sum: STALE_MARKER, timestamp: 1, ..Default::default() });
    assert_eq!(written.map(|written| (written.samples, written.histograms)).unwrap(), (0, 1));

    let samples = &stored(&db)[&labels("h")];
    let histogram = &samples.histograms[0].value;
    // At half the resolution, -1 and 0 are bucket 0, 1 is bucket 1, and 4 is bucket 2.
    let buckets = Vec::from_iter(histogram.positive.iter().map(|it| (it.index, it.count)));
    assert_eq!((histogram.schema, buckets), (8, vec![(0, 3.0), (1, 3.0), (2, 4.0)]));
    assert!(is_stale_marker(samples.values[0]));
}

#[test]
fn a_classic_histograms_metadata_is_listed_under_its_family() {
    let db = Fixture::new();
    let metadata = Some(v2::Metadata { kind: 3, help_ref: 4, unit_ref: 0 });
    let described =
        |name| v2::TimeSeries { metadata: metadata.clone(), ..referring_to(&[1, name]) };
    let symbols = ["", "__name__", "h_bucket", "h_sum", "Latency"];
    send(&db, &v2_request(&symbols, vec![described(2), described(3)])).unwrap();
    let expected =
        Metadata { kind: MetricKind::Histogram, help: "Latency".into(), unit: "".into() };
    assert_eq!(db.engine.store().metadata(None), [("h".into(), vec![expected])].into());
}

#[test]
fn repeated_metadata_is_kept_once_and_a_change_in_any_part_is_not_missed() {
    let db = Fixture::new();
    let said =
        [(1, "Sent", ""), (1, "Lost", ""), (2, "Lost", ""), (2, "Lost", "B"), (2, "B", "Lost")];
    for (kind, help, unit) in said.into_iter().flat_map(|said| [said; 3]) {
        let metadata = Some(v2::Metadata { kind, help_ref: 3, unit_ref: 4 });
        let series = v2::TimeSeries { metadata, ..referring_to(&[1, 2]) };
        send(&db, &v2_request(&["", "__name__", "m", help, unit], vec![series])).unwrap();
    }
    let held = db.engine.store().metadata(None).remove("m").unwrap();
    let held = held.iter().rev().map(|it| (it.kind as i32, &*it.help, &*it.unit));
    assert_eq!(Vec::from_iter(held), said);
}

#[test]
fn label_sets_of_the_same_symbols_are_different_series() {
    let db = Fixture::new();
    let sets = [
        [1, 2, 3, 4, 4, 3],
        [1, 2, 3, 3, 4, 4],
        [1, 3, 2, 4, 4, 3],
        [1, 2, 3, 4, 2, 3],
        [1, 2, 4, 3, 3, 2],
    ];
    for set in sets {
        send(&db, &v2_request(&["", "__name__", "a", "b", "c"], vec![referring_to(&set)])).unwrap();
    }
    assert_eq!(stored(&db).len(), sets.len());
}

#[test]
fn a_series_start_timestamp_is_read_where_prometheus_3_5_has_it() {
    /// The fields of its `TimeSeries` that matter here.
    #[derive(Clone, PartialEq, Message)]
    struct Series {
        #[prost(uint32, repeated, tag = "1")]
        labels_refs: Vec<u32>,
        #[prost(message, repeated, tag = "2")]
        samples: Vec<Sample>,
        #[prost(int64, tag = "6")]
        created_timestamp: i64,
    }
    #[derive(Clone, PartialEq, Message)]
    struct Request {
        #[prost(string, repeated, tag = "4")]
        symbols: Vec<String>,
        #[prost(message, repeated, tag = "5")]
        timeseries: Vec<Series>,
    }
    let samples = [(20, 0), (30, 25)].map(|(timestamp, start_timestamp)| Sample {
        value: 1.0,
        timestamp,
        start_timestamp,
    });
    let series = Series { labels_refs: vec![1, 2], samples: samples.into(), created_timestamp: 10 };
    let request =
        Request { symbols: ["", "__name__", "m"].map(Into::into).into(), timeseries: vec![series] };
    let db = Fixture::new();
    send(&db, &Encoded::new(Version::V2, &request.encode_to_vec())).unwrap();
    assert_eq!(stored(&db)[&labels("m")].starts, [Millis(10), Millis(25)]);
}
