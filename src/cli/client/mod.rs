//! A blocking client for Prometheus's HTTP API, for the commands that talk to a server.

mod credentials;
mod datasource;
mod reply;
mod settings;

use std::fmt;
use std::io::Read;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use reqwest::blocking::{self, RequestBuilder};
use reqwest::header::{AUTHORIZATION, HeaderMap};
use serde::de::DeserializeOwned;

pub use credentials::*;
pub use reply::*;
pub use settings::Settings;

pub use crate::dashboard::When;
use crate::ingest::Encoded;
use crate::model::Millis;

/// Where `promgrid` listens unless told otherwise.
pub const DEFAULT_URL: &str = "http://127.0.0.1:9490";

/// Longer than the two minutes after which a server gives up on a query by itself.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(300);

/// Names and values, of parameters or of headers.
pub type Pairs<'a> = &'a [(&'a str, &'a str)];

/// Clones share their connections. It displays as its URL, less any password.
#[derive(Clone)]
pub struct Client {
    http: blocking::Client,
    base: String,
    shown: String,
    authorization: HeaderMap,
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
        let mut url: Url = base.parse().context("the server's URL cannot be read")?;
        ensure!(
            matches!(url.scheme(), "http" | "https") && url.query().is_none(),
            "a server's URL looks like {DEFAULT_URL}"
        );
        let builder = crate::http::client_builder(&url, &credentials.tls()?)?;
        let http = builder.timeout(SILENCE_TIMEOUT).build().context("setting up TLS")?;
        // These fail only for a URL without a host.
        let _ = (url.set_username(""), url.set_password(None));
        let shown = url.as_str().trim_end_matches('/').into();
        let authorization = credentials.authorization()?.map(|value| (AUTHORIZATION, value));
        Ok(Self { http, base, shown, authorization: authorization.into_iter().collect() })
    }

    pub fn get(&self, path: &str, parameters: Pairs<'_>) -> Result<Response> {
        self.whole(path, self.http.get(self.url(path)).query(parameters))
    }

    pub fn post_form(&self, path: &str, parameters: Pairs<'_>) -> Result<Response> {
        self.whole(path, self.http.post(self.url(path)).form(parameters))
    }

    pub fn post(&self, path: &str, headers: Pairs<'_>, body: &[u8]) -> Result<Response> {
        self.whole(path, self.posting(path, headers, body))
    }

    /// As [`post`](Self::post), for a response that is too long to hold.
    pub fn post_streaming(
        &self,
        path: &str,
        headers: Pairs<'_>,
        body: &[u8],
    ) -> Result<blocking::Response> {
        self.send(path, self.posting(path, headers, body))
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

    /// Sends one remote write request of either version, once.
    pub fn write(&self, request: &Encoded) -> Result<Response> {
        let headers =
            [("content-type", request.version.content_type()), ("content-encoding", "snappy")];
        self.post("/api/v1/write", &headers, &request.body)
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

    fn posting(&self, path: &str, headers: Pairs<'_>, body: &[u8]) -> RequestBuilder {
        let request = self.http.post(self.url(path)).body(body.to_vec());
        headers.iter().fold(request, |request, &(name, value)| request.header(name, value))
    }

    fn send(&self, path: &str, request: RequestBuilder) -> Result<blocking::Response> {
        let response = request.headers(self.authorization.clone()).send();
        (response.map_err(reqwest::Error::without_url))
            .with_context(|| format!("no answer from {self}{path}"))
    }

    fn whole(&self, path: &str, request: RequestBuilder) -> Result<Response> {
        let started = Instant::now();
        Response::read(self.send(path, request)?, started)
            .with_context(|| format!("no whole answer from {self}{path}"))
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl Response {
    /// Waits for the rest of the response to a request that began at `started`.
    pub fn read(mut response: blocking::Response, started: Instant) -> Result<Self> {
        let mut body = Vec::new();
        response.read_to_end(&mut body)?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Self { status, headers, body, elapsed: started.elapsed() })
    }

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

/// A time or a duration as the API takes it.
pub fn seconds(time: Millis) -> String {
    time.as_seconds().to_string()
}

/// Text from elsewhere with its control characters as spaces, so that it cannot steer a terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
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
