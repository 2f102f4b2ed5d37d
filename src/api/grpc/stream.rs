//! Replies: one message, or a stream that is written as fast as its client reads.

use std::ops::Range;

use axum::http::HeaderValue;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};

use super::frame::{Compression, compression};
use crate::api::app::Call;
use crate::api::error::ApiError;
use crate::api::reply::{Document, Reply, Rows};
use crate::engine::{Held, Lane};

pub const GRPC: HeaderValue = HeaderValue::from_static("application/grpc");
/// A batch ends here, whatever its client allows. Most clients refuse a message of 4 MiB.
const BATCH_BYTES: usize = 256 << 10;
/// Where Thanos's replies have a batch, and where that has its items.
const BATCH_FIELD: u32 = 4;
const ITEM_FIELD: u32 = 1;

/// One small message.
pub fn single(call: &Call, message: &[u8]) -> Reply {
    let mut body = Vec::new();
    compression(call).frame(message, &mut body)?;
    call.reply_as(GRPC, body, None)
}

/// One message that holds a list of texts, however long, in its first field.
pub fn texts<'a>(call: &Call, texts: impl Iterator<Item = &'a str> + Clone) -> Reply {
    let bytes = texts.clone().map(field_bytes).sum();
    let mut memory = call.view()?.budget().reserve(2 * bytes)?;
    let (mut message, mut value) = (Vec::with_capacity(bytes), Vec::new());
    texts.for_each(|text| push_field(1, text.as_bytes(), &mut message));
    compression(call).frame(&message, &mut value)?;
    memory.shrink_to(value.len());
    let (rows, head, tail) = (Held { value, memory }, Vec::new(), Vec::new());
    Document { content_type: GRPC, head, rows, tail }.send(call, Lane::Lookup)
}

/// A stream of messages, most of which hold the items of a list.
pub struct Stream<R> {
    /// Each row is the encoding of one item. A row that writes nothing is left out.
    items: R,
    /// The field in which a message holds one item.
    field: u32,
    batch_size: usize,
    compression: Compression,
    before: Vec<u8>,
    after: Vec<u8>,
}

impl<R: Rows> Stream<R> {
    pub fn new(call: &Call, items: R, field: u32) -> Self {
        let (before, after) = Default::default();
        Self { items, field, batch_size: 1, compression: compression(call), before, after }
    }

    /// With up to this many items in a message. Older clients ask for 0, and know no batches.
    pub fn in_batches(self, size: i64) -> Self {
        Self { batch_size: size.try_into().unwrap_or(0).max(1), ..self }
    }

    pub fn put_before(&mut self, message: &impl Message) -> Result<(), ApiError> {
        self.compression.frame(&message.encode_to_vec(), &mut self.before)
    }

    pub fn put_after(&mut self, message: &impl Message) -> Result<(), ApiError> {
        self.compression.frame(&message.encode_to_vec(), &mut self.after)
    }

    /// The reply to a call that runs in `lane`.
    pub fn send(mut self, call: &Call, lane: Lane) -> Reply {
        let mut batches = Vec::<Batch>::new();
        for item in 0..self.items.count() {
            let bytes = self.items.size(item);
            match batches.last_mut() {
                Some(last) if last.items.len() < self.batch_size && last.bytes < BATCH_BYTES => {
                    (last.items.end, last.bytes) = (item + 1, last.bytes + bytes);
                }
                _ => batches.push(Batch { items: item..item + 1, bytes }),
            }
        }
        let (head, tail) = (std::mem::take(&mut self.before), std::mem::take(&mut self.after));
        let rows = Messages { stream: self, batches };
        Document { content_type: GRPC, head, rows, tail }.send(call, lane)
    }
}

struct Batch {
    items: Range<usize>,
    bytes: usize,
}

struct Messages<R> {
    stream: Stream<R>,
    batches: Vec<Batch>,
}

impl<R: Rows> Rows for Messages<R> {
    const SEPARATOR: &[u8] = b"";

    fn count(&self) -> usize {
        self.batches.len()
    }

    fn size(&self, row: usize) -> usize {
        self.batches[row].bytes
    }

    fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<(), ApiError> {
        let Stream { items, field, batch_size, compression, .. } = &self.stream;
        let field = if *batch_size > 1 { ITEM_FIELD } else { *field };
        let (mut message, mut item) = (Vec::with_capacity(self.size(row)), Vec::new());
        for position in self.batches[row].items.clone() {
            item.clear();
            items.write(position, &mut item)?;
            if !item.is_empty() {
                push_field(field, &item, &mut message);
            }
        }
        if message.is_empty() {
            return Ok(());
        } else if *batch_size > 1 {
            item.clear();
            push_field(BATCH_FIELD, &message, &mut item);
            message = item;
        }
        compression.frame(&message, out)
    }
}

/// A list as the items of a [`Stream`], each of which becomes a message when its turn comes.
pub struct Listed<T, F> {
    pub list: Held<Vec<T>>,
    pub to_message: F,
}

impl<T, M, F> Rows for Listed<T, F>
where
    T: Send + Sync + 'static,
    M: Message,
    F: Fn(&T) -> M + Send + Sync + 'static,
{
    fn count(&self) -> usize {
        self.list.len()
    }

    fn size(&self, _: usize) -> usize {
        self.list.memory.bytes() / self.count()
    }

    fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<(), ApiError> {
        (self.to_message)(&self.list[row]).encode(out).map_err(ApiError::internal)
    }
}

/// Appends labels as field 1 of a series, with no copy of each into a message of its own.
pub fn push_labels<'a>(labels: impl Iterator<Item = (&'a str, &'a str)>, out: &mut Vec<u8>) {
    for (name, value) in labels {
        open_field(1, field_bytes(name) + field_bytes(value), out);
        push_field(1, name.as_bytes(), out);
        push_field(2, value.as_bytes(), out);
    }
}

/// What a text takes as one of the first fifteen fields.
fn field_bytes(text: &str) -> usize {
    1 + encoded_len_varint(text.len() as u64) + text.len()
}

fn push_field(field: u32, bytes: &[u8], out: &mut Vec<u8>) {
    open_field(field, bytes.len(), out);
    out.extend_from_slice(bytes);
}

fn open_field(field: u32, length: usize, out: &mut Vec<u8>) {
    encode_key(field, WireType::LengthDelimited, out);
    encode_varint(length as u64, out);
}
