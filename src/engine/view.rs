//! The engine as one caller sees it.
//!
//! This is where a restriction is enforced, below every route and protocol. A [`View`] does not
//! give out the store, and each of its reads passes through [`View::narrow`] or [`View::own`].

use std::ops::Deref;
use std::sync::Arc;

use serde::Serialize;
use tokio::sync::oneshot;

use super::lanes::Party;
use super::tenants::Account;
use super::{ActiveQuery, ApiError, Engine, ErrorKind, Lane, Loan, Query, QueryOptions};
use super::{TenantName, TopQuery};
use crate::ingest::Ingester;
use crate::model::{Budget, Cancel, Matcher, MemorySetting, Reservation, Restriction, TimeRange};
use crate::plan::Explanation;
use crate::profile::{self, Report};

/// More than any client sends. Each is a pass over the index.
const MOST_SELECTORS: usize = 16_384;

/// Who asks, and what limits them.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    /// The tenant that its credentials belong to.
    pub own_tenant: Option<TenantName>,
    /// The tenants that its request names. It sees the series of any of them.
    pub named_tenants: Vec<TenantName>,
    /// What its request's parameters ask.
    pub restriction: Restriction,
    pub client: Client,
}

impl Caller {
    pub fn is_restricted(&self) -> bool {
        self.own_tenant.is_some() || !self.named_tenants.is_empty() || !self.restriction.is_none()
    }
}

/// What logs and lists of queries say of a caller.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Client {
    #[serde(rename = "client")]
    pub address: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dashboard: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub panel: Option<String>,
}

/// It is made for one request, whose clones of it count their memory together.
#[derive(Clone)]
pub struct View {
    pub(super) engine: Arc<Engine>,
    pub(super) seen: Arc<Seen>,
}

/// A caller, with its tenants looked up.
pub(super) struct Seen {
    /// All its conditions together.
    pub restriction: Restriction,
    /// The one whose turns and limits apply.
    pub tenant: Party,
    pub account: Option<Arc<Account>>,
    pub client: Client,
    pub budget: Budget,
}

impl Seen {
    /// Whether it may know of the queries that were asked for this tenant, under this restriction.
    pub fn oversees(&self, tenant: &Party, restriction: &Restriction) -> bool {
        self.tenant.is_none() && self.restriction.is_none()
            || self.tenant == *tenant && restriction.is_within(&self.restriction)
    }
}

/// A value that counts against the memory for queries.
pub struct Held<T> {
    pub value: T,
    pub memory: Reservation,
}

impl<T> Deref for Held<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl Engine {
    pub fn view(self: &Arc<Self>, caller: Caller) -> Result<View, ApiError> {
        let Caller { own_tenant, named_tenants, mut restriction, client } = caller;
        for names in [own_tenant.as_slice(), &named_tenants] {
            restriction = self.tenants.narrow(restriction, names).map_err(ApiError::bad_data)?;
        }
        let tenant = own_tenant.or(named_tenants.into_iter().next()).map(|name| name.0);
        let account = tenant.as_deref().and_then(|name| self.tenants.account(name));
        let shared = account.as_ref().map_or(&self.querier.clients_budget, |own| &own.budget);
        let budget = shared.share(MemorySetting::Server);
        let seen = Arc::new(Seen { restriction, tenant, account, client, budget });
        Ok(View { engine: self.clone(), seen })
    }
}

impl View {
    pub fn restriction(&self) -> &Restriction {
        &self.seen.restriction
    }

    pub fn tenant(&self) -> Option<&str> {
        self.seen.tenant.as_deref()
    }

    /// Whether it is plain that all the series of `other` exist for the caller.
    pub fn may_see(&self, other: &Restriction) -> bool {
        other.is_within(self.restriction())
    }

    /// See [`Engine::tenant_restriction`].
    pub fn tenant_restriction(&self, name: &str) -> Option<Restriction> {
        self.engine.tenant_restriction(name)
    }

