//! `promgrid import` and `export` on a data folder. `compat transfer` runs them against servers.

mod blocks;
mod formats;

use std::fs::{self, File};
use std::io::Read;
use std::process::Command;

use promgrid::model::{Metadata, MetricKind, STALE_MARKER};
use tempfile::NamedTempFile;

use super::*;

#[derive(Debug, Default)]
struct Run {
    ok: bool,
    stdout: String,
    stderr: String,
}

/// Runs a command on the fixture's folder. `input` is its standard input, and the file `{}`.
fn run(db: Fixture, args: &[&str], input: &[u8]) -> (Fixture, Run) {
    let (file, mut run) = (NamedTempFile::new().unwrap(), Run::default());
    fs::write(&file, input).unwrap();
    let db = db.restart_after(|folder| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_promgrid"));
        command.args(args.iter().map(|arg| arg.replace("{}", file.path().to_str().unwrap())));
        command.arg("--storage.tsdb.path").arg(folder).stdin(File::open(&file).unwrap());
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        run = Run { ok: output.status.success(), stdout, stderr };
    });
    (db, run)
}

fn imported(args: &[&str], input: &[u8]) -> Fixture {
    let (db, run) = run(Fixture::new(), &[&["import"], args].concat(), input);
    assert!(run.ok, "{run:?}");
    db
}

const OPENMETRICS: &str = r#"# TYPE h histogram
# HELP h Some \"help\"\nhere
# UNIT h seconds
h_bucket{le="1"} 3 1700000000.123 # {trace_id="t"} 0.5 1700000000.1
h_bucket{le="+Inf"} 4 1700000000.123
# A comment.
m{a="x\\n\"} #\n",le="1",} -Inf 1700000001
m{a="x\\n\"} #\n",le="1",} 1e-3 1.700000002e9
{"größe", "a.b" = "é"} NaN 1700000000
# EOF
"#;

const OPENMETRICS_LINES: [&str; 5] = [
    r#"größe{"a.b"="é"} NaN @1700000000000"#,
    r#"h_bucket{le="+Inf"} 4 @1700000000123"#,
    r#"h_bucket{le="1.0"} 3 @1700000000123"#,
    r#"m{a="x\\n\"} #\n", le="1"} -inf @1700000001000"#,
    r#"m{a="x\\n\"} #\n", le="1"} 0.001 @1700000002000"#,
];

#[test]
fn openmetrics_is_read_with_its_metadata_and_exemplars_and_can_be_imported_again() {
    let db = imported(&["{}"], OPENMETRICS.as_bytes());
    let (db, again) = run(db, &["import", "{}"], OPENMETRICS.as_bytes());
    assert!(again.ok && again.stderr.contains("imported 5 samples"), "{again:?}");
    assert_eq!(lines(&db), OPENMETRICS_LINES);
    let (help, unit) = ("Some \"help\"\nhere".into(), "seconds".into());
    assert_eq!(
        db.engine.store().metadata(None)["h"],
        [Metadata { kind: MetricKind::Histogram, help, unit }]
    );
    let exemplars = db.engine.store().exemplars(&[everything()], TimeRange::ALL).unwrap();
    assert_eq!(exemplars[0].1[0].time, Millis(1_700_000_000_100));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let windows = format!("\u{feff}{}", OPENMETRICS.replace('\n', " \r\n\r\n"));
    let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    let mut gzipped = Vec::new();
    flate2::read::GzEncoder::new(windows.as_bytes(), Default::default())
        .read_to_end(&mut gzipped)
        .unwrap();
    for input in [windows.into_bytes(), utf16, gzipped] {
        assert_eq!(lines(&imported(&[], &input)), OPENMETRICS_LINES);
    }
}

#[test]
fn lines_that_end_in_cr_alone_are_not_taken_for_one_comment() {
    let (db, run) = run(Fixture::new(), &["import"], OPENMETRICS.replace('\n', "\r").as_bytes());
    assert!(!run.ok && run.stderr.contains("CR alone") && stored(&db).is_empty(), "{run:?}");
}

#[test]
fn a_timestamps_unit_is_never_guessed() {
    let text = b"m 1 1700000000123\nm\t2\n";
    assert_eq!(lines(&imported(&["--time=5"], text)), ["m{} 2 @5000", "m{} 1 @1700000000123"]);
    assert_eq!(lines(&imported(&["{}"], b"m 1 60\n# EOF\n")), ["m{} 1 @60000"]);
    assert_eq!(lines(&imported(&["--format=prometheus"], b"m 1 60")), ["m{} 1 @60"]);
    let (db, unsure) = run(Fixture::new(), &["import"], b"m 1 60");
    assert!(
        !unsure.ok && unsure.stderr.contains("--format") && stored(&db).is_empty(),
        "{unsure:?}"
    );
}

