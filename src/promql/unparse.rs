//! Writes the IR as PromQL again, for people to read.

use super::duration;
use super::functions::{FUNCTIONS, Meaning};
use super::print::labels;
use crate::ir::{
    Aggregate, BinaryOp, Cardinality, Dag, DistributionStatistic, Edges, Function, Intent, Key,
    LabelSource, Node, NodeId, Operation, Reduction, SortKey, UnaryOp, Window, metric_of,
};
use crate::model::{METRIC_NAME, Matcher, Millis, Quoted, float_text, is_plain_label_name};

/// A longer operand is written as `…`, or a long query's texts would take its length squared.
const LONGEST_OPERAND: usize = 4096;

/// The PromQL of each node, by its index.
pub fn unparse(dag: &Dag) -> Vec<String> {
    let mut writer = Writer { dag, texts: Vec::with_capacity(dag.len()) };
    for (_, node) in dag.iter() {
        writer.texts.push(writer.write(node));
    }
    writer.texts
}

struct Writer<'a> {
    dag: &'a Dag,
    texts: Vec<String>,
}

impl Writer<'_> {
    fn write(&self, node: &Node) -> String {
        let quoted = |text: &String| Quoted(text).to_string();
        let (mut arguments, is) = (self.each(&node.inputs()), name);
        let function = match node {
            Node::Number(number) => return float_text(number.0).replace('+', ""),
            Node::Text(text) => return quoted(text),
            Node::Scan { .. } | Node::Union { .. } => {
                return alternatives(
                    node.selectors().into_iter().flatten().map(|own| selector(own)),
                );
            }
            Node::Resample { input, .. } => return self.operand(*input),
            Node::Slice { input, window } => return alternatives(self.ranges(*input, window)),
            Node::Aggregate(aggregate) => return self.aggregate(aggregate),
            Node::Map { input, function: Function::Unary(UnaryOp::Negate) } => {
                return format!("-{}", self.operand(*input));
            }
            Node::Binary { operation, .. }
                if matches!(operation.op, BinaryOp::Min | BinaryOp::Max) =>
            {
                is(&|own| matches!(own, Meaning::OfScalars(op) if *op == operation.op))
            }
            Node::Binary { operation, left, right } => {
                return self.infix(*left, operator(*operation), *right);
            }
            Node::Join(join) => {
                let mut words = operator(join.operation) + &matching(&join.key);
                let group = match &join.cardinality {
                    Cardinality::OneToOne => None,
                    Cardinality::ManyToOne(copied) => Some(("left", copied)),
                    Cardinality::OneToMany(copied) => Some(("right", copied)),
                };
                if let Some((side, copied)) = group {
                    let key = if matching(&join.key).is_empty() { " ignoring ()" } else { "" };
                    words += &format!("{key} group_{side} {}", labels(copied));
                }
                for (side, fill) in [("left", join.fill_left), ("right", join.fill_right)] {
                    words.extend(fill.map(|own| format!(" fill_{side} ({})", float_text(own.0))));
                }
                return self.infix(join.left, words, join.right);
            }
            Node::Set { op, left, right, key } => {
                return self.infix(
                    *left,
                    format!("{op:?}").to_lowercase() + &matching(key),
                    *right,
                );
            }
            Node::Map { function, .. } => match *function {
                Function::Unary(UnaryOp::Calendar(field)) => {
                    is(&|own| matches!(own, Meaning::Calendar(own) if *own == field))
                }
                Function::Unary(op) => is(&|own| matches!(own, Meaning::Map(own) if *own == op)),
                Function::Histogram(field) => {
                    is(&|own| matches!(own, Meaning::Histogram(own) if *own == field))
                }
                Function::Round(_) => "round",
                Function::Clamp { .. } => "clamp",
                Function::StepTime => "timestamp",
            },
            Node::Distribution {
                statistic: DistributionStatistic::Quantiles { label, .. },
                ..
            } => {
                arguments.insert(1, quoted(label));
                "histogram_quantiles"
            }
            Node::Distribution { statistic, .. } => {
                arguments.rotate_left(1);
                let is_quantile = matches!(statistic, DistributionStatistic::Quantile(_));
                if is_quantile { "histogram_quantile" } else { "histogram_fraction" }
            }
            Node::Relabel {
                target,
                value: LabelSource::Replace { source, pattern, template },
                ..
            } => {
                arguments.extend([target, template, source, pattern].map(quoted));
                "label_replace"
            }
            Node::Relabel {
                target,
                value: LabelSource::Concatenate { sources, separator },
                ..
            } => {
                arguments.extend([target, separator].into_iter().chain(sources).map(quoted));
                "label_join"
            }
            Node::Enrich(enrich) => {
                arguments.push(braces(enrich.names.iter().chain(&enrich.data)));
                "info"
            }
            Node::Sort { by: SortKey::Value, descending, .. } => {
                ["sort", "sort_desc"][usize::from(*descending)]
            }
            Node::Sort { by: SortKey::Labels(names), descending, .. } => {
                arguments.extend(names.iter().map(quoted));
                ["sort_by_label", "sort_by_label_desc"][usize::from(*descending)]
            }
            Node::Time => "time",
            Node::Absent { .. } => "absent",
            Node::ToScalar(_) => "scalar",
            Node::ToRow(_) => "vector",
        };
        format!("{function}({})", arguments.join(", "))
    }

    fn aggregate(&self, Aggregate { input, reduction, intent }: &Aggregate) -> String {
        let (ids, is_per_series) =
            (intent.parameters(), matches!(reduction, Reduction::PerSeries(_)));
        let function = name(&|meaning| match (meaning, is_per_series, intent) {
            (Meaning::Across(own), false, _) | (Meaning::OverTime(own), true, _) => own == intent,
            (Meaning::AcrossWith(own), false, _) | (Meaning::OverTimeWith(own), true, _) => {
                ids.first().is_some_and(|&id| own(id) == *intent)
            }
            (Meaning::CountValues, _, Intent::CountValues(_))
            | (Meaning::Predict, _, Intent::Predict(_))
            | (Meaning::Smooth, _, Intent::Smooth { .. })
            | (Meaning::Timestamp, _, Intent::LatestTime)
            | (Meaning::StartTimestamp, _, Intent::LatestStartTime) => true,
            _ => false,
        });
        let call = |grouping: &str, input: String| {
            let mut arguments = self.each(&ids);
            match intent {
                Intent::Latest => return input,
                Intent::CountValues(label) => arguments = vec![Quoted(label).to_string(), input],
                Intent::Predict(_) | Intent::Smooth { .. } => arguments.insert(0, input),
                _ => arguments.push(input),
            }
            format!("{function}{grouping}({})", arguments.join(", "))
        };
        let grouping = match (reduction, intent) {
            (
                Reduction::PerSeries(own),
                Intent::Latest | Intent::LatestTime | Intent::LatestStartTime,
            ) => {
                let selectors = self.dag[*input].selectors().into_iter().flatten();
                return alternatives(
                    selectors.map(|each| call("", selector(each) + &modifiers(own))),
                );
            }
            (Reduction::PerSeries(window), _) => {
                return alternatives(self.ranges(*input, window).map(|range| call("", range)));
            }
            (Reduction::By(names), _) if names.is_empty() => String::new(),
            (Reduction::By(names), _) => format!(" by {} ", labels(names)),
            (Reduction::Without(names), _) => format!(" without {} ", labels(names)),
        };
        call(&grouping, self.text(*input))
    }

    /// A subquery, or a range selector for each of the input's selectors.
    fn ranges(&self, input: NodeId, window: &Window) -> impl Iterator<Item = String> {
        let (width, modifiers) = (duration::format(window.width), modifiers(window));
        let ranges = match &self.dag[input] {
            Node::Resample { interval, .. } => {
                vec![format!("{}[{width}:{}]", self.text(input), duration::format(*interval))]
            }
            other => {
                let selectors = other.selectors().into_iter().flatten();
                selectors.map(|own| format!("{}[{width}]", selector(own))).collect()
            }
        };
        ranges.into_iter().map(move |range| range + &modifiers)
    }

    fn infix(&self, left: NodeId, operator: String, right: NodeId) -> String {
        format!("{} {operator} {}", self.operand(left), self.operand(right))
    }

    /// In parentheses, unless it binds as tightly as a call.
    fn operand(&self, id: NodeId) -> String {
        let text = self.text(id);
        let is_loose = match &self.dag[id] {
            Node::Binary { .. } | Node::Join(_) | Node::Set { .. } => true,
            _ => text.starts_with('-') || !text.ends_with(')') && text.contains([' ', '@']),
        };
        if is_loose { format!("({text})") } else { text }
    }

    fn each(&self, ids: &[NodeId]) -> Vec<String> {
        ids.iter().map(|&id| self.text(id)).collect()
    }

    fn text(&self, id: NodeId) -> String {
        Some(&*self.texts[id.index()])
            .filter(|own| own.len() <= LONGEST_OPERAND)
            .unwrap_or("…")
            .into()
    }
}

