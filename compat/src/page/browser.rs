//! Just enough of WebDriver to use a page as a person does.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use crate::peers::{Launch, Program, Server, wait_for};

const PATIENCE: Duration = Duration::from_secs(20);
/// The key under which WebDriver gives an element's id.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

/// Keys, as WebDriver spells them.
pub mod key {
    pub const TAB: &str = "\u{e004}";
    pub const ENTER: &str = "\u{e007}";
    pub const CONTROL: &str = "\u{e009}";
    pub const LEFT: &str = "\u{e012}";
    pub const RIGHT: &str = "\u{e014}";
    pub const DOWN: &str = "\u{e015}";
}

pub struct Browser {
    driver: Server,
    session: String,
}

impl Browser {
    pub fn start() -> Result<Self> {
        let driver = Launch::new(Program::Chromedriver).start()?;
        let profile = format!("--user-data-dir={}", driver.data_folder().display());
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--hide-scrollbars",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--no-proxy-server",
            // The page must work with no network.
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            &profile,
        ];
        // Chromium's sandbox refuses to start as root.
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let capabilities = json!({ "capabilities": { "alwaysMatch": {
            "goog:chromeOptions": { "binary": Program::Chromium.path()?, "args": flags },
            "goog:loggingPrefs": { "browser": "ALL" },
        }}});
        let created = post(&driver, "/session", &capabilities)?;
        let session = created["sessionId"].as_str().context("chromedriver made no session")?.into();
        Ok(Self { driver, session })
    }

    /// Loads it anew, even where only the fragment differs.
    pub fn open(&self, url: &str) -> Result<()> {
        for url in ["about:blank", url] {
            self.command("url", json!({ "url": url }))?;
        }
        self.settle()
    }

    /// Opens the current link anew, as whoever gets it would.
    pub fn share(&self) -> Result<()> {
        self.open(self.evaluate("location.href")?.as_str().context("no link")?)
    }

    pub fn back(&self) -> Result<()> {
        self.command("back", json!({})).map(drop)
    }

    pub fn resize(&self, width: u32, height: u32) -> Result<()> {
        let metrics =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", metrics)
    }

    /// As if the operating system were set to `light` or `dark`.
    pub fn prefer(&self, scheme: &str) -> Result<()> {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        self.devtools("Emulation.setEmulatedMedia", json!({ "features": features }))
    }

    /// Presses each character's key, wherever the focus is.
    pub fn press(&self, keys: &str) -> Result<()> {
        let stroke = |key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key }));
        let actions: Vec<_> = keys.chars().flat_map(stroke).collect();
        self.act(json!({ "type": "key", "id": "keyboard", "actions": actions }))
    }

    /// Presses a key while another is held.
    pub fn press_with(&self, held: &str, key: &str) -> Result<()> {
        let actions = [("keyDown", held), ("keyDown", key), ("keyUp", key), ("keyUp", held)]
            .map(|(kind, key)| json!({ "type": kind, "value": key }));
        self.act(json!({ "type": "key", "id": "keyboard", "actions": actions }))
    }

    pub fn click(&self, selector: &str) -> Result<()> {
        self.drag(selector, 0, 0)
    }

    /// Clicks the first of the elements that shows just this text.
    pub fn click_text(&self, selector: &str, text: &str) -> Result<()> {
        self.expect_text(selector, text)?;
        let script = format!("{}.find(e => e.innerText === {})", all(selector), json!(text));
        let id = self.evaluate(&script)?[ELEMENT].take();
        let id = id.as_str().with_context(|| format!("no {selector} shows just {text}"))?;
        self.command(&format!("element/{id}/click"), json!({})).map(drop)
    }

    /// Between two points that lie this many pixels right of the element's centre.
    pub fn drag(&self, selector: &str, from: i32, to: i32) -> Result<()> {
        self.stroke("mouse", selector, from, to)
    }

    pub fn tap(&self, selector: &str) -> Result<()> {
        self.stroke("touch", selector, 0, 0)
    }

    fn stroke(&self, pointer: &str, selector: &str, from: i32, to: i32) -> Result<()> {
        let found =
            self.command("element", json!({ "using": "css selector", "value": selector }))?;
        let origin = json!({ ELEMENT: found[ELEMENT] });
        let to_x = |x| json!({ "type": "pointerMove", "origin": origin, "x": x, "y": 0 });
        let button = |kind| json!({ "type": kind, "button": 0 });
        let actions = [to_x(from), button("pointerDown"), to_x(to), button("pointerUp")];
        let kind = json!({ "pointerType": pointer });
        self.act(
            json!({ "type": "pointer", "id": pointer, "parameters": kind, "actions": actions }),
        )
    }

    pub fn evaluate(&self, expression: &str) -> Result<Value> {
        self.command(
            "execute/sync",
            json!({ "script": format!("return {expression}"), "args": [] }),
        )
    }

    /// Waits until a JavaScript expression is true. It may throw while the page is still being drawn.
    pub fn expect(&self, condition: &str) -> Result<()> {
        let attempt =
            format!("(() => {{ try {{ return ({condition}) }} catch {{ return false }} }})()");
        let holds = || Ok((self.evaluate(&attempt)? == true).then_some(()));
        wait_for(condition, PATIENCE, holds).with_context(|| {
            let text = self.evaluate("document.body.innerText.slice(0, 1000)").unwrap_or_default();
            format!("the page says {text}")
        })
    }

    /// Waits until one of the elements shows the text, or holds it as its value.
    pub fn expect_text(&self, selector: &str, text: &str) -> Result<()> {
        let (all, text) = (all(selector), json!(text));
        self.expect(&format!(
            "{all}.some(e => e.checkVisibility() && (e.value || e.innerText).includes({text}))"
        ))
    }

    /// Waits until the box that has the focus holds just this.
    pub fn expect_typed(&self, text: &str) -> Result<()> {
        self.expect(&format!("document.activeElement.value === {}", json!(text)))
    }

    pub fn expect_count(&self, selector: &str, count: usize) -> Result<()> {
        self.expect(&format!("{}.length === {count}", all(selector)))
    }

    /// Waits until the view is no longer loading.
    pub fn settle(&self) -> Result<()> {
        self.expect_count("#result[aria-busy=false]", 1)
    }

    /// The errors that the console has had since the last call.
    pub fn errors(&self) -> Result<Vec<String>> {
        let log = self.command("se/log", json!({ "type": "browser" }))?;
        let severe =
            log.as_array().into_iter().flatten().filter(|entry| entry["level"] == "SEVERE");
        Ok(severe.filter_map(|entry| Some(entry["message"].as_str()?.into())).collect())
    }

    pub fn screenshot(&self, file: &Path) -> Result<()> {
        self.expect("document.getAnimations().length === 0")?;
        let path = format!("/session/{}/screenshot", self.session);
        let reply: Value = self.driver.client().get(&path, &[])?.json()?;
        let picture = BASE64_STANDARD.decode(reply["value"].as_str().context("no screenshot")?)?;
        Ok(fs::write(file, picture)?)
    }

    fn act(&self, device: Value) -> Result<()> {
        self.command("actions", json!({ "actions": [device] })).map(drop)
    }

    fn devtools(&self, method: &str, parameters: Value) -> Result<()> {
        self.command("goog/cdp/execute", json!({ "cmd": method, "params": parameters })).map(drop)
    }

    fn command(&self, name: &str, body: Value) -> Result<Value> {
        post(&self.driver, &format!("/session/{}/{name}", self.session), &body)
    }
}

/// Killing chromedriver alone would leave its Chromium running.
impl Drop for Browser {
    fn drop(&mut self) {
        if let Err(error) = self.driver.client().get("/shutdown", &[]) {
            eprintln!("Chromium may still be running: {error:#}");
        }
    }
}

fn all(selector: &str) -> String {
    format!("[...document.querySelectorAll({})]", json!(selector))
}

fn post(driver: &Server, path: &str, body: &Value) -> Result<Value> {
    let headers = [("content-type", "application/json")];
    let mut reply: Value =
        driver.client().post(path, &headers, body.to_string().as_bytes())?.json()?;
    Ok(reply["value"].take())
}
