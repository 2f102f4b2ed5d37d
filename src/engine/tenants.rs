//! Tenants: named selectors over the one store, each with its limits.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arc_swap::ArcSwap;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::ConstGauge;
use serde::Deserialize;

use super::lanes::{Party, Queue};
use crate::model::{Budget, ByteSize, Matcher, MemorySetting, Restriction, TooManyAlternatives};
use crate::promql;
use crate::store::TenantLimit;

/// The label that stands for a tenant which has no selector of its own.
pub const TENANT_LABEL: &str = "tenant_id";
/// As in Mimir, whose senders name tenants the same way.
const LONGEST_NAME: usize = 150;

/// The `tenants` of the configuration.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Option<Vec<TenantConfig>>")]
pub struct TenantsConfig(Vec<TenantConfig>);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct TenantConfig {
    name: TenantName,
    #[serde(rename = "match")]
    selector: Option<Selector>,
    limits: Option<Limits>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Limits {
    active_series: Option<NonZero<usize>>,
    query_concurrency: Option<NonZero<usize>>,
    query_memory: Option<ByteSize>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Selector(Vec<Matcher>);

impl TryFrom<String> for Selector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        promql::parse_selector(&text).map(Self).map_err(|cause| format!("match: {cause}"))
    }
}

/// Text that can stand in a header, a label and a log line as it is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct TenantName(pub(super) Arc<str>);

impl TenantName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for TenantName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"!-_.*'()".contains(&byte);
        if (1..=LONGEST_NAME).contains(&name.len()) && name.bytes().all(fits) {
            return Ok(Self(name.into()));
        }
        Err(format!("a tenant's name is 1 to {LONGEST_NAME} letters, digits and ! - _ . * ' ( )"))
    }
}

impl TryFrom<Option<Vec<TenantConfig>>> for TenantsConfig {
    type Error = String;

    fn try_from(tenants: Option<Vec<TenantConfig>>) -> Result<Self, String> {
        let (tenants, mut names) = (tenants.unwrap_or_default(), HashSet::new());
        for TenantConfig { name, limits, .. } in &tenants {
            let name = name.as_str();
            if !names.insert(name) {
                return Err(format!("two tenants are named {name:?}"));
            } else if limits.is_some_and(|limits| limits.query_memory == Some(ByteSize(0))) {
                return Err(format!("the query_memory of {name:?} must be more than zero"));
            }
        }
        Ok(Self(tenants))
    }
}

impl TenantsConfig {
    pub fn contains(&self, name: &TenantName) -> bool {
        self.0.iter().any(|tenant| tenant.name == *name)
    }

    pub(super) fn series_limits(&self) -> Vec<TenantLimit> {
        let limit = |tenant: &TenantConfig| TenantLimit {
            name: tenant.name.as_str().into(),
            matchers: tenant.selector(),
            active_series: tenant.limits.and_then(|limits| limits.active_series).map(NonZero::get),
        };
        self.0.iter().map(limit).collect()
    }
}

impl TenantConfig {
    fn selector(&self) -> Vec<Matcher> {
        self.selector.clone().map_or_else(|| by_label(&self.name), |selector| selector.0)
    }
}

fn by_label(name: &TenantName) -> Vec<Matcher> {
    vec![Matcher::equal(TENANT_LABEL, name.as_str())]
}

/// What a tenant's queries hold and have done. It outlasts reloads.
pub(super) struct Account {
    pub queue: Queue,
    pub budget: Budget,
    pub queries: Counter,
    pub failures: Counter,
    pub cpu_seconds: Counter<f64, AtomicU64>,
}

struct Tenant {
    selector: Vec<Matcher>,
    restriction: Restriction,
    query_memory: Option<ByteSize>,
    account: Arc<Account>,
}

/// The configured tenants.
#[derive(Clone, Default)]
pub(super) struct Tenants(Arc<ArcSwap<BTreeMap<Arc<str>, Tenant>>>);

