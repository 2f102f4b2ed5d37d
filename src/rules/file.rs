//! Reads and checks rule files: Prometheus's own, and the Operator's `PrometheusRule`s.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::Spanned;

use super::group::{Alerting, Group, Rule, Texts};
use super::template::Template;
use crate::model::{Features, METRIC_NAME, Millis};
use crate::{promql, yaml};

/// All that is wrong with some files, one fault to a line.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct Faults(pub Vec<String>);

impl From<String> for Faults {
    fn from(fault: String) -> Self {
        Self(vec![fault])
    }
}

/// What a file's meaning depends on besides its text.
#[derive(Clone, Debug)]
pub struct Reading {
    pub features: Features,
    /// For groups that set none, as is the offset.
    pub interval: Millis,
    pub query_offset: Millis,
    pub tenant: Option<String>,
    pub ignores_unknown_fields: bool,
}

impl Default for Reading {
    fn default() -> Self {
        Self {
            features: Features::default(),
            interval: Millis::minutes(1),
            query_offset: Millis::ZERO,
            tenant: None,
            ignores_unknown_fields: false,
        }
    }
}

/// A duration such as `1h30m`.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Span(pub Millis);

impl Span {
    /// Zero stands for the default, as in Prometheus.
    pub fn positive_or(span: Option<Self>, default: Millis) -> Millis {
        span.map(|span| span.0).filter(|&span| span > Millis::ZERO).unwrap_or(default)
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let span = promql::parse_duration(&text).map(Self);
        span.map_err(|_| format!("{text:?} is no duration such as 30s or 1h30m"))
    }
}

/// A key with no value is an empty text.
pub type WrittenTexts = Option<BTreeMap<String, Option<String>>>;

pub fn texts(written: WrittenTexts) -> Texts {
    written.into_iter().flatten().map(|(name, text)| (name, text.unwrap_or_default())).collect()
}

type UnknownFields = BTreeMap<String, IgnoredAny>;

#[derive(Deserialize)]
struct Document {
    groups: Option<Vec<Spanned<WrittenGroup>>>,
    kind: Option<String>,
    metadata: Option<ObjectName>,
    spec: Option<Box<Document>>,
    /// Of the list that `kubectl get -o yaml` writes.
    items: Option<Vec<Document>>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ObjectName {
    namespace: String,
    name: String,
}

#[derive(Deserialize)]
struct WrittenGroup {
    name: Option<String>,
    interval: Option<Span>,
    query_offset: Option<Span>,
    limit: Option<i64>,
    labels: WrittenTexts,
    rules: Option<Vec<Spanned<WrittenRule>>>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

#[derive(Deserialize)]
struct WrittenRule {
    record: Option<String>,
    alert: Option<String>,
    expr: Option<String>,
    #[serde(rename = "for")]
    hold: Option<Span>,
    keep_firing_for: Option<Span>,
    labels: WrittenTexts,
    annotations: WrittenTexts,
    #[serde(flatten)]
    unknown: UnknownFields,
}

/// The files that a glob matches, in order. A relative one starts at `folder`.
pub fn matching(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>, String> {
    let whole = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
    let paths = glob::glob(&whole.to_string_lossy());
    let paths = paths.map_err(|cause| format!("{pattern:?} is no glob: {cause}"))?;
    paths.map(|path| path.map_err(|cause| cause.to_string())).collect()
}

impl Reading {
    pub fn read(&self, path: &Path) -> Result<Vec<Group>, Faults> {
        let text = File::open(path).and_then(yaml::text);
        let text = text.map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
        self.parse(&path.to_string_lossy(), &text)
    }

    pub fn parse(&self, file: &str, text: &str) -> Result<Vec<Group>, Faults> {
        let documents = yaml::parse_documents::<Document>(text);
        let documents = documents.map_err(|cause| format!("{file}: {cause}"))?;
        let documents = Vec::from_iter(documents.into_iter().flat_map(|mut document| {
            let is_list = document.kind.as_ref().is_some_and(|kind| kind.ends_with("List"));
            if is_list { document.items.take().unwrap_or_default() } else { vec![document] }
        }));
        let mut checker = Checker { reading: self, place: file.into(), faults: Vec::new() };
        let (is_one_of_several, mut keys, mut groups) =
            (documents.len() > 1, HashSet::new(), Vec::new());
        for document in documents {
            checker.place = file.into();
            let (object, written) = checker.document(document);
            // Two objects may have groups of one name.
            let source = match object.filter(|_| is_one_of_several) {
                Some(ObjectName { namespace, name }) => format!("{file}#{namespace}/{name}"),
                None => file.into(),
            };
            for written in written {
                let name = written.value.name.clone().unwrap_or_default();
                checker.place = format!("{file}:{}: group {name:?}", written.referenced.line());
                checker.require(!name.is_empty(), "the name must not be empty");
                let is_new = keys.insert((source.clone(), name));
                checker.require(is_new, "the name is repeated in the same file");
                groups.push(Group { file: source.clone(), ..checker.group(file, written.value) });
            }
        }
        if checker.faults.is_empty() { Ok(groups) } else { Err(Faults(checker.faults)) }
    }
}

/// Goes on after a fault, so that one run names them all.
struct Checker<'a> {
    reading: &'a Reading,
    /// What is being checked, in words.
    place: String,
    faults: Vec<String>,
}

impl Checker<'_> {
    fn document(&mut self, document: Document) -> (Option<ObjectName>, Vec<Spanned<WrittenGroup>>) {
        let Some(kind) = &document.kind else {
            self.known_fields(&document.unknown);
            let is_plain = document.spec.is_none() && document.items.is_none();
            self.require(is_plain, "a manifest needs `kind: PrometheusRule`");
            return (None, document.groups.unwrap_or_default());
        };
        self.require(kind == "PrometheusRule", format!("a {kind:?} is no PrometheusRule"));
        self.require(document.groups.is_none(), "a PrometheusRule has its groups under `spec`");
        let mut groups = document.spec.map(|spec| self.document(*spec).1).unwrap_or_default();
        for group in &mut groups {
            // The Operator drops it for all but Thanos Ruler.
            group.value.unknown.remove("partial_response_strategy");
        }
        (document.metadata, groups)
    }

