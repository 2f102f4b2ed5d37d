//! OpenMetrics text. It has no `# TYPE` lines, under which a reader would respell `le` and
//! `quantile`, and so change series.

use std::io::{self, Write};

use crate::model::{Labels, METRIC_NAME, Millis, is_plain_label_name, is_stale_marker, push_float};

#[derive(Default)]
pub struct Counts {
    pub samples: u64,
    pub stale_markers: u64,
    pub histograms: usize,
}

pub struct Writer<W> {
    output: W,
    counts: Counts,
}

impl<W: Write> Writer<W> {
    pub fn new(output: W) -> Self {
        Self { output, counts: Counts::default() }
    }

    /// Writes the floats, and counts the `histograms` that the format has no place for.
    pub fn series(
        &mut self,
        labels: &Labels,
        floats: impl Iterator<Item = (Millis, f64)>,
        histograms: usize,
    ) -> io::Result<()> {
        self.counts.histograms += histograms;
        let mut line = series_text(labels).into_bytes();
        let series = line.len();
        for (time, value) in floats {
            if is_stale_marker(value) {
                self.counts.stale_markers += 1;
                continue;
            }
            line.truncate(series);
            line.push(b' ');
            push_float(&mut line, value);
            line.push(b' ');
            push_seconds(&mut line, time);
            line.push(b'\n');
            self.output.write_all(&line)?;
            self.counts.samples += 1;
        }
        Ok(())
    }

    /// Only a whole export gets its `# EOF`.
    pub fn finish(mut self) -> io::Result<Counts> {
        self.output.write_all(b"# EOF\n")?;
        self.output.flush()?;
        Ok(self.counts)
    }
}

fn series_text(labels: &Labels) -> String {
    let metric = labels.metric();
    let plain = is_plain_label_name(&metric.replace(':', "_"));
    let pairs = labels.iter().filter(|(name, _)| *name != METRIC_NAME).map(|(name, value)| {
        let name = if is_plain_label_name(name) { name.into() } else { quoted(name) };
        format!("{name}={}", quoted(value))
    });
    let inside =
        Vec::from_iter((!plain).then(|| quoted(metric)).into_iter().chain(pairs)).join(",");
    match (plain, &*inside) {
        (true, "") => metric.into(),
        (true, _) => format!("{metric}{{{inside}}}"),
        (false, _) => format!("{{{inside}}}"),
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

/// Prometheus multiplies a timestamp by 1,000 and cuts off the rest, which makes some a millisecond
/// early. Those get a tenth of a millisecond more.
fn push_seconds(out: &mut Vec<u8>, time: Millis) {
    let seconds = time.as_seconds();
    if (seconds * 1000.0) as i64 == time.0 {
        return push_float(out, seconds);
    }
    push_float(out, (time.0 as f64 * 10.0 + time.0.signum() as f64) / 10_000.0);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_timestamp_survives_prometheuss_truncation() {
        for start in [-5_000, 1_079_000_000_000, 1_700_000_000_000, 2_150_000_000_000] {
            for time in start..start + 10_000 {
                let mut text = Vec::new();
                push_seconds(&mut text, Millis(time));
                let seconds: f64 = str::from_utf8(&text).unwrap().parse().unwrap();
                assert_eq!((seconds * 1000.0) as i64, time);
            }
        }
    }
}
