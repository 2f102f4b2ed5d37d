//! What the index knows: labels, series, metadata and exemplars.

use axum::http::StatusCode;
use axum::response::IntoResponse;

use crate::api::app::Call;
use crate::api::error::ApiError;
use crate::api::reply::{Document, JSON, Notes, Reply, Rows, SUCCESS, SeriesList};
use crate::api::reply::{push_json, push_labels, push_quoted_float, push_time};
use crate::engine::{Held, Lane};
use crate::model::{Cancel, Exemplar, Labels};
use crate::promql;

pub fn label_names(call: &Call, _: &Cancel) -> Reply {
    let (limit, range) = (call.params.limit()?, call.params.range()?);
    reply_with_list(call, call.view()?.label_names(&call.params.narrow_selectors()?, range)?, limit)
}

pub fn label_values(call: &Call, _: &Cancel) -> Reply {
    let name = call.params.get("name").unwrap_or_default();
    let unescaped = unescape_name(name);
    let (limit, range) = (call.params.limit()?, call.params.range()?);
    let values = call.view()?.label_values(
        unescaped.as_deref().unwrap_or(name),
        &call.params.narrow_selectors()?,
        range,
        one_more(limit),
    )?;
    reply_with_list(call, values, limit)
}

/// The one past the limit shows that something was left out.
fn one_more(limit: Option<usize>) -> Option<usize> {
    limit.map(|limit| limit.saturating_add(1))
}

fn reply_with_list(call: &Call, mut list: Held<Vec<String>>, limit: Option<usize>) -> Reply {
    let mut notes = Notes::default();
    let kept = notes.limit(list.len(), limit);
    list.value.truncate(kept);
    list_document(list, &notes).send(call, Lane::Lookup)
}

impl Rows for Held<Vec<String>> {
    fn count(&self) -> usize {
        self.len()
    }

    fn size(&self, row: usize) -> usize {
        self[row].len() + 3
    }

    fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<(), ApiError> {
        push_json(out, &self[row]);
        Ok(())
    }
}

/// Reads a name such as `U__http_2e_status__code`, in which `__` is `_` and `_2e_` is U+002E.
fn unescape_name(escaped: &str) -> Option<String> {
    let mut parts = escaped.strip_prefix("U__")?.split('_');
    let mut name = parts.next()?.to_owned();
    while let Some(code) = parts.next() {
        name.push(match code {
            "" => '_',
            _ => char::from_u32(u32::from_str_radix(code, 16).ok()?)?,
        });
        name.push_str(parts.next()?);
    }
    Some(name)
}

pub fn series(call: &Call, _: &Cancel) -> Reply {
    call.params.require_selector()?;
    let (limit, range) = (call.params.limit()?, call.params.range()?);
    let (view, selectors) = (call.view()?, call.params.narrow_selectors()?);
    let mut series = SeriesList::new(view.budget().reserve(0)?);
    view.series(&selectors, range, one_more(limit), |labels, rows| series.extend(labels, rows))?;
    let mut notes = Notes::default();
    series.finish(notes.limit(series.count(), limit));
    list_document(series, &notes).send(call, Lane::Lookup)
}

fn list_document<R>(rows: R, notes: &Notes) -> Document<R> {
    let mut tail = b"]".to_vec();
    notes.finish(&mut tail);
    Document { content_type: JSON, head: [SUCCESS, b"["].concat(), rows, tail }
}

/// About what labels take as text, with their quotes.
pub fn written_size(labels: &Labels) -> usize {
    labels.as_bytes().len() * 3 / 2
}

pub fn metadata(call: &Call, _: &Cancel) -> Reply {
    let count = |name| match call.params.parsed::<i64>(name) {
        Ok(count) => Ok(count.and_then(|count| usize::try_from(count).ok())),
        Err(_) => Err(ApiError::bad_data(format_args!("{name} must be a number"))),
    };
    let (limit, per_metric) = (count("limit")?, count("limit_per_metric")?);
    let Held { value: mut families, memory: _memory } =
        call.view()?.metadata(call.params.get("metric"))?;
    if let Some(first_dropped) = limit.and_then(|limit| families.keys().nth(limit)).cloned() {
        families.split_off(&first_dropped);
    }
    if let Some(per_metric @ 1..) = per_metric {
        families.values_mut().for_each(|entries| entries.truncate(per_metric));
    }
    call.reply(&families)
}

pub fn exemplars(call: &Call, _: &Cancel) -> Reply {
    let (view, range) = (call.view()?, call.params.ordered_range()?);
    let text = call.params.get("query").unwrap_or_default();
    let selectors = promql::selectors(text, view.options().features).map_err(ApiError::bad_data)?;
    if selectors.is_empty() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    list_document(view.exemplars(&selectors, range)?, &Notes::default()).send(call, Lane::Lookup)
}

impl Rows for Held<Vec<(Labels, Vec<Exemplar>)>> {
    fn count(&self) -> usize {
        self.len()
    }

    fn size(&self, row: usize) -> usize {
        let (series, exemplars) = &self[row];
        let sizes = exemplars.iter().map(|exemplar| written_size(&exemplar.labels) + 64);
        written_size(series) + sizes.sum::<usize>()
    }

    fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<(), ApiError> {
        let (series, exemplars) = &self[row];
        out.extend_from_slice(br#"{"seriesLabels":"#);
        push_labels(out, series.iter());
        out.extend_from_slice(br#","exemplars":["#);
        for (index, exemplar) in exemplars.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            out.extend_from_slice(br#"{"labels":"#);
            push_labels(out, exemplar.labels.iter());
            out.extend_from_slice(br#","value":"#);
            push_quoted_float(out, exemplar.value);
            out.extend_from_slice(br#","timestamp":"#);
            push_time(out, exemplar.time);
            out.push(b'}');
        }
        out.extend_from_slice(b"]}");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_names_are_read_and_broken_ones_are_left() {
        assert_eq!(unescape_name("U__http_2e_status__code").unwrap(), "http.status_code");
        assert_eq!(unescape_name("U___1f600__2e_").unwrap(), "😀.");
        for plain in ["job", "U__a_2e", "U__a_zz_", "U__a_d800_"] {
            assert_eq!(unescape_name(plain), None, "{plain}");
        }
    }
}
