//! Imports the blocks and the WAL of a data folder or a bucket.

use std::collections::HashSet;
use std::convert::Infallible;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::batch::Batcher;
use super::naming::Naming;
use super::progress::Progress;
use super::scope::{Database, day_of, time_text};
use crate::ingest::Points;
use crate::model::{Millis, Outline, TimeRange, WIDEST_PANE};
use crate::promql::format_duration;
use crate::tsdb::{Block, Catalog, Damage, Downsampled, Listed, Logged, Place, Wal};

/// Past so many, damage is no longer remembered, and may be counted twice.
const REMEMBERED_DAMAGE: usize = 10_000;

pub struct Source {
    place: Place,
    catalog: Catalog,
}

struct Import<'a, 'b> {
    batcher: &'a mut Batcher<'b>,
    progress: &'a Progress,
    /// A block is read once for each of its days, and the WAL twice.
    reported: HashSet<Damage>,
}

impl Source {
    pub fn open(place: Place) -> Result<Self> {
        let catalog = Catalog::of(&place)?;
        let shown = place.show("");
        ensure!(!catalog.is_empty(), "{shown} holds no blocks or WAL of a Prometheus");
        if let [first, second, ..] = &catalog.data_folders[..] {
            let [first, second] = [first, second].map(|folder| place.show(folder));
            bail!(
                "{shown} holds several data folders, such as {first} and {second}, whose series \
                 nothing tells apart; import each by itself, with --label if their servers differ"
            );
        }
        Ok(Self { place, catalog })
    }

    pub fn read(&self, batcher: &mut Batcher<'_>, progress: &Progress) -> Result<()> {
        let Self { place, catalog } = self;
        let mut blocks = Vec::from_iter(&catalog.blocks);
        blocks.retain(|block| block.range.overlaps(batcher.range));
        self.announce(blocks.len(), batcher, progress);
        let mut import = Import { batcher, progress, reported: HashSet::new() };
        catalog.damage.iter().for_each(|damage| import.report(damage.clone()));
        for (number, listed) in (1..).zip(&blocks) {
            match Block::open(place, listed) {
                Ok(block) => {
                    import.block(&block, listed, &format!("block {number} of {}", blocks.len()))?;
                }
                Err(damage) => import.report(damage),
            }
        }
        match (&catalog.wal, place) {
            (Some((folder, start)), Place::Folder(_)) => {
                import.wal(Wal::open(Path::new(&place.show(folder)), *start))?;
            }
            (Some((folder, _)), Place::Bucket { .. }) => progress.problem(format_args!(
                "{}/wal: a WAL is read only from a folder",
                place.show(folder)
            )),
            (None, _) => {}
        }
        Ok(())
    }

    /// Makes panes of the downsampled blocks, where no raw block covers their time. The raw samples
    /// must be stored by now, as no pane is made where a series has anything already.
    pub fn read_downsampled(
        &self,
        database: &Database,
        naming: &Naming,
        range: TimeRange,
        progress: &Progress,
    ) -> Result<()> {
        for Downsampled { block, resolution, uncovered } in &self.catalog.downsampled {
            let spans = uncovered.iter().map(|span| span.intersection(range));
            let spans = Vec::from_iter(spans.filter(|span| !span.is_empty()));
            let Some(all) = spans.iter().copied().reduce(TimeRange::hull) else { continue };
            let (name, [first, last]) =
                (self.place.show(&block.path), [all.first, all.last].map(time_text));
            let Database::Folder(engine) = database else {
                progress.problem(format_args!(
                    "{name}: from {first} to {last}, {} has only downsampled data, which a running \
                     server cannot take; stop it, and import with --storage.tsdb.path",
                    block.labels,
                ));
                continue;
            };
            if !(Millis::seconds(1)..=WIDEST_PANE).contains(resolution) {
                progress.problem(format_args!("{name}: its resolution is not between 1s and 1d"));
                continue;
            }
            let opened = Block::open(&self.place, block).map_err(|damage| progress.problem(damage));
            let Ok(opened) = opened else { continue };
            let resolution = resolution.ceil(Millis::seconds(1));
            let (mut import, mut outline) =
                (engine.store().import_panes(all, resolution)?, Outline::default());
            for series in opened.series() {
                let Ok(series) = series.map_err(|damage| progress.problem(damage)) else {
                    continue;
                };
                let Some(labels) = naming.apply(series.labels.clone(), &block.labels) else {
                    continue;
                };
                series.read_panes(&spans, resolution, &mut outline, |damage| {
                    progress.problem(damage)
                });
                import.add(labels, &mut outline)?;
            }
            let (samples, resolution) = (import.commit()?, format_duration(resolution));
            progress.note(format!(
                "{name}: summaries of {resolution} for {samples} samples, from {first} to {last}"
            ));
        }
        Ok(())
    }

    fn announce(&self, blocks: usize, batcher: &Batcher<'_>, progress: &Progress) {
        let Catalog { wal, obsolete, downsampled, data_folders, .. } = &self.catalog;
        let wal = if wal.is_some() { " and the WAL" } else { "" };
        let mut line = format!("{}: reading {blocks} blocks{wal}", self.place.show(""));
        let covered = downsampled.iter().filter(|own| own.uncovered.is_empty());
        let others = [(*obsolete, "deleted or superseded"), (covered.count(), "downsampled")];
        for (count, kind) in others.into_iter().filter(|(count, _)| *count > 0) {
            line += &format!("; leaving out {count} {kind}");
        }
        progress.note(line);
        if !data_folders.is_empty() && !batcher.naming.adds_labels() {
            progress.note("a data folder lacks Prometheus's external labels; --label adds them");
        }
    }
}

impl Import<'_, '_> {
    fn report(&mut self, damage: Damage) {
        if !self.reported.contains(&damage) {
            self.progress.problem(&damage);
            if self.reported.len() < REMEMBERED_DAMAGE {
                self.reported.insert(damage);
            }
        }
    }

    /// Goes day by day, which bounds a series' samples in memory, and is how the store cuts its own
    /// blocks.
    fn block(&mut self, block: &Block, listed: &Listed, name: &str) -> Result<()> {
        let (wanted, mut points) = (self.batcher.range, Points::default());
        let (mut from, mut next) = (wanted.first, Some(listed.range.first.max(wanted.first)));
        while let Some(time) = next.take().filter(|time| *time <= wanted.last) {
            let range = TimeRange::new(from, day_of(time).last.min(wanted.last));
            self.batcher.reach(format_args!("{} in {name}", time_text(time)));
            for series in block.series() {
                let Ok(series) = series.map_err(|damage| self.report(damage)) else { continue };
                let labels = self.batcher.naming.apply(series.labels.clone(), &listed.labels);
                let Some(labels) = labels else { continue };
                let later = series.read(range, &mut points, |damage| self.report(damage));
                next = next.into_iter().chain(later).min();
                self.batcher.series(&labels, &points)?;
            }
            from = range.last + Millis(1);
        }
        Ok(())
    }

    fn wal(&mut self, wal: Wal) -> Result<()> {
        wal.metadata.iter().for_each(|(metric, said)| self.batcher.metadata(metric, said));
        self.batcher.reach("the WAL");
        wal.read(self.batcher.range, |logged| {
            match logged {
                Logged::Damage(damage) => self.report(damage),
                Logged::Point(labels, point) => {
                    let copy = || Ok::<_, Infallible>(labels.clone());
                    let Ok(slot) = self.batcher.slot(labels.as_bytes(), copy);
                    self.batcher.append(slot, point);
                }
            }
            self.batcher.flush_if_full("the WAL")
        })
    }
}
