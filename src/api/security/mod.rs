//! Who may talk to the server: TLS, credentials, and the origins of pages.

mod credentials;
pub mod origin;
mod rate_limit;
mod tls;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;

use credentials::{Credentials, PasswordHash};
pub use credentials::{Identity, Role, TokenFile, User};
use rate_limit::RateLimit;
use tls::{Tls, TlsConfig};

use crate::engine::TenantsConfig;

/// It never holds what a file holds, which may be a secret.
#[derive(Debug, thiserror::Error)]
pub enum SecurityError {
    #[error("{}: {problem}", path.display())]
    File { path: PathBuf, problem: String },
    #[error("tls_server_config: {0}")]
    Tls(String),
    #[error("users: {name:?} {problem}")]
    User { name: String, problem: &'static str },
    #[error("a token or user has the tenant {0:?}, which is not among the tenants")]
    UnknownTenant(String),
}

impl SecurityError {
    fn in_file(path: &Path, problem: impl ToString) -> Self {
        Self::File { path: path.into(), problem: problem.to_string() }
    }
}

/// The file that `--web.config.file` names, in Prometheus's format.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebConfig {
    tls_server_config: Option<TlsConfig>,
    http_server_config: Option<HttpConfig>,
    basic_auth_users: Option<BTreeMap<String, PasswordHash>>,
    rate_limit: Option<RateLimit>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HttpConfig {
    http2: Option<bool>,
    headers: Option<BTreeMap<ExtraHeader, HeaderText>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
enum ExtraHeader {
    #[serde(rename = "Content-Security-Policy")]
    ContentSecurityPolicy,
    #[serde(rename = "Strict-Transport-Security")]
    StrictTransportSecurity,
    #[serde(rename = "X-Content-Type-Options")]
    ContentTypeOptions,
    #[serde(rename = "X-Frame-Options")]
    FrameOptions,
    #[serde(rename = "X-XSS-Protection")]
    XssProtection,
}

impl ExtraHeader {
    fn name(self) -> HeaderName {
        match self {
            Self::ContentSecurityPolicy => header::CONTENT_SECURITY_POLICY,
            Self::StrictTransportSecurity => header::STRICT_TRANSPORT_SECURITY,
            Self::ContentTypeOptions => header::X_CONTENT_TYPE_OPTIONS,
            Self::FrameOptions => header::X_FRAME_OPTIONS,
            Self::XssProtection => header::X_XSS_PROTECTION,
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct HeaderText(HeaderValue);

impl TryFrom<String> for HeaderText {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.trim().parse().map(Self).map_err(|_| "a header's value must be one line of text")
    }
}

impl WebConfig {
    /// Makes its relative paths start at `folder`.
    pub fn rooted_at(mut self, folder: &Path) -> Self {
        self.tls_server_config.iter_mut().for_each(|tls| tls.root_at(folder));
        self
    }
}

/// The default asks nothing of anyone.
#[derive(Default)]
pub struct Security {
    tls: Option<Tls>,
    pub(super) credentials: Credentials,
    pub(super) rate_limit: RateLimit,
    headers: BTreeMap<ExtraHeader, HeaderText>,
}

impl Security {
    /// Reads and checks every file that the configuration names.
    pub fn load(web: WebConfig, tokens: &[TokenFile]) -> Result<Self, SecurityError> {
        let HttpConfig { http2, headers } = web.http_server_config.unwrap_or_default();
        let tls = web.tls_server_config.filter(TlsConfig::is_enabled);
        let tls = tls.map(|config| Tls::load(config, http2.unwrap_or(true)));
        let credentials = Credentials::load(web.basic_auth_users.unwrap_or_default(), tokens)?;
        let (rate_limit, headers) =
            (web.rate_limit.unwrap_or_default(), headers.unwrap_or_default());
        Ok(Self { tls: tls.transpose()?, credentials, rate_limit, headers })
    }

    /// Gives basic-auth users their roles and tenants, and checks that every tenant is configured.
    pub fn with_users(
        mut self,
        users: &[User],
        tenants: &TenantsConfig,
    ) -> Result<Self, SecurityError> {
        self.credentials.limit_users(users)?;
        if let Some(unknown) = self.credentials.tenants().find(|name| !tenants.contains(name)) {
            return Err(SecurityError::UnknownTenant(unknown.as_str().into()));
        }
        Ok(self)
    }

    /// Whether a client must show a password, a token or a certificate.
    pub fn needs_credentials(&self) -> bool {
        !self.credentials.is_empty() || self.tls.as_ref().is_some_and(Tls::needs_certificate)
    }

    pub(super) fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub(super) fn tls_config(&self) -> Option<Arc<rustls::ServerConfig>> {
        self.tls.as_ref().map(Tls::current)
    }

    pub(super) fn add_headers(&self, headers: &mut HeaderMap) {
        for (header, HeaderText(value)) in &self.headers {
            headers.insert(header.name(), value.clone());
        }
    }
}

/// What is asked of clients, with no secret in it.
impl fmt::Display for Security {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let transport = match &self.tls {
            None => "no TLS",
            Some(tls) if tls.needs_certificate() => "TLS with client certificates",
            Some(_) => "TLS",
        };
        write!(f, "{transport}; {}", self.credentials)
    }
}
