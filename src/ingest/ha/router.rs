//! Sorts one request's samples into those that count and a standby's copies.

use std::cell::LazyCell;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLockReadGuard;

use super::terms::{SeriesHash, Term, admits};
use super::{Claim, Elections, LEAD};
use crate::ingest::fault::{Fault, quote};
use crate::ingest::labels::Pair;
use crate::ingest::{HaOptions, KeyKind, Points, Request, WriteError, Written};
use crate::model::Millis;
use crate::store::FURTHEST_AHEAD;

/// The names of clusters and replicas stay in memory and on disk.
const MAX_NAME_BYTES: usize = 1024;

/// How to find or name the series for the points that are left.
pub struct Route<'a> {
    pub key: &'a [u8],
    /// The label that the series is stored without.
    pub replica_label: Option<&'a str>,
}

/// One replica in this request.
struct Sender {
    claim: Claim,
    terms: Arc<[Term]>,
}

pub struct Router<'a> {
    elections: &'a Elections,
    options: Arc<HaOptions>,
    /// When a held request is read again, the replica for which it was held.
    only: Option<Claim>,
    senders: Vec<Sender>,
    /// Places in `senders`, by cluster and replica.
    places: HashMap<(Arc<str>, Arc<str>), usize>,
    last_place: usize,
    /// The store refuses samples after this, so they win no election.
    horizon: Millis,
    key: Vec<u8>,
    standby: Written,
    _open: RwLockReadGuard<'a, ()>,
}

impl<'a> Router<'a> {
    pub(super) fn new(
        elections: &'a Elections,
        options: Arc<HaOptions>,
        only: Option<Claim>,
    ) -> Self {
        let (senders, places, last_place, key, standby) = Default::default();
        let (_open, horizon) = (elections.gate.read(), Millis::now() + FURTHEST_AHEAD);
        Self { elections, options, only, senders, places, last_place, horizon, key, standby, _open }
    }

    /// Takes out of `points` what is not to be stored.
    pub fn route<'r>(
        &'r mut self,
        key: &'r [u8],
        pairs: &[Pair<'_>],
        points: &mut Points,
    ) -> Result<Route<'r>, Fault> {
        let cluster = name_in(pairs, &self.options.cluster_label);
        let names = cluster.zip(name_in(pairs, &self.options.replica_label));
        if self.only.as_ref().is_some_and(|only| names != Some((&only.cluster, &only.replica))) {
            points.clear();
        }
        let Some((cluster, replica)) = names.filter(|_| !points.is_empty()) else {
            return Ok(Route { key, replica_label: None });
        };
        let place = self.place(cluster, replica)?;
        self.sift(place, pairs, points);

        // The same bytes stand for other labels under another configuration.
        let label = &*self.options.replica_label;
        self.key.clear();
        self.key.push(KeyKind::Replica as u8);
        self.key.extend_from_slice(label.as_bytes());
        self.key.push(KeyKind::Replica as u8);
        self.key.extend_from_slice(key);
        Ok(Route { key: &self.key, replica_label: Some(label) })
    }

    fn place(&mut self, cluster: &str, replica: &str) -> Result<usize, Fault> {
        let last = self.senders.get(self.last_place).map(|sender| &sender.claim);
        if last.is_some_and(|last| (&*last.cluster, &*last.replica) == (cluster, replica)) {
            return Ok(self.last_place);
        }
        let HaOptions { cluster_label, replica_label, .. } = &*self.options;
        for (label, name) in [(cluster_label, cluster), (replica_label, replica)] {
            if name.len() > MAX_NAME_BYTES {
                let label = quote(label.as_bytes());
                return Err(Fault::ValueTooLong { label, limit: MAX_NAME_BYTES });
            }
        }
        let claim = Claim { cluster: cluster.into(), replica: replica.into(), newest: Millis::MIN };
        let entry = self.places.entry((claim.cluster.clone(), claim.replica.clone()));
        self.last_place = *entry.or_insert_with(|| {
            self.senders.push(Sender { terms: self.elections.terms(&claim), claim });
            self.senders.len() - 1
        });
        Ok(self.last_place)
    }

    fn sift(&mut self, place: usize, pairs: &[Pair<'_>], points: &mut Points) {
        let Sender { claim, terms } = &mut self.senders[place];
        let series = LazyCell::new(|| {
            let texts = pairs.iter().filter_map(|(name, value)| {
                str::from_utf8(name).ok().zip(str::from_utf8(value).ok())
            });
            SeriesHash::of(&texts.filter(|(name, _)| *name != self.options.replica_label).collect())
        });
        let mut counts = |time: Millis, standby: &mut u64| {
            if time > self.horizon {
                return true;
            }
            claim.newest = claim.newest.max(time);
            let admitted = admits(terms, &claim.replica, time, || *series);
            *standby += u64::from(!admitted);
            admitted
        };
        points.floats.retain(|sample| counts(sample.time, &mut self.standby.samples));
        points.histograms.retain(|sample| counts(sample.time, &mut self.standby.histograms));
        // An exemplar's time is that of its event, which says nothing about its sender.
        if terms.last().is_none_or(|term| term.replica != claim.replica) {
            self.standby.exemplars += points.exemplars.len() as u64;
            points.exemplars.clear();
        }
    }

    /// The claims for which [`Elections::settle`] has work.
    pub fn unsettled(&self) -> Vec<Claim> {
        let clusters = self.elections.clusters.lock();
        let claims = self.senders.iter().map(|sender| &sender.claim);
        let claims = claims.filter_map(|claim| Some((claim, clusters.get(&claim.cluster)?)));
        // A relay can bring both replicas in one request: the elected one is heard first.
        let elected = claims.clone().filter(|(claim, cluster)| cluster.elects(claim));
        let heard = HashMap::from_iter(elected.map(|(claim, _)| (&claim.cluster, claim.newest)));
        let unsettled = claims.filter(|(claim, cluster)| {
            let ahead = heard.get(&claim.cluster).is_none_or(|&time| claim.newest >= time + LEAD);
            cluster.has_backlog() || (ahead && cluster.handover_to(claim).is_some())
        });
        unsettled.map(|(claim, _)| claim.clone()).collect()
    }

    /// Tells the elections of this request, and returns how much of it is a standby's.
    pub fn record(&self, request: Request<'_>) -> Result<Written, WriteError> {
        let claims = Vec::from_iter(self.senders.iter().map(|sender| &sender.claim));
        self.elections.record(&claims, request)?;
        Ok(self.standby)
    }
}

fn name_in<'p>(pairs: &[Pair<'p>], label: &str) -> Option<&'p str> {
    let (_, value) = pairs.iter().find(|(name, _)| *name == label.as_bytes())?;
    str::from_utf8(value).ok().filter(|value| !value.is_empty())
}
