//! The tracks of several cells, as a grid of fewer labels would hold them.

use std::collections::BTreeMap;

use prost::Message;

use super::column::NO_INCREMENT;
use super::track::{Layout, StoredTracks, Track};
use crate::grid::shape::Panes;
use crate::grid::sheet::{Cell, Unusable};

/// The tracks of one layout, slot and cadence.
pub(super) struct Merged {
    pub track: Track,
    /// By their span.
    pub columns: BTreeMap<u32, Vec<f64>>,
}

/// Only the first `needed` panes of the columns are read.
pub(super) fn merge(
    cells: &[&Cell],
    panes: Panes,
    needed: usize,
) -> Result<(Vec<Layout>, Vec<Merged>), Unusable> {
    let (mut layouts, mut merged) = (Vec::<Layout>::new(), BTreeMap::<_, Merged>::new());
    let (needed, mut buffer) = (needed.min(panes.count), Vec::new());
    for cell in cells {
        let stored = StoredTracks::decode(cell.body.clone())?;
        for track in stored.tracks {
            let layout = stored.layouts.get(track.layout as usize);
            let layout = layout.ok_or(Unusable::Damaged("a track has no layout"))?;
            let layout = layouts.iter().position(|known| known == layout).unwrap_or_else(|| {
                layouts.push(layout.clone());
                layouts.len() - 1
            }) as u32;
            // A track with far more jitter would widen the bound of the others.
            let Track { slot, interval, phase, spread, .. } = track;
            let key = (layout, slot, interval, phase, spread.checked_ilog2());
            let Merged { track: known, columns } = merged.entry(key).or_insert_with(|| Merged {
                track: Track { layout, slot, interval, phase, ..Track::default() },
                columns: BTreeMap::new(),
            });
            for column in &track.columns {
                let sums = columns.entry(column.span).or_insert_with(|| vec![NO_INCREMENT; needed]);
                column.add_to(sums, panes.count, &mut buffer)?;
            }
            known.absorb(track);
        }
    }
    Ok((layouts, merged.into_values().collect()))
}
