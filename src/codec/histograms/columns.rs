//! A page of a block: each bucket is a page of floats, as the series of a classic histogram is.
//!
//! Buckets come and go, so the page lists all that any of its histograms has, and a count of zero
//! stands for a bucket that is not there.

use super::{HINT, HINTS, INTEGER, flag, layout};
use crate::codec::{Input, Malformed, Output, Packing, floats, integers};
use crate::model::histogram::Bucket;
use crate::model::{Histogram, HistogramSample, Millis, TimeRange};

/// Its histograms list empty buckets, and so all list the same.
const KEEPS_EMPTY: u8 = 8;
/// The count, the sum and the zero bucket come first.
const TOTALS: usize = 3;
/// A page of several histograms has no more counts than this, which bounds a reader's memory.
const MOST_CELLS: usize = 1 << 20;
/// Where buckets wander, a page ends before it has this many times those of its largest histogram.
const MOST_SPREAD: usize = 4;

fn sides(histogram: &Histogram) -> [&[Bucket]; 2] {
    [&histogram.positive, &histogram.negative]
}

fn size(histogram: &Histogram) -> usize {
    histogram.positive.len() + histogram.negative.len()
}

fn is_empty(count: f64) -> bool {
    count.to_bits() == 0
}

/// Whether its buckets rise and none is empty, as in all that senders write.
fn is_sparse(histogram: &Histogram) -> bool {
    sides(histogram).iter().all(|side| {
        side.is_sorted_by(|a, b| a.index < b.index) && !side.iter().any(|own| is_empty(own.count))
    })
}

/// Whether they have the same buckets, of which some are `empty` in `b`, or none.
#[inline]
fn has_same_buckets(a: &Histogram, b: &Histogram, may_be_empty: bool) -> bool {
    sides(a).iter().zip(sides(b)).all(|(a, b)| {
        let fits =
            |(a, b): (&Bucket, &Bucket)| (a.index == b.index) & (may_be_empty | !is_empty(b.count));
        a.len() == b.len() && a.iter().zip(b).fold(true, |all, pair| all & fits(pair))
    })
}

fn is_of_same_kind(a: &Histogram, b: &Histogram) -> bool {
    fn kind(own: &Histogram) -> (i32, u64, bool, Option<&[u64]>) {
        let bounds = own.custom_bounds.as_deref().map(bytemuck::cast_slice);
        (own.schema, own.zero_threshold.to_bits(), own.integer, bounds)
    }
    kind(a) == kind(b)
}

fn union(a: &[Bucket], b: &[Bucket]) -> Vec<Bucket> {
    let mut all = [a, b].concat();
    all.sort_by_key(|bucket| bucket.index);
    all.dedup_by_key(|bucket| bucket.index);
    all
}

/// How many of the first samples make a page, and a histogram with all their buckets.
fn extent(samples: &[HistogramSample], keeps_empty: bool) -> (usize, Histogram) {
    let mut all = samples[0].value.clone();
    let (mut count, mut largest) = (1, size(&all));
    for (before, HistogramSample { value, .. }) in samples.iter().zip(&samples[1..]) {
        let fits = |buckets: usize| (count + 1) * (TOTALS + buckets) <= MOST_CELLS;
        if !is_of_same_kind(&all, value) || !fits(size(&all)) {
            break;
        }
        if !has_same_buckets(&before.value, value, keeps_empty) {
            let [positive, negative] = [0, 1].map(|at| union(sides(&all)[at], sides(value)[at]));
            let buckets = positive.len() + negative.len();
            largest = largest.max(size(value));
            if keeps_empty || !is_sparse(value) || !fits(buckets) || buckets > MOST_SPREAD * largest
            {
                break;
            }
            (all.positive, all.negative) = (positive, negative);
        }
        count += 1;
    }
    (count, all)
}

/// Buffers that are reused from page to page.
#[derive(Default)]
pub struct Encoder {
    floats: floats::Encoder,
    integers: Vec<i64>,
    /// Column after column.
    cells: Vec<f64>,
}

