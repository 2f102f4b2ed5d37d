//! How much a recorded grid is wanted.

use serde::{Deserialize, Serialize};

use crate::grid::Origin;
use crate::grid::advisor::FORGOTTEN_AFTER;
use crate::model::Millis;

/// What a zoom that nobody has opened yet counts for, beside a query.
const GUESS: f64 = 0.25;
/// A dashboard that refreshes on a wall is not worth thousands that people open.
const MOST_INTEREST: f64 = 8.0;
const HALF_LIFE: Millis = Millis::days(2);

/// How a grid has come to be wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Ask {
    /// Another zoom of a query or of a declared one.
    Guessed,
    Direct,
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
            Ask::Guessed => interest.max(GUESS),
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
        let declared =
            self.declared.map_or(0.0, |ask| if ask == Ask::Direct { 1.0 } else { GUESS });
        self.interest_at(now) + declared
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
