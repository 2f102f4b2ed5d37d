//! Compares promgrid's answers with a real Prometheus's, on listed or on random queries.

mod data;
mod demo;
mod generator;
mod known;
mod troubled;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use promgrid::cli::client::{Reply, When};
use promgrid::cli::verify::{Tolerance, compare};
use promgrid::model::{Millis, Steps};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::bench::Contender;
use crate::peers::{Launch, Program, Server};
pub use data::{DataSet, LENGTH, START};

/// Sums that cancel to nearly nothing keep the rounding of their terms, which stay below a million.
const ABSOLUTE_TOLERANCE: f64 = 1e-9;
const MOST_SHOWN: usize = 500;

#[derive(clap::Args)]
#[group(id = "source", required = true, args = ["queries", "random"])]
pub struct Args {
    /// JSON lines, each with an `expr`. Each is asked as an instant and as a range query
    #[arg(long)]
    queries: Option<PathBuf>,
    /// How many random queries to ask
    #[arg(long)]
    random: Option<u64>,
    /// For the data and the random queries
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// [default: demo for listed queries, troubled for random ones]
    #[arg(long)]
    data: Option<DataSet>,
    /// promgrid's `summaries` parameter
    #[arg(long)]
    summaries: Option<String>,
    /// Also print each query whose difference has a known cause
    #[arg(long)]
    show_known: bool,
}

/// A line of a query list. Differences are printed in this form, so that they can be asked again.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Case {
    pub expr: String,
    /// One step stands for an instant query.
    steps: Option<Steps>,
    /// The operands whose series an operator may drop, so that promgrid need not read them.
    #[serde(default)]
    droppable: Vec<String>,
}

enum Verdict {
    Agrees { has_data: bool, is_summarised: bool },
    Differs { known: Option<&'static str>, description: String },
}

struct Pair<'a> {
    reference: Server,
    ours: Server,
    parameters: Vec<(&'a str, &'a str)>,
}

pub fn run(args: Args) -> Result<()> {
    let (cases, usual_data) = match (&args.queries, args.random) {
        (Some(path), _) => (read_queries(path)?, DataSet::Demo),
        (None, count) => {
            let cases = (0..count.unwrap_or(0)).map(|index| generator::case(args.seed, index));
            (cases.collect(), DataSet::Troubled)
        }
    };
    ensure!(!cases.is_empty(), "there are no queries");
    let mut pair = Pair::start()?;
    pair.parameters.extend(args.summaries.as_deref().map(|value| ("summaries", value)));
    args.data.unwrap_or(usual_data).load(args.seed, &pair.reference, &mut pair.ours)?;
    let needs_summaries = args.summaries.as_deref() == Some("prefer");
    if needs_summaries {
        Contender::Promgrid.settle(&pair.ours)?;
    }
    let verdicts = cases.par_iter().map(|case| pair.judge(case)).collect::<Result<Vec<_>>>()?;
    report(&cases, &verdicts, args.show_known)?;
    let is_summarised =
        |verdict: &&_| matches!(verdict, Verdict::Agrees { is_summarised: true, .. });
    let summarised = verdicts.iter().filter(is_summarised).count();
    println!("{summarised} of those that agree came from summaries");
    ensure!(!needs_summaries || summarised * 50 > cases.len(), "that is too few to show much");
    Ok(())
}

pub fn read_queries(path: &Path) -> Result<Vec<Case>> {
    let name = || path.display().to_string();
    let text = std::fs::read_to_string(path).with_context(name)?;
    let cases = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter();
    cases.collect::<Result<_, _>>().with_context(name)
}

