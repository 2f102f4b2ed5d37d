//! What panes leave out of one series. Its kept samples are stored elsewhere, and help to decode it.
//!
//! The *timing* says where the omissions lie, and is the same for most series of a target. The
//! *totals* are stored only for those that are not flat, as what is left once the kept samples have
//! predicted them. So a constant series has none, and a counter little but its sums.

use super::decimal::Scale;
use super::{Input, Malformed, Output, Packing, integers};
use crate::model::{Bin, Millis, Omission, Outline, Samples, Totals, is_stale_marker};

/// A sum may come back off by this share, far less than the order of its additions may change it.
const SUM_ERROR: f64 = 1e-14;

/// Writes a frame, unless there is nothing to put in one.
fn put_frame(frames: &mut integers::Encoder, values: impl Iterator<Item = i64>, out: &mut Vec<u8>) {
    let values = Vec::from_iter(values);
    if !values.is_empty() {
        frames.encode(&values, Packing::Dense, out);
    }
}

fn read_frame<'a>(
    input: &mut Input<'_>,
    count: usize,
    buffer: &'a mut Vec<i64>,
) -> Result<&'a [i64], Malformed> {
    buffer.resize(count, 0);
    if count > 0 {
        integers::decode(input, count, buffer)?;
    }
    Ok(buffer)
}

/// The index of the sample that follows an omission, among the floats or the histograms.
fn place(samples: &Samples, omission: &Omission) -> usize {
    match omission.is_of_histograms {
        true => samples.histograms.partition_point(|sample| sample.time < omission.to),
        false => samples.times.partition_point(|&time| time < omission.to),
    }
}

pub fn encode_timing(
    outline: &Outline,
    resolution: Millis,
    frames: &mut integers::Encoder,
    out: &mut Vec<u8>,
) {
    for is_of_histograms in [false, true] {
        let own =
            || outline.omissions.iter().filter(|own| own.is_of_histograms == is_of_histograms);
        out.put_unsigned(own().count() as u64);
        put_frame(frames, own().map(|own| place(&outline.samples, own) as i64), out);
        put_frame(frames, own().map(|own| own.totals.count as i64), out);
        put_frame(frames, own().map(|own| (own.to.ceil(resolution) - own.until).0), out);
        put_frame(frames, own().map(|own| own.spacing.0), out);
    }
}

/// One of the floats in [`Totals`].
#[derive(Clone, Copy, PartialEq)]
enum Figure {
    Sum,
    Min,
    Max,
    Lost,
}

impl Figure {
    /// In the order in which they are stored, as each is predicted from those before it.
    const ALL: [Self; 4] = [Self::Sum, Self::Min, Self::Max, Self::Lost];

    #[inline]
    fn of(self, totals: &mut Totals) -> &mut f64 {
        match self {
            Self::Sum => &mut totals.sum,
            Self::Min => &mut totals.min,
            Self::Max => &mut totals.max,
            Self::Lost => &mut totals.lost,
        }
    }

    /// Where it is not stored, its prediction is right.
    #[inline]
    fn is_stored(self, totals: &Totals) -> bool {
        if self == Self::Sum { totals.changes > 0 } else { totals.falls > 0 }
    }

    #[inline]
    fn predicted(self, totals: &Totals, (before, after): (f64, f64)) -> f64 {
        let count = totals.count as f64;
        match self {
            Self::Sum => (before * (count - 1.0) + after * (count + 1.0)) / 2.0,
            Self::Min => before.min(after),
            Self::Max => before.max(after),
            Self::Lost if totals.falls == 0 => 0.0,
            Self::Lost => totals.falls as f64 * totals.max,
        }
    }

    fn suits(self, scale: Scale, value: f64) -> bool {
        let error = if matches!(self, Self::Min | Self::Max) { 0.0 } else { SUM_ERROR };
        scale
            .round(value)
            .is_some_and(|own| (scale.float(own) - value).abs() <= error * value.abs())
    }
}

/// Writes nothing if all omissions of floats are flat.
pub fn encode_totals(outline: &Outline, frames: &mut integers::Encoder, out: &mut Vec<u8>) {
    let floats = || outline.omissions.iter().filter(|own| !own.is_of_histograms);
    let changing = || floats().filter(|own| !own.is_flat());
    if changing().next().is_none() {
        return;
    }
    let stored = |figure: Figure| changing().filter(move |own| figure.is_stored(&own.totals));
    let value = |figure: Figure, own: &Omission| *figure.of(&mut { own.totals });
    let suits = |scale: &Scale| {
        let all_suit =
            |figure: Figure| stored(figure).all(|own| figure.suits(*scale, value(figure, own)));
        Figure::ALL.into_iter().all(all_suit)
    };
    let scale = Scale::default().decimals_from().find(suits).unwrap_or(Scale::BITS);
    out.push(scale.to_byte());
    put_frame(frames, floats().map(|own| (own.totals.count - own.totals.changes) as i64), out);
    put_frame(frames, changing().map(|own| own.totals.falls as i64), out);
    for figure in Figure::ALL {
        let rest = stored(figure).map(|own| {
            let (values, at) = (&outline.samples.values, place(&outline.samples, own));
            let predicted = figure.predicted(&own.totals, (values[at - 1], values[at]));
            let [value, predicted] = [value(figure, own), predicted].map(|own| whole(scale, own));
            value.wrapping_sub(predicted)
        });
        put_frame(frames, rest, out);
    }
    if changing().any(|own| !own.bins.is_empty()) {
        encode_bins(changing(), frames, out);
    }
}