fn name(has_meaning: &dyn Fn(&Meaning) -> bool) -> &'static str {
    FUNCTIONS.iter().find(|function| has_meaning(&function.meaning)).map_or("", |own| own.name)
}

/// A restriction to several filters gives a selector several forms.
fn alternatives(texts: impl Iterator<Item = String>) -> String {
    match <[_; 1]>::try_from(Vec::from_iter(texts)) {
        Ok([only]) => only,
        Err(several) => format!("({})", several.join(" or ")),
    }
}

fn selector(matchers: &[Matcher]) -> String {
    let is_one_name = matchers.iter().filter(|own| own.name() == METRIC_NAME).count() == 1;
    let is_plain = |name: &&str| is_one_name && is_plain_label_name(&name.replace(':', "_"));
    match metric_of(matchers).filter(is_plain) {
        Some(name) if matchers.len() == 1 => name.into(),
        Some(name) => {
            name.to_owned() + &braces(matchers.iter().filter(|own| own.name() != METRIC_NAME))
        }
        None => braces(matchers.iter()),
    }
}

fn braces<'a>(matchers: impl Iterator<Item = &'a Matcher>) -> String {
    format!("{{{}}}", Vec::from_iter(matchers.map(Matcher::to_string)).join(","))
}

fn modifiers(Window { offset, at, edges, .. }: &Window) -> String {
    let mut text = String::from(match edges {
        Edges::Plain => "",
        Edges::Anchored(_) => " anchored",
        Edges::Smoothed(_) => " smoothed",
    });
    text.extend(at.map(|at| format!(" @ {:.3}", at.as_seconds())));
    text.extend(
        (*offset != Millis::ZERO).then(|| format!(" offset {}", duration::format(*offset))),
    );
    text
}

