//! Prometheus's relabelling, for series that are written and alerts that are sent.

use md5::{Digest, Md5};
use serde::Deserialize;

use super::{Labels, Pattern};

/// The labels after each rule in turn, or none if a rule drops them.
pub fn relabel(labels: &Labels, rules: &[RelabelRule]) -> Option<Labels> {
    let mut draft = Draft::of(labels);
    rules.iter().all(|rule| rule.apply(&mut draft)).then(|| draft.finish())
}

/// One entry of a list of `relabel_configs`, checked as Prometheus checks it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Written")]
pub struct RelabelRule {
    action: Action,
    sources: Vec<String>,
    separator: String,
    regex: Pattern,
    modulus: u64,
    target: String,
    replacement: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Action {
    Replace,
    Keep,
    Drop,
    KeepEqual,
    DropEqual,
    HashMod,
    LabelMap,
    LabelDrop,
    LabelKeep,
    Lowercase,
    Uppercase,
}

const ACTIONS: [(&str, Action); 11] = [
    ("replace", Action::Replace),
    ("keep", Action::Keep),
    ("drop", Action::Drop),
    ("keepequal", Action::KeepEqual),
    ("dropequal", Action::DropEqual),
    ("hashmod", Action::HashMod),
    ("labelmap", Action::LabelMap),
    ("labeldrop", Action::LabelDrop),
    ("labelkeep", Action::LabelKeep),
    ("lowercase", Action::Lowercase),
    ("uppercase", Action::Uppercase),
];

impl RelabelRule {
    /// Returns whether the labels are kept.
    fn apply(&self, labels: &mut Draft) -> bool {
        let Self { regex, target, replacement, .. } = self;
        let values = Vec::from_iter(self.sources.iter().map(|name| labels.get(name)));
        let source = values.join(&self.separator);
        let matches = |text: &str| regex.replace(text, "").is_some();
        match self.action {
            Action::Keep => return matches(&source),
            Action::Drop => return !matches(&source),
            Action::KeepEqual => return labels.get(target) == source,
            Action::DropEqual => return labels.get(target) != source,
            Action::Replace => {
                let name = regex.replace(&source, target).filter(|name| !name.is_empty());
                if let Some((name, value)) = name.zip(regex.replace(&source, replacement)) {
                    labels.set(&name, value);
                }
            }
            Action::HashMod => {
                let low_half = u128::from_be_bytes(Md5::digest(&source).into()) as u64;
                labels.set(target, (low_half % self.modulus).to_string());
            }
            Action::LabelMap => {
                for Label { name, value, .. } in labels.0.clone() {
                    if let Some(name) = regex.replace(&name, replacement) {
                        labels.set(&name, value);
                    }
                }
            }
            Action::LabelDrop => labels.0.retain(|label| !matches(&label.name)),
            Action::LabelKeep => labels.0.retain(|label| matches(&label.name)),
            Action::Lowercase => labels.set(target, source.chars().map(lowercase).collect()),
            Action::Uppercase => labels.set(target, source.chars().map(uppercase).collect()),
        }
        true
    }
}

/// Go maps one character to one, so `İ` becomes `i`.
fn lowercase(letter: char) -> char {
    letter.to_lowercase().next().unwrap_or(letter)
}

/// Go maps one character to one, so `ß` stays.
fn uppercase(letter: char) -> char {
    let mut upper = letter.to_uppercase();
    upper.next().filter(|_| upper.len() == 0).unwrap_or(letter)
}

/// The labels that no rule has set, by name, and then the others as they were first set. Where
/// `labelmap` gives two labels one name, this order decides, as it does in Prometheus.
struct Draft(Vec<Label>);

#[derive(Clone)]
struct Label {
    name: String,
    value: String,
    was_set: bool,
}

impl Draft {
    fn of(labels: &Labels) -> Self {
        let label = |(name, value): (&str, &str)| Label {
            name: name.into(),
            value: value.into(),
            was_set: false,
        };
        Self(labels.iter().map(label).collect())
    }

    fn get(&self, name: &str) -> &str {
        self.0.iter().find(|label| label.name == name).map_or("", |label| &label.value)
    }

    /// An empty value removes the label.
    fn set(&mut self, name: &str, value: String) {
        self.0.retain(|label| label.name != name || (label.was_set && !value.is_empty()));
        match self.0.iter_mut().find(|label| label.name == name) {
            Some(label) => label.value = value,
            None if value.is_empty() => {}
            None => self.0.push(Label { name: name.into(), value, was_set: true }),
        }
    }

    fn finish(self) -> Labels {
        self.0.iter().map(|label| (&*label.name, &*label.value)).collect()
    }
}

/// A rule as a file has it. A key with no value is empty, and one that is absent has its default.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    action: String,
    source_labels: Option<Vec<String>>,
    separator: Option<String>,
    regex: Option<String>,
    modulus: u64,
    target_label: Option<String>,
    replacement: Option<String>,
}

impl Default for Written {
    fn default() -> Self {
        Self {
            action: "replace".into(),
            source_labels: None,
            separator: Some(";".into()),
            regex: Some("(.*)".into()),
            modulus: 0,
            target_label: None,
            replacement: Some("$1".into()),
        }
    }
}

impl Written {
    /// What is wrong with it, as the end of a sentence about its action.
    fn fault(&self, action: Action) -> Option<&'static str> {
        use Action::*;
        let usual = Self::default();
        let is_empty = |text: &Option<String>| text.as_deref().is_none_or(str::is_empty);
        let (has_target, has_replacement) =
            (!is_empty(&self.target_label), self.replacement != usual.replacement);
        let has_extras = has_replacement || self.modulus != 0 || self.separator != usual.separator;
        Some(match action {
            _ if self.source_labels.iter().flatten().any(String::is_empty) => {
                "has an empty name in source_labels"
            }
            Replace | HashMod | Lowercase | Uppercase | KeepEqual | DropEqual if !has_target => {
                "needs a target_label"
            }
            HashMod if self.modulus == 0 => "needs a modulus above zero",
            Lowercase | Uppercase if has_replacement => "takes no replacement",
            LabelMap if is_empty(&self.replacement) => "needs a replacement",
            KeepEqual | DropEqual if has_extras || self.regex != usual.regex => {
                "takes only source_labels and target_label"
            }
            LabelDrop | LabelKeep if has_extras || has_target || self.source_labels.is_some() => {
                "takes only a regex"
            }
            _ => return None,
        })
    }
}

impl TryFrom<Written> for RelabelRule {
    type Error = String;

    fn try_from(rule: Written) -> Result<Self, String> {
        let known = ACTIONS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(&rule.action));
        let Some((name, action)) = known else {
            let names = ACTIONS.map(|(name, _)| name).join(", ");
            return Err(format!("unknown relabel action {:?}; use one of {names}", rule.action));
        };
        if let Some(fault) = rule.fault(action) {
            return Err(format!("the relabel action {name} {fault}"));
        }
        let regex = rule.regex.unwrap_or_default();
        Ok(Self {
            action,
            sources: rule.source_labels.unwrap_or_default(),
            separator: rule.separator.unwrap_or_default(),
            regex: Pattern::new(&regex).map_err(|cause| format!("regex {regex:?}: {cause}"))?,
            modulus: rule.modulus,
            target: rule.target_label.unwrap_or_default(),
            replacement: rule.replacement.unwrap_or_default(),
        })
    }
}
