//! The general form of an aggregation: what it has in common with the same query under other
//! values of a dashboard's variables.
//!
//! A matcher is *movable* if filtering the aggregation's input by it gives the same rows as
//! filtering its selector. `sum by (pod) (rate(m{namespace="a"}[5m]))` is then the cells of
//! `sum by (namespace, pod) (rate(m[5m]))` that have `namespace="a"`, added up by `pod`.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::ir::{
    Aggregate, Cardinality, Dag, DistributionStatistic, Intent, Key, Node, NodeId, Reduction,
    SetOp, Type, Window, metric_of,
};
use crate::model::{BUCKET_LABEL, METADATA, METRIC_NAME, Matcher, Millis};

/// A shared node is copied for each reader, so this also bounds the work on a hostile query.
const MOST_NODES: usize = 96;

/// An aggregation, or a statistic of the histograms that one gives.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Form {
    pub(super) skeleton: Skeleton,
    /// The movable matchers, sorted.
    filters: Vec<Filter>,
    grouping: Reduction,
}

/// All that a grid and the queries that it serves must have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Skeleton {
    /// A tree, inputs first, without movable matchers and without the aggregation's grouping.
    nodes: Vec<Node>,
    aggregation: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Filter {
    /// The selector's place in the skeleton.
    scan: usize,
    matcher: Matcher,
}

/// Why a subexpression has no general form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoForm {
    #[error("it is no aggregation that gives one value for each group")]
    NoAggregation,
    #[error("one of its selectors does not name one metric")]
    NoMetric,
    #[error("it uses @, limitk, info or a sort, whose values depend on the whole request")]
    Unrepeatable,
    #[error("it has over {MOST_NODES} parts")]
    TooLarge,
}

impl Form {
    pub fn of(dag: &Dag, top: NodeId) -> Result<Self, NoForm> {
        let aggregation = match dag[top] {
            // The cells of several quantiles would differ in a label that no grouping names.
            Node::Distribution { statistic: DistributionStatistic::Quantiles { .. }, .. } => top,
            Node::Distribution { input, .. } => input,
            _ => top,
        };
        let Node::Aggregate(Aggregate { reduction, intent, .. }) = &dag[aggregation] else {
            return Err(NoForm::NoAggregation);
        };
        if matches!(reduction, Reduction::PerSeries(_)) || !gives_one_value(intent) {
            return Err(NoForm::NoAggregation);
        }
        let mut copier = Copier { dag, top, nodes: Vec::new(), filters: Vec::new(), visits: 0 };
        let root = copier.copy(top, aggregation == top, &|name| !METADATA.contains(&name))?;
        let Copier { mut nodes, mut filters, .. } = copier;
        let aggregation = if aggregation == top { root } else { nodes[root.index()].inputs()[0] };
        if let Node::Aggregate(own) = &mut nodes[aggregation.index()] {
            own.reduction = Reduction::By(Vec::new());
        }
        if nodes.iter().all(|node| node.selectors().is_none()) {
            return Err(NoForm::NoMetric);
        }
        filters.sort();
        filters.dedup();
        let skeleton = Skeleton { nodes, aggregation: aggregation.index() };
        Ok(Self { skeleton, filters, grouping: reduction.clone() })
    }

    /// The form to record. The label of a matcher that lists values, as a variable's does, joins
    /// the grouping. Any other matcher, such as `image!=""`, stays and so costs no label.
    pub(super) fn generalised(&self) -> Self {
        let is_lifted = |Filter { matcher, .. }: &&Filter| {
            let name = matcher.name();
            is_list(matcher) && (self.merges() || self.pins(name) || self.groups_by(name))
        };
        let (lifted, kept): (Vec<_>, Vec<_>) = self.filters.iter().partition(is_lifted);
        let mut grouping = self.grouping.clone();
        for name in lifted.iter().map(|filter| filter.matcher.name()) {
            match &mut grouping {
                Reduction::By(names) => {
                    names.push(name.into());
                    names.sort_unstable();
                    names.dedup();
                }
                Reduction::Without(names) => names.retain(|own| own != name),
                Reduction::PerSeries(_) => {}
            }
        }
        let mut general = Self { skeleton: self.skeleton.clone(), filters: Vec::new(), grouping };
        // A label that the cells have anyway can be filtered when they are read.
        let kept = kept.into_iter().filter(|own| !general.groups_by(own.matcher.name()));
        general.filters = kept.cloned().collect();
        general
    }

