//! Plans for PromQL text, over made-up knowledge of the data.

mod certification;
mod choice;
mod validator;

use super::*;
use crate::grid::Promise;
use crate::ir::{Aggregate, Intent, Reduction};
use crate::model::{Millis, SummaryKind};
use crate::promql::{self, Context};

const STEPS: Steps = Steps { start: Millis::hours(1), interval: Millis::seconds(30), count: 300 };

/// 100,000 series for any metric but `few`, and these offers for every `sum by (g)` and every `topk`.
#[derive(Default)]
struct Known(Vec<Offer>);

impl Knowledge for Known {
    fn estimate(&self, matchers: &[Matcher], range: TimeRange) -> Estimate {
        let scrapes = (range.last - range.first).0 as u64 / 15_000;
        let series = if matchers[0].value() == "few" { 10 } else { 100_000 };
        Estimate { series, samples: series * scrapes }
    }

    fn offers(&self, dag: &Dag, node: NodeId, _: Steps) -> Vec<Offer> {
        let Node::Aggregate(Aggregate { intent, reduction: Reduction::By(labels), .. }) =
            &dag[node]
        else {
            return Vec::new();
        };
        let is_served = labels == &["g"] && matches!(intent, Intent::Sum | Intent::TopK(_));
        if is_served { self.0.clone() } else { Vec::new() }
    }
}

fn offer(promise: Promise) -> Offer {
    let (grid, kind) = ("m{g}".into(), SummaryKind::Accumulator);
    let panes = vec![Millis::minutes(1)];
    Offer {
        grid,
        kind,
        promise,
        covered: 1.0,
        cost: 1000.0,
        panes,
        is_by_series: false,
        source: Default::default(),
    }
}

fn rate_sums() -> Known {
    Known(vec![offer(Promise::Relative { typical: 0.001 })])
}

/// `request` holds an accuracy, a value for `summaries`, both or neither. In `text`, `$a` stands
/// for a sum that grids can serve.
fn decided(text: &str, request: &str, known: &Known) -> Decision {
    let with_sums = |text: String, name| {
        text.replace(&format!("${name}"), &format!("sum by (g) (rate({name}[5m]))"))
    };
    let text = ["a", "b"].into_iter().fold(text.into(), with_sums);
    let mut target = Target::default();
    for word in request.split_whitespace() {
        match word.parse() {
            Ok(accuracy) => target.accuracy = Some(accuracy),
            Err(_) => target.summaries = word.parse().unwrap(),
        }
    }
    decide(
        promql::lower(&text, &Context::range(STEPS)).unwrap().dag,
        STEPS,
        target,
        known,
        Purpose::Explaining,
    )
}

fn planned(text: &str, request: &str, known: &Known) -> Plan {
    decided(text, request, known).plan
}

/// Of the sketches that the plan builds when no grid helps.
fn kinds(text: &str, request: &str) -> Vec<String> {
    let plan = planned(text, request, &Known::default());
    plan.estimators().map(|(_, estimator)| estimator.summary.kind().to_string()).collect()
}
