//! A Prometheus adds its external labels to what it sends, but its own queries do not see them.
//! So for each of them, a series with that value and a series without the label count as the same.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::cli::client::{Client, Reply};
use crate::dashboard::Datasource;
use crate::model::{Labels, MatchOp, Quoted, TimeRange};
use crate::promql::parse_selector;

/// A matcher, or else a string or a comment, inside which nothing is one.
static MATCHER: LazyLock<Regex> = LazyLock::new(|| {
    let string = r#"(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`)"#;
    Regex::new(&format!(r"((?:\w+|{string})\s*(?:=~|!~|!=|=)\s*{string})|{string}|#.*"))
        .expect("a valid pattern")
});

#[derive(Default)]
pub struct ExternalLabels {
    pub labels: Labels,
    /// Labels that are left out of the comparison, whatever their values.
    pub ignored: Vec<String>,
}

impl ExternalLabels {
    /// Widens each matcher that tells an external label's value from its absence, so that it
    /// selects the same series on both servers.
    pub fn widen(&self, query: &str) -> String {
        let widened = |found: &Captures<'_>| {
            let matchers = parse_selector(&format!("m{{{}}}", found.get(1)?.as_str())).ok()?;
            let matcher = matchers.iter().find(|own| !self.labels.get(own.name()).is_empty())?;
            let value = self.labels.get(matcher.name());
            if matcher.matches(value) == matcher.matches_empty() {
                return None;
            }
            let own = match matcher.op() {
                MatchOp::Equal | MatchOp::NotEqual => regex::escape(matcher.value()),
                _ => matcher.value().into(),
            };
            let operator = if matcher.is_negated() { "!~" } else { "=~" };
            let pattern = format!("(?:{own})|{}|", regex::escape(value));
            Some(format!("{}{operator}{}", Quoted(matcher.name()), Quoted(&pattern)))
        };
        let replace = |found: &Captures<'_>| widened(found).unwrap_or_else(|| found[0].into());
        MATCHER.replace_all(query, replace).into()
    }

    pub fn strip(&self, reply: &mut Reply) {
        let is_kept = |(name, value): &(&str, &str)| {
            self.labels.get(name) != *value && !self.ignored.iter().any(|own| own == name)
        };
        for series in reply.outcome.iter_mut().flat_map(|data| &mut data.series) {
            series.labels = Labels::from_sorted(series.labels.iter().filter(is_kept));
        }
        // A series whose older part was imported without the labels is now one again.
        for data in reply.outcome.iter_mut() {
            let mut places = BTreeMap::new();
            for series in std::mem::take(&mut data.series) {
                let place = *places.entry(series.labels.clone()).or_insert(data.series.len());
                match data.series.get_mut(place) {
                    Some(first) => {
                        first.points.extend(series.points);
                        first.points.sort_by_key(|(time, _)| *time);
                    }
                    None => data.series.push(series),
                }
            }
        }
    }

    /// A selector that hides what other Prometheuses have sent to promgrid, if any have.
    pub fn filter(
        &self,
        reference: &Client,
        ours: &Client,
        range: TimeRange,
    ) -> anyhow::Result<Option<String>> {
        let mut matchers = Vec::new();
        for (name, value) in self.labels.iter() {
            let values = |server: &Client| {
                server.label_values(name, None, range).map_err(anyhow::Error::from_boxed)
            };
            let (mut others, own) = (values(ours)?, values(reference)?);
            others.retain(|other| other != value && !own.contains(other));
            if !others.is_empty() && !self.ignored.iter().any(|own| own == name) {
                let pattern = Vec::from_iter(others.iter().map(|own| regex::escape(own))).join("|");
                matchers.push(format!("{}!~{}", Quoted(name), Quoted(&pattern)));
            }
        }
        Ok((!matchers.is_empty()).then(|| format!("{{__name__!=\"\",{}}}", matchers.join(","))))
    }
}
