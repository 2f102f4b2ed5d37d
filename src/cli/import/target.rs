//! Delivers an import's requests to a server or a data folder.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use super::progress::Progress;
use super::scope::Database;
use crate::ingest::{Encoded, Encoder, Version, WriteError};

/// Two minutes in all, which outlasts a restart of the server.
const RETRIES: u32 = 24;
const RETRY_PAUSE: Duration = Duration::from_secs(5);

pub struct Parcel {
    pub request: Encoded,
    pub samples: u64,
    /// How far the source has been read.
    pub position: String,
}

pub struct Outlet(SyncSender<Parcel>);

impl Outlet {
    pub fn send(&self, parcel: Parcel) -> Result<()> {
        self.0.send(parcel).map_err(|_| anyhow!("the writes have stopped"))
    }
}

/// Stores what `produce` sends, meanwhile.
pub fn deliver(
    database: &Database,
    progress: &Progress,
    produce: impl FnOnce(&Outlet) -> Result<()>,
) -> Result<()> {
    // Wrong credentials or a wrong address should show before any work is done.
    if let Outcome::Later(cause) = attempt(database, &Encoder::new(Version::V1).finish())? {
        progress.note(format!("waiting: {cause}"));
    }
    let (sender, parcels) = sync_channel(1);
    thread::scope(|threads| {
        let store = |parcel| store(database, &parcel, progress);
        let storing = threads.spawn(move || parcels.into_iter().try_for_each(store));
        let produced = produce(&Outlet(sender));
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
        match attempt(database, &parcel.request)? {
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
    progress.stored(parcel.samples.saturating_sub(refused), &parcel.position);
    Ok(())
}

fn attempt(database: &Database, request: &Encoded) -> Result<Outcome> {
    Ok(match database {
        Database::Folder(engine) => match engine.ingester().remote_write(request.payload()) {
            Ok(_) => Outcome::Stored,
            Err(error @ WriteError::Rejected { count, .. }) => {
                Outcome::Refused(count, error.to_string())
            }
            Err(error) => bail!(error),
        },
        Database::Server(client) => match client.remote_write(&request.body) {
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
