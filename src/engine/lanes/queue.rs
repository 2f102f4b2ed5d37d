//! A number of places, which parties get in turns.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::oneshot;

/// The tenant that a request is for. All others together are one party.
pub type Party = Option<Arc<str>>;

/// A free place goes to the party that holds the fewest, and within a party to the first to ask.
#[derive(Clone)]
pub struct Queue(Arc<Mutex<State>>);

/// How much of a queue a job takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seat {
    One,
    All,
    /// A place beyond the width, for a party that would otherwise have none while others' jobs,
    /// which may take minutes, fill the queue.
    Spare,
}

#[derive(Default)]
struct State {
    width: usize,
    spares: usize,
    /// Numbers tickets and turns.
    clock: u64,
    /// Of the parties that hold or want a place.
    lines: Vec<Line>,
    running: Gauge,
    waiting: Gauge,
}

struct Line {
    party: Party,
    seated: Vec<(u64, Seat)>,
    waiting: VecDeque<(u64, Seat, oneshot::Sender<()>)>,
    last_turn: u64,
    since: Instant,
}

/// A place in a queue, or the wait for one. Dropping it gives either up.
pub struct Ticket {
    queue: Queue,
    party: Party,
    id: u64,
    called: oneshot::Receiver<()>,
}

impl Queue {
    pub fn new(width: usize, spares: usize, [running, waiting]: [Gauge; 2]) -> Self {
        Self(Arc::new(Mutex::new(State { width, spares, running, waiting, ..State::default() })))
    }

    pub fn set_width(&self, width: usize) {
        let mut state = self.0.lock();
        state.width = width;
        state.call_next();
    }

    pub fn join(&self, party: &Party, seat: Seat) -> Ticket {
        let (call, called) = oneshot::channel();
        let mut state = self.0.lock();
        state.clock += 1;
        let id = state.clock;
        let at = state.position(party).unwrap_or_else(|| {
            let (seated, waiting, since) = (Vec::new(), VecDeque::new(), Instant::now());
            state.lines.push(Line { party: party.clone(), seated, waiting, last_turn: id, since });
            state.lines.len() - 1
        });
        state.lines[at].waiting.push_back((id, seat, call));
        state.call_next();
        Ticket { queue: self.clone(), party: party.clone(), id, called }
    }

    pub fn running(&self) -> usize {
        self.0.lock().running.get() as usize
    }

    pub fn waiting(&self) -> usize {
        self.0.lock().waiting.get() as usize
    }

    /// Whether a job waits, or several parties share the queue and so the cores.
    pub fn is_contended(&self) -> bool {
        let state = self.0.lock();
        state.waiting.get() > 0 || state.lines.len() > 1
    }

    pub fn waiting_of(&self, party: &Party) -> usize {
        let state = self.0.lock();
        state.position(party).map_or(0, |at| state.lines[at].waiting.len())
    }

    /// For how long the party has been in the queue without a pause.
    pub fn busy_for(&self, party: &Party) -> Duration {
        let state = self.0.lock();
        state.position(party).map_or(Duration::ZERO, |at| state.lines[at].since.elapsed())
    }

    /// Changes whenever a job comes or starts.
    pub fn clock(&self) -> u64 {
        self.0.lock().clock
    }
}

impl State {
    fn position(&self, party: &Party) -> Option<usize> {
        self.lines.iter().position(|line| line.party == *party)
    }

    fn count(&self, seat: Seat) -> usize {
        self.lines.iter().flat_map(|line| &line.seated).filter(|(_, own)| *own == seat).count()
    }

    /// The line whose first job can start now, and where.
    fn next(&self) -> Option<(usize, Seat)> {
        let heads = self.lines.iter().enumerate().filter_map(|(at, line)| {
            Some(((line.seated.len(), line.last_turn), at, line.waiting.front()?.1))
        });
        let (_, at, seat) = heads.clone().min_by_key(|(turn, ..)| *turn)?;
        let most_others = if seat == Seat::All { 0 } else { self.width.saturating_sub(1) };
        if self.count(Seat::All) == 0 && self.count(Seat::One) <= most_others {
            return Some((at, seat));
        }
        let unseated = heads.filter(|&((seated, _), _, seat)| seated == 0 && seat == Seat::One);
        let (_, at, _) = unseated.min_by_key(|(turn, ..)| *turn)?;
        (self.count(Seat::Spare) < self.spares).then_some((at, Seat::Spare))
    }

    fn call_next(&mut self) {
        while let Some((at, seat)) = self.next() {
            self.clock += 1;
            let line = &mut self.lines[at];
            let Some((id, _, call)) = line.waiting.pop_front() else { break };
            line.seated.push((id, seat));
            line.last_turn = self.clock;
            call.send(()).ok();
        }
        self.running.set(self.lines.iter().map(|line| line.seated.len() as i64).sum());
        self.waiting.set(self.lines.iter().map(|line| line.waiting.len() as i64).sum());
    }
}

impl Ticket {
    pub fn is_called(&self) -> bool {
        !self.called.is_empty()
    }

    pub async fn wait(mut self) -> Self {
        (&mut self.called).await.ok();
        self
    }

    /// For a thread outside any runtime.
    pub fn wait_blocking(mut self) -> Self {
        std::mem::replace(&mut self.called, oneshot::channel().1).blocking_recv().ok();
        self
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.queue.0.lock();
        let Some(at) = state.position(&self.party) else { return };
        let line = &mut state.lines[at];
        line.seated.retain(|(id, _)| *id != self.id);
        if let Ok(place) = line.waiting.binary_search_by_key(&self.id, |(id, ..)| *id) {
            line.waiting.remove(place);
        }
        if line.seated.is_empty() && line.waiting.is_empty() {
            state.lines.swap_remove(at);
        }
        state.call_next();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn called(tickets: &[Ticket]) -> Vec<bool> {
        tickets.iter().map(Ticket::is_called).collect()
    }

    #[test]
    fn a_free_place_goes_to_the_party_that_holds_the_fewest() {
        let queue = Queue::new(2, 0, Default::default());
        let mut flood = Vec::from([(); 4].map(|()| queue.join(&Some("a".into()), Seat::One)));
        let late = queue.join(&Some("b".into()), Seat::One);
        assert_eq!((called(&flood), late.is_called()), (vec![true, true, false, false], false));
        flood.remove(0);
        assert_eq!((called(&flood), late.is_called()), (vec![true, false, false], true));
        drop(late);
        assert_eq!(called(&flood), [true, true, false]);
    }

    #[test]
    fn a_party_with_no_place_gets_a_spare_one() {
        let queue = Queue::new(1, 1, Default::default());
        let tickets =
            ["a", "a", "b", "b", "c"].map(|name| queue.join(&Some(name.into()), Seat::One));
        assert_eq!(called(&tickets), [true, false, true, false, false]);
    }

    #[test]
    fn a_job_that_takes_all_places_is_not_overtaken() {
        let queue = Queue::new(2, 2, Default::default());
        let mut tickets =
            Vec::from([Seat::One, Seat::All, Seat::One].map(|s| queue.join(&None, s)));
        assert_eq!(called(&tickets), [true, false, false]);
        tickets.remove(0);
        assert_eq!(called(&tickets), [true, false]);
        tickets.remove(0);
        assert_eq!((called(&tickets), queue.running(), queue.waiting()), (vec![true], 1, 0));
    }
}
