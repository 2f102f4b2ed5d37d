//! The number by which a series is known in the head and in every block.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128};

use crate::model::Labels;

/// From the top: hashes of the metric (16 bits), the label names (8), the target (24) and the
/// whole label set (80). In key order a metric's series lie together, and among them those of one
/// target, which share their timestamps.
///
/// Two series are confused only if all four agree. With 100 million series of one metric and
/// one target, the chance of any such pair is 4 in a billion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SeriesKey(pub u128);

const NAMES_BITS: u32 = 8;
const TARGET_BITS: u32 = 24;
const LABELS_BITS: u32 = 80;

impl SeriesKey {
    pub fn of(labels: &Labels) -> Self {
        let (mut names, mut target) = (0, 0);
        for (name, value) in labels.iter() {
            names = xxh3_64_with_seed(name.as_bytes(), names);
            if matches!(name, "instance" | "job") {
                target = xxh3_64_with_seed(value.as_bytes(), target);
            }
        }
        let shape = metric_hash(labels.metric()) << NAMES_BITS | u32::from(names as u8);
        let group = u64::from(shape) << TARGET_BITS | target >> (u64::BITS - TARGET_BITS);
        let whole = xxh3_128(labels.as_bytes()) >> (u128::BITS - LABELS_BITS);
        Self(u128::from(group) << LABELS_BITS | whole)
    }

    /// The part that the series of one table share.
    pub fn shape(self) -> u32 {
        (self.0 >> (TARGET_BITS + LABELS_BITS)) as u32
    }

    /// The shapes that the series of a metric can have.
    pub fn shapes_of(metric: &str) -> std::ops::Range<u32> {
        let hash = metric_hash(metric);
        hash << NAMES_BITS..(hash + 1) << NAMES_BITS
    }
}

fn metric_hash(metric: &str) -> u32 {
    u32::from(xxh3_64(metric.as_bytes()) as u16)
}

/// Walks lists that are sorted by key, and calls `visit` with the items of each key, in the order
/// of the lists.
pub fn join<T: Copy, E>(
    lists: impl IntoIterator<Item = impl Iterator<Item = (SeriesKey, T)>>,
    mut visit: impl FnMut(SeriesKey, &[T]) -> Result<(), E>,
) -> Result<(), E> {
    let started = lists.into_iter().filter_map(|mut list| Some((list.next()?, list)));
    let (mut lists, mut items) = (Vec::from_iter(started), Vec::new());
    while let Some(least) = lists.iter().map(|((key, _), _)| *key).min() {
        items.clear();
        lists.retain_mut(|(front, rest)| {
            front.0 != least || {
                items.push(front.1);
                rest.next().map(|next| *front = next).is_some()
            }
        });
        visit(least, &items)?;
    }
    Ok(())
}
