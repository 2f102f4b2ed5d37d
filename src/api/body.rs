//! Reading request bodies within a bound on all of them together.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::error::{ApiError, ErrorKind};
use crate::engine::WRITE_PATIENCE;

/// How much of a declared length is allocated before the bytes arrive.
const TRUSTED_LENGTH: u64 = 256 << 10;
/// How long the rest of a refused body is read, so that its sender gets to read the refusal.
const DISCARD_TIME: Duration = Duration::from_secs(5);

/// The bytes that a kind of request may have in flight.
pub struct Room {
    free: Arc<Semaphore>,
    size: usize,
}

/// A whole body, which takes up room until it is dropped.
#[derive(Default)]
pub struct Received {
    pub bytes: Vec<u8>,
    room: Option<OwnedSemaphorePermit>,
}

impl Room {
    pub fn new(size: usize) -> Self {
        let size = size.min(Semaphore::MAX_PERMITS);
        Self { free: Arc::new(Semaphore::new(size)), size }
    }

    pub fn used(&self) -> usize {
        self.size - self.free.available_permits()
    }

    /// Room is taken as bytes arrive, not as they are declared, so a stalled client holds little.
    pub async fn receive(&self, body: &mut Body, limit: usize) -> Result<Received, ApiError> {
        let limit = limit.min(self.size);
        let too_large = || {
            ErrorKind::TooLarge
                .because(format_args!("the body is larger than the limit of {limit} bytes"))
        };
        let declared = body.size_hint().lower();
        if declared > limit as u64 {
            return Err(too_large());
        }
        let bytes = Vec::with_capacity(declared.min(TRUSTED_LENGTH) as usize);
        let mut received = Received { bytes, room: None };
        while let Some(frame) = body.frame().await {
            // A sender must retry what did not arrive whole, so this is no 400.
            let frame = frame.map_err(|cause| {
                ErrorKind::Unavailable.because(format_args!("cannot read the body: {cause}"))
            })?;
            let Some(data) = frame.data_ref() else { continue };
            if received.bytes.len() + data.len() > limit {
                return Err(too_large());
            }
            let more = self.take(data.len()).await?;
            match &mut received.room {
                Some(room) => room.merge(more),
                None => received.room = Some(more),
            }
            received.bytes.extend_from_slice(data);
        }
        Ok(received)
    }

    async fn take(&self, bytes: usize) -> Result<OwnedSemaphorePermit, ApiError> {
        let wanted = self.free.clone().acquire_many_owned(bytes.try_into().unwrap_or(u32::MAX));
        let taken = timeout(WRITE_PATIENCE, wanted).await.ok().and_then(Result::ok);
        taken.ok_or_else(|| ErrorKind::Unavailable.because("too many bytes are in flight"))
    }
}

/// Reads what is left of a body in the background. Closing a socket with unread bytes resets it,
/// and a client that is still sending would see that instead of the reply.
pub fn discard(mut body: Body) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(DISCARD_TIME, async move {
            while let Some(Ok(_)) = body.frame().await {}
        }));
    }
}
