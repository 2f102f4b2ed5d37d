//! OpenMetrics and Prometheus's text format, which differ too little to need two readers.

mod clock;
mod series;

use std::borrow::Cow;

pub use clock::{Clock, Unit};

use self::series::Dialect;
use super::batch::Batcher;
use crate::model::{BUCKET_LABEL, Exemplar, Metadata, MetricKind, Millis};

/// Why a line is left out.
pub type BadLine = Cow<'static, str>;

pub struct TextReader {
    clock: Clock,
    /// The family that the comments last described, and what they said.
    family: String,
    metadata: Metadata,
    /// The series of the line before, as text. Most files list a series' samples together.
    previous: String,
}

impl TextReader {
    pub fn new(clock: Clock) -> Self {
        let (family, metadata, previous) = Default::default();
        Self { clock, family, metadata, previous }
    }

    /// Takes a line with no blanks at either end.
    #[inline]
    pub fn read(&mut self, line: &str, batcher: &mut Batcher<'_>) -> Result<(), BadLine> {
        match line.strip_prefix('#') {
            Some(comment) => self.comment(comment.trim_ascii_start(), batcher),
            None if line.is_empty() => Ok(()),
            None => self.sample(line, batcher),
        }
    }

    fn sample(&mut self, line: &str, batcher: &mut Batcher<'_>) -> Result<(), BadLine> {
        let has_comments = !self.family.is_empty();
        let dialect = || if has_comments { Dialect::Exposition } else { Dialect::of(line) };
        let (text, rest) = match line.strip_prefix(&*self.previous) {
            Some(rest) if self.previous.ends_with('}') => (&line[..self.previous.len()], rest),
            _ => series::split(line, dialect())
                .inspect(|(text, _)| (*text).clone_into(&mut self.previous))?,
        };
        let (numbers, exemplar) = rest.split_once('#').unwrap_or((rest, ""));
        let slot = batcher.slot(text.as_bytes(), || {
            let labels = series::parse(text, dialect(), self.numeric_label(text))?;
            if labels.metric().is_empty() { Err("the series has no name") } else { Ok(labels) }
                .map_err(BadLine::from)
        })?;
        let (value, time) = value_and_time(numbers)?;
        let time = time.map_or(Ok(self.clock.default), |time| self.clock.read(time))?;
        batcher.float(slot, time, value);
        // Anything else after the `#` is a comment.
        if exemplar.trim_ascii_start().starts_with('{') {
            let exemplar = read_exemplar(exemplar.trim_ascii_start(), time);
            batcher.exemplar(slot, exemplar.map_err(|cause| format!("in the exemplar, {cause}"))?);
        }
        Ok(())
    }

    fn numeric_label(&self, series: &str) -> Option<&'static str> {
        let in_family = series.trim_start_matches(['{', '"']).starts_with(&self.family);
        match self.metadata.kind {
            MetricKind::Histogram if in_family => Some(BUCKET_LABEL),
            MetricKind::Summary if in_family => Some("quantile"),
            _ => None,
        }
    }

    fn comment(&mut self, comment: &str, batcher: &mut Batcher<'_>) -> Result<(), BadLine> {
        let (keyword, mut rest) = first_word(comment);
        if !matches!(keyword, "HELP" | "TYPE" | "UNIT") {
            return Ok(());
        }
        let family = match rest.strip_prefix('"') {
            Some(name) => {
                rest = name;
                series::unescape(series::quoted(&mut rest)?)
            }
            None => {
                let (name, after) = first_word(rest);
                rest = after;
                name.into()
            }
        };
        if family != self.family {
            self.end_family(batcher);
            self.family = family.into();
        }
        match keyword {
            "HELP" => self.metadata.help = series::unescape(rest.trim_ascii_start()).into(),
            "UNIT" => self.metadata.unit = first_word(rest).0.into(),
            _ => self.metadata.kind = kind(first_word(rest).0)?,
        }
        Ok(())
    }

    pub fn end_family(&mut self, batcher: &mut Batcher<'_>) {
        let metadata = std::mem::take(&mut self.metadata);
        if metadata != Metadata::default() {
            batcher.metadata(&self.family, &metadata);
        }
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_ascii_start();
    let (word, rest) = text.split_once([' ', '\t']).unwrap_or((text, ""));
    (word, rest.trim_ascii_start())
}

fn kind(word: &str) -> Result<MetricKind, BadLine> {
    match &*word.to_ascii_lowercase() {
        "untyped" => Ok(MetricKind::Unknown),
        name => serde_json::from_value(name.into())
            .map_err(|_| format!("{} is not a metric type", shown(word)).into()),
    }
}

#[inline]
fn value_and_time(text: &str) -> Result<(f64, Option<&str>), BadLine> {
    let mut words = text.split_ascii_whitespace();
    let value = words.next().ok_or("there is no value")?;
    let value = value.parse().map_err(|_| format!("the value {} is not a number", shown(value)))?;
    match (words.next(), words.next()) {
        (time, None) => Ok((value, time)),
        (_, Some(more)) => Err(format!("{} follows the timestamp", shown(more)).into()),
    }
}

fn read_exemplar(text: &str, sample_time: Millis) -> Result<Exemplar, BadLine> {
    let (labels, numbers) = series::split(text, Dialect::Exposition)?;
    let (value, time) = value_and_time(numbers)?;
    let time = time.map_or(Ok(sample_time), Clock::seconds)?;
    Ok(Exemplar { labels: series::parse(labels, Dialect::Exposition, None)?, time, value })
}

/// The start of some text, for a message.
fn shown(text: &str) -> String {
    format!("{:?}", String::from_iter(text.chars().take(40)))
}
