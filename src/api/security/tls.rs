//! TLS, with certificates that are read again when their files change.

use std::fs::File;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, NamedGroup, RootCertStore, ServerConfig, version};
use serde::Deserialize;

use super::SecurityError;

/// As in Go, an empty text is the same as none. A file counts before the same thing in place.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsConfig {
    cert: Option<String>,
    cert_file: Option<PathBuf>,
    key: Option<String>,
    key_file: Option<PathBuf>,
    client_auth_type: Option<ClientAuth>,
    client_ca: Option<String>,
    client_ca_file: Option<PathBuf>,
    client_allowed_sans: Option<Vec<String>>,
    min_version: Option<Version>,
    max_version: Option<Version>,
    /// For TLS 1.2. As in Go, those of 1.3 are always on.
    cipher_suites: Option<Vec<String>>,
    prefer_server_cipher_suites: Option<bool>,
    curve_preferences: Option<Vec<Curve>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum ClientAuth {
    #[serde(rename = "")]
    Unset,
    #[serde(rename = "NoClientCert")]
    Never,
    /// A certificate that is neither required nor verified changes nothing, so none is asked for.
    #[serde(rename = "RequestClientCert")]
    Requested,
    #[serde(rename = "VerifyClientCertIfGiven")]
    IfGiven,
    #[serde(rename = "RequireAndVerifyClientCert")]
    Always,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Version {
    Tls10,
    Tls11,
    Tls12,
    Tls13,
}

#[derive(Clone, Copy, Deserialize)]
enum Curve {
    #[serde(rename = "CurveP256")]
    P256,
    #[serde(rename = "CurveP384")]
    P384,
    #[serde(rename = "CurveP521")]
    P521,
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
    /// A section that names no certificate, key or policy leaves TLS off.
    pub fn is_enabled(&self) -> bool {
        [self.cert(), self.key(), self.client_ca()].iter().any(Option::is_some)
            || self.client_auth_type.is_some_and(|policy| policy != ClientAuth::Unset)
    }

    pub fn root_at(&mut self, folder: &Path) {
        for path in [&mut self.cert_file, &mut self.key_file, &mut self.client_ca_file] {
            *path = path.take().filter(|path| path != "").map(|path| folder.join(path));
        }
    }

    fn cert(&self) -> Option<Pem<'_>> {
        Pem::of("cert", &self.cert_file, &self.cert)
    }

    fn key(&self) -> Option<Pem<'_>> {
        Pem::of("key", &self.key_file, &self.key)
    }

    fn client_ca(&self) -> Option<Pem<'_>> {
        Pem::of("client_ca", &self.client_ca_file, &self.client_ca)
    }

    fn stamps(&self) -> Stamps {
        let paths = [&self.cert_file, &self.key_file, &self.client_ca_file].into_iter().flatten();
        let stamp = |file: std::fs::Metadata| Some((file.modified().ok()?, file.len()));
        paths.map(|path| path.metadata().ok().and_then(stamp)).collect()
    }

    fn build(&self, offers_http2: bool) -> Result<Arc<ServerConfig>, SecurityError> {
        let provider = Arc::new(self.provider()?);
        let allowed =
            self.min_version.unwrap_or(Version::Tls12)..=self.max_version.unwrap_or(Version::Tls13);
        let versions = [(Version::Tls13, &version::TLS13), (Version::Tls12, &version::TLS12)];
        let versions = versions.iter().filter(|(name, _)| allowed.contains(name));
        let cert = self.cert().ok_or(invalid("cert or cert_file is missing"))?;
        let key = self.key().ok_or(invalid("key or key_file is missing"))?;
        let key = key.read("an unencrypted private key", PrivateKeyDer::from_pem_slice)?;
        let mut config = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&Vec::from_iter(versions.map(|(_, version)| *version)))
            .map_err(|_| invalid("min_version, max_version and cipher_suites leave no protocol"))?
            .with_client_cert_verifier(self.verifier(provider)?)
            .with_single_cert(cert.certificates()?, key)
            .map_err(|cause| {
                invalid(format!("cannot use the key with the certificate: {cause}"))
            })?;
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
                // Go also offers suites with CBC, which rustls leaves out as weak.
                if suite.is_none() && !(name.starts_with("TLS_") && name.ends_with("_CBC_SHA")) {
                    return Err(invalid(format!("the cipher suite {name:?} is not supported")));
                }
                provider.cipher_suites.extend(suite);
            }
        }
        if let Some(curves @ [_, ..]) = self.curve_preferences.as_deref() {
            let known = std::mem::take(&mut provider.kx_groups);
            for curve in curves {
                let name = match curve {
                    Curve::P256 => NamedGroup::secp256r1,
                    Curve::P384 => NamedGroup::secp384r1,
                    Curve::P521 => NamedGroup::secp521r1,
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
        let policy = self.client_auth_type.unwrap_or(ClientAuth::Unset);
        if self.client_allowed_sans.is_some() && policy != ClientAuth::Always {
            return Err(invalid("client_allowed_sans needs RequireAndVerifyClientCert"));
        }
        let authorities = match (policy, self.client_ca()) {
            (ClientAuth::IfGiven | ClientAuth::Always, authorities) => {
                authorities.ok_or(invalid("client_auth_type needs a client_ca_file"))?
            }
            (ClientAuth::Requested, _) | (_, None) => {
                return Ok(WebPkiClientVerifier::no_client_auth());
            }
            _ => return Err(invalid("client_ca_file needs a client_auth_type")),
        };
        let mut roots = RootCertStore::empty();
        for certificate in authorities.certificates()? {
            roots.add(certificate).map_err(|cause| authorities.fault(cause))?;
        }
        let mut verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
        if policy == ClientAuth::IfGiven {
            verifier = verifier.allow_unauthenticated();
        }
        let verifier = verifier.build().map_err(|cause| authorities.fault(cause))?;
        Ok(match self.client_allowed_sans.clone() {
            Some(names) => Arc::new(AllowedNames { verifier, names }),
            None => verifier,
        })
    }
}

enum Pem<'a> {
    File(&'a Path),
    Text { key: &'static str, text: &'a str },
}

impl<'a> Pem<'a> {
    fn of(key: &'static str, file: &'a Option<PathBuf>, text: &'a Option<String>) -> Option<Self> {
        let text = text.as_deref().filter(|text| !text.is_empty());
        file.as_deref().map(Self::File).or(text.map(|text| Self::Text { key, text }))
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, SecurityError> {
        self.read("a certificate", |text| {
            let all: Vec<_> = CertificateDer::pem_slice_iter(text).collect::<Result<_, _>>()?;
            if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) }
        })
    }

    /// The parser's own errors quote the text, so they are not passed on.
    fn read<T>(
        &self,
        expected: &str,
        parse: impl FnOnce(&[u8]) -> Result<T, pem::Error>,
    ) -> Result<T, SecurityError> {
        let text = match self {
            Self::File(path) => File::open(path).and_then(crate::yaml::text),
            Self::Text { text, .. } => Ok((*text).into()),
        };
        parse(text.map_err(|cause| self.fault(cause))?.as_bytes())
            .map_err(|_| self.fault(format!("expected {expected} in PEM format")))
    }

    fn fault(&self, problem: impl ToString) -> SecurityError {
        match self {
            Self::File(path) => SecurityError::in_file(path, problem),
            Self::Text { key, .. } => invalid(format!("{key}: {}", problem.to_string())),
        }
    }
}

