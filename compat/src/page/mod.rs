//! `compat page`: uses the built-in page in Chromium, by keyboard and by mouse.

mod browser;
mod scenes;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use promgrid::cli::demo;
use promgrid::ingest::{Encoder, Version};
use promgrid::model::{Labels, Millis};

use crate::peers::{Launch, Program, Server};
use browser::Browser;

const HISTORY: Millis = Millis::minutes(80);
const WINDOW: (u32, u32) = (1200, 760);

/// It would show as text only if it were escaped, and would set `window.owned` if it ran.
const HOSTILE: &str = r#"<script>owned=1</script><img src=x onerror="owned=1">"#;

#[derive(clap::Args)]
pub struct Args {
    /// Save a picture of every view here, in light and in dark
    #[arg(long, value_name = "FOLDER")]
    screenshots: Option<PathBuf>,
    /// The size of the generated fleet
    #[arg(long, default_value_t = 60)]
    pods: usize,
}

/// A browser, and the server whose page it shows.
struct Stage {
    browser: Browser,
    server: Server,
    screenshots: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    args.screenshots.iter().try_for_each(fs::create_dir_all)?;
    let server = Launch::new(Program::Promgrid).start()?;
    let mut stage = Stage { browser: Browser::start()?, server, screenshots: args.screenshots };
    stage.browser.resize(WINDOW.0, WINDOW.1)?;

    stage.play("an empty server", scenes::empty_server)?;
    load(&stage.server, args.pods)?;
    for (name, scene) in scenes::WITH_DATA {
        stage.play(name, *scene)?;
    }
    stage.open(&[("q", "up")])?;
    stage.server.kill();
    stage.play("a server that is gone", scenes::server_gone)
}

fn load(server: &Server, pods: usize) -> Result<()> {
    let now = Millis::now();
    let send = |body: &[u8]| server.client().remote_write(body)?.success().map(drop);
    for mut sender in demo::fleet(pods, now - HISTORY).senders(1) {
        sender.send_until(now, send)?;
    }
    let mut encoder = Encoder::new(Version::V1);
    let times = || (0..40).rev().map(|age| (now - Millis::seconds(15) * age, 1.0));
    encoder.floats(&Labels::from([("__name__", "hostile"), ("text", HOSTILE)]), times());
    encoder.floats(&Labels::from([("__name__", HOSTILE), (HOSTILE, "name")]), times());
    send(&encoder.finish().body)
}

impl Stage {
    fn play(&self, name: &str, scene: scenes::Scene) -> Result<()> {
        scene(self).with_context(|| format!("in the scene with {name}"))?;
        // The console also notes each request that is refused, which some scenes are about.
        let mut errors = self.browser.errors()?;
        errors.retain(|error| !(error.contains("/api/v1/") && error.contains("Failed to load")));
        ensure!(errors.is_empty(), "the console has errors in the scene with {name}: {errors:#?}");
        println!("ok  {name}");
        Ok(())
    }

    /// Follows a link to this state.
    fn open(&self, state: &[(&str, &str)]) -> Result<()> {
        let fragment = form_urlencoded::Serializer::new(String::new()).extend_pairs(state).finish();
        self.browser.open(&format!("{}/#{fragment}", self.server.url()))
    }

    fn picture(&self, name: &str) -> Result<()> {
        let Some(folder) = &self.screenshots else { return Ok(()) };
        ["dark", "light"].into_iter().try_for_each(|scheme| {
            self.browser.prefer(scheme)?;
            self.browser.screenshot(&folder.join(format!("{name}-{scheme}.png")))
        })
    }
}
