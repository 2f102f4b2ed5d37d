//! Flags, configuration files and subcommands.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::running::{Home, Running};

#[test]
fn a_flag_beats_the_environment_which_beats_the_default() {
    let home = Home::with(&[]);
    let mut command = home.command(&["--query.timeout=9s", "--memory.limit=1000MB"]);
    command.env("PROMGRID_QUERY_TIMEOUT", "8s").env("PROMGRID_QUERY_LOOKBACK_DELTA", "10s");
    let server = Running::launch({
        command.env("PROMGRID_WEB_ENABLE_ADMIN_API", "1");
        command
    });
    let flags = server.data("status/flags", &[]);
    let shown = ["query.timeout", "query.max-concurrency", "query.max-memory"].map(|f| &flags[f]);
    assert_eq!(shown, ["9s", "20", "300MiB"]);
    server.write(&[("m", &[(0, 1.0)])]);
    assert_eq!(server.data("query", &[("query", "m"), ("time", "11")])["result"], json!([]));
    assert_eq!(server.ask("admin/tsdb/clean_tombstones", "").status, 204);
}

#[test]
fn bad_flags_are_refused_before_anything_is_made() {
    let home = Home::with(&[]);
    for flag in [
        "--query.timeout=soon",
        "--query.max-memory=lots",
        "--query.max-concurrency=0",
        "--grids.max-share=NaN",
        "--web.cors.origin=(",
        "--web.route-prefix=/{a}",
        "--web.external-url=example",
    ] {
        let complaint = home.run(&[flag]).unwrap_err();
        assert!(complaint.contains(flag.split('=').next().unwrap()), "{complaint}");
    }
    assert!(home.run(&["--config.file=none.yml"]).unwrap_err().contains("none.yml"));
    assert!(!home.path("data").exists());
}

#[test]
fn the_configuration_is_checked_with_line_and_cause_and_no_secret() {
    let home = Home::with(&[("empty.token", "\n")]);
    for (flag, text, causes) in [
        ("--config.file", "grids:\n  - metric: m\n    lables: [a]\n", ["line 3", "lables"]),
        ("--config.file", "grids:\n  - {metric: m, kinds: [kl]}\n", ["line 2", "kll"]),
        ("--config.file", "ha:\n  enabled: true\nha: {}\n", ["line 3", "duplicate"]),
        (
            "--config.file",
            "\nha: {cluster_label: __replica__}\n",
            ["line 2", "remove ha.cluster_label"],
        ),
        ("--config.file", "tokens:\n  - secret\n", ["line 2", "file.yml"]),
        ("--config.file", "tokens:\n  - token: secret\n", ["line 2", "`token`"]),
        (
            "--config.file",
            "tokens: [{file: empty.token, roles: [read]}]",
            ["empty.token", "one token"],
        ),
        ("--web.config.file", "basic_auth_users:\n  ann: secret\n", ["line 2", "bcrypt"]),
        ("--web.config.file", "basic_auth_users: secret\n", ["line 1", "file.yml"]),
        ("--web.config.file", "# secret\nrate_limit: {interval: 1s}\n", ["line 2", "burst"]),
    ] {
        home.put("file.yml", text);
        for command in [&["check", "config", flag, "file.yml"][..], &[flag, "file.yml"]] {
            let complaint = home.run(command).unwrap_err();
            let is_clear = causes.iter().all(|cause| complaint.contains(cause));
            assert!(is_clear && !complaint.contains("secret"), "{text}: {complaint}");
        }
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let home = Home::with(&[]);
    let check = |text: &str| {
        home.put("config.yml", text);
        home.run(&["check", "config", "config.yml"]).unwrap()
    };
    let clean =
        "external_labels:\n  rack: 010\n  live: no\ngrids:\n  - metric: m\n    labels: [a]\n";
    let expected = check(clean);
    assert!(expected.contains(r#"{live="no", rack="010"}"#), "{expected}");
    assert_eq!(
        check(&format!("\u{feff}---\n\n{clean}tokens:\nha:\n").replace('\n', " \r\n")),
        expected
    );
    assert_eq!(check("# nothing yet\n"), check(""));
}

#[test]
fn data_survives_a_stop_a_backup_and_a_restore() {
    let home = Home::with(&[]);
    let value = |server: &Running| {
        server.data("query", &[("query", "sum_over_time(m[1h])"), ("time", "9")])["result"][0]["value"][1].clone()
    };
    let mut server = home.serve(&["--web.enable-admin-api"]);
    server.write(&[("m", &[(1000, 1.0)])]);
    home.run(&["backup", "copy"]).unwrap();
    server.write(&[("m", &[(2000, 2.0)])]);
    let snapshot: Value = server.ask("admin/tsdb/snapshot", "").json().unwrap();
    server.write(&[("m", &[(3000, 4.0)])]);
    assert!(home.run(&[]).unwrap_err().contains("in use"));
    server.signal(Signal::INT);
    assert!(server.wait().success());

    assert!(home.run(&["check", "data"]).unwrap().contains("3 samples"));
    assert_eq!(value(&home.serve(&[])), "7");
    assert!(home.run(&["restore", "copy"]).unwrap_err().contains("not empty"));
    let snapshot = format!("data/snapshots/{}", snapshot["data"]["name"].as_str().unwrap());
    for (backup, sum) in [("copy", "1"), (&snapshot, "3")] {
        let folder = format!("--storage.tsdb.path=restored-{sum}");
        home.run(&["restore", backup, &folder]).unwrap();
        assert_eq!(value(&home.serve(&[&folder])), sum);
    }
}

#[test]
fn an_explained_plan_passes_its_check_and_other_json_does_not() {
    let home = Home::with(&[("other.json", "{}")]);
    let reply = home.serve(&[]).ask("explain", "query=sum(rate(m[5m]))&start=0&end=600&step=60");
    home.put("reply.json", &reply.text());
    home.put("chosen.json", &reply.json::<Value>().unwrap()["data"]["chosen"].to_string());
    assert!(home.run(&["check", "plan", "reply.json"]).unwrap().contains("valid"));
    assert!(home.run(&["check", "plan", "chosen.json"]).is_ok());
    assert!(home.run(&["check", "plan", "other.json"]).unwrap_err().contains("other.json"));
}

#[test]
fn every_flag_is_in_the_completions_and_in_the_manual() {
    let home = Home::with(&[]);
    let script = home.run(&["completions", "bash"]).unwrap();
    let manual = include_str!("../../../docs/configuration.md");
    let flags = home.serve(&[]).data("status/flags", &[]);
    for flag in flags.as_object().unwrap().keys() {
        assert!(script.contains(&format!("--{flag} ")), "{flag}");
        assert!(manual.contains(&format!("`--{flag}`")), "{flag}");
    }
}
