//! The resource that a group of metrics comes from: the labels that it gives, and `target_info`.

use std::borrow::Cow;

use super::attributes::{self, Attribute, LabelMap};
use super::names;
use crate::ingest::labelling::Labelling;
use crate::ingest::protobuf::BadProtobuf;
use crate::model::Millis;

const NAMESPACE: &[u8] = b"service.namespace";
const NAME: &[u8] = b"service.name";
const INSTANCE: &[u8] = b"service.instance.id";

/// The attributes that name a host, a pod, a container or a process, by the semantic conventions.
/// They stand in for a missing `service.instance.id`.
const LOCATING: [&str; 11] = [
    "host.name",
    "host.id",
    "k8s.node.name",
    "k8s.namespace.name",
    "k8s.pod.name",
    "k8s.pod.uid",
    "k8s.container.name",
    "container.name",
    "container.id",
    "faas.instance",
    "process.pid",
];

/// Half of the default lookback, so that a join with `target_info` always finds it.
const INFO_INTERVAL: Millis = Millis::seconds(150);
/// Points further apart than this are strays, and the time between them is not filled.
const MAX_INFO_SPAN: Millis = Millis::days(1);

pub struct Resource<'a> {
    pub message: &'a [u8],
    /// Empty where there is none, as is `instance`.
    job: Cow<'a, [u8]>,
    instance: Cow<'a, [u8]>,
    /// The attributes that become labels of all its series.
    promoted: Vec<Attribute<'a>>,
    is_located: bool,
}

impl<'a> Resource<'a> {
    pub fn read(message: &'a [u8], labelling: Labelling<'_>) -> Result<Self, BadProtobuf> {
        let (mut namespace, mut name, mut instance) = (None, None, None);
        for attribute in attributes::each(message, 1) {
            let attribute = attribute?;
            match attribute.key {
                NAMESPACE => namespace = Some(attribute.text()?),
                NAME => name = Some(attribute.text()?),
                INSTANCE => instance = Some(attribute.text()?),
                _ => {}
            }
        }
        let job = match (namespace, name) {
            (Some(namespace), Some(name)) => [&*namespace, b"/", &*name].concat().into(),
            (_, name) => name.unwrap_or_default(),
        };
        let (instance, mut promoted) = (instance.unwrap_or_default(), Vec::new());
        let listed = &labelling.settings.otlp.promote_resource_attributes;
        let mut is_located = false;
        for attribute in attributes::each(message, 1).flatten() {
            let is_it = |key: &str| key.as_bytes() == attribute.key;
            let locates = instance.is_empty() && LOCATING.into_iter().any(is_it);
            is_located |= locates;
            if locates || listed.iter().any(|key| is_it(key)) {
                promoted.retain(|earlier: &Attribute<'_>| earlier.key != attribute.key);
                promoted.push(attribute);
            }
        }
        Ok(Self { message, job, instance, promoted, is_located })
    }

    /// Adds its labels to those of a point, whose own attributes outrank promoted ones.
    pub fn label<'l>(&'l self, labels: &mut LabelMap<'l>) -> Result<(), BadProtobuf> {
        for attribute in self.promoted.iter().rev() {
            let name = names::label(&String::from_utf8_lossy(attribute.key));
            let value = labels.entry(name.into()).or_default();
            if value.is_empty() {
                *value = attribute.text()?;
            }
        }
        self.label_target(labels);
        Ok(())
    }

    pub fn label_target<'l>(&'l self, labels: &mut LabelMap<'l>) {
        for (label, value) in [("job", &self.job), ("instance", &self.instance)] {
            if !value.is_empty() {
                labels.insert(label.into(), Cow::Borrowed(value));
            }
        }
    }

    /// The attributes that are not part of `job` or `instance`.
    pub fn details(&self) -> impl Iterator<Item = Result<Attribute<'a>, BadProtobuf>> + use<'a> {
        let identifies = |it: &Attribute<'_>| matches!(it.key, NAMESPACE | NAME | INSTANCE);
        attributes::each(self.message, 1).filter(move |it| !it.as_ref().is_ok_and(identifies))
    }

    /// Whether `target_info` would say something, and could be joined with anything.
    pub fn has_info(&self) -> bool {
        let names_target = |it: Attribute<'_>| matches!(it.key, b"job" | b"instance");
        let identified = !self.job.is_empty()
            || !self.instance.is_empty()
            || self.details().flatten().any(names_target);
        match identified {
            true => self.details().next().is_some(),
            false => self.is_located && self.details().count() > self.promoted.len(),
        }
    }
}

/// When `target_info` gets a sample, for points at `times`.
pub fn info_times(times: &[Millis]) -> Vec<Millis> {
    let (Some(&first), Some(&last)) = (times.iter().min(), times.iter().max()) else {
        return Vec::new();
    };
    if last - first > MAX_INFO_SPAN {
        return times.to_vec();
    }
    let steps = (0..).map(|step| first + INFO_INTERVAL * step);
    steps.take_while(|&time| time < last).chain([last]).collect()
}
