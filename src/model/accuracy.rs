//! What a request allows an answer to be: its accuracy, and the summaries that it may come from.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The promise for every returned value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Accuracy {
    #[default]
    Exact,
    /// Within this share of the exact value.
    Relative(f64),
    /// As `Relative`, and a quantile may instead be off by this much in rank.
    Rank(f64),
    /// As `Relative`, and a group's count may instead be off by this share of all groups' count.
    Total(f64),
    /// The cheapest plan, proven or not.
    BestEffort,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "cannot read {0:?} as an accuracy: use exact, an error between 0 and 1 such as 0.01 or 1%, \
     rank:0.01, total:0.01 or best-effort"
)]
pub struct BadAccuracy(String);

impl FromStr for Accuracy {
    type Err = BadAccuracy;

    fn from_str(text: &str) -> Result<Self, BadAccuracy> {
        let (form, share): (fn(f64) -> Self, _) = match text.split_once(':') {
            None if text == "exact" => return Ok(Self::Exact),
            None if text == "best-effort" => return Ok(Self::BestEffort),
            Some(("rank", share)) => (Self::Rank, share),
            Some(("total", share)) => (Self::Total, share),
            _ => (Self::Relative, text),
        };
        let error = match share.strip_suffix('%') {
            Some(percent) => format!("{percent}e-2").parse(),
            None => share.parse(),
        };
        match error {
            Ok(0.0) => Ok(Self::Exact),
            Ok(error) if 0.0 < error && error < 1.0 => Ok(form(error)),
            _ => Err(BadAccuracy(text.into())),
        }
    }
}

impl fmt::Display for Accuracy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact => f.write_str("exact"),
            Self::Relative(error) => write!(f, "{error}"),
            Self::Rank(error) => write!(f, "rank:{error}"),
            Self::Total(error) => write!(f, "total:{error}"),
            Self::BestEffort => f.write_str("best-effort"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SummaryKind {
    Accumulator,
    DdSketch,
    Kll,
    TDigest,
    Hll,
    #[serde(rename = "space-saving")]
    SpaceSaving,
    #[serde(rename = "misra-gries")]
    MisraGries,
    #[serde(rename = "count-min")]
    CountMin,
    #[serde(rename = "count-sketch")]
    CountSketch,
    UnivMon,
    Hydra,
}

impl fmt::Display for SummaryKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Which plans a request favours. It never loosens the accuracy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Summaries {
    /// Whatever is cheapest.
    #[default]
    Auto,
    Off,
    /// Stored summaries wherever they keep the promise, whatever they cost.
    Prefer,
    /// This kind wherever it keeps the promise, built for the query if no grid holds it.
    Kind(SummaryKind),
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("summaries must be off, prefer or a kind of summary: {0}")]
pub struct BadSummaries(serde::de::value::Error);

impl FromStr for Summaries {
    type Err = BadSummaries;

    fn from_str(text: &str) -> Result<Self, BadSummaries> {
        match text {
            "off" => Ok(Self::Off),
            "prefer" => Ok(Self::Prefer),
            kind => SummaryKind::deserialize(serde::de::value::StrDeserializer::new(kind))
                .map(Self::Kind)
                .map_err(BadSummaries),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_documented_accuracy_is_read() {
        let read = |text: &str| text.parse::<Accuracy>().ok();
        assert_eq!(read("1%"), Some(Accuracy::Relative(0.01)));
        assert_eq!(read("0.7%"), Some(Accuracy::Relative(0.007)));
        assert_eq!(read("rank:0.01"), Some(Accuracy::Rank(0.01)));
        assert_eq!(read("total:2%"), Some(Accuracy::Total(0.02)));
        assert_eq!(read("best-effort"), Some(Accuracy::BestEffort));
        for bad in ["5", "-1", "abc", "NaN", "100%", "rank:", "value:0.1", ""] {
            assert_eq!(read(bad), None, "{bad}");
        }
    }

    #[test]
    fn kinds_are_read_and_written_by_their_documented_names() {
        for name in ["ddsketch", "tdigest", "space-saving", "count-min", "univmon"] {
            let Ok(Summaries::Kind(kind)) = name.parse() else { panic!("{name}") };
            assert_eq!(kind.to_string(), name);
        }
        assert!("all".parse::<Summaries>().is_err());
    }
}
