//! A frame of integers: a prediction for each, and the bit-packed amounts by which it is off.
//!
//! Timestamps lie near a line, counters rise by similar steps, and gauges do one or the other.
//! All arithmetic wraps, so any integers come back.

use multiversion::multiversion;
use pco::{ChunkConfig, DeltaSpec, ModeSpec};

use super::bits::{add_up, mask, pack, packed_length, storable_width, unpack};
use super::{Input, Malformed, Output, Packing};

/// `x[i] = base`
const CONSTANT: u8 = 0;
/// `x[i] = base + step * i + field[i]`
const LINE: u8 = 1;
/// `x[i] = x[i - 1] + step + field[i]`, from `x[-1] = base`
const STEPS: u8 = 2;
const ENTROPY: u8 = 3;
const KIND: u8 = 3;
/// Outliers follow the fields, so that a counter reset does not widen them all.
const PATCHED: u8 = 4;
/// The frame holds `(x[i] - origin) / factor`. Byte counts are often multiples of a page.
const FACTORED: u8 = 8;

/// Below this, the tables of an entropy coder cost about what it saves.
const SMALLEST_WORTH_CODING: usize = 96;
/// Higher levels take twice the time and save about 1%.
const ENTROPY_LEVEL: usize = 5;

/// Buffers that are reused from frame to frame.
#[derive(Default)]
pub struct Encoder {
    reduced: Vec<i64>,
    fields: Vec<i64>,
}

#[derive(Clone, Copy)]
struct Layout {
    kind: u8,
    base: i64,
    step: i64,
    width: u32,
    /// The size of the fields and the patches.
    bits: usize,
}

impl Encoder {
    /// Appends a frame of one or more values. Their count is not stored.
    pub fn encode(&mut self, values: &[i64], packing: Packing, out: &mut Vec<u8>) {
        let (origin, header) = (values[0], out.len());
        out.push(CONSTANT);
        let values = match common_factor(values) {
            0 => return out.put_signed(origin),
            1 => values,
            factor => {
                out[header] |= FACTORED;
                out.put_signed(origin);
                out.put_signed(factor);
                self.reduced.clear();
                let reduce = |value: &i64| value.wrapping_sub(origin).wrapping_div(factor);
                self.reduced.extend(values.iter().map(reduce));
                &self.reduced
            }
        };
        let layout = best_layout(values);
        let packed = layout.bits / 8;
        let coded = (packing == Packing::Dense && packed >= SMALLEST_WORTH_CODING)
            .then(|| entropy_code(values))
            .flatten()
            // Bit-packing is several times faster to read, which is worth a few percent.
            .filter(|coded| coded.len() < packed - packed / 16);
        let flags = match coded {
            Some(coded) => {
                out.put_sized(&coded);
                ENTROPY
            }
            None => write_fields(values, layout, &mut self.fields, out),
        };
        out[header] |= flags;
    }
}

/// The greatest divisor of all differences: zero if there are none.
fn common_factor(values: &[i64]) -> i64 {
    let origin = values[0];
    if values.iter().fold(0, |differing, value| differing | (value ^ origin)) == 0 {
        return 0;
    }
    let mut factor = 0;
    for value in values {
        let mut rest = value.wrapping_sub(origin).unsigned_abs();
        while factor != 0 {
            (rest, factor) = (factor, rest % factor);
        }
        factor = rest;
        if factor == 1 {
            break;
        }
    }
    factor as i64
}

#[inline(always)]
fn steps(values: &[i64]) -> impl Iterator<Item = i64> {
    values[1..].iter().zip(values).map(|(value, before)| value.wrapping_sub(*before))
}

/// The least of `values`, and the width that holds their distances from it.
#[inline(always)]
fn spread(values: impl Iterator<Item = i64>) -> (i64, u32) {
    let (least, most) =
        values.fold((i64::MAX, i64::MIN), |(least, most), x| (least.min(x), most.max(x)));
    (least, storable_width(u64::BITS - most.wrapping_sub(least).leading_zeros()))
}

