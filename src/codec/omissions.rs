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
            Self::Sum if totals.changes == 0 => after * count,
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
    frame: Vec<i64>,
    /// The floats on both sides of each omission of floats.
    sides: Vec<(f64, f64)>,
}

impl Decoder {
    /// Sets `out` to the omissions among `samples`, which are all that the series keeps.
    pub fn decode(
        &mut self,
        (mut timing, totals): (Input<'_>, Input<'_>),
        resolution: Millis,
        samples: &Samples,
        out: &mut Vec<Omission>,
    ) -> Result<(), Malformed> {
        out.clear();
        self.sides.clear();
        self.read_timing(&mut timing, resolution, samples, false, out)?;
        self.read_totals(totals, out)?;
        let floats = out.len();
        self.read_timing(&mut timing, resolution, samples, true, out)?;
        if out.len() > floats {
            out.sort_by_key(|own| own.from);
        }
        let is_sound = out.iter().all(Omission::is_possible)
            && samples.times.is_sorted()
            && !self
                .sides
                .iter()
                .any(|&(before, after)| is_stale_marker(before) || is_stale_marker(after))
            && out.is_sorted_by(|before, after| before.to <= after.from);
        if is_sound { Ok(()) } else { Err(Malformed) }
    }

    fn read_timing(
        &mut self,
        input: &mut Input<'_>,
        resolution: Millis,
        Samples { times, values, histograms, .. }: &Samples,
        is_of_histograms: bool,
        out: &mut Vec<Omission>,
    ) -> Result<(), Malformed> {
        let kept = if is_of_histograms { histograms.len() } else { times.len() };
        let count =
            Some(input.number()?).filter(|&count: &usize| count <= kept).ok_or(Malformed)?;
        let known = out.len();
        for &place in read_frame(input, count, &mut self.frame)? {
            let at = Some(place as usize).filter(|at| (1..kept).contains(at)).ok_or(Malformed)?;
            let time = |at: usize| if is_of_histograms { histograms[at].time } else { times[at] };
            let (from, to) = (time(at - 1), time(at));
            out.push(Omission { from, to, is_of_histograms, ..Omission::default() });
            self.sides.extend((!is_of_histograms).then(|| (values[at - 1], values[at])));
        }
        let out = &mut out[known..];
        for (own, &count) in out.iter_mut().zip(read_frame(input, count, &mut self.frame)?) {
            own.totals = Totals::flat(0.0, count as usize);
        }
        for (own, &lead) in out.iter_mut().zip(read_frame(input, count, &mut self.frame)?) {
            own.until = own.to.ceil(resolution) - Millis(lead);
        }
        for (own, &spacing) in out.iter_mut().zip(read_frame(input, count, &mut self.frame)?) {
            own.spacing = Millis(spacing);
        }
        Ok(())
    }

    fn read_totals(&mut self, mut input: Input<'_>, out: &mut [Omission]) -> Result<(), Malformed> {
        let Self { frame, sides } = self;
        if input.is_empty() {
            for (own, &(before, _)) in out.iter_mut().zip(&*sides) {
                own.totals = Totals::flat(before, own.totals.count);
            }
            return Ok(());
        }
        let scale = Scale::from_byte(input.byte()?).ok_or(Malformed)?;
        let steady = read_frame(&mut input, out.len(), frame)?;
        for (Omission { totals, .. }, &steady) in out.iter_mut().zip(steady) {
            totals.changes = totals.count.wrapping_sub(steady as usize);
        }
        let changing = out.iter().filter(|own| !own.is_flat()).count();
        let falls = read_frame(&mut input, changing, frame)?;
        for (own, &falls) in out.iter_mut().filter(|own| !own.is_flat()).zip(falls) {
            own.totals.falls = falls as usize;
        }
        let falling = out.iter().filter(|own| own.totals.falls > 0).count();
        for figure in Figure::ALL {
            let count = if figure == Figure::Sum { changing } else { falling };
            let mut rests = read_frame(&mut input, count, frame)?.iter();
            for (Omission { totals, .. }, &sides) in out.iter_mut().zip(&*sides) {
                let mut value = figure.predicted(totals, sides);
                if let Some(rest) = figure.is_stored(totals).then(|| rests.next()).flatten() {
                    value = scale.float(whole(scale, value).wrapping_add(*rest));
                }
                *figure.of(totals) = value;
            }
        }
        if input.is_empty() { Ok(()) } else { read_bins(input, changing, out) }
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
