//! Groups that are evaluated as in a server, but by a given clock and in a temporary folder.

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use crate::engine::{Engine, EngineOptions};
use crate::model::{Cancel, Features, Millis, Steps};
use crate::rules::alert::{Alert, AlertState};
use crate::rules::database::{Conflicts, Database, Series};
use crate::rules::evaluate::{Evaluator, Round};
use crate::rules::group::Group;
use crate::rules::template::Origin;
use crate::store::{DiskProxy, DiskStep};

pub struct Simulation {
    evaluators: Vec<Evaluator>,
    database: Database,
    /// Declared last, so that it outlives the engine.
    _folder: TempDir,
}

impl Simulation {
    /// `interval` is the step of subqueries that name none.
    pub fn new(
        groups: &[Arc<Group>],
        origin: Origin,
        interval: Millis,
        features: Features,
    ) -> Result<Self> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let mut options = EngineOptions { offline: true, ..EngineOptions::at(folder.path()) };
        options.query.features = features;
        options.ingest.settings.ha.replica_labels.clear();
        options.store.furthest_ahead = Millis::MAX;
        options.store.disk = Some(Arc::new(WithoutSyncs));
        let database = Database::new(Arc::new(Engine::open(options)?), interval, Cancel::default());
        let origin = Arc::new(origin);
        let evaluator =
            |group: &Arc<Group>| Evaluator::new(group.clone(), &database, origin.clone());
        Ok(Self { evaluators: groups.iter().map(evaluator).collect(), database, _folder: folder })
    }

    /// Writes `input`, and evaluates each group in turn. A rule that fails is an error.
    pub fn advance(&mut self, input: &[Series], time: Millis) -> Result<()> {
        self.database.write(input, Conflicts::Refuse)?;
        for evaluator in &mut self.evaluators {
            evaluator.evaluate(Round::at(time));
            for (rule, state) in evaluator.group.rules.iter().zip(&evaluator.states) {
                if let Some(error) = state.last.as_ref().and_then(|last| last.error.as_ref()) {
                    bail!("the rule {:?} has failed: {error}", rule.name);
                }
            }
        }
        Ok(())
    }

    /// The firing alerts of all rules with this name.
    pub fn firing(&self, name: &str) -> impl Iterator<Item = &Alert> {
        let rules = self.evaluators.iter().flat_map(|it| it.group.rules.iter().zip(&it.states));
        let named = rules.filter(move |(rule, _)| rule.name == name);
        let alerts = named.flat_map(|(_, state)| state.alerts.active());
        alerts.filter(|alert| alert.state() == AlertState::Firing)
    }

    pub fn query(&self, text: &str, steps: Steps) -> Result<Vec<Series>> {
        self.database.query(text, steps).map_err(anyhow::Error::msg)
    }
}

/// A test makes thousands of commits to a folder that nobody opens again.
#[derive(Debug)]
struct WithoutSyncs;

impl DiskProxy for WithoutSyncs {
    fn step(
        &self,
        step: DiskStep<'_>,
        perform: &mut dyn FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        match step {
            DiskStep::Sync(_) | DiskStep::SyncFolder(_) => Ok(()),
            _ => perform(),
        }
    }
}
