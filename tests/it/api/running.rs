//! A `promgrid` process on loopback, in a temporary folder.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use promgrid::cli::client::{Client, Pairs, Response};
use promgrid::ingest::{Encoder, Version};
use promgrid::model::Millis;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{PATIENCE, eventually, labels};

/// A temporary folder in which the binary can be run.
pub struct Home(TempDir);

impl Home {
    pub fn with(files: Pairs<'_>) -> Self {
        let home = Self(TempDir::new().unwrap());
        files.iter().for_each(|(name, text)| home.put(name, text));
        home
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn put(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_promgrid"));
        command.current_dir(self.0.path()).args(args).env_clear();
        command.env("PROMGRID_WEB_LISTEN_ADDRESS", "127.0.0.1:0");
        command
    }

    /// What it printed if it succeeded, or its complaint if it failed.
    pub fn run(&self, args: &[&str]) -> Result<String, String> {
        let output = self.command(args).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    pub fn serve(&self, args: &[&str]) -> Running {
        Running::launch(self.command(args))
    }
}

pub struct Running {
    pub client: Client,
    /// `host:port`
    pub address: String,
    child: Child,
    log: tempfile::NamedTempFile,
    _home: Option<Home>,
}

impl Running {
    pub fn start(args: &[&str]) -> Self {
        let home = Home::with(&[]);
        let mut running = home.serve(args);
        running._home = Some(home);
        running
    }

    pub fn launch(mut command: Command) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let child = command.stderr(log.reopen().unwrap()).spawn().unwrap();
        let client = Client::anonymous("127.0.0.1:0").unwrap();
        let mut running = Self { client, address: String::new(), child, log, _home: None };
        eventually("the server to be ready", || {
            assert_eq!(running.child.try_wait().unwrap(), None, "{}", running.log());
            running.log().contains(" seconds=")
        });
        let log = running.log();
        let field = |name| log.split(name).nth(1).unwrap().split(' ').next().unwrap();
        running.address = field(" address=").into();
        running.client = Client::anonymous(field(" url=")).unwrap();
        running
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGHUP, and says whether the server took the new configuration.
    pub fn reload(&self) -> bool {
        let before = self.log().len();
        self.signal(Signal::HUP);
        eventually("a reload", || self.log()[before..].contains(" configuration"));
        self.log()[before..].contains("reloaded the configuration")
    }

    pub fn wait(&mut self) -> ExitStatus {
        eventually("the server to end", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }

    /// Writes series named as in `m{job="a"}`, with times in milliseconds.
    pub fn write(&self, series: &[(&str, &[(i64, f64)])]) {
        let mut request = Encoder::new(Version::V1);
        for (name, samples) in series {
            request
                .floats(&labels(name), samples.iter().map(|&(time, value)| (Millis(time), value)));
        }
        self.send(&mut request).success().unwrap();
    }

    pub fn send(&self, request: &mut Encoder) -> Response {
        let request = request.finish();
        let headers = [("content-type", request.version.content_type())];
        self.client.post("/api/v1/write", &headers, &request.body).unwrap()
    }

    /// Posts `form` to an endpoint under `/api/v1/`.
    pub fn ask(&self, endpoint: &str, form: &str) -> Response {
        let headers = [("content-type", "application/x-www-form-urlencoded")];
        self.client.post(&format!("/api/v1/{endpoint}"), &headers, form.as_bytes()).unwrap()
    }

    /// The `data` of a GET under `/api/v1/`.
    pub fn data(&self, endpoint: &str, parameters: Pairs<'_>) -> Value {
        self.client.data(&format!("/api/v1/{endpoint}"), parameters).unwrap()
    }

    /// One of the server's own metrics, named as `/metrics` writes it.
    pub fn metric(&self, series: &str) -> f64 {
        let page = self.client.get("/metrics", &[]).unwrap();
        let value =
            page.text().lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok());
        value.unwrap_or_else(|| panic!("no {series} in {}", page.text()))
    }

    /// Opens a connection and sends these very bytes.
    pub fn connect(&self, sent: &str) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(sent.as_bytes()).unwrap();
        socket
    }

    /// Sends a request such as `GET /path` with just these headers. Gives the status and the head
    /// of the reply in lower case, then its body. HTTP/1.0 leaves the body without framing.
    pub fn raw(&self, request: &str, headers: &[&str]) -> (u16, String, Vec<u8>) {
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        let mut reply = Vec::new();
        self.connect(&format!("{request} HTTP/1.0\r\n{headers}\r\n"))
            .read_to_end(&mut reply)
            .unwrap();
        let body = reply.split_off(memchr::memmem::find(&reply, b"\r\n\r\n").unwrap() + 4);
        let head = String::from_utf8(reply).unwrap().to_lowercase();
        (head[9..12].parse().unwrap(), head, body)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

/// The status and `errorType` of a reply, and its `error`.
pub fn failure(response: &Response) -> ((u16, String), String) {
    let body: Value = serde_json::from_slice(&response.body).unwrap();
    let text = |key: &str| body[key].as_str().unwrap_or_default().to_owned();
    ((response.status, text("errorType")), text("error"))
}
