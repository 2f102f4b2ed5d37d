//! Runs one group on a thread of its own. Imports `evaluate`, `notify`, `state` and `status`.
//!
//! A group is evaluated at its *slots*, the times that its interval gives. After downtime it has
//! many due: `pace` hands them out as fast as senders catch up, which `backlog` watches.

mod backlog;
mod pace;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use self::pace::{Pace, Progress, SHORTEST_POLL, Turn};
use super::database::Conflicts;
use super::evaluate::{Evaluation, Evaluator, Round, RuleState};
use super::group::Identity;
use super::notify::{Notice, Notifier};
use super::state::{GroupId, Saved, StateFolder};
use super::status::{GroupStatus, History};
use super::template::link;
use crate::model::{Labels, Millis};

/// While no alert changes. After a crash the slots since are evaluated again, to the same effect.
const SAVE_INTERVAL: Duration = Duration::from_secs(60);
/// A firing alert outlives three sendings that fail, as in Prometheus.
const SENDINGS_OF_VALIDITY: i64 = 4;

/// What a group shows to other threads.
pub struct Board {
    pub status: ArcSwap<GroupStatus>,
    progress: Mutex<Progress>,
}

/// What all groups of one configuration share.
pub struct Surroundings {
    pub notifier: Arc<Notifier>,
    pub folder: StateFolder,
    pub resend_delay: Millis,
    /// The metrics that rules write.
    pub recorded: HashSet<String>,
}

/// What a group takes across a reload or a restart.
pub struct Legacy {
    pub group: GroupId,
    pub rules: Vec<(Identity, RuleState)>,
    pub orphans: Vec<Labels>,
    /// The time of the samples that its next round would have written.
    pub next_write: Millis,
    pace: Pace,
    history: History,
    /// Whether its rules' live series are still to be found, as they are not kept on disk.
    has_forgotten_series: bool,
}

impl Legacy {
    pub fn restored(saved: Saved, now: Millis) -> Self {
        let rules = saved.rules.into_iter().map(|(identity, alerts)| {
            (identity, RuleState { alerts: alerts.into_iter().collect(), ..RuleState::default() })
        });
        Self {
            group: saved.group,
            rules: rules.collect(),
            orphans: Vec::new(),
            next_write: saved.last_slot,
            pace: Pace::resuming(saved.last_slot, now),
            history: History::default(),
            has_forgotten_series: true,
        }
    }
}

pub struct Runner {
    evaluator: Evaluator,
    pace: Pace,
    history: History,
    has_forgotten_series: bool,
    /// `None` while the state on disk lacks a change.
    saved: Option<Instant>,
    board: Arc<Board>,
    surroundings: Arc<Surroundings>,
}

impl Runner {
    pub fn new(
        mut evaluator: Evaluator,
        legacy: Option<Legacy>,
        surroundings: Arc<Surroundings>,
    ) -> Self {
        let (pace, history, has_forgotten_series) = match legacy {
            None => (Pace::starting(Millis::now()), History::default(), false),
            Some(legacy) => {
                evaluator.orphans = legacy.orphans;
                evaluator.inherit(legacy.rules);
                (legacy.pace, legacy.history, legacy.has_forgotten_series)
            }
        };
        let status =
            GroupStatus::of(&evaluator, history.clone(), pace.is_behind(), pace.last_slot());
        let progress = Mutex::new(pace.progress(&evaluator.group));
        let board = Arc::new(Board { status: ArcSwap::from_pointee(status), progress });
        Self { evaluator, pace, history, has_forgotten_series, saved: None, board, surroundings }
    }

    pub fn board(&self) -> &Arc<Board> {
        &self.board
    }

    /// Runs until its database is cancelled and its thread unparked. It may read the series of the
    /// groups `upstream`, and so does not overtake one that is catching up.
    pub fn run(mut self, upstream: &[Arc<Board>]) -> Legacy {
        while !self.evaluator.database.is_cancelled() {
            let pause = self.step(upstream);
            // A query may have used the signal to wake up.
            if !self.evaluator.database.is_cancelled() {
                std::thread::park_timeout(pause);
            }
        }
        self.save();
        let Evaluator { group, states, orphans, .. } = self.evaluator;
        Legacy {
            group: GroupId::from(&*group),
            rules: group.rules.iter().map(|rule| rule.identity()).zip(states).collect(),
            orphans,
            next_write: group.slot_after(self.pace.last_slot()) - group.query_offset,
            pace: self.pace,
            history: self.history,
            has_forgotten_series: self.has_forgotten_series,
        }
    }

