//! The IR of each function and aggregation.

use std::collections::BTreeMap;

use super::{Builder, Operand, Value, label_set};
use crate::ir::{
    Aggregate, DistributionStatistic, Edges, Enrich, Function, Intent, LabelSource, Node, NodeId,
    Reduction, SortKey, UnaryOp, Window,
};
use crate::model::{Labels, METRIC_NAME, MatchOp, Matcher};
use crate::promql::error::{Fault, Result};
use crate::promql::functions::{self, Meaning};
use crate::promql::syntax::Text;

impl Builder<'_> {
    pub(super) fn call<'t>(
        &mut self,
        function: &functions::Function,
        grouping: &Option<Reduction>,
        arguments: &[Operand<'t>],
        offset: usize,
    ) -> Result<Value<'t>> {
        if let Meaning::Constant(value) = function.meaning {
            return Ok(Value::Number(value(self.context)));
        }
        let mut call = Call { builder: self, name: function.name, arguments, offset };
        let node = call.lower(&function.meaning, grouping)?;
        Ok(Value::Node(call.add(node)))
    }
}

/// One call, whose arguments have the number and the types that its signature asks for.
struct Call<'b, 'c, 't> {
    builder: &'b mut Builder<'c>,
    name: &'static str,
    arguments: &'b [Operand<'t>],
    offset: usize,
}

impl<'t> Call<'_, '_, 't> {
    fn lower(&mut self, meaning: &Meaning, grouping: &Option<Reduction>) -> Result<Node> {
        use Meaning::*;
        Ok(match *meaning {
            Across(_) | AcrossWith(_) | CountValues => self.across(meaning, grouping)?,
            OverTime(_) | OverTimeWith(_) | Predict | Smooth => self.over_time(meaning)?,
            Absent => Node::Absent { input: self.node(0), labels: self.absent_labels() },
            AbsentOverTime => {
                let present = self.over_time(&OverTime(Intent::Present))?;
                Node::Absent { input: self.add(present), labels: self.absent_labels() }
            }
            Map(_) | Calendar(_) | Round | Clamp | ClampMin | ClampMax | Histogram(_) => {
                self.map(meaning)
            }
            Timestamp => self.timestamp(Intent::LatestTime),
            StartTimestamp => self.timestamp(Intent::LatestStartTime),
            HistogramQuantile => {
                let statistic = DistributionStatistic::Quantile(self.node(0));
                Node::Distribution { input: self.node(1), statistic }
            }
            HistogramQuantiles => {
                let quantiles = (2..self.arguments.len()).map(|index| self.node(index)).collect();
                let statistic =
                    DistributionStatistic::Quantiles { label: self.label(1)?, quantiles };
                Node::Distribution { input: self.node(0), statistic }
            }
            HistogramFraction => {
                let statistic =
                    DistributionStatistic::Fraction { lower: self.node(0), upper: self.node(1) };
                Node::Distribution { input: self.node(2), statistic }
            }
            LabelReplace => {
                let [template, source, pattern] =
                    [2, 3, 4].map(|index| self.text(index).value.clone());
                self.relabel(LabelSource::Replace { source, pattern, template })?
            }
            LabelJoin => {
                let separator = self.text(2).value.clone();
                self.relabel(LabelSource::Concatenate { sources: self.labels_from(3)?, separator })?
            }
            Info => self.info()?,
            Sort { descending } => {
                Node::Sort { input: self.node(0), by: SortKey::Value, descending }
            }
            SortByLabel { descending } => Node::Sort {
                input: self.node(0),
                by: SortKey::Labels(self.labels_from(1)?),
                descending,
            },
            ToScalar => Node::ToScalar(self.node(0)),
            ToVector => Node::ToRow(self.node(0)),
            Time => Node::Time,
            OfScalars(op) => {
                Node::Binary { operation: op.into(), left: self.node(0), right: self.node(1) }
            }
            Constant(value) => Node::number(value(self.builder.context)),
        })
    }

    fn across(&mut self, meaning: &Meaning, grouping: &Option<Reduction>) -> Result<Node> {
        let intent = match meaning {
            Meaning::Across(intent) => intent.clone(),
            Meaning::AcrossWith(intent) => intent(self.node(0)),
            _ => Intent::CountValues(self.label(0)?),
        };
        let reduction = match grouping {
            Some(Reduction::By(names)) => Reduction::By(label_set(names)),
            Some(Reduction::Without(names)) => Reduction::Without(label_set(names)),
            _ => Reduction::By(Vec::new()),
        };
        let input = self.node(self.arguments.len() - 1);
        Ok(Node::Aggregate(Aggregate { input, reduction, intent }))
    }

