//! A blocking client for Prometheus's HTTP API, for the commands that talk to a server.

mod credentials;
mod reply;

use std::fmt;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use ureq::http::{self, HeaderMap, HeaderValue, Uri, header};
use ureq::{Agent, Body, RequestBuilder};

pub use credentials::*;
pub use reply::*;

use crate::model::{Millis, Steps};

/// Where `promgrid` listens unless told otherwise.
pub const DEFAULT_URL: &str = "http://127.0.0.1:9490";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the two minutes after which a server gives up on a query by itself.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(300);

/// Names and values, of parameters or of headers.
pub type Pairs<'a> = &'a [(&'a str, &'a str)];

/// Clones share their connections. It displays as its URL, less any password.
#[derive(Clone)]
pub struct Client {
    agent: Agent,
    base: String,
    shown: String,
    authorization: Option<HeaderValue>,
}

/// A whole response, of any status.
#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// From the request's start to the body's last byte.
    pub elapsed: Duration,
}

impl Client {
    pub fn anonymous(url: &str) -> Result<Self> {
        Self::new(url, &Credentials::default())
    }

    /// `url` is what precedes `/api/v1`. Without a scheme, it is HTTP.
    pub fn new(url: &str, credentials: &Credentials) -> Result<Self> {
        let scheme = if url.contains("://") { "" } else { "http://" };
        let base = format!("{scheme}{}", url.trim_end_matches('/'));
        let uri: Uri = base.parse().context("the server's URL cannot be read")?;
        let (Some(scheme @ ("http" | "https")), Some(host), None) =
            (uri.scheme_str(), uri.host(), uri.query())
        else {
            bail!("a server's URL looks like {DEFAULT_URL}");
        };
        let port = uri.port().map_or(String::new(), |port| format!(":{port}"));
        let shown = format!("{scheme}://{host}{port}{}", uri.path().trim_end_matches('/'));

        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            // A redirect would turn a write into a GET, whose success means nothing.
            .max_redirects(0)
            .max_idle_connections(64)
            .max_idle_connections_per_host(64)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(SILENCE_TIMEOUT))
            .timeout_per_write(Some(SILENCE_TIMEOUT))
            .user_agent(concat!("promgrid/", env!("CARGO_PKG_VERSION")))
            .tls_config(credentials.tls()?);
        if is_loopback(host) {
            // Here compression costs more time than it saves, and a proxy cannot reach.
            config = config.proxy(None).accept_encoding("identity");
        }
        let authorization = credentials.authorization()?;
        Ok(Self { agent: config.build().new_agent(), base, shown, authorization })
    }

    pub fn get(&self, path: &str, parameters: Pairs<'_>) -> Result<Response> {
        let request = self.authorised(self.agent.get(self.url(path)));
        self.whole(path, || request.query_pairs(parameters.iter().copied()).call())
    }

    pub fn post_form(&self, path: &str, parameters: Pairs<'_>) -> Result<Response> {
        let request = self.authorised(self.agent.post(self.url(path)));
        self.whole(path, || request.send_form(parameters.iter().copied()))
    }

    pub fn post(&self, path: &str, headers: Pairs<'_>, body: &[u8]) -> Result<Response> {
        self.whole(path, || self.send(path, headers, body))
    }

    /// As [`post`](Self::post), for a response that is too long to hold.
    pub fn post_streaming(
        &self,
        path: &str,
        headers: Pairs<'_>,
        body: &[u8],
    ) -> Result<http::Response<Body>> {
        self.send(path, headers, body).with_context(|| format!("no answer from {self}{path}"))
    }

    /// Sends one snappy-compressed remote write 1.0 request, once.
    pub fn remote_write(&self, body: &[u8]) -> Result<Response> {
        let headers = [
            ("content-type", "application/x-protobuf"),
            ("content-encoding", "snappy"),
            ("x-prometheus-remote-write-version", "0.1.0"),
        ];
        self.post("/api/v1/write", &headers, body)
    }

    /// The `data` of a successful GET, such as that of `/api/v1/labels`.
    pub fn data<T: DeserializeOwned>(&self, path: &str, parameters: Pairs<'_>) -> Result<T> {
        #[derive(serde::Deserialize)]
        struct Envelope<T> {
            data: T,
        }
        let envelope: Result<Envelope<T>> = self.get(path, parameters)?.json();
        Ok(envelope.with_context(|| format!("asking {self}{path}"))?.data)
    }

    /// A query that the server refuses is a [`Reply`] too. `more` are further parameters.
    pub fn query(&self, query: &str, when: When, more: Pairs<'_>) -> Result<Reply> {
        Reply::read(&self.query_unread(query, when, more)?)
            .with_context(|| format!("querying {self}"))
    }

    pub fn query_unread(&self, query: &str, when: When, more: Pairs<'_>) -> Result<Response> {
        let (path, times) = match when {
            When::Instant(time) => ("/api/v1/query", vec![("time", time)]),
            When::Range(steps) => (
                "/api/v1/query_range",
                vec![("start", steps.start), ("end", steps.last()), ("step", steps.interval)],
            ),
        };
        let times: Vec<_> = times.iter().map(|(name, time)| (*name, seconds(*time))).collect();
        let mut parameters = vec![("query", query)];
        parameters.extend(times.iter().map(|(name, time)| (*name, time.as_str())));
        parameters.extend(more);
        self.post_form(path, &parameters)
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base)
    }

    fn authorised<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        match &self.authorization {
            Some(value) => request.header(header::AUTHORIZATION, value),
            None => request,
        }
    }

    fn send(
        &self,
        path: &str,
        headers: Pairs<'_>,
        body: &[u8],
    ) -> Result<http::Response<Body>, ureq::Error> {
        let request = self.authorised(self.agent.post(self.url(path)));
        headers
            .iter()
            .fold(request, |request, &(name, value)| request.header(name, value))
            .send(body)
    }

    fn whole(
        &self,
        path: &str,
        send: impl FnOnce() -> Result<http::Response<Body>, ureq::Error>,
    ) -> Result<Response> {
        let started = Instant::now();
        let response = send().and_then(|response| {
            let (head, body) = response.into_parts();
            let body = body.into_with_config().read_to_vec()?;
            let (status, elapsed) = (head.status.as_u16(), started.elapsed());
            Ok(Response { status, headers: head.headers, body, elapsed })
        });
        response.with_context(|| format!("no answer from {self}{path}"))
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl Response {
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    /// Fails, with the status and the start of the body, unless the status is 2xx.
    pub fn success(self) -> Result<Self> {
        ensure!((200..300).contains(&self.status), "{}", self.summary());
        Ok(self)
    }

    /// The body of a successful response.
    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        let response = self.success()?;
        serde_json::from_slice(&response.body).with_context(|| response.summary())
    }

    fn summary(&self) -> String {
        let start: String = self.text().trim().chars().take(500).collect();
        format!("HTTP {}: {}", self.status, printable(&start))
    }
}

/// When a query is evaluated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    Instant(Millis),
    Range(Steps),
}

/// A time or a duration as the API takes it.
pub fn seconds(time: Millis) -> String {
    time.as_seconds().to_string()
}

/// Text from elsewhere with its control characters as spaces, so that it cannot steer a terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_in_the_url_is_never_shown() {
        let client = Client::anonymous("https://ann:secret@metrics.example:8443/prom/").unwrap();
        assert_eq!(client.to_string(), "https://metrics.example:8443/prom");
    }

    #[test]
    fn a_bare_address_means_http_and_other_schemes_are_refused() {
        let shown = |url| Client::anonymous(url).map(|client| client.to_string()).ok();
        assert_eq!(shown("localhost:9090").as_deref(), Some("http://localhost:9090"));
        assert_eq!(shown("ftp://localhost"), None);
        assert_eq!(shown("http://localhost/?x=1"), None);
    }
}
