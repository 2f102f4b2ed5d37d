//! What the planner's choice takes beside the raw plan, where no panel can help.

use anyhow::Result;
use promgrid::cli::client::Response;
use regex::{Captures, Regex};

use super::figures::Measure;
use super::trial::Trial;

/// The two plans take turns, so that the machine's moods touch both alike.
const TURNS: usize = 20;

pub fn time(trial: &mut Trial<'_>) -> Result<()> {
    // A metric's name, and what can follow that but no function's or label's.
    let metric = Regex::new(r"\b([a-z]+_[a-z_]+|up)(\{|\[|[),]| [/=>*u]|$)")?;
    for (index, query) in trial.workload.queries.iter().enumerate() {
        let (when, mut best) = (query.when(trial.workload, 0), [None::<Response>, None]);
        for turn in 0..TURNS {
            // A matcher on a label that no series has changes no answer, but makes another panel.
            let unique = |found: &Captures<'_>| match &found[2] {
                "{" => format!(r#"{}{{turn!="{turn}","#, &found[1]),
                next => format!(r#"{}{{turn!="{turn}"}}{next}"#, &found[1]),
            };
            let text = metric.replace_all(&query.text, unique);
            for plan in [turn % 2, 1 - turn % 2] {
                let (best, parameter) =
                    (&mut best[plan], [("accuracy", "0.01"), ("summaries", "off")][plan]);
                let response =
                    trial.server.client().query_unread(&text, when, &[parameter])?.success()?;
                if best.as_ref().is_none_or(|best| response.elapsed < best.elapsed) {
                    *best = Some(response);
                }
            }
        }
        let [Some(chosen), Some(raw)] = best else { continue };
        trial.record(Measure::Chosen, query, &chosen, chosen.elapsed);
        trial.record(Measure::RawInTurn, query, &raw, raw.elapsed);
        trial.keep(index, 0, 0.01, chosen);
        // What it has taught the advisor must not slow the next query down.
        trial.contender.settle(&trial.server)?;
    }
    Ok(())
}
