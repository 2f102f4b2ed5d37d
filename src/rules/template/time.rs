//! Go's `time.Time` and `time.Duration`, with the methods that templates call. Times are in UTC.

use std::fmt;

use gotmpl::Value;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::Result;
use super::values::{as_duration, as_text, as_time, fault, no_member, text, wrong_type};

const SECOND: i64 = 1_000_000_000;

/// The parts of Go's reference time, each before those that start it, and `strftime`'s for them.
const LAYOUT: [(&str, &str); 32] = [
    ("January", "%B"),
    ("Jan", "%b"),
    ("Monday", "%A"),
    ("Mon", "%a"),
    ("MST", "UTC"),
    ("2006", "%Y"),
    ("_2006", "_%Y"),
    ("_2", "%e"),
    ("002", "%j"),
    ("01", "%m"),
    ("02", "%d"),
    ("03", "%I"),
    ("04", "%M"),
    ("05", "%S"),
    ("06", "%y"),
    ("15", "%H"),
    ("1", "%-m"),
    ("2", "%-d"),
    ("3", "%-I"),
    ("4", "%-M"),
    ("5", "%-S"),
    ("PM", "%p"),
    ("pm", "%P"),
    ("Z07:00:00", "Z"),
    ("Z07:00", "Z"),
    ("Z0700", "Z"),
    ("Z07", "Z"),
    ("-07:00:00", "+00:00:00"),
    ("-07:00", "+00:00"),
    ("-0700", "+0000"),
    ("-07", "+00"),
    ("%", "%%"),
];

/// Nanoseconds since the epoch.
#[derive(Clone, Copy)]
pub struct Time(pub i64);

/// Nanoseconds.
#[derive(Clone, Copy)]
pub struct Duration(pub i64);

impl Time {
    /// Whole milliseconds of it, as in Prometheus.
    pub fn from_seconds(seconds: f64) -> Result<Self> {
        match seconds * 1e9 {
            nanos if !nanos.is_finite() => Err(fault("value is NaN or Inf")),
            nanos if nanos.abs() >= i64::MAX as f64 => {
                Err(fault(format_args!("{seconds} cannot be represented as a timestamp")))
            }
            nanos => Ok(Self(nanos as i64 / 1_000_000 * 1_000_000)),
        }
    }

    pub fn call(self, method: &str, args: &[Value]) -> Result<Value> {
        let civil = self.civil();
        let time = |value| as_time(value).ok_or_else(|| wrong_type("time.Time", value));
        Ok(match (method, args) {
            ("Format", [layout]) => text(self.format(as_text(layout)?)),
            ("String", []) => text(self.to_string()),
            ("UTC" | "Local", []) => self.into(),
            ("Add", [span]) => Self(self.0.saturating_add(nanos(span)?)).into(),
            ("Truncate", [unit]) => Self(self.0 - self.0.rem_euclid(nanos(unit)?.max(1))).into(),
            ("Sub", [other]) => Duration(self.0.saturating_sub(time(other)?.0)).into(),
            ("Before", [other]) => Value::Bool(self.0 < time(other)?.0),
            ("After", [other]) => Value::Bool(self.0 > time(other)?.0),
            ("Equal", [other]) => Value::Bool(self.0 == time(other)?.0),
            ("Unix", []) => Value::Int(self.0.div_euclid(SECOND)),
            ("UnixMilli", []) => Value::Int(self.0.div_euclid(1_000_000)),
            ("UnixNano", []) => Value::Int(self.0),
            ("Year", []) => Value::Int(civil.year().into()),
            ("YearDay", []) => Value::Int(civil.day_of_year().into()),
            ("Month", []) => text(self.format("January")),
            ("Weekday", []) => text(self.format("Monday")),
            ("Day", []) => Value::Int(civil.day().into()),
            ("Hour", []) => Value::Int(civil.hour().into()),
            ("Minute", []) => Value::Int(civil.minute().into()),
            ("Second", []) => Value::Int(civil.second().into()),
            _ => return Err(no_member(method, "time.Time")),
        })
    }

    fn civil(self) -> DateTime {
        TimeZone::UTC.to_datetime(Timestamp::UNIX_EPOCH + SignedDuration::from_nanos(self.0))
    }

