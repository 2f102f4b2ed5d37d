//! Replies of any size. A large one is written in portions, on several cores, as fast as its client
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
use crate::api::app::Call;
use crate::api::error::ApiError;
use crate::engine::{Held, Lane, Loan, cores};
use crate::model::Reservation;

/// Stays in the L2 cache, and takes far longer to write than to hand to another thread.
pub(super) const PORTION_BYTES: usize = 512 << 10;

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

/// A reply that is written already.
impl Rows for Held<Vec<u8>> {
    const SEPARATOR: &[u8] = b"";

    fn count(&self) -> usize {
        self.len().div_ceil(PORTION_BYTES)
    }

    fn size(&self, row: usize) -> usize {
        PORTION_BYTES.min(self.len() - row * PORTION_BYTES)
    }

    fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<(), ApiError> {
        out.extend_from_slice(&self[row * PORTION_BYTES..][..self.size(row)]);
        Ok(())
    }
}

struct Portion {
    rows: Range<usize>,
    size: usize,
}

impl<R: Rows> Document<R> {
    /// The reply to a call that runs in `lane`.
    pub fn send(self, call: &Call, lane: Lane) -> Reply {
        let portions = self.cut();
        if let [whole] = &portions[..] {
            let memory = call.reserve_for_reply(whole.size)?;
            let body = self.write(whole)?;
            return call.reply_as(self.content_type, body, memory);
        }
        self.stream(portions, call, lane)
    }

    fn stream(self, portions: Vec<Portion>, call: &Call, lane: Lane) -> Reply {
        let (view, ahead) = (call.view()?, (2 * cores()).min(portions.len()));
        let sizes = portions.iter().map(|portion| portion.size);
        let (size, largest) = (sizes.clone().sum(), sizes.max().unwrap_or(0));
        let (content_type, is_gzip) = (self.content_type.clone(), call.accepts_gzip());
        let writer = Writer {
            _memory: view.budget().reserve((ahead + 1) * largest)?,
            lane,
            document: Arc::new(self),
            unstarted: portions.into_iter(),
            started: VecDeque::new(),
            ahead,
            checksum: is_gzip.then(Checksum::default),
        };
        Ok(response(content_type, is_gzip, Body::new(Stream(view.lend(writer, size)))))
    }

    /// At least one portion, and none without rows unless it is the only one.
    fn cut(&self) -> Vec<Portion> {
        let mut portions = Vec::new();
        let mut last = Portion { rows: 0..0, size: self.head.len() + self.tail.len() };
        for row in 0..self.rows.count() {
            if last.size >= PORTION_BYTES && row > 0 {
                portions.push(std::mem::replace(&mut last, Portion { rows: row..row, size: 0 }));
            }
            last.rows.end += 1;
            last.size += self.rows.size(row);
        }
        portions.push(last);
        portions
    }

    fn write(&self, portion: &Portion) -> Result<Vec<u8>, ApiError> {
        let mut out = Vec::with_capacity(portion.size);
        if portion.rows.start == 0 {
            out.extend_from_slice(&self.head);
        }
        for row in portion.rows.clone() {
            if row > 0 {
                out.extend_from_slice(R::SEPARATOR);
            }
            self.rows.write(row, &mut out)?;
        }
        if portion.rows.end == self.rows.count() {
            out.extend_from_slice(&self.tail);
        }
        Ok(out)
    }
}

type Written = io::Result<(Vec<u8>, Checksum)>;

struct Stream<R>(Loan<Writer<R>>);

struct Writer<R> {
    lane: Lane,
    document: Arc<Document<R>>,
    unstarted: std::vec::IntoIter<Portion>,
    started: VecDeque<(usize, oneshot::Receiver<Result<Written, ApiError>>)>,
    /// How many portions are written ahead of the one that is being sent.
    ahead: usize,
    /// Of the portions sent so far, if they are compressed.
    checksum: Option<Checksum>,
    _memory: Reservation,
}

impl<R: Rows> Writer<R> {
    fn write_ahead(&mut self) {
        for portion in self.unstarted.by_ref().take(self.ahead - self.started.len()) {
            let (document, is_gzip) = (self.document.clone(), self.checksum.is_some());
            self.started.push_back((
                portion.size,
                self.lane.follow_up(move || {
                    let text = document.write(&portion).map_err(|error| {
                        tracing::error!(error = ?error.message, "a reply was cut short");
                        io::Error::other(error.message)
                    })?;
                    if is_gzip {
                        gzip::portion(&text, portion.rows.start == 0)
                    } else {
                        Ok((text, Checksum::default()))
                    }
                }),
            ));
        }
    }

    /// The next portion, with the size that it was expected to have.
    fn poll_portion(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<(Bytes, usize)>>> {
        self.write_ahead();
        let Some((size, next)) = self.started.front_mut() else { return Poll::Ready(None) };
        let (size, written) = (*size, ready!(Pin::new(next).poll(context)));
        self.started.pop_front();
        self.write_ahead();
        let written = written.map_err(io::Error::other)?;
        let (mut bytes, own) = written.map_err(io::Error::other)??;
        if let Some(mut checksum) = self.checksum.take() {
            checksum.append(&own);
            if self.started.is_empty() {
                checksum.finish(&mut bytes);
            } else {
                self.checksum = Some(checksum);
            }
        }
        Poll::Ready(Some(Ok((bytes.into(), size))))
    }
}

impl<R: Rows> HttpBody for Stream<R> {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Some(portion) = self.0.with(|writer| writer.poll_portion(context)) else {
            return Poll::Ready(Some(Err(io::Error::other("the reply was read too slowly"))));
        };
        portion.map_ok(|(bytes, size)| {
            self.0.sent(size);
            Frame::data(bytes)
        })
    }
}
