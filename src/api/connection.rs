//! Accepting connections, and closing those that only take up room.
//!
//! One rule covers a slow handshake, slow headers, a slow body, an unread reply and plain
//! idleness: unless the server is working for it, a client must keep making progress.

use std::collections::HashMap;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use super::app::App;

/// Moving this much counts as progress, so that trickling bytes does not.
const PROGRESS_BYTES: usize = 4096;
/// What one connection may buffer. It holds the longest URL that hyper takes, 64 KiB.
const BUFFER_BYTES: usize = 128 << 10;
/// The least that the HTTP/2 specification recommends.
const MAX_STREAMS: u32 = 100;
/// Accepting fails when descriptors run out, which takes a moment to change.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Whether a connection is getting anywhere.
pub struct Activity {
    pub peer: SocketAddr,
    /// Its requests that the server is working on.
    served: AtomicUsize,
    progressed: Mutex<Instant>,
    evicted: Notify,
}

impl Activity {
    /// Until the guard is dropped, it is the client that waits for the server.
    pub fn serve(self: &Arc<Self>) -> Serving {
        self.served.fetch_add(1, Relaxed);
        Serving(self.clone())
    }

    fn progress(&self) {
        *self.progressed.lock() = Instant::now();
    }

    fn stalled_since(&self) -> Option<Instant> {
        (self.served.load(Relaxed) == 0).then(|| *self.progressed.lock())
    }

    async fn stalls_for(&self, timeout: Duration) {
        let stalled = || self.stalled_since().map_or(Duration::ZERO, |since| since.elapsed());
        while let Some(left) = timeout.checked_sub(stalled()) {
            sleep(left).await;
        }
    }
}

pub struct Serving(Arc<Activity>);

impl Drop for Serving {
    fn drop(&mut self) {
        self.0.progress();
        self.0.served.fetch_sub(1, Relaxed);
    }
}

/// The open connections, by the order of their arrival.
#[derive(Default)]
struct Open(Mutex<HashMap<u64, Arc<Activity>>>);

impl Open {
    /// At the limit, the connection that has been stalled for longest makes room.
    fn admit(&self, id: u64, peer: SocketAddr, limit: usize) -> Option<Arc<Activity>> {
        let mut open = self.0.lock();
        if open.len() >= limit {
            let stalled = open.iter().filter_map(|(id, own)| Some((own.stalled_since()?, *id)));
            let (_, victim) = stalled.min()?;
            open.remove(&victim)?.evicted.notify_one();
        }
        let activity = Arc::new(Activity {
            peer,
            served: AtomicUsize::new(0),
            progressed: Mutex::new(Instant::now()),
            evicted: Notify::new(),
        });
        open.insert(id, activity.clone());
        Some(activity)
    }
}

/// Serves connections until the future is dropped. `graceful` can close those that are open then.
pub async fn accept(
    app: Arc<App>,
    router: Router,
    listener: TcpListener,
    graceful: &GracefulShutdown,
) {
    let open = Arc::new(Open::default());
    for id in 0.. {
        let (socket, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let Some(activity) = open.admit(id, peer, app.options.max_connections) else {
            app.metrics.dropped_connections.inc();
            continue;
        };
        let (app, open) = (app.clone(), open.clone());
        let socket = Watched { socket, activity: activity.clone(), moved: 0 };
        let client = Client { router: router.clone(), activity, closing: graceful.watcher() };
        tokio::spawn(async move {
            app.metrics.connections.inc();
            let activity = client.activity.clone();
            tokio::select! {
                biased;
                outcome = client.negotiate(&app, socket) => if let Err(error) = outcome {
                    tracing::debug!(%peer, %error, "a connection failed");
                },
                () = activity.stalls_for(app.options.stall_timeout) => {
                    app.metrics.dropped_connections.inc();
                }
                () = activity.evicted.notified() => {
                    app.metrics.dropped_connections.inc();
                }
            }
            open.0.lock().remove(&id);
            app.metrics.connections.dec();
        });
    }
}

struct Client {
    router: Router,
    activity: Arc<Activity>,
    closing: Watcher,
}

impl Client {
    async fn negotiate(self, app: &App, socket: Watched) -> Result<(), BoxError> {
        socket.socket.set_nodelay(true)?;
        let tls = app.settings.load().security.tls_config();
        let Some(tls) = tls else { return self.serve(socket, false).await };
        let stream = Box::pin(TlsAcceptor::from(tls).accept(socket)).await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Box::pin(self.serve(stream, is_http2)).await
    }

    async fn serve(
        self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        is_http2: bool,
    ) -> Result<(), BoxError> {
        let Self { router, activity, closing } = self;
        let service = service_fn(move |mut request: hyper::Request<Incoming>| {
            request.extensions_mut().insert(activity.clone());
            router.clone().oneshot(request)
        });
        let mut builder = Builder::new(TokioExecutor::new());
        builder.http1().max_buf_size(BUFFER_BYTES).header_read_timeout(None);
        builder.http2().max_concurrent_streams(MAX_STREAMS);
        builder.http2().max_header_list_size(BUFFER_BYTES as u32);
        let builder = if is_http2 { builder.http2_only() } else { builder.http1_only() };
        closing.watch(builder.serve_connection(TokioIo::new(stream), service)).await
    }
}

/// A socket that reports its progress.
struct Watched {
    socket: TcpStream,
    activity: Arc<Activity>,
    moved: usize,
}

impl Watched {
    fn count(&mut self, bytes: usize) -> usize {
        self.moved += bytes;
        if self.moved >= PROGRESS_BYTES {
            self.moved = 0;
            self.activity.progress();
        }
        bytes
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.socket).poll_read(context, buffer))?;
        self.count(buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes).map_ok(|sent| self.count(sent))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let sent = Pin::new(&mut self.socket).poll_write_vectored(context, slices);
        sent.map_ok(|sent| self.count(sent))
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
