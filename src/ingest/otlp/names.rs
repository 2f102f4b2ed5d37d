//! Prometheus's names for OpenTelemetry's metrics, units and attributes: the translation strategy
//! `UnderscoreEscapingWithSuffixes`.

use std::fmt;

use super::MetricType;

/// A UCUM unit such as `By/s`, as the suffixes `bytes` and `per_second`. Either may be empty.
pub struct Unit {
    main: String,
    per: String,
    is_ratio: bool,
}

impl Unit {
    pub fn new(unit: &str) -> Self {
        let (main, per) = unit.split_once('/').unwrap_or((unit, ""));
        // An annotation, such as `{request}`, is no unit.
        let [main, per] =
            [main, per].map(|it| if it.contains(['{', '}']) { "" } else { it.trim() });
        let (main, per) = (join(words(unit_word(main))), join(words(period_word(per))));
        let per = if per.is_empty() { per } else { format!("per_{per}") };
        Self { main, per, is_ratio: unit == "1" }
    }

    fn suffixes(&self) -> impl Iterator<Item = &str> {
        [&*self.main, &*self.per].into_iter().filter(|suffix| !suffix.is_empty())
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&join(self.suffixes()))
    }
}

/// `None` if the name has no letter and no digit.
pub fn metric(name: &str, unit: &Unit, metric_type: MetricType) -> Option<String> {
    words(name).next()?;
    let kind = match metric_type {
        MetricType::Counter => Some("total"),
        MetricType::Gauge if unit.is_ratio => Some("ratio"),
        _ => None,
    };
    let units = unit.suffixes().filter(|suffix| !words(name).any(|word| word == *suffix));
    let joined = join(words(name).chain(units).filter(|word| Some(*word) != kind).chain(kind));
    Some(if joined.starts_with(|c: char| c.is_ascii_digit()) {
        format!("_{joined}")
    } else {
        joined
    })
}

/// Empty if the key has no letter and no digit.
pub fn label(key: &str) -> String {
    let name = key.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    match name.as_bytes() {
        all if all.iter().all(|&byte| byte == b'_') => String::new(),
        [b'0'..=b'9', ..] => format!("key_{name}"),
        [b'_', second, ..] if *second != b'_' => format!("key{name}"),
        _ => name,
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != ':').filter(|word| !word.is_empty())
}

fn join<'a>(words: impl Iterator<Item = &'a str>) -> String {
    Vec::from_iter(words).join("_")
}

fn unit_word(unit: &str) -> &str {
    match unit {
        "1" => "",
        "%" => "percent",
        "ns" => "nanoseconds",
        "us" => "microseconds",
        "ms" => "milliseconds",
        "s" => "seconds",
        "min" => "minutes",
        "h" => "hours",
        "d" => "days",
        "By" => "bytes",
        "KBy" => "kilobytes",
        "MBy" => "megabytes",
        "GBy" => "gigabytes",
        "TBy" => "terabytes",
        "KiBy" => "kibibytes",
        "MiBy" => "mebibytes",
        "GiBy" => "gibibytes",
        // Prometheus spells it so.
        "TiBy" => "tibibytes",
        "A" => "amperes",
        "Cel" => "celsius",
        "g" => "grams",
        "Hz" => "hertz",
        "J" => "joules",
        "m" => "meters",
        "V" => "volts",
        "W" => "watts",
        other => other,
    }
}

fn period_word(unit: &str) -> &str {
    match unit {
        "s" => "second",
        "m" => "minute",
        "h" => "hour",
        "d" => "day",
        "w" => "week",
        "mo" => "month",
        "y" => "year",
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metric_gets_each_suffix_once() {
        for (name, unit, metric_type, expected) in [
            (
                "http.server.duration",
                "ms",
                MetricType::Histogram,
                "http_server_duration_milliseconds",
            ),
            ("total.bytes.sent", "By", MetricType::Counter, "bytes_sent_total"),
            ("requests", "{request}/s", MetricType::Gauge, "requests_per_second"),
            ("speed", "km/h", MetricType::Gauge, "speed_km_per_hour"),
            ("cpu.ratio.used", "1", MetricType::Gauge, "cpu_used_ratio"),
            ("queue..depth", "1", MetricType::UpDown, "queue_depth"),
            ("2xx:rate", "", MetricType::Summary, "_2xx:rate"),
        ] {
            assert_eq!(metric(name, &Unit::new(unit), metric_type).as_deref(), Some(expected));
        }
        assert_eq!(metric("…", &Unit::new("s"), MetricType::Counter), None);
    }

    #[test]
    fn a_label_never_starts_with_a_digit_or_one_underscore() {
        let keys = ["a..b", "é.x", "1st", "_own", "__replica__", "._", ""];
        let names = ["a__b", "__x", "key_1st", "key_own", "__replica__", "", ""];
        assert_eq!(keys.map(label), names);
    }
}
