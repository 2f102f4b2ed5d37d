//! What an operator can set about the HTTP server.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;

use axum::http::Uri;

use super::{Security, TenantHeader};
use crate::engine::TenantsConfig;
use crate::model::{Accuracy, Labels, Matcher};

/// What is fixed for as long as a server runs.
#[derive(Clone, Debug)]
pub struct WebOptions {
    pub address: SocketAddr,
    /// Where gRPC is served, with the same TLS and credentials.
    pub grpc_address: Option<SocketAddr>,
    /// Whether to listen beyond loopback with no credentials.
    pub allow_anonymous: bool,
    pub admin_api: bool,
    /// Whether `/-/reload` is allowed.
    pub lifecycle_api: bool,
    /// Accepts the other origins whose pages may call the API.
    pub cors_origin: Option<Matcher>,
    pub external_url: Option<ExternalUrl>,
    pub route_prefix: RoutePrefix,
    pub max_connections: usize,
    /// A client that stalls for this long within a request or a reply is disconnected.
    pub stall_timeout: Duration,
    /// So is one that asks nothing more for this long.
    pub idle_timeout: Duration,
    /// The bodies of all unanswered writes together, as they were sent.
    pub max_bytes_in_flight: usize,
    pub max_steps: usize,
    /// What `/api/v1/status/flags` shows.
    pub flags: BTreeMap<String, String>,
}

impl Default for WebOptions {
    fn default() -> Self {
        Self {
            address: (Ipv4Addr::LOCALHOST, 9490).into(),
            grpc_address: None,
            allow_anonymous: false,
            admin_api: false,
            lifecycle_api: false,
            cors_origin: None,
            external_url: None,
            route_prefix: RoutePrefix::default(),
            max_connections: 4096,
            stall_timeout: Duration::from_secs(60),
            idle_timeout: Duration::from_secs(300),
            max_bytes_in_flight: 256 << 20,
            max_steps: 11_000,
            flags: BTreeMap::new(),
        }
    }
}

impl WebOptions {
    /// The defaults, on a free port of loopback.
    pub fn on_any_port() -> Self {
        Self { address: (Ipv4Addr::LOCALHOST, 0).into(), ..Self::default() }
    }

    pub(super) fn is_loopback(&self) -> bool {
        is_loopback(self.address)
    }
}

pub(super) fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

/// What a reload can replace.
#[derive(Default)]
pub struct Settings {
    pub security: Security,
    /// Added to what `/federate` and remote read return.
    pub external_labels: Labels,
    /// What a Thanos query that allows downsampling is answered with.
    pub downsampled_accuracy: Option<Accuracy>,
    pub tenants: TenantsConfig,
    pub tenant_header: TenantHeader,
}

/// What every path starts with: nothing, or `/some/path` with no slash at its end.
#[derive(Clone, Debug, Default)]
pub struct RoutePrefix(String);

impl RoutePrefix {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for RoutePrefix {
    type Err = &'static str;

    fn from_str(path: &str) -> Result<Self, Self::Err> {
        if !path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte)) {
            return Err("a path prefix may hold only letters, digits and / - . _ ~");
        }
        let segments = path.split('/').filter(|segment| !segment.is_empty());
        Ok(Self(segments.flat_map(|segment| ["/", segment]).collect()))
    }
}

/// Where browsers reach the server, if that is not where it listens.
#[derive(Clone, Debug)]
pub struct ExternalUrl {
    pub(super) host: String,
    /// As a browser writes it in `Origin`.
    pub(super) origin: String,
    pub path: RoutePrefix,
}

impl FromStr for ExternalUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "expected a URL such as https://metrics.example.com/promgrid";
        let url: Uri = text.parse().map_err(|_| FORM)?;
        let (scheme, host) = url.scheme_str().zip(url.host()).ok_or(FORM)?;
        if text.contains('@') {
            return Err("the URL must hold no user or password");
        }
        let origin = match (scheme, url.port_u16()) {
            ("http", None | Some(80)) | ("https", None | Some(443)) => format!("{scheme}://{host}"),
            ("http" | "https", Some(port)) => format!("{scheme}://{host}:{port}"),
            _ => return Err(FORM),
        };
        Ok(Self { host: host.into(), origin, path: url.path().parse()? })
    }
}
