//! The real binary, killed again and again under load.

use std::time::Duration;

use promgrid::cli::client::Client;
use promgrid::ingest::{Encoder, Version};
use promgrid::model::{Millis, TimeRange};
use promgrid::store::check;
use rand::prelude::*;
use rustix::process::Signal;

use super::harness::*;
use crate::api::running::Home;

/// Bounds a round's load, should the server outlive its kill.
const MOST_REQUESTS: usize = 10_000;

/// One sender's request: twenty series, of which one is new.
fn scrape(sender: usize, number: i64) -> impl Iterator<Item = Sample> {
    (number..number + 20).map(move |id| {
        let value = ((id * 31 + number) as f64).sqrt();
        float(
            &format!("m{sender}{{id=\"{id}\"}}"),
            Millis::days(20_000) + Millis::seconds(number),
            value,
        )
    })
}

/// Sends from request `next` on until the server is gone, and returns the first unanswered one.
fn send(client: &Client, sender: usize, next: i64) -> i64 {
    let unanswered = (next..).take(MOST_REQUESTS).find(|&number| {
        let mut request = Encoder::new(Version::V1);
        for ((series, time), (_, value)) in scrape(sender, number) {
            let Value::Float(bits) = value else { unreachable!() };
            request.floats(&series, [(time, f64::from_bits(bits))]);
        }
        let reply = client.remote_write(&request.finish().body);
        reply.inspect(|reply| assert_eq!(reply.status, 204, "{}", reply.text())).is_err()
    });
    unanswered.unwrap()
}

#[test]
fn every_acknowledged_sample_survives_kill_9() {
    let (home, mut random, mut next) = (Home::with(&[]), StdRng::seed_from_u64(9), [0; 3]);
    for _ in 0..scale("PROMGRID_KILL_ROUNDS", 8) {
        let mut server = home.serve(&["--web.enable-admin-api"]);
        std::thread::scope(|scope| {
            let client = &server.client;
            for (sender, next) in next.iter_mut().enumerate() {
                scope.spawn(move || *next = send(client, sender, *next));
            }
            // A deletion flushes the head, and flushes bring compactions.
            let flush =
                || client.post_form("/api/v1/admin/tsdb/delete_series", &[("match[]", "none")]);
            scope.spawn(move || {
                for reply in std::iter::repeat_with(flush).take(MOST_REQUESTS).map_while(Result::ok)
                {
                    assert_eq!(reply.status, 204);
                    std::thread::sleep(Duration::from_millis(30));
                }
            });
            std::thread::sleep(Duration::from_millis(random.random_range(20..200)));
            server.signal(Signal::KILL);
        });
        server.wait();
    }
    println!("requests acknowledged: {next:?}");
    assert!(check(&home.path("data")).unwrap().faults.is_empty());
    let store = open(&home.path("data")).unwrap();
    for (sender, next) in next.into_iter().enumerate() {
        let found = read(&store, &metric(&format!("m{sender}")), TimeRange::ALL).unwrap();
        // The request that got no answer is there wholly or not at all.
        let stored = next + i64::from(found.len() as i64 > 20 * next);
        assert!(next > 0);
        assert_same(&found, &(0..stored).flat_map(|number| scrape(sender, number)).collect());
    }
}
