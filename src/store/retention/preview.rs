//! What retention would do to a folder, from its indexes alone.

use std::path::Path;

use super::{Class, RetentionRule, Schedule, before, cutoff};
use crate::model::{Millis, TimeRange};
use crate::store::OpenError;
use crate::store::check::view_of;
use crate::store::index::SeriesKey;
use crate::store::read::{Part, share_within};

/// A pane takes about as many bytes as so many raw samples.
const SAMPLES_PER_PANE: f64 = 12.0;

/// Where a cutoff divides a series, its samples are taken to be spread evenly.
#[derive(Clone, Copy, Debug, Default)]
pub struct Share {
    pub samples: f64,
    pub bytes: f64,
}

/// What one rule matches, and what it would do now.
#[derive(Clone, Debug, Default)]
pub struct Effect {
    pub series: usize,
    pub stored: Share,
    pub deleted: Share,
    pub summarised: Share,
    /// A guess at what the panes would take that stand in for those.
    pub pane_bytes: f64,
}

/// The effect of each rule, and last that of the flag's `time`. The folder may be in use.
pub fn preview(
    folder: &Path,
    rules: Vec<RetentionRule>,
    time: Option<Millis>,
) -> Result<Vec<Effect>, OpenError> {
    let view = view_of(folder)?;
    let (present, parts) = (Millis::now().min(view.range().last), view.parts(TimeRange::ALL));
    let classes = Schedule::new(rules, time).classes;
    classes.iter().map(|class| effect(class, &parts, present)).collect()
}

fn effect(class: &Class, parts: &[Part], present: Millis) -> Result<Effect, OpenError> {
    let (mut effect, mut keys) = (Effect::default(), foldhash::HashSet::<SeriesKey>::default());
    let (kept, raw) = (cutoff(present, class.kept), cutoff(present, class.raw));
    let series = class.tombstone(TimeRange::ALL, Default::default());
    for part in parts {
        for index in part.indexes()? {
            series.visit_rows(&index, |table, row| {
                let (span, sizes) = (part.span(table, row), table.sizes());
                let (samples, bytes) = match part {
                    Part::Block(block) => {
                        let shared = block.shared_bytes() / block.entry.contents.series.max(1);
                        (sizes.samples(row), sizes.bytes(row) + shared)
                    }
                    Part::Head(head) => (head.run(table.locator(row) as u32).lock().samples(), 0),
                };
                let add = |share: &mut Share, range: TimeRange| {
                    let part = if span.overlaps(range) { share_within(span, range) } else { 0.0 };
                    share.samples += part * samples as f64;
                    share.bytes += part * bytes as f64;
                    part
                };
                keys.extend((!span.is_empty()).then(|| table.key(row)));
                add(&mut effect.stored, TimeRange::ALL);
                add(&mut effect.deleted, before(kept));
                if let Some(thinning) = class.thinning.filter(|_| part.panes().is_none()) {
                    let due = add(&mut effect.summarised, TimeRange::new(kept, raw - Millis(1)));
                    let panes = 1 + (span.last - span.first).0.max(0) / thinning.resolution.0;
                    let left = (panes as f64 * SAMPLES_PER_PANE / samples.max(1) as f64).min(1.0);
                    effect.pane_bytes += due * left * bytes as f64;
                }
            });
        }
    }
    Ok(Effect { series: keys.len(), ..effect })
}
