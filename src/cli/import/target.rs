//! Delivers an import's parcels to a server or a data folder.

use std::sync::OnceLock;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use super::progress::Progress;
use super::scope::Database;
use crate::ingest::{Encoded, Encoder, Ingester, Points, Version, WriteError, Written};
use crate::model::{Labels, Metadata, Millis};

/// Two minutes in all, which outlasts a restart of the server.
const RETRIES: u32 = 24;
const RETRY_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Parcel {
    pub series: Vec<(Labels, Points)>,
    pub metadata: Vec<(String, Metadata)>,
    /// How far the source has been read.
    pub position: String,
    /// Made when it is first needed.
    request: OnceLock<Encoded>,
}

impl Parcel {
    fn samples(&self) -> u64 {
        self.series.iter().map(|(_, own)| (own.floats.len() + own.histograms.len()) as u64).sum()
    }

    fn write(&self, ingester: &Ingester) -> Result<Written, WriteError> {
        let described = ingester.write_metadata(&self.metadata);
        ingester
            .write_series(self.series.iter().map(|(labels, points)| (labels, points)))
            .and(described)
    }

    fn request(&self) -> &Encoded {
        self.request.get_or_init(|| self.encode())
    }

    /// Only 2.0 has start timestamps, and only 1.0 has metadata by the name of its family.
    fn encode(&self) -> Encoded {
        let has_starts = self.series.iter().any(|(_, own)| {
            let floats = own.floats.iter().map(|sample| sample.start);
            floats.chain(own.histograms.iter().map(|own| own.start)).any(|own| own != Millis::ZERO)
        });
        let mut encoder = Encoder::new(if has_starts { Version::V2 } else { Version::V1 });
        self.series.iter().for_each(|(labels, points)| encoder.series(labels, points, None));
        self.metadata.iter().for_each(|(family, said)| encoder.metadata(family, said));
        encoder.finish()
    }
}

pub struct Outlet {
    parcels: SyncSender<Parcel>,
    is_for_server: bool,
}

impl Outlet {
    pub fn send(&self, parcel: Parcel) -> Result<()> {
        if self.is_for_server {
            // It is encoded here, while the server is busy with the one before.
            parcel.request();
        }
        self.parcels.send(parcel).map_err(|_| anyhow!("the writes have stopped"))
    }
}

/// Stores what `produce` sends, meanwhile.
pub fn deliver(
    database: &Database,
    progress: &Progress,
    produce: impl FnOnce(&Outlet) -> Result<()>,
) -> Result<()> {
    // Wrong credentials or a wrong address should show before any work is done.
    if let Outcome::Later(cause) = attempt(database, &Parcel::default())? {
        progress.note(format!("waiting: {cause}"));
    }
    let is_for_server = matches!(database, Database::Server(_));
    let (sender, parcels) = sync_channel(1);
    thread::scope(|threads| {
        let store = |parcel| store(database, &parcel, progress);
        let storing = threads.spawn(move || parcels.into_iter().try_for_each(store));
        let produced = produce(&Outlet { parcels: sender, is_for_server });
        storing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(produced)
    })
}

enum Outcome {
    Stored,
    /// All is stored but so many samples.
    Refused(u64, String),
    Later(String),
}

fn store(database: &Database, parcel: &Parcel, progress: &Progress) -> Result<()> {
    let mut retries = 0;
    let refused = loop {
        match attempt(database, parcel)? {
            Outcome::Stored => break 0,
            Outcome::Refused(count, cause) => {
                progress.problem(format!("before {}: {cause}", parcel.position));
                break count;
            }
            Outcome::Later(cause) if retries == RETRIES => bail!("giving up: {cause}"),
            Outcome::Later(cause) => progress.note(format!("will try again: {cause}")),
        }
        retries += 1;
        thread::sleep(RETRY_PAUSE);
    };
    progress.stored(parcel.samples().saturating_sub(refused), &parcel.position);
    Ok(())
}

fn attempt(database: &Database, parcel: &Parcel) -> Result<Outcome> {
    Ok(match database {
        Database::Folder(engine) => match parcel.write(engine.ingester()) {
            Ok(_) => Outcome::Stored,
            Err(error @ WriteError::Rejected { count, .. }) => {
                Outcome::Refused(count, error.to_string())
            }
            Err(error) => bail!(error),
        },
        Database::Server(client) => match client.write(parcel.request()) {
            Err(error) => Outcome::Later(format!("{error:#}")),
            Ok(response) => match (response.status, WriteError::refused_in(&response.text())) {
                (400, Some(count)) => Outcome::Refused(count, response.text().trim().into()),
                (status @ (429 | 500..), _) => {
                    Outcome::Later(format!("HTTP {status}: {}", response.text().trim()))
                }
                _ => response.success().map(|_| Outcome::Stored)?,
            },
        },
    })
}