fn operator(Operation { op, as_bool }: Operation) -> String {
    format!("{}{}", op.symbol(), if as_bool { " bool" } else { "" })
}

fn matching(key: &Key) -> String {
    match key {
        Key::Ignoring(names) if names.is_empty() => String::new(),
        Key::Ignoring(names) => format!(" ignoring {}", labels(names)),
        Key::On(names) => format!(" on {}", labels(names)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::promql::{Context, lower};

    #[test]
    fn what_is_written_means_what_was_read() {
        let mut context = Context::instant(Millis(1000));
        context.features.experimental_functions = true;
        for text in [
            r#"histogram_quantile(0.9, sum by (le) (rate(a:b{c=~"d\\.e"}[5m] offset 1h)))"#,
            r#"-a ^ 2 - (b - 1) / on (x) group_left (y) topk without (z) (1, {"c.d"} @ 5)"#,
            "(-2) ^ a > bool b unless ignoring (x) max_over_time((c offset -1m)[1h:5m] offset 1d)",
            r#"label_replace(sort_desc(count_values("v", hour(timestamp(a)))), "b", "$1", "c", "(.*)")"#,
            "predict_linear(a[1h], 60) * quantile_over_time(0.5, (a + b)[1d:1m]) or vector(time())",
            r#"histogram_fraction(0, 1, clamp(round(a), 0, scalar(b))) / histogram_count(abs(c))"#,
        ] {
            let dag = lower(text, &context).unwrap().dag;
            let written = &unparse(&dag)[dag.root().index()];
            let again =
                lower(written, &context).unwrap_or_else(|error| panic!("{written}: {error}"));
            let names = |dag: &Dag| Vec::from_iter(dag.iter().map(|(_, node)| node.clone()));
            assert_eq!(names(&again.dag), names(&dag), "{written}");
        }
    }
}