    /// Does what is left to do after a restart.
    fn recover(&mut self) {
        if self.has_forgotten_series {
            // After a long stop, the Alertmanagers have let them expire.
            self.notify(Millis::now());
            self.evaluator.recall(self.pace.last_slot(), |_| true);
            self.has_forgotten_series = self.evaluator.database.is_cancelled();
        }
        self.pace.survey(&self.evaluator, &self.surroundings.recorded);
    }

    /// Does what is due, and says how long to pause.
    fn step(&mut self, upstream: &[Arc<Board>]) -> Duration {
        if !self.evaluator.database.takes_writes() {
            // The samples go to another server, whose rules are the ones that count.
            self.pace = Pace::resuming(self.pace.last_slot(), Millis::now());
            return SHORTEST_POLL;
        }
        self.recover();
        let (group, now) = (self.evaluator.group.clone(), Millis::now());
        let until_next = self.pace.next_slot(&group, now) - now;
        if until_next > Millis::ZERO {
            return Duration::from_millis(until_next.0.unsigned_abs());
        }
        let was_behind = self.pace.is_behind();
        let upstream = upstream.iter().map(|board| *board.progress.lock());
        let upstream = upstream.fold(Progress::CURRENT, Progress::and);
        let Some(turn) = self.pace.turn(&self.evaluator, upstream, now) else {
            if !was_behind {
                self.publish();
            }
            // Alerts stay as they were while nothing is known of them.
            self.notify(now);
            return SHORTEST_POLL;
        };
        self.evaluate(turn, now);
        Duration::ZERO
    }

    fn evaluate(&mut self, turn: Turn, now: Millis) {
        let conflicts = if self.pace.is_behind() { Conflicts::Ignore } else { Conflicts::Refuse };
        let round = match turn {
            Turn::Whole(slot) => Round { conflicts, ..Round::at(slot) },
            Turn::Recording(slots) => {
                Round { slots, includes: &|rule| rule.alerting.is_none(), conflicts }
            }
        };
        let timer = Instant::now();
        let tally = self.evaluator.evaluate(round);
        if self.evaluator.database.is_cancelled() {
            return;
        }
        self.pace.finish(turn, &self.evaluator.group, now, Millis::now());
        let evaluation = Evaluation { started: now, took: timer.elapsed(), error: None };
        self.history.note(evaluation, tally, round.slots.count as u64, self.pace.take_missed());

        // No one hears of a change that a crash could undo.
        let changes = self.evaluator.states.iter_mut().map(|state| state.alerts.take_change());
        let has_changed = changes.fold(false, |any, own| any | own);
        if has_changed || self.saved.is_none_or(|at| at.elapsed() >= SAVE_INTERVAL) {
            self.save();
        }
        self.publish();
        self.notify(if self.pace.is_behind() { Millis::now() } else { round.slots.start });
    }

    fn publish(&self) {
        let status = GroupStatus::of(
            &self.evaluator,
            self.history.clone(),
            self.pace.is_behind(),
            self.pace.last_slot(),
        );
        self.board.status.store(Arc::new(status));
        *self.board.progress.lock() = self.pace.progress(&self.evaluator.group);
    }

    fn notify(&mut self, now: Millis) {
        let Evaluator { group, states, origin, .. } = &mut self.evaluator;
        let resend_delay = self.surroundings.resend_delay;
        let valid_until = now + resend_delay.max(group.interval) * SENDINGS_OF_VALIDITY;
        let notices = group.rules.iter().zip(states).flat_map(|(rule, state)| {
            let url = || origin.external_url.clone() + &link(&rule.query, true);
            state.alerts.due(now, resend_delay).map(move |it| Notice::new(it, valid_until, url()))
        });
        self.surroundings.notifier.send(notices.collect());
    }

    fn save(&mut self) {
        let Evaluator { group, states, .. } = &self.evaluator;
        // Rules of one identity are told apart by their order, so those with no alerts count too.
        let rules = group.rules.iter().zip(states).filter(|(rule, _)| rule.alerting.is_some());
        let rules = rules.map(|(rule, it)| (rule.identity(), it.alerts.all().cloned().collect()));
        let (last_slot, rules) = (self.pace.last_slot(), rules.collect());
        let outcome =
            self.surroundings.folder.save(&Saved { group: (&**group).into(), last_slot, rules });
        if let Err(error) = &outcome {
            let (file, group) = (&group.file, &group.name);
            tracing::error!(?file, ?group, %error, "cannot save the state of alerts");
        }
        self.saved = outcome.ok().map(|()| Instant::now());
    }
}
