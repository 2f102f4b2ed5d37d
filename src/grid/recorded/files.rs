//! Keeping recorded grids across restarts. `docs/summaries.md` has the formats.
//!
//! A *checkpoint* writes the new panes of all grids to one *pack*, and then a *catalog* of the
//! grids and their spans. The store vouches for the catalog, metric by metric, and only the steps
//! whose samples it still vouches for are loaded. So nothing here has to be synced.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::demand::Demand;
use super::pane::{Header, Pack, Pane, Place};
use super::policy::{Size, Standing};
use super::timeline::{Content, Span};
use super::upkeep::PANE_STEPS;
use super::{Form, Recording};
use crate::grid::Grids;
use crate::grid::advisor::SavedWish;
use crate::grid::sheet::{Unusable, require};
use crate::grid::shelf::{Shelf, entries};
use crate::ir::steps_seeing;
use crate::model::clock;
use crate::model::{Features, Millis, TimeRange};
use crate::store::{Holder, Voucher};

/// Ends in the format's version. With another, all is learned and built anew.
const MAGIC: [u8; 8] = *b"PGRIDC\x00\x01";
const CATALOG: &str = "catalog";
/// A crash costs the panes since the last checkpoint, and what was learned since.
const USUAL_PERIOD: Duration = Duration::from_secs(20 * 60);
const PERIOD_AFTER_NEWS: Duration = Duration::from_secs(5);
const MOST_UNSAVED_BYTES: u64 = 4 << 20;
/// A pack of which less is in use is rewritten.
const LEAST_LIVE_SHARE: f64 = 0.8;
/// Past this many packs, the smaller half become one.
const MOST_PACKS: usize = 32;
/// A change cuts a voucher short or takes it away. With several for each metric, a crash after a
/// late write or after retention does not cost all of its grids.
const VOUCHERS_PER_METRIC: i64 = 6;

#[derive(Default)]
pub(super) struct Files {
    packs: Vec<Arc<Pack>>,
    catalog_bytes: u64,
    last_checkpoint: Option<Instant>,
    /// Whether there are new panes, and whether there are new grids.
    pub is_dirty: bool,
    pub has_news: bool,
}

#[derive(Serialize, Deserialize)]
struct Catalog {
    /// What its vouchers name.
    id: u64,
    features: Features,
    grids: Vec<Listed>,
    /// What queries have wanted of the other kinds of grids.
    wishes: Vec<SavedWish>,
}

#[derive(Serialize, Deserialize)]
struct Listed {
    form: Form,
    step: Millis,
    demand: Demand,
    size: Option<Size>,
    /// Each with its pack and its offset there.
    spans: Vec<(TimeRange, Header, u64, u64)>,
}

fn pack_path(folder: &Path, id: u64) -> PathBuf {
    folder.join(format!("{id:016x}.pack"))
}

fn open_pack(folder: &Path, id: u64) -> std::io::Result<Arc<Pack>> {
    let file = File::open(pack_path(folder, id))?;
    Ok(Arc::new(Pack { id, length: file.metadata()?.len(), file }))
}

