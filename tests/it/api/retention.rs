//! `retention` in the configuration, as an operator meets it.

use promgrid::ingest::messages::read::{Query, ReadRequest};
use promgrid::model::{Matcher, Millis};
use prost::Message;
use serde_json::{Value, json};

use super::running::{Home, failure};

const POLICY: &str = "
retention:
  - {match: '{env=\"dev\"}', raw: 1d}
  - {match: '{env=~\".+\"}', raw: 1d, summaries: 2y, resolution: 1h}
";

#[test]
fn a_policy_is_previewed_reloaded_and_applied_and_each_reader_hears_of_it() {
    let home = Home::with(&[("promgrid.yml", ""), ("new.yml", POLICY)]);
    let server = home.serve(&["--config.file=promgrid.yml", "--web.enable-admin-api"]);
    let (now, hour) = (Millis::now(), Millis::hours(1).0);
    let start = now.floor(Millis::days(1)).0 - 72 * hour;
    let old = Vec::from_iter((1..=240).map(|scrape| (start + 30_000 * scrape, scrape as f64)));
    server.write(&[(r#"m{env="dev"}"#, &old), (r#"m{env="prod"}"#, &old), ("m", &[(now.0, 1.0)])]);

    let preview = home.run(&["check", "config", "new.yml", "--storage.tsdb.path=data"]).unwrap();
    for line in [
        "raw for 1d\n  matches 1 series",
        "delete about 240 samples",
        "summarise about 240 samples",
    ] {
        assert!(preview.contains(line), "{preview}");
    }
    home.put("promgrid.yml", POLICY);
    assert!(server.reload());
    assert_eq!(server.data("label/env/values", &[]), json!(["prod"]));
    assert_eq!(server.data("status/retention", &[]), json!([]));
    assert_eq!(server.ask("admin/tsdb/clean_tombstones", "").status, 204);
    let span =
        json!([{"start": start / 1000 + 30, "end": (start + 2 * hour) / 1000, "resolution": "1h"}]);
    assert_eq!(server.data("status/retention", &[]), span);
    assert_eq!(server.data("status/retention", &[("extra_label", "env=dev")]), json!([]));

    let form = format!("query=sum_over_time(m[7m])&time={}", (start + hour) / 1000);
    let reply: Value = server.ask("query", &form).json().unwrap();
    assert_eq!(reply["data"]["result"][0]["value"][1], "1589");
    assert!(
        reply["accuracy"]["bound"].as_f64().unwrap() > 0.0
            && reply["accuracy"]["requested"] == "exact"
    );
    assert!(reply["warnings"][0].as_str().unwrap().contains("resolution of 1h"), "{reply}");
    let headers = [("content-type", "application/x-www-form-urlencoded"), ("FromAlert", "true")];
    let ((status, _), cause) =
        failure(&server.client.post("/api/v1/query", &headers, form.as_bytes()).unwrap());
    assert!(status == 422 && cause.contains("resolution of 1h"), "{cause}");

    let matchers = vec![(&Matcher::equal("__name__", "m")).into()];
    let request = ReadRequest {
        queries: vec![Query { start, end: now.0, matchers }],
        response_types: Vec::new(),
    };
    let body = snap::raw::Encoder::new().compress_vec(&request.encode_to_vec()).unwrap();
    let read = server.client.post("/api/v1/read", &[], &body).unwrap().success().unwrap();
    assert!(read.headers["warning"].to_str().unwrap().contains("only raw samples"));
}

#[test]
fn an_entry_that_makes_no_sense_is_refused_with_its_cause() {
    for (entry, cause) in [
        ("match: 'm{', raw: 1d", "match"),
        ("match: m", "raw"),
        ("match: m, raw: 30", "no duration"),
        ("match: m, raw: 0s", "100y"),
        ("match: m, raw: 30d, summaries: 7d", "more than 30d"),
        ("match: m, raw: 30d, resolution: 1h", "need summaries"),
        ("match: m, raw: 30d, summaries: 1y, resolution: 7m", "divide a day"),
        ("match: m, raw: 30d, summaries: 1y, resolution: 0s", "at least 1m"),
    ] {
        let home = Home::with(&[("file.yml", &format!("retention:\n  - {{{entry}}}\n"))]);
        let complaint = home.run(&["check", "config", "file.yml"]).unwrap_err();
        assert!(complaint.contains(cause) && complaint.contains("line 2"), "{complaint}");
    }
}
