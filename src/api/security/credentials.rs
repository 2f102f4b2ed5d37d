//! Passwords, tokens and their roles.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{Context, Digest, SHA256};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio::sync::{Mutex, Semaphore, oneshot};
use tokio::time::timeout;

use super::SecurityError;
use crate::engine::{ApiError, ErrorKind, TenantName, spawn_giving_way};

/// bcrypt is slow on purpose, so a flood of passwords gets one core.
static VERIFYING: Semaphore = Semaphore::const_new(1);
/// How long a password may wait for its turn to be checked.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Write,
    Read,
    Admin,
}

/// A file that holds one bearer token.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenFile {
    pub file: PathBuf,
    pub roles: Vec<Role>,
    pub tenant: Option<TenantName>,
}

/// What one of the web configuration's `basic_auth_users` may do. One that has no such entry may
/// do everything.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct User {
    pub name: String,
    pub roles: Vec<Role>,
    pub tenant: Option<TenantName>,
}

/// Whom a request's credentials belong to.
#[derive(Default)]
pub struct Identity {
    pub user: Option<String>,
    pub tenant: Option<TenantName>,
}

struct Grant {
    roles: Vec<Role>,
    tenant: Option<TenantName>,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct PasswordHash(Arc<str>);

impl TryFrom<String> for PasswordHash {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.trim().parse::<bcrypt::HashParts>() {
            Ok(parts) if (4..=31).contains(&parts.get_cost()) => Ok(Self(text.trim().into())),
            _ => Err("expected a bcrypt hash, such as `htpasswd -nBC 10 \"\"` prints"),
        }
    }
}

struct Account {
    hash: PasswordHash,
    /// The digest of the right password, once bcrypt has accepted it.
    verified: OnceLock<Digest>,
    /// One account's attempts take turns, so that a flood of them delays no other account.
    turn: Mutex<()>,
}

impl Account {
    fn new(hash: PasswordHash) -> Self {
        Self { hash, verified: OnceLock::new(), turn: Mutex::new(()) }
    }

    async fn accepts(&self, password: &[u8]) -> Result<bool, ApiError> {
        let given = digest(&[self.hash.0.as_bytes(), password]);
        let is_verified = || self.verified.get().is_some_and(|known| is_same(known, &given));
        if is_verified() {
            return Ok(true);
        }
        let crowded = |_| ErrorKind::Unavailable.because("too many password requests");
        let _turn = timeout(PATIENCE, self.turn.lock()).await.map_err(crowded)?;
        if is_verified() {
            return Ok(true);
        }
        let (hash, password) = (self.hash.clone(), password.to_vec());
        let place = timeout(PATIENCE, VERIFYING.acquire()).await.map_err(crowded)?;
        let (send, verdict) = oneshot::channel();
        spawn_giving_way("password", move || {
            send.send(bcrypt::verify(password, &hash.0).unwrap_or(false)).ok();
            drop(place);
        })
        .map_err(|cause| ErrorKind::Unavailable.because(cause))?;
        let is_right = verdict.await.map_err(ApiError::internal)?;
        if is_right {
            self.verified.get_or_init(|| given);
        }
        Ok(is_right)
    }
}

#[derive(Default)]
pub struct Credentials {
    accounts: HashMap<Vec<u8>, Account>,
    /// Checked for unknown users, so that the time of a refusal does not tell who exists.
    decoy: Option<Account>,
    users: HashMap<String, Grant>,
    tokens: Vec<(Digest, Grant)>,
}

impl Credentials {
    pub fn load(
        users: BTreeMap<String, PasswordHash>,
        files: &[TokenFile],
    ) -> Result<Self, SecurityError> {
        let decoy = users.values().next().cloned().map(Account::new);
        let accounts = users.into_iter().map(|(user, hash)| (user.into(), Account::new(hash)));
        let mut tokens = Vec::<(Digest, Grant)>::new();
        for file in files {
            let token = file.read()?;
            match tokens.iter_mut().find(|(known, _)| is_same(known, &token)) {
                Some((_, known)) if known.tenant == file.tenant => known.roles.extend(&file.roles),
                Some(_) => {
                    let problem = "its token is also given for another tenant, or for none";
                    return Err(SecurityError::in_file(&file.file, problem));
                }
                None => {
                    let (roles, tenant) = (file.roles.clone(), file.tenant.clone());
                    tokens.push((token, Grant { roles, tenant }));
                }
            }
        }
        Ok(Self { accounts: accounts.collect(), decoy, users: HashMap::new(), tokens })
    }