/// The cheapest layout for two or more values.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl+lzcnt", "x86_64+avx2+lzcnt"))]
fn best_layout(values: &[i64]) -> Layout {
    let count = values.len();
    let (step, width) = spread(steps(values));
    let base = values[0].wrapping_sub(step);
    let mut best = Layout { kind: STEPS, base, step, width, bits: count * width as usize };

    let slope = values[count - 1].wrapping_sub(values[0]) as f64 / (count - 1) as f64;
    for step in [0, slope.round() as i64] {
        let off_line = |(value, index): (&i64, i64)| value.wrapping_sub(step.wrapping_mul(index));
        let (base, width) = spread(values.iter().zip(0..count as i64).map(off_line));
        if width <= best.width {
            best = Layout { kind: LINE, base, step, width, bits: count * width as usize };
        }
    }
    if best.width == 0 {
        return best;
    }
    let patched = patched_layout(values);
    if patched.bits < best.bits { patched } else { best }
}

/// The median of a few of `count` values.
fn typical(count: usize, value: impl Fn(usize) -> i64) -> i64 {
    let mut probes: [i64; 9] = std::array::from_fn(|probe| value(probe * count / 9));
    *probes.select_nth_unstable(4).1
}

fn typical_step(values: &[i64]) -> i64 {
    typical(values.len() - 1, |index| values[index + 1].wrapping_sub(values[index]))
}

/// Steps around the typical one, in the width at which fields and patches together are smallest.
#[inline(always)]
fn patched_layout(values: &[i64]) -> Layout {
    let middle = typical_step(values);
    let mut needing = [0u32; 65];
    for off in steps(values).map(|step| step.wrapping_sub(middle)) {
        needing[(u64::BITS - (off << 1 ^ off >> 63).leading_zeros()) as usize] += 1;
    }
    let (mut best, mut patch_bits) = ((usize::MAX, 0), 8);
    for width in (0..=u64::BITS).rev() {
        if storable_width(width) == width {
            best = best.min((values.len() * width as usize + patch_bits, width));
        }
        patch_bits += needing[width as usize] as usize * 8 * (1 + width.div_ceil(7) as usize);
    }
    let (bits, width) = best;
    let step = middle.wrapping_sub(mask(width).div_ceil(2) as i64);
    Layout { kind: STEPS | PATCHED, base: values[0].wrapping_sub(step), step, width, bits }
}

/// Returns the header's flags.
fn write_fields(values: &[i64], layout: Layout, fields: &mut Vec<i64>, out: &mut Vec<u8>) -> u8 {
    let Layout { kind, base, step, width, .. } = layout;
    fields.clear();
    if kind == LINE {
        let on_line = |index: usize| base.wrapping_add(step.wrapping_mul(index as i64));
        fields.extend(values.iter().enumerate().map(|(i, value)| value.wrapping_sub(on_line(i))));
    } else {
        fields.push(0);
        fields.extend(steps(values).map(|own| own.wrapping_sub(step)));
    }
    out.push(width as u8);
    out.put_signed(base);
    out.put_signed(step);
    if kind & PATCHED != 0 {
        out.put_sized_with(|out| {
            let mut previous = 0;
            for (index, field) in fields.iter_mut().enumerate() {
                if *field as u64 > mask(width) {
                    out.put_unsigned((index - previous) as u64);
                    out.put_signed(std::mem::take(field));
                    previous = index;
                }
            }
        });
    }
    pack(fields, width, out);
    kind
}