impl Tenants {
    /// `memory` is what all clients' queries share.
    pub fn configure(&self, config: &TenantsConfig, memory: &Budget) {
        let tenants = config.0.iter().map(|tenant| {
            let account = self.account(tenant.name.as_str()).unwrap_or_else(|| {
                Arc::new(Account {
                    queue: Queue::new(0, 0, Default::default()),
                    budget: memory.share(MemorySetting::Tenant),
                    queries: Counter::default(),
                    failures: Counter::default(),
                    cpu_seconds: Counter::default(),
                })
            });
            let Limits { query_concurrency, query_memory, .. } = tenant.limits.unwrap_or_default();
            account.queue.set_width(query_concurrency.map_or(usize::MAX, NonZero::get));
            let selector = tenant.selector();
            let restriction = Restriction::default().with_selector(&selector);
            (tenant.name.0.clone(), Tenant { selector, restriction, query_memory, account })
        });
        self.0.store(Arc::new(tenants.collect()));
        self.share_out(memory);
    }

    /// Sets each one's limit on memory, which must be done again when that of `memory` changes.
    pub fn share_out(&self, memory: &Budget) {
        let tenants = self.0.load();
        // Whatever one tenant runs, the others' dashboards find some memory.
        let usual = if tenants.len() > 1 { memory.limit() / 4 * 3 } else { usize::MAX };
        for tenant in tenants.values() {
            tenant.account.budget.set_limit(tenant.query_memory.map_or(usual, ByteSize::bytes));
        }
    }

    pub fn account(&self, name: &str) -> Option<Arc<Account>> {
        self.0.load().get(name).map(|tenant| tenant.account.clone())
    }

    /// `None` for one that is not configured.
    pub fn restriction(&self, name: &str) -> Option<Restriction> {
        Some(self.0.load().get(name)?.restriction.clone())
    }

    /// The tenant whose series are just these.
    pub fn with_restriction(&self, restriction: &Restriction) -> Party {
        let tenants = self.0.load();
        let mut all = tenants.iter().filter(|_| !restriction.is_none());
        all.find(|(_, tenant)| tenant.restriction == *restriction).map(|(name, _)| name.clone())
    }

    /// Narrows `restriction` to the series of any of these tenants, configured or not.
    pub fn narrow(
        &self,
        restriction: Restriction,
        names: &[TenantName],
    ) -> Result<Restriction, TooManyAlternatives> {
        let tenants = self.0.load();
        let selector = |name: &TenantName| {
            tenants.get(&name.0).map_or_else(|| by_label(name), |tenant| tenant.selector.clone())
        };
        match names {
            [only] => Ok(restriction.with_selector(&selector(only))),
            _ => restriction.with_any(&Vec::from_iter(names.iter().map(selector))),
        }
    }
}

impl std::fmt::Debug for Tenants {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.load().keys()).finish()
    }
}

impl Collector for Tenants {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> std::fmt::Result {
        type Read = fn(&Account) -> Box<dyn EncodeMetric>;
        fn gauge(value: usize) -> Box<dyn EncodeMetric> {
            Box::new(ConstGauge::new(value as f64))
        }
        let families: [(&str, &str, Read); _] = [
            ("queries", "PromQL queries that ended", |own| Box::new(own.queries.clone())),
            ("query_failures", "Those with no answer", |own| Box::new(own.failures.clone())),
            ("query_cpu_seconds", "Their CPU time", |own| Box::new(own.cpu_seconds.clone())),
            ("queries_admitted", "Within query_concurrency", |own| gauge(own.queue.running())),
            ("queries_waiting", "Held back by query_concurrency", |own| gauge(own.queue.waiting())),
            ("query_memory_bytes", "What its queries hold", |own| gauge(own.budget.used())),
            ("query_memory_limit_bytes", "What they may hold", |own| gauge(own.budget.limit())),
        ];
        let tenants = self.0.load();
        let Some(first) = tenants.values().next() else { return Ok(()) };
        for (name, help, read) in families {
            let (name, kind) =
                (format!("promgrid_tenant_{name}"), read(&first.account).metric_type());
            let mut family = encoder.encode_descriptor(&name, help, None, kind)?;
            for (name, tenant) in tenants.iter() {
                read(&tenant.account).encode(family.encode_family(&[("tenant", &**name)])?)?;
            }
        }
        Ok(())
    }
}
