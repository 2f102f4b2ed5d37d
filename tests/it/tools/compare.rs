//! Every other comparison with Prometheus rests on this one seeing a difference.

use promgrid::cli::client::{Reply, Response};
use promgrid::cli::verify::{Difference, Tolerance, compare};
use serde_json::{Value, json};

fn reply(status: u16, body: Value) -> Reply {
    let (headers, elapsed) = Default::default();
    Reply::read(&Response { status, headers, body: body.to_string().into(), elapsed }).unwrap()
}

fn data(kind: &str, result: Value) -> Reply {
    reply(200, json!({ "status": "success", "data": { "resultType": kind, "result": result } }))
}

/// From `a1=5 b2=NaN`, where a name's letter is the label `group`, and all of it the label `id`.
fn vector(text: &str) -> Reply {
    let series = text.split_whitespace().filter_map(|each| each.split_once('=')).map(
        |(id, value)| json!({ "metric": { "group": id[..1], "id": id }, "value": [1, value] }),
    );
    data("vector", series.collect())
}

fn verdict(query: &str, error: f64, reference: &Reply, ours: &Reply) -> Result<f64, Difference> {
    let agreement = compare(reference, ours, &Tolerance::of(query, error));
    agreement.map(|agreement| agreement.worst_error).map_err(|difference| *difference)
}

fn agree(query: &str, error: f64, reference: &str, ours: &str) -> bool {
    verdict(query, error, &vector(reference), &vector(ours)).is_ok()
}

#[test]
fn exact_answers_may_differ_by_rounding_alone() {
    assert!(agree("m", 0.0, "a=0.3 b=NaN c=+Inf", "c=+Inf b=NaN a=0.30000000000000004"));
    for ours in
        ["a=0.3000001", "a=NaN", "a=+Inf", "a=-0.3", "", "b=0.3", "a=0.3 b=1", "a=0.3 a=0.3"]
    {
        assert!(!agree("m", 0.0, "a=0.3", ours), "{ours}");
    }
    assert!(!agree("m", 0.5, "a=+Inf", "a=-Inf"));
    assert!(!agree("m", 0.5, "a=0", "a=1e-30"));
}

#[test]
fn an_approximate_answer_is_held_to_its_promise_and_its_real_error_is_told() {
    let worst = verdict("m", 0.01, &vector("a=200 b=100"), &vector("a=199 b=100.1")).unwrap();
    assert_eq!(worst, 0.005);
    assert!(!agree("m", 0.01, "a=200", "a=202.1"));
}

#[test]
fn a_point_that_one_side_lacks_is_a_difference() {
    let matrix = |times: &[u32]| {
        let values: Vec<_> = times.iter().map(|time| json!([time, "1"])).collect();
        data("matrix", json!([{ "metric": {}, "values": values }]))
    };
    let differ = |ours| verdict("m", 0.0, &matrix(&[2, 3, 4]), &matrix(ours)).err();
    assert!(differ(&[2, 3, 4]).is_none());
    assert!(matches!(differ(&[2, 4]), Some(Difference::Missing { .. })));
    assert!(matches!(differ(&[1, 2, 3, 4]), Some(Difference::Extra { .. })));
    assert!(matches!(differ(&[2, 3, 4, 5]), Some(Difference::Extra { .. })));
}

#[test]
fn only_an_outermost_ranking_may_swap_and_only_its_last_place() {
    assert!(agree("topk(2, m)", 0.0, "a1=9 a2=5", "a1=9 a3=5"));
    assert!(agree("topk(2, m)", 0.01, "a1=900 a2=500", "a1=900 a3=491"));
    assert!(agree("bottomk(2, m)", 0.0, "a1=1 a2=5", "a1=1 a3=5"));
    assert!(!agree("topk(2, m)", 0.01, "a1=900 a2=500", "a1=900 a3=480"));
    assert!(!agree("topk(2, m)", 0.0, "a1=9 a2=5", "a3=9 a2=5"));
    assert!(!agree("topk(2, m)", 0.0, "a1=9 a2=5", "a1=9"));
    assert!(!agree("topk by (group) (1, m)", 0.0, "a1=5 b1=5", "a1=5 a2=5"));
    assert!(!agree("2 * topk(2, m)", 0.0, "a1=9 a2=5", "a1=9 a3=5"));
}

#[test]
fn order_counts_after_sort_but_not_among_equals() {
    assert!(agree("sort(m)", 0.0, "a=1 b=1 c=2", "b=1 a=1 c=2"));
    assert!(!agree("sort(m)", 0.0, "a=1 c=2", "c=2 a=1"));
}

#[test]
fn histograms_strings_and_refusals_are_compared_too() {
    let histogram = |upper, count| {
        let value = json!({ "count": "3", "sum": "4", "buckets": [[0, "1", upper, count]] });
        data("vector", json!([{ "metric": {}, "histogram": [1, value] }]))
    };
    let refusal = |status| reply(status, json!({ "errorType": "x", "error": "y" }));
    let text = |text| data("string", json!([1, text]));
    let all = [
        histogram("2", "3"),
        histogram("4", "3"),
        histogram("2", "2"),
        text("a"),
        text("b"),
        data("scalar", json!([1, "1"])),
        refusal(400),
        refusal(422),
    ];
    for (row, reference) in all.iter().enumerate() {
        for (column, ours) in all.iter().enumerate() {
            assert_eq!(verdict("m", 0.0, reference, ours).is_ok(), row == column, "{row} {column}");
        }
    }
}