fn entropy_code(values: &[i64]) -> Option<Vec<u8>> {
    let magnitude = |off: i64| u64::from(u64::BITS - off.unsigned_abs().leading_zeros());
    let (level, step) = (typical(values.len(), |index| values[index]), typical_step(values));
    let as_levels: u64 = values.iter().map(|value| magnitude(value.wrapping_sub(level))).sum();
    let as_steps: u64 = steps(values).map(|own| magnitude(own.wrapping_sub(step))).sum();
    // Left to find these out by itself, the coder takes several times as long.
    let delta = if as_steps < as_levels { DeltaSpec::TryConsecutive(1) } else { DeltaSpec::NoOp };
    let config = ChunkConfig::default()
        .with_compression_level(ENTROPY_LEVEL)
        .with_mode_spec(ModeSpec::Classic)
        .with_delta_spec(delta);
    pco::standalone::simple_compress(values, &config).ok()
}

#[inline]
pub fn is_constant(mut frame: Input<'_>) -> Result<bool, Malformed> {
    Ok(frame.byte()? & KIND == CONSTANT)
}

/// For a frame of rising values, a bound on how far one lies above the one before, if the header
/// gives one.
pub fn greatest_rise(mut frame: Input<'_>) -> Result<Option<i64>, Malformed> {
    let header = frame.byte()?;
    let factor = match header & FACTORED {
        0 => 1,
        _ => frame.signed().and_then(|_| frame.signed())?,
    };
    match header & KIND {
        CONSTANT => return Ok(Some(0)),
        ENTROPY => return Ok(None),
        _ => {}
    }
    let (width, _, step) = (u32::from(frame.byte()?), frame.signed()?, frame.signed()?);
    // Numbers this small cannot have wrapped.
    let small = |number: i64| i32::try_from(number).ok().map(i64::from);
    let mut field = (width < i32::BITS).then(|| mask(width) as i64);
    let mut patches = Input(if header & PATCHED != 0 { frame.sized()? } else { &[] });
    while !patches.is_empty() {
        let patch = patches.unsigned().and_then(|_| patches.signed())?;
        field = field.zip(small(patch)).map(|(field, patch)| field.max(patch));
    }
    let rise = small(step).zip(field).map(|(step, field)| step + field);
    Ok(rise.zip(small(factor)).and_then(|(rise, factor)| rise.checked_mul(factor)))
}

/// Passes over a frame of `count` values, and puts the first `out.len()` of them in `out`.
pub fn decode(input: &mut Input<'_>, count: usize, out: &mut [i64]) -> Result<(), Malformed> {
    let header = input.byte()?;
    let factored = match header & FACTORED {
        0 => None,
        _ => Some((input.signed()?, input.signed()?)),
    };
    match header & KIND {
        CONSTANT => out.fill(input.signed()?),
        ENTROPY => {
            let progress = pco::standalone::simple_decompress_into(input.sized()?, out);
            progress.ok().filter(|done| done.n_processed == out.len()).ok_or(Malformed)?;
        }
        _ => read_fields(input, header, count, out)?,
    }
    if let Some((origin, factor)) = factored {
        out.iter_mut().for_each(|value| *value = value.wrapping_mul(factor).wrapping_add(origin));
    }
    Ok(())
}

fn read_fields(
    input: &mut Input<'_>,
    header: u8,
    count: usize,
    out: &mut [i64],
) -> Result<(), Malformed> {
    let (width, base, step) = (u32::from(input.byte()?), input.signed()?, input.signed()?);
    if storable_width(width) != width {
        return Err(Malformed);
    }
    let mut patches = Input(if header & PATCHED != 0 { input.sized()? } else { &[] });
    unpack(input.0, width, out);
    input.take(packed_length(count, width))?;

    let mut index = 0usize;
    while !patches.is_empty() {
        index = index.saturating_add(patches.number()?);
        let Some(field) = out.get_mut(index) else { break };
        *field = patches.signed()?;
    }
    if header & KIND == LINE {
        add_line(out, base, step);
    } else {
        add_up(out, base, step);
    }
    Ok(())
}

#[multiversion(targets("x86_64+avx2"))]
fn add_line(fields: &mut [i64], mut on_line: i64, step: i64) {
    for field in fields {
        *field = field.wrapping_add(on_line);
        on_line = on_line.wrapping_add(step);
    }
}
