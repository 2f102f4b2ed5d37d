//! How much a recorded grid is wanted.

use serde::{Deserialize, Serialize};

use crate::grid::Origin;
use crate::grid::advisor::FORGOTTEN_AFTER;
use crate::model::Millis;

/// A dashboard that refreshes on a wall is not worth thousands that people open.
const MOST_INTEREST: f64 = 8.0;
const HALF_LIFE: Millis = Millis::days(2);

/// How a grid has come to be wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Ask {
    /// Another zoom of a guess.
    Remote,
    /// Another zoom of a query, or a declared one under settings that may not be the true ones.
    Guessed,
    Direct,
}

impl Ask {
    /// What it counts for, beside a query.
    fn weight(self) -> f64 {
        match self {
            Self::Remote => 0.05,
            Self::Guessed => 0.25,
            Self::Direct => 1.0,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Demand {
    /// The queries that wanted it, fading with age, as of `noted`.
    interest: f64,
    noted: Millis,
    /// When a client's query last wanted it or used it.
    pub asked: Option<Millis>,
    pub used: Option<Millis>,
    /// The clients' queries that it has served.
    pub uses: u32,
    /// How far before the newest sample queries have wanted it.
    pub reach: Millis,
    /// The labels of which every query so far has wanted one value.
    pub pinned: Vec<String>,
    pub declared: Option<Ask>,
}

impl Demand {
    pub fn new(pinned: Vec<String>) -> Self {
        Self { pinned, ..Self::default() }
    }

    pub fn note(&mut self, ask: Ask, now: Millis) {
        let interest = self.interest_at(now);
        self.interest = match ask {
            Ask::Remote | Ask::Guessed => interest.max(ask.weight()),
            Ask::Direct => (interest + 1.0).min(MOST_INTEREST),
        };
        self.noted = now;
        self.asked = (ask == Ask::Direct).then_some(now).or(self.asked);
    }

    fn interest_at(&self, now: Millis) -> f64 {
        self.interest * 0.5_f64.powf((now - self.noted).0.max(0) as f64 / HALF_LIFE.0 as f64)
    }

    /// How many times as likely it is to be read as one that a query has just wanted.
    pub fn weight(&self, now: Millis) -> f64 {
        self.interest_at(now) + self.declared.map_or(0.0, Ask::weight)
    }

    pub fn is_guessed(&self) -> bool {
        self.asked.is_none() && self.declared != Some(Ask::Direct)
    }

    pub fn is_forgotten(&self, now: Millis) -> bool {
        self.declared.is_none() && now - self.noted > FORGOTTEN_AFTER
    }

    pub fn origin(&self) -> Origin {
        if self.declared.is_some() { Origin::Declared } else { Origin::Learned }
    }
}
