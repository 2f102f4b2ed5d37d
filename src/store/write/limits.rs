//! The limits on active series: the store's, and each tenant's.

use super::batch::NEWCOMER;
use super::quota::{Grower, Quota};
use super::roster::Roster;
use super::tenants::{TenantId, TenantLimit, Tenants};
use crate::model::Labels;
use crate::store::{Refusal, Store};

/// So many of the metrics that grew into a limit are logged.
const MOST_NAMED: usize = 5;

pub struct Limits {
    pub overall: Quota,
    tenants: Tenants,
    /// One for each tenant.
    quotas: Vec<Quota>,
}

/// A series that asks for a slot.
pub struct Applicant<'a> {
    pub labels: &'a Labels,
    pub tenant: TenantId,
}

impl Applicant<'_> {
    fn grower(&self) -> Grower {
        (self.tenant, self.labels.metric().into())
    }
}

impl Limits {
    pub fn new(limit: Option<usize>, roster: &Roster) -> Self {
        // With its reserve, the limit leaves every slot below the mark of newcomers.
        let overall = Quota::new(limit.unwrap_or(usize::MAX).min(NEWCOMER as usize / 2));
        let mut limits = Self { overall, tenants: Tenants::default(), quotas: Vec::new() };
        limits.recount(roster);
        limits
    }

    pub fn by_tenant(&self) -> impl Iterator<Item = (&TenantLimit, &Quota)> {
        self.tenants.list.iter().zip(&self.quotas)
    }

    pub fn is_any_reached(&self) -> bool {
        self.overall.is_reached() || self.quotas.iter().any(Quota::is_reached)
    }

    /// Whether the slot of one of this tenant's series is wanted for another.
    pub fn presses_on(&self, tenant: TenantId) -> bool {
        self.overall.is_reached() || self.quotas.get(tenant as usize).is_some_and(Quota::is_reached)
    }

    pub fn applicant<'a>(&mut self, labels: &'a Labels) -> Applicant<'a> {
        Applicant { labels, tenant: self.tenants.classify(|name| labels.get(name)) }
    }

    /// Counts a new series, or says why it is refused and which metric is to blame. `waiting` has
    /// those that come after it in the same commit.
    pub fn admit(
        &mut self,
        applicant: &Applicant<'_>,
        waiting: &[Applicant<'_>],
    ) -> Result<(), (Refusal, String)> {
        let tenant = applicant.tenant;
        if self.presses_on(tenant) {
            let grower = applicant.grower();
            let own = self.quotas.get_mut(tenant as usize).map(|own| (own, Refusal::TenantLimit));
            for (quota, reason) in
                own.into_iter().chain([(&mut self.overall, Refusal::SeriesLimit)])
            {
                if let Some(culprit) = quota.refuses(&grower).map(str::to_owned) {
                    quota.refused += 1;
                    return Err((reason, culprit));
                }
            }
        }
        let own = self.quotas.get_mut(tenant as usize).zip(self.tenants.list.get(tenant as usize));
        let own = own.map(|(quota, tenant)| (quota, Some(&*tenant.name)));
        for (quota, name) in own.into_iter().chain([(&mut self.overall, None)]) {
            let was_reached = quota.is_reached();
            quota.admit(|| applicant.grower());
            if quota.lacks_culprits() {
                quota.blame(waiting.iter().map(Applicant::grower));
            }
            if quota.is_exhausted() || quota.is_reached() && !was_reached {
                warn(quota, name);
            }
        }
        Ok(())
    }

    /// Counts the series afresh, after some have left or a commit has failed.
    pub fn recount(&mut self, roster: &Roster) {
        let slots = || (0..roster.len() as u32).map(|slot| roster.head.run(slot).lock());
        let mut counts = vec![0; self.quotas.len()];
        for run in slots().take_while(|_| !self.quotas.is_empty()) {
            counts.get_mut(run.tenant as usize).into_iter().for_each(|count| *count += 1);
        }
        let tenants = (0..).zip(&self.tenants.list).map(|(id, own)| Some((id, &*own.name)));
        let own = self.quotas.iter_mut().zip(counts).zip(tenants);
        for ((quota, active), tenant) in own.chain([((&mut self.overall, roster.len()), None)]) {
            quota.recount(active);
            if !quota.lacks_culprits() {
                continue;
            }
            let mut sizes = foldhash::HashMap::default();
            for run in slots().filter(|run| tenant.is_none_or(|(id, _)| run.tenant == id)) {
                *sizes.entry((run.tenant, run.metric)).or_default() += 1;
            }
            let named = |((tenant, metric), size)| Some(((tenant, roster.metric(metric)?), size));
            quota.blame_largest(sizes.into_iter().filter_map(named).collect());
            warn(quota, tenant.map(|(_, name)| name));
        }
    }

    fn set_tenants(&mut self, list: Vec<TenantLimit>, roster: &Roster) {
        let quota = |tenant: &TenantLimit| {
            let mut quota = Quota::new(tenant.active_series.unwrap_or(usize::MAX));
            let before = self.by_tenant().find(|(own, _)| own.name == tenant.name);
            quota.refused = before.map_or(0, |(_, own)| own.refused);
            quota
        };
        self.quotas = list.iter().map(quota).collect();
        self.tenants = Tenants::new(list);
        // What it has seen of growth names the tenants by their old positions.
        self.overall.recount(0);
        for index in roster.head.indexes() {
            for table in index.all_tables().map(|number| index.table(number)) {
                let columns = Vec::from_iter(index.columns(&table));
                for row in 0..table.rows() {
                    let tenant = self.tenants.classify(|name| {
                        let column = columns.iter().find(|column| column.name == name);
                        column.map_or("", |column| column.value(column.code(row)))
                    });
                    roster.head.run(table.locator(row) as u32).lock().tenant = tenant;
                }
            }
        }
        self.recount(roster);
    }
}

fn warn(quota: &Quota, tenant: Option<&str>) {
    let metrics = Vec::from_iter(quota.culprits().take(MOST_NAMED));
    let refused = match quota.is_exhausted() {
        true => "all new series are refused",
        false => "new series of the metrics that grew into it are refused",
    };
    let Quota { limit, active, .. } = quota;
    tracing::warn!(
        tenant,
        limit,
        active,
        ?metrics,
        "the limit of active series is reached; {refused}"
    );
}

impl Store {
    /// Replaces the tenants, and counts the active series for them.
    pub fn set_tenants(&self, tenants: Vec<TenantLimit>) {
        let writer = self.state.writer.lock();
        let mut limits = self.state.limits.lock();
        if limits.tenants.list != tenants {
            limits.set_tenants(tenants, &writer.roster);
        }
    }

    /// Each tenant's name, and how many active series count for it.
    pub fn tenant_series(&self) -> Vec<(String, usize)> {
        let limits = self.state.limits.lock();
        limits.by_tenant().map(|(tenant, quota)| (tenant.name.clone(), quota.active)).collect()
    }
}