impl Grids {
    /// Loads what was learned, and the steps that the store vouches for, before any change.
    pub(in crate::grid) fn load_catalog(&self) {
        self.recordings.all().iter().for_each(|recording| self.recordings.remove(recording));
        let Some(shelf) = self.shelf.load_full() else { return };
        let (folder, files) = (shelf.recorded_folder(), &mut self.recordings.upkeep.lock().files);
        *files = Files::default();
        let catalog = match std::fs::read(folder.join(CATALOG)).map_err(Unusable::from) {
            Err(Unusable::Io(error)) if error.kind() == std::io::ErrorKind::NotFound => return,
            read => read.and_then(|bytes| Ok((decode(&bytes)?, bytes.len() as u64))),
        };
        let catalog = catalog.inspect_err(|cause| tracing::warn!(%cause, "grids are learned anew"));
        let Ok((catalog, bytes)) = catalog else { return files.has_news = true };
        let (mut packs, mut doubts) = (HashMap::default(), HashMap::default());
        for Listed { form, step, demand, size, spans } in catalog.grids {
            let recording =
                (step > Millis::ZERO).then(|| self.recordings.add(form, step, || demand));
            let Some(recording) = recording.flatten() else { continue };
            let (mut state, mut panes) = (recording.state.lock(), HashMap::default());
            for (times, header, pack, offset) in spans {
                let pack = packs.entry(pack).or_insert_with(|| open_pack(&folder, pack).ok());
                let fits = catalog.features == self.options.features && fits(times, header, step);
                if let Some(pack) = pack.clone().filter(|_| fits) {
                    let place = Mutex::new(Place::Packed { pack: pack.clone(), offset });
                    let pane = panes.entry((pack.id, offset, header.steps));
                    let pane = pane.or_insert_with(|| Arc::new(Pane { header, place }));
                    state.timeline.put(Span { times, content: Content::Stored(pane.clone()) });
                }
            }
            let (extent, mut is_cut) = (state.timeline.extent(), false);
            for metric in &recording.metrics {
                let doubts = doubts.entry(metric.clone()).or_insert_with(|| {
                    unvouched(shelf.vouchers.of(Holder::Recorded, metric), catalog.id)
                });
                for &doubt in &*doubts {
                    is_cut |= state.timeline.purge(steps_seeing(doubt, recording.sight));
                }
            }
            // A deletion may have been the cause.
            self.recordings.must_purge.fetch_or(is_cut, Relaxed);
            state.size = size;
            if !is_cut && !extent.is_empty() {
                state.standing = Standing::Built;
            }
            drop(state);
            self.recordings.raise_horizon(&recording, extent.last);
        }
        (files.packs, files.catalog_bytes) = (packs.into_values().flatten().collect(), bytes);
        self.recordings.bytes.store(files.bytes(), Relaxed);
        self.restore_wishes(catalog.wishes);
    }

    /// Saves all that is new, if that is due or `is_forced`.
    pub(super) fn checkpoint(&self, files: &mut Files, is_forced: bool) {
        let Some(shelf) = self.shelf.load_full() else { return };
        let recordings = self.recordings.all();
        let mut live = HashMap::<Option<u64>, Vec<Arc<Pane>>>::default();
        for recording in &recordings {
            for pane in recording.state.lock().timeline.panes() {
                let pack = match &*pane.place.lock() {
                    Place::Memory(_) => None,
                    Place::Packed { pack, .. } => Some(pack.id),
                };
                live.entry(pack).or_default().push(pane.clone());
            }
        }
        let bytes = |pack| {
            live.get(&pack).into_iter().flatten().map(|own| own.header.length as u64).sum::<u64>()
        };
        let (unsaved, must_purge) = (bytes(None), self.recordings.must_purge.swap(false, Relaxed));
        files.packs.sort_by_key(|pack| pack.length);
        let smallest = if files.packs.len() > MOST_PACKS { MOST_PACKS / 2 } else { 0 };
        let least_live = if must_purge { 1.0 } else { LEAST_LIVE_SHARE };
        let is_worn = |pack: &Pack| (bytes(Some(pack.id)) as f64) < pack.length as f64 * least_live;
        let worn =
            files.packs.iter().enumerate().filter(|(at, pack)| *at < smallest || is_worn(pack));
        let worn = Vec::from_iter(worn.map(|(_, pack)| Some(pack.id)));

        files.has_news |= self.has_new_wishes.swap(false, Relaxed);
        let period = if files.has_news { PERIOD_AFTER_NEWS } else { USUAL_PERIOD };
        let waste =
            files.bytes().saturating_sub(live.keys().flatten().map(|&id| bytes(Some(id))).sum());
        let is_due = files.last_checkpoint.is_none_or(|last| clock::since(last) >= period)
            && (files.has_news || files.is_dirty || !worn.is_empty());
        let is_pressing = must_purge
            || unsaved > MOST_UNSAVED_BYTES
            || !worn.is_empty() && waste > MOST_UNSAVED_BYTES.max(files.bytes() / 4);
        if is_forced || is_due || is_pressing {
            if recordings.is_empty() && files.catalog_bytes == 0 && self.saved_wishes().is_empty() {
                return self.recordings.bytes.store(files.saved(), Relaxed);
            }
            let moving = worn.iter().chain([&None]).filter_map(|pack| live.get(pack)).flatten();
            let saved = write_pack(&shelf, Vec::from_iter(moving)).and_then(|pack| {
                files.packs.retain(|own| !worn.contains(&Some(own.id)));
                files.packs.extend(pack);
                self.write_catalog(&shelf, &recordings, files)
            });
            match saved {
                Ok(()) => return self.recordings.bytes.store(files.saved(), Relaxed),
                Err(error) => tracing::warn!(%error, "recorded grids may not survive a restart"),
            }
            // Memory must not grow with a disk that stays full.
            for recording in recordings.iter().filter(|_| unsaved > MOST_UNSAVED_BYTES) {
                let is_saved = |pane: &Arc<Pane>| !matches!(*pane.place.lock(), Place::Memory(_));
                let spans = &mut recording.state.lock().timeline.spans;
                let unsaved = spans.iter_mut().filter(|span| !span.pane().is_none_or(is_saved));
                unsaved.for_each(|span| span.content = Content::Refused);
            }
            files.last_checkpoint = Some(clock::instant());
        }
        self.recordings.bytes.store(files.bytes() + unsaved, Relaxed);
    }

