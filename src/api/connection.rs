//! Accepting connections, and closing those that only take up room.
//!
//! One rule covers a slow handshake, slow headers, a slow body and an unread reply: unless the
//! server is working for it, a client must keep making progress. Between requests it has longer.

use std::collections::HashMap;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use futures_util::FutureExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep};
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use super::WebOptions;
use super::app::App;

/// Moving this much counts as progress, so that trickling bytes does not.
const PROGRESS_BYTES: usize = 4096;
/// What one connection may buffer. It holds the longest URL that hyper takes, 64 KiB.
const BUFFER_BYTES: usize = 128 << 10;
/// The least that the HTTP/2 specification recommends.
const MAX_STREAMS: u32 = 100;
/// Accepting fails when descriptors run out, which takes a moment to change.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// So many connections beyond the limit may be on their way out, each with its descriptor.
const CLOSING: usize = 8;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Whether a connection is getting anywhere.
pub struct Activity {
    pub peer: SocketAddr,
    /// Its requests that the server is working on.
    served: AtomicUsize,
    /// Its requests whose replies have not begun.
    unanswered: AtomicUsize,
    has_asked: AtomicBool,
    /// Whether a reply waits for the client to read.
    is_clogged: AtomicBool,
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

    fn is_between_requests(&self) -> bool {
        self.has_asked.load(Relaxed)
            && self.unanswered.load(Relaxed) == 0
            && !self.is_clogged.load(Relaxed)
    }

    async fn times_out(&self, WebOptions { stall_timeout, idle_timeout, .. }: &WebOptions) {
        loop {
            let timeout = if self.is_between_requests() { idle_timeout } else { stall_timeout };
            let stalled = self.stalled_since().map_or(Duration::ZERO, |since| since.elapsed());
            let Some(left) = timeout.checked_sub(stalled) else { return };
            sleep(left.min(*stall_timeout)).await;
        }
    }
}

/// A request from its arrival until its reply begins.
struct Unanswered(Arc<Activity>);

impl Unanswered {
    fn new(activity: Arc<Activity>) -> Self {
        activity.progress();
        activity.unanswered.fetch_add(1, Relaxed);
        activity.has_asked.store(true, Relaxed);
        Self(activity)
    }
}

impl Drop for Unanswered {
    fn drop(&mut self) {
        self.0.unanswered.fetch_sub(1, Relaxed);
    }
}

pub struct Serving(Arc<Activity>);

impl Drop for Serving {
    fn drop(&mut self) {
        self.0.progress();
        self.0.served.fetch_sub(1, Relaxed);
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    /// HTTP/1, or HTTP/2 if TLS negotiates that.
    Http,
    /// Always HTTP/2.
    Grpc,
}

/// The open connections of all listeners.
pub struct Connections {
    limit: usize,
    by_arrival: Mutex<(u64, HashMap<u64, Arc<Activity>>)>,
    descriptors: Arc<Semaphore>,
}

impl Connections {
    pub fn new(limit: usize) -> Self {
        let descriptors = limit.saturating_add(CLOSING).min(Semaphore::MAX_PERMITS);
        let descriptors = Arc::new(Semaphore::new(descriptors));
        Self { limit, by_arrival: Mutex::default(), descriptors }
    }

    /// Closes the connection that has been stalled or idle for longest, if there is one.
    fn evict(open: &mut HashMap<u64, Arc<Activity>>) -> Option<()> {
        let stalled = open.iter().filter_map(|(id, own)| Some((own.stalled_since()?, *id)));
        let (_, victim) = stalled.min()?;
        open.remove(&victim)?.evicted.notify_one();
        Some(())
    }

    fn admit(&self, peer: SocketAddr) -> Option<(u64, Arc<Activity>)> {
        let (last_id, open) = &mut *self.by_arrival.lock();
        if open.len() >= self.limit {
            Self::evict(open)?;
        }
        let activity = Arc::new(Activity {
            peer,
            served: AtomicUsize::new(0),
            unanswered: AtomicUsize::new(0),
            has_asked: AtomicBool::new(false),
            is_clogged: AtomicBool::new(false),
            progressed: Mutex::new(Instant::now()),
            evicted: Notify::new(),
        });
        *last_id += 1;
        open.insert(*last_id, activity.clone());
        Some((*last_id, activity))
    }
}

/// Serves connections until the future is dropped. `graceful` can close those that are open then.
pub async fn accept(
    app: &Arc<App>,
    router: Router,
    (listener, protocol): (TcpListener, Protocol),
    graceful: &GracefulShutdown,
) {
    while let Ok(descriptor) = app.connections.descriptors.clone().acquire_owned().await {
        let (socket, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                Connections::evict(&mut app.connections.by_arrival.lock().1);
                sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let Some((id, activity)) = app.connections.admit(peer) else {
            app.metrics.dropped_connections.inc();
            continue;
        };
        let (app, router, closing) = (app.clone(), router.clone(), graceful.watcher());
        let socket = Watched { socket, activity: activity.clone(), moved: 0 };
        let client = Client { router, protocol, activity: activity.clone(), closing };
        tokio::spawn(async move {
            app.metrics.connections.inc();
            tokio::select! {
                biased;
                outcome = client.negotiate(&app, socket) => if let Err(error) = outcome {
                    tracing::debug!(%peer, %error, "a connection failed");
                },
                () = activity.times_out(&app.options) => {
                    app.metrics.dropped_connections.inc();
                }
                () = activity.evicted.notified() => {
                    app.metrics.dropped_connections.inc();
                }
            }
            app.connections.by_arrival.lock().1.remove(&id);
            app.metrics.connections.dec();
            drop(descriptor);
        });
    }
}

struct Client {
    router: Router,
    protocol: Protocol,
    activity: Arc<Activity>,
    closing: Watcher,
}

impl Client {
    async fn negotiate(self, app: &App, socket: Watched) -> Result<(), BoxError> {
        const HTTP2: &[u8] = b"h2";
        socket.socket.set_nodelay(true)?;
        let (tls, is_grpc) =
            (app.settings.load().security.tls_config(), self.protocol == Protocol::Grpc);
        let Some(mut tls) = tls else { return self.serve(socket, is_grpc).await };
        if is_grpc {
            Arc::make_mut(&mut tls).alpn_protocols = vec![HTTP2.into()];
        }
        let stream = Box::pin(TlsAcceptor::from(tls).accept(socket)).await?;
        let is_http2 = is_grpc || stream.get_ref().1.alpn_protocol() == Some(HTTP2);
        Box::pin(self.serve(stream, is_http2)).await
    }

    async fn serve(
        self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        is_http2: bool,
    ) -> Result<(), BoxError> {
        let Self { router, activity, closing, .. } = self;
        let service = service_fn(move |mut request: hyper::Request<Incoming>| {
            let unanswered = Unanswered::new(activity.clone());
            request.extensions_mut().insert(activity.clone());
            router.clone().oneshot(request).inspect(|_| drop(unanswered))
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

    fn count_sent(&mut self, sent: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        self.activity.is_clogged.store(sent.is_pending(), Relaxed);
        sent.map_ok(|sent| self.count(sent))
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
        let sent = Pin::new(&mut self.socket).poll_write(context, bytes);
        self.count_sent(sent)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let sent = Pin::new(&mut self.socket).poll_write_vectored(context, slices);
        self.count_sent(sent)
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
