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
use tokio::sync::Mutex;

use super::SecurityError;
use crate::api::error::{ApiError, ErrorKind};
use crate::api::lanes::{Lane, Lanes};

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

    async fn accepts(&self, password: &[u8], lanes: &Lanes) -> Result<bool, ApiError> {
        let given = digest(&[self.hash.0.as_bytes(), password]);
        let is_verified = || self.verified.get().is_some_and(|known| is_same(known, &given));
        if is_verified() {
            return Ok(true);
        }
        let _turn = tokio::time::timeout(PATIENCE, self.turn.lock())
            .await
            .map_err(|_| ErrorKind::Unavailable.because("too many password requests"))?;
        if is_verified() {
            return Ok(true);
        }
        let (hash, password) = (self.hash.clone(), password.to_vec());
        let verify = move |_: &_| Ok(bcrypt::verify(password, &hash.0).unwrap_or(false));
        let is_right = lanes.run(Lane::Password, PATIENCE, verify).await?;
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
    tokens: Vec<(Digest, Vec<Role>)>,
}

impl Credentials {
    pub fn load(
        users: BTreeMap<String, PasswordHash>,
        tokens: &[TokenFile],
    ) -> Result<Self, SecurityError> {
        let decoy = users.values().next().cloned().map(Account::new);
        let accounts = users.into_iter().map(|(user, hash)| (user.into(), Account::new(hash)));
        let tokens = tokens.iter().map(|token| Ok((token.read()?, token.roles.clone())));
        Ok(Self { accounts: accounts.collect(), decoy, tokens: tokens.collect::<Result<_, _>>()? })
    }

    pub fn is_empty(&self) -> bool {
        self.accounts.is_empty() && self.tokens.is_empty()
    }

    /// Passes if the request may act in `role`, as any may where there are no credentials.
    pub async fn require(
        &self,
        role: Role,
        headers: &HeaderMap,
        lanes: &Lanes,
    ) -> Result<(), ApiError> {
        if self.is_empty() {
            return Ok(());
        }
        let shown = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let (scheme, secret) = shown.and_then(|value| value.split_once(' ')).unwrap_or_default();
        let is_known = if scheme.eq_ignore_ascii_case("bearer") {
            self.knows_token(secret.trim(), role)?
        } else {
            scheme.eq_ignore_ascii_case("basic") && self.knows_user(secret.trim(), lanes).await?
        };
        let refusal = || ErrorKind::Unauthorized.because("credentials are missing or wrong");
        is_known.then_some(()).ok_or_else(refusal)
    }

    /// A known token that lacks the role is an error.
    fn knows_token(&self, token: &str, role: Role) -> Result<bool, ApiError> {
        let given = digest(&[token.as_bytes()]);
        let mut entries = self.tokens.iter().filter(|(own, _)| is_same(own, &given)).peekable();
        let is_known = entries.peek().is_some();
        if is_known && !entries.any(|(_, roles)| roles.contains(&role)) {
            let role = fmt::from_fn(|f| role.serialize(f));
            return Err(ErrorKind::Forbidden.because(format!("this token lacks the role {role}")));
        }
        Ok(is_known)
    }

    async fn knows_user(&self, encoded: &str, lanes: &Lanes) -> Result<bool, ApiError> {
        let pair = BASE64_STANDARD.decode(encoded).unwrap_or_default();
        let Some(colon) = pair.iter().position(|&byte| byte == b':') else { return Ok(false) };
        let (user, password) = (&pair[..colon], &pair[colon + 1..]);
        match (self.accounts.get(user), &self.decoy) {
            (Some(account), _) => account.accepts(password, lanes).await,
            (None, Some(decoy)) => decoy.accepts(password, lanes).await.map(|_| false),
            (None, None) => Ok(false),
        }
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
