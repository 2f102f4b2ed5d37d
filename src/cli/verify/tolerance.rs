//! The leeway that a query's own form gives its answer.

use crate::ir::{Aggregate, Dag, Intent, Node, Reduction, SortKey, Type};
use crate::model::{Features, Millis};
use crate::promql;

/// How far two answers may differ. The default allows for rounding alone.
#[derive(Clone, Debug, Default)]
pub struct Tolerance {
    /// The promised error, as a share of the reference's value.
    pub relative: f64,
    pub absolute: f64,
    /// Whether a vector's values must come in the same order, as after `sort`.
    pub ordered: bool,
    /// Set if the outermost operator is `topk` or `bottomk`, whose last places may be swapped.
    pub ranking: Option<Ranking>,
}

#[derive(Clone, Debug, Default)]
pub struct Ranking {
    pub keeps_largest: bool,
    /// Those of its `by` or `without`.
    pub labels: Vec<String>,
    pub without: bool,
}

impl Tolerance {
    /// For `query` under a promised relative error, which is zero for an exact answer. A query
    /// that does not parse has no answer to make allowances for.
    pub fn of(query: &str, relative: f64) -> Self {
        let plain = Self { relative, ..Self::default() };
        let Some(dag) = lower(query) else { return plain };
        let mut root = &dag[dag.root()];
        let mut ordered = false;
        if let Node::Sort { input, by, .. } = root {
            ordered = *by == SortKey::Value;
            root = &dag[*input];
        }
        Self { ordered, ranking: Ranking::of(root), ..plain }
    }
}

impl Ranking {
    fn of(node: &Node) -> Option<Self> {
        let Node::Aggregate(Aggregate { reduction, intent, .. }) = node else { return None };
        let keeps_largest = match intent {
            Intent::TopK(_) | Intent::ApproximateTopK(_) => true,
            Intent::BottomK(_) => false,
            _ => return None,
        };
        let (Reduction::By(labels) | Reduction::Without(labels)) = reduction else { return None };
        let without = matches!(reduction, Reduction::Without(_));
        Some(Self { keeps_largest, labels: labels.clone(), without })
    }
}

/// Whether it gives a string or a window of samples, which a range query cannot.
pub(super) fn is_instant_only(query: &str) -> bool {
    lower(query).is_some_and(|dag| matches!(dag.type_of(dag.root()), Type::Text | Type::Slice))
}

fn lower(query: &str) -> Option<Dag> {
    let features = Features {
        experimental_functions: true,
        extended_range_selectors: true,
        fill_modifiers: true,
        ..Features::default()
    };
    let context = promql::Context { features, ..promql::Context::instant(Millis::ZERO) };
    Some(promql::lower(query, &context).ok()?.dag)
}
