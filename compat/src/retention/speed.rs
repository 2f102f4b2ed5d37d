//! Times dashboards over summarised time, beside VictoriaMetrics on the raw samples.

use anyhow::{Result, ensure};
use promgrid::cli::client::When;

use crate::bench::Contender;
use crate::cluster::panels::View;
use crate::peers::Server;

/// A dashboard's time is the sum of its graphs that have data, each at the quicker of two tries.
/// Neither server has a cache of results for these.
pub fn race(views: &[View], ours: &Server, rival: &Server) -> Result<()> {
    println!(
        "\n| Dashboard | Graphs | promgrid, ms | VictoriaMetrics, ms | Ratio |\n|---|---|---|---|---|"
    );
    let row = |name: &str, (graphs, own, theirs): (usize, f64, f64)| {
        println!(
            "| {name} | {graphs} | {:.1} | {:.0} | {:.1} |",
            own * 1e3,
            theirs * 1e3,
            theirs / own
        );
    };
    let mut all = (0, 0.0, 0.0);
    for view in views {
        let mut total = (0, 0.0, 0.0);
        for request in view.requests.iter().filter(|own| matches!(own.when, When::Range(_))) {
            let time = |server: &Server, more| -> Result<Option<f64>> {
                let ask = || server.client().query_unread(&request.text, request.when, more);
                let (first, second) = (ask()?, ask()?);
                let has_data = second.text().contains(r#""result":[{"#);
                Ok(has_data.then(|| first.elapsed.min(second.elapsed).as_secs_f64()))
            };
            if let Some(own) = time(ours, &[])?
                && let Some(theirs) = time(rival, Contender::VictoriaMetrics.raw())?
            {
                total = (total.0 + 1, total.1 + own, total.2 + theirs);
            }
        }
        if total.0 > 0 {
            row(&view.dashboard, total);
        }
        all = (all.0 + total.0, all.1 + total.1, all.2 + total.2);
    }
    row("All", all);
    ensure!(all.0 > 0, "no graph has data");
    Ok(())
}
