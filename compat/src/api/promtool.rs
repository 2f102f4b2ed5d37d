//! `promtool`, and with it Prometheus's Go client, against both servers.

use std::fs;

use anyhow::{Result, ensure};

use super::parity::Twins;
use crate::peers::{Launch, Program, Server};

const COMMANDS: &[&str] = &[
    "query instant --time=T1 URL sort(up)",
    "query instant --time=T1 URL latency",
    "query instant --time=T1 URL odd[10m]",
    "query range --start=T0 --end=T1 --step=30s URL sum(up)",
    "query range --start=T0 --end=T1 --step=1s URL up",
    "query series --match=up --match=odd URL",
    "query labels URL __name__",
    "query labels --match=up URL job",
    "check healthy --url=URL",
    "check ready --url=URL",
];

pub fn check() -> Result<String> {
    let twins = Twins::start()?;
    for command in COMMANDS {
        let filled = twins.fill_in(command);
        let (ours, theirs) = (printed(&twins.ours, &filled)?, printed(&twins.theirs, &filled)?);
        ensure!(ours == theirs, "promtool {command} prints\n{ours}\ninstead of\n{theirs}");
    }
    lint_own_metrics()?;
    Ok(format!("{} commands print what they do for Prometheus; /metrics passes", COMMANDS.len()))
}

fn lint_own_metrics() -> Result<()> {
    let server = Launch::new(Program::Promgrid).config("tenants: [{name: a}]").start()?;
    server.client().get("/api/v1/query", &[("query", "1")])?.success()?;
    let page = server.folder().join("metrics.txt");
    fs::write(&page, server.client().get("/metrics", &[])?.success()?.body)?;
    let mut promtool = Program::Promtool.command()?;
    let output = promtool.args(["check", "metrics"]).stdin(fs::File::open(page)?).output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "promtool check metrics says\n{complaint}");
    Ok(())
}

fn printed(server: &Server, command: &str) -> Result<String> {
    let args = command.replace("URL", &server.url());
    let output = Program::Promtool.command()?.args(args.split(' ')).output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "promtool {args} failed: {complaint}");
    Ok(String::from_utf8(output.stdout)?)
}