#[inline]
fn whole(scale: Scale, value: f64) -> i64 {
    scale.round(value).unwrap_or(0)
}

fn encode_bins<'a>(
    omissions: impl Iterator<Item = &'a Omission> + Clone,
    frames: &mut integers::Encoder,
    out: &mut Vec<u8>,
) {
    let bins = || omissions.clone().flat_map(|own| &own.bins);
    put_frame(frames, omissions.clone().map(|own| own.bins.len() as i64), out);
    put_frame(frames, bins().map(|bin| bin.key.into()), out);
    put_frame(frames, bins().map(|bin| bin.count.into()), out);
}

/// Buffers that are reused from series to series.
#[derive(Default)]
pub struct Decoder {
    /// The four frames of a timing.
    timing: [Vec<i64>; 4],
    steady: Vec<i64>,
    falls: Vec<i64>,
    /// What is stored of each figure.
    rests: [Vec<i64>; 4],
}

impl Decoder {
    /// Sets `out` to the omissions among `samples`, which are all that the series keeps.
    pub fn decode(
        &mut self,
        (mut timing, mut totals): (Input<'_>, Input<'_>),
        resolution: Millis,
        samples: &Samples,
        out: &mut Vec<Omission>,
    ) -> Result<(), Malformed> {
        let Samples { times, values, histograms, .. } = samples;
        out.clear();
        self.read_timing(&mut timing, times.len())?;
        let scale = self.read_totals(&mut totals)?;
        let (mut falls, mut rests) =
            (self.falls.iter(), self.rests.each_ref().map(|own| own.iter()));
        self.push(
            resolution,
            |at| times[at],
            out,
            |index, at, count| {
                let sides = (values[at - 1], values[at]);
                let changes =
                    self.steady.get(index).map_or(0, |&own| count.wrapping_sub(own as usize));
                if is_stale_marker(sides.0) || is_stale_marker(sides.1) {
                    return None;
                } else if changes == 0 {
                    return Some(Totals::flat(sides.0, count));
                }
                let mut totals =
                    Totals { count, changes, falls: *falls.next()? as usize, ..Totals::default() };
                for (figure, rests) in Figure::ALL.into_iter().zip(&mut rests) {
                    let mut value = figure.predicted(&totals, sides);
                    if figure.is_stored(&totals) {
                        value = scale.float(whole(scale, value).wrapping_add(*rests.next()?));
                    }
                    *figure.of(&mut totals) = value;
                }
                Some(totals)
            },
        )?;
        if !totals.is_empty() {
            read_bins(totals, self.falls.len(), out)?;
        }

        let floats = out.len();
        self.read_timing(&mut timing, histograms.len())?;
        self.push(
            resolution,
            |at| histograms[at].time,
            out,
            |_, _, count| Some(Totals::flat(0.0, count)),
        )?;
        if out.len() > floats {
            out[floats..].iter_mut().for_each(|own| own.is_of_histograms = true);
            out.sort_by_key(|own| own.from);
        }
        let mut reached = Millis::MIN;
        let is_sound = |own: &Omission| {
            own.is_possible() && std::mem::replace(&mut reached, own.to) <= own.from
        };
        if times.is_sorted() && out.iter().all(is_sound) { Ok(()) } else { Err(Malformed) }
    }

    /// Of the floats or the histograms, of which so many are kept.
    fn read_timing(&mut self, input: &mut Input<'_>, kept: usize) -> Result<(), Malformed> {
        let count =
            Some(input.number()?).filter(|&count: &usize| count <= kept).ok_or(Malformed)?;
        self.timing.iter_mut().try_for_each(|frame| read_frame(input, count, frame).map(drop))?;
        let is_within = |&place: &i64| (1..kept).contains(&(place as usize));
        if self.timing[0].iter().all(is_within) { Ok(()) } else { Err(Malformed) }
    }

