//! TLS, with certificates that are read again when their files change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{NamedGroup, RootCertStore, ServerConfig, version};
use serde::Deserialize;

use super::SecurityError;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsConfig {
    cert_file: PathBuf,
    key_file: PathBuf,
    client_auth_type: Option<ClientAuth>,
    client_ca_file: Option<PathBuf>,
    min_version: Option<Version>,
    max_version: Option<Version>,
    /// For TLS 1.2. As in Go, those of 1.3 are always on.
    cipher_suites: Option<Vec<String>>,
    prefer_server_cipher_suites: Option<bool>,
    curve_preferences: Option<Vec<Curve>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum ClientAuth {
    #[serde(rename = "NoClientCert")]
    Never,
    #[serde(rename = "VerifyClientCertIfGiven")]
    IfGiven,
    #[serde(rename = "RequireAndVerifyClientCert")]
    Always,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Version {
    Tls12,
    Tls13,
}

#[derive(Clone, Copy, Deserialize)]
enum Curve {
    #[serde(rename = "CurveP256")]
    P256,
    #[serde(rename = "CurveP384")]
    P384,
    X25519,
}

pub struct Tls {
    config: TlsConfig,
    offers_http2: bool,
    loaded: Mutex<(Stamps, Arc<ServerConfig>)>,
}

/// The time of change and the length of each file.
type Stamps = Vec<Option<(SystemTime, u64)>>;

impl Tls {
    pub fn load(config: TlsConfig, offers_http2: bool) -> Result<Self, SecurityError> {
        let loaded = Mutex::new((config.stamps(), config.build(offers_http2)?));
        Ok(Self { config, offers_http2, loaded })
    }

    pub fn needs_certificate(&self) -> bool {
        self.config.client_auth_type == Some(ClientAuth::Always)
    }

    /// For a new connection. Looking at the files costs little beside the handshake.
    pub fn current(&self) -> Arc<ServerConfig> {
        let stamps = self.config.stamps();
        let (known, current) = &mut *self.loaded.lock();
        if *known != stamps {
            *known = stamps;
            match self.config.build(self.offers_http2) {
                Ok(renewed) => {
                    tracing::info!("read the changed certificates");
                    *current = renewed;
                }
                Err(error) => tracing::warn!(%error, "keeping the old certificates"),
            }
        }
        current.clone()
    }
}

impl TlsConfig {
    pub fn root_at(&mut self, folder: &Path) {
        let paths = [&mut self.cert_file, &mut self.key_file];
        for path in paths.into_iter().chain(&mut self.client_ca_file) {
            *path = folder.join(&path);
        }
    }

    fn stamps(&self) -> Stamps {
        let paths = [&self.cert_file, &self.key_file].into_iter().chain(&self.client_ca_file);
        let stamp = |file: std::fs::Metadata| Some((file.modified().ok()?, file.len()));
        paths.map(|path| path.metadata().ok().and_then(stamp)).collect()
    }

    fn build(&self, offers_http2: bool) -> Result<Arc<ServerConfig>, SecurityError> {
        let provider = Arc::new(self.provider()?);
        let allowed =
            self.min_version.unwrap_or(Version::Tls12)..=self.max_version.unwrap_or(Version::Tls13);
        let versions = [(Version::Tls13, &version::TLS13), (Version::Tls12, &version::TLS12)];
        let versions = versions.iter().filter(|(name, _)| allowed.contains(name));
        let key = PrivateKeyDer::from_pem_file(&self.key_file)
            .map_err(|error| unreadable(&self.key_file, "an unencrypted private key", error))?;
        let mut config = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&Vec::from_iter(versions.map(|(_, version)| *version)))
            .map_err(|_| invalid("min_version, max_version and cipher_suites leave no protocol"))?
            .with_client_cert_verifier(self.verifier(provider)?)
            .with_single_cert(certificates(&self.cert_file)?, key)
            .map_err(|cause| invalid(format!("cannot use key_file with cert_file: {cause}")))?;
        config.ignore_client_order = self.prefer_server_cipher_suites.unwrap_or(true);
        let protocols = offers_http2.then_some("h2").into_iter().chain(["http/1.1"]);
        config.alpn_protocols = protocols.map(Vec::from).collect();
        Ok(Arc::new(config))
    }

    fn provider(&self) -> Result<CryptoProvider, SecurityError> {
        let mut provider = crate::tls::provider();
        if let Some(names @ [_, ..]) = self.cipher_suites.as_deref() {
            let known = provider.cipher_suites.clone();
            provider.cipher_suites.retain(|suite| suite.tls13().is_some());
            for name in names {
                let spellings = [name.clone(), name.replacen("TLS_", "TLS13_", 1)];
                let is_named = |own: &str| spellings.iter().any(|spelling| spelling == own);
                let suite = known.iter().find(|suite| suite.suite().as_str().is_some_and(is_named));
                let unknown = || invalid(format!("the cipher suite {name:?} is not supported"));
                provider.cipher_suites.push(*suite.ok_or_else(unknown)?);
            }
        }
        if let Some(curves @ [_, ..]) = self.curve_preferences.as_deref() {
            let known = std::mem::take(&mut provider.kx_groups);
            for curve in curves {
                let name = match curve {
                    Curve::P256 => NamedGroup::secp256r1,
                    Curve::P384 => NamedGroup::secp384r1,
                    Curve::X25519 => NamedGroup::X25519,
                };
                provider.kx_groups.extend(known.iter().find(|group| group.name() == name));
            }
        }
        Ok(provider)
    }

    fn verifier(
        &self,
        provider: Arc<CryptoProvider>,
    ) -> Result<Arc<dyn ClientCertVerifier>, SecurityError> {
        let policy = self.client_auth_type.filter(|&policy| policy != ClientAuth::Never);
        let (policy, path) = match (policy, &self.client_ca_file) {
            (None, None) => return Ok(WebPkiClientVerifier::no_client_auth()),
            (None, Some(_)) => return Err(invalid("client_ca_file needs a client_auth_type")),
            (Some(_), None) => return Err(invalid("client_auth_type needs a client_ca_file")),
            (Some(policy), Some(path)) => (policy, path),
        };
        let mut roots = RootCertStore::empty();
        for certificate in certificates(path)? {
            roots.add(certificate).map_err(|cause| SecurityError::in_file(path, cause))?;
        }
        let mut verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
        if policy == ClientAuth::IfGiven {
            verifier = verifier.allow_unauthenticated();
        }
        verifier.build().map_err(|cause| SecurityError::in_file(path, cause))
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, SecurityError> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(|error| unreadable(path, "a certificate", error))
}

/// The parser's own errors quote the file, so they are not passed on.
fn unreadable(path: &Path, expected: &str, error: pem::Error) -> SecurityError {
    match error {
        pem::Error::Io(cause) => SecurityError::in_file(path, cause),
        _ => SecurityError::in_file(path, format!("expected {expected} in PEM format")),
    }
}

fn invalid(problem: impl Into<String>) -> SecurityError {
    SecurityError::Tls(problem.into())
}
