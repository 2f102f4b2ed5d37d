//! A running server: bound, ready, draining, stopped.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwap;
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Runtime;
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::app::App;
use super::body::Room;
use super::connection::{self, Connections, Protocol};
use super::metrics::Metrics;
use super::options::is_loopback;
use super::{Settings, WebOptions, connections_within_file_limit, gate, grpc};
use crate::engine::{Engine, STACK_BYTES, cores, start_thread_pools};
use crate::rules::Ruler;

/// How long running requests may take to finish before they are cancelled. With the next, it stays
/// below the 10 s after which container runtimes kill a process.
const DRAIN_TIME: Duration = Duration::from_secs(5);
/// How long clients then have to read their replies.
const FAREWELL_TIME: Duration = Duration::from_secs(2);
/// Room for the forms of all queries that wait or run.
const FORM_BYTES_IN_FLIGHT: usize = 32 << 20;
/// Holds the burst of a whole fleet that reconnects after a restart.
const BACKLOG: u32 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(
        "refusing to serve {0} without credentials, as anyone who reaches it could read and write \
         all data: give users in --web.config.file or tokens in --config.file, or pass \
         --web.allow-anonymous"
    )]
    Unprotected(SocketAddr),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("cannot start the server's threads: {0}")]
    Threads(io::Error),
}

/// It has a runtime of its own, so call it from plain threads. Dropping it cuts all connections.
pub struct Server {
    app: Arc<App>,
    address: SocketAddr,
    grpc_address: Option<SocketAddr>,
    stop: oneshot::Sender<()>,
    accepting: JoinHandle<()>,
    runtime: Runtime,
}

impl Server {
    /// Serves `engine` at once, with no credentials.
    pub fn start(engine: Arc<Engine>, options: WebOptions) -> Result<Self, ServeError> {
        let server = Self::bind(options, Settings::default())?;
        server.serve(engine);
        Ok(server)
    }

    /// Starts to listen. What needs data gets a 503 until [`serve`](Self::serve) is called.
    pub fn bind(options: WebOptions, settings: Settings) -> Result<Self, ServeError> {
        require_protection(&options, &settings)?;
        start_thread_pools();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_name("http")
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()
            .map_err(ServeError::Threads)?;
        let listen_at = |address| {
            let listening = runtime.block_on(async { listen(address) });
            listening.map_err(|cause| ServeError::Listen { address, cause })
        };
        let (http, address) = listen_at(options.address)?;
        let (grpc, grpc_address) = options.grpc_address.map(listen_at).transpose()?.unzip();
        let (metrics, ruler) = (Metrics::new(), Ruler::default());
        ruler.register_metrics(&mut metrics.registry.write());
        let app = Arc::new(App {
            settings: ArcSwap::from_pointee(settings),
            engine: Arc::default(),
            abort: Notify::new(),
            connections: Connections::new(connections_within_file_limit(options.max_connections)),
            reloader: OnceLock::new(),
            chores: Semaphore::new(cores().max(4)),
            room_for_writes: Room::new(options.max_bytes_in_flight),
            room_for_forms: Room::new(FORM_BYTES_IN_FLIGHT),
            started: jiff::Timestamp::now(),
            ruler,
            metrics,
            options,
        });
        let (stop, stopped) = oneshot::channel();
        let accepting = runtime.spawn(accept_until(stopped, app.clone(), http, grpc));
        Ok(Self { app, address, grpc_address, stop, accepting, runtime })
    }

    pub fn serve(&self, engine: Arc<Engine>) {
        engine.register_metrics(&mut self.app.metrics.registry.write());
        engine.set_tenants(&self.app.settings.load().tenants);
        *self.app.engine.blocking_write() = Some(engine);
    }

    /// Lets `/-/reload` call `reload`, which says why if the old configuration stays.
    pub fn on_reload(&self, reload: impl Fn() -> Result<(), String> + Send + Sync + 'static) {
        self.app.reloader.get_or_init(|| Arc::new(reload));
    }

