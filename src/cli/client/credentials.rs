//! The flags with which a command proves itself to a server, and trusts it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use ureq::http::HeaderValue;
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};

/// Declares one set of flags. A command that talks to two servers needs two, under other names.
macro_rules! credential_flags {
    ($name:ident, $prefix:literal, $heading:literal) => {
        // Secrets come from files, because a command line is visible to every user.
        #[derive(Clone, Debug, Default, clap::Args)]
        pub struct $name {
            /// The user, for basic authentication
            #[arg(id = concat!($prefix, "username"), long = concat!($prefix, "username"))]
            #[arg(value_name = "NAME", help_heading = $heading)]
            #[arg(requires = concat!($prefix, "password-file"))]
            pub username: Option<String>,
            /// A file that holds the user's password
            #[arg(id = concat!($prefix, "password-file"), long = concat!($prefix, "password-file"))]
            #[arg(value_name = "FILE", help_heading = $heading)]
            #[arg(requires = concat!($prefix, "username"))]
            pub password_file: Option<PathBuf>,
            /// A file that holds a bearer token
            #[arg(id = concat!($prefix, "token-file"), long = concat!($prefix, "token-file"))]
            #[arg(value_name = "FILE", help_heading = $heading)]
            #[arg(conflicts_with = concat!($prefix, "username"))]
            pub token_file: Option<PathBuf>,
            /// Trust the authorities in this PEM file, and not the public ones
            #[arg(id = concat!($prefix, "ca-file"), long = concat!($prefix, "ca-file"))]
            #[arg(value_name = "FILE", help_heading = $heading)]
            pub ca_file: Option<PathBuf>,
            /// A client certificate, in PEM
            #[arg(id = concat!($prefix, "cert-file"), long = concat!($prefix, "cert-file"))]
            #[arg(value_name = "FILE", help_heading = $heading)]
            #[arg(requires = concat!($prefix, "key-file"))]
            pub cert_file: Option<PathBuf>,
            /// The client certificate's key, in PEM
            #[arg(id = concat!($prefix, "key-file"), long = concat!($prefix, "key-file"))]
            #[arg(value_name = "FILE", help_heading = $heading)]
            #[arg(requires = concat!($prefix, "cert-file"))]
            pub key_file: Option<PathBuf>,
        }
    };
}

credential_flags!(Credentials, "", "Credentials for promgrid");
credential_flags!(PrometheusCredentials, "prometheus.", "Credentials for Prometheus");

impl From<PrometheusCredentials> for Credentials {
    fn from(flags: PrometheusCredentials) -> Self {
        let PrometheusCredentials {
            username,
            password_file,
            token_file,
            ca_file,
            cert_file,
            key_file,
        } = flags;
        Self { username, password_file, token_file, ca_file, cert_file, key_file }
    }
}

impl Credentials {
    pub(super) fn authorization(&self) -> Result<Option<HeaderValue>> {
        let text = match (&self.token_file, &self.username, &self.password_file) {
            (Some(file), ..) => format!("Bearer {}", read_secret(file)?),
            (None, Some(user), Some(file)) => {
                format!(
                    "Basic {}",
                    BASE64_STANDARD.encode(format!("{user}:{}", read_secret(file)?))
                )
            }
            _ => return Ok(None),
        };
        let mut header = HeaderValue::try_from(text).context("a token must be one line of text")?;
        header.set_sensitive(true);
        Ok(Some(header))
    }

    pub(super) fn tls(&self) -> Result<TlsConfig> {
        let provider = crate::tls::provider();
        let mut tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider.into());
        if let Some(file) = &self.ca_file {
            tls = tls.root_certs(RootCerts::new_with_certs(&read_certificates(file)?));
        }
        if let (Some(chain), Some(file)) = (&self.cert_file, &self.key_file) {
            let key = PrivateKey::from_pem(read(file)?.as_bytes())
                .with_context(|| format!("{} holds no private key", file.display()))?;
            tls =
                tls.client_cert(Some(ClientCert::new_with_certs(&read_certificates(chain)?, key)));
        }
        Ok(tls.build())
    }
}

fn read(file: &Path) -> Result<String> {
    let text = fs::read_to_string(file).with_context(|| format!("reading {}", file.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn read_secret(file: &Path) -> Result<String> {
    let secret = read(file)?.trim().to_owned();
    ensure!(!secret.is_empty(), "{} is empty", file.display());
    Ok(secret)
}

fn read_certificates(file: &Path) -> Result<Vec<Certificate<'static>>> {
    let mut certificates = Vec::new();
    for item in parse_pem(read(file)?.as_bytes()) {
        if let PemItem::Certificate(certificate) =
            item.with_context(|| format!("reading {}", file.display()))?
        {
            certificates.push(certificate);
        }
    }
    ensure!(!certificates.is_empty(), "{} holds no certificate", file.display());
    Ok(certificates)
}
