//! Series that are stored as their differences from the one before them in a dense block.
//!
//! A classic histogram's buckets count nearly the same events, and lie side by side. What one
//! counts beyond the next takes a fraction of the bits.

use multiversion::multiversion;

use super::pack::ColumnHash;

/// A read of one series decodes all before it in its chain.
pub const LONGEST_CHAIN: usize = 12;
/// How many places in a series show whether its differences pay.
const PROBES: usize = 256;
/// A shorter series saves less than its link takes.
const FEWEST_SAMPLES: usize = 32;

/// The chain that a parcel's last series belongs to.
#[derive(Default)]
pub struct Chain {
    column: Option<ColumnHash>,
    length: usize,
    last: Vec<f64>,
    differences: Vec<f64>,
}

impl Chain {
    /// Takes the next series. If it joins the chain, gives what to store in place of `values`.
    pub fn link(&mut self, column: Option<ColumnHash>, values: &[f64]) -> Option<&[f64]> {
        let joins = std::mem::replace(&mut self.column, column) == column
            && self.length < LONGEST_CHAIN
            && values.len() >= FEWEST_SAMPLES
            && pays(values, &self.last)
            && self.subtract_from(values);
        self.length = if joins { self.length + 1 } else { 1 };
        values.clone_into(&mut self.last);
        joins.then_some(&self.differences)
    }

    /// Returns whether every value comes back bit for bit.
    fn subtract_from(&mut self, values: &[f64]) -> bool {
        let pairs = values.iter().copied().zip(self.last.iter().copied());
        self.differences.clear();
        self.differences
            .extend(pairs.map(|(own, before)| if own.is_nan() { own } else { own - before }));
        add(&mut self.last, &self.differences);
        // A NaN that arithmetic has made is not that value, so it fails here too.
        bytemuck::cast_slice::<_, u64>(&self.last) == bytemuck::cast_slice::<_, u64>(values)
    }
}

/// Whether the differences are whole, and their steps vary clearly less than those of `values`.
fn pays(values: &[f64], before: &[f64]) -> bool {
    let bits = |[a, b, c]: [f64; 3]| u64::BITS - ((a - 2.0 * b + c).abs() as u64).leading_zeros();
    let (mut plain, mut chained) = (0, 0);
    let triples = values.as_chunks::<3>().0.iter().zip(before.as_chunks::<3>().0);
    for (own, before) in triples.step_by(values.len().div_ceil(3 * PROBES)) {
        if own[0].fract().abs() > 0.0 || before[0].fract().abs() > 0.0 {
            return false;
        }
        plain += bits(*own);
        chained += bits(std::array::from_fn(|at| own[at] - before[at]));
    }
    chained < plain - plain / 8
}

/// Turns the values of one series into those of the next. A NaN stands for itself, as arithmetic
/// would spoil a stale marker.
#[multiversion(targets("x86_64+avx2"))]
pub fn add(values: &mut [f64], differences: &[f64]) {
    for (value, &difference) in values.iter_mut().zip(differences) {
        *value = if difference.is_nan() { difference } else { *value + difference };
    }
}
