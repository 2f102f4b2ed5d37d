//! `promgrid demo`, run as a user runs it.

use std::fs;

use promgrid::cli::client::When;
use promgrid::model::Millis;
use rustix::process::Signal;

use crate::api::running::{Home, Running};
use crate::support::eventually;

/// A demo that has finished its history, and what it has printed.
fn demo(home: &Home, flags: &[&str]) -> (Running, String) {
    let mut command =
        home.command(&[&["demo", "--web.listen-address=127.0.0.1:0"], flags].concat());
    fs::create_dir(home.path("scratch")).unwrap();
    command.env("TMPDIR", home.path("scratch"));
    command.stdout(fs::File::create(home.path("printed")).unwrap());
    let running = Running::launch(command);
    let printed = || fs::read_to_string(home.path("printed")).unwrap();
    eventually("the demo's last line", || printed().contains("Ctrl+C"));
    (running, printed())
}

fn values(server: &Running, query: &str, ago: Millis) -> Vec<f64> {
    let reply = server.client.query(query, When::Instant(Millis::now() - ago), &[]).unwrap();
    reply.data().unwrap().floats().collect()
}

#[test]
fn the_demo_times_its_dashboard_and_leaves_nothing_behind() {
    let home = Home::with(&[]);
    let flags = ["--pods=2", "--history=10m", "--cluster.nodes=1", "--cluster.history=3h"];
    let (mut server, printed) = demo(&home, &flags);
    let timed = printed.lines().filter(|line| line.matches(" ms").count() == 2);
    assert_eq!(timed.count(), 6 + 1, "a row for each panel, and their sum: {printed}");

    assert_eq!(values(&server, "count(up)", Millis::ZERO), [2.0]);
    let pods = "count(count_over_time(container_network_receive_bytes_total[5m])) >= bool 20";
    assert_eq!(values(&server, pods, Millis::hours(2)), [1.0]);
    let suggested = printed.lines().filter_map(|line| line.strip_prefix("    "));
    for query in suggested.filter(|line| line.contains(" by ")) {
        assert!(!values(&server, query.trim_matches('\''), Millis::ZERO).is_empty(), "{query}");
    }

    server.signal(Signal::INT);
    assert!(server.wait().success(), "{}", server.log());
    assert_eq!(fs::read_dir(home.path("scratch")).unwrap().count(), 0);
}

#[test]
fn the_cluster_can_be_left_out() {
    let home = Home::with(&[]);
    let (server, printed) = demo(&home, &["--pods=1", "--history=5m", "--cluster.history=0"]);
    assert!(!printed.contains("cluster"), "{printed}");
    assert_eq!(values(&server, r#"count({__name__=~".+"})"#, Millis::ZERO), [100.0]);
}
