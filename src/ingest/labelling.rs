//! From the labels that were sent to the labels that are stored.

use super::fault::Fault;
use super::labels::{self, Pair};
use super::replicas::Replica;
use super::{Limits, WriteSettings};
use crate::model::relabel::relabel;
use crate::model::{Labels, Restriction};

/// All that decides the labels of one request's series.
#[derive(Clone, Copy)]
pub struct Labelling<'a> {
    pub limits: &'a Limits,
    pub settings: &'a WriteSettings,
    pub restriction: &'a Restriction,
}

/// A series as it is stored.
pub struct Labelled {
    pub labels: Labels,
    pub replica: Option<Replica>,
}

impl Labelling<'_> {
    /// None if relabelling drops the series.
    pub fn apply(&self, pairs: &[Pair<'_>]) -> Result<Option<Labelled>, Fault> {
        let mut labels = self.impose(labels::normalise(pairs, self.limits)?);
        let rules = &self.settings.relabel;
        if !rules.is_empty() {
            // The rules see the request's own labels, but cannot take them away.
            match relabel(&labels, rules).filter(|labels| !labels.is_empty()) {
                Some(relabelled) => labels = self.impose(relabelled),
                None => return Ok(None),
            }
        }
        if !rules.is_empty() || !self.restriction.is_none() {
            labels::check_all(&labels, self.limits)?;
        }
        if labels.metric().is_empty() {
            return Err(Fault::NoName);
        }
        let ha = &self.settings.ha;
        let stored = ha.without_replica(&labels);
        // A request may be told which replica it is, by a label that is not stored.
        let value_of = |name: &str| match &stored {
            Some(stored) if !self.names_replica(name) => stored.get(name),
            _ => labels.get(name),
        };
        if !self.restriction.admits(value_of) {
            return Err(Fault::Forbidden);
        }
        let replica = stored.is_some().then(|| Replica::named(ha.replica_of(&labels)));
        Ok(Some(Labelled { labels: stored.unwrap_or(labels), replica }))
    }

    fn names_replica(&self, name: &str) -> bool {
        self.settings.ha.names_replica(name) && !self.restriction.labels().get(name).is_empty()
    }

    /// Adds the request's labels where the series lacks them.
    fn impose(&self, labels: Labels) -> Labels {
        match self.restriction.labels() {
            imposed if imposed.is_empty() => labels,
            imposed => imposed.iter().chain(labels.iter()).collect(),
        }
    }
}
