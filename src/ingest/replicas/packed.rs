//! How a series is kept between its samples: in memory, and in the ledger.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::series::{Held, Sample, Sender, Series, State, Unlogged, Value};
use super::timeline::{Cadence, Replica, Run, Timeline};
use crate::codec::{Input, Malformed, Output, histograms};
use crate::ingest::clock::Uptime;
use crate::ingest::register::{Fingerprint, Register};
use crate::model::Millis;

pub enum Packed {
    Steady(Steady),
    Eventful(Box<Series>),
}

/// What nearly every series comes to: one run, one or two senders, and at most one float held for
/// the one that does not own it. This takes under half the memory of a [`Series`].
pub struct Steady {
    first: Millis,
    last: Millis,
    sure_until: Millis,
    ticket: u64,
    held: (Millis, Millis, f64),
    cadence: Cadence,
    /// The second is [`Replica::UNKNOWN`] if there is only one.
    replicas: [Replica; 2],
    heard: [Uptime; 2],
    have_ended: [bool; 2],
    second_owns: bool,
    has_ended: bool,
    holds: bool,
    is_doubted: bool,
    unlogged: Unlogged,
}

impl Steady {
    #[inline]
    fn of(series: &Series) -> Option<Self> {
        let Series { ref timeline, ticket, is_doubted, unlogged, .. } = *series;
        let [Run { first, last, replica: owner, has_ended }] = timeline.runs[..] else {
            return None;
        };
        let senders = match series.senders[..] {
            [only] => [only, Sender::default()],
            [first, second] => [first, second],
            _ => return None,
        };
        let replicas = senders.map(|sender| sender.replica);
        let second_owns = replicas.iter().position(|&replica| replica == owner)? == 1;
        let held = match series.held[..] {
            [] => None,
            [
                Held { sample: Sample { time, start, value: Value::Float(value) }, replica, state },
            ] if state == State::Waiting && replica == replicas[usize::from(!second_owns)] => {
                Some((time, start, value))
            }
            _ => return None,
        };
        Some(Self {
            first,
            last,
            sure_until: timeline.sure_until,
            ticket,
            held: held.unwrap_or_default(),
            cadence: timeline.cadence,
            replicas,
            heard: senders.map(|sender| sender.heard),
            have_ended: senders.map(|sender| sender.has_ended),
            second_owns,
            has_ended,
            holds: held.is_some(),
            is_doubted,
            unlogged,
        })
    }

    #[inline]
    fn held(&self) -> Option<Held> {
        let (time, start, value) = self.held;
        self.holds.then(|| Held {
            sample: Sample { time, start, value: Value::Float(value) },
            replica: self.replicas[usize::from(!self.second_owns)],
            state: State::Waiting,
        })
    }

    #[inline]
    fn unpack(&self) -> Series {
        let Self {
            first, last, has_ended, cadence, sure_until, ticket, is_doubted, unlogged, ..
        } = *self;
        let replica = self.replicas[usize::from(self.second_owns)];
        let sender = |at: usize| Sender {
            replica: self.replicas[at],
            heard: self.heard[at],
            has_ended: self.have_ended[at],
        };
        let count = if self.replicas[1] == Replica::UNKNOWN { 1 } else { 2 };
        let runs = SmallVec::from_buf([Run { first, last, replica, has_ended }]);
        let mut series = Series {
            timeline: Timeline { runs, cadence, sure_until },
            held: SmallVec::new(),
            senders: SmallVec::from_buf_and_len([sender(0), sender(1)], count),
            ticket,
            is_doubted,
            unlogged,
        };
        if let Some(held) = self.held() {
            series.held.push(held);
        }
        series
    }
}

impl From<Series> for Packed {
    #[inline]
    fn from(series: Series) -> Self {
        Steady::of(&series).map_or_else(|| Self::Eventful(series.into()), Self::Steady)
    }
}

impl Packed {
    pub fn get(&self) -> Cow<'_, Series> {
        match self {
            Self::Steady(steady) => Cow::Owned(steady.unpack()),
            Self::Eventful(series) => Cow::Borrowed(series),
        }
    }

    #[inline]
    pub fn update<T>(&mut self, change: impl FnOnce(&mut Series) -> T) -> T {
        let mut unpacked = None;
        let series = match self {
            Self::Steady(steady) => unpacked.insert(steady.unpack()),
            Self::Eventful(series) => &mut **series,
        };
        let outcome = change(series);
        match (Steady::of(series), unpacked) {
            (Some(steady), _) => *self = Self::Steady(steady),
            (None, Some(series)) => *self = Self::Eventful(series.into()),
            (None, None) => {}
        }
        outcome
    }

    pub fn held_count(&self) -> usize {
        match self {
            Self::Steady(steady) => steady.holds.into(),
            Self::Eventful(series) => series.held.len(),
        }
    }

    /// Writes what the ledger lacks.
    #[inline]
    pub fn log(&mut self, id: Fingerprint, out: &mut Vec<u8>) {
        if let Self::Steady(steady) = self
            && steady.unlogged == Unlogged::HeldValues
            && let Some(held) = steady.held()
        {
            steady.unlogged = Unlogged::Nothing;
            out.push(HELD);
            out.extend_from_slice(&id.0);
            return encode_held(&held, out);
        }
        self.update(|series| {
            series.unlogged = Unlogged::Nothing;
            encode(id, series, out);
        });
    }
}

