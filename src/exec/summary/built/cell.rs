//! The sketches of one window, or of one group at one step, behind one interface.

use crate::sketch::{CountSketch, DdSketch, Hll, Kll, Sketch, SpaceSaving, TDigest, UnivMon};

pub(super) trait Cell: Sketch {
    /// A quantile sketch takes the weight as its value, and passes over the item.
    fn put(&mut self, item: u64, weight: f64);

    /// A copy whose random choices are its own.
    fn seeded(&self, _seed: u64) -> Self {
        self.clone()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Statistic {
    Quantile(f64),
    Distinct,
    Entropy,
    L2,
}

pub(super) enum Precision {
    /// This value is within this relative error.
    Shown(f64),
    /// Nothing is known but the sketch's guarantee.
    Guaranteed,
}

pub(super) trait Readable: Cell {
    /// The statistic is one that the validator allows for this kind.
    fn read(&mut self, statistic: Statistic) -> (f64, Precision);
}

impl Statistic {
    fn share(self) -> f64 {
        if let Self::Quantile(share) = self { share } else { f64::NAN }
    }
}

impl Precision {
    fn exact_if(is_exact: bool) -> Self {
        if is_exact { Self::Shown(0.0) } else { Self::Guaranteed }
    }

    /// Sums of huge counts can overflow in a sketch where the exact operator's do not.
    fn unless_overflowed(value: f64) -> (f64, Self) {
        (value, if value.is_finite() { Self::Guaranteed } else { Self::Shown(f64::INFINITY) })
    }
}

impl Cell for DdSketch {
    #[inline]
    fn put(&mut self, _: u64, value: f64) {
        self.add(value);
    }
}

impl Readable for DdSketch {
    fn read(&mut self, statistic: Statistic) -> (f64, Precision) {
        let estimate = self.quantile(statistic.share());
        (estimate.value, Precision::Shown(estimate.relative_error()))
    }
}

impl Cell for Kll {
    fn put(&mut self, _: u64, value: f64) {
        self.add(value);
    }

    fn seeded(&self, seed: u64) -> Self {
        self.clone().with_seed(seed)
    }
}

impl Readable for Kll {
    fn read(&mut self, statistic: Statistic) -> (f64, Precision) {
        (self.quantile(statistic.share()), Precision::exact_if(self.is_exact()))
    }
}

impl Cell for TDigest {
    fn put(&mut self, _: u64, value: f64) {
        self.add(value);
    }
}

impl Readable for TDigest {
    fn read(&mut self, statistic: Statistic) -> (f64, Precision) {
        (self.quantile(statistic.share()), Precision::exact_if(self.is_exact()))
    }
}

impl Cell for Hll {
    fn put(&mut self, item: u64, _: f64) {
        self.add(item);
    }
}

impl Readable for Hll {
    fn read(&mut self, _: Statistic) -> (f64, Precision) {
        (self.count(), Precision::exact_if(self.is_exact()))
    }
}

impl Cell for CountSketch {
    fn put(&mut self, item: u64, weight: f64) {
        self.add(item, weight);
    }
}

impl Readable for CountSketch {
    fn read(&mut self, _: Statistic) -> (f64, Precision) {
        Precision::unless_overflowed(self.l2())
    }
}

impl Cell for UnivMon {
    fn put(&mut self, item: u64, weight: f64) {
        self.add(item, weight);
    }
}

impl Readable for UnivMon {
    fn read(&mut self, statistic: Statistic) -> (f64, Precision) {
        Precision::unless_overflowed(match statistic {
            Statistic::Distinct => self.distinct(),
            Statistic::Entropy => self.entropy(),
            _ => self.l2(),
        })
    }
}

impl Cell for SpaceSaving {
    fn put(&mut self, item: u64, weight: f64) {
        self.add(item, weight);
    }
}
