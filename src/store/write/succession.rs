//! Drops the series that have ended, and numbers the others in the order in which queries read them.
//!
//! With a million series that takes seconds. So the next roster is drawn up while writes go on, and
//! only what they have changed meanwhile is done under the writer's lock.

use std::sync::Arc;

use super::aliases::Aliases;
use super::roster::Roster;
use super::slots::is_in_slot_order;
use crate::model::Millis;
use crate::store::head::{Head, Run};
use crate::store::index::{self, Entry};

/// A series has ended if it has been silent for twice PromQL's usual lookback.
pub const SILENCE: Millis = Millis::minutes(10);
const NOT_MOVED: u32 = u32::MAX;

/// The rule by which a series has ended.
#[derive(Clone, Copy)]
struct Ending {
    silent_since: Millis,
    /// Whether slots are so scarce that samples in this head do not earn one in the next.
    pressed: bool,
}

impl Ending {
    fn covers(self, run: &Run) -> bool {
        run.horizon == Run::UNKNOWN_HORIZON
            || (run.horizon < self.silent_since && (self.pressed || run.is_empty()))
    }
}

/// A roster's series at one moment.
pub struct Census {
    head: Arc<Head>,
    aliases: Arc<Aliases>,
    slots: u32,
    ending: Ending,
    /// The number of the successor's head.
    next_number: u64,
}

/// The next roster, as of a census.
pub struct Successor {
    roster: Roster,
    /// The new slot of each old one.
    moved: Vec<u32>,
    ending: Ending,
}

impl Census {
    pub fn of(roster: &Roster, pressed: bool) -> Self {
        Self {
            head: roster.head.clone(),
            aliases: roster.aliases.clone(),
            slots: roster.len() as u32,
            ending: Ending { silent_since: Millis::now() - SILENCE, pressed },
            next_number: roster.head.number + 1,
        }
    }

    /// For a head with no samples, which is to lose just these series and keep its number.
    pub fn without(roster: &Roster, slots: &[u32]) -> Self {
        slots.iter().for_each(|&slot| roster.head.run(slot).lock().horizon = Run::UNKNOWN_HORIZON);
        let ending = Ending { silent_since: Millis::MIN, pressed: false };
        Self { ending, next_number: roster.head.number, ..Self::of(roster, false) }
    }

    /// None if the slots are fine as they are.
    pub fn successor(self) -> Option<Successor> {
        let Self { head, aliases, slots, ending, next_number } = self;
        let stays = Vec::from_iter((0..slots).map(|slot| !ending.covers(&head.run(slot).lock())));
        let is_sorted = head.segments.len() <= 1 && head.indexes().all(is_in_slot_order);
        if is_sorted && stays.iter().all(|&stays| stays) {
            return None;
        }
        let (mut moved, mut next) = (vec![NOT_MOVED; slots as usize], 0);
        let segment = index::merge(&Vec::from_iter(head.indexes()), |members| {
            let slot = members[0].locator as usize;
            stays[slot].then(|| {
                (moved[slot], next) = (next, next + 1);
                Entry::slot(moved[slot])
            })
        });
        let mut roster = Roster::with_room(next_number, next as usize);
        if next > 0 {
            roster.enrol(segment.into());
        }
        // An alias that is missed here is learned again from its series' next sample.
        for (alias, slot) in aliases.iter() {
            if let Some(&slot) = moved.get(slot as usize).filter(|&&slot| slot != NOT_MOVED) {
                roster.add_alias(alias, slot);
            }
        }
        Some(Successor { roster, moved, ending })
    }
}

impl Successor {
    /// Takes the place of the roster of its census.
    pub fn succeed(mut self, old: &mut Roster) {
        self.moved.resize(old.len(), NOT_MOVED);
        self.enrol_latecomers(&old.head);
        for (from, &to) in (0..).zip(&self.moved).filter(|(_, to)| **to != NOT_MOVED) {
            let (from, mut to) = (old.head.run(from).lock(), self.roster.head.run(to).lock());
            (to.horizon, to.tenant) = (from.horizon, from.tenant);
        }
        std::mem::replace(old, self.roster).retire();
    }

    /// Adds the series that have come, or come back, since the census.
    fn enrol_latecomers(&mut self, head: &Head) {
        let mut latecomers = Vec::new();
        for index in head.indexes() {
            for table in index.all_tables().map(|number| index.table(number)) {
                for row in 0..table.rows() {
                    let slot = table.locator(row) as u32;
                    let moved = &mut self.moved[slot as usize];
                    if *moved == NOT_MOVED && !self.ending.covers(&head.run(slot).lock()) {
                        *moved = (self.roster.len() + latecomers.len()) as u32;
                        latecomers.push((table.key(row), index.labels(&table, row), *moved));
                    }
                }
            }
        }
        if !latecomers.is_empty() {
            let series =
                latecomers.iter().map(|(key, labels, slot)| (*key, labels, Entry::slot(*slot)));
            self.roster.enrol(index::build(series).into());
        }
    }
}