    /// Whose rules and alerts the API shows.
    pub fn ruler(&self) -> &Ruler {
        &self.app.ruler
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn grpc_address(&self) -> Option<SocketAddr> {
        self.grpc_address
    }

    /// Such as `http://127.0.0.1:9490`, with the route prefix if there is one.
    pub fn url(&self) -> String {
        let scheme = if self.app.settings.load().security.has_tls() { "https" } else { "http" };
        format!("{scheme}://{}{}", self.address, self.app.options.route_prefix.as_str())
    }

    /// Where browsers reach it, with no slash at the end.
    pub fn public_url(&self) -> String {
        let external = self.app.options.external_url.as_ref();
        external.map_or_else(|| self.url(), |url| format!("{}{}", url.origin, url.path.as_str()))
    }

    /// Replaces the settings for the requests and connections to come, or on an error keeps them.
    pub fn reload(&self, settings: Settings) -> Result<(), ServeError> {
        require_protection(&self.app.options, &settings)?;
        if let Some(engine) = self.app.engine.try_read().ok().as_deref().and_then(Option::as_ref) {
            engine.set_tenants(&settings.tenants);
        }
        self.app.settings.store(Arc::new(settings));
        Ok(())
    }

    /// Shows on the status pages how a reload went.
    pub fn report_reload(&self, succeeded: bool) {
        self.app.metrics.count_reload(succeeded);
    }

    /// Answers 503 from now on, and returns once no request uses the engine.
    pub fn drain(&self) {
        self.runtime.block_on(async {
            let mut alone = std::pin::pin!(self.app.engine.write());
            *match timeout(DRAIN_TIME, &mut alone).await {
                Ok(engine) => engine,
                Err(_) => {
                    self.app.abort.notify_waiters();
                    alone.await
                }
            } = None;
        });
    }

    /// Drains, and closes the listener and the connections.
    pub fn stop(self) {
        self.drain();
        drop(self.stop);
        if let Err(error) = self.runtime.block_on(self.accepting) {
            tracing::error!(%error, "the listener failed");
        }
    }
}

fn require_protection(options: &WebOptions, settings: &Settings) -> Result<(), ServeError> {
    let mut addresses = std::iter::once(options.address).chain(options.grpc_address);
    match addresses.find(|&address| !is_loopback(address)) {
        Some(exposed) if !options.allow_anonymous && !settings.security.needs_credentials() => {
            Err(ServeError::Unprotected(exposed))
        }
        _ => Ok(()),
    }
}

fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let bound = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, bound))
}

async fn accept_until(
    stopped: oneshot::Receiver<()>,
    app: Arc<App>,
    http: TcpListener,
    grpc: Option<TcpListener>,
) {
    let graceful = GracefulShutdown::new();
    let accept = |router, listener| connection::accept(&app, router, listener, &graceful);
    let accept_grpc = async {
        match grpc {
            Some(grpc) => accept(grpc::router(&app), (grpc, Protocol::Grpc)).await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        () = accept(gate::router(&app), (http, Protocol::Http)) => {}
        () = accept_grpc => {}
        _ = stopped => {}
    }
    if timeout(FAREWELL_TIME, graceful.shutdown()).await.is_err() {
        tracing::debug!("cutting the connections that are still open");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Role, Security, TokenFile, WebConfig};

    #[test]
    fn only_loopback_is_served_without_credentials() {
        let at = |address: &str| WebOptions {
            address: address.parse().unwrap(),
            ..WebOptions::default()
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "token").unwrap();
        let tokens =
            [TokenFile { file: file.path().into(), roles: vec![Role::Read], tenant: None }];
        let security = Security::load(WebConfig::default(), &tokens).unwrap();
        let (open, guarded) = (Settings::default(), Settings { security, ..Settings::default() });
        for address in ["127.0.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert!(require_protection(&at(address), &open).is_ok());
        }
        for address in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1"] {
            assert!(require_protection(&at(address), &open).is_err());
            assert!(require_protection(&at(address), &guarded).is_ok());
            let grpc = WebOptions { grpc_address: address.parse().ok(), ..at("127.0.0.1:1") };
            assert!(require_protection(&grpc, &open).is_err());
            let anonymous = WebOptions { allow_anonymous: true, ..at(address) };
            assert!(require_protection(&anonymous, &open).is_ok());
        }
    }
}