    /// The engine itself, for what concerns all series. A restricted caller is refused.
    pub fn whole(&self) -> Result<&Engine, ApiError> {
        if self.tenant().is_some() || !self.restriction().is_none() {
            return Err(ErrorKind::Forbidden.because(
                "this concerns all series, so it is refused to a request that is restricted to a \
                 tenant, or by extra_label or extra_filters[]",
            ));
        }
        Ok(&self.engine)
    }

    pub fn options(&self) -> &QueryOptions {
        self.engine.options()
    }

    /// The memory that this request may take.
    pub fn budget(&self) -> &Budget {
        &self.seen.budget
    }

    /// Each write must be given the [`restriction`](Self::restriction).
    pub fn ingester(&self) -> &Ingester {
        self.engine.ingester()
    }

    /// What exists for the caller of the union of `selectors`, where none stands for all series.
    pub(super) fn narrow(&self, selectors: &[Vec<Matcher>]) -> Result<Vec<Vec<Matcher>>, ApiError> {
        check_breadth(selectors.len(), self.restriction()).map_err(ApiError::bad_data)?;
        Ok(self.restriction().narrow(selectors))
    }

    /// The query as the caller may ask it.
    pub(super) fn own(&self, query: Query) -> Query {
        Query { restriction: self.restriction().clone(), ..query }
    }

    pub fn explain(&self, query: Query) -> Result<Explanation, ApiError> {
        Ok(self.engine.explain(&self.own(query))?)
    }

    pub fn profile(&self, request: profile::Request, cancel: &Cancel) -> Result<Report, ApiError> {
        let request = profile::Request { selectors: self.narrow(&request.selectors)?, ..request };
        self.engine.queried.note(&self.seen, request.selectors.clone(), request.range);
        Ok(profile::run(&request, self.engine.store(), self.budget(), cancel)?)
    }

    /// Deletes the samples of the union of `selectors`, which are not empty.
    pub fn delete(&self, selectors: &[Vec<Matcher>], range: TimeRange) -> Result<(), ApiError> {
        if selectors.is_empty() {
            return Err(ApiError::bad_data("no selector says what to delete"));
        }
        for selector in self.narrow(selectors)? {
            self.ingester().delete(&selector, range)?;
        }
        self.ship()
    }

    /// Frees the space of all that was deleted, and forgets its names.
    pub fn clean_tombstones(&self) -> Result<(), ApiError> {
        self.whole()?.store().clean_tombstones()?;
        self.engine.queried.prune()?;
        self.ship()
    }

    /// A deletion holds only once it is in the bucket too.
    fn ship(&self) -> Result<(), ApiError> {
        self.engine.ship().map_err(|cause| ErrorKind::Unavailable.because(cause))
    }

    pub fn active_queries(&self) -> Vec<ActiveQuery> {
        self.engine.ledger.active(&self.seen)
    }

    pub fn top_queries(&self) -> Vec<TopQuery> {
        self.engine.ledger.top(&self.seen)
    }

    /// Ends one of the [`active_queries`](Self::active_queries).
    pub fn cancel_query(&self, id: u64) -> Result<(), ApiError> {
        let unknown = || ErrorKind::NotFound.because(format_args!("no query {id} is running"));
        self.engine.ledger.cancel(&self.seen, id).then_some(()).ok_or_else(unknown)
    }

    /// Makes what a streamed reply of about `expected` bytes is written from a [`Loan`].
    pub fn lend<T: Send + 'static>(&self, value: T, expected: usize) -> Loan<T> {
        self.engine.loans.lend(value, expected, self.seen.tenant.clone(), self.budget().clone())
    }

    /// See [`Lane::follow_up`].
    pub fn follow_up<T: Send + 'static>(
        &self,
        lane: Lane,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> oneshot::Receiver<Result<T, ApiError>> {
        lane.follow_up(job)
    }
}

/// A restriction multiplies each selector by its alternatives.
pub(super) fn check_breadth(selectors: usize, restriction: &Restriction) -> Result<(), String> {
    match selectors.saturating_mul(restriction.breadth()) {
        ..=MOST_SELECTORS => Ok(()),
        count => Err(format!(
            "with its filters and tenants, the request has {count} selectors, and the limit is \
             {MOST_SELECTORS}"
        )),
    }
}
