//! `promgrid` with no command: a server's life from its flags to a clean stop.

mod flags;
#[cfg(target_os = "linux")]
mod huge_pages;
mod logging;
mod signals;

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub use flags::{Args, DataFolder};
use signals::{Signal, Signals};

use super::config::ConfigFiles;
use crate::api::Server;
use crate::engine::Engine;
use crate::rules::RulerOptions;

pub fn run(args: Args) -> anyhow::Result<()> {
    run_with(args, |_, _| Ok(()))
}

/// Serves until SIGINT or SIGTERM. `on_ready` is given the engine and the server's URL.
pub fn run_with(
    args: Args,
    on_ready: impl FnOnce(&Arc<Engine>, &str) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    args.log.start();
    let mut signals = Signals::listen().context("cannot listen for signals")?;
    allow_many_open_files();
    let config = args.files.load()?;
    let (web, mut options) = args.options();
    let rules = config.rules.read(options.query.features)?;
    (options.grids.pinned, options.ingest.settings) = (config.grids, config.writes);
    (options.bucket, options.store.retention_rules) = (config.bucket, config.retention);
    options.dashboards = config.dashboards;
    let bucket = options.bucket.as_ref().map(ToString::to_string);

    // Listening comes first, so that a long recovery shows as "not ready" instead of as "down".
    let (version, security) = (env!("CARGO_PKG_VERSION"), config.settings.security.to_string());
    let server = Server::bind(web, config.settings)?;
    tracing::info!(address = %server.address(), security, version, "listening");
    let opening = Instant::now();
    // A standby waits in here for its lease, perhaps for days. Opening is safe to cut short.
    let Some(engine) = signals.unless_stopped(|| Engine::open(options)) else {
        tracing::info!("stopped before it was ready");
        std::process::exit(0);
    };
    let engine = Arc::new(engine?);
    server.on_reload(signals.reloader());
    server.serve(engine.clone());
    let ruler_options =
        RulerOptions { external_url: server.public_url(), resend_delay: args.resend_delay };
    server.ruler().start(engine.clone(), ruler_options, rules).context("cannot start the rules")?;
    #[cfg(target_os = "linux")]
    huge_pages::follow(Arc::downgrade(&engine));
    let seconds = opening.elapsed().as_millis() as f64 / 1e3;
    let grpc = server.grpc_address().map(tracing::field::display);
    tracing::info!(url = %server.url(), folder = ?args.storage.path, grpc, seconds, "ready");

    let outcome = on_ready(&engine, &server.url());
    while outcome.is_ok()
        && let Signal::Reload(asker) = signals.next()
    {
        let reloaded = reload(&args.files, &server, &engine, &bucket);
        server.report_reload(reloaded.is_ok());
        let reloaded = reloaded.map_err(|error| format!("{error:#}"));
        match &reloaded {
            Ok(security) => tracing::info!(security, "reloaded the configuration"),
            Err(error) => tracing::error!("keeping the old configuration: {error}"),
        }
        // The client may have left.
        let _ = asker.map(|asker| asker.send(reloaded.map(drop)));
    }

    tracing::info!("stopping");
    signals.exit_at_next_stop();
    server.ruler().stop();
    server.drain();
    let closed = engine.close().context(
        "cannot stop cleanly; the next start recovers the data folder and uploads the rest",
    );
    server.stop();
    tracing::info!("stopped");
    outcome.and(closed)
}

/// Gives what is now asked of clients, in words.
fn reload(
    files: &ConfigFiles,
    server: &Server,
    engine: &Engine,
    bucket: &Option<String>,
) -> anyhow::Result<String> {
    let config = files.load()?;
    ensure!(
        config.bucket.map(|now| now.to_string()) == *bucket,
        "a change to `bucket` needs a restart"
    );
    let rules = config.rules.read(engine.options().features)?;
    let security = config.settings.security.to_string();
    server.reload(config.settings)?;
    engine.ingester().configure(config.writes);
    engine.grids().pin(config.grids);
    engine.declare(config.dashboards);
    server.ruler().reload(rules)?;
    engine
        .store()
        .set_retention(config.retention)
        .context("cannot hide what retention no longer keeps")?;
    Ok(security)
}

/// The usual soft limit of 1,024 is less than the connections alone may need.
fn allow_many_open_files() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::debug!(%error, "cannot raise the limit on open files");
    }
}