    fn group(&mut self, file: &str, written: WrittenGroup) -> Group {
        let (name, labels) = (written.name.unwrap_or_default(), texts(written.labels));
        self.known_fields(&written.unknown);
        self.label_names(&labels);
        let rules = (1..).zip(written.rules.unwrap_or_default()).map(|(number, rule)| {
            let (line, rule) = (rule.referenced.line(), rule.value);
            let own = rule.alert.as_deref().or(rule.record.as_deref()).unwrap_or_default();
            self.place = format!("{file}:{line}: group {name:?}, rule {number}, {own:?}");
            self.rule(rule, &labels)
        });
        Group {
            rules: rules.collect(),
            name,
            file: file.into(),
            tenant: self.reading.tenant.clone(),
            interval: Span::positive_or(written.interval, self.reading.interval),
            query_offset: written.query_offset.map_or(self.reading.query_offset, |span| span.0),
            limit: written.limit.and_then(|limit| limit.try_into().ok()).unwrap_or(0),
        }
    }

    fn rule(&mut self, written: WrittenRule, of_group: &Texts) -> Rule {
        let [record, alert, expr] =
            [written.record, written.alert, written.expr].map(Option::unwrap_or_default);
        let [hold, keep_firing_for] =
            [written.hold, written.keep_firing_for].map(|span| span.unwrap_or_default().0);
        let (own_labels, annotations) = (texts(written.labels), texts(written.annotations));
        self.known_fields(&written.unknown);
        self.label_names(&own_labels);
        self.require(!annotations.contains_key(""), "an annotation needs a name");
        let is_one_kind = record.is_empty() != alert.is_empty();
        self.require(is_one_kind, "exactly one of `record` and `alert` must be set");
        self.require(!expr.is_empty(), "`expr` must be set");

        let features = self.reading.features;
        let parsed = promql::canonical(&expr, features)
            .and_then(|query| Ok((query, promql::selectors(&expr, features)?)));
        if let Err(cause) = &parsed {
            self.require(expr.is_empty(), format!("could not parse expression: {cause}"));
        }
        let (query, selectors) = parsed.unwrap_or_default();
        let mut labels = of_group.clone();
        labels.extend(own_labels);

        if alert.is_empty() {
            for (field, is_absent) in [
                ("annotations", annotations.is_empty()),
                ("for", hold == Millis::ZERO),
                ("keep_firing_for", keep_firing_for == Millis::ZERO),
            ] {
                self.require(is_absent, format!("a recording rule cannot have `{field}`"));
            }
            let has_braces = record.contains(['{', '}']);
            self.require(!has_braces, "the name has braces; should they be in `expr`?");
            return Rule { name: record, query, labels, alerting: None, selectors };
        }
        let alerting = Alerting {
            hold,
            keep_firing_for,
            label_templates: self.templates(&alert, "label", &labels),
            annotation_templates: self.templates(&alert, "annotation", &annotations),
            annotations,
        };
        Rule { name: alert, query, labels, alerting: Some(alerting), selectors }
    }

    fn templates(&mut self, alert: &str, kind: &str, texts: &Texts) -> Vec<(String, Template)> {
        let parse = |(name, text): (&String, &String)| {
            let refuse = |cause| self.require(false, format!("{kind} {name:?}: {cause}"));
            Some((name.clone(), Template::parse(alert, text).map_err(refuse).ok()?))
        };
        texts.iter().filter_map(parse).collect()
    }

    fn label_names(&mut self, labels: &Texts) {
        for name in ["", METRIC_NAME] {
            self.require(!labels.contains_key(name), format!("invalid label name {name:?}"));
        }
    }

    fn known_fields(&mut self, unknown: &UnknownFields) {
        for field in unknown.keys() {
            self.require(self.reading.ignores_unknown_fields, format!("unknown field {field:?}"));
        }
    }

    fn require(&mut self, holds: bool, fault: impl AsRef<str>) {
        if !holds {
            self.faults.push(format!("{}: {}", self.place, fault.as_ref()));
        }
    }
}
