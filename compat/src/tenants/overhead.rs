//! Two servers get the same requests in turns. One knows 100 tenants, and its requests name them.

use std::time::Duration;

use anyhow::{Result, ensure};
use promgrid::model::Millis;
use serde_json::{Value, json};

use super::{SCRAPE, Team, quantile, scrapes, series_of};
use crate::peers::{Launch, Program};

const TENANTS: usize = 100;
/// The share by which tenants may raise the CPU time of writes. It stands for noise in queries.
const ALLOWED: f64 = 0.05;

#[derive(clap::Args)]
pub struct Args {
    /// The series of each tenant
    #[arg(long, default_value_t = 2000)]
    series: usize,
    /// How many times all series are written
    #[arg(long, default_value_t = 120)]
    scrapes: i64,
}

pub fn run(args: &Args) -> Result<()> {
    let names = Vec::from_iter((0..TENANTS).map(|number| format!("team{number}")));
    let selector = |name: &str| format!("namespace=~'{name}-.*'");
    let tenants = Value::from_iter(names.iter().map(|name| {
        let limits = json!({"active_series": 10 * args.series, "query_concurrency": 4});
        json!({"name": name, "match": format!("{{{}}}", selector(name)), "limits": limits})
    }));
    let with = Launch::new(Program::Promgrid).config(json!({"tenants": tenants}).to_string());
    let servers = [Launch::new(Program::Promgrid).start()?, with.start()?];
    let team = |server: usize, name| Team {
        client: servers[server].client(),
        tenant: (server == 1).then_some(name),
    };
    // Whichever goes second finds the request in the processor's caches, so they take turns.
    let order = |turn: usize| [turn % 2, 1 - turn % 2];

    let length = Millis(SCRAPE.0 * args.scrapes);
    let start = (Millis::now() - length).floor(SCRAPE);
    let series =
        Vec::from_iter(names.iter().map(|name| series_of(&format!("{name}-a"), args.series)));
    for scrape in 0..args.scrapes {
        for (turn, (name, series)) in names.iter().zip(&series).enumerate() {
            for request in scrapes(series, start, scrape..scrape + 1) {
                for server in order(turn) {
                    team(server, name.as_str()).write(&request)?.success()?;
                }
            }
        }
    }
    let [without, with] = [servers[0].cpu_time()?, servers[1].cpu_time()?];
    let writes = with.div_duration_f64(without);
    println!(
        "CPU for the writes: {without:.2?} with no tenants, {with:.2?} with {TENANTS}: {writes:.3}"
    );

    let mut times = [Vec::new(), Vec::new()];
    for refresh in (1..=4).rev() {
        for (turn, name) in names.iter().enumerate() {
            for server in order(turn) {
                let typed = if server == 0 { selector(name) } else { String::new() };
                let end = start + length - Millis(SCRAPE.0 * refresh);
                let panels = team(server, name.as_str()).dashboard(&typed, end, length)?;
                times[server].push(panels.into_iter().sum::<Duration>());
            }
        }
    }
    let [typed, named] = times.each_mut().map(|times| quantile(times, 0.5));
    let queries = named.div_duration_f64(typed);
    println!(
        "median dashboard: {typed:.2?} with the matcher typed in, {named:.2?} as a tenant: {queries:.3}"
    );
    ensure!(writes < 1.0 + ALLOWED && queries < 1.0 + ALLOWED, "tenants cost too much");
    Ok(())
}
