//! A resource and a scope together: what OpenTelemetry tells streams apart by, and labels do not.

use std::borrow::Cow;
use std::cell::OnceCell;

use super::attributes::{self, LabelMap};
use super::resource::Resource;
use crate::ingest::Malformed;
use crate::ingest::intake::Intake;
use crate::ingest::protobuf::{BadProtobuf, Fields};
use crate::ingest::register::Fingerprint;

/// A hash of one attribute with its value. It is kept in place of the text.
pub type Trait = u64;

/// Stands for the whole source, where no attribute of its own tells it from another.
pub const WHOLE: Trait = 0;
const WHOLE_LABEL: &str = "otel_stream_id";

pub struct Source<'a> {
    resource: &'a [u8],
    scope: &'a [u8],
    schema: &'a [u8],
    /// Of the bytes as they lie in the request, which is enough to find a known stream.
    pub digest: [u128; 3],
    most_labels: usize,
    traits: OnceCell<Result<Traits<'a>, BadProtobuf>>,
}

pub struct Traits<'a> {
    /// It does not depend on the order of the attributes.
    pub id: Fingerprint,
    /// Each with the label that it becomes where it is needed.
    pub labels: Vec<(Trait, Cow<'a, str>, Cow<'a, [u8]>)>,
}

impl<'a> Source<'a> {
    pub fn new(
        resource: &Resource<'a>,
        scope: &'a [u8],
        schema: &'a [u8],
        intake: &mut Intake<'_>,
    ) -> Result<Self, Malformed> {
        let (resource, most_labels) = (resource.message, intake.limits().labels_per_series);
        intake.spend(resource.len())?;
        let digest = [resource, scope, schema].map(|bytes| intake.batch().digest(bytes));
        Ok(Self { resource, scope, schema, digest, most_labels, traits: OnceCell::new() })
    }

    pub fn traits(&self) -> Result<&Traits<'a>, BadProtobuf> {
        self.traits.get_or_init(|| self.read_traits()).as_ref().map_err(|error| *error)
    }

    fn read_traits(&self) -> Result<Traits<'a>, BadProtobuf> {
        let read = |message, number| {
            attributes::labels(attributes::each(message, number), self.most_labels)
        };
        let mut labels = read(self.resource, 1)?;
        let scope = Fields::new(self.scope);
        let named = [
            ("name", scope.clone().last_of(1)?),
            ("version", scope.last_of(2)?),
            ("schema_url", self.schema),
        ];
        let named = named.map(|(name, value)| (Cow::from(name), Cow::from(value)));
        let of_scope = read(self.scope, 3)?.into_iter().chain(named);
        labels.extend(of_scope.map(|(name, value)| (format!("otel_scope_{name}").into(), value)));
        labels.retain(|name, value| !name.is_empty() && !value.is_empty());

        let id = fingerprint(&labels);
        let labels = labels.into_iter().map(|(name, value)| {
            (Fingerprint::of([name.as_bytes(), &value]).short().max(WHOLE + 1), name, value)
        });
        let whole = (WHOLE, WHOLE_LABEL.into(), format!("{:016x}", id.short()).into_bytes().into());
        Ok(Traits { id, labels: labels.chain([whole]).collect() })
    }
}

impl Traits<'_> {
    /// Adds the chosen ones as labels.
    pub fn label<'l>(&'l self, chosen: &[Trait], labels: &mut LabelMap<'l>) {
        for (_, name, value) in self.labels.iter().filter(|(own, ..)| chosen.contains(own)) {
            labels.insert(Cow::Borrowed(name), Cow::Borrowed(value));
        }
    }
}

pub fn fingerprint(labels: &LabelMap<'_>) -> Fingerprint {
    let present = labels.iter().filter(|(_, value)| !value.is_empty());
    Fingerprint::of(present.flat_map(|(name, value)| [name.as_bytes(), &**value]))
}
