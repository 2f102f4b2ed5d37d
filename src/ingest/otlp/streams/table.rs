//! Every stream that is remembered, and the labels that each has claimed.

use foldhash::{HashMap, HashSet};

use super::totals::{LATEST_DELTA, Seen, Totals};
use crate::codec::{Input, Malformed, Output};
use crate::ingest::clock::Uptime;
use crate::ingest::otlp::attributes::LabelMap;
use crate::ingest::otlp::source::{Trait, Traits, WHOLE, fingerprint};
use crate::ingest::register::{Fingerprint, Index, Register, Verdict};
use crate::model::Millis;

/// A stream's labels are free for another this long after its last point: PromQL's usual lookback.
const LIFE: Millis = Millis::minutes(5);
/// How far a stream may advance before that is written down.
pub const LOG_STEP: Millis = Millis::minutes(2);
/// By then every delta that a silent stream has sent is too late to be taken again.
const MEMORY: Millis = Millis::minutes(75);

pub struct Stream {
    source: Fingerprint,
    /// Of its labels, those in `added` included.
    pub claim: Fingerprint,
    /// What it adds to Prometheus's labels, because those were taken.
    pub added: Box<[Trait]>,
    /// Whether another stream took its labels while it was silent.
    pub is_displaced: bool,
    pub newest: Millis,
    /// `newest` as the ledger has it.
    pub logged: Millis,
    pub heard: Uptime,
    pub totals: Option<Box<Totals>>,
}

#[derive(Default)]
pub struct Table {
    pub streams: Register<Stream>,
    claims: HashMap<Fingerprint, Index>,
    sources: HashMap<Fingerprint, Box<[Trait]>>,
}

/// The kinds of the ledger's entries.
const EMPTY: u8 = 0;
const SOURCE: u8 = 1;
const STREAM: u8 = 2;
const TOTALS: u8 = 3;
const NO_TOTALS: u8 = 4;

