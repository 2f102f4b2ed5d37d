//! One server process: its start, stop and restart.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use promgrid::cli::client::Client;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Program, free_port, usage, wait_for};

/// Prometheus replays a million series for minutes on a busy machine.
const PATIENCE: Duration = Duration::from_secs(600);

/// How to start a server. The address and the data folder are set for it.
pub struct Launch {
    program: Program,
    args: Vec<String>,
    env: Vec<(&'static str, &'static str)>,
    config: Option<String>,
    folder: Option<PathBuf>,
    port: Option<u16>,
    plain_http: bool,
}

impl Launch {
    pub fn new(program: Program) -> Self {
        // Prometheus does not start without a configuration, but an empty one will do.
        let config = (program == Program::Prometheus).then(String::new);
        Self {
            program,
            args: Vec::new(),
            env: Vec::new(),
            config,
            folder: None,
            port: None,
            plain_http: true,
        }
    }

    pub fn arg(self, arg: impl Into<String>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item: Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    pub fn env(
        mut self,
        variables: impl IntoIterator<Item = (&'static str, &'static str)>,
    ) -> Self {
        self.env.extend(variables);
        self
    }

    /// The text of its main configuration file; for vmalert, of its rules.
    pub fn config(self, text: impl Into<String>) -> Self {
        Self { config: Some(text.into()), ..self }
    }

    /// Lives in this folder, which is kept, and not in a temporary one.
    pub fn folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Listens on this port, for when another server must know it beforehand.
    pub fn port(self, port: u16) -> Self {
        Self { port: Some(port), ..self }
    }

    /// Counts as ready once it accepts connections, for a server behind TLS or a route prefix.
    pub fn ready_when_listening(self) -> Self {
        Self { plain_http: false, ..self }
    }

    /// Starts the server and waits until it is ready.
    pub fn start(self) -> Result<Server> {
        let (folder, temporary) = match self.folder {
            Some(folder) => (std::path::absolute(folder)?, None),
            None => {
                let temporary = TempDir::with_prefix(format!("compat-{}-", self.program))?;
                (std::path::absolute(temporary.path())?, Some(temporary))
            }
        };
        fs::create_dir_all(&folder)?;
        let port = self.port.map_or_else(free_port, Ok)?;
        let mut args = self.program.confining_flags(port, &folder.join("data"))?;
        if let Some(config) = self.config {
            let path = folder.join("config.yml");
            fs::write(&path, config)?;
            args.push(format!("{}={}", self.program.config_flag(), path.display()));
        }
        args.extend(self.args);
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let mut server = Server {
            program: self.program,
            args,
            env: self.env,
            address,
            client: Client::anonymous(&format!("http://{address}"))?,
            plain_http: self.plain_http,
            child: None,
            folder,
            _temporary: temporary,
        };
        server.restart()?;
        Ok(server)
    }
}

/// A server that we started. Dropping it kills the process and removes a temporary folder.
pub struct Server {
    program: Program,
    args: Vec<String>,
    env: Vec<(&'static str, &'static str)>,
    address: SocketAddr,
    client: Client,
    plain_http: bool,
    child: Option<Child>,
    folder: PathBuf,
    _temporary: Option<TempDir>,
}

impl Server {
    pub fn program(&self) -> Program {
        self.program
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Holds `data`, `config.yml` and `log`.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn data_folder(&self) -> PathBuf {
        self.folder.join("data")
    }

    /// All that it has printed, over all its runs.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join("log")).unwrap_or_default()).into()
    }

    pub fn pid(&self) -> Result<u32> {
        Ok(self.child.as_ref().with_context(|| format!("{} is stopped", self.program))?.id())
    }

    /// User and system time of all its threads, since it was last started.
    pub fn cpu_time(&self) -> Result<Duration> {
        usage::cpu_time(self.pid()?)
    }

    /// The name and the CPU time of each thread that it has now.
    pub fn threads(&self) -> Result<Vec<(String, Duration)>> {
        usage::threads(self.pid()?)
    }

    /// Resident memory that no file backs, in bytes.
    pub fn anonymous_memory(&self) -> Result<u64> {
        usage::anonymous_memory(self.pid()?)
    }

    /// One of the metrics that it shows of itself.
    pub fn own_metric(&self, series: &str) -> Result<f64> {
        let response = self.client.get("/metrics", &[])?.success()?;
        let value =
            response.text().lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok());
        value.with_context(|| format!("/metrics has no {series}"))
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        let pid = Pid::from_raw(self.pid()?.try_into()?).context("a process id of zero")?;
        Ok(kill_process(pid, signal)?)
    }

    /// Fails, with the end of its log, if the process has ended by itself.
    pub fn check_alive(&mut self) -> Result<()> {
        let Some(child) = &mut self.child else { bail!("{} is stopped", self.program) };
        let Some(status) = child.try_wait()? else { return Ok(()) };
        self.child = None;
        bail!("{} ended with {status}:\n{}", self.program, self.log_end())
    }

    /// Sends SIGTERM and waits for a clean end. Gives the CPU time of the whole run.
    pub fn stop(&mut self) -> Result<Duration> {
        let pid = self.pid()?;
        self.signal(Signal::TERM)?;
        // An ended process keeps its times until it is reaped.
        let what = format!("{} to stop", self.program);
        wait_for(&what, PATIENCE, || Ok(usage::has_ended(pid)?.then_some(())))?;
        let cpu_time = usage::cpu_time(pid)?;
        let status = self.child.take().context("no process")?.wait()?;
        ensure!(status.success(), "{} stopped with {status}:\n{}", self.program, self.log_end());
        Ok(cpu_time)
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            // Both fail only if the process is gone already.
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    /// Starts it again with the same port and folder, killing it first if it still runs. Gives
    /// the time until it was ready.
    pub fn restart(&mut self) -> Result<Duration> {
        self.kill();
        let log = File::options().create(true).append(true).open(self.folder.join("log"))?;
        let mut command = self.program.command()?;
        command.args(&self.args).envs(self.env.iter().copied()).current_dir(&self.folder);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let started = Instant::now();
        self.child = Some(command.spawn().with_context(|| format!("starting {}", self.program))?);
        wait_for(&format!("{} to be ready", self.program), PATIENCE, || {
            self.check_alive()?;
            Ok(self.is_ready().then(|| started.elapsed()))
        })
    }

    fn is_ready(&self) -> bool {
        if !self.plain_http {
            return TcpStream::connect(self.address).is_ok();
        }
        self.client.get(self.program.ready_path(), &[]).is_ok_and(|reply| reply.status == 200)
    }

    fn log_end(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(20)..].join("\n")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
