//! `compat page`: uses the built-in page in Chromium, by keyboard, mouse and finger. Every scene
//! is played twice: straight at promgrid, and through nginx.

mod browser;
mod data;
mod proxy;
mod scenes;

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use promgrid::cli::client::Client;
use promgrid::cli::demo::{self, fleet::Sender};
use promgrid::model::Millis;

use crate::peers::{Launch, Program, Server};
use browser::Browser;
use proxy::Proxy;
use scenes::Scene;

const HISTORY: Millis = Millis::minutes(80);
const PODS: usize = 60;
const WIDE: (u32, u32) = (1200, 760);
const NARROW: (u32, u32) = (390, 760);

#[derive(clap::Args)]
pub struct Args {
    /// Save pictures of every view here: in light, in dark and at a phone's width
    #[arg(long, value_name = "FOLDER")]
    screenshots: Option<PathBuf>,
    /// Play only the scenes whose names hold one of these
    #[arg(value_name = "TEXT")]
    only: Vec<String>,
}

/// A browser, and the server whose page it shows.
struct Stage {
    browser: Browser,
    server: Server,
    proxy: Proxy,
    is_proxied: bool,
    /// Of the demo's fleet, once it has begun.
    senders: Vec<Sender>,
    args: Args,
}

pub fn run(args: Args) -> Result<()> {
    args.screenshots.iter().try_for_each(fs::create_dir_all)?;
    let flags = ["--web.enable-admin-api", "--enable-feature=promql-experimental-functions"];
    let server = Launch::new(Program::Promgrid).args(flags).config("").start()?;
    let (browser, proxy) = (Browser::start()?, Proxy::before(&server)?);
    let anonymous = Client::anonymous(&proxy.url())?.get("/", &[])?;
    ensure!(anonymous.status == 401, "the proxy asks for no password");
    browser.open(&format!("{}/", proxy.url_with_password()))?;
    let mut stage = Stage { browser, server, proxy, is_proxied: false, senders: Vec::new(), args };

    let mut failures = stage.play_all(scenes::WITHOUT_DATA);
    stage.senders = demo::fleet(PODS, Millis::now() - HISTORY).senders(1);
    stage.feed()?;
    stage.write(&data::oddities(Millis::now()))?;
    failures += stage.play_all(scenes::WITH_DATA);
    ensure!(failures == 0, "{failures} scenes failed");
    Ok(())
}

impl Stage {
    /// Counts those that fail.
    fn play_all(&mut self, scenes: &[(&str, Scene)]) -> usize {
        let mut failures = 0;
        for (name, scene) in scenes {
            let only = &self.args.only;
            if !only.is_empty() && !only.iter().any(|text| name.contains(text)) {
                continue;
            }
            let outcome = [false, true].into_iter().try_for_each(|is_proxied| {
                self.is_proxied = is_proxied;
                self.play(*scene)
            });
            match outcome {
                Ok(()) => println!("ok      {name}"),
                Err(error) => {
                    println!("FAILED  {name}, at {}: {error:#}", self.url());
                    failures += 1;
                }
            }
        }
        failures
    }

    fn play(&mut self, scene: Scene) -> Result<()> {
        self.feed()?;
        self.browser.resize(WIDE.0, WIDE.1)?;
        scene(self)?;
        // The console also notes each request that is refused, which some scenes are about.
        let mut errors = self.browser.errors()?;
        errors.retain(|error| !(error.contains("/api/v1/") && error.contains("Failed to load")));
        ensure!(errors.is_empty(), "the console has errors: {errors:#?}");
        Ok(())
    }

    /// Brings the fleet up to now.
    fn feed(&mut self) -> Result<()> {
        let mut senders = std::mem::take(&mut self.senders);
        for sender in &mut senders {
            sender.send_until(Millis::now(), |body| self.write(body))?;
        }
        self.senders = senders;
        Ok(())
    }

    fn write(&self, body: &[u8]) -> Result<()> {
        self.server.client().remote_write(body)?.success().map(drop)
    }

    fn url(&self) -> String {
        if self.is_proxied { self.proxy.url() } else { self.server.url() }
    }

    /// Follows a link to this state.
    fn open(&self, state: &[(&str, &str)]) -> Result<()> {
        let fragment = form_urlencoded::Serializer::new(String::new()).extend_pairs(state).finish();
        self.browser.open(&format!("{}/#{fragment}", self.url()))
    }

    /// Checks that nothing is cut off, in a wide window or on a phone, and saves pictures.
    fn look(&self, name: &str) -> Result<()> {
        const FITS: &str = "[document.documentElement, ...document.querySelectorAll('.card')]
            .every(e => e.scrollWidth <= e.clientWidth)";
        self.browser.expect(FITS)?;
        for scheme in ["dark", "light"] {
            self.picture(name, scheme)?;
        }
        self.browser.resize(NARROW.0, NARROW.1)?;
        self.picture(&format!("{name}-phone"), "light")?;
        self.browser.expect(FITS)?;
        self.browser.resize(WIDE.0, WIDE.1)
    }

    fn picture(&self, name: &str, scheme: &str) -> Result<()> {
        let Some(folder) = self.args.screenshots.as_ref().filter(|_| !self.is_proxied) else {
            return Ok(());
        };
        self.browser.prefer(scheme)?;
        self.browser.screenshot(&folder.join(format!("{name}-{scheme}.png")))
    }
}