impl Encoder {
    /// Appends a page of the first of one or more samples, and says how many it holds.
    pub fn encode(
        &mut self,
        samples: &[HistogramSample],
        packing: Packing,
        out: &mut Vec<u8>,
    ) -> usize {
        let keeps_empty = !is_sparse(&samples[0].value);
        let samples = &samples[..samples.len().min(packing.page_samples())];
        let (count, all) = extent(samples, keeps_empty);
        let samples = &samples[..count];
        out.put_unsigned(count as u64);
        out.push(flag(INTEGER, all.integer) | flag(KEEPS_EMPTY, keeps_empty));
        let fields: [fn(&HistogramSample) -> i64; 3] =
            [|own| own.time.0, |own| own.start.0, |own| own.value.reset_hint as i64];
        for field in fields {
            self.integers.clear();
            self.integers.extend(samples.iter().map(field));
            self.floats.frames.encode(&self.integers, packing, out);
        }
        out.put_sized_with(|out| layout::encode(&all, out));
        let stride = self.transpose(samples, &all);
        for column in self.cells.chunks(stride) {
            out.put_sized_with(|out| self.floats.encode(&column[..count], packing, out));
        }
        count
    }

    /// Fills the cells, and returns the distance between columns.
    fn transpose(&mut self, samples: &[HistogramSample], all: &Histogram) -> usize {
        // At an odd number of cache lines, the columns do not evict one another.
        let stride = samples.len() | 8;
        self.cells.clear();
        self.cells.resize(stride * (TOTALS + size(all)), 0.0);
        for (row, HistogramSample { value, .. }) in samples.iter().enumerate() {
            let (cells, mut first) = (&mut self.cells[row..], TOTALS);
            (cells[0], cells[stride], cells[2 * stride]) =
                (value.count, value.sum, value.zero_count);
            for (own, all) in sides(value).into_iter().zip(sides(all)) {
                let mut at = 0;
                for bucket in own {
                    while all[at].index != bucket.index {
                        at += 1;
                    }
                    cells[(first + at) * stride] = bucket.count;
                    at += 1;
                }
                first += all.len();
            }
        }
        stride
    }
}

/// Appends the page's samples in `range`.
pub fn decode(
    mut input: Input<'_>,
    range: TimeRange,
    out: &mut Vec<HistogramSample>,
) -> Result<(), Malformed> {
    let (count, flags) = (input.number::<usize>()?, input.byte()?);
    if !(1..=Packing::Dense.page_samples()).contains(&count) {
        return Err(Malformed);
    }
    let mut fields = vec![0; 3 * count];
    fields.chunks_mut(count).try_for_each(|field| integers::decode(&mut input, count, field))?;
    let (times, rest) = fields.split_at(count);
    let (starts, hints) = rest.split_at(count);
    let first = times.partition_point(|&time| time < range.first.0);
    let wanted = first..first + times[first..].partition_point(|&time| time <= range.last.0);
    if wanted.is_empty() {
        return Ok(());
    }
    let layout = Input(input.sized()?);
    let most = if count == 1 { input.0.len() } else { input.0.len().min(MOST_CELLS / count) };
    let all = layout::decode(layout, most)?;
    let (columns, stride) = (TOTALS + size(&all), wanted.len());
    let mut cells = Vec::with_capacity(columns * stride + 2 * count);
    for _ in 0..columns {
        let length = input.number()?;
        // What follows the column comes along, which lets the unpacker read past its end.
        floats::decode(input, count, wanted.clone(), &mut cells)?;
        input.take(length)?;
    }
    out.extend(wanted.enumerate().map(|(row, at)| {
        let cell = |column: usize| cells[column * stride + row];
        let side = |all: &[Bucket], first: usize| {
            let bucket = |(at, own): (_, &Bucket)| Bucket { count: cell(first + at), ..*own };
            let mut buckets = Vec::from_iter(all.iter().enumerate().map(bucket));
            buckets.retain(|own| flags & KEEPS_EMPTY != 0 || !is_empty(own.count));
            buckets
        };
        let value = Histogram {
            count: cell(0),
            sum: cell(1),
            zero_count: cell(2),
            positive: side(&all.positive, TOTALS),
            negative: side(&all.negative, TOTALS + all.positive.len()),
            custom_bounds: all.custom_bounds.clone(),
            reset_hint: HINTS[usize::from(hints[at] as u8 & HINT)],
            integer: flags & INTEGER != 0,
            ..all
        };
        HistogramSample { time: Millis(times[at]), start: Millis(starts[at]), value }
    }));
    Ok(())
}
