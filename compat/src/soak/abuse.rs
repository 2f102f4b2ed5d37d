//! Heavy queries and stalled connections, and the small requests that must get past them.

use std::collections::VecDeque;
use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use promgrid::cli::client::{Client, When};
use promgrid::model::{Millis, Steps};

use super::Clock;
use super::outcome::Latencies;

/// What each kind of stalled client sends before it stops. The last never reads its reply.
const STALLS: [&str; 4] = [
    "",
    "GET /api/v1/labels HTTP/1.1\r\nHo",
    "POST /api/v1/write HTTP/1.1\r\nHost: localhost\r\nContent-Length: 30000000\r\n\r\nhalf",
    "GET /api/v1/series?match[]=steady&limit=5000 HTTP/1.1\r\nHost: localhost\r\n\r\n",
];

/// One query after another over all the steady series, each with steps of its own so that no
/// cache answers it. Gives their statuses.
pub fn ask_heavily(client: &Client, clock: &Clock, start: Duration) -> Vec<Option<u16>> {
    const QUERY: &str = "max by (batch) (quantile_over_time(0.9, steady[5m]))";
    let mut statuses = Vec::new();
    while clock.reach(start) && clock.pause(Duration::from_millis(50)) {
        let now = Millis::now();
        let steps = Steps::between(now - Millis::minutes(20), now, Millis(4999));
        let reply = client.query_unread(QUERY, When::Range(steps), &[("summaries", "off")]);
        statuses.push(reply.ok().map(|reply| reply.status));
    }
    statuses
}

/// Keeps `count` connections stalled, and replaces each after half a minute.
pub fn stall(address: SocketAddr, clock: &Clock, start: Duration, count: usize) {
    let mut open = VecDeque::new();
    let pause = Duration::from_secs(30) / count.max(1) as u32;
    for sent in STALLS.iter().cycle().take_while(|_| count > 0 && clock.reach(start)) {
        if open.len() == count {
            open.pop_front();
            clock.pause(pause);
        }
        let socket = TcpStream::connect_timeout(&address, Duration::from_secs(1));
        open.push_back(
            socket.and_then(|mut socket| socket.write_all(sent.as_bytes()).map(|()| socket)),
        );
    }
}

/// Times a health check and a query of one series, five times a second.
pub fn probe(client: &Client, clock: &Clock, start: Duration) -> (Latencies, Latencies) {
    let (mut health, mut query) = (Latencies::default(), Latencies::default());
    let time = |latencies: &mut Latencies, path: &str, parameters: &[(&str, &str)]| {
        let started = Instant::now();
        match client.get(path, parameters) {
            Ok(reply) if reply.status == 200 => latencies.times.push(started.elapsed()),
            // The server is killed at the end, whatever is in flight.
            _ => latencies.failed += usize::from(clock.reach(start)),
        }
    };
    while clock.reach(start) && clock.pause(Duration::from_millis(200)) {
        time(&mut health, "/-/healthy", &[]);
        time(&mut query, "/api/v1/query", &[("query", "steady{batch='0', pod='pod-0-0'}")]);
    }
    (health, query)
}
