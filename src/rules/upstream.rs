//! Which groups read the series of which others.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::group::{Group, Rule};

/// For each group, the others whose series it may read, directly or through further groups.
pub fn of_each(groups: &[Arc<Group>]) -> Vec<BTreeSet<usize>> {
    let mut writers = HashMap::<&str, BTreeSet<usize>>::new();
    for (index, group) in groups.iter().enumerate() {
        for metric in group.rules.iter().flat_map(Rule::outputs) {
            writers.entry(metric).or_default().insert(index);
        }
    }
    let direct = Vec::from_iter(groups.iter().map(|group| {
        let metrics = group.rules.iter().flat_map(|rule| {
            let matching = || writers.keys().copied().filter(|it| rule.may_read(it)).collect();
            rule.inputs().unwrap_or_else(matching)
        });
        let shares_series = |other: &usize| {
            let tenants = group.tenant.as_ref().zip(groups[*other].tenant.as_ref());
            tenants.is_none_or(|(own, other)| own == other)
        };
        let others = metrics.filter_map(|metric| writers.get(metric)).flatten().copied();
        BTreeSet::from_iter(others.filter(shares_series))
    }));
    let all = |own: usize| {
        let (mut found, mut unvisited) = (BTreeSet::new(), vec![own]);
        while let Some(next) = unvisited.pop() {
            unvisited.extend(direct[next].iter().filter(|&&it| it != own && found.insert(it)));
        }
        found
    };
    (0..groups.len()).map(all).collect()
}