    /// Reads the frames that go with the timing of floats, and gives their scale.
    fn read_totals(&mut self, input: &mut Input<'_>) -> Result<Scale, Malformed> {
        let Self { timing: [_, counts, ..], steady, falls, rests } = self;
        if input.is_empty() {
            steady.clear();
            return Ok(Scale::default());
        }
        let scale = Scale::from_byte(input.byte()?).ok_or(Malformed)?;
        let steady = read_frame(input, counts.len(), steady)?;
        let changing =
            steady.iter().zip(&*counts).filter(|(steady, count)| steady != count).count();
        let falling = read_frame(input, changing, falls)?.iter().filter(|&&own| own != 0).count();
        for (figure, rests) in Figure::ALL.into_iter().zip(rests) {
            read_frame(input, if figure == Figure::Sum { changing } else { falling }, rests)?;
        }
        Ok(scale)
    }

    /// Adds the omissions of the timing. `totals` gets each one's index, place and count.
    #[inline]
    fn push(
        &self,
        resolution: Millis,
        time: impl Fn(usize) -> Millis,
        out: &mut Vec<Omission>,
        mut totals: impl FnMut(usize, usize, usize) -> Option<Totals>,
    ) -> Result<(), Malformed> {
        let ([places, counts, leads, spacings], mut end) = (&self.timing, Millis::MIN);
        out.reserve(places.len());
        for (index, at) in places.iter().map(|&place| place as usize).enumerate() {
            let (from, to) = (time(at - 1), time(at));
            // Most lie in the next pane, which saves a division.
            end = if end < to && to <= end + resolution && index > 0 {
                end + resolution
            } else {
                to.ceil(resolution)
            };
            let (until, spacing) = (end - Millis(leads[index]), Millis(spacings[index]));
            let totals = totals(index, at, counts[index] as usize).ok_or(Malformed)?;
            out.push(Omission {
                from,
                to,
                until,
                spacing,
                totals,
                bins: Vec::new(),
                is_of_histograms: false,
            });
        }
        Ok(())
    }
}

fn read_bins(mut input: Input<'_>, count: usize, out: &mut [Omission]) -> Result<(), Malformed> {
    /// There are no more floats with so few bits, and it bounds what a stated size can ask for.
    const MOST_BINS: usize = 1 << 18;
    const MOST_IN_ALL: usize = 1 << 26;
    let [mut sizes, mut keys, mut counts] = Default::default();
    read_frame(&mut input, count, &mut sizes)?;
    let total: usize = sizes.iter().map(|&size| (size as usize).min(MOST_BINS)).sum();
    if total > MOST_IN_ALL {
        return Err(Malformed);
    }
    let keys = read_frame(&mut input, total, &mut keys)?;
    let bins = keys.iter().zip(read_frame(&mut input, total, &mut counts)?);
    let mut bins = bins.map(|(&key, &count)| Bin { key: key as i32, count: count as u32 });
    for (own, size) in out.iter_mut().filter(|own| !own.is_flat()).zip(sizes) {
        own.bins.extend(bins.by_ref().take(size as usize));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::kernel::outline::Thinning;
    use crate::kernel::outline::tests::{any_series, thinned};

    #[test]
    fn omissions_come_back_and_no_damage_makes_impossible_ones() {
        let (mut random, resolution) = (StdRng::seed_from_u64(1), Millis::minutes(10));
        let (mut frames, mut decoder, mut found) =
            (Default::default(), Decoder::default(), Vec::new());
        for round in 0..300 {
            let thinning = Thinning { resolution, has_bins: round % 2 == 0 };
            let outline = thinned(&any_series(&mut random), thinning);
            let mut bytes = [Vec::new(), Vec::new()];
            encode_timing(&outline, resolution, &mut frames, &mut bytes[0]);
            encode_totals(&outline, &mut frames, &mut bytes[1]);
            let mut decode = |[timing, totals]: &[Vec<u8>; 2], found: &mut Vec<Omission>| {
                decoder.decode((Input(timing), Input(totals)), resolution, &outline.samples, found)
            };
            decode(&bytes, &mut found).unwrap();
            assert_eq!(found.len(), outline.omissions.len());
            for (mut found, expected) in found.drain(..).zip(&outline.omissions) {
                for figure in Figure::ALL {
                    let (own, exact) =
                        (figure.of(&mut found.totals), *figure.of(&mut { expected.totals }));
                    let error =
                        if matches!(figure, Figure::Min | Figure::Max) { 0.0 } else { 1e-13 };
                    assert!(
                        *own == exact
                            || exact.is_nan() && own.is_nan()
                            || (*own / exact - 1.0).abs() < error
                    );
                    *own = exact;
                }
                assert_eq!(format!("{found:?}"), format!("{expected:?}"));
            }
            for _ in 0..30 {
                let mut damaged = bytes.clone();
                if let Some(byte) = damaged[random.random_range(0..2)].choose_mut(&mut random) {
                    *byte = random.random();
                }
                if decode(&damaged, &mut found).is_ok() {
                    assert!(found.iter().all(Omission::is_possible));
                }
            }
        }
    }
}
