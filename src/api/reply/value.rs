//! A query's value in Prometheus's JSON.

use super::{Document, JSON, Notes, Rows, SUCCESS};
use super::{push_json, push_labels, push_quoted_float, push_time};
use crate::api::error::ApiError;
use crate::exec::{Table, Value};
use crate::model::{Histogram, Millis, Steps, float_text, push_float};

/// `[1700000000.123,"0.12345678901234567"],`
const POINT_BYTES: usize = 40;
/// `[0,"1.0905077326652577","1.189207115002721","12.345678901234567"],`
const BUCKET_BYTES: usize = 66;

/// The reply to a query. `stats` is that key's value, if it was asked for.
pub fn query_document(
    value: Value,
    steps: Steps,
    limit: Option<usize>,
    stats: Option<impl serde::Serialize>,
    mut notes: Notes,
) -> Document<impl Rows> {
    let kind = match value {
        Value::Scalar(..) => "scalar",
        Value::Text(..) => "string",
        Value::Vector(_) => "vector",
        Value::Matrix(_) => "matrix",
    };
    let count = match &value {
        Value::Vector(table) | Value::Matrix(table) => notes.limit(table.len(), limit),
        Value::Scalar(..) | Value::Text(..) => 1,
    };
    let head = [SUCCESS, br#"{"resultType":""#, kind.as_bytes(), br#"","result":["#].concat();
    let mut tail = b"]".to_vec();
    if let Some(stats) = stats {
        tail.extend_from_slice(br#","stats":"#);
        push_json(&mut tail, &stats);
    }
    tail.push(b'}');
    notes.finish(&mut tail);
    let stamps = Stamps::new(if count > 1 { steps } else { steps.slice(0..0) });
    Document { content_type: JSON, head, rows: ValueRows { value, count, stamps }, tail }
}

struct ValueRows {
    value: Value,
    count: usize,
    stamps: Stamps,
}

impl Rows for ValueRows {
    fn count(&self) -> usize {
        self.count
    }

    fn size(&self, row: usize) -> usize {
        let (Value::Vector(table) | Value::Matrix(table)) = &self.value else { return POINT_BYTES };
        let labels = table.labels(row).map(|(name, value)| name.len() + value.len() + 6);
        let buckets = table.histograms(row).map(|(_, h)| h.positive.len() + h.negative.len() + 2);
        (table.points(row) + 1) * POINT_BYTES
            + labels.sum::<usize>()
            + buckets.sum::<usize>() * BUCKET_BYTES
    }

    fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<(), ApiError> {
        let mut pair = |time: Millis, text: &str| {
            push_json(out, &time.as_seconds());
            out.push(b',');
            push_json(out, text);
        };
        match &self.value {
            Value::Scalar(time, value) => pair(*time, &float_text(*value)),
            Value::Text(time, text) => pair(*time, text),
            Value::Vector(table) => {
                self.write_series(table, row, out, [r#","value":"#, r#","histogram":"#, ""]);
            }
            Value::Matrix(table) => {
                self.write_series(table, row, out, [r#","values":["#, r#","histograms":["#, "]"]);
            }
        }
        Ok(())
    }
}

impl ValueRows {
    fn write_series(
        &self,
        table: &Table,
        row: usize,
        out: &mut Vec<u8>,
        [open_floats, open_histograms, close]: [&str; 3],
    ) {
        out.extend_from_slice(br#"{"metric":"#);
        push_labels(out, table.labels(row));
        push_list(out, open_floats, close, |out| {
            let mut step = 0;
            table.floats(row).for_each(|(time, value)| {
                self.stamps.push(out, time, &mut step);
                push_float(out, value);
                out.extend_from_slice(br#""],"#);
            });
        });
        push_list(out, open_histograms, close, |out| {
            for (time, histogram) in table.histograms(row) {
                out.push(b'[');
                push_time(out, time);
                out.push(b',');
                push_histogram(out, histogram);
                out.extend_from_slice(b"],");
            }
        });
        out.push(b'}');
    }
}

/// Appends the items that `push_items` ends with a comma each, or nothing at all if there is none.
#[inline]
fn push_list(out: &mut Vec<u8>, open: &str, close: &str, push_items: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(open.as_bytes());
    push_items(out);
    if out.len() == start + open.len() {
        out.truncate(start);
    } else {
        out.pop();
        out.extend_from_slice(close.as_bytes());
    }
}

fn push_histogram(out: &mut Vec<u8>, histogram: &Histogram) {
    out.extend_from_slice(br#"{"count":"#);
    push_quoted_float(out, histogram.count);
    out.extend_from_slice(br#","sum":"#);
    push_quoted_float(out, histogram.sum);
    push_list(out, r#","buckets":["#, "]", |out| {
        for bucket in histogram.buckets().filter(|bucket| bucket.count != 0.0) {
            out.extend_from_slice(&[b'[', b'0' + bucket.boundary_rule()]);
            for number in [bucket.lower, bucket.upper, bucket.count] {
                out.push(b',');
                push_quoted_float(out, number);
            }
            out.extend_from_slice(b"],");
        }
    });
    out.push(b'}');
}

/// The start of a point, `[1700000000,"`, written once for each step and copied for each series.
struct Stamps {
    steps: Steps,
    stamps: Vec<Stamp>,
}

struct Stamp {
    time: Millis,
    /// Of a fixed size, so that copying it is two moves and no call. The longest time fits.
    text: [u8; 24],
    length: usize,
}

impl Stamps {
    fn new(steps: Steps) -> Self {
        let mut written = Vec::new();
        let stamp = |time| {
            written.clear();
            Self::write(&mut written, time);
            let mut text = [0; _];
            text[..written.len()].copy_from_slice(&written);
            Stamp { time, text, length: written.len() }
        };
        Self { steps, stamps: steps.times().map(stamp).collect() }
    }

    fn write(out: &mut Vec<u8>, time: Millis) {
        out.push(b'[');
        push_time(out, time);
        out.extend_from_slice(br#",""#);
    }

    /// `step` is where `time` is expected, and moves on to where the next is.
    #[inline]
    fn push(&self, out: &mut Vec<u8>, time: Millis, step: &mut usize) {
        let at = |step: usize| self.stamps.get(step).filter(|stamp| stamp.time == time);
        let stamp = at(*step).or_else(|| {
            *step = usize::try_from((time - self.steps.start).0 / self.steps.interval.0).ok()?;
            at(*step)
        });
        let Some(stamp) = stamp else { return Self::write(out, time) };
        let end = out.len() + stamp.length;
        out.extend_from_slice(&stamp.text);
        out.truncate(end);
        *step += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stamps_are_right_across_gaps_and_off_the_steps() {
        let stamps = Stamps::new(Steps::between(Millis(1000), Millis(5000), Millis(500)));
        let (mut out, mut step) = (Vec::new(), 0);
        for time in [-500, 1000, 1500, 4000, 4001, 4500, 9000] {
            stamps.push(&mut out, Millis(time), &mut step);
        }
        assert_eq!(out, br#"[-0.500,"[1,"[1.500,"[4,"[4.001,"[4.500,"[9,""#);
        assert_eq!(Stamps::new(Steps::instant(Millis::MIN)).stamps[0].length, 24);
    }
}
