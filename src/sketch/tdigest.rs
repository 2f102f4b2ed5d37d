//! t-digest (Dunning and Ertl, 2019): quantiles that are good in practice, most of all in the
//! tails, but have no proven bound.

use datasketches::tdigest::TDigestMut;

use super::bytes::{BadSketch, put, put_float, require, take, take_count, take_float, take_frame};
use super::estimate::exact_quantile;
use super::{Sketch, Stored};
use crate::kernel::QuantileRank;

/// So many values take less memory than a digest of them.
const EXACT_VALUES: usize = 512;

#[derive(Clone, Debug, Default)]
pub struct TDigest {
    /// All values, until there is a digest.
    exact: Vec<f64>,
    digest: Option<Box<Digest>>,
}

#[derive(Clone, Debug, Default)]
struct Digest {
    finite: TDigestMut,
    /// How often each of [`NOT_FINITE`] was added.
    others: [u64; 3],
}

/// In the order of their ranks.
const NOT_FINITE: [f64; 3] = [f64::NAN, f64::NEG_INFINITY, f64::INFINITY];

impl Digest {
    fn count(&self) -> u64 {
        self.finite.total_weight() + self.others.iter().sum::<u64>()
    }

    fn add(&mut self, value: f64) {
        match value.is_finite() {
            true => self.finite.update(value),
            false => self.others[usize::from(!value.is_nan()) + usize::from(value > 0.0)] += 1,
        }
    }

    fn at_rank(&mut self, rank: u64) -> f64 {
        let [nans, lows, _] = self.others;
        let finite = self.finite.total_weight();
        let share = match rank.checked_sub(nans + lows) {
            None => return NOT_FINITE[usize::from(rank >= nans)],
            Some(rank) if rank >= finite => return f64::INFINITY,
            Some(0) => 0.0,
            Some(rank) if rank + 1 == finite => 1.0,
            Some(rank) => (rank as f64 + 0.5) / finite as f64,
        };
        self.finite.quantile(share).ok().flatten().unwrap_or(f64::NAN)
    }
}

impl TDigest {
    pub fn count(&self) -> u64 {
        self.digest.as_ref().map_or(self.exact.len() as u64, |digest| digest.count())
    }

    /// Whether it still holds every value.
    pub fn is_exact(&self) -> bool {
        self.digest.is_none()
    }

    pub fn add(&mut self, value: f64) {
        if self.is_exact() && self.exact.len() < EXACT_VALUES {
            self.exact.push(value);
        } else {
            self.digested().add(value);
        }
    }

    /// An estimate of Prometheus's quantile.
    pub fn quantile(&mut self, quantile: f64) -> f64 {
        let Some(digest) = &mut self.digest else {
            return exact_quantile(quantile, &mut self.exact);
        };
        match QuantileRank::new(quantile, digest.count() as usize) {
            Ok(rank) => rank
                .interpolate(digest.at_rank(rank.lower as u64), digest.at_rank(rank.upper as u64)),
            Err(constant) => constant,
        }
    }

    fn digested(&mut self) -> &mut Digest {
        self.digest.get_or_insert_with(|| {
            let mut digest = Box::<Digest>::default();
            std::mem::take(&mut self.exact).into_iter().for_each(|value| digest.add(value));
            digest
        })
    }
}

impl Sketch for TDigest {
    fn merge(&mut self, other: &Self) -> Result<(), BadSketch> {
        require(self.count() + other.count() <= MOST_VALUES, "count")?;
        other.exact.iter().for_each(|&value| self.add(value));
        if let Some(other) = &other.digest {
            let digest = self.digested();
            digest.finite.merge(&other.finite);
            digest.others.iter_mut().zip(other.others).for_each(|(own, more)| *own += more);
        }
        Ok(())
    }

    fn clear(&mut self) {
        self.exact.clear();
        self.digest = None;
    }

    fn heap_bytes(&self) -> usize {
        let digest = self.digest.as_ref().map_or(0, |digest| digest.finite.estimated_size());
        self.exact.capacity() * size_of::<f64>() + digest
    }
}

/// Far more than can be added, and so few that sums of counts cannot overflow.
const MOST_VALUES: u64 = 1 << 60;

/// One more than the number of exact values and then those, or zero and then the digest.
impl Stored for TDigest {
    fn write(&mut self, out: &mut Vec<u8>) {
        let Some(digest) = &mut self.digest else {
            put(out, self.exact.len() + 1);
            return self.exact.iter().for_each(|&value| put_float(out, value));
        };
        out.push(0);
        digest.others.into_iter().for_each(|count| put(out, count));
        out.extend(digest.finite.serialize());
    }

    fn read(bytes: &mut &[u8]) -> Result<Self, BadSketch> {
        if let Some(count) = take_count(bytes, EXACT_VALUES + 1)?.checked_sub(1) {
            let exact = (0..count).map(|_| take_float(bytes)).collect::<Result<_, _>>()?;
            return Ok(Self { exact, digest: None });
        }
        let others = [take(bytes)?, take(bytes)?, take(bytes)?];
        let finite = take_frame(bytes, TDigestMut::deserialize_frame)?;
        let mut counts = others.into_iter().chain([finite.total_weight()]);
        require(counts.all(|count| count <= MOST_VALUES), "count")?;
        Ok(Self { exact: Vec::new(), digest: Some(Box::new(Digest { finite, others })) })
    }
}
