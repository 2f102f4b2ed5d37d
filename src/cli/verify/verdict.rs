//! One query's outcome on both servers, and how it is reported.

use std::fmt;
use std::time::Duration;

use anyhow::Result;

use super::external::ExternalLabels;
use super::{Agreement, Difference, Tolerance, compare};
use crate::cli::client::{Client, Refusal, Reply, When, printable};
use crate::dashboard::unfilled;
use crate::model::Accuracy;

/// The rest of a longer query is shown only where something is wrong with it.
const SHOWN_CHARACTERS: usize = 70;

pub struct Servers {
    pub reference: Client,
    pub ours: Client,
    pub accuracy: Option<Accuracy>,
    pub external: ExternalLabels,
    /// A selector for those of promgrid's series that the reference should have too.
    pub filter: Option<String>,
}

pub struct Verdict {
    title: Option<String>,
    text: String,
    reference_time: Duration,
    reference_refusal: Option<Refusal>,
    /// promgrid as the query is written, and then at the chosen accuracy.
    attempts: Vec<Attempt>,
}

struct Attempt {
    time: Duration,
    outcome: Result<Agreement, Box<Difference>>,
}

enum Finding<'a> {
    Agrees { points: usize },
    Differs { difference: &'a Difference, is_approximate: bool },
    Empty,
    Refused(&'a Refusal),
}

#[derive(Default)]
pub struct Tally {
    pub agree: usize,
    pub differ: usize,
    empty: usize,
    pub refused: usize,
    pub foreign: usize,
    /// Panels and dashboards that the files only refer to.
    pub elsewhere: usize,
}

impl Servers {
    pub fn heading(&self) -> String {
        let approximate = self.accuracy.map_or(String::new(), |accuracy| {
            format!(" {:>11} {:>8}", format!("at {accuracy}"), "error")
        });
        format!(
            "{:7} {:>8} {:>11} {:>11}{approximate}  query",
            "", "points", "Prometheus", "promgrid"
        )
    }

    pub fn judge(&self, title: Option<String>, text: String, when: When) -> Result<Verdict> {
        let query = self.external.widen(&text);
        let mut reference = self.reference.query(&query, when, &[])?;
        self.external.strip(&mut reference);
        let mut attempts = Vec::new();
        for accuracy in [None].into_iter().chain(self.accuracy.map(|own| Some(own.to_string()))) {
            let accuracy = accuracy.as_deref().map(|accuracy| ("accuracy", accuracy));
            let filter = self.filter.as_deref().map(|filter| ("extra_filters[]", filter));
            let parameters = Vec::from_iter(accuracy.into_iter().chain(filter));
            let mut ours = self.ours.query(&query, when, &parameters)?;
            self.external.strip(&mut ours);
            let outcome = compare(&reference, &ours, &Tolerance::of(&text, promised_error(&ours)));
            attempts.push(Attempt { time: ours.elapsed, outcome });
        }
        let (reference_time, reference_refusal) = (reference.elapsed, reference.outcome.err());
        Ok(Verdict { title, text, reference_time, reference_refusal, attempts })
    }
}

/// Read from the reply, because a comment in the query can set it too. An error in rank or in a
/// total puts no limit on a value, whose real error is then reported and not judged.
fn promised_error(reply: &Reply) -> f64 {
    match reply.accuracy.as_ref().and_then(|achieved| achieved.requested.parse().ok()) {
        None | Some(Accuracy::Exact) => 0.0,
        Some(Accuracy::Relative(error)) => error,
        Some(Accuracy::Rank(_) | Accuracy::Total(_) | Accuracy::BestEffort) => f64::MAX,
    }
}

impl Verdict {
    fn finding(&self) -> Finding<'_> {
        let mut points = 0;
        for (index, attempt) in self.attempts.iter().enumerate() {
            match &attempt.outcome {
                Ok(agreement) => points = points.max(agreement.points),
                Err(difference) => {
                    return Finding::Differs { difference, is_approximate: index > 0 };
                }
            }
        }
        match &self.reference_refusal {
            Some(refusal) => Finding::Refused(refusal),
            None if points == 0 => Finding::Empty,
            None => Finding::Agrees { points },
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let finding = self.finding();
        let (word, points) = match finding {
            Finding::Agrees { points } => ("ok", points.to_string()),
            Finding::Differs { .. } => ("DIFFERS", String::new()),
            Finding::Empty => ("no data", String::new()),
            Finding::Refused(_) => ("REFUSED", String::new()),
        };
        let milliseconds = |time: Duration| format!("{:.1} ms", time.as_secs_f64() * 1000.0);
        write!(f, "{word:7} {points:>8} {:>11}", milliseconds(self.reference_time))?;
        for attempt in &self.attempts {
            write!(f, " {:>11}", milliseconds(attempt.time))?;
        }
        if let Some(Attempt { outcome, .. }) = self.attempts.get(1) {
            let error = outcome.as_ref().map(|own| format!("{:.3}%", own.worst_error * 100.0));
            write!(f, " {:>8}", error.unwrap_or_default())?;
        }

        let title = self.title.as_ref().map_or(String::new(), |title| format!("{title}: "));
        let words: Vec<_> = self.text.split_whitespace().collect();
        let name = printable(&format!("{title}{}", words.join(" ")));
        match (&finding, name.char_indices().nth(SHOWN_CHARACTERS)) {
            (Finding::Agrees { .. }, Some((cut, _))) => write!(f, "  {}…", &name[..cut])?,
            _ => write!(f, "  {name}")?,
        }
        match finding {
            Finding::Agrees { .. } => return Ok(()),
            Finding::Differs { difference, is_approximate } => {
                let which = if is_approximate { "the approximate answer: " } else { "" };
                write!(f, "\n        {which}{difference}")?;
            }
            Finding::Refused(refusal) => write!(f, "\n        both refuse it: {refusal}")?,
            Finding::Empty => {}
        }
        match unfilled(&self.text) {
            Some(name) => write!(f, "\n        ${name} has no value: give one with --var {name}=…"),
            None => Ok(()),
        }
    }
}

impl Tally {
    pub fn count(&mut self, verdict: &Verdict) {
        *match verdict.finding() {
            Finding::Agrees { .. } => &mut self.agree,
            Finding::Differs { .. } => &mut self.differ,
            Finding::Empty => &mut self.empty,
            Finding::Refused(_) => &mut self.refused,
        } += 1;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} agree, {} differ", self.agree, self.differ)?;
        let others = [
            (self.empty, "without data on both servers"),
            (self.refused, "refused by both"),
            (self.foreign, "left out as not PromQL"),
            (self.elsewhere, "left out as kept elsewhere"),
        ];
        let mut others = others.into_iter().filter(|(count, _)| *count > 0);
        others.try_for_each(|(count, what)| write!(f, ", {count} {what}"))
    }
}