    fn over_time(&mut self, meaning: &Meaning) -> Result<Node> {
        let (range, intent) = match meaning {
            Meaning::OverTime(intent) => (0, intent.clone()),
            Meaning::OverTimeWith(intent) => (1, intent(self.node(0))),
            Meaning::Predict => (0, Intent::Predict(self.node(1))),
            _ => (0, Intent::Smooth { level: self.node(1), trend: self.node(2) }),
        };
        if let Value::Range(_, window) = self.arguments[range].value
            && !intent.suits(&Reduction::PerSeries(window))
        {
            let (modifier, functions) = match window.edges {
                Edges::Anchored(_) => ("anchored", "changes, delta, increase, rate, resets"),
                _ => ("smoothed", "delta, increase, rate"),
            };
            return Err(Fault::execution(format!(
                "{modifier} modifier can only be used with: {functions} - not with {}",
                self.name
            )));
        }
        Ok(self.builder.per_series(&self.arguments[range], intent))
    }

    fn map(&mut self, meaning: &Meaning) -> Node {
        let input = if self.arguments.is_empty() {
            let time = self.add(Node::Time);
            self.add(Node::ToRow(time))
        } else {
            self.node(0)
        };
        let function = match *meaning {
            Meaning::Map(op) => Function::Unary(op),
            Meaning::Calendar(field) => Function::Unary(UnaryOp::Calendar(field)),
            Meaning::Histogram(field) => Function::Histogram(field),
            Meaning::Clamp => Function::Clamp { min: self.node(1), max: self.node(2) },
            Meaning::ClampMin => {
                Function::Clamp { min: self.node(1), max: self.number(f64::INFINITY) }
            }
            Meaning::ClampMax => {
                Function::Clamp { min: self.number(f64::NEG_INFINITY), max: self.node(1) }
            }
            _ if self.arguments.len() == 1 => Function::Round(self.number(1.0)),
            _ => Function::Round(self.node(1)),
        };
        Node::Map { input, function }
    }

    /// Only a selector's samples have times of their own.
    fn timestamp(&mut self, intent: Intent) -> Node {
        let argument = self.arguments[0];
        if let Value::Instant(selector, window) = argument.value {
            let value = Value::Instant(selector, Window { edges: Edges::Plain, ..window });
            return self.builder.per_series(&Operand { value, ..argument }, intent);
        }
        let function = match intent {
            Intent::LatestTime => Function::StepTime,
            // An empty interval, which keeps no value.
            _ => Function::Clamp { min: self.number(1.0), max: self.number(0.0) },
        };
        self.builder.map(&argument, function)
    }

    fn relabel(&mut self, value: LabelSource) -> Result<Node> {
        Ok(Node::Relabel { input: self.node(0), target: self.label(1)?, value })
    }

    fn info(&mut self) -> Result<Node> {
        let (mut names, data): (Vec<_>, _) =
            self.matchers(1).iter().cloned().partition(|matcher| matcher.name() == METRIC_NAME);
        if names.is_empty() {
            names.push(Matcher::equal(METRIC_NAME, "target_info"));
        } else if names.iter().all(Matcher::is_negated) {
            let any_info = Matcher::new(METRIC_NAME, MatchOp::Regex, ".+_info");
            names.insert(0, any_info.map_err(Fault::unplaced)?);
        }
        let lookback = Window::new(self.builder.context.lookback);
        let Window { offset, at, .. } = self.arguments[0].first_window.unwrap_or(lookback);
        let window = Window { offset, at, ..lookback };
        let (input, within) = (self.node(0), Vec::new());
        Ok(Node::Enrich(Box::new(Enrich { input, names, data, within, window })))
    }

    /// A label is known if its first equality matcher is also its last matcher.
    fn absent_labels(&self) -> Labels {
        let mut labels = BTreeMap::new();
        for matcher in self.matchers(0).iter().filter(|matcher| matcher.name() != METRIC_NAME) {
            if let Some(value) = labels.get_mut(matcher.name()) {
                *value = "";
            } else if matcher.op() == MatchOp::Equal {
                labels.insert(matcher.name(), matcher.value());
            }
        }
        Labels::from_sorted(labels)
    }

    /// None, unless that argument is a selector.
    fn matchers(&self, index: usize) -> &'t [Matcher] {
        match self.arguments.get(index).map(|argument| argument.value) {
            Some(Value::Instant(selector, _) | Value::Range(selector, _)) => &selector.matchers,
            _ => &[],
        }
    }

    fn text(&self, index: usize) -> &'t Text<'t> {
        match self.arguments[index].value {
            Value::Text(text) => text,
            _ => unreachable!("the type check lets only literals be strings"),
        }
    }

    fn label(&self, index: usize) -> Result<String> {
        match self.text(index) {
            Text { malformed: Some(written), .. } => {
                Err(Fault::execution(format!("invalid label name {written}")))
            }
            text => Ok(text.value.clone()),
        }
    }

    fn labels_from(&self, first: usize) -> Result<Vec<String>> {
        (first..self.arguments.len()).map(|index| self.label(index)).collect()
    }

    fn node(&mut self, index: usize) -> NodeId {
        self.builder.node(&self.arguments[index])
    }

    fn number(&mut self, value: f64) -> NodeId {
        self.add(Node::number(value))
    }

    fn add(&mut self, node: Node) -> NodeId {
        self.builder.add(node, self.offset)
    }
}
