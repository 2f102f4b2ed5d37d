//! The queries that sketches are for, at 1%, beside our own best exact plan.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use promgrid::cli::client::{Pairs, Reply, Response, When};
use promgrid::cli::verify::{Tolerance, compare};
use promgrid::model::{Millis, Steps};
use promgrid::promql::format_duration;
use tempfile::TempDir;

use crate::bench::{Contender, fastest};
use crate::peers::{Server, finish};

const ERROR: f64 = 0.01;
/// With Grafana's step for each.
const RANGES: [(Millis, Millis); 2] =
    [(Millis::days(1), Millis::minutes(2)), (Millis::days(7), Millis::minutes(10))];

/// One with a window `W` is an instant query over the range, and any other is a graph.
const QUERIES: [&str; 6] = [
    "quantile(0.9, container_memory_working_set_bytes)",
    "quantile by (namespace) (0.5, container_memory_rss)",
    "quantile_over_time(0.95, container_memory_working_set_bytes[W])",
    "max by (namespace) (quantile_over_time(0.99, container_memory_rss[W]))",
    "count(count by (pod) (count_over_time(http_requests_total[W])))",
    "topk(10, sum by (pod) (increase(http_requests_total[W])))",
];

struct Query {
    text: String,
    when: When,
    range: Millis,
}

/// Each server runs on a copy of `data`, so that none has learned from another.
pub fn run(data: &Path, end: Millis, history: Millis) -> Result<()> {
    let ranges = RANGES.into_iter().filter(|(range, _)| *range <= history);
    let queries = Vec::from_iter(ranges.flat_map(|range| QUERIES.map(|text| at(text, range, end))));
    ensure!(!queries.is_empty(), "sketches need a history of a day or more");
    let accuracy = ERROR.to_string();
    let approximate: Pairs<'_> = &[("accuracy", &accuracy)];

    let (server, _folder) = start_on_copy(data)?;
    let raw = ask_raw(&server, &queries)?;
    let exact = ask(&server, &queries, &[])?;
    drop(server);

    let (mut server, _folder) = start_on_copy(data)?;
    ask_raw(&server, &queries)?;
    let unseen = ask(&server, &queries, approximate)?;
    ask(&server, &queries, approximate)?;
    Contender::Promgrid.settle(&server)?;
    // That empties the result cache.
    server.stop()?;
    server.restart()?;
    Contender::Promgrid.settle(&server)?;
    ask_raw(&server, &queries)?;
    let learned = ask(&server, &queries, approximate)?;

    println!("\n| Query | Range | Best exact plan | Times faster at 1%, never seen | … learned |");
    println!("|---|---|--:|--:|--:|");
    for (index, Query { text, range, .. }) in queries.iter().enumerate() {
        let (expected, tolerance) = (Reply::read(&raw[index])?, Tolerance::of(text, ERROR));
        let best = raw[index].elapsed.min(exact[index].elapsed);
        let gain = |response: &Response| {
            let agreement = compare(&expected, &Reply::read(response)?, &tolerance);
            ensure!(agreement.with_context(|| text.clone())?.points > 0, "{text} shows nothing");
            Ok(best.div_duration_f64(response.elapsed))
        };
        let (unseen, learned) = (gain(&unseen[index])?, gain(&learned[index])?);
        let range = format_duration(*range);
        println!("| `{text}` | {range} | {best:.1?} | {unseen:.1}× | {learned:.1}× |");
    }
    Ok(())
}

fn at(text: &str, (range, step): (Millis, Millis), end: Millis) -> Query {
    let when = match text.contains("[W]") {
        true => When::Instant(end),
        false => When::Range(Steps::between((end - range).floor(step), end, step)),
    };
    Query { text: text.replace("[W]", &format!("[{}]", format_duration(range))), when, range }
}

fn start_on_copy(data: &Path) -> Result<(Server, TempDir)> {
    let folder = TempDir::with_prefix("compat-sketches-")?;
    finish(Command::new("cp").arg("-a").arg(data).arg(folder.path()))?;
    let server = Contender::Promgrid.plain_launch().folder(folder.path()).start()?;
    Contender::Promgrid.settle(&server)?;
    Ok((server, folder))
}

/// This warms the server, and teaches it nothing.
fn ask_raw(server: &Server, queries: &[Query]) -> Result<Vec<Response>> {
    let ours = Contender::Promgrid;
    let ask = |own: &Query| server.client().query_unread(&own.text, own.when, ours.raw());
    queries.iter().map(|query| fastest(ours, || ask(query))).collect()
}

fn ask(server: &Server, queries: &[Query], parameters: Pairs<'_>) -> Result<Vec<Response>> {
    queries
        .iter()
        .map(|own| server.client().query_unread(&own.text, own.when, parameters))
        .collect()
}