impl Pair<'_> {
    fn start() -> Result<Self> {
        let experimental = "--enable-feature=promql-experimental-functions";
        let reference = Launch::new(Program::Prometheus).args([
            "--web.enable-remote-write-receiver",
            "--enable-feature=native-histograms,promql-duration-expr",
            experimental,
        ]);
        let ours = Launch::new(Program::Promgrid).arg(experimental);
        Ok(Self { reference: reference.start()?, ours: ours.start()?, parameters: Vec::new() })
    }

    fn judge(&self, case: &Case) -> Result<Verdict> {
        let end = START + Millis::minutes(75);
        let usual = [
            Steps::instant(end),
            Steps::between(end - Millis::minutes(10), end, Millis::seconds(10)),
        ];
        let (mut has_data, mut is_summarised) = (false, false);
        for &steps in case.steps.as_ref().map_or(&usual[..], std::slice::from_ref) {
            let when =
                if steps.count == 1 { When::Instant(steps.start) } else { When::Range(steps) };
            let reference = self.reference.client().query(&case.expr, when, &[])?;
            let ours = self.ours.client().query(&case.expr, when, &self.parameters)?;
            match self.judge_replies(case, &reference, &ours)? {
                Verdict::Agrees { has_data: here, is_summarised: too } => {
                    (has_data, is_summarised) = (has_data || here, is_summarised || too);
                }
                other => return Ok(other),
            }
        }
        Ok(Verdict::Agrees { has_data, is_summarised })
    }

    fn judge_replies(&self, case: &Case, reference: &Reply, ours: &Reply) -> Result<Verdict> {
        let query = &case.expr;
        let tolerance = Tolerance { absolute: ABSOLUTE_TOLERANCE, ..Tolerance::of(query, 0.0) };
        let (known, description) = match compare(reference, ours, &tolerance) {
            Err(difference) => (known::answers(query, ours, &difference), difference.to_string()),
            Ok(agreement) => {
                let [theirs, own] = [reference, ours].map(|reply| known::notes(query, reply));
                if theirs == own || reference.outcome.is_err() {
                    let is_summarised =
                        ours.accuracy.as_ref().is_some_and(|it| it.summarised > 0.0);
                    return Ok(Verdict::Agrees { has_data: agreement.points > 0, is_summarised });
                }
                let when_alone = self.notes_of_droppable_operands(case)?;
                let extra = own.difference(&theirs).map(|note| known::extra_note(note));
                let missing =
                    theirs.difference(&own).map(|note| known::missing_note(note, &when_alone));
                let known = extra.chain(missing).min().flatten();
                (known, format!("promgrid notes {own:?}, the reference {theirs:?}"))
            }
        };
        Ok(Verdict::Differs { known, description })
    }

    /// At the case's own steps, and over all the data, as a subquery has steps of its own.
    fn notes_of_droppable_operands(&self, case: &Case) -> Result<BTreeSet<String>> {
        let all = Steps::between(START, START + LENGTH, Millis::seconds(5));
        let mut notes = BTreeSet::new();
        for operand in &case.droppable {
            for steps in case.steps.into_iter().chain([all]) {
                let reply = self.ours.client().query(operand, When::Range(steps), &[])?;
                notes.extend(known::notes(operand, &reply));
            }
        }
        Ok(notes)
    }
}

fn report(cases: &[Case], verdicts: &[Verdict], show_known: bool) -> Result<()> {
    let (mut agree, mut with_data, mut differ, mut expected) = (0, 0, 0, BTreeMap::new());
    for (case, verdict) in cases.iter().zip(verdicts) {
        match verdict {
            Verdict::Agrees { has_data, .. } => {
                agree += 1;
                with_data += usize::from(*has_data);
            }
            Verdict::Differs { known, description } => {
                *known.map_or(&mut differ, |reason| expected.entry(reason).or_insert(0)) += 1;
                if known.map_or(differ <= MOST_SHOWN, |_| show_known) {
                    println!("{}\n    {description}", serde_json::to_string(case)?);
                }
            }
        }
    }
    for (reason, count) in &expected {
        println!("{count:5} known: {reason}");
    }
    let expected: usize = expected.values().sum();
    println!(
        "{agree} agree ({with_data} with data), {expected} known differences, {differ} differ"
    );
    ensure!(differ == 0, "some answers differ");
    ensure!(with_data * 2 > cases.len(), "too few queries return data for this to show much");
    Ok(())
}