/// The kinds of entries: nothing, all of a series, and the one sample that it now holds.
pub const EMPTY: u8 = 0;
const WHOLE: u8 = 1;
const HELD: u8 = 2;

const STATES: [State; 3] = [State::Waiting, State::Jumped, State::Released];
const IS_HISTOGRAM: u8 = 4;

pub fn encode(id: Fingerprint, Series { timeline, held, senders, .. }: &Series, out: &mut Vec<u8>) {
    out.push(WHOLE);
    out.extend_from_slice(&id.0);
    out.put_signed(timeline.sure_until.0);
    timeline.cadence.0.into_iter().for_each(|step| out.put_unsigned(step.into()));
    out.put_unsigned(timeline.runs.len() as u64);
    for run in &timeline.runs {
        encode_replica(run.replica, run.has_ended.into(), out);
        out.put_signed(run.first.0);
        out.put_signed(run.last.0);
    }
    out.put_unsigned(senders.len() as u64);
    senders.iter().for_each(|it| encode_replica(it.replica, it.has_ended.into(), out));
    out.put_unsigned(held.len() as u64);
    held.iter().for_each(|held| encode_held(held, out));
}

#[inline]
fn encode_replica(replica: Replica, flags: u8, out: &mut Vec<u8>) {
    out.extend_from_slice(&replica.0.to_le_bytes());
    out.push(flags);
}

#[inline]
fn encode_held(Held { sample, replica, state }: &Held, out: &mut Vec<u8>) {
    let kind = if matches!(sample.value, Value::Histogram(_)) { IS_HISTOGRAM } else { 0 };
    encode_replica(*replica, *state as u8 | kind, out);
    out.put_signed(sample.time.0);
    out.put_signed(sample.start.0);
    match &sample.value {
        Value::Float(value) => out.put_float(*value),
        Value::Histogram(value) => out.put_sized(&histograms::encode_alone(value)),
    }
}

/// Applies one entry. Every series is doubted, as the store may be ahead of the ledger or behind.
pub fn replay(
    input: &mut Input<'_>,
    register: &mut Register<Packed>,
    now: Uptime,
) -> Result<(), Malformed> {
    match input.byte()? {
        EMPTY => {}
        WHOLE => drop(register.insert(Fingerprint::decode(input)?, decode(input, now)?.into())),
        HELD => {
            let (id, held) = (Fingerprint::decode(input)?, decode_held(input)?);
            if let Some(series) = register.find_mut(id) {
                series.update(|series| series.held = SmallVec::from_iter([held]));
            }
        }
        _ => return Err(Malformed),
    }
    Ok(())
}

fn decode(input: &mut Input<'_>, now: Uptime) -> Result<Series, Malformed> {
    let mut series = Series { is_doubted: true, ..Series::default() };
    let Series { timeline, held, senders, .. } = &mut series;
    timeline.sure_until = Millis(input.signed()?);
    timeline.cadence = Cadence([input.number()?, input.number()?, input.number()?]);
    for _ in 0..input.count()? {
        let (replica, flags) = decode_replica(input)?;
        let (first, last) = (Millis(input.signed()?), Millis(input.signed()?));
        if first > last || timeline.newest().is_some_and(|before| before.last >= first) {
            return Err(Malformed);
        }
        timeline.runs.push(Run { first, last, replica, has_ended: flags != 0 });
    }
    for _ in 0..input.count()? {
        let (replica, flags) = decode_replica(input)?;
        senders.push(Sender { replica, heard: now, has_ended: flags != 0 });
    }
    for _ in 0..input.count()? {
        held.push(decode_held(input)?);
    }
    Ok(series)
}

fn decode_replica(input: &mut Input<'_>) -> Result<(Replica, u8), Malformed> {
    Ok((Replica(u32::from_le_bytes(input.array()?)), input.byte()?))
}

fn decode_held(input: &mut Input<'_>) -> Result<Held, Malformed> {
    let (replica, flags) = decode_replica(input)?;
    let state = *STATES.get(usize::from(flags & !IS_HISTOGRAM)).ok_or(Malformed)?;
    let (time, start) = (Millis(input.signed()?), Millis(input.signed()?));
    let value = match flags & IS_HISTOGRAM {
        0 => Value::Float(input.float()?),
        _ => Value::Histogram(histograms::decode_alone(input.sized()?)?.into()),
    };
    Ok(Held { sample: Sample { time, start, value }, replica, state })
}
