//! Which series exist for a request.

use std::borrow::Cow;

use super::{MatchOp, Matcher};
use crate::model::{Labels, METRIC_NAME};

/// Each is a pass over the index for every selector of a request.
const MOST_ALTERNATIVES: usize = 256;
const KEY_SEPARATOR: char = '\0';

/// The series that a request may read and write. The default is all of them, and each further
/// condition can only narrow it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Restriction {
    labels: Labels,
    /// All of these must accept a series. They are sorted, so that equal restrictions share caches.
    required: Vec<Matcher>,
    /// If there are any, one of these selectors must accept it too.
    alternatives: Vec<Vec<Matcher>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the filters and tenants of one request may combine to {MOST_ALTERNATIVES} alternatives")]
pub struct TooManyAlternatives;

impl Restriction {
    /// Only series with this label, which a write sets where it is absent.
    pub fn with_label(self, name: &str, value: &str) -> Self {
        self.with_selector(&[Matcher::equal(name, value)])
    }

    /// Only series that all the matchers accept. A write sets the labels that they spell out.
    pub fn with_selector(mut self, matchers: &[Matcher]) -> Self {
        let spelled = matchers
            .iter()
            .filter(|matcher| matcher.op() == MatchOp::Equal && matcher.name() != METRIC_NAME)
            .map(|matcher| (matcher.name(), matcher.value()));
        self.labels = spelled.chain(self.labels.iter()).collect();
        self.required = normalised(self.required.iter().chain(matchers));
        self
    }

    /// Only series that one of the selectors accepts. An empty list changes nothing.
    pub fn with_any(mut self, selectors: &[Vec<Matcher>]) -> Result<Self, TooManyAlternatives> {
        let (shared, rests) = factored(selectors);
        self.required = normalised(self.required.iter().chain(&shared));
        if self.alternatives.len().max(1).saturating_mul(rests.len()) > MOST_ALTERNATIVES {
            return Err(TooManyAlternatives);
        } else if !rests.is_empty() {
            self.alternatives = combinations(&self.alternatives, &rests, &[]);
        }
        Ok(self)
    }

    /// Whether every series exists.
    pub fn is_none(&self) -> bool {
        self.required.is_empty() && self.alternatives.is_empty()
    }

    /// What a write adds to each series that lacks it, before [`admits`](Self::admits) is asked.
    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// Whether a series exists, given the value of each of its labels, or `""`.
    pub fn admits<'a>(&self, value_of: impl Fn(&str) -> &'a str) -> bool {
        let accepts = |selector: &Vec<Matcher>| {
            selector.iter().all(|matcher| matcher.matches(value_of(matcher.name())))
        };
        accepts(&self.required)
            && (self.alternatives.is_empty() || self.alternatives.iter().any(accepts))
    }

    pub fn admits_labels(&self, labels: &Labels) -> bool {
        self.admits(|name| labels.get(name))
    }

    /// Whether it is plain that all which exists under this one exists under `other` too.
    pub fn is_within(&self, other: &Self) -> bool {
        let implies = |own: &Vec<Matcher>, theirs: &Vec<Matcher>| {
            theirs.iter().all(|matcher| own.contains(matcher))
        };
        let theirs = other.narrow(&[]);
        self.narrow(&[]).iter().all(|own| theirs.iter().any(|theirs| implies(own, theirs)))
    }

    /// The key under which what a write says about a metric family is stored. Metadata has no
    /// labels, so the key records which series its sender could speak for.
    pub fn metadata_key<'a>(&self, family: &'a str) -> Cow<'a, str> {
        // A sender must not be able to speak for others by naming a family like a key.
        let family = family.split(KEY_SEPARATOR).next().unwrap_or_default();
        if self.is_none() {
            return family.into();
        }
        format!("{family}{KEY_SEPARATOR}{}", serde_json::json!(self.narrow(&[]))).into()
    }

    /// The family in a [`metadata_key`](Self::metadata_key), and its sender's selectors in JSON.
    pub fn split_metadata_key(key: &str) -> (&str, &str) {
        key.split_once(KEY_SEPARATOR).unwrap_or((key, "[]"))
    }

    /// How many selectors [`narrow`](Self::narrow) makes of one, at most.
    pub fn breadth(&self) -> usize {
        self.alternatives.len().max(1)
    }

    /// The selectors, at least one, whose union is what exists of the union of `selectors`. No
    /// selector stands for all series.
    pub fn narrow(&self, selectors: &[Vec<Matcher>]) -> Vec<Vec<Matcher>> {
        combinations(selectors, &self.alternatives, &self.required)
    }
}

