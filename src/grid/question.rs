//! The subexpressions that grids can answer.

use super::kind::Measure;
use super::shape::{HORIZON, LabelSet, Wish};
use crate::ir::{
    Aggregate, Dag, DistributionStatistic, Edges, Intent, Node, NodeId, Reduction, Window,
    metric_of,
};
use crate::kernel::Change;
use crate::model::{BUCKET_LABEL, METADATA, METRIC_NAME, Matcher, Millis, SummaryKind};

/// Past this, a top reaches down to items that panes do not list.
const MOST_TOP_ITEMS: f64 = 100.0;

/// A statistic of one metric's samples in a window at each step.
#[derive(Clone, Debug)]
pub struct Question<'a> {
    pub metric: &'a str,
    /// The node that reads the samples.
    pub windowed: NodeId,
    pub statistic: Statistic,
    pub(super) matchers: &'a [Matcher],
    pub(super) window: Window,
    /// The labels of the answer's rows, unless it has one for each series.
    pub(super) grouping: Option<LabelSet>,
    /// The sorted labels whose values it counts or ranks within each of those rows, if any.
    pub items: Vec<String>,
    /// Labels that every series is known to have.
    universal: &'a [String],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    /// Of the latest values of a group's series.
    AcrossSeries(Fold),
    /// The greatest of all the samples of a group's series, or the least.
    WindowExtreme {
        is_greatest: bool,
    },
    SummedChange(Change),
    /// Of a group's summed histograms of increases. Classic ones are grouped by their bound too.
    BucketQuantile {
        quantile: f64,
        by_bound: bool,
    },
    /// Each series' latest sample.
    SeriesLatest,
    /// Of each series' samples.
    OverTime(Fold),
    SeriesChange(Change),
    /// How many of a group's items have a sample.
    DistinctItems,
    /// The `k` items of a group with the greatest summed change.
    HeavyItems {
        k: usize,
        change: Change,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fold {
    Sum,
    Count,
    Present,
    Mean,
    Min,
    Max,
    Stddev,
    Variance,
    Quantile(f64),
}

/// Why no grid can stand in for a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, thiserror::Error)]
pub enum NoSummary {
    #[error("it is no aggregate")]
    NoAggregate,
    #[error("no summary holds its statistic")]
    Statistic,
    #[error("it aggregates a computed value, not a selector or a rate")]
    Computed,
    #[error("it does not name one metric, or groups by the name")]
    NoMetric,
    #[error("its window is pinned with @, anchored or smoothed")]
    Window,
    #[error("its window is longer than the shares of buckets reach")]
    LongWindow,
    #[error("its quantile is no constant from 0 to 1")]
    Quantile,
    #[error("it leaves out some of a histogram's buckets")]
    SomeBuckets,
}

impl<'a> Question<'a> {
    pub fn of(dag: &'a Dag, node: NodeId) -> Result<Self, NoSummary> {
        match &dag[node] {
            Node::Aggregate(Aggregate { reduction: Reduction::PerSeries(_), intent, .. }) => {
                let statistic = match intent {
                    Intent::Latest => Statistic::SeriesLatest,
                    _ => match change_of(intent) {
                        Some(change) => Statistic::SeriesChange(change),
                        None => Statistic::OverTime(Fold::of(dag, intent)?),
                    },
                };
                Self::about(dag, node, statistic, None)
            }
            Node::Aggregate(aggregate) => Self::of_items(dag, aggregate)
                .map_or_else(|| Self::across_series(dag, aggregate), Ok),
            Node::Distribution { input, statistic: DistributionStatistic::Quantile(quantile) } => {
                Self::of(dag, *input)?.into_bucket_quantile(constant_quantile(dag, *quantile)?)
            }
            Node::Distribution { .. } => Err(NoSummary::Statistic),
            _ => Err(NoSummary::NoAggregate),
        }
    }

    fn across_series(dag: &'a Dag, aggregate: &Aggregate) -> Result<Self, NoSummary> {
        let Node::Aggregate(Aggregate { reduction: Reduction::PerSeries(_), intent, .. }) =
            &dag[aggregate.input]
        else {
            return Err(NoSummary::Computed);
        };
        let statistic = match (Fold::of(dag, &aggregate.intent)?, change_of(intent)) {
            (fold, _) if *intent == Intent::Latest => Statistic::AcrossSeries(fold),
            (Fold::Min, _) if *intent == Intent::Min => {
                Statistic::WindowExtreme { is_greatest: false }
            }
            (Fold::Max, _) if *intent == Intent::Max => {
                Statistic::WindowExtreme { is_greatest: true }
            }
            (Fold::Sum, Some(change)) => Statistic::SummedChange(change),
            _ => return Err(NoSummary::Statistic),
        };
        let grouping = match &aggregate.reduction {
            Reduction::By(names) if !names.iter().any(|name| name == METRIC_NAME) => {
                LabelSet::of(names)
            }
            Reduction::Without(names) => LabelSet::AllBut(names.clone()),
            _ => return Err(NoSummary::NoMetric),
        };
        Self::about(dag, aggregate.input, statistic, Some(grouping))
    }

    /// A count or the top of the groups of an inner aggregation, in a long window.
    fn of_items(dag: &'a Dag, outer: &Aggregate) -> Option<Self> {
        use Intent::{ApproximateTopK, Count, Last, Present, Sum, TopK};
        let aggregate = |id| if let Node::Aggregate(own) = &dag[id] { Some(own) } else { None };
        let groups = aggregate(outer.input)?;
        let series = aggregate(groups.input)?;
        let statistic = match (&outer.intent, &groups.intent, &series.intent) {
            (Count, Count | Present, Count | Present | Last) => Statistic::DistinctItems,
            (TopK(k) | ApproximateTopK(k), Sum, intent) => {
                let k = dag.constant(*k).filter(|k| (1.0..=MOST_TOP_ITEMS).contains(k))?;
                Statistic::HeavyItems { k: k as usize, change: change_of(intent)? }
            }
            _ => return None,
        };
        let (Reduction::By(kept), Reduction::By(names)) = (&outer.reduction, &groups.reduction)
        else {
            return None;
        };
        let (kept, mut items): (Vec<_>, Vec<_>) =
            names.iter().cloned().partition(|name| kept.contains(name));
        items.sort_unstable();
        let is_plain = !items.is_empty() && !names.iter().any(|name| METADATA.contains(&&**name));
        let question = Self::about(dag, groups.input, statistic, Some(LabelSet::of(&kept))).ok()?;
        (is_plain && question.window.width > HORIZON).then_some(Self { items, ..question })
    }

    fn about(
        dag: &'a Dag,
        windowed: NodeId,
        statistic: Statistic,
        grouping: Option<LabelSet>,
    ) -> Result<Self, NoSummary> {
        let node = &dag[windowed];
        let Node::Scan { matchers } = &dag[node.inputs()[0]] else {
            return Err(NoSummary::Computed);
        };
        let is_plain = |window: &&Window| window.at.is_none() && window.edges == Edges::Plain;
        let window = *node.window().filter(is_plain).ok_or(NoSummary::Window)?;
        let metric = metric_of(matchers).ok_or(NoSummary::NoMetric)?;
        let (items, universal) = (Vec::new(), &[]);
        Ok(Self { metric, windowed, statistic, matchers, window, grouping, items, universal })
    }

    fn into_bucket_quantile(self, quantile: f64) -> Result<Self, NoSummary> {
        let (Statistic::SummedChange(_), Some(grouping)) = (self.statistic, &self.grouping) else {
            return Err(NoSummary::Computed);
        };
        if self.filters().any(|matcher| matcher.name() == BUCKET_LABEL) {
            return Err(NoSummary::SomeBuckets);
        } else if self.window.width > HORIZON {
            return Err(NoSummary::LongWindow);
        }
        let by_bound = grouping.contains(BUCKET_LABEL);
        let grouping = Some(grouping.clone().without(BUCKET_LABEL));
        Ok(Self { statistic: Statistic::BucketQuantile { quantile, by_bound }, grouping, ..self })
    }

    /// The matchers that tell some of the metric's series from others.
    pub(super) fn filters(&self) -> impl Iterator<Item = &'a Matcher> + use<'a> {
        let universal = self.universal;
        let tells = move |matcher: &&Matcher| {
            let is_idle = matcher.is_always_true()
                || matcher.accepts_any_value() && universal.iter().any(|own| own == matcher.name());
            matcher.name() != METRIC_NAME && !is_idle
        };
        self.matchers.iter().filter(tells)
    }

    /// The same question, of a segment all of whose series have the labels `universal`.
    pub(super) fn among(&self, universal: &'a [String]) -> Self {
        Self { universal, ..self.clone() }
    }

    /// Whether its rows lose a label that cells of series with the labels `names` would keep.
    pub(super) fn drops_any_of(&self, names: &[String]) -> bool {
        let is_dropped = |name: &String| {
            METADATA.contains(&&**name)
                && self.grouping.as_ref().is_some_and(|grouping| grouping.contains(name))
        };
        !matches!(self.statistic, Statistic::AcrossSeries(_)) && names.iter().any(is_dropped)
    }

    pub fn width(&self) -> Millis {
        self.window.width
    }

    /// The sorted labels that it names to group by.
    pub fn grouped_by(&self) -> &[String] {
        if let Some(LabelSet::Only(names)) = &self.grouping { names } else { &[] }
    }

    /// Whether its accumulators give the exact answer.
    pub fn can_be_exact(&self) -> bool {
        !matches!(self.statistic, Statistic::SummedChange(_) | Statistic::BucketQuantile { .. })
    }

    /// Whether Prometheus remarks on it if the metric is not named like a counter.
    pub fn remarks_on_name(&self) -> bool {
        self.is_of_counters()
            && !matches!(self.statistic, Statistic::BucketQuantile { by_bound: false, .. })
    }

    /// Whether it takes the increase of counters.
    pub(super) fn is_of_counters(&self) -> bool {
        use Statistic::*;
        matches!(
            self.statistic,
            SummedChange(_) | BucketQuantile { .. } | SeriesChange(_) | HeavyItems { .. }
        )
    }

    /// The measures that can answer it, the usual one first.
    pub(super) fn measures(&self) -> impl Iterator<Item = Measure> {
        Measure::all().filter(|measure| measure.serves(self.statistic))
    }

    pub(super) fn measure(&self, suits: impl Fn(SummaryKind) -> bool) -> Option<Measure> {
        self.measures().find(|measure| suits(measure.kind()))
    }

    /// The grid that would answer it with this measure, in its coarse panes if they suit.
    pub(super) fn wish(&self, measure: Measure) -> Wish {
        let labels = match self.grouping.clone() {
            Some(grouping) => self.filters().fold(grouping, |set, filter| set.with(filter.name())),
            None => LabelSet::Only(Vec::new()),
        };
        Wish { labels, items: self.items.clone(), measure, is_fine: false }
    }
}

impl Fold {
    fn of(dag: &Dag, intent: &Intent) -> Result<Self, NoSummary> {
        Ok(match *intent {
            Intent::Sum => Self::Sum,
            Intent::Count => Self::Count,
            Intent::Present => Self::Present,
            Intent::Mean => Self::Mean,
            Intent::Min => Self::Min,
            Intent::Max => Self::Max,
            Intent::Stddev => Self::Stddev,
            Intent::Variance => Self::Variance,
            Intent::Quantile(quantile) => Self::Quantile(constant_quantile(dag, quantile)?),
            _ => return Err(NoSummary::Statistic),
        })
    }
}

fn change_of(intent: &Intent) -> Option<Change> {
    match intent {
        Intent::Rate => Some(Change::Rate),
        Intent::Increase => Some(Change::Increase),
        _ => None,
    }
}

fn constant_quantile(dag: &Dag, node: NodeId) -> Result<f64, NoSummary> {
    dag.constant(node).filter(|quantile| (0.0..=1.0).contains(quantile)).ok_or(NoSummary::Quantile)
}
