//! What retention keeps of which series. [`upkeep`](super::upkeep) carries it out.

mod preview;

use serde::{Deserialize, Serialize};

pub use preview::{Effect, Share, preview};

use super::folder::{Burial, Tombstone};
use crate::kernel::outline::Thinning;
use crate::model::{Labels, Matcher, Millis, TimeRange};

/// One entry of the configuration's `retention`. The first that matches a series decides.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RetentionRule {
    pub matchers: Vec<Matcher>,
    /// The age at which raw samples go.
    pub raw: Millis,
    /// The age up to which panes stand in for them, and how those are made.
    pub summaries: Option<(Millis, Thinning)>,
}

/// The series that one rule decides on, or that none does.
#[derive(Clone, Debug)]
pub struct Class {
    pub matchers: Vec<Matcher>,
    /// Those of the rules before it.
    except: Vec<Vec<Matcher>>,
    pub raw: Millis,
    /// The age at which nothing is left. [`Millis::MAX`] is for ever.
    pub kept: Millis,
    pub thinning: Option<Thinning>,
}

impl Class {
    pub fn tombstone(&self, range: TimeRange, burial: Burial) -> Tombstone {
        Tombstone { matchers: self.matchers.clone(), except: self.except.clone(), range, burial }
    }

    /// What leaves nothing of a block but this class's samples in `range`.
    pub fn all_else(&self, range: TimeRange) -> impl Iterator<Item = Tombstone> {
        let earlier = self.except.iter().map(|own| Tombstone::deletion(own, TimeRange::ALL));
        let except = vec![self.matchers.clone()];
        earlier.chain([
            Tombstone { except, ..Tombstone::deletion(&[], TimeRange::ALL) },
            Tombstone::deletion(&[], before(range.first)),
            Tombstone::deletion(&[], TimeRange::new(range.last + Millis(1), Millis::MAX)),
        ])
    }

    /// Whether it is plain that no series is in both.
    fn is_apart_from(&self, other: &Self) -> bool {
        self.except.contains(&other.matchers) || other.except.contains(&self.matchers)
    }

    fn keeps_all_of(&self, other: &Self) -> bool {
        let has_its_panes = other.thinning.is_none() || self.thinning == other.thinning;
        self.raw >= other.kept || self.raw >= other.raw && self.kept >= other.kept && has_its_panes
    }
}

/// The times before this one.
pub fn before(time: Millis) -> TimeRange {
    TimeRange::new(Millis::MIN, time - Millis(1))
}

/// The oldest time that is kept up to this age.
pub fn cutoff(present: Millis, age: Millis) -> Millis {
    if age == Millis::MAX { Millis::MIN } else { present - age }
}

/// The rules and the flag's time together.
#[derive(Clone, Debug)]
pub struct Schedule {
    pub rules: Vec<RetentionRule>,
    /// One for each rule, and last the series that follow the flag.
    pub classes: Vec<Class>,
}

impl Schedule {
    pub fn new(rules: Vec<RetentionRule>, time: Option<Millis>) -> Self {
        let raw = time.unwrap_or(Millis::MAX);
        let rest = RetentionRule { matchers: Vec::new(), raw, summaries: None };
        let class = |(position, rule): (usize, &RetentionRule)| Class {
            matchers: rule.matchers.clone(),
            except: rules[..position].iter().map(|own| own.matchers.clone()).collect(),
            raw: rule.raw,
            kept: rule.summaries.map_or(rule.raw, |(age, _)| age.max(rule.raw)),
            thinning: rule.summaries.map(|(_, thinning)| thinning),
        };
        Self { classes: rules.iter().chain([&rest]).enumerate().map(class).collect(), rules }
    }

    pub fn class_of(&self, labels: &Labels) -> &Class {
        let accepts = |own: &Matcher| own.matches(labels.get(own.name()));
        let rule = self.rules.iter().position(|rule| rule.matchers.iter().all(accepts));
        &self.classes[rule.unwrap_or(self.rules.len())]
    }

    /// The age up to which every series is kept.
    pub fn shortest(&self) -> Millis {
        self.classes.iter().map(|class| class.kept).fold(Millis::MAX, Millis::min)
    }

    /// The age at which nothing is left of any.
    pub fn longest(&self) -> Millis {
        self.classes.iter().map(|class| class.kept).fold(Millis::ZERO, Millis::max)
    }

    /// Whether some series might keep less under it.
    pub fn is_tighter_than(&self, other: &Self) -> bool {
        let is_safe = |own: &Class, old: &Class| own.is_apart_from(old) || own.keeps_all_of(old);
        !self.classes.iter().all(|own| other.classes.iter().all(|old| is_safe(own, old)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each rule is a value of `env`, and the days of raw samples and of summaries.
    fn schedule(rules: &[(&str, i64, i64)], days: Option<i64>) -> Schedule {
        let thinning = Thinning { resolution: Millis::minutes(30), has_bins: false };
        let rule = |&(env, raw, summaries): &(&str, i64, i64)| RetentionRule {
            matchers: vec![Matcher::equal("env", env)],
            raw: Millis::days(raw),
            summaries: (summaries > 0).then_some((Millis::days(summaries), thinning)),
        };
        Schedule::new(rules.iter().map(rule).collect(), days.map(Millis::days))
    }

    #[test]
    fn only_a_change_that_may_take_something_is_tighter() {
        let old = schedule(&[("dev", 7, 0), ("prod", 30, 700)], Some(90));
        for (rules, days, is_tighter) in [
            (&[("dev", 7, 0), ("prod", 30, 700)][..], Some(90), false),
            (&[("dev", 7, 20), ("prod", 40, 800)], None, false),
            (&[("dev", 7, 0), ("prod", 30, 700), ("test", 90, 0)], Some(90), false),
            (&[], None, false),
            (&[], Some(90), true),
            (&[("dev", 6, 20), ("prod", 30, 700)], Some(90), true),
            (&[("dev", 7, 0), ("prod", 600, 0)], Some(90), true),
            (&[("dev", 7, 0), ("prod", 30, 700), ("test", 89, 0)], Some(90), true),
            (&[("dev", 7, 0), ("prod", 30, 700)], Some(89), true),
        ] {
            assert_eq!(schedule(rules, days).is_tighter_than(&old), is_tighter, "{rules:?}");
        }
    }
}
