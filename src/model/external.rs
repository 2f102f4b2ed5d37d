//! The labels that name a server to those who read several. No stored series needs to have them.

use super::{Labels, MatchOp, Matcher, Restriction, TooManyAlternatives};

/// Labels that every series appears to have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ExternalLabels {
    labels: Labels,
    /// Whether they replace a series' own label of the same name.
    overrides: bool,
    /// Names that matchers see and results lack, whether they are external or a series' own.
    hidden: Vec<String>,
}

impl ExternalLabels {
    /// Prometheus's rule: a series keeps its own label.
    pub fn filling(labels: Labels) -> Self {
        Self { labels, ..Self::default() }
    }

    /// Thanos's rule: the external label wins. Thanos chooses servers by these labels, and takes
    /// results that agree in them for replicas, so no series may contradict them.
    pub fn overriding(labels: Labels) -> Self {
        Self { labels, overrides: true, ..Self::default() }
    }

    /// Leaves these labels out of results, as a reader asks who merges replicas.
    pub fn hiding(self, names: &[String]) -> Self {
        Self { hidden: names.to_vec(), ..self }
    }

    /// The value that the label has in every result, which is `""` for a hidden one.
    pub fn constant(&self, name: &str) -> Option<&str> {
        if self.hidden.iter().any(|hidden| hidden == name) {
            return Some("");
        }
        Some(self.labels.get(name)).filter(|value| self.overrides && !value.is_empty())
    }

    /// The names that have a [`constant`](Self::constant). Some may come twice.
    pub fn constant_names(&self) -> impl Iterator<Item = &str> {
        let overriding = self.labels.iter().filter(|_| self.overrides).map(|(name, _)| name);
        overriding.chain(self.hidden.iter().map(String::as_str))
    }

    /// A series' labels as a reader sees them.
    pub fn added_to(&self, own: &Labels) -> Labels {
        let (weaker, stronger) = match self.overrides {
            true => (own, &self.labels),
            false => (&self.labels, own),
        };
        let is_shown = |(name, _): &(&str, &str)| !self.hidden.iter().any(|own| own == name);
        weaker.iter().chain(stronger.iter()).filter(is_shown).collect()
    }

    /// The selector as it is once the matchers on overriding labels are decided. If one of those
    /// fails, it accepts nothing.
    pub fn decide(&self, selector: &[Matcher]) -> Vec<Matcher> {
        let undecided = |matcher: &Matcher| match self.labels.get(matcher.name()) {
            value if value.is_empty() || !self.overrides => Some(matcher.clone()),
            value if matcher.matches(value) => None,
            _ => Matcher::new(matcher.name(), MatchOp::NotRegex, ".*").ok(),
        };
        selector.iter().filter_map(undecided).collect()
    }

    /// The selectors, at least one, whose union is the stored series that `selector` accepts once
    /// they have these labels.
    pub fn stored(&self, selector: &[Matcher]) -> Result<Vec<Vec<Matcher>>, TooManyAlternatives> {
        let (mut rest, mut conditions) = (self.decide(selector), Restriction::default());
        for (name, value) in self.labels.iter().filter(|_| !self.overrides) {
            let mut own = Vec::from_iter(rest.extract_if(.., |matcher| matcher.name() == name));
            let accepts = |value| own.iter().all(|matcher| matcher.matches(value));
            conditions = match (accepts(value), accepts("")) {
                (true, false) => conditions.with_any(&[vec![Matcher::equal(name, "")], own])?,
                (false, true) => {
                    own.extend(Matcher::new(name, MatchOp::NotEqual, ""));
                    conditions.with_selector(&own)
                }
                _ => conditions.with_selector(&own),
            };
        }
        Ok(conditions.narrow(&[rest]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_series_is_found_exactly_if_its_labels_match_as_a_reader_sees_them() {
        let ops = [MatchOp::Equal, MatchOp::NotEqual, MatchOp::Regex, MatchOp::NotRegex];
        let patterns = ["", "0", "1", "0|1", "|1", ".+", ".*"];
        let on = |name| {
            let all = ops.iter().flat_map(|&op| patterns.map(|own| Matcher::new(name, op, own)));
            Vec::from_iter(all.map(Result::unwrap))
        };
        let (firsts, seconds) = (on("shard"), [on("shard"), on("job")].concat());
        let labels = Labels::from([("shard", "0")]);
        for (external, wins) in [
            (ExternalLabels::filling(labels.clone()), false),
            (ExternalLabels::overriding(labels), true),
        ] {
            for (first, second) in firsts.iter().flat_map(|a| seconds.iter().map(move |b| (a, b))) {
                let selector = [first.clone(), second.clone()];
                let stored = external.stored(&selector).unwrap();
                for shard in ["", "0", "1", "2"] {
                    let own = Labels::from([("job", "1"), ("shard", shard)]);
                    let shown = if wins || shard.is_empty() { "0" } else { shard };
                    let seen = Labels::from([("job", "1"), ("shard", shown)]);
                    let accepts = |selector: &[Matcher], labels: &Labels| {
                        selector.iter().all(|matcher| matcher.matches(labels.get(matcher.name())))
                    };
                    let is_found = stored.iter().any(|selector| accepts(selector, &own));
                    assert_eq!(is_found, accepts(&selector, &seen), "{selector:?} on {own}");
                    assert_eq!(external.added_to(&own), seen);
                }
            }
        }
    }
}