    /// The matchers that pick the query's cells, if a grid of this form can answer it. Both have
    /// the same skeleton.
    pub(super) fn serves(&self, query: &Self) -> Option<Vec<Matcher>> {
        let picks = query.filters.iter().filter(|filter| !self.filters.contains(filter));
        let picks = Vec::from_iter(picks.map(|filter| filter.matcher.clone()));
        let has_all = self.filters.iter().all(|filter| query.filters.contains(filter))
            && picks.iter().all(|matcher| self.groups_by(matcher.name()));
        // The labels that tell apart cells of one of the query's groups.
        let finer = match (&self.grouping, &query.grouping) {
            (Reduction::By(own), Reduction::By(asked)) => beyond(own, asked)?,
            (Reduction::Without(own), Reduction::Without(asked)) => beyond(asked, own)?,
            _ => return None,
        };
        let adds_up = query.merges() || finer.iter().all(|name| query.pins(name));
        (has_all && adds_up).then_some(picks)
    }

    /// The aggregation that makes the query's groups of a grid's cells.
    pub fn rollup(&self) -> (Reduction, Intent) {
        // Without a way to merge there is one cell to a group, which is its own maximum.
        (self.grouping.clone(), self.merging().unwrap_or(Intent::Max))
    }

    /// How many matchers that look like variables a grid of this form has no label for.
    pub fn fixed_lists(&self) -> usize {
        let Self { skeleton, filters, .. } = self.generalised();
        let unmovable = skeleton.nodes.iter().filter_map(Node::selectors).flatten().flatten();
        unmovable.chain(filters.iter().map(|own| &own.matcher)).filter(|own| is_list(own)).count()
    }

    /// The labels of which the query asks for one value.
    pub(super) fn pinned(&self) -> Vec<String> {
        let names = self.filters.iter().map(|filter| filter.matcher.name());
        names.filter(|name| self.pins(name)).map(Into::into).collect()
    }

    /// The labels that it names to group by.
    pub(super) fn labels(&self) -> &[String] {
        if let Reduction::By(names) = &self.grouping { names } else { &[] }
    }

    /// The widths of its range selectors.
    pub(super) fn windows(&self) -> Vec<Millis> {
        self.skeleton.nodes.iter().filter_map(|node| Some(range_of(node)?.width)).collect()
    }

    /// The same, with `new` for the range `old`.
    pub(super) fn with_window(&self, old: Millis, new: Millis) -> Self {
        let mut form = self.clone();
        for node in &mut form.skeleton.nodes {
            if range_of(node).is_some_and(|window| window.width == old)
                && let Node::Aggregate(Aggregate { reduction: Reduction::PerSeries(own), .. }) =
                    node
            {
                own.width = new;
            }
        }
        form
    }

    /// The query that it stands for. Only a form from a damaged file has none.
    pub(super) fn dag(&self) -> Option<Dag> {
        let (mut dag, mut ids) = (Dag::default(), Vec::new());
        for (place, node) in self.skeleton.nodes.iter().enumerate() {
            node.inputs().iter().all(|input| input.index() < place).then_some(())?;
            let mut node = node.clone().with_inputs(|input| ids[input.index()]);
            match &mut node {
                Node::Scan { matchers } => {
                    let own = self.filters.iter().filter(|filter| filter.scan == place);
                    matchers.extend(own.map(|filter| filter.matcher.clone()));
                }
                Node::Aggregate(own) if place == self.skeleton.aggregation => {
                    own.reduction = self.grouping.clone();
                }
                _ => {}
            }
            ids.push(dag.add(node));
        }
        dag.validate().is_ok().then_some(dag)
    }

    /// The aggregation that joins the values of cells, if there is one.
    fn merging(&self) -> Option<Intent> {
        let Some(Node::Aggregate(own)) = self.skeleton.nodes.last() else { return None };
        match own.intent {
            Intent::Sum | Intent::Count => Some(Intent::Sum),
            Intent::Min | Intent::Max | Intent::Present => Some(own.intent.clone()),
            _ => None,
        }
    }

    fn merges(&self) -> bool {
        self.merging().is_some()
    }

    fn pins(&self, name: &str) -> bool {
        self.filters.iter().any(|Filter { matcher, .. }| {
            matcher.name() == name && is_list(matcher) && matches!(matcher.literals(), Some([_]))
        })
    }

    fn groups_by(&self, name: &str) -> bool {
        keeps(&self.grouping, name)
    }
}

/// Copies a subexpression as a tree, and takes out its movable matchers.
struct Copier<'a> {
    dag: &'a Dag,
    top: NodeId,
    nodes: Vec<Node>,
    filters: Vec<Filter>,
    visits: usize,
}