/// The name first and the rest sorted, without what accepts everything, so that selectors which
/// differ only in spelling are equal.
pub fn normalised<'a>(matchers: impl IntoIterator<Item = &'a Matcher>) -> Vec<Matcher> {
    let telling = matchers.into_iter().filter(|matcher| !matcher.is_always_true());
    let mut matchers = Vec::from_iter(telling.cloned());
    matchers.sort_by(|a, b| (a.name() != METRIC_NAME, a).cmp(&(b.name() != METRIC_NAME, b)));
    matchers.dedup();
    matchers
}

/// Each of `left` joined with each of `right`, and with `shared`. An empty list asks nothing.
fn combinations(
    left: &[Vec<Matcher>],
    right: &[Vec<Matcher>],
    shared: &[Matcher],
) -> Vec<Vec<Matcher>> {
    const ALL: &[Vec<Matcher>] = &[Vec::new()];
    let [left, right] = [left, right].map(|list| if list.is_empty() { ALL } else { list });
    let pairs = left.iter().flat_map(|left| right.iter().map(move |right| (left, right)));
    let mut joined =
        Vec::from_iter(pairs.map(|(a, b)| normalised(a.iter().chain(b).chain(shared))));
    joined.sort();
    joined.dedup();
    joined
}

/// A union of selectors as the matchers that it implies and the alternatives that remain. Grids
/// serve only one selector, so as little as possible remains.
fn factored(selectors: &[Vec<Matcher>]) -> (Vec<Matcher>, Vec<Vec<Matcher>>) {
    let mut rests = combinations(selectors, &[], &[]);
    let mut shared = rests[0].clone();
    shared.retain(|matcher| rests.iter().all(|rest| rest.contains(matcher)));
    rests.iter_mut().for_each(|rest| rest.retain(|matcher| !shared.contains(matcher)));
    if rests.iter().any(Vec::is_empty) {
        rests.clear();
    } else if let Some(either) = as_one_regex(&rests) {
        shared.push(either);
        rests.clear();
    }
    (shared, rests)
}

/// The one matcher that stands for selectors which each ask for values of the same label.
fn as_one_regex(selectors: &[Vec<Matcher>]) -> Option<Matcher> {
    let name = selectors.first()?.first()?.name();
    let branches = selectors.iter().map(|selector| match &selector[..] {
        [only] if only.name() == name => match only.op() {
            MatchOp::Equal => Some(regex_syntax::escape(only.value())),
            // A quotation that is left open would run on into the next branch.
            MatchOp::Regex if !only.value().contains(r"\Q") => {
                Some(format!("(?:{})", only.value()))
            }
            _ => None,
        },
        _ => None,
    });
    Matcher::new(name, MatchOp::Regex, &branches.collect::<Option<Vec<_>>>()?.join("|")).ok()
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn alternatives_of_one_label_become_one_selector() {
        let team = |name| vec![Matcher::equal("env", "prod"), Matcher::equal("team", name)];
        let restriction = Restriction::default().with_any(&[team("a.b"), team("c")]).unwrap();
        assert_eq!(format!("{:?}", restriction.narrow(&[])), r#"[[env="prod", team=~"a\\.b|c"]]"#);
        assert!(restriction.labels().is_empty());
    }

    #[test]
    fn a_series_exists_exactly_if_it_meets_every_condition() {
        let random = &mut StdRng::seed_from_u64(1);
        let (names, values) = (["a", "b"], ["", "x", "y", "X", "xy"]);
        let patterns = ["", "x", "y", ".*", ".+", "x|y", "(?i)x", r"\Qx", "x.*"];
        let ops = [MatchOp::Equal, MatchOp::NotEqual, MatchOp::Regex, MatchOp::NotRegex];
        let mut union =
            || {
                let matcher = |random: &mut StdRng| {
                    let (name, op) = (names.choose(random).unwrap(), ops.choose(random).unwrap());
                    Matcher::new(name, *op, patterns.choose(random).unwrap()).unwrap()
                };
                Vec::from_iter((0..random.random_range(1..4)).map(|_| {
                    Vec::from_iter((0..random.random_range(1..3)).map(|_| matcher(random)))
                }))
            };
        for _ in 0..1000 {
            let (first, second, asked) = (union(), union(), union());
            let restriction = Restriction::default().with_any(&first).unwrap();
            let restriction = restriction.with_any(&second).unwrap();
            let narrowed = restriction.narrow(&asked);
            for (a, b) in values.iter().flat_map(|a| values.map(|b| (*a, b))) {
                let series = Labels::from([("a", a), ("b", b)]);
                let is_in = |union: &[Vec<Matcher>]| {
                    union.iter().any(|all| all.iter().all(|m| m.matches(series.get(m.name()))))
                };
                let exists = is_in(&first) && is_in(&second);
                assert_eq!(restriction.admits_labels(&series), exists, "{first:?} {second:?}");
                assert_eq!(is_in(&narrowed), exists && is_in(&asked));
            }
        }
    }
}