    fn write_catalog(
        &self,
        shelf: &Shelf,
        recordings: &[Arc<Recording>],
        files: &mut Files,
    ) -> Result<(), Unusable> {
        // Vouchers come first: a change is then either in the spans below, or cuts its voucher.
        let id = rand::random();
        shelf.vouchers.set_recorded(vouchers(recordings, id));
        let grids = recordings.iter().map(|recording| {
            let state = recording.state.lock();
            let spans =
                state.timeline.spans.iter().filter_map(|span| match &*span.pane()?.place.lock() {
                    Place::Packed { pack, offset } => {
                        Some((span.times, span.pane()?.header, pack.id, *offset))
                    }
                    Place::Memory(_) => None,
                });
            let (form, step, spans) = (recording.form.clone(), recording.step, spans.collect());
            Listed { form, step, demand: state.demand.clone(), size: state.size, spans }
        });
        let (features, wishes) = (self.options.features, self.saved_wishes());
        let json = serde_json::to_vec(&Catalog { id, features, grids: grids.collect(), wishes })?;
        let (folder, packed) = (shelf.recorded_folder(), zstd::encode_all(&json[..], 1)?);
        let pieces = [&MAGIC[..], &crc_fast::crc32_iso_hdlc(&packed).to_le_bytes(), &packed];
        files.catalog_bytes = pieces.iter().map(|piece| piece.len() as u64).sum();
        shelf.write(&folder.join(CATALOG), pieces, files.catalog_bytes)?;
        let kept = Vec::from_iter(files.packs.iter().map(|pack| pack_path(&folder, pack.id)));
        let others =
            entries(&folder).filter(|path| !kept.contains(path) && !path.ends_with(CATALOG));
        others.for_each(|path| shelf.disk().discard(&path));
        Ok(shelf.vouchers.save().map(drop)?)
    }
}

impl Files {
    fn bytes(&self) -> u64 {
        self.catalog_bytes + self.packs.iter().map(|pack| pack.length).sum::<u64>()
    }

    /// Notes a checkpoint, and says how many bytes there are now.
    fn saved(&mut self) -> u64 {
        (self.last_checkpoint, self.is_dirty, self.has_news) =
            (Some(clock::instant()), false, false);
        self.bytes()
    }
}

