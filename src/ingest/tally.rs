//! Counts of one request, from which its answer is worded.

use super::fault::Faults;

/// What became of a request, apart from what the store has to say.
#[derive(Debug, Default)]
pub struct Tally {
    pub faults: Faults,
    /// Histograms that only mark their series stale, which are stored as float markers.
    pub stale_histograms: u64,
    /// What counts as written but is not in the batch: a replica's copies, and what is dropped.
    pub withheld: Withheld,
    /// The samples that relabelling has dropped.
    pub dropped: u64,
    /// How many of OTLP's points have become how many samples.
    pub points_and_samples: Option<(u64, u64)>,
}

impl Tally {
    /// A number of samples in the unit of the request. The store does not say which points those
    /// came from, so points of several widths are counted by their mean.
    pub fn in_points(&self, refused: u64) -> u64 {
        let convert = |(points, samples): (u64, u64)| (refused * points).div_ceil(samples.max(1));
        self.points_and_samples.map_or(refused, |it| convert(it).min(it.0))
    }
}

/// What was offered less what was put into the batch. Held samples that fall due make it negative.
#[derive(Clone, Copy, Debug, Default)]
pub struct Withheld {
    pub floats: i64,
    pub histograms: i64,
    pub exemplars: i64,
}

impl std::ops::AddAssign for Withheld {
    fn add_assign(&mut self, other: Self) {
        self.floats += other.floats;
        self.histograms += other.histograms;
        self.exemplars += other.exemplars;
    }
}
