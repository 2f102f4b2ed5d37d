//! What each group is compared with: all finite values but its own.

use super::report::{Figures, Numbers, QUANTILES, Statistics};
use super::sketches::Distribution;

/// So many groups keep their digests, so that their rests can be merged instead of inferred. Any
/// other holds less than a sixteenth of the values, and can move the median by no more in rank.
const LARGEST_KEPT: usize = 16;

/// Of some finite values. With none, the count is zero and the others mean nothing.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Standing {
    pub count: f64,
    pub mean: f64,
    pub variance: f64,
    pub median: f64,
}

impl Standing {
    /// The moments of both together. Taking a group out of the total instead would cancel the
    /// very digits that matter when that group is far from the others.
    fn beside(self, other: Self) -> Self {
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { other } else { self };
        }
        let (count, gap) = (self.count + other.count, other.mean - self.mean);
        let (own, theirs) = (self.count / count, other.count / count);
        let variance = own * self.variance + theirs * other.variance + own * theirs * gap * gap;
        Self { count, mean: self.mean + theirs * gap, variance, median: f64::NAN }
    }
}

/// The finite values of the largest groups, each by itself, and of all others together.
#[derive(Default)]
pub(super) struct Population {
    largest: Vec<(u32, Distribution)>,
    others: Distribution,
}

impl Population {
    pub fn add(&mut self, slot: u32, values: Distribution) {
        self.largest.push((slot, values));
        if self.largest.len() > LARGEST_KEPT {
            self.largest.sort_by_key(|(_, values)| std::cmp::Reverse(values.count()));
            self.largest.drain(LARGEST_KEPT..).for_each(|(_, least)| self.others.merge(&least));
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.others.merge(&other.others);
        other.largest.into_iter().for_each(|(slot, values)| self.add(slot, values));
    }

    /// The rest of each of the `groups`. The slot after theirs is that of the `pool`.
    pub fn rests<'a>(
        &self,
        groups: impl DoubleEndedIterator<Item = Option<&'a Figures>> + Clone,
        pool: &Figures,
    ) -> Vec<Standing> {
        let mut later = pool.standing();
        let mut rests = Vec::from_iter(groups.clone().rev().map(|group| {
            let with_it = later.beside(group.map(Figures::standing).unwrap_or_default());
            std::mem::replace(&mut later, with_it)
        }));
        rests.reverse();

        let (mut earlier, mut all) = (Standing::default(), self.without(None));
        let median = all.median();
        for ((slot, group), rest) in (0..).zip(groups).zip(&mut rests) {
            let Some(group @ Figures { statistics: Statistics::Numbers(numbers), .. }) = group
            else {
                continue;
            };
            *rest = rest.beside(earlier);
            rest.median = if self.largest.iter().any(|(own, _)| *own == slot) {
                self.without(Some(slot)).median()
            } else {
                let passed = (share_below(numbers, median) * group.standing().count).round();
                all.at_rank((rest.count - 1.0) / 2.0 + passed)
            };
            earlier = earlier.beside(group.standing());
        }
        rests
    }

    fn without(&self, slot: Option<u32>) -> Distribution {
        let mut rest = self.others.clone();
        let others = self.largest.iter().filter(|(own, _)| Some(*own) != slot);
        others.for_each(|(_, values)| rest.merge(values));
        rest
    }
}

/// As far as a group's figures tell. It is exact for one that lies wholly on one side.
fn share_below(group: &Numbers, value: f64) -> f64 {
    let shares = QUANTILES.iter().map(|(_, share)| *share).chain([1.0]);
    let known = shares.zip(group.quantiles.0.into_iter().chain([group.max]));
    known.filter(|&(_, own)| own < value).fold(0.0, |_, (share, _)| share)
}
