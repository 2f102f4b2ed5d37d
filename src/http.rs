//! What every outgoing HTTP client shares: its TLS, and the headers that prove who it is.
//! Imports `tls`.

use std::fs;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use reqwest::blocking::ClientBuilder;
use reqwest::header::HeaderValue;
use reqwest::{Certificate, Identity, Url, redirect};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// It never holds what a file holds, which may be a secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// Whom a client trusts, and the certificate that it shows. All are PEM.
#[derive(Clone, Default)]
pub struct Tls {
    /// The authorities to trust in place of the system's.
    pub ca: Option<Vec<u8>>,
    pub cert: Option<Vec<u8>>,
    pub key: Option<Vec<u8>>,
    pub insecure_skip_verify: bool,
}

/// For requests to `url`'s server. It follows no redirect, which would turn a write into a GET
/// whose success means nothing.
pub fn client_builder(url: &Url, tls: &Tls) -> Result<ClientBuilder, Error> {
    // Fails if it is installed already.
    let _ = crate::tls::provider().install_default();
    let mut builder = ClientBuilder::new()
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .user_agent(concat!("promgrid/", env!("CARGO_PKG_VERSION")))
        .tls_danger_accept_invalid_certs(tls.insecure_skip_verify);
    if let Some(pem) = &tls.ca {
        let roots = Certificate::from_pem_bundle(pem).ok().filter(|roots| !roots.is_empty());
        builder = builder.tls_certs_only(roots.ok_or(invalid("the CA is no PEM certificate"))?);
    } else if url.scheme() == "http" {
        // The system's authorities take time to read, and a bare container has none.
        builder = builder.tls_certs_only([]);
    }
    match (&tls.cert, &tls.key) {
        (None, None) => {}
        (Some(cert), Some(key)) => {
            let identity = Identity::from_pem(&[cert, &b"\n"[..], key].concat());
            builder = builder.identity(identity.map_err(|_| {
                invalid("a client certificate and its unencrypted key must be in PEM format")
            })?);
        }
        _ => return Err(invalid("a client certificate and its key go together")),
    }
    if is_loopback(url) {
        // Here compression costs more time than it saves, and a proxy cannot reach.
        builder = builder.no_proxy().no_gzip();
    }
    Ok(builder)
}

/// The value of an `Authorization` header.
pub fn basic(user: &str, password: &str) -> Result<HeaderValue, Error> {
    bearer("Basic", &BASE64_STANDARD.encode(format!("{user}:{password}")))
}

/// The value of an `Authorization` header. `scheme` is usually `Bearer`.
pub fn bearer(scheme: &str, token: &str) -> Result<HeaderValue, Error> {
    let header = HeaderValue::try_from(format!("{scheme} {token}"));
    let mut header = header.map_err(|_| invalid("a token must be one line of text"))?;
    header.set_sensitive(true);
    Ok(header)
}

/// A password, a token or PEM, without the space around it.
pub fn read_secret(file: &Path) -> Result<String, Error> {
    let text = fs::read_to_string(file)
        .map_err(|cause| Error(format!("reading {}: {cause}", file.display())))?;
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Err(Error(format!("{} is empty", file.display()))),
        secret => Ok(secret.into()),
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

fn invalid(problem: &str) -> Error {
    Error(problem.into())
}
