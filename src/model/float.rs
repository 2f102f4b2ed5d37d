//! Floats as Go writes them: the fewest digits that read back as the same value.

/// Below this, every whole float is written as the integer that it equals.
const EXACT_INTEGERS: f64 = 1e15;
/// From here up to [`EXACT_INTEGERS`], `zmij` writes no exponent.
const LEAST_WITHOUT_EXPONENT: f64 = 1e-5;

/// Appends a sample's value as Prometheus's JSON has it: with an exponent below 1e-6 and from 1e21.
#[inline]
pub fn push_float(out: &mut Vec<u8>, value: f64) {
    if !push_usual(out, value) {
        push_unusual(out, value, !(1e-6..1e21).contains(&value.abs()));
    }
}

/// Appends a value with no exponent, as Go's `FormatFloat(value, 'f', -1, 64)` does.
#[inline]
pub fn push_plain_float(out: &mut Vec<u8>, value: f64) {
    if !push_usual(out, value) {
        push_unusual(out, value, false);
    }
}

/// A value with no exponent, as `count_values` writes its label.
pub fn float_text(value: f64) -> String {
    let mut text = Vec::new();
    push_plain_float(&mut text, value);
    text.into_iter().map(char::from).collect()
}

/// Appends the value if a library writes it just as Go does.
#[inline]
fn push_usual(out: &mut Vec<u8>, value: f64) -> bool {
    let (whole, size) = (value as i64, value.abs());
    if (whole as f64).to_bits() == value.to_bits() && size < EXACT_INTEGERS {
        out.extend_from_slice(itoa::Buffer::new().format(whole).as_bytes());
    } else if (LEAST_WITHOUT_EXPONENT..EXACT_INTEGERS).contains(&size) {
        out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes());
    } else if value.is_nan() {
        // Every quantile of an idle histogram is one.
        out.extend_from_slice(b"NaN");
    } else {
        return false;
    }
    true
}

#[cold]
fn push_unusual(out: &mut Vec<u8>, value: f64, with_exponent: bool) {
    let mut buffer = zmij::Buffer::new();
    let text = match value {
        f64::INFINITY => "+Inf",
        f64::NEG_INFINITY => "-Inf",
        0.0 => "-0",
        _ => buffer.format(value),
    };
    let Some((mantissa, exponent)) = text.split_once('e') else {
        return out.extend_from_slice(text.trim_end_matches(".0").as_bytes());
    };
    let (exponent_sign, places) = exponent.split_at(1);
    if with_exponent {
        let padding = if places.len() == 1 { "0" } else { "" };
        for part in [mantissa, "e", exponent_sign, padding, places] {
            out.extend_from_slice(part.as_bytes());
        }
        return;
    }
    let places = places.bytes().fold(0, |sum, digit| sum * 10 + usize::from(digit - b'0'));
    let digits = mantissa.bytes().filter(u8::is_ascii_digit);
    let zeros = std::iter::repeat(b'0');
    if value < 0.0 {
        out.push(b'-');
    }
    if exponent_sign == "-" {
        out.extend_from_slice(b"0.");
        out.extend(zeros.take(places - 1).chain(digits));
    } else {
        out.extend(digits.chain(zeros).take(places + 1));
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn json_text(value: f64) -> String {
        let mut text = Vec::new();
        push_float(&mut text, value);
        String::from_utf8(text).unwrap()
    }

    #[test]
    fn each_side_of_every_border_is_written_as_go_does() {
        for (value, json, plain) in [
            (0.0, "0", "0"),
            (-0.0, "-0", "-0"),
            (-12.0, "-12", "-12"),
            (0.1, "0.1", "0.1"),
            (1e-5, "0.00001", "0.00001"),
            (-1.25e-6, "-0.00000125", "-0.00000125"),
            (1e-7, "1e-07", "0.0000001"),
            (-1.5e-10, "-1.5e-10", "-0.00000000015"),
            (1e15, "1000000000000000", "1000000000000000"),
            (1e15 + 0.5, "1000000000000000.5", "1000000000000000.5"),
            (2f64.powi(63), "9223372036854776000", "9223372036854776000"),
            (9.5e20, "950000000000000000000", "950000000000000000000"),
            (1e21, "1e+21", "1000000000000000000000"),
            (f64::INFINITY, "+Inf", "+Inf"),
            (f64::NEG_INFINITY, "-Inf", "-Inf"),
            (-f64::NAN, "NaN", "NaN"),
        ] {
            assert_eq!((&*json_text(value), &*float_text(value)), (json, plain));
        }
        assert_eq!(json_text(5e-324), "5e-324");
    }

    #[test]
    fn any_value_reads_back_bit_for_bit() {
        let mut random = rand::rngs::StdRng::seed_from_u64(1);
        for _ in 0..20_000 {
            let anywhere = f64::from_bits(random.random());
            let near_borders = random.random::<f64>() * 10f64.powi(random.random_range(-8..24));
            for value in [anywhere, near_borders].into_iter().filter(|value| !value.is_nan()) {
                for text in [json_text(value), float_text(value)] {
                    assert_eq!(text.parse::<f64>().unwrap().to_bits(), value.to_bits(), "{text}");
                }
            }
        }
    }
}
