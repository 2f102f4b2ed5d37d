//! Order statistics of sliding windows.

use multiversion::multiversion;

use super::{
    MISSING, Move, Windows, from_sort_key, median_deviation_by_rank, quantile, quantile_by_rank,
    sort_key,
};

/// Up to this many samples, rewriting a sorted window for each sample beats ranking them all.
const SHORT_WINDOW: usize = 512;

#[derive(Debug, Default)]
pub(super) struct Ordered {
    sorted: SortedWindow,
    ranked: RankedWindow,
    copy: Vec<f64>,
}

/// Something to work out from a window's values, given by their ranks.
#[derive(Clone, Copy)]
enum Statistic<'a> {
    Quantile(&'a [f64]),
    MedianDeviation,
}

impl Ordered {
    pub fn quantiles(
        &mut self,
        quantiles: &[f64],
        values: &[f64],
        windows: &Windows,
        out: &mut [f64],
    ) {
        let longest = longest(windows);
        // Selecting takes about 6 ns for each sample in each window.
        if 6 * windows.overlap() > 6 + longest.min(SHORT_WINDOW) / 10 {
            return self.slide(Statistic::Quantile(quantiles), longest, values, windows, out);
        }
        windows.fill(out, 1, |index, window| {
            values[window].clone_into(&mut self.copy);
            quantile(quantiles[index], &mut self.copy)
        });
    }

    pub fn median_deviations(&mut self, values: &[f64], windows: &Windows, out: &mut [f64]) {
        self.slide(Statistic::MedianDeviation, longest(windows), values, windows, out);
    }

    fn slide(
        &mut self,
        statistic: Statistic<'_>,
        longest: usize,
        values: &[f64],
        windows: &Windows,
        out: &mut [f64],
    ) {
        if longest <= SHORT_WINDOW {
            self.sorted.clear(longest);
            slide(&mut self.sorted, statistic, values, windows, out);
        } else {
            self.ranked.rank(values);
            slide(&mut self.ranked, statistic, values, windows, out);
        }
    }
}

fn longest(windows: &Windows) -> usize {
    windows.iter().map(|window| window.len()).max().unwrap_or(0)
}

trait OrderedWindow {
    fn advance(&mut self, moved: Move, values: &[f64]);
    /// The value with this rank within the window.
    fn nth(&self, rank: usize) -> f64;
}

#[multiversion(targets = "simd")]
fn slide<W: OrderedWindow>(
    window: &mut W,
    statistic: Statistic<'_>,
    values: &[f64],
    windows: &Windows,
    out: &mut [f64],
) {
    for (index, (out, moved)) in out.iter_mut().zip(windows.moves()).enumerate() {
        let count = moved.window.len();
        window.advance(moved, values);
        let nth = |rank| window.nth(rank);
        *out = match statistic {
            _ if count == 0 => MISSING,
            Statistic::Quantile(quantiles) => quantile_by_rank(quantiles[index], count, nth),
            Statistic::MedianDeviation => median_deviation_by_rank(count, nth),
        };
    }
}

/// A window's sort keys in order, between one that is less than all and any number that are
/// greater. Swapping one key for another is one vectorised pass without a branch.
#[derive(Debug, Default)]
struct SortedWindow {
    keys: Vec<i64>,
    next: Vec<i64>,
}

impl SortedWindow {
    const LANES: usize = 8;
    /// Greater than any value's key.
    const NONE: i64 = i64::MAX;

    fn clear(&mut self, longest: usize) {
        self.keys.clear();
        self.keys.resize(longest.next_multiple_of(Self::LANES) + 2, Self::NONE);
        self.keys[0] = i64::MIN;
        self.next.clone_from(&self.keys);
    }

    #[inline(always)]
    fn swap(&mut self, old: i64, new: i64) {
        Self::rewrite(&self.keys, &mut self.next, old, new);
        std::mem::swap(&mut self.keys, &mut self.next);
    }

    #[inline(always)]
    fn rewrite(keys: &[i64], next: &mut [i64], old: i64, new: i64) {
        let count = keys.len() - 2;
        let (below, here, above) = (&keys[..count], &keys[1..=count], &keys[2..]);
        for (((next, &below), &here), &above) in
            next[1..].iter_mut().zip(below).zip(here).zip(above)
        {
            // The neighbours at this place once the old key is gone.
            let lower = if below < old { below } else { here };
            let upper = if here < old { here } else { above };
            *next = lower.max(upper.min(new));
        }
    }
}

impl OrderedWindow for SortedWindow {
    #[inline(always)]
    fn advance(&mut self, Move { mut left, mut entered, .. }: Move, values: &[f64]) {
        // NaN must lie above the first key.
        let key = |sample: Option<usize>| {
            sample.map_or(Self::NONE, |i| sort_key(values[i]).max(i64::MIN + 1))
        };
        while !left.is_empty() || !entered.is_empty() {
            self.swap(key(left.next()), key(entered.next()));
        }
    }

    #[inline(always)]
    fn nth(&self, rank: usize) -> f64 {
        from_sort_key(self.keys[rank + 1])
    }
}

/// The samples within a window, as a set of their ranks among all of the series' samples.
#[derive(Debug, Default)]
struct RankedWindow {
    /// Each sample's sort key and index, by rank.
    sorted: Vec<(i64, u32)>,
    ranks: Vec<u32>,
    /// One bit for each rank.
    members: Vec<u64>,
    /// A Fenwick tree of how many bits each word of `members` has set. Its length is a power of two.
    tree: Vec<u32>,
}

impl RankedWindow {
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
}

impl OrderedWindow for RankedWindow {
    #[inline(always)]
    fn advance(&mut self, moved: Move, _: &[f64]) {
        moved.left.for_each(|sample| self.toggle(sample, -1));
        moved.entered.for_each(|sample| self.toggle(sample, 1));
    }

    #[inline]
    fn nth(&self, rank: usize) -> f64 {
        let (mut word, mut rest) = (0, rank as u32);
        for level in (0..self.tree.len().ilog2()).rev() {
            let count = self.tree[word + (1 << level) - 1];
            let is_past = count <= rest;
            word += usize::from(is_past) << level;
            rest -= if is_past { count } else { 0 };
        }
        let mut bit = 0;
        for half in [32, 16, 8, 4, 2, 1] {
            let count = (self.members[word] >> bit & ((1 << half) - 1)).count_ones();
            let is_past = count <= rest;
            bit += if is_past { half } else { 0 };
            rest -= if is_past { count } else { 0 };
        }
        from_sort_key(self.sorted[word * 64 + bit].0)
    }
}
