//! Making one DAG of another.

use smallvec::{SmallVec, smallvec};

use super::{Aggregate, Dag, DistributionStatistic, Function, Intent, Node, NodeId};
use crate::model::{Matcher, Restriction};

impl Dag {
    /// The same query, for which only the series of `restriction` exist. All that a plan reads or
    /// remembers is named by its nodes, so grids and panels keep to it without knowing of it.
    pub fn restricted(self, restriction: &Restriction) -> Self {
        if restriction.is_none() {
            return self;
        }
        self.rewritten(|node| match node {
            Node::Scan { matchers } => Node::reading(restriction.narrow(&[matchers])),
            Node::Union { selectors } => Node::reading(restriction.narrow(&selectors)),
            Node::Enrich(mut enrich) => {
                enrich.within = restriction.narrow(&enrich.within);
                Node::Enrich(enrich)
            }
            other => other,
        })
    }
}

impl Node {
    fn reading(selectors: Vec<Vec<Matcher>>) -> Self {
        match <[_; 1]>::try_from(selectors) {
            Ok([matchers]) => Self::Scan { matchers },
            Err(selectors) => Self::Union { selectors },
        }
    }

    /// With each of its [`inputs`](Self::inputs) replaced.
    pub fn with_inputs(mut self, mut new: impl FnMut(NodeId) -> NodeId) -> Self {
        use Intent::*;
        let inputs: SmallVec<[&mut NodeId; 4]> = match &mut self {
            Self::Number(_) | Self::Text(_) | Self::Time => smallvec![],
            Self::Scan { .. } | Self::Union { .. } => smallvec![],
            Self::Resample { input, .. }
            | Self::Slice { input, .. }
            | Self::Relabel { input, .. }
            | Self::Sort { input, .. }
            | Self::Absent { input, .. }
            | Self::ToScalar(input)
            | Self::ToRow(input) => smallvec![input],
            Self::Enrich(enrich) => smallvec![&mut enrich.input],
            Self::Binary { left, right, .. } | Self::Set { left, right, .. } => {
                smallvec![left, right]
            }
            Self::Join(join) => smallvec![&mut join.left, &mut join.right],
            Self::Aggregate(Aggregate { input, intent, .. }) => match intent {
                Quantile(id) | Predict(id) | FrequentValues(id) | TopK(id)
                | ApproximateTopK(id) | BottomK(id) | Limit(id) | LimitRatio(id) => {
                    smallvec![input, id]
                }
                Smooth { level, trend } => smallvec![input, level, trend],
                _ => smallvec![input],
            },
            Self::Map { input, function } => match function {
                Function::Round(multiple) => smallvec![input, multiple],
                Function::Clamp { min, max } => smallvec![input, min, max],
                _ => smallvec![input],
            },
            Self::Distribution { input, statistic } => match statistic {
                DistributionStatistic::Quantile(quantile) => smallvec![input, quantile],
                DistributionStatistic::Fraction { lower, upper } => smallvec![input, lower, upper],
                DistributionStatistic::Quantiles { quantiles, .. } => {
                    std::iter::once(input).chain(quantiles).collect()
                }
            },
        };
        inputs.into_iter().for_each(|input| *input = new(*input));
        self
    }
}