impl Table {
    /// Gives a stream the plainest labels that no live stream has.
    pub fn enrol<'l>(
        &mut self,
        id: Fingerprint,
        mut labels: LabelMap<'l>,
        traits: &'l Traits<'_>,
        (time, now): (Millis, Uptime),
        log: &mut Vec<u8>,
    ) -> Index {
        // One that has lost its labels does not take them back, or two slow streams would take turns.
        let was_displaced = self.streams.find(id).is_some();
        let mut added = Vec::new();
        while let Some(holder) = self.holder(fingerprint(&labels))
            && (was_displaced || time <= holder.newest + LIFE)
            && !added.contains(&WHOLE)
        {
            let theirs = self.sources.get(&holder.source).map_or(&[][..], |traits| traits);
            let is_free = |name: &str| labels.get(name).is_none_or(|value| value.is_empty());
            let telling = traits
                .labels
                .iter()
                .filter(|(own, name, _)| *own != WHOLE && !theirs.contains(own) && is_free(name));
            let telling = Vec::from_iter(telling.map(|(own, ..)| *own));
            added.extend(if telling.is_empty() { vec![WHOLE] } else { telling });
            traits.label(&added, &mut labels);
        }
        self.sources.entry(traits.id).or_insert_with(|| {
            let hashes = Box::from_iter(traits.labels.iter().map(|(own, ..)| *own));
            encode_source(traits.id, &hashes, log);
            hashes
        });
        let stream = Stream {
            source: traits.id,
            claim: fingerprint(&labels),
            added: added.into(),
            is_displaced: false,
            newest: time,
            logged: time,
            heard: now,
            totals: None,
        };
        stream.encode(id, log);
        self.put(id, stream)
    }

    fn holder(&self, claim: Fingerprint) -> Option<&Stream> {
        self.streams.get(*self.claims.get(&claim)?).map(|(_, stream)| stream)
    }

    /// Adds or replaces a stream, which keeps its totals, and displaces whoever had its labels.
    fn put(&mut self, id: Fingerprint, mut stream: Stream) -> Index {
        stream.totals = self.streams.find_mut(id).and_then(|before| before.totals.take());
        let claim = (!stream.is_displaced).then_some(stream.claim);
        let index = self.streams.insert(id, stream);
        let before = claim.and_then(|claim| self.claims.insert(claim, index));
        if let Some((_, before)) =
            before.filter(|&it| it != index).and_then(|it| self.streams.get_mut(it))
        {
            before.is_displaced = true;
        }
        index
    }

    pub fn withdraw(&mut self, id: Fingerprint) {
        if let Some(stream) = self.streams.withdraw(id).filter(|stream| !stream.is_displaced) {
            self.claims.remove(&stream.claim);
        }
    }

    /// Forgets the streams that have long been silent.
    pub fn sweep(&mut self, now: Uptime) {
        let mut sources = HashSet::default();
        self.streams.sweep(|stream| {
            if now.since(stream.heard) > MEMORY {
                return Verdict::Remove;
            }
            sources.insert(stream.source);
            Verdict::Keep
        });
        self.claims.retain(|_, index| self.streams.get(*index).is_some());
        self.sources.retain(|id, _| sources.contains(id));
    }

    /// Entries that say all of it.
    pub fn statement(&self) -> Vec<u8> {
        let mut out = vec![EMPTY];
        self.sources.iter().for_each(|(id, traits)| encode_source(*id, traits, &mut out));
        for (_, id, stream) in self.streams.iter() {
            stream.encode(id, &mut out);
            if stream.totals.is_some() {
                stream.encode_totals(id, None, &mut out);
            }
        }
        out
    }

    pub fn replay(&mut self, input: &mut Input<'_>, now: Uptime) -> Result<(), Malformed> {
        let kind = input.byte()?;
        if kind == EMPTY {
            return Ok(());
        }
        let id = Fingerprint::decode(input)?;
        match kind {
            SOURCE => drop(self.sources.insert(id, decode_traits(input)?)),
            STREAM => drop(self.put(id, Stream::decode(input, now)?)),
            TOTALS => {
                let mut stream = self.streams.find_mut(id);
                let mut totals =
                    stream.as_mut().and_then(|it| it.totals.take()).unwrap_or_default();
                totals.replay(input, Millis::now() - LATEST_DELTA)?;
                if let Some(stream) = stream {
                    stream.totals = Some(totals);
                }
            }
            NO_TOTALS => self.streams.find_mut(id).into_iter().for_each(|it| it.totals = None),
            _ => return Err(Malformed),
        }
        Ok(())
    }
}

impl Stream {
    pub fn encode(&self, id: Fingerprint, out: &mut Vec<u8>) {
        out.push(STREAM);
        [id, self.source, self.claim].iter().for_each(|id| out.extend_from_slice(&id.0));
        encode_traits(&self.added, out);
        out.push(self.is_displaced.into());
        out.put_signed(self.logged.0);
    }

    fn decode(input: &mut Input<'_>, heard: Uptime) -> Result<Self, Malformed> {
        let (source, claim) = (Fingerprint::decode(input)?, Fingerprint::decode(input)?);
        let (added, is_displaced) = (decode_traits(input)?, input.byte()? != 0);
        let logged = Millis(input.signed()?);
        let newest = logged + LOG_STEP;
        Ok(Self { source, claim, added, is_displaced, newest, logged, heard, totals: None })
    }

    /// Of the points that are counted, writes the one that is `new`, or else all.
    pub fn encode_totals(&self, id: Fingerprint, new: Option<Seen>, out: &mut Vec<u8>) {
        out.push(if self.totals.is_some() { TOTALS } else { NO_TOTALS });
        out.extend_from_slice(&id.0);
        self.totals.iter().for_each(|totals| totals.encode(new, out));
    }
}

fn encode_source(id: Fingerprint, traits: &[Trait], out: &mut Vec<u8>) {
    out.push(SOURCE);
    out.extend_from_slice(&id.0);
    encode_traits(traits, out);
}

fn encode_traits(traits: &[Trait], out: &mut Vec<u8>) {
    out.put_unsigned(traits.len() as u64);
    traits.iter().for_each(|hash| out.extend(hash.to_le_bytes()));
}

fn decode_traits(input: &mut Input<'_>) -> Result<Box<[Trait]>, Malformed> {
    (0..input.count()?).map(|_| input.array().map(Trait::from_le_bytes)).collect()
}
