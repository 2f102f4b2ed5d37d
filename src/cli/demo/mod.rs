//! `promgrid demo`: serves a generated fleet from a temporary folder.

pub mod fleet;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<()> {
    anyhow::bail!("`promgrid demo` is not written yet")
}