#[test]
fn json_lines_are_read_filtered_and_relabelled() {
    let json = br#"{"metric":{"__name__":"m","job":"own","x":"1"},"values":[0,1.5,null,"Infinity"],"timestamps":[999,1000,2000,3000]}
{ "values": [1], "timestamps": [1000], "metric": {"__name__": "other"} }"#;
    let labelling = ["--drop-label=x", "--label=cluster=c", "--label=job=other"];
    let db = imported(&[&["--match=m", "--start=1"][..], &labelling].concat(), json);
    let samples = &stored(&db)[&labels(r#"m{cluster="c", job="own"}"#)];
    let expected = [1.5, STALE_MARKER, f64::INFINITY].map(f64::to_bits);
    assert_eq!(Vec::from_iter(samples.values.iter().map(|value| value.to_bits())), expected);
    assert_eq!(stored(&db).len(), 1);
}

#[test]
fn json_may_have_bare_infinities_and_times_in_seconds() {
    let json = br#"{"metric":{"__name__":"m","a":"\" +Inf"},"values":[+Inf,-Inf,NaN,2],"timestamps":[1700000000,1700000001.5,1700000002000,1.700000003e12]}"#;
    let expected =
        ["inf @1700000000000", "-inf @1700000001500", "NaN @1700000002000", "2 @1700000003000"];
    assert_eq!(
        lines(&imported(&[], json)),
        expected.map(|own| format!(r#"m{{a="\" +Inf"}} {own}"#))
    );
}

#[test]
fn promtools_dumps_have_bare_names_and_gos_escapes_which_other_text_does_not() {
    let text = br#"http.server duration{k8s.pod-name="a\tb\u00a0\\t"} 1 1700000000.000
{__name__="dumped", "a.b"="\x01"} 2 1700000000000
typed.by.hand{path="C:\temp"} 3 1700000000
"#;
    let expected = [
        labels("dumped{a.b=\u{1}}"),
        labels("http.server duration{k8s.pod-name=a\tb\u{a0}\\t}"),
        labels(r"typed.by.hand{path=C:\temp}"),
    ];
    assert_eq!(Vec::from_iter(stored(&imported(&[], text)).into_keys()), expected);
}

#[test]
fn json_that_is_not_in_lines_is_refused_with_that_cause() {
    let (_, run) = run(Fixture::new(), &["import"], b"{\n  \"metric\": {}\n}\n");
    assert!(!run.ok && run.stderr.contains("one object a line"), "{run:?}");
}

#[test]
fn empty_input_is_no_success() {
    for input in [&b""[..], b"\r\n"] {
        let (_, run) = run(Fixture::new(), &["import", "-"], input);
        assert!(!run.ok && run.stderr.contains("stdin is empty"), "{run:?}");
    }
    imported(&["-"], b"# EOF\n");
}

#[test]
fn each_bad_line_is_reported_with_its_number_and_the_rest_is_imported() {
    let bad = [
        ("m", "there is no value"),
        ("m one", r#"the value "one" is not a number"#),
        ("m 1 soon", r#""soon" is not a timestamp"#),
        ("m 1 0 0", r#""0" follows the timestamp"#),
        ("m 1 99999999999", "the time 99999999999000 ms lies in the future"),
        (r#"m{a="1} 1"#, "a quote is not closed"),
        ("m{a=1} 1", r#"the label "a" needs = and a value"#),
        (r#"m{a="1" b="2"} 1"#, "expected a comma"),
        (r#"m{a="1",a="2"} 1"#, r#"the label "a" is given twice"#),
        (r#"{a="1"} 1"#, "the series has no name"),
        ("a,b 1", r#""a,b" is not a metric name"#),
        ("# TYPE m guage", r#""guage" is not a metric type"#),
        (r#"{"metric":{"__name__":"m"},"values":[1],"timestamps":[]}"#, "there are 1 values"),
        (r#"{"metric":{}}"#, "missing field"),
    ];
    let text = bad.map(|(line, _)| line).join("\n") + "\ngood 1 0\n";
    let (db, run) = run(Fixture::new(), &["import", "-"], text.as_bytes());
    for (number, (_, cause)) in (1..).zip(bad) {
        assert!(run.stderr.contains(&format!("stdin, line {number}: {cause}")), "{cause}: {run:?}");
    }
    assert_eq!((run.ok, lines(&db)), (false, vec!["good{} 1 @0".into()]));
}

#[test]
fn mutated_lines_are_imported_or_reported() {
    let json = r#"{"metric":{"__name__":"m"},"values":[1,null,"NaN"],"timestamps":[1,2,3]}"#;
    let original = format!("{OPENMETRICS}{json}\n");
    let input = Vec::from_iter(fuzz::mutations(original.as_bytes()).flatten());
    let (db, run) = run(Fixture::new(), &["import"], &[b"\n", &*input].concat());
    assert!(run.stderr.trim_end().ends_with("in all)"), "{run:?}");
    assert!(stored(&db).len() > 20);
}

#[test]
fn an_export_has_every_float_but_stale_markers_and_reads_back_the_same() {
    let db = imported(&[], OPENMETRICS.as_bytes());
    let odd = [-0.0, 5e-324, 1e18, 0.1 + 0.2];
    db.write(
        "odd:values",
        (1_079_000_000_000..).map(Millis).zip(odd.into_iter().cycle()).take(500),
    );
    let before = lines(&db);
    db.write("gone", [(Millis(1), STALE_MARKER)]);
    let (db, all) = run(db, &["export"], b"");
    assert!(
        all.stderr.contains("exported 505 samples") && all.stderr.contains(" 1 stale"),
        "{all:?}"
    );
    assert_eq!(lines(&imported(&[], all.stdout.as_bytes())), before);

    let (_, some) = run(db, &["export", r#"--match={le="1"}"#, "--end=2023-11-14T22:13:21Z"], b"");
    assert_eq!(some.stdout, "m{a=\"x\\\\n\\\"} #\\n\",le=\"1\"} -Inf 1700000001\n# EOF\n");
}
