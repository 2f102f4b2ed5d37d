//! What promgrid has spent its ingest CPU on, and how much of that could not use more cores.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::peers::Server;

/// Names that many threads share, even if only one is left. Any other counts as one thread.
const POOLS: [&str; 6] = ["http", "compute", "express", "heavy", "tenant", "store-pack"];

pub struct Inside {
    syncs: f64,
    flushes: f64,
    merges: f64,
    /// Seconds of CPU, by the lock or the thread.
    serial: BTreeMap<String, f64>,
}

impl Inside {
    pub fn of(server: &Server) -> Result<Self> {
        let mut serial = BTreeMap::new();
        for part in ["log", "sync", "notice"] {
            let series = format!("promgrid_store_serial_cpu_seconds_total{{part=\"{part}\"}}");
            serial.insert(format!("under a lock: {part}"), server.own_metric(&series)?);
        }
        for (name, cpu) in server.threads()? {
            if !POOLS.contains(&&*name) {
                *serial.entry(format!("on the thread {name}")).or_default() += cpu.as_secs_f64();
            }
        }
        let syncs = server.own_metric("promgrid_store_sync_seconds_count")?;
        let flushes = server.own_metric("promgrid_store_flush_seconds_count")?;
        let merges = server.own_metric("promgrid_store_compaction_seconds_count")?;
        Ok(Self { syncs, flushes, merges, serial })
    }

    pub fn print(&self, ingest_seconds: f64) {
        let Self { syncs, flushes, merges, .. } = self;
        println!("promgrid made {syncs} syncs, {flushes} flushes and {merges} merges.\n");
        println!("| Serial work | Share of ingest CPU |\n|---|--:|");
        let total = ("**in all**", self.serial.values().sum::<f64>());
        let parts = self.serial.iter().map(|(name, seconds)| (&**name, *seconds));
        for (name, seconds) in parts.chain([total]) {
            let percent = 100.0 * seconds / ingest_seconds;
            if percent >= 0.05 {
                println!("| {name} | {percent:.1}% |");
            }
        }
    }
}
