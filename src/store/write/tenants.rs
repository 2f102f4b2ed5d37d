//! Which tenant a series counts for. That is decided once, when it becomes active.

use crate::codec::Output;
use crate::model::Matcher;

/// A tenant, as far as the store knows one.
#[derive(Clone, Debug, PartialEq)]
pub struct TenantLimit {
    pub name: String,
    /// A series counts for the first tenant whose matchers all accept it.
    pub matchers: Vec<Matcher>,
    pub active_series: Option<usize>,
}

/// A position in the list of tenants.
pub type TenantId = u16;

/// Bound the memory of [`Tenants::verdicts`].
const MOST_VERDICTS: usize = 10_000;
const LONGEST_VALUES: usize = 512;

#[derive(Default)]
pub struct Tenants {
    pub list: Vec<TenantLimit>,
    /// The labels that any selector tests, sorted.
    names: Vec<String>,
    /// By the values of those labels, which most new series share with an earlier one. So the
    /// cost of a new series does not grow with the number of tenants.
    verdicts: foldhash::HashMap<Vec<u8>, TenantId>,
    values: Vec<u8>,
}

impl Tenants {
    /// Of a series that no tenant's selector accepts.
    pub const NOBODY: TenantId = TenantId::MAX;

    pub fn new(list: Vec<TenantLimit>) -> Self {
        let matchers = list.iter().flat_map(|tenant| &tenant.matchers);
        let mut names = Vec::from_iter(matchers.map(|matcher| matcher.name().to_owned()));
        names.sort_unstable();
        names.dedup();
        Self { list, names, ..Self::default() }
    }

    /// `value` gives each label of the series, and `""` for one that it lacks.
    pub fn classify<'a>(&mut self, value: impl Fn(&str) -> &'a str) -> TenantId {
        if self.list.is_empty() {
            return Self::NOBODY;
        }
        self.values.clear();
        self.names.iter().for_each(|name| self.values.put_sized(value(name).as_bytes()));
        if let Some(&tenant) = self.verdicts.get(&self.values) {
            return tenant;
        }
        let accepts = |matcher: &Matcher| matcher.matches(value(matcher.name()));
        let mut numbered = (0..Self::NOBODY).zip(&self.list);
        let found = numbered.find(|(_, tenant)| tenant.matchers.iter().all(accepts));
        let tenant = found.map_or(Self::NOBODY, |(tenant, _)| tenant);
        if self.verdicts.len() == MOST_VERDICTS {
            self.verdicts.clear();
        }
        if self.values.len() <= LONGEST_VALUES {
            self.verdicts.insert(self.values.clone(), tenant);
        }
        tenant
    }
}
