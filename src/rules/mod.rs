//! Recording and alerting rules. Imports `engine` and below.
//!
//! `config` and `file` read groups of rules. An `Evaluator` runs one group against a `Database`,
//! which is the engine as that group may see it. Three things drive evaluators: the [`Ruler`], by
//! the clock; a backfill, over history; and a unit test, over the samples of its file.

mod alert;
mod backfill;
mod config;
mod database;
mod evaluate;
mod file;
mod group;
mod metrics;
mod notify;
mod results;
mod ruler;
mod schedule;
mod state;
mod status;
mod template;
pub mod unit_test;
mod upstream;

pub use alert::{Alert, AlertState};
pub use backfill::BackfillError;
pub use config::{RuleFiles, RulesConfig, RulesSection};
pub use database::{Point, Series, restriction_of};
pub use evaluate::{Evaluation, Tally};
pub use file::{Faults, Reading, Span, matching};
pub use group::{Alerting, Group, Rule, Texts};
pub use notify::AlertingSection;
pub use ruler::{Ruler, RulerOptions};
pub use status::{GroupStatus, History, RuleStatus};
pub use template::Origin;
