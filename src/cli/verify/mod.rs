//! `promgrid verify`: compares our answers with a reference Prometheus's.

mod compare;
mod tolerance;

pub use compare::*;
pub use tolerance::*;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<()> {
    anyhow::bail!("`promgrid verify` is not written yet")
}
