//! Starts, reloads and stops the groups, and shows how they are doing.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::config::RulesConfig;
use super::database::{Conflicts, Database};
use super::evaluate::Evaluator;
use super::group::{Group, Rule};
use super::notify::Notifier;
use super::results;
use super::schedule::{Board, Legacy, Runner, Surroundings};
use super::state::{GroupId, StateFolder};
use super::status::GroupStatus;
use super::template::Origin;
use crate::engine::{Engine, STACK_BYTES};
use crate::model::{Cancel, Millis};
use crate::store::abort_on_panic;

/// What is fixed for as long as a server runs.
#[derive(Clone, Debug)]
pub struct RulerOptions {
    /// Where people reach the server, with no slash at its end.
    pub external_url: String,
    /// The least time between two sendings of one alert.
    pub resend_delay: Millis,
}

impl Default for RulerOptions {
    fn default() -> Self {
        Self { external_url: String::new(), resend_delay: Millis::minutes(1) }
    }
}

/// Clones share one ruler. Until it is started, it has no groups.
#[derive(Clone, Default)]
pub struct Ruler(Arc<Shared>);

#[derive(Default)]
struct Shared {
    boards: ArcSwap<Vec<Arc<Board>>>,
    notifier: Arc<Notifier>,
    running: Mutex<Option<Running>>,
}

struct Running {
    engine: Arc<Engine>,
    options: RulerOptions,
    database: Database,
    stop: Cancel,
    threads: Vec<JoinHandle<Legacy>>,
}

impl Ruler {
    /// Takes up the state in the engine's folder. It holds the engine until it is stopped.
    pub fn start(
        &self,
        engine: Arc<Engine>,
        options: RulerOptions,
        config: RulesConfig,
    ) -> io::Result<()> {
        let (saved, now) = (StateFolder::within(engine.store().folder()).load(), Millis::now());
        let legacies = saved.into_iter().map(|saved| Legacy::restored(saved, now)).collect();
        self.launch(&mut self.0.running.lock(), engine, options, config, legacies)
    }

    /// Rules keep their state if their group, name and labels stay the same.
    pub fn reload(&self, config: RulesConfig) -> io::Result<()> {
        let mut running = self.0.running.lock();
        let Some(mut old) = running.take() else { return Ok(()) };
        let legacies = old.halt();
        self.launch(&mut running, old.engine, old.options, config, legacies)
    }

    /// Saves each group's state, and gives queued alerts a moment to go out.
    pub fn stop(&self) {
        if let Some(mut running) = self.0.running.lock().take() {
            running.halt();
            self.0.notifier.stop();
        }
    }

    /// By file, then by name.
    pub fn groups(&self) -> Vec<Arc<GroupStatus>> {
        self.0.boards.load().iter().map(|board| board.status.load_full()).collect()
    }

    /// The URLs of those in use, and of those that relabelling has dropped.
    pub fn alertmanagers(&self) -> (Vec<String>, Vec<String>) {
        let notifier = self.notifier();
        (notifier.outboxes().iter().map(|outbox| outbox.url()).collect(), notifier.dropped())
    }

    pub(super) fn notifier(&self) -> &Notifier {
        &self.0.notifier
    }

    pub(super) fn database(&self) -> Option<Database> {
        self.0.running.lock().as_ref().map(|running| running.database.clone())
    }

    fn launch(
        &self,
        running: &mut Option<Running>,
        engine: Arc<Engine>,
        options: RulerOptions,
        config: RulesConfig,
        mut legacies: Vec<Legacy>,
    ) -> io::Result<()> {
        let RulesConfig { groups, evaluation_interval, external_labels, routing } = config;
        let stop = Cancel::default();
        let database = Database::new(engine.clone(), evaluation_interval, stop.clone());
        let rules = groups.iter().flat_map(|group| &group.rules);
        let surroundings = Arc::new(Surroundings {
            notifier: self.0.notifier.clone(),
            folder: StateFolder::within(engine.store().folder()),
            resend_delay: options.resend_delay,
            recorded: rules.flat_map(Rule::outputs).map(String::from).collect(),
        });
        let external_url = options.external_url.clone();
        let origin = Arc::new(Origin { external_labels: external_labels.clone(), external_url });
        let inherited = bequeath(&groups, &mut legacies);
        legacies.into_iter().for_each(|removed| end_series(removed, &groups, &database));
        let runners = Vec::from_iter(groups.iter().zip(inherited).map(|(group, legacy)| {
            let evaluator = Evaluator::new(group.clone(), &database, origin.clone());
            Runner::new(evaluator, legacy, surroundings.clone())
        }));
        surroundings.folder.keep_only(groups.iter().map(|group| GroupId::from(&**group)));

        let boards = Arc::new(Vec::from_iter(runners.iter().map(|runner| runner.board().clone())));
        self.0.boards.store(boards.clone());
        let running =
            running.insert(Running { engine, options, database, stop, threads: Vec::new() });
        self.0.notifier.route(routing, external_labels)?;
        for (runner, upstream) in runners.into_iter().zip(super::upstream::of_each(&groups)) {
            let upstream = Vec::from_iter(upstream.into_iter().map(|index| boards[index].clone()));
            let thread = std::thread::Builder::new().name("rules".into()).stack_size(STACK_BYTES);
            running.threads.push(thread.spawn(move || abort_on_panic(|| runner.run(&upstream)))?);
        }
        Ok(())
    }
}

impl Running {
    fn halt(&mut self) -> Vec<Legacy> {
        self.stop.cancel();
        self.threads.iter().for_each(|thread| thread.thread().unpark());
        self.threads.drain(..).filter_map(|thread| thread.join().ok()).collect()
    }
}

/// Each group's own legacy, or else that of a group of its name whose file is gone or renamed.
fn bequeath(groups: &[Arc<Group>], legacies: &mut Vec<Legacy>) -> Vec<Option<Legacy>> {
    let mut inherited = Vec::from_iter(groups.iter().map(|_| None));
    for needs_same_file in [true, false] {
        for (group, heir) in groups.iter().zip(&mut inherited).filter(|(_, heir)| heir.is_none()) {
            let found = legacies.iter().position(|Legacy { group: old, .. }| {
                (&old.name, &old.tenant) == (&group.name, &group.tenant)
                    && (old.file == group.file || !needs_same_file)
            });
            *heir = found.map(|index| legacies.swap_remove(index));
        }
    }
    inherited
}

/// Marks the series of a removed group as stale, but for those of rules that have only moved.
fn end_series(removed: Legacy, groups: &[Arc<Group>], database: &Database) {
    let tenant = &removed.group.tenant;
    let rules =
        groups.iter().filter(|group| group.tenant == *tenant).flat_map(|group| &group.rules);
    let remaining = HashSet::<_>::from_iter(rules.map(Rule::identity));
    let ended = removed.rules.into_iter().filter(|(identity, _)| !remaining.contains(identity));
    let ended = ended.flat_map(|(_, state)| state.live).chain(removed.orphans);
    let time = removed.next_write.min(Millis::now());
    let markers = Vec::from_iter(ended.map(|labels| results::stale(labels, [time])));
    if let Err(error) = database.of(tenant.as_deref()).write(&markers, Conflicts::Ignore) {
        tracing::warn!(%error, "cannot mark the series of a removed group as stale");
    }
}
