//! `promgrid query`, run as a user runs it.

use std::process::Stdio;

use promgrid::ingest::{Encoder, Version};
use promgrid::model::{Labels, Millis};
use serde_json::{Value, json};

use crate::api::running::{Home, Running};

/// `rising` is 0 to 7 at each minute from 600 s on, and `flat` lacks the third and the fourth.
fn server() -> Running {
    let server = Running::start(&[]);
    let rising = Vec::from_iter((0..8).map(|minute| (60_000 * (10 + minute), minute as f64)));
    let flat = [0, 1, 4, 5, 6, 7].map(|minute| (60_000 * (10 + minute), 2.5));
    server.write(&[(r#"m{is="rising"}"#, &rising), (r#"m{is="flat"}"#, &flat)]);
    let odd = Labels::from([("__name__", "odd"), ("text", "a,\"b\"\n\u{1b}[2J"), ("value", "v")]);
    let mut request = Encoder::new(Version::V1);
    request.floats(&odd, [(Millis::minutes(10), 1.0)]);
    server.send(&mut request).success().unwrap();
    server
}

fn query(server: &Running, args: &[&str]) -> Result<String, String> {
    Home::with(&[]).run(&[&["query", "--url", &server.address], args].concat())
}

#[test]
fn a_pipe_gets_the_reply_of_the_api() {
    let printed = query(&server(), &["--time=1020", "--accuracy=1%", "sum(m)"]).unwrap();
    let reply: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(reply["data"]["result"], json!([{ "metric": {}, "value": [1020, "9.5"] }]));
    assert_eq!(reply["accuracy"]["requested"], "0.01");
}

#[test]
fn a_table_lines_its_values_up_and_cannot_steer_the_terminal() {
    let server = server();
    let table = |text| query(&server, &["--time=660", "--format=table", text]).unwrap();
    assert_eq!(table("sort(m)"), "m{is=\"rising\"}  1\nm{is=\"flat\"}    2.5\n");
    assert_eq!(table("6 * 7"), "42\n");
    assert_eq!(table("absent_metric"), "");
    assert_eq!(table("odd").matches(char::is_control).collect::<String>(), "\n");
}

#[test]
fn csv_has_a_column_for_each_label_and_quotes_what_needs_it() {
    let server = server();
    let csv = |args: &[&str]| query(&server, &[&["--format=csv", "--end=660"], args].concat());
    assert_eq!(
        csv(&["--range=1m", "--step=1m", "m"]).unwrap(),
        "timestamp,value,__name__,is\n600,2.5,m,flat\n660,2.5,m,flat\n600,0,m,rising\n660,1,m,rising\n"
    );
    assert_eq!(
        csv(&["odd"]).unwrap(),
        "timestamp,__value__,__name__,text,value\n660,1,odd,\"a,\"\"b\"\"\n\u{1b}[2J\",v\n"
    );
}

#[test]
fn a_graph_shows_the_course_and_the_gaps_of_each_series() {
    let args = ["--format=graph", "--end=1020", "--range=7m", "--step=1m", "max_over_time(m[30s])"];
    let printed = query(&server(), &args).unwrap();
    let expected = [
        "                         min  max  last",
        "{is=\"flat\"}    ▁▁  ▁▁▁▁  2.5  2.5  2.5",
        "{is=\"rising\"}  ▁▂▃▄▅▆▇█  0    7    7",
    ];
    assert_eq!(Vec::from_iter(printed.lines().take(3)), expected);
}

#[test]
fn explain_names_what_was_chosen_and_runs_nothing() {
    let server = server();
    let printed = query(&server, &["--explain", "--format=table", "--range=1h", "sum(m)"]).unwrap();
    assert!(printed.contains("chosen") && printed.contains("exact, from raw samples"), "{printed}");
    assert_eq!(server.data("status/top_queries", &[]), json!([]));
}

#[test]
fn a_mistake_fails_with_its_cause() {
    let server = server();
    let cases: [(&[_], _); 5] = [
        (&["sum(m"], "1:6: parse error"),
        (&["--explain", "sum(m"], "1:6: parse error"),
        (&["--format=graph", "1"], "needs --range"),
        (&["--step=1m", "m"], "--range"),
        (&["--accuracy=5", "m"], "--accuracy"),
    ];
    for (args, cause) in cases {
        let complaint = query(&server, args).unwrap_err();
        assert!(complaint.contains(cause), "{args:?}: {complaint}");
    }
}

#[test]
fn a_reader_that_stops_early_is_no_error() {
    let (server, home) = (server(), Home::with(&[]));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = home.command(&["query", "--url", &server.address, "1"]);
    let output = command.stdout(Stdio::from(writer)).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}
