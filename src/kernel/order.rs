//! Order statistics of sliding windows.

use super::{
    MISSING, Windows, from_sort_key, median_deviation_by_rank, quantile, quantile_by_rank, sort_key,
};

/// Up to this many windows over each sample, selecting within each beats ranking all samples.
const FEW_WINDOWS: usize = 4;

/// The samples within a window, as a set of their ranks among all of the series' samples.
#[derive(Debug, Default)]
pub(super) struct RankedWindow {
    /// Each sample's sort key and index, by rank.
    sorted: Vec<(i64, u32)>,
    ranks: Vec<u32>,
    /// One bit for each rank.
    members: Vec<u64>,
    /// A Fenwick tree of how many bits each word of `members` has set. Its length is a power of two.
    tree: Vec<u32>,
    copy: Vec<f64>,
}

impl RankedWindow {
    pub fn quantiles(
        &mut self,
        quantiles: &[f64],
        values: &[f64],
        windows: &Windows,
        out: &mut [f64],
    ) {
        if windows.overlap() > FEW_WINDOWS {
            return self.slide(values, windows, out, |this, index, count| {
                quantile_by_rank(quantiles[index], count, |rank| this.nth(rank))
            });
        }
        windows.fill(out, 1, |index, window| {
            values[window].clone_into(&mut self.copy);
            quantile(quantiles[index], &mut self.copy)
        });
    }

    pub fn median_deviations(&mut self, values: &[f64], windows: &Windows, out: &mut [f64]) {
        self.slide(values, windows, out, |this, _, count| {
            median_deviation_by_rank(count, |rank| this.nth(rank))
        });
    }

    fn slide(
        &mut self,
        values: &[f64],
        windows: &Windows,
        out: &mut [f64],
        value: impl Fn(&Self, usize, usize) -> f64,
    ) {
        self.rank(values);
        for (index, (out, moved)) in out.iter_mut().zip(windows.moves()).enumerate() {
            moved.left.for_each(|sample| self.toggle(sample, -1));
            moved.entered.for_each(|sample| self.toggle(sample, 1));
            let count = moved.window.len();
            *out = if count == 0 { MISSING } else { value(self, index, count) };
        }
    }

    fn rank(&mut self, values: &[f64]) {
        self.sorted.clear();
        self.sorted.extend(values.iter().map(|&value| sort_key(value)).zip(0..));
        self.sorted.sort_unstable_by_key(|&(key, _)| key);
        self.ranks.resize(values.len(), 0);
        for (&(_, sample), rank) in self.sorted.iter().zip(0..) {
            self.ranks[sample as usize] = rank;
        }
        let words = values.len().div_ceil(64).next_power_of_two();
        self.members.clear();
        self.members.resize(words, 0);
        self.tree.clear();
        self.tree.resize(words, 0);
    }

    #[inline]
    fn toggle(&mut self, sample: usize, change: i32) {
        let rank = self.ranks[sample] as usize;
        let mut node = rank / 64;
        self.members[node] ^= 1 << (rank % 64);
        while let Some(count) = self.tree.get_mut(node) {
            *count = count.wrapping_add_signed(change);
            node |= node + 1;
        }
    }

    /// The value with this rank within the window.
    #[inline]
    fn nth(&self, rank: usize) -> f64 {
        let (mut word, mut rest) = (0, rank as u32);
        for level in (0..self.tree.len().ilog2()).rev() {
            let count = self.tree[word + (1 << level) - 1];
            let is_past = count <= rest;
            word += usize::from(is_past) << level;
            rest -= if is_past { count } else { 0 };
        }
        let mut bits = self.members[word];
        (0..rest).for_each(|_| bits &= bits - 1);
        from_sort_key(self.sorted[word * 64 + bits.trailing_zeros() as usize].0)
    }
}
