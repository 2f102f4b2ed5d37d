//! promgrid's clock, moved through the pipe that `PROMGRID_TEST_CLOCK` names.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use promgrid::model::Millis;
use rustix::fs::{CWD, Mode, mkfifoat};

use crate::peers::Launch;

/// In the server's folder, which is where it runs.
const PIPE: &str = "clock";

pub struct Clock(File);

impl Clock {
    pub fn starting_at(time: Millis, folder: &Path) -> Result<Self> {
        mkfifoat(CWD, folder.join(PIPE), Mode::RUSR | Mode::WUSR)?;
        // Opened for both, it does not wait for a reader.
        let mut clock = Self(File::options().read(true).write(true).open(folder.join(PIPE))?);
        clock.set(time)?;
        Ok(clock)
    }

    pub fn drive(&self, launch: Launch) -> Launch {
        launch.env([("PROMGRID_TEST_CLOCK", PIPE)])
    }

    pub fn set(&mut self, time: Millis) -> Result<()> {
        Ok(self.0.write_all(format!("{}\n", (time - Millis::now()).0).as_bytes())?)
    }
}