/// Moves the panes to a new pack. One that cannot be read leaves a hole, which fails its checksum.
fn write_pack(shelf: &Shelf, panes: Vec<&Arc<Pane>>) -> Result<Option<Arc<Pack>>, Unusable> {
    if panes.is_empty() {
        return Ok(None);
    }
    let (folder, id, mut offsets) = (shelf.recorded_folder(), rand::random(), vec![0]);
    std::fs::create_dir_all(&folder)?;
    let mut draft = shelf.disk().draft(&pack_path(&folder, id))?;
    for pane in &panes {
        let (place, end) =
            (pane.place.lock().clone(), offsets[offsets.len() - 1] + pane.header.length as u64);
        draft.append(&place.read(0..pane.header.length).unwrap_or_default())?;
        draft.skip_to(end);
        offsets.push(end);
    }
    draft.publish_unsynced()?;
    let pack = open_pack(&folder, id)?;
    for (pane, offset) in panes.into_iter().zip(offsets) {
        *pane.place.lock() = Place::Packed { pack: pack.clone(), offset };
    }
    Ok(Some(pack))
}

fn decode(bytes: &[u8]) -> Result<Catalog, Unusable> {
    let rest = bytes.strip_prefix(&MAGIC).and_then(<[u8]>::split_first_chunk);
    let (checksum, packed) = rest.ok_or(Unusable::Damaged("the catalog is not of this version"))?;
    let is_sound = u32::from_le_bytes(*checksum) == crc_fast::crc32_iso_hdlc(packed);
    require(is_sound, "the catalog fails its checksum")?;
    Ok(serde_json::from_slice(&zstd::decode_all(packed)?)?)
}

/// Whether a pane with this header can hold a span of a grid with this step.
fn fits(
    times: TimeRange,
    Header { steps, length, index_length, .. }: Header,
    step: Millis,
) -> bool {
    [times.first, times.last, steps.start].iter().all(|time| time.floor(step) == *time)
        && (steps.interval == step && steps.count <= PANE_STEPS as usize)
        && TimeRange::new(steps.start, steps.last()).covers(times)
        && (!times.is_empty() && index_length <= length && length <= u32::MAX as usize)
}

/// For each metric, vouchers that tile all the times which the grids' panes have seen.
fn vouchers(recordings: &[Arc<Recording>], id: u64) -> BTreeMap<&str, Vec<Voucher>> {
    let mut seen = BTreeMap::<&str, (TimeRange, u64)>::new();
    for recording in recordings {
        for Header { steps, length, .. } in
            recording.state.lock().timeline.panes().iter().map(|own| own.header)
        {
            let (first, last) =
                (steps.start + recording.sight.first, steps.last() + recording.sight.last);
            for metric in &recording.metrics {
                let (all, bytes) = seen.entry(metric).or_insert((TimeRange::EMPTY, 0));
                *all = all.hull(TimeRange::new(first, last));
                *bytes += (length / recording.metrics.len()) as u64;
            }
        }
    }
    let tiled = |(all, bytes): (TimeRange, u64)| {
        let width = Millis((all.last - all.first).0 / VOUCHERS_PER_METRIC + 1);
        let tiles =
            (0..VOUCHERS_PER_METRIC).map(|tile| TimeRange::window(all.last - width * tile, width));
        tiles.map(|seen| Voucher { id, seen, bytes: bytes / VOUCHERS_PER_METRIC as u64 }).collect()
    };
    seen.into_iter().map(|(metric, seen)| (metric, tiled(seen))).collect()
}

/// The times that no voucher for this catalog holds. Vouchers come by the ends of their times.
fn unvouched(vouchers: Vec<Voucher>, id: u64) -> Vec<TimeRange> {
    let (mut gaps, mut next) = (Vec::new(), Millis::MIN);
    for Voucher { seen, .. } in vouchers.into_iter().filter(|voucher| voucher.id == id) {
        gaps.push(TimeRange::new(next, seen.first - Millis(1)));
        next = seen.last + Millis(1);
    }
    gaps.push(TimeRange::new(next, Millis::MAX));
    gaps.retain(|gap| !gap.is_empty());
    gaps
}
