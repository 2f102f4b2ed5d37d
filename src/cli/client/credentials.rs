//! The flags with which a command proves itself to a server, and trusts it.

use std::path::PathBuf;

use anyhow::Result;
use reqwest::header::HeaderValue;

use crate::http::{self, Tls, read_secret};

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
            /// Trust the authorities in this PEM file, and not the system's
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
        Ok(Some(match (&self.token_file, &self.username, &self.password_file) {
            (Some(file), ..) => http::bearer("Bearer", &read_secret(file)?)?,
            (None, Some(user), Some(file)) => http::basic(user, &read_secret(file)?)?,
            _ => return Ok(None),
        }))
    }

    pub(super) fn tls(&self) -> Result<Tls> {
        let pem = |file: &Option<PathBuf>| {
            file.as_deref().map(|file| read_secret(file).map(Vec::from)).transpose()
        };
        let (ca, cert, key) = (pem(&self.ca_file)?, pem(&self.cert_file)?, pem(&self.key_file)?);
        Ok(Tls { ca, cert, key, insecure_skip_verify: false })
    }
}
