//! `/federate`.

use promgrid::ingest::{Encoder, Points, Version};
use promgrid::model::histogram::{Bucket, CUSTOM_SCHEMA};
use promgrid::model::{Histogram, HistogramSample, Labels, Millis, STALE_MARKER};

use super::running::{Home, Running};
use crate::support::labels;

const DAY: i64 = 86_400_000;

#[test]
fn federation_gives_each_live_series_once_with_the_external_labels() {
    let home = Home::with(&[("config.yml", "external_labels: {site: here, job: default}")]);
    let server = home.serve(&["--config.file=config.yml"]);
    let now = Millis::now().0;
    server.write(&[
        ("up{job=a, instance=x}", &[(now - 2000, 0.0), (now - 1000, 1.0)]),
        ("up{job=ended}", &[(now - 2000, 1.0), (now - 1000, STALE_MARKER)]),
        ("up{job=old}", &[(now - DAY, 1.0)]),
    ]);
    let mut request = Encoder::new(Version::V1);
    request.floats(&Labels::from([("__name__", "a.b"), ("c.d", "\"\n")]), [(Millis(now), 0.5)]);
    server.send(&mut request).success().unwrap();

    let federate = |headers: &[&str]| {
        let request = "GET /federate?match[]=up&match[]=%7B__name__=~'.%2B'%7D";
        String::from_utf8(server.raw(request, headers).2).unwrap()
    };
    let up = format!(
        "# TYPE up untyped\nup{{instance=\"x\",job=\"a\",site=\"here\"}} 1 {}\n",
        now - 1000
    );
    let rest = format!(r#"="\"\n",job="default",site="here",instance=""}} 0.5 {now}"#);
    assert_eq!(federate(&[]), format!("# TYPE a_b untyped\na_b{{c_d{rest}\n{up}"));
    assert_eq!(
        federate(&["Accept: text/plain;version=1.0.0;escaping=allow-utf-8"]),
        format!("# TYPE \"a.b\" untyped\n{{\"a.b\",\"c.d\"{rest}\n{up}")
    );
}

fn federate(server: &Running, selector: &str, accept: &str) -> (String, Vec<u8>) {
    let request = format!("GET /federate?match[]={selector}");
    let (_, head, body) = server.raw(&request, &[&format!("Accept: {accept}")]);
    (head, body)
}

#[test]
fn names_are_escaped_as_the_scraper_asks() {
    let (server, now) = (Running::start(&[]), Millis::now().0);
    server.write(&[("a.b_c{é=1, plain_name=2}", &[(now, 1.0)])]);
    for (escaping, metric, label) in [
        ("underscores", "a_b_c", "_"),
        ("dots", "a_dot_b__c", "__"),
        ("values", "U__a_2e_b__c", "U___e9_"),
    ] {
        let accept =
            format!("*/*;q=0.1;escaping=allow-utf-8, text/plain;escaping={escaping};q=0.5");
        let (head, body) = federate(&server, "%7Bplain_name='2'%7D", &accept);
        assert!(head.contains(&format!("escaping={escaping}\r\n")), "{head}");
        let line = format!(r#"{metric}{{plain_name="2",{label}="1",instance=""}} 1 {now}"#);
        assert_eq!(String::from_utf8(body).unwrap(), format!("# TYPE {metric} untyped\n{line}\n"));
    }
}

fn with_histograms(time: Millis) -> Running {
    let positive = vec![Bucket { index: 0, count: 1.0 }, Bucket { index: 2, count: 2.0 }];
    let native = Histogram { count: 3.0, sum: 8.0, positive, ..Histogram::default() };
    let custom_bounds = Some([1.0, 2.0].into());
    let custom = Histogram { schema: CUSTOM_SCHEMA, custom_bounds, ..native.clone() };
    let (server, mut request) = (Running::start(&[]), Encoder::new(Version::V1));
    for (name, value) in [("h", native), ("custom", custom)] {
        let histograms = vec![HistogramSample { time, start: Millis::ZERO, value }];
        request.series(&labels(name), &Points { histograms, ..Points::default() }, None);
    }
    server.send(&mut request).success().unwrap();
    server
}

#[test]
fn text_holds_custom_buckets_and_says_what_it_leaves_out() {
    let now = Millis::now().0;
    let server = with_histograms(Millis(now));
    let body = federate(&server, "h&match[]=custom", "text/plain").1;
    let expected = format!(
        r#"# TYPE custom histogram
custom_bucket{{instance="",le="1"}} 1 {now}
custom_bucket{{instance="",le="2"}} 1 {now}
custom_bucket{{instance="",le="+Inf"}} 3 {now}
custom_sum{{instance=""}} 8 {now}
custom_count{{instance=""}} 3 {now}
# Left out: h has native histograms, which need protobuf
"#
    );
    assert_eq!(String::from_utf8(body).unwrap(), expected);
    assert_eq!(server.metric("promgrid_federation_skipped_histograms_total"), 1.0);
}

#[test]
fn protobuf_holds_native_histograms() {
    let now = Millis::now();
    let accept = "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;\
                  encoding=delimited;q=0.6,text/plain;version=0.0.4;q=0.3";
    let (head, body) = federate(&with_histograms(now), "h", accept);
    assert!(head.contains("content-type: application/vnd.google.protobuf;"), "{head}");

    // By the field numbers of io.prometheus.client. Every length here fits one byte.
    let nested = |tag: u8, parts: &[&[u8]]| {
        [&[tag << 3 | 2, parts.concat().len() as u8], &parts.concat()[..]].concat()
    };
    let double = |tag: u8, value: f64| [&[tag << 3 | 1], &value.to_le_bytes()[..]].concat();
    let spans = [nested(12, &[&[2 << 3, 1]]), nested(12, &[&[1 << 3, 2, 2 << 3, 1]])].concat();
    let counts = nested(14, &[&1f64.to_le_bytes(), &2f64.to_le_bytes()]);
    let histogram = nested(7, &[&double(2, 8.0), &double(4, 3.0), &spans, &counts]);
    let label = nested(1, &[&nested(1, &[b"instance"]), &nested(2, &[])]);
    let mut time = vec![6 << 3];
    prost::encoding::encode_varint(now.0 as u64, &mut time);
    let family = [nested(1, &[b"h"]), vec![3 << 3, 4], nested(4, &[&label, &time, &histogram])];
    assert_eq!(body, [&[family.concat().len() as u8], &family.concat()[..]].concat());
}
