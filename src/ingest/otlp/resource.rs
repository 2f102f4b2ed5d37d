//! The resource that a group of metrics comes from: `job`, `instance` and `target_info`.

use std::borrow::Cow;

use super::attributes::{self, Attribute};
use crate::ingest::protobuf::BadProtobuf;
use crate::model::Millis;

const NAMESPACE: &[u8] = b"service.namespace";
const NAME: &[u8] = b"service.name";
const INSTANCE: &[u8] = b"service.instance.id";

/// Half of the default lookback, so that a join with `target_info` always finds it.
const INFO_INTERVAL: Millis = Millis::seconds(150);
/// Points further apart than this are strays, and the time between them is not filled.
const MAX_INFO_SPAN: Millis = Millis::days(1);

pub struct Resource<'a> {
    pub message: &'a [u8],
    /// Empty where there is none, as is `instance`.
    pub job: Cow<'a, [u8]>,
    pub instance: Cow<'a, [u8]>,
}

impl<'a> Resource<'a> {
    pub fn read(message: &'a [u8]) -> Result<Self, BadProtobuf> {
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
        Ok(Self { message, job, instance: instance.unwrap_or_default() })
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
        identified && self.details().next().is_some()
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
