//! `promgrid verify`: compares our answers with a reference Prometheus's.

mod compare;

pub use compare::*;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<()> {
    anyhow::bail!("`promgrid verify` is not written yet")
}
