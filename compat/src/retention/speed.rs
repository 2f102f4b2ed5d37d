//! Times dashboards over summarised time, beside VictoriaMetrics on the raw samples.

use anyhow::{Result, ensure};
use promgrid::cli::client::When;

use crate::bench::Contender;
use crate::cluster::panels::View;
use crate::peers::Server;

/// The seconds of some graphs, each timed once: promgrid's, and then VictoriaMetrics's.
#[derive(Clone, Copy, Default)]
struct Times {
    graphs: usize,
    /// Both caches of results are on, and start empty. Some dashboards share their queries.
    opened: [f64; 2],
    /// One step later.
    refreshed: [f64; 2],
}

/// A dashboard's time is the sum of its graphs that have data.
pub fn race(views: &[View], ours: &mut Server, rival: &Server) -> Result<()> {
    let graphs = views.iter().enumerate().flat_map(|(index, view)| {
        view.requests.iter().filter_map(move |request| match request.when {
            When::Range(steps) => Some((index, &request.text, steps)),
            When::Instant(_) => None,
        })
    });
    let graphs = Vec::from_iter(graphs);
    // None where a graph is empty.
    let time = |server: &Server, steps_earlier| -> Result<Vec<Option<f64>>> {
        let times = graphs.iter().map(|(_, text, steps)| {
            let when = When::Range(steps.earlier(steps.interval * steps_earlier));
            let response = server.client().query_unread(text, when, &[])?;
            let has_data = response.text().contains(r#""result":[{"#);
            Ok(has_data.then_some(response.elapsed.as_secs_f64()))
        });
        times.collect()
    };
    // Each server first gets its files into memory, and then has its cache emptied.
    time(ours, 1)?;
    ours.stop()?;
    ours.restart()?;
    Contender::Promgrid.settle(ours)?;
    let own = [time(ours, 1)?, time(ours, 0)?];
    time(rival, 1)?;
    rival.client().get("/internal/resetRollupResultCache", &[])?.success()?;
    let theirs = [time(rival, 1)?, time(rival, 0)?];

    let mut dashboards = vec![Times::default(); views.len()];
    for (graph, &(view, ..)) in graphs.iter().enumerate() {
        let both = |round: usize| Some([own[round][graph]?, theirs[round][graph]?]);
        if let Some((opened, refreshed)) = both(0).zip(both(1)) {
            dashboards[view] = dashboards[view].and(Times { graphs: 1, opened, refreshed });
        }
    }
    println!("\n| Dashboard | Graphs | Opened | Ratio | Refreshed | Ratio |");
    println!("|---|--:|--:|--:|--:|--:|");
    for (view, times) in views.iter().zip(&dashboards).filter(|(_, own)| own.graphs > 0) {
        times.print(&view.dashboard);
    }
    let all = dashboards.into_iter().fold(Times::default(), Times::and);
    ensure!(all.graphs > 0, "no graph has data");
    all.print("All");
    Ok(())
}

impl Times {
    fn and(self, other: Self) -> Self {
        let add = |a: [f64; 2], b: [f64; 2]| [a[0] + b[0], a[1] + b[1]];
        Self {
            graphs: self.graphs + other.graphs,
            opened: add(self.opened, other.opened),
            refreshed: add(self.refreshed, other.refreshed),
        }
    }

    fn print(&self, name: &str) {
        let [opened, refreshed] = [self.opened, self.refreshed]
            .map(|[own, theirs]| format!("{:.1} ms | {:.1}×", own * 1e3, theirs / own));
        println!("| {name} | {} | {opened} | {refreshed} |", self.graphs);
    }
}
