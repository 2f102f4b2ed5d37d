//! Random queries under each kind of restriction, beside an engine that holds nothing else.

use promgrid::cli::client::{Point, Reply, Response};
use promgrid::engine::Query;
use promgrid::ingest::{Encoder, Version};
use promgrid::model::{Labels, Millis, Steps, Summaries};
use rand::prelude::*;

use super::{Asker, OPERATOR, SHOP, home, serve};
use crate::api::running::Running;
use crate::support::{Fixture, Points, eventually, labels, points};

const START: Millis = Millis::days(20_000);
const MINUTES: i64 = 130;
const GRIDS: &str = "
grids:
  - {metric: load, labels: [namespace, team, tenant_id, job]}
  - {metric: calls_total, labels: [namespace, team, tenant_id, job]}
";

type Series = (Labels, Vec<(Millis, f64)>);
type Exists = fn(&Labels) -> bool;

fn is_shop(series: &Labels) -> bool {
    series.get("namespace").starts_with("shop-")
}

const RESTRICTIONS: [(Asker<'_>, Exists); 7] = [
    (SHOP, is_shop),
    (Asker { header: "x", ..OPERATOR }, |own| own.get("tenant_id") == "x"),
    (Asker { header: "x|y", ..OPERATOR }, |own| !own.get("tenant_id").is_empty()),
    (Asker { header: "shop|bank", ..OPERATOR }, |own| is_shop(own) || own.get("team") == "bank"),
    (Asker { parameters: &[("extra_label", "job=a")], ..OPERATOR }, |own| own.get("job") == "a"),
    (
        Asker {
            parameters: &[("extra_filters[]", "{job='a'}"), ("extra_filters[]", "load{team=''}")],
            ..OPERATOR
        },
        |own| own.get("job") == "a" || own.metric() == "load" && own.get("team").is_empty(),
    ),
    (Asker { header: "bank|y", parameters: &[("extra_label", "job=b")], ..SHOP }, |own| {
        is_shop(own)
            && (own.get("team") == "bank" || own.get("tenant_id") == "y")
            && own.get("job") == "b"
    }),
];

fn all_series(random: &mut StdRng) -> Vec<Series> {
    let mut all = Vec::new();
    for index in 0..36 {
        let namespace = ["shop-a", "shop-b", "vault"][index % 3];
        let (team, job) = (["", "bank"][index / 3 % 2], ["a", "b"][index / 6 % 2]);
        let tenant = ["", "x", "y"][index / 12];
        let own = format!("namespace={namespace}, team={team}, tenant_id={tenant}, job={job}");
        let mut add = |name: &str, more: &str, value: &mut dyn FnMut() -> f64| {
            // A panel is kept only for a result that took many samples.
            let every = if name == "load" { 2 } else { 60 };
            let times = (every..=MINUTES * 60).step_by(every as usize).map(Millis::seconds);
            let samples = times.map(|time| (START + time, value()));
            all.push((labels(&format!("{name}{{{own}, {more}}}")), samples.collect()));
        };
        let (instance, mut total) = (format!("instance={index}"), 0.0);
        add("load", &instance, &mut || random.random_range(1..1000).into());
        add("calls_total", &instance, &mut || {
            total += f64::from(random.random_range(1..100));
            total
        });
        // It describes a series that may be another tenant's.
        add("target_info", &format!("instance={}, zone=z{index}", index ^ 1), &mut || 1.0);
    }
    all
}

fn random_query(random: &mut StdRng, depth: usize) -> String {
    let mut pick = |options: &[&'static str]| *options.choose(random).unwrap();
    let filter = pick(&["", "", "{job='a'}", "{namespace!='shop-a'}", "{namespace='vault'}"]);
    let by = pick(&["", "by (job)", "by (namespace)", "without (instance)"]);
    let fold = pick(&["sum", "sum", "count", "max", "avg"]);
    match pick(if depth == 0 {
        &["latest", "rate", "quantile", "window"]
    } else {
        &["any", "any", "ratio", "or", "subquery", "info", "absent", "nameless"]
    }) {
        "latest" => format!("{fold} {by} (load{filter})"),
        "rate" => format!("sum {by} (rate(calls_total{filter}[5m]))"),
        "quantile" => format!("quantile {by} (0.5, load{filter})"),
        "window" => format!("{fold} {by} (max_over_time(load{filter}[10m]))"),
        "ratio" => format!("{} / {}", random_query(random, 0), random_query(random, 0)),
        "or" => format!("{} or {}", random_query(random, 0), random_query(random, 0)),
        "subquery" => format!("avg_over_time(({})[10m:5m])", random_query(random, 0)),
        "info" => format!("count by (zone) (info(load{filter}))"),
        "absent" => format!("absent(load{filter})"),
        "nameless" => format!("count {by} ({{instance=~'1.*'}})"),
        _ => random_query(random, 0),
    }
}

/// The answer, and the share of it that summaries stood in for.
fn ask(
    server: &Running,
    asker: Asker<'_>,
    text: &str,
    steps: Steps,
    accuracy: &str,
) -> (Points, f64) {
    let times = [steps.start, steps.last(), steps.interval].map(|own| own.as_seconds().to_string());
    let mut parameters = vec![("query", text), ("accuracy", accuracy), ("summaries", "prefer")];
    parameters.extend(["start", "end", "step"].into_iter().zip(times.iter().map(String::as_str)));
    let (status, body) = asker.call(server, "GET /api/v1/query_range", &parameters);
    let (headers, elapsed) = Default::default();
    let reply = Reply::read(&Response { status, headers, body: body.into(), elapsed }).unwrap();
    let summarised = reply.accuracy.as_ref().map_or(0.0, |accuracy| accuracy.summarised);
    let float = |(time, point)| match point {
        Point::Float(value) => (time, value),
        other => panic!("{other:?}"),
    };
    let series = reply.data().unwrap_or_else(|error| panic!("{text}: {error}")).series.into_iter();
    (
        series.map(|own| (own.labels, own.points.into_iter().map(float).collect())).collect(),
        summarised,
    )
}

#[test]
fn answers_are_those_of_a_server_with_no_other_series_and_summaries_still_help() {
    let (random, home) = (&mut StdRng::seed_from_u64(23), home(GRIDS));
    let (server, all) = (serve(&home, &[]), all_series(random));
    let mut request = Encoder::new(Version::V1);
    all.iter().for_each(|(labels, samples)| request.floats(labels, samples.iter().copied()));
    assert_eq!(OPERATOR.send(&server, &mut request), 204);
    let steps = Steps::between(
        START + Millis::minutes(15),
        START + Millis::minutes(110),
        Millis::minutes(5),
    );
    eventually("the grids", || {
        let grids = OPERATOR.data(&server, "grids", &[]).to_string();
        grids.contains("load") && grids.contains("calls_total")
    });
    let oracles = RESTRICTIONS.map(|(_, exists)| {
        let oracle = Fixture::with(|options| options.query.features.experimental_functions = true);
        let own = all.iter().filter(|(labels, _)| exists(labels));
        oracle
            .write_all(own.flat_map(|(labels, all)| all.iter().map(move |&(t, v)| (labels, t, v))));
        oracle
    });

    let mut helped = [0; RESTRICTIONS.len()];
    for _ in 0..20 {
        let text = random_query(random, 1);
        let (accuracy, allowed) = *[("exact", 1e-12), ("0.01", 0.01)].choose(random).unwrap();
        ask(&server, OPERATOR, &text, steps, accuracy);
        let raw = Query { summaries: Summaries::Off, ..Query::range(&text, steps) };
        let expected = oracles.each_ref().map(|oracle| points(&oracle.query(&raw).unwrap()));
        // The second round finds what all the others have left in the caches.
        for (index, (asker, _)) in
            RESTRICTIONS.iter().enumerate().cycle().take(2 * RESTRICTIONS.len())
        {
            let expected = &expected[index];
            let (found, summarised) = ask(&server, *asker, &text, steps, accuracy);
            let context = format!("{text} at {accuracy} for {asker:?}");
            assert!(found.keys().eq(expected.keys()), "{context}: {found:?}\n{expected:?}");
            for (found, expected) in found.values().zip(expected.values()) {
                let is_close = |(a, b): (&(Millis, f64), &(Millis, f64))| {
                    a.0 == b.0 && (a.1 - b.1).abs() <= allowed * b.1.abs()
                };
                let agrees =
                    found.len() == expected.len() && found.iter().zip(expected).all(is_close);
                assert!(agrees, "{context}: {found:?}\n{expected:?}");
            }
            helped[index] += usize::from(summarised > 0.5);
        }
    }
    assert!(helped.iter().all(|&count| count >= 2), "{helped:?}");
}