    pub fn limit_users(&mut self, users: &[User]) -> Result<(), SecurityError> {
        for User { name, roles, tenant } in users.iter().cloned() {
            let problem = if !self.accounts.contains_key(name.as_bytes()) {
                "is not among the web configuration's basic_auth_users"
            } else if roles.is_empty() {
                "is given no role"
            } else if self.users.insert(name.clone(), Grant { roles, tenant }).is_some() {
                "is listed twice"
            } else {
                continue;
            };
            return Err(SecurityError::User { name, problem });
        }
        Ok(())
    }

    /// Those that any credentials belong to.
    pub fn tenants(&self) -> impl Iterator<Item = &TenantName> {
        let grants = self.users.values().chain(self.tokens.iter().map(|(_, grant)| grant));
        grants.filter_map(|grant| grant.tenant.as_ref())
    }

    pub fn is_empty(&self) -> bool {
        self.accounts.is_empty() && self.tokens.is_empty()
    }

    /// Passes if the request may act in `role`, as any may where there are no credentials.
    pub async fn require(&self, role: Role, headers: &HeaderMap) -> Result<Identity, ApiError> {
        if self.is_empty() {
            return Ok(Identity::default());
        }
        let shown = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let (scheme, secret) = shown.and_then(|value| value.split_once(' ')).unwrap_or_default();
        let unknown = || ErrorKind::Unauthorized.because("credentials are missing or wrong");
        let (user, grant) = if scheme.eq_ignore_ascii_case("bearer") {
            let given = digest(&[secret.trim().as_bytes()]);
            let token = self.tokens.iter().find(|(own, _)| is_same(own, &given));
            (None, Some(&token.ok_or_else(unknown)?.1))
        } else if scheme.eq_ignore_ascii_case("basic") {
            let user = self.known_user(secret.trim()).await?.ok_or_else(unknown)?;
            let grant = self.users.get(&user);
            (Some(user), grant)
        } else {
            return Err(unknown());
        };
        if grant.is_some_and(|grant| !grant.roles.contains(&role)) {
            let who = if user.is_some() { "user" } else { "token" };
            let role = fmt::from_fn(|f| role.serialize(f));
            return Err(ErrorKind::Forbidden.because(format!("this {who} lacks the role {role}")));
        }
        Ok(Identity { user, tenant: grant.and_then(|grant| grant.tenant.clone()) })
    }

    async fn known_user(&self, encoded: &str) -> Result<Option<String>, ApiError> {
        let pair = BASE64_STANDARD.decode(encoded).unwrap_or_default();
        let Some(colon) = pair.iter().position(|&byte| byte == b':') else { return Ok(None) };
        let (user, password) = (&pair[..colon], &pair[colon + 1..]);
        let is_known = match (self.accounts.get(user), &self.decoy) {
            (Some(account), _) => account.accepts(password).await?,
            (None, Some(decoy)) => decoy.accepts(password).await.map(|_| false)?,
            (None, None) => false,
        };
        Ok(is_known.then(|| String::from_utf8_lossy(user).into()))
    }
}

impl fmt::Display for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "users: {}; tokens: {}", self.accounts.len(), self.tokens.len())
    }
}

impl TokenFile {
    fn read(&self) -> Result<Digest, SecurityError> {
        let text = std::fs::read_to_string(&self.file)
            .map_err(|cause| SecurityError::in_file(&self.file, cause))?;
        let token = text.trim_start_matches('\u{feff}').trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            let problem = "expected one token, in ASCII and with no space in it";
            return Err(SecurityError::in_file(&self.file, problem));
        }
        if self.roles.is_empty() {
            return Err(SecurityError::in_file(&self.file, "its token is given no role"));
        }
        Ok(digest(&[token.as_bytes()]))
    }
}

fn digest(parts: &[&[u8]]) -> Digest {
    let mut context = Context::new(&SHA256);
    parts.iter().for_each(|part| context.update(part));
    context.finish()
}

fn is_same(a: &Digest, b: &Digest) -> bool {
    a.as_ref().ct_eq(b.as_ref()).into()
}
