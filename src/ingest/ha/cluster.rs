//! One cluster's election, and the requests held for its standbys.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use prometheus_client::metrics::gauge::Gauge;
use serde::{Deserialize, Serialize};

use super::terms::Term;
use super::{Claim, LEAD};
use crate::ingest::body::Compression;
use crate::ingest::{Protocol, Request};
use crate::model::{Millis, TimeRange};

/// How far the elected replica may advance before that is written down. After a restart, a
/// takeover can come this much early.
const SAVE_STEP: Millis = Millis::seconds(5);
/// Samples from before the terms that are kept count as a standby's.
const KEPT_TERMS: usize = 32;
/// A seam takes some 30 bytes a series, so it goes when no lagging shard can need it any more.
const KEPT_SEAMS: usize = 2;
const SEAM_LIFE: Millis = Millis::minutes(15);

#[derive(Serialize, Deserialize)]
pub struct Cluster {
    pub terms: Arc<[Term]>,
    /// The time of the elected replica's newest sample.
    pub newest: Millis,
    /// `newest` as the file has it, unless the file lacks a term.
    #[serde(skip)]
    saved: Option<Millis>,
    #[serde(skip)]
    standby: VecDeque<Held>,
    /// What was held for the elected replica, and is still to be stored.
    #[serde(skip)]
    backlog: VecDeque<Held>,
}

impl Cluster {
    pub fn electing(replica: Arc<str>) -> Self {
        let terms = [Term { replica, since: Millis::MIN, seam: None }].into();
        let (saved, standby, backlog) = Default::default();
        Self { terms, newest: Millis::MIN, saved, standby, backlog }
    }

    pub fn elects(&self, claim: &Claim) -> bool {
        self.terms.last().is_some_and(|term| term.replica == claim.replica)
    }

    /// If the claim wins: when its term starts, and the overlap with the present one.
    pub fn handover_to(&self, claim: &Claim) -> Option<(Millis, TimeRange)> {
        let after_last_overlap =
            self.terms.last().map_or(Millis::MIN, |term| term.since + LEAD + Millis(1));
        let overlap =
            TimeRange::new(after_last_overlap.max(self.newest - LEAD), self.newest + LEAD);
        (!self.elects(claim) && claim.newest >= overlap.last).then_some((self.newest, overlap))
    }

    pub fn begin(&mut self, term: Term, newest: Millis) {
        let held = std::mem::take(&mut self.standby).into_iter();
        let (own, others): (VecDeque<_>, _) = held.partition(|it| it.claim.replica == term.replica);
        self.backlog.extend(own);
        self.standby = others;
        let earlier = &self.terms[self.terms.len().saturating_sub(KEPT_TERMS - 1)..];
        self.terms = earlier.iter().cloned().chain([term]).collect();
        (self.newest, self.saved) = (newest, None);
        self.drop_old_seams();
    }

    pub fn record(&mut self, claim: &Claim, request: impl FnOnce() -> Arc<HeldRequest>) {
        if self.elects(claim) {
            self.newest = self.newest.max(claim.newest);
            self.drop_old_seams();
        } else if claim.newest >= self.newest - LEAD {
            self.standby.push_back(Held { claim: claim.clone(), request: request() });
        }
        while self.standby.pop_front_if(|held| held.claim.newest < self.newest - LEAD).is_some() {}
    }

    fn drop_old_seams(&mut self) {
        let first_kept = self.terms.len().saturating_sub(KEPT_SEAMS);
        for index in 0..self.terms.len() {
            let term = &self.terms[index];
            if term.seam.is_some() && (index < first_kept || term.since + SEAM_LIFE < self.newest) {
                Arc::make_mut(&mut self.terms)[index].seam = None;
            }
        }
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub fn next_of_backlog(&mut self) -> Option<Held> {
        self.backlog.pop_front()
    }

    pub fn return_to_backlog(&mut self, held: Held) {
        self.backlog.push_front(held);
    }

    /// When the oldest request that is held for a standby came.
    pub fn held_since(&self) -> Option<Instant> {
        self.standby.front().map(|held| held.request.arrived)
    }

    pub fn release_oldest(&mut self) {
        self.standby.pop_front();
    }

    pub fn is_unsaved(&self) -> bool {
        self.saved.is_none_or(|saved| self.newest >= saved + SAVE_STEP)
    }

    pub fn mark_saved(&mut self) {
        self.saved = Some(self.newest);
    }
}

/// One standby's part in a request.
pub struct Held {
    pub claim: Claim,
    request: Arc<HeldRequest>,
}

impl Held {
    pub fn request(&self) -> Request<'_> {
        let HeldRequest { protocol, compression, ref body, .. } = *self.request;
        Request { protocol, compression, body }
    }
}

/// A copy of a request, which counts towards the held bytes while it lives.
pub struct HeldRequest {
    protocol: Protocol,
    compression: Compression,
    body: Box<[u8]>,
    arrived: Instant,
    held_bytes: Gauge,
}

impl HeldRequest {
    pub fn new(request: Request<'_>, held_bytes: &Gauge) -> Arc<Self> {
        let Request { protocol, compression, body } = request;
        let (arrived, held_bytes) = (Instant::now(), held_bytes.clone());
        let held = Self { protocol, compression, body: body.into(), arrived, held_bytes };
        held.held_bytes.inc_by(held.bytes());
        Arc::new(held)
    }

    fn bytes(&self) -> i64 {
        (self.body.len() + size_of::<Self>() + size_of::<Held>()) as i64
    }
}

impl Drop for HeldRequest {
    fn drop(&mut self) {
        self.held_bytes.dec_by(self.bytes());
    }
}
