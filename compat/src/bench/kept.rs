//! A folder in which a workload outlives the run, so that tuning need not wait for loads and peers.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use promgrid::model::Millis;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Group;
use super::check::Reference;
use super::contender::Contender;
use super::figures::Figures;
use super::workload::Recipe;

pub struct Kept {
    folder: PathBuf,
    /// Of the history, which must stay where it was for saved answers to hold.
    pub end: Millis,
}

/// What a peer was asked, and what came of it.
#[derive(Serialize, Deserialize)]
pub struct PeerRun {
    pub groups: Vec<Group>,
    pub queries: Vec<String>,
    pub figures: Figures,
    pub reference: Reference,
}

impl Kept {
    pub fn open(root: &Path, recipe: Recipe) -> Result<Self> {
        let Recipe { name, seed, series_scale, history_scale, held_out } = recipe;
        let held_out = if held_out { "-held-out" } else { "" };
        let folder = root.join(format!("{name}-{series_scale}-{history_scale}-{seed}{held_out}"));
        fs::create_dir_all(&folder)?;
        let mut kept = Self { folder, end: name.end_for_now() };
        match kept.read("end")? {
            Some(end) => kept.end = end,
            None => kept.write("end", &kept.end)?,
        }
        Ok(kept)
    }

    /// The peer's earlier run, if it was asked all of this.
    pub fn peer(
        &self,
        peer: Contender,
        groups: &[Group],
        queries: &[String],
    ) -> Result<Option<PeerRun>> {
        let covers = |run: &PeerRun| {
            groups.iter().all(|group| run.groups.contains(group))
                && queries.iter().all(|query| run.queries.contains(query))
        };
        let mut run = self.read(&peer.to_string())?.filter(covers);
        run.iter_mut().for_each(|run| run.figures.is_saved = true);
        Ok(run)
    }

    pub fn save_peer(&self, peer: Contender, run: &PeerRun) -> Result<()> {
        self.write(&peer.to_string(), run)
    }

    pub fn has_data(&self) -> bool {
        self.folder.join("data").exists()
    }

    /// promgrid runs on a copy, so that what one run writes and learns never reaches the next.
    pub fn restore_data(&self, data: &Path) -> Result<()> {
        replace_folder(&self.folder.join("data"), data)
    }

    pub fn save_data(&self, data: &Path) -> Result<()> {
        replace_folder(data, &self.folder.join("data"))
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.folder.join(name).with_extension("json");
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&path)?)?);
        path.exists().then(read).transpose().with_context(|| format!("reading {}", path.display()))
    }

    fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        Ok(fs::write(self.folder.join(name).with_extension("json"), serde_json::to_vec(value)?)?)
    }
}

fn replace_folder(from: &Path, to: &Path) -> Result<()> {
    if to.exists() {
        fs::remove_dir_all(to)?;
    }
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            replace_folder(&entry.path(), &target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}