impl Copier<'_> {
    /// `is_movable` says which labels of the node's rows reach the aggregation unchanged.
    fn copy(
        &mut self,
        id: NodeId,
        is_aggregation: bool,
        is_movable: &dyn Fn(&str) -> bool,
    ) -> Result<NodeId, NoForm> {
        let (dag, mut node) = (self.dag, self.dag[id].clone());
        self.visits += 1;
        if self.visits > MOST_NODES {
            return Err(NoForm::TooLarge);
        } else if !node.is_repeatable() {
            return Err(NoForm::Unrepeatable);
        } else if node.selectors().into_iter().flatten().any(|own| metric_of(own).is_none()) {
            return Err(NoForm::NoMetric);
        }
        let mut inputs = SmallVec::<[NodeId; 4]>::new();
        for (position, input) in node.inputs().into_iter().enumerate() {
            let passes = |name: &str| {
                is_movable(name)
                    && (is_aggregation && position == 0 || passes(dag, &node, position, name))
            };
            let reads_aggregation = id == self.top && !is_aggregation && position == 0;
            inputs.push(self.copy(input, reads_aggregation, &passes)?);
        }
        if let Node::Scan { matchers } = &mut node {
            matchers.retain(|matcher| !matcher.is_always_true());
            matchers.sort();
            let (scan, movable) =
                (self.nodes.len(), matchers.extract_if(.., |own| is_movable(own.name())));
            self.filters.extend(movable.map(|matcher| Filter { scan, matcher }));
        }
        inputs.reverse();
        self.nodes.push(node.with_inputs(|old| inputs.pop().unwrap_or(old)));
        Ok(NodeId(self.nodes.len() as u32 - 1))
    }
}

/// Whether filtering the node's input at `position` by the label `name` does no more than
/// filtering the node's result would.
fn passes(dag: &Dag, node: &Node, position: usize, name: &str) -> bool {
    let is_in = |key: &Key| match key {
        Key::On(names) => names.iter().any(|own| own == name),
        Key::Ignoring(names) => names.iter().all(|own| own != name),
    };
    match node {
        Node::Resample { .. } => true,
        Node::Map { .. } | Node::Binary { .. } => {
            dag.type_of(node.inputs()[position]) == Type::Rows
        }
        Node::Relabel { target, .. } => target != name,
        Node::Aggregate(Aggregate { reduction, intent, .. }) => {
            let adds_a_label = matches!(intent, Intent::CountValues(_) | Intent::FrequentValues(_));
            position == 0 && !adds_a_label && keeps(reduction, name)
        }
        Node::Distribution { statistic, .. } => {
            let is_set = matches!(statistic, DistributionStatistic::Quantiles { label, .. } if label == name);
            position == 0 && name != BUCKET_LABEL && !is_set
        }
        Node::Join(join) if join.fill_left.or(join.fill_right).is_some() => false,
        Node::Join(join) => {
            let (many, copied) = match &join.cardinality {
                Cardinality::OneToOne => return is_in(&join.key),
                Cardinality::ManyToOne(copied) => (0, copied),
                Cardinality::OneToMany(copied) => (1, copied),
            };
            let is_copied = copied.iter().any(|own| own == name);
            if position == many { !is_copied } else { is_copied || is_in(&join.key) }
        }
        Node::Set { op: SetOp::And, key, .. } => position == 0 || is_in(key),
        Node::Set { op: SetOp::Unless, .. } => position == 0,
        Node::Set { op: SetOp::Or, .. }
        | Node::Number(_)
        | Node::Text(_)
        | Node::Time
        | Node::Scan { .. }
        | Node::Union { .. }
        | Node::Slice { .. }
        | Node::Enrich(_)
        | Node::Sort { .. }
        | Node::Absent { .. }
        | Node::ToScalar(_)
        | Node::ToRow(_) => false,
    }
}

fn keeps(reduction: &Reduction, name: &str) -> bool {
    match reduction {
        Reduction::PerSeries(_) => true,
        Reduction::By(names) => names.iter().any(|own| own == name),
        Reduction::Without(names) => name != METRIC_NAME && names.iter().all(|own| own != name),
    }
}

fn gives_one_value(intent: &Intent) -> bool {
    use Intent::*;
    matches!(
        intent,
        Sum | Count | Min | Max | Mean | Stddev | Variance | Quantile(_) | Present | Entropy | L2
    )
}

fn is_list(matcher: &Matcher) -> bool {
    !matcher.is_negated() && matcher.literals().is_some()
}

/// The names that `more` has beyond `fewer`, if it has all of those.
fn beyond<'a>(more: &'a [String], fewer: &[String]) -> Option<Vec<&'a String>> {
    let has_all = fewer.iter().all(|name| more.contains(name));
    has_all.then(|| more.iter().filter(|name| !fewer.contains(name)).collect())
}

/// The window of a range selector or a subquery. That of an instant selector is the lookback.
fn range_of(node: &Node) -> Option<&Window> {
    use Intent::{Latest, LatestStartTime, LatestTime};
    let Node::Aggregate(Aggregate { intent, .. }) = node else { return None };
    node.window().filter(|_| !matches!(intent, Latest | LatestTime | LatestStartTime))
}
