//! A scrape target whose answers can be worked out.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::thread;

use promgrid::model::Millis;

/// Serves, until the program ends, `ticks_total`, which rises by 1,000 a second and has an exemplar,
/// and `scraper`, the number that the scraper put in its URL as `?scraper=`.
pub fn start() -> io::Result<SocketAddr> {
    let started = Millis::now();
    serve(move |head| {
        let scraper = head.split_once("?scraper=").and_then(|(_, rest)| rest.get(..1));
        let (scraper, ticks) = (scraper.unwrap_or("0"), (Millis::now() - started).0);
        format!(
            "# TYPE ticks counter\n# HELP ticks Milliseconds so far.\n\
             ticks_total {ticks} # {{trace_id=\"t{ticks}\"}} 1\n\
             # TYPE scraper gauge\n# HELP scraper Who asked.\nscraper {scraper}\n# EOF\n"
        )
    })
}

/// Serves the OpenMetrics that `body` makes of a request's head, until the program ends.
pub fn serve(body: impl Fn(&str) -> String + Send + 'static) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    // A scraper that is killed in the middle is part of the checks.
    thread::spawn(move || listener.incoming().flatten().for_each(|it| drop(answer(&it, &body))));
    Ok(address)
}

fn answer(mut stream: &TcpStream, body: impl Fn(&str) -> String) -> io::Result<()> {
    let head = BufReader::new(stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty());
    let body = body(&Vec::from_iter(head).concat());
    let head = "HTTP/1.0 200 OK\r\nContent-Type: application/openmetrics-text; version=1.0.0";
    stream.write_all(format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes())
}

/// A scrape job for Prometheus or vmagent.
pub fn job(name: &str, address: SocketAddr, scraper: u8) -> serde_json::Value {
    serde_json::json!({
        "job_name": name,
        "scrape_interval": "1s",
        "params": {"scraper": [scraper.to_string()]},
        "static_configs": [{"targets": [address.to_string()]}],
    })
}
