//! Which groups read the series of which others.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::group::Group;

/// For each group, the others whose series it may read, directly or through further groups.
pub fn of_each(groups: &[Arc<Group>]) -> Vec<BTreeSet<usize>> {
    let direct = Vec::from_iter(groups.iter().map(|group| {
        Vec::from_iter((0..groups.len()).filter(|&other| group.reads(&groups[other])))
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
