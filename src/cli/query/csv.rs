//! An answer as CSV: Unix seconds, the value, and then a column for each label.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::value_text;
use crate::cli::client::{Data, seconds};

pub fn write(out: &mut impl Write, data: &Data) -> io::Result<()> {
    let pairs = data.series.iter().flat_map(|series| series.labels.iter());
    let names = BTreeSet::from_iter(pairs.map(|(name, _)| name));
    // `count_values` makes a label that is often called `value`.
    let heading = |own: &str| match names.contains(own) {
        true => format!("__{own}__"),
        false => own.to_owned(),
    };
    let labels = fields(names.iter().copied());
    writeln!(out, "{},{}{labels}", heading("timestamp"), heading("value"))?;
    for series in &data.series {
        let labels = fields(names.iter().map(|name| series.labels.get(name)));
        for (time, point) in &series.points {
            writeln!(out, "{}{}{labels}", seconds(*time), fields([&*value_text(point)]))?;
        }
    }
    Ok(())
}

/// Each after a comma, and quoted as RFC 4180 asks.
fn fields<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    let field = |text: &str| match text.contains([',', '"', '\n', '\r']) {
        true => format!(",\"{}\"", text.replace('"', "\"\"")),
        false => format!(",{text}"),
    };
    texts.into_iter().map(field).collect()
}
