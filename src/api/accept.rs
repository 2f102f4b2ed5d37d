//! The `Accept` header, by which a scraper chooses its format.

use axum::http::header::ACCEPT;

use super::app::Call;

/// One entry of it, such as `text/plain;version=0.0.4;q=0.5`.
#[derive(Clone, Copy)]
pub struct MediaRange<'a>(&'a str);

impl<'a> MediaRange<'a> {
    pub fn is(self, media_type: &str) -> bool {
        self.0.split(';').next().is_some_and(|own| own.trim().eq_ignore_ascii_case(media_type))
    }

    pub fn parameter(self, name: &str) -> Option<&'a str> {
        let mut pairs = self.0.split(';').skip(1).filter_map(|pair| pair.split_once('='));
        let (_, value) = pairs.find(|(own, _)| own.trim().eq_ignore_ascii_case(name))?;
        Some(value.trim().trim_matches('"'))
    }

    fn weight(self) -> f64 {
        self.parameter("q").and_then(|weight| weight.parse().ok()).unwrap_or(1.0)
    }
}

impl Call {
    /// What the client accepts, the most wanted first.
    pub fn accepted(&self) -> Vec<MediaRange<'_>> {
        let ranges = self.header(ACCEPT).unwrap_or_default().split(',').map(MediaRange);
        let mut ranges = Vec::from_iter(ranges.filter(|range| range.weight() > 0.0));
        ranges.sort_by(|a, b| b.weight().total_cmp(&a.weight()));
        ranges
    }
}
