//! The number by which a series is known in the head and in every block.

use ring::digest::{SHA256, digest};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::model::{BUCKET_LABEL, Labels};

/// From the top: hashes of the metric (16 bits), the label names (8), the target (24) and the
/// whole label set (80). In key order a metric's series lie together, and among them those of one
/// target, which share their timestamps.
///
/// Two series are confused only if all four agree. With 100 million series of one metric and
/// one target, the chance of any such pair is 4 in a billion. The first three only order series.
/// The last is SHA-256, so that nobody can choose labels that get another series' key.
///
/// A classic histogram's bucket gives 24 of the last 80 bits to its place: SHA-256 of its other
/// labels (16), and its bound (8). So a histogram's buckets lie side by side, the widest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SeriesKey(pub u128);

const NAMES_BITS: u32 = 8;
const TARGET_BITS: u32 = 24;
const LABELS_BITS: u32 = 80;
const PLACE_BITS: u32 = 24;

impl SeriesKey {
    pub fn of(labels: &Labels) -> Self {
        let (mut names, mut target, mut bound) = (0, 0, None);
        for (name, value) in labels.iter() {
            names = xxh3_64_with_seed(name.as_bytes(), names);
            if matches!(name, "instance" | "job") {
                target = xxh3_64_with_seed(value.as_bytes(), target);
            } else if name == BUCKET_LABEL {
                bound = value.parse().ok();
            }
        }
        let shape = metric_hash(labels.metric()) << NAMES_BITS | u32::from(names as u8);
        let group = u64::from(shape) << TARGET_BITS | target >> (u64::BITS - TARGET_BITS);
        let mut whole = sha256(labels) >> (u128::BITS - LABELS_BITS);
        if let Some(bound) = bound {
            let place = u128::from(bucket_place(labels, bound));
            whole = place << (LABELS_BITS - PLACE_BITS) | whole >> PLACE_BITS;
        }
        Self(u128::from(group) << LABELS_BITS | whole)
    }

    /// 64 bits that are as good as random.
    #[inline]
    pub fn fingerprint(self) -> u64 {
        self.0 as u64 ^ (self.0 >> u64::BITS << (u64::BITS - u16::BITS)) as u64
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

/// The first half of the digest.
fn sha256(labels: &Labels) -> u128 {
    let digest = digest(&SHA256, labels.as_bytes());
    digest.as_ref().first_chunk().map_or(0, |half| u128::from_be_bytes(*half))
}

fn bucket_place(labels: &Labels, bound: f64) -> u32 {
    let others = labels.iter().filter(|(name, _)| *name != BUCKET_LABEL);
    let histogram = sha256(&Labels::from_sorted(others)) >> (u128::BITS - u16::BITS);
    // The exponent and two more bits make four ranks for each doubling, from 2^32 down to 2^-32.
    let quarters = |bound: f64| bound.to_bits() as i64 >> (f64::MANTISSA_DIGITS - 3);
    let rank = (quarters(2f64.powi(32)) - quarters(bound)).clamp(0, u8::MAX.into());
    u32::from(histogram as u16) << u8::BITS | rank as u32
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
    while !lists.is_empty() {
        let (mut first, mut least, mut second) = (0, lists[0].0.0, None::<SeriesKey>);
        for (position, &((key, _), _)) in lists.iter().enumerate().skip(1) {
            second = Some(second.map_or(key, |second| second.min(key)).max(least));
            if key < least {
                (first, least) = (position, key);
            }
        }
        if second != Some(least) {
            // A target's series lie together, so one list often has many keys in a row.
            let (front, rest) = &mut lists[first];
            let mut next = Some(*front);
            while let Some((key, item)) =
                next.filter(|(key, _)| second.is_none_or(|own| *key < own))
            {
                visit(key, &[item])?;
                next = rest.next();
            }
            match next {
                Some(next) => *front = next,
                None => drop(lists.remove(first)),
            }
            continue;
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_join_gives_each_key_once_with_its_items_in_the_order_of_the_lists() {
        let lists = [&[3, 4, 5, 9][..], &[], &[1, 2, 5], &[5, 6, 7, 9, 10]];
        let lists = (0..)
            .zip(lists)
            .map(|(list, keys)| keys.iter().map(move |&key| (SeriesKey(key), list)));
        let mut joined = Vec::new();
        let Ok(()) = join::<_, std::convert::Infallible>(lists, |key, items| {
            joined.push(format!("{}{items:?}", key.0));
            Ok(())
        });
        assert_eq!(joined.join(" "), "1[2] 2[2] 3[0] 4[0] 5[0, 2, 3] 6[3] 7[3] 9[0, 3] 10[3]");
    }

    #[test]
    fn the_buckets_of_a_histogram_lie_together_from_the_widest_down() {
        let bounds = ["+Inf", "1e9", "10", "7.5", "1", "0.25", "0.005", "1e-9", "0"];
        let mut series = Vec::new();
        for (route, le) in (0..20).flat_map(|route| bounds.map(|le| (route.to_string(), le))) {
            let labels = [("__name__", "m_bucket"), ("le", le), ("route", &route)];
            series.push(Labels::from_sorted(labels));
        }
        series.sort_by_key(SeriesKey::of);
        for histogram in series.chunks(bounds.len()) {
            assert!(histogram.iter().all(|own| own.get("route") == histogram[0].get("route")));
            assert!(histogram.iter().map(|own| own.get("le")).eq(bounds));
        }
    }
}
