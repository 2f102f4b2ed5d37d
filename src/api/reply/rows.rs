//! Replies of any size. A large one is written in pieces, on several cores, as fast as its client
//! reads: it never lies in memory whole, and a slow client holds no thread.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::body::{Body, Bytes, HttpBody};
use axum::http::HeaderValue;
use hyper::body::Frame;
use tokio::sync::oneshot;

use super::gzip::{self, Checksum};
use super::{Reply, response};
use crate::api::app::{App, Call};
use crate::api::error::ApiError;
use crate::api::lanes::Lane;
use crate::api::machine::cores;
use crate::model::Reservation;

/// Stays in the L2 cache, and takes far longer to write than to hand to another thread.
const PIECE_BYTES: usize = 512 << 10;

/// The long list in a reply.
pub trait Rows: Send + Sync + 'static {
    /// What stands between two rows.
    const SEPARATOR: &[u8] = b",";

    fn count(&self) -> usize;
    /// About how many bytes `write` appends.
    fn size(&self, row: usize) -> usize;
    /// A failure after the reply has begun cuts the connection, so that it cannot pass for whole.
    fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<(), ApiError>;
}

pub struct Document<R> {
    pub content_type: HeaderValue,
    pub head: Vec<u8>,
    pub rows: R,
    pub tail: Vec<u8>,
}

struct Piece {
    rows: Range<usize>,
    size: usize,
}

impl<R: Rows> Document<R> {
    /// The reply to a call that runs in `lane`.
    pub fn send(self, call: &Call, lane: Lane) -> Reply {
        let pieces = self.cut();
        if let [whole] = &pieces[..] {
            let body = self.write(whole)?;
            return call.reply_as(self.content_type, body);
        }
        let ahead = (2 * cores()).min(pieces.len());
        let largest = pieces.iter().map(|piece| piece.size).max().unwrap_or(0);
        let (content_type, is_gzip) = (self.content_type.clone(), call.accepts_gzip());
        let stream = Stream {
            _memory: call.engine()?.budget().reserve((ahead + 1) * largest)?,
            app: call.app.clone(),
            lane,
            document: Arc::new(self),
            unstarted: pieces.into_iter(),
            started: VecDeque::new(),
            ahead,
            checksum: is_gzip.then(Checksum::default),
        };
        Ok(response(content_type, is_gzip, Body::new(stream)))
    }

    /// At least one piece, and none without rows unless it is the only one.
    fn cut(&self) -> Vec<Piece> {
        let mut pieces = Vec::new();
        let mut last = Piece { rows: 0..0, size: self.head.len() + self.tail.len() };
        for row in 0..self.rows.count() {
            if last.size >= PIECE_BYTES && row > 0 {
                pieces.push(std::mem::replace(&mut last, Piece { rows: row..row, size: 0 }));
            }
            last.rows.end += 1;
            last.size += self.rows.size(row);
        }
        pieces.push(last);
        pieces
    }

    fn write(&self, piece: &Piece) -> Result<Vec<u8>, ApiError> {
        let mut out = Vec::with_capacity(piece.size);
        if piece.rows.start == 0 {
            out.extend_from_slice(&self.head);
        }
        for row in piece.rows.clone() {
            if row > 0 {
                out.extend_from_slice(R::SEPARATOR);
            }
            self.rows.write(row, &mut out)?;
        }
        if piece.rows.end == self.rows.count() {
            out.extend_from_slice(&self.tail);
        }
        Ok(out)
    }
}

type Written = io::Result<(Vec<u8>, Checksum)>;

struct Stream<R> {
    app: Arc<App>,
    lane: Lane,
    document: Arc<Document<R>>,
    unstarted: std::vec::IntoIter<Piece>,
    started: VecDeque<oneshot::Receiver<Result<Written, ApiError>>>,
    /// How many pieces are written ahead of the one that is being sent.
    ahead: usize,
    /// Of the pieces sent so far, if they are compressed.
    checksum: Option<Checksum>,
    _memory: Reservation,
}

impl<R: Rows> Stream<R> {
    fn write_ahead(&mut self) {
        for piece in self.unstarted.by_ref().take(self.ahead - self.started.len()) {
            let (document, is_gzip) = (self.document.clone(), self.checksum.is_some());
            self.started.push_back(self.app.lanes.follow_up(self.lane, move || {
                let text = document.write(&piece).map_err(|error| {
                    tracing::error!(error = ?error.message, "a reply was cut short");
                    io::Error::other(error.message)
                })?;
                if is_gzip {
                    gzip::piece(&text, piece.rows.start == 0)
                } else {
                    Ok((text, Checksum::default()))
                }
            }));
        }
    }
}

impl<R: Rows> HttpBody for Stream<R> {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.write_ahead();
        let Some(next) = self.started.front_mut() else { return Poll::Ready(None) };
        let written = ready!(Pin::new(next).poll(context));
        self.started.pop_front();
        self.write_ahead();
        let written = written.map_err(io::Error::other)?;
        let (mut bytes, own) = written.map_err(|error| io::Error::other(error.message))??;
        if let Some(mut checksum) = self.checksum.take() {
            checksum.append(&own);
            if self.started.is_empty() {
                checksum.finish(&mut bytes);
            } else {
                self.checksum = Some(checksum);
            }
        }
        Poll::Ready(Some(Ok(Frame::data(bytes.into()))))
    }
}
