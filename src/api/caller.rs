//! Who a request is from, and which series it asks to be kept to.

use axum::http::{HeaderMap, HeaderName};
use serde::{Deserialize, Deserializer, de};

use super::app::header_text;
use super::error::ApiError;
use super::params::Params;
use super::security::Identity;
use crate::engine::{Caller, Client, TenantName};
use crate::model::{MAX_REGEX_WEIGHT, Matcher, Restriction};
use crate::promql;

/// Grafana sends these with the queries of a panel.
const DASHBOARD: HeaderName = HeaderName::from_static("x-dashboard-uid");
const PANEL: HeaderName = HeaderName::from_static("x-panel-id");
/// Grafana's ids are shorter.
const LONGEST_ID: usize = 64;
/// As many as a series may have.
const MOST_EXTRA_LABELS: usize = 256;

/// The configuration's `tenant_header`: the header in which a request names its tenants, if any.
#[derive(Clone, Debug)]
pub struct TenantHeader(Option<HeaderName>);

impl Default for TenantHeader {
    fn default() -> Self {
        Self(Some(HeaderName::from_static("x-scope-orgid")))
    }
}

impl<'de> Deserialize<'de> for TenantHeader {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = Option::<String>::deserialize(deserializer)?.unwrap_or_default();
        if name.is_empty() || name.eq_ignore_ascii_case("none") {
            return Ok(Self(None));
        }
        let unusable = |_| de::Error::custom("expected a header's name, or none");
        name.parse().map(|name| Self(Some(name))).map_err(unusable)
    }
}

impl TenantHeader {
    pub(super) fn name(&self) -> Option<&HeaderName> {
        self.0.as_ref()
    }

    /// The tenants in `a` or `a|b`.
    fn read(&self, headers: &HeaderMap) -> Result<Vec<TenantName>, ApiError> {
        let Some(name) = &self.0 else { return Ok(Vec::new()) };
        let bad = |cause: &str| ApiError::bad_data(format_args!("invalid header {name}: {cause}"));
        let mut values = headers.get_all(name).iter();
        let Some(value) = values.next() else { return Ok(Vec::new()) };
        // A proxy may have added its own after a client's, and neither must win.
        if values.any(|other| other != value) {
            return Err(bad("it is given twice, with different values"));
        }
        let text = String::from_utf8_lossy(value.as_bytes());
        let names = text.split('|').map(|name| TenantName::try_from(name.trim().to_owned()));
        let mut names = names.collect::<Result<Vec<_>, _>>().map_err(|cause| bad(&cause))?;
        names.sort();
        names.dedup();
        Ok(names)
    }
}

pub fn read(
    identity: Identity,
    address: String,
    tenant_header: &TenantHeader,
    headers: &HeaderMap,
    params: &Params,
) -> Result<Caller, ApiError> {
    let id = |name| header_text(headers, name).map(|id| id.chars().take(LONGEST_ID).collect());
    Ok(Caller {
        own_tenant: identity.tenant,
        named_tenants: tenant_header.read(headers)?,
        restriction: restriction(params)?,
        client: Client { address, user: identity.user, dashboard: id(DASHBOARD), panel: id(PANEL) },
    })
}

/// An empty value is an error here, since ignoring it would show everything.
fn restriction(params: &Params) -> Result<Restriction, ApiError> {
    let label = |pair: &str| match pair.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok(Matcher::equal(name, value)),
        _ => Err(ApiError::parameter("extra_label", "expected name=value")),
    };
    let labels = params.all("extra_label").chain(params.all("extra_label[]")).map(label);
    let labels = labels.collect::<Result<Vec<_>, _>>()?;
    if labels.len() > MOST_EXTRA_LABELS {
        return Err(ApiError::parameter("extra_label", "there are more than a series may have"));
    }
    let mut restriction = Restriction::default().with_selector(&labels);

    // A proxy puts its filters in the URL. If a form's were among their alternatives, any client
    // could add one that accepts everything.
    let bad = |cause: &dyn std::fmt::Display| ApiError::parameter("extra_filters[]", cause);
    let mut weight = 0;
    for source in params.by_source() {
        let mut selectors = Vec::new();
        for (_, text) in source.iter().filter(|(name, _)| is_filter(name)) {
            let selector = promql::parse_selector(text).map_err(|cause| bad(&cause))?;
            weight += selector.iter().map(Matcher::weight).sum::<usize>();
            if weight > MAX_REGEX_WEIGHT {
                return Err(bad(&"the regexes are too large"));
            }
            selectors.push(selector);
        }
        restriction = restriction.with_any(&selectors).map_err(|cause| bad(&cause))?;
    }
    Ok(restriction)
}

/// VictoriaMetrics takes both spellings.
fn is_filter(name: &str) -> bool {
    matches!(name, "extra_filters[]" | "extra_filters")
}
