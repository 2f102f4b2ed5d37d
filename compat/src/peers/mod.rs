//! Starts promgrid and its peers on loopback, each in a folder of its own, and measures them.

mod program;
mod server;
mod usage;

use std::net::{Ipv4Addr, TcpListener};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

pub use program::{Program, finish, promgrid};
pub use server::{Launch, Server};
pub use usage::{anonymous_memory, folder_bytes};

/// A loopback port that was free a moment ago.
pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

/// Calls `probe` until it gives a value. An error from it ends the wait at once.
pub fn wait_for<T>(
    what: &str,
    patience: Duration,
    mut probe: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let started = Instant::now();
    loop {
        if let Some(value) = probe()? {
            return Ok(value);
        }
        if started.elapsed() > patience {
            bail!("waited {patience:?} in vain for {what}");
        }
        // Short waits are timed to a few percent, and long ones cost next to no CPU.
        let pause = started.elapsed() / 32;
        std::thread::sleep(pause.clamp(Duration::from_millis(2), Duration::from_millis(250)));
    }
}
