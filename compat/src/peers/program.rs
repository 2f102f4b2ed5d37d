//! The programs that `compat` runs: where each is found, and how it is told where to live.

use std::env;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::free_port;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Promgrid,
    Prometheus,
    Promtool,
    VictoriaMetrics,
    Vmagent,
    Vmalert,
    NodeExporter,
    Alertmanager,
    Chromium,
    Chromedriver,
    SeaweedFs,
    Nginx,
}

impl Program {
    /// Debian's name first, then upstream's.
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Promgrid => &["promgrid"],
            Self::Prometheus => &["prometheus"],
            Self::Promtool => &["promtool"],
            Self::VictoriaMetrics => &["victoria-metrics", "victoria-metrics-prod"],
            Self::Vmagent => &["vmagent", "vmagent-prod"],
            Self::Vmalert => &["vmalert", "vmalert-prod"],
            Self::NodeExporter => &["prometheus-node-exporter", "node_exporter"],
            Self::Alertmanager => &["prometheus-alertmanager", "alertmanager"],
            Self::Chromium => &["chromium", "chromium-browser", "google-chrome"],
            Self::Chromedriver => &["chromedriver"],
            Self::SeaweedFs => &["weed"],
            Self::Nginx => &["nginx"],
        }
    }

    pub fn path(self) -> Result<PathBuf> {
        if self == Self::Promgrid {
            let path = env::current_exe()?.with_file_name("promgrid");
            ensure!(path.is_file(), "{} is missing: build with --workspace", path.display());
            return Ok(path);
        }
        let folders = env::var_os("PATH").unwrap_or_default();
        let found = env::split_paths(&folders)
            .flat_map(|folder| self.names().iter().map(move |name| folder.join(name)))
            .find(|path| path.is_file())
            .with_context(|| format!("this check needs {} on PATH", self.names().join(" or ")))?;
        Ok(std::path::absolute(found)?)
    }

    /// For running it once, to its end. A server is started through [`Launch`](super::Launch).
    pub fn command(self) -> Result<Command> {
        Ok(Command::new(self.path()?))
    }

    /// The flags that keep it on loopback and its files in `data`.
    pub(super) fn confining_flags(self, port: u16, data: &Path) -> Result<Vec<String>> {
        let data = data.display();
        let web = format!("--web.listen-address=127.0.0.1:{port}");
        let http = format!("-httpListenAddr=127.0.0.1:{port}");
        Ok(match self {
            Self::Promgrid | Self::Prometheus => vec![web, format!("--storage.tsdb.path={data}")],
            Self::VictoriaMetrics => vec![http, format!("-storageDataPath={data}")],
            Self::Vmagent => vec![http, format!("-remoteWrite.tmpDataPath={data}")],
            Self::Vmalert => vec![http],
            Self::NodeExporter => vec![web],
            Self::Alertmanager => {
                vec![web, format!("--storage.path={data}"), "--cluster.listen-address=".into()]
            }
            Self::Chromedriver => vec![format!("--port={port}")],
            Self::SeaweedFs => {
                let fixed = [
                    "server",
                    "-s3",
                    "-ip=127.0.0.1",
                    "-ip.bind=127.0.0.1",
                    "-dir=.",
                    "-s3.port.iceberg=0",
                ];
                let small =
                    ["-master.telemetry=false", "-master.volumeSizeLimitMB=128", "-volume.max=32"];
                let mut flags = Vec::from_iter(fixed.into_iter().chain(small).map(String::from));
                flags.extend([
                    format!("-s3.port={port}"),
                    format!("-s3.port.grpc={}", free_port()?),
                ]);
                for part in ["master", "volume", "filer"] {
                    flags.push(format!("-{part}.port={}", free_port()?));
                    flags.push(format!("-{part}.port.grpc={}", free_port()?));
                }
                flags
            }
            Self::Promtool | Self::Chromium | Self::Nginx => Vec::new(),
        })
    }

    pub(super) fn config_flag(self) -> &'static str {
        match self {
            Self::VictoriaMetrics | Self::Vmagent => "-promscrape.config",
            Self::Vmalert => "-rule",
            _ => "--config.file",
        }
    }

    pub(super) fn ready_path(self) -> &'static str {
        match self {
            Self::VictoriaMetrics | Self::Vmagent | Self::Vmalert => "/health",
            Self::NodeExporter => "/",
            Self::Chromedriver | Self::SeaweedFs => "/status",
            _ => "/-/ready",
        }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.names()[0])
    }
}

pub fn promgrid(subcommand: &str) -> Result<Command> {
    let mut command = Program::Promgrid.command()?;
    command.arg(subcommand);
    Ok(command)
}

/// Runs a command to its end, which must be a success.
pub fn finish(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