    fn format(self, mut layout: &str) -> String {
        let mut pattern = String::new();
        while let Some(first) = layout.chars().next() {
            let known = LAYOUT.iter().find(|(part, _)| layout.starts_with(part));
            let known = || known.map(|(part, directive)| (part.len(), directive.to_string()));
            let (length, part) = (self.fraction(layout).or_else(known))
                .unwrap_or_else(|| (first.len_utf8(), first.into()));
            pattern += &part;
            layout = &layout[length..];
        }
        self.civil().strftime(&pattern).to_string()
    }

    /// If the layout starts with `.000`, or with `.999` for no trailing zeros: its length and text.
    fn fraction(self, layout: &str) -> Option<(usize, String)> {
        let places = layout.strip_prefix(['.', ','])?;
        let filler = places.chars().next().filter(|filler| ['0', '9'].contains(filler))?;
        let after = places.trim_start_matches(filler);
        if after.starts_with(|next: char| next.is_ascii_digit()) {
            return None;
        }
        let length = layout.len() - after.len();
        let mut shown = format!("{}{:09}", &layout[..1], self.0.rem_euclid(SECOND));
        shown.truncate(length);
        Some((length, if filler == '9' { without_zeros(&shown).into() } else { shown }))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.format("2006-01-02 15:04:05.999999999 -0700 MST"))
    }
}

impl Duration {
    pub fn seconds(self) -> f64 {
        (self.0 / SECOND) as f64 + (self.0 % SECOND) as f64 / 1e9
    }

    pub fn call(self, method: &str, args: &[Value]) -> Result<Value> {
        let in_units = |unit: i64| (self.0 / unit) as f64 + (self.0 % unit) as f64 / unit as f64;
        let multiple = |nanos: i64, unit: i64| Self(nanos - nanos % unit.max(1)).into();
        Ok(match (method, args) {
            ("String", []) => text(self.to_string()),
            ("Hours", []) => Value::Float(in_units(3600 * SECOND)),
            ("Minutes", []) => Value::Float(in_units(60 * SECOND)),
            ("Seconds", []) => Value::Float(self.seconds()),
            ("Milliseconds", []) => Value::Int(self.0 / 1_000_000),
            ("Microseconds", []) => Value::Int(self.0 / 1000),
            ("Nanoseconds", []) => Value::Int(self.0),
            ("Abs", []) => Self(self.0.saturating_abs()).into(),
            ("Truncate", [unit]) => multiple(self.0, nanos(unit)?),
            ("Round", [unit]) => {
                let unit = nanos(unit)?.max(1);
                multiple(self.0.saturating_add(unit / 2 * self.0.signum()), unit)
            }
            _ => return Err(no_member(method, "time.Duration")),
        })
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, nanos) = (if self.0 < 0 { "-" } else { "" }, self.0.unsigned_abs());
        let decimal = |nanos: u64, places: u32| {
            let (whole, rest) = (nanos / 10u64.pow(places), nanos % 10u64.pow(places));
            format!("{whole}{}", without_zeros(&format!(".{rest:00$}", places as usize)))
        };
        let minute = 60 * SECOND.unsigned_abs();
        let (minutes, seconds) = (nanos / minute, decimal(nanos % minute, 9));
        match nanos {
            1..1000 => write!(f, "{sign}{nanos}ns"),
            1000..1_000_000 => write!(f, "{sign}{}µs", decimal(nanos, 3)),
            1_000_000..1_000_000_000 => write!(f, "{sign}{}ms", decimal(nanos, 6)),
            _ if minutes == 0 => write!(f, "{sign}{seconds}s"),
            _ if minutes < 60 => write!(f, "{sign}{minutes}m{seconds}s"),
            _ => write!(f, "{sign}{}h{}m{seconds}s", minutes / 60, minutes % 60),
        }
    }
}

/// A duration, or a constant that stands for one.
fn nanos(value: &Value) -> Result<i64> {
    let nanos = as_duration(value).map(|duration| duration.0).or(value.as_int());
    nanos.ok_or_else(|| wrong_type("time.Duration", value))
}

fn without_zeros(fraction: &str) -> &str {
    fraction.trim_end_matches('0').trim_end_matches(['.', ','])
}
