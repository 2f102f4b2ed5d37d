//! The differences that are expected. Each is counted and reported under its own heading.
//!
//! Most are changes between the Prometheus 3.5 that is asked and the 3.14 that promgrid follows.
//! Upstream's test scripts cover the newer behaviour.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use promgrid::cli::client::Reply;
use promgrid::cli::verify::Difference;
use regex::Regex;

const SAME_LABELS: &str = "vector cannot contain metrics with the same labelset";

/// Why two answers differ, with the release and the pull request that made the change.
pub fn answers(query: &str, ours: &Reply, difference: &Difference) -> Option<&'static str> {
    Some(match difference {
        Difference::Values { reference, .. }
            if query.starts_with("histogram_fraction(") && reference.float()?.is_nan() =>
        {
            "histogram_fraction has a value for a bound in the first bucket (3.8, #17424)"
        }
        Difference::Values { ours, .. }
            if query.starts_with("mad_over_time(") && ours.float()?.is_nan() =>
        {
            "mad_over_time of a NaN is NaN (3.14, #19040)"
        }
        Difference::Values { reference, ours, .. }
            if query.contains("predict_linear(")
                && ours.float()?.is_nan()
                && reference.float()?.is_infinite() =>
        {
            "upstream fault: a line through an infinity can be infinite at a step inside its window"
        }
        Difference::WeRefuse(refusal) if refusal.message == "Parameter value is NaN" => {
            "topk and bottomk fail if k is NaN at any step (3.6, #16725)"
        }
        Difference::ReferenceRefuses(refusal)
            if refusal.message == SAME_LABELS
                && (query.contains("label_") || query.contains("-(")) =>
        {
            "series that get the same labels are merged unless they overlap (3.9, #17703, #17708)"
        }
        Difference::WeRefuse(refusal)
            if refusal.message.starts_with("multiple matches for labels") && has_filter(query) =>
        {
            "a comparison checks its matching for series that it filters out too (3.9, #17668)"
        }
        Difference::Missing { .. }
            if query.contains("(size + size ")
                && ours
                    .warnings
                    .iter()
                    .any(|it| it.contains("resets during histogram addition")) =>
        {
            "adding histograms across a reset warns, and gives no value (3.7, #17051)"
        }
        _ => return upstream_fault(query),
    })
}

/// What 3.14 still does, against its own documentation, and promgrid does not.
fn upstream_fault(query: &str) -> Option<&'static str> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r"timestamp\([^()]* @ (\w+\(\)|[\d.]+) offset",
            r"(top|bottom)k [^,]*(\([^()]*\) )?\(scalar\(.* @ ",
        ]
        .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    let faults = [
        "upstream fault: timestamp() ignores an offset that follows @",
        "upstream fault: k is taken from the first step if the input is pinned with @",
    ];
    PATTERNS.iter().zip(faults).find(|(pattern, _)| pattern.is_match(query)).map(|(_, fault)| fault)
}

fn has_filter(query: &str) -> bool {
    ["==", "!=", "<", ">"].iter().any(|operator| query.contains(&format!(" {operator}")))
}

/// A reply's warnings and infos, less the metric names that 3.7 took out of some (#16794) and the
/// details that 3.10 added (#15578). Prometheus has no position for a subquery, and says 1:1.
pub fn notes(query: &str, reply: &Reply) -> BTreeSet<String> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r#" for metric name "[^"]*"|, from buckets [^(]*Z"#, r"\[\w+:\w*\]"]
            .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    let [reworded, subquery] = &*PATTERNS;
    let notes =
        reply.warnings.iter().chain(&reply.infos).map(|note| reworded.replace_all(note, ""));
    notes
        .map(
            |note| {
                if subquery.is_match(query) { without_position(&note).into() } else { note.into() }
            },
        )
        .collect()
}

/// Why only promgrid gives this note.
pub fn extra_note(note: &str) -> Option<&'static str> {
    if note.contains("sort is ineffective for range queries") {
        Some("same values; sorting a range query warns (3.12, #18498)")
    } else if note.contains("conflicting counter resets during histogram") {
        Some("same values; summing histograms across a reset warns (3.7, #17051)")
    } else {
        None
    }
}

/// Why only Prometheus gives this note. promgrid gives `when_alone` for the operands that the
/// query's operators may drop, if it is asked for those by themselves.
pub fn missing_note(note: &str, when_alone: &BTreeSet<String>) -> Option<&'static str> {
    (when_alone.iter().any(|own| without_position(own) == without_position(note)))
        .then_some("same values; promgrid does not read, or warn of, series that an operator drops")
}

fn without_position(note: &str) -> &str {
    static POSITION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r" \(\d+:\d+\)$").expect("a valid pattern"));
    POSITION.find(note).map_or(note, |position| &note[..position.start()])
}
