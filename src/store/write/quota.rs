//! One limit on active series, and whose new series it refuses.
//!
//! A metric that explodes must not stop everybody else's new pods. So at the limit only the metrics
//! that filled its last tenth are refused, and the others share a reserve of another tenth.

use super::tenants::TenantId;

/// A tenth, both of the stretch that is watched and of the reserve.
const MARGIN: usize = 10;
/// A metric with a twentieth of the growth has grown into the limit, as each part of an exploding
/// histogram has.
const NOTABLE_SHARE: u64 = 20;
/// Under a small limit, a series or two would be such a share.
const FEWEST_NOTABLE: u64 = 3;

/// A metric, as far as one tenant has it.
pub type Grower = (TenantId, Box<str>);

pub struct Quota {
    pub limit: usize,
    pub active: usize,
    /// The new series that it has refused.
    pub refused: u64,
    /// How many new series each metric has asked for near the limit.
    growth: foldhash::HashMap<Grower, u64>,
    /// Those that grew into the limit, the fastest first. Empty while there is room.
    culprits: Vec<Grower>,
    is_culprit: foldhash::HashSet<Grower>,
}

impl Quota {
    pub fn new(limit: usize) -> Self {
        let (growth, culprits, is_culprit) = Default::default();
        Self { limit, active: 0, refused: 0, growth, culprits, is_culprit }
    }

    pub fn is_reached(&self) -> bool {
        self.active >= self.limit
    }

    /// Whether its reserve is used up too.
    pub fn is_exhausted(&self) -> bool {
        self.active >= self.limit.saturating_add(self.limit / MARGIN)
    }

    /// Whether growth counts towards the blame.
    fn is_near(&self) -> bool {
        self.active >= self.limit - self.limit.div_ceil(MARGIN)
    }

    /// Whether [`blame`](Self::blame) is due.
    pub fn lacks_culprits(&self) -> bool {
        self.is_reached() && self.culprits.is_empty()
    }

    pub fn culprits(&self) -> impl Iterator<Item = &str> {
        self.culprits.iter().map(|(_, metric)| &**metric)
    }

    /// The metric that is to blame, if a new series of `grower` is refused.
    pub fn refuses<'a>(&'a self, grower: &'a Grower) -> Option<&'a str> {
        match self.is_culprit.contains(grower) {
            true => Some(&grower.1),
            false => self.is_exhausted().then(|| self.culprits().next().unwrap_or(&grower.1)),
        }
    }

    /// Counts a new series.
    pub fn admit(&mut self, grower: impl FnOnce() -> Grower) {
        if self.is_near() && !self.is_reached() {
            *self.growth.entry(grower()).or_default() += 1;
        }
        self.active += 1;
    }

    /// Decides who grew into the limit. `waiting` has the new series that came with the last that
    /// fitted, which tell a flood from a metric that just happened to come before it.
    pub fn blame(&mut self, waiting: impl Iterator<Item = Grower>) {
        for grower in waiting {
            self.growth.entry(grower).and_modify(|count| *count += 1);
        }
        let notable = FEWEST_NOTABLE.max(self.growth.values().sum::<u64>() / NOTABLE_SHARE);
        self.name_culprits(self.growth.clone(), notable);
    }

    /// For a limit that was reached unseen, as after a restart: blames the largest metrics.
    pub fn blame_largest(&mut self, sizes: foldhash::HashMap<Grower, u64>) {
        self.name_culprits(sizes, u64::MAX);
    }

    fn name_culprits(&mut self, counts: foldhash::HashMap<Grower, u64>, notable: u64) {
        let least = notable.min(counts.values().max().map_or(0, |most| most.div_ceil(2)));
        let mut ranked = Vec::from_iter(counts.into_iter().filter(|(_, count)| *count >= least));
        ranked.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        self.culprits = ranked.into_iter().map(|(grower, _)| grower).collect();
        self.is_culprit = self.culprits.iter().cloned().collect();
    }

    /// Takes note that series have left. Old growth fades each time that there is room again.
    pub fn recount(&mut self, active: usize) {
        self.active = active;
        if !self.is_reached() {
            let is_near = self.is_near();
            (self.culprits, self.is_culprit) = Default::default();
            self.growth.retain(|_, count| {
                *count /= 2;
                is_near && *count > 0
            });
        }
    }
}
