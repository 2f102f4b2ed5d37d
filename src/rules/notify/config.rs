//! The configuration's `alerting` section, in Prometheus's form.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use reqwest::blocking::Client;
use reqwest::header::HeaderValue;
use serde::Deserialize;

use crate::http::{self, Tls};
use crate::model::relabel::{RelabelRule, relabel};
use crate::model::{Labels, Millis};
use crate::rules::file::Span;

const DEFAULT_TIMEOUT: Millis = Millis::seconds(10);
const URL_LABELS: [&str; 3] = ["__scheme__", "__address__", "__alerts_path__"];

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AlertingSection {
    alert_relabel_configs: Option<Vec<RelabelRule>>,
    alertmanagers: Option<Vec<AlertmanagersSection>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AlertmanagersSection {
    static_configs: Option<Vec<StaticConfig>>,
    scheme: Option<String>,
    path_prefix: Option<String>,
    api_version: Option<String>,
    timeout: Option<Span>,
    basic_auth: Option<BasicAuth>,
    authorization: Option<Authorization>,
    tls_config: Option<TlsConfig>,
    proxy_url: Option<String>,
    relabel_configs: Option<Vec<RelabelRule>>,
    alert_relabel_configs: Option<Vec<RelabelRule>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StaticConfig {
    targets: Option<Vec<String>>,
    labels: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct BasicAuth {
    username: String,
    password: Option<String>,
    password_file: Option<PathBuf>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Authorization {
    #[serde(rename = "type")]
    scheme: Option<String>,
    credentials: Option<String>,
    credentials_file: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TlsConfig {
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    insecure_skip_verify: bool,
}

/// Where alerts go.
#[derive(Default)]
pub struct Routing {
    pub relabelling: Vec<RelabelRule>,
    pub alertmanagers: Vec<Arc<Alertmanager>>,
    /// Those that `relabel_configs` has dropped.
    pub dropped: Vec<String>,
}

pub struct Alertmanager {
    pub url: Url,
    pub client: Client,
    pub relabelling: Vec<RelabelRule>,
    credentials: Option<Credentials>,
}

#[derive(Clone)]
enum Credentials {
    Basic { user: String, password: Secret },
    Token { scheme: String, token: Secret },
}

#[derive(Clone)]
enum Secret {
    Text(String),
    File(PathBuf),
}

impl AlertingSection {
    pub fn load(self, folder: &Path) -> Result<Routing, String> {
        let relabelling = self.alert_relabel_configs.unwrap_or_default();
        let mut routing = Routing { relabelling, ..Routing::default() };
        for section in self.alertmanagers.into_iter().flatten() {
            section.load(folder, &mut routing)?;
        }
        Ok(routing)
    }
}

impl AlertmanagersSection {
    fn load(&self, folder: &Path, routing: &mut Routing) -> Result<(), String> {
        if self.api_version.as_ref().is_some_and(|version| version != "v2") {
            return Err("`api_version` must be v2".into());
        }
        let credentials = self.credentials(folder)?;
        let tls = self.tls_config.as_ref().map(|tls| tls.load(folder)).transpose();
        let tls = tls.map_err(|cause| cause.to_string())?.unwrap_or_default();
        for target in self.targets() {
            let Some(target) =
                relabel(&target, self.relabel_configs.as_deref().unwrap_or_default())
            else {
                routing.dropped.push(url(&target)?.into());
                continue;
            };
            let url = url(&target)?;
            if routing.alertmanagers.iter().any(|known| known.url == url) {
                return Err(format!("{url} is listed twice"));
            }
            let alertmanager = Alertmanager {
                client: self.client(&url, &tls)?,
                url,
                relabelling: self.alert_relabel_configs.clone().unwrap_or_default(),
                credentials: credentials.clone(),
            };
            alertmanager.authorization().map_err(|cause| cause.to_string())?;
            routing.alertmanagers.push(Arc::new(alertmanager));
        }
        Ok(())
    }

    fn targets(&self) -> Vec<Labels> {
        let scheme = self.scheme.as_deref().unwrap_or("http");
        let prefix = self.path_prefix.iter().flat_map(|prefix| prefix.split('/'));
        let prefix = prefix.filter(|part| !part.is_empty()).flat_map(|part| ["/", part]);
        let path = String::from_iter(prefix) + "/api/v2/alerts";
        let mut targets = Vec::new();
        for group in self.static_configs.iter().flatten() {
            let shared = group.labels.iter().flatten().map(|(name, value)| (&**name, &**value));
            for address in group.targets.iter().flatten() {
                let own = URL_LABELS.into_iter().zip([scheme, address, &path]);
                targets.push(own.chain(shared.clone()).collect());
            }
        }
        targets
    }

    fn client(&self, url: &Url, tls: &Tls) -> Result<Client, String> {
        let timeout = Span::positive_or(self.timeout, DEFAULT_TIMEOUT);
        let builder = http::client_builder(url, tls).map_err(|cause| cause.to_string())?;
        // As in Prometheus, the environment's proxy is not used unasked.
        let mut builder = builder.no_proxy().timeout(Duration::from_millis(timeout.0 as u64));
        if let Some(proxy) = &self.proxy_url {
            builder = builder.proxy(reqwest::Proxy::all(proxy).or(Err("`proxy_url` is no URL"))?);
        }
        builder.build().map_err(|cause| format!("no client for {url}: {cause}"))
    }

    fn credentials(&self, folder: &Path) -> Result<Option<Credentials>, String> {
        let secret = |name: &str, text, file: Option<PathBuf>| match (text, file) {
            (Some(text), None) => Ok(Secret::Text(text)),
            (None, Some(file)) => Ok(Secret::File(folder.join(file))),
            _ => Err(format!("exactly one of `{name}` and `{name}_file` must be set")),
        };
        Ok(Some(match (self.basic_auth.clone(), self.authorization.clone()) {
            (None, None) => return Ok(None),
            (Some(BasicAuth { username, password, password_file }), None) => Credentials::Basic {
                user: username,
                password: secret("password", password, password_file)?,
            },
            (None, Some(Authorization { scheme, credentials, credentials_file })) => {
                Credentials::Token {
                    scheme: scheme.unwrap_or_else(|| "Bearer".into()),
                    token: secret("credentials", credentials, credentials_file)?,
                }
            }
            _ => return Err("only one of `basic_auth` and `authorization` may be set".into()),
        }))
    }
}

impl TlsConfig {
    fn load(&self, folder: &Path) -> Result<Tls, http::Error> {
        let [ca, cert, key] = [&self.ca_file, &self.cert_file, &self.key_file].map(|file| {
            file.as_ref().map(|it| http::read_secret(&folder.join(it)).map(Vec::from)).transpose()
        });
        Ok(Tls { ca: ca?, cert: cert?, key: key?, insecure_skip_verify: self.insecure_skip_verify })
    }
}

impl Alertmanager {
    /// A secret's file is read each time, since tokens are replaced while they are in use.
    pub fn authorization(&self) -> Result<Option<HeaderValue>, http::Error> {
        let read = |secret: &Secret| match secret {
            Secret::Text(text) => Ok(text.clone()),
            Secret::File(file) => http::read_secret(file),
        };
        let header = self.credentials.as_ref().map(|credentials| match credentials {
            Credentials::Basic { user, password } => http::basic(user, &read(password)?),
            Credentials::Token { scheme, token } => http::bearer(scheme, &read(token)?),
        });
        header.transpose()
    }
}

fn url(target: &Labels) -> Result<Url, String> {
    let [scheme, address, path] = URL_LABELS.map(|name| target.get(name));
    if !["http", "https"].contains(&scheme) {
        return Err(format!("the scheme {scheme:?} is neither http nor https"));
    }
    if address.contains('@') {
        return Err("a target holds a user; move that to `basic_auth`".into());
    }
    let url = Url::parse(&format!("{scheme}://{address}{path}")).ok();
    url.filter(|_| !address.is_empty() && !address.contains(['/', '?', '#']))
        .ok_or_else(|| format!("the target {address:?} is not of the form host:port"))
}
