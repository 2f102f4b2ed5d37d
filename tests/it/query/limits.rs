//! Memory, time and depth.

use std::time::Duration;

use promgrid::engine::Query;
use promgrid::model::Cancel;

use super::{expect, failure, load, loaded, tick, ticks};
use crate::support::{Fixture, labels};

#[test]
fn an_aggregation_fits_where_its_input_does_not() {
    let fixture = Fixture::with(|options| options.query.max_memory = 4 << 20);
    let series = Vec::from_iter((0..1000).map(|index| labels(&format!("m{{i=\"{index}\"}}"))));
    fixture.write_all(series.iter().map(|series| (series, tick(0), 1.0)));
    let steps = promgrid::model::Steps { interval: promgrid::model::Millis(1), ..ticks(999) };
    assert!(
        fixture.range("sum(m * 2)", steps)[&labels("{}")].iter().all(|point| point.1 == 2000.0)
    );
    for text in ["m", "quantile(0.5, m)", "topk(500, m)", "m or m * 2"] {
        assert!(
            failure(&fixture, &Query::range(text, steps)).contains("--query.max-memory"),
            "{text}"
        );
        assert_eq!(fixture.engine.budget().used(), 0, "{text}");
    }
}

#[test]
fn an_answer_holds_its_memory_until_it_is_dropped() {
    let fixture = loaded(&[("m", &[1.0; 100])]);
    let answer = fixture.query(&Query::range("m", ticks(99))).unwrap();
    assert!(fixture.engine.budget().used() >= 800);
    drop(answer);
    assert_eq!(fixture.engine.budget().used(), 0);
}

#[test]
fn a_subquery_of_absurdly_many_steps_is_refused() {
    let fixture = loaded(&[("m", &[1.0])]);
    for text in ["m[1y:1ms]", "max_over_time(vector(time())[1y:1ms])", "rate(nothing[1y:1ms])"] {
        assert!(failure(&fixture, &Query::instant(text, tick(0))).contains("widen"), "{text}");
    }
}

#[test]
fn labels_that_double_at_every_level_run_out_of_budget() {
    let fixture = Fixture::with(|options| options.query.max_memory = 1 << 20);
    load(&fixture, &[(r#"m{a="x"}"#, &[1.0])]);
    let joins = (0..60)
        .fold("m".into(), |inner: String, _| format!(r#"label_join({inner}, "a", "", "a", "a")"#));
    let template = "$1".repeat(2000);
    let replaces = (0..4).fold("m".into(), |inner: String, _| {
        format!(r#"label_replace({inner}, "a", "{template}", "a", "(.*)")"#)
    });
    for text in [joins, replaces] {
        assert!(failure(&fixture, &Query::instant(&text, tick(0))).contains("--query.max-memory"));
    }
}

#[test]
fn a_query_stops_when_it_is_cancelled_or_late() {
    let fixture = Fixture::with(|options| {
        options.query.timeout = Duration::from_millis(50);
        options.query.features.experimental_functions = true;
    });
    let cancel = Cancel::default();
    cancel.cancel();
    let stopped = fixture.engine.query(&Query::instant("vector(1)", tick(0)), &cancel);
    assert!(stopped.is_err_and(|error| error.to_string().contains("canceled")));
    // Ten billion operations, for one series.
    let endless = "double_exponential_smoothing(vector(time())[1d:1s], 0.5, 0.5)[1d:1s]";
    assert!(failure(&fixture, &Query::instant(endless, tick(0))).contains("timed out"));
    assert_eq!(fixture.engine.budget().used(), 0);
}

#[test]
fn the_deepest_queries_run_on_a_small_stack() {
    let fixture = loaded(&[("m", &[1.0])]);
    let nested =
        |open: &str, close: &str, depth| format!("{}m{}", open.repeat(depth), close.repeat(depth));
    let queries = [
        (nested("abs(", ")", 990), 1.0),
        (nested("sum(", ")", 990), 1.0),
        (nested("", " + m", 990), 991.0),
        (nested("", " + 1", 990), 991.0),
        (nested("vector(scalar(", "))", 490), 1.0),
        (nested("max_over_time(", "[1s:1s])", 490), 1.0),
    ];
    let run = || {
        for (text, value) in queries {
            assert_eq!(
                fixture.instant(&text, tick(0)),
                expect(&[("{}", &[(0, value)])]),
                "{text:.20}"
            );
        }
    };
    std::thread::scope(|threads| {
        std::thread::Builder::new()
            .stack_size(2 << 20)
            .spawn_scoped(threads, run)
            .unwrap()
            .join()
            .unwrap()
    });
}
