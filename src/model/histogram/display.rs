//! Histograms as text, which `count_values` puts in a label.

use std::fmt;

use super::Histogram;

/// Writes a float as Go's `%g` does.
#[derive(Clone, Copy, Debug)]
pub struct General(pub f64);

impl fmt::Display for General {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(value) = *self;
        if value.is_infinite() {
            return f.write_str(if value > 0.0 { "+Inf" } else { "-Inf" });
        }
        let scientific = format!("{value:e}");
        let parts = scientific.split_once('e');
        match parts.and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
            Some((digits, power)) if !(-4..6).contains(&power) => write!(f, "{digits}e{power:+03}"),
            _ => write!(f, "{value}"),
        }
    }
}

impl fmt::Display for Histogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{count:{}, sum:{}", General(self.count), General(self.sum))?;
        for bucket in self.uncut_buckets(true).filter(|bucket| bucket.count != 0.0) {
            let open = if bucket.lower_inclusive { '[' } else { '(' };
            let close = if bucket.upper_inclusive { ']' } else { ')' };
            let [lower, upper, count] = [bucket.lower, bucket.upper, bucket.count].map(General);
            write!(f, ", {open}{lower},{upper}{close}:{count}")?;
        }
        f.write_str("}")
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;

    #[test]
    fn a_histogram_reads_as_in_prometheus() {
        let histogram = with_zero(exponential(0, 1, &[2e6, 0.0, 0.5]), 1e-5, 1.0);
        assert_eq!(
            histogram.to_string(),
            "{count:2.0000015e+06, sum:0, [-1e-05,1e-05]:1, (1,2]:2e+06, (4,8]:0.5}"
        );
        let text = custom(&[5.0], &[1.0, 2.0]).to_string();
        assert_eq!(text, "{count:3, sum:0, [-Inf,5]:1, (5,+Inf]:2}");
    }
}
