//! Which digests and which raw samples make up each series for a question, and what that costs.

use super::cover::{Cover, Span};
use super::opening_cost;
use crate::grid::kind::Measure;
use crate::grid::question::{Fold, Question, Statistic};
use crate::grid::segment::SheetRef;
use crate::grid::shape::{FINEST_PANE, is_aligned};
use crate::model::{Millis, Steps, TimeRange};

/// Scrapes are seldom slower, and Grafana's rate window overhangs its step by one.
const LONGEST_OVERHANG: Millis = Millis::minutes(1);
/// Nanoseconds for each series, for its digest in each sheet, and for each read of raw samples.
const COST_PER_SERIES: f64 = 250.0;
const COST_PER_DIGEST: f64 = 200.0;
const COST_PER_EDGE: f64 = 300.0;
/// For each raw sample or item of a digest.
const COST_PER_ITEM: f64 = 2.0;
/// Old samples lie in long pages, of which a read decodes about so many more than it needs.
const OLD_PAGE_WASTE: f64 = 1500.0;

pub(super) struct DigestCover {
    pub cover: Cover,
    /// How far before the end of a pane windows start.
    pub overhang: Millis,
}

/// Nanoseconds, and the share of the samples that digests stand in for.
pub(super) struct Price {
    pub opening: f64,
    pub per_series: f64,
    pub per_raw_series: f64,
    pub covered: f64,
}

impl Question<'_> {
    /// Whether digests in panes of this width can stand in for much of what these windows see.
    pub(in crate::grid) fn suits_digests(&self, ends: Steps, pane: Millis) -> bool {
        let overlap = self.window.width - (ends.last() - ends.start);
        let is_tiled = ends.count > 1
            && is_aligned(ends, pane)
            && (self.statistic == Statistic::SeriesLatest
                || (self.window.width - self.overhang(ends, pane)).0 % pane.0 == 0);
        let is_sparse = ends.interval.min(self.window.width) >= pane * 8;
        is_tiled || self.statistic != Statistic::SeriesLatest && (overlap >= pane * 2 || is_sparse)
    }

    fn overhang(&self, ends: Steps, pane: Millis) -> Millis {
        let rest = Millis(self.window.width.0 % pane.0);
        let is_kept = matches!(self.statistic, Statistic::SeriesChange(_))
            && is_aligned(ends, pane)
            && rest <= LONGEST_OVERHANG
            && rest < self.window.width;
        if is_kept { rest } else { Millis::ZERO }
    }
}

impl DigestCover {
    pub fn new(
        question: &Question<'_>,
        measure: Measure,
        ends: Steps,
        sheets: Vec<SheetRef>,
    ) -> Self {
        let ([fine, coarse], width) = (measure.levels(), question.window.width);
        let (overhang, reach) = (question.overhang(ends, fine), ends.reach(width));
        // The latest sample is kept wherever its window starts.
        let is_latest = question.statistic == Statistic::SeriesLatest;
        let starts = ends.earlier(width - overhang).times().filter(|_| !is_latest);
        let mut cuts =
            Vec::from_iter(starts.chain(ends.times()).filter(|cut| cut.0 % coarse.0 != 0));
        cuts.extend([(reach.first - Millis(1)).floor(coarse), reach.last]);
        cuts.sort();
        let mut cover = Cover::new(sheets, &cuts);
        cover.spans.retain_mut(|span| {
            if span.sheet.is_none() {
                span.range = span.range.intersection(reach);
            }
            span.range.overlaps(reach)
        });
        Self { cover, overhang }
    }

    /// `stored` spans all samples that there are.
    pub fn price(&self, question: &Question<'_>, ends: Steps, stored: TimeRange) -> Price {
        let per = |range: TimeRange, width: Millis| {
            let range = range.intersection(stored);
            ((range.last - range.first).0 as f64 / width.0 as f64).max(0.0)
        };
        let (mut reading, mut panes, mut raw) = (COST_PER_SERIES, 0.0, 0.0);
        let old = Millis::now() - Millis::days(1);
        for &Span { range, sheet } in &self.cover.spans {
            if let Some(sheet) = sheet {
                panes += per(range, self.cover.sheets[sheet].shape().pane);
                reading += COST_PER_DIGEST;
            } else if range.overlaps(stored) {
                raw += per(range, FINEST_PANE);
                let waste = if range.last < old { OLD_PAGE_WASTE } else { 0.0 };
                reading += COST_PER_EDGE + waste * COST_PER_ITEM;
            }
        }
        let (width, reach) = (question.window.width, ends.reach(question.window.width));
        let windows = (width.0 as f64 / ends.interval.0 as f64).clamp(1.0, ends.count as f64);
        let sliding = match question.statistic {
            Statistic::OverTime(Fold::Quantile(_)) => windows * (150.0 * panes + 6.0 * raw + 400.0),
            Statistic::OverTime(Fold::Stddev | Fold::Variance) => windows * 5.0 * (panes + raw),
            Statistic::SeriesChange(_) => COST_PER_ITEM * panes,
            _ => 0.0,
        };
        let (used, scrapes) = (self.cover.used(), per(reach, FINEST_PANE));
        Price {
            opening: used.iter().map(|(_, sheet)| opening_cost(sheet)).sum(),
            per_series: reading + COST_PER_ITEM * (panes + raw) + sliding,
            per_raw_series: COST_PER_SERIES + COST_PER_ITEM * scrapes,
            covered: (1.0 - raw / scrapes.max(1.0)).max(0.0),
        }
    }
}
