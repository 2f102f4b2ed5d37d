//! Running a plan. Imports `plan` and below.
//!
//! The [`Evaluator`] turns each node into [`Rows`]: labels, resolved at once as integer columns,
//! and a recipe that computes any one row when it is read. Windows, functions and joins only add
//! to the recipe. An aggregation, or the reply, then pulls rows through it on every core, so that
//! memory follows the output and each series stays in cache from decoding to the last operator.

mod cache;
mod combine;
mod distribution;
mod error;
mod evaluator;
mod group;
mod labels;
mod notes;
pub mod panes;
mod parallel;
mod pointwise;
mod relabel;
mod remarks;
mod rows;
mod scope;
mod sort;
mod steps;
pub mod summary;
mod table;
mod window;

pub use cache::{CachedNode, ResultCache};
pub use error::ExecError;
pub use evaluator::Evaluator;
pub use labels::{Groups, LabelTable};
pub use notes::{Level, Note, Notes, Place};
pub use rows::{Derived, Fold, Frame, Packed, Reader, Row, Rows, Source};
pub use scope::{Meter, Pace, Scalar, Scope};
pub use summary::record;
pub use table::Table;
pub use window::{Carried, SeriesReader, SeriesSet};

use crate::grid::Grids;
use crate::ir::{Node, Type};
use crate::model::{Budget, Cancel, Features, Millis};
use crate::plan::Plan;
use crate::store::Store;

type Result<T, E = ExecError> = std::result::Result<T, E>;

/// What a plan runs against.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub store: &'a Store,
    pub grids: &'a Grids,
    pub budget: &'a Budget,
    pub cancel: &'a Cancel,
    pub features: Features,
    /// Whether this is a range query, which always gives a matrix.
    pub is_range: bool,
    /// What the query has kept of its long windows since it last ran.
    pub carried: Option<&'a Carried>,
    /// There if windows are to read retention's panes too.
    pub panes: Option<&'a std::sync::Arc<panes::PaneRun>>,
    /// With the nodes whose results it holds.
    pub cache: Option<(&'a ResultCache, &'a [CachedNode])>,
}

impl<'a> Environment<'a> {
    /// For an instant query, with no features.
    pub fn new(
        store: &'a Store,
        grids: &'a Grids,
        budget: &'a Budget,
        cancel: &'a Cancel,
        carried: Option<&'a Carried>,
    ) -> Self {
        Self {
            store,
            grids,
            budget,
            cancel,
            features: Features::default(),
            is_range: false,
            carried,
            panes: None,
            cache: None,
        }
    }
}

pub struct Outcome {
    pub value: Value,
    pub warnings: Vec<String>,
    pub infos: Vec<String>,
    pub samples_read: u64,
    pub summaries: summary::Report,
}

pub enum Value {
    Scalar(Millis, f64),
    Text(Millis, String),
    Vector(Table),
    Matrix(Table),
}

pub fn run(plan: &Plan, environment: Environment<'_>) -> Result<Outcome> {
    let evaluator = Evaluator::new(plan, environment);
    let scope = Scope::new(plan, &environment);
    let value = reply(&evaluator, &scope)?;
    Ok(Outcome {
        value,
        warnings: scope.notes().render(Level::Warning, &plan.dag),
        infos: scope.notes().render(Level::Info, &plan.dag),
        samples_read: scope.samples_read(),
        summaries: evaluator.summaries.report(plan, &scope),
    })
}

fn reply(evaluator: &Evaluator<'_>, scope: &Scope) -> Result<Value> {
    let dag = &evaluator.plan.dag;
    let (root, time) = (dag.root(), scope.steps.start);
    let is_range = evaluator.environment.is_range;
    let rows = match (&dag[root], dag.type_of(root)) {
        (Node::Text(text), _) => return Ok(Value::Text(time, text.clone())),
        (Node::Slice { input, window }, _) => {
            return window::slice(evaluator, *input, window, scope).map(Value::Matrix);
        }
        (_, Type::Scalar) => match evaluator.scalar(root, scope)? {
            scalar if is_range || scalar.is_empty() => Rows::of_scalar(scalar),
            scalar => return Ok(Value::Scalar(time, scalar[0])),
        },
        _ => evaluator.rows(root, scope)?,
    };
    let frame = rows.with_final_labels(scope)?.materialise(scope)?;
    let keeps_order = !is_range && dag.iter().any(|(_, node)| node.gives_order());
    let table = Table::new(frame, keeps_order);
    Ok(if is_range { Value::Matrix(table) } else { Value::Vector(table) })
}