/// Of the certificates that `verifier` accepts, accepts those that bear one of the names.
#[derive(Debug)]
struct AllowedNames {
    verifier: Arc<dyn ClientCertVerifier>,
    names: Vec<String>,
}

impl ClientCertVerifier for AllowedNames {
    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        let verified = self.verifier.verify_client_cert(own, intermediates, now)?;
        match alternative_names(own).iter().flatten().any(|name| self.names.contains(name)) {
            true => Ok(verified),
            false => Err(rustls::CertificateError::ApplicationVerificationFailure.into()),
        }
    }

    fn root_hint_subjects(&self) -> &[rustls::DistinguishedName] {
        self.verifier.root_hint_subjects()
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.verifier.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.verifier.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        self.verifier.supported_verify_schemes()
    }
}

/// The mail addresses, host names, URIs and IP addresses among a certificate's subject alternative
/// names, as RFC 5280 lays them out. rustls shows only some of these kinds.
fn alternative_names(certificate: &[u8]) -> Option<Vec<String>> {
    const EXTENSIONS: u8 = 0xa3;
    const ALTERNATIVE_NAMES: (u8, &[u8]) = (0x06, &[0x55, 0x1d, 0x11]);
    let first = |bytes| der_elements(bytes).next().map(|(_, contents)| contents);
    let (_, extensions) =
        der_elements(first(first(certificate)?)?).find(|own| own.0 == EXTENSIONS)?;
    let (_, extension) = der_elements(first(extensions)?)
        .find(|(_, extension)| der_elements(extension).next() == Some(ALTERNATIVE_NAMES))?;
    let names = der_elements(first(der_elements(extension).last()?.1)?);
    let texts = names.filter_map(|(tag, name)| match (tag, name.len()) {
        (0x81 | 0x82 | 0x86, _) => String::from_utf8(name.into()).ok(),
        (0x87, 4) => Some(IpAddr::from(<[u8; 4]>::try_from(name).ok()?).to_string()),
        (0x87, _) => Some(IpAddr::from(<[u8; 16]>::try_from(name).ok()?).to_string()),
        _ => None,
    });
    Some(texts.collect())
}

/// The tag and the contents of each element, up to the first that is broken.
fn der_elements(mut bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (&[tag, size], rest) = bytes.split_first_chunk()?;
        let (digits, rest) = rest.split_at_checked(size.saturating_sub(0x80).into())?;
        let long = digits.iter().fold(0, |length, &digit| length << 8 | usize::from(digit));
        let contents;
        (contents, bytes) = rest.split_at_checked(if size < 0x80 { size.into() } else { long })?;
        Some((tag, contents))
    })
}

fn invalid(problem: impl Into<String>) -> SecurityError {
    SecurityError::Tls(problem.into())
}
