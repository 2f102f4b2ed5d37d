//! When and where a caller's work runs: choosing its lane, and trying again if memory was short.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};

use super::lanes::{Seat, Ticket};
use super::ledger::Entry;
use super::view::Seen;
use super::{Answer, ApiError, Client, Course, Engine, ErrorKind, Lane, Query, View, contain};
use crate::model::{Cancel, Interrupted, MemorySetting};

/// A plan that costs less, in nanoseconds, is run at once by the thread that made it: waking
/// another and being woken again would be a good part of its time.
const TINY_COST: f64 = 12e6;
/// That thread cannot see its client leave, so a query that proves this slow starts again in a lane.
const TINY_TIME: Duration = Duration::from_millis(200);
/// Likewise, if it was expected to be so quick that the runtime was not told of it.
const QUICK_TIME: Duration = Duration::from_millis(10);
/// A plan that costs less does not queue with the heavy ones.
const CHEAP_COST: f64 = 20e6;
/// A query that proves this slow while others wait for its place starts again as a heavy one.
const CHEAP_TIME: Duration = Duration::from_secs(1);

/// Quick work goes on beside a job that runs alone, and may hold the memory that it lacks.
const TRIES_ALONE: usize = 3;
/// Slow readers may keep one part in so many of the memory while a job tries to do without it.
const READERS_PART: usize = 4;
/// Once there are rules, clients leave them one part in so many of the memory.
const RULES_PART: usize = 4;

type Outcome<T> = Result<T, ApiError>;

impl View {
    /// Runs `job` in its turn, all within `patience`, and again if others held the memory that it
    /// needs. Dropping the future cancels it.
    pub async fn run<T: Send + 'static>(
        &self,
        lane: Lane,
        patience: Duration,
        job: impl Fn(&Cancel) -> Outcome<T> + Send + Sync + 'static,
    ) -> Outcome<T> {
        let (job, clock) = (Arc::new(job), Countdown::start(patience));
        let _place = if lane.is_for_queries() { self.enter_tenant(patience).await? } else { None };
        let attempt = |lane| {
            let (job, engine) = (job.clone(), self.engine.clone());
            self.engine.lanes.run(lane, &self.seen.tenant, clock.left(), move |cancel| {
                let reads = lane.reads_blocks().then(|| engine.store().watch_reads());
                let outcome = job(cancel);
                reads.map_or(Ok(()), |reads| reads.check())?;
                outcome
            })
        };
        self.with_enough_memory(attempt(lane).await, lane, clock, attempt).await
    }

    /// Answers a query, in the lane that its plan calls for. `finish` makes the reply, on the same
    /// thread and with the same retries. Dropping the future cancels it.
    pub async fn query<T: Send + 'static>(
        &self,
        query: Query,
        patience: Duration,
        finish: impl Fn(Answer) -> Outcome<T> + Send + Sync + 'static,
    ) -> Outcome<T> {
        let entry = self.engine.ledger.open(self.seen.clone(), self.own(query), Cancel::default());
        let (view, clock) = (self.clone(), Countdown::start(patience));
        let job = Job { view, entry: entry.clone(), clock, planning: Duration::ZERO, finish };
        entry.close(tokio::select! {
            biased;
            () = entry.cancelled.notified() => Err(Interrupted::Cancelled.into()),
            outcome = job.answer() => outcome,
        })
    }

    /// Takes one of the places that the caller's tenant has for queries, if it is configured.
    async fn enter_tenant(&self, patience: Duration) -> Outcome<Option<Ticket>> {
        let Some(account) = &self.seen.account else { return Ok(None) };
        self.engine.lanes.enter_queue(&account.queue, Lane::Cheap, &None, patience).await.map(Some)
    }

    /// Whether a job fits should not depend on what happens to run beside it.
    async fn with_enough_memory<T, F: Future<Output = Outcome<T>>>(
        &self,
        mut outcome: Outcome<T>,
        lane: Lane,
        clock: Countdown,
        attempt: impl Fn(Lane) -> F,
    ) -> Outcome<T> {
        let lanes = &self.engine.lanes;
        if self.reclaim(shortage(&outcome), self.budget().limit() / READERS_PART, clock).await {
            outcome = attempt(lane).await;
        }
        let mut tries = 0;
        while tries < TRIES_ALONE && shortage(&outcome).is_some() {
            let had_company;
            (outcome, had_company) = lanes.watch_quick_work(attempt(Lane::Alone)).await;
            if self.reclaim(shortage(&outcome), 0, clock).await {
                // Each time, other replies have gone out, so this ends with the queue or the clock.
                continue;
            } else if !had_company {
                break;
            } else if shortage(&outcome).is_some() {
                lanes.await_lull(CHEAP_TIME.min(clock.left())).await;
            }
            tries += 1;
        }
        outcome
    }

    /// Gets back the memory of replies beyond `tolerated` bytes. Says whether there was any.
    async fn reclaim(&self, of: Option<MemorySetting>, tolerated: usize, clock: Countdown) -> bool {
        let party = match of {
            None => return false,
            Some(MemorySetting::Server) => None,
            Some(MemorySetting::Tenant) => Some(&self.seen.tenant),
        };
        !clock.left().is_zero()
            && timeout(clock.left(), self.engine.loans.reclaim(party, tolerated)).await == Ok(true)
    }
}

/// The limit that a job ran into, if it might have fitted alone.
fn shortage<T>(outcome: &Outcome<T>) -> Option<MemorySetting> {
    match outcome.as_ref().err()?.kind {
        ErrorKind::OverBudget => Some(MemorySetting::Server),
        ErrorKind::OverShare => Some(MemorySetting::Tenant),
        _ => None,
    }
}

#[derive(Clone, Copy)]
struct Countdown {
    started: Instant,
    length: Duration,
}

impl Countdown {
    fn start(length: Duration) -> Self {
        Self { started: Instant::now(), length }
    }

    fn left(self) -> Duration {
        self.length.saturating_sub(self.started.elapsed())
    }
}

/// A client's query on its way to a reply.
struct Job<F> {
    view: View,
    entry: Arc<Entry>,
    clock: Countdown,
    planning: Duration,
    finish: F,
}

impl<T: Send + 'static, F: Fn(Answer) -> Outcome<T> + Send + Sync + 'static> Job<F> {
    async fn answer(mut self) -> Outcome<T> {
        let (view, clock) = (self.view.clone(), self.clock);
        let _tenant_place = view.enter_tenant(clock.left()).await?;
        let place = view.engine.lanes.enter(Lane::Cheap, &view.seen.tenant, clock.left()).await?;
        let Engine { quick, shipper, querier, .. } = &*view.engine;
        let (started, fingerprint) = (Instant::now(), quick.fingerprint(&self.entry.query));
        querier.bursts.note_query(started);
        // With a bucket, any read may wait for the network.
        let is_quick = shipper.is_none() && quick.contains(fingerprint);
        let mut begin = |patience| {
            contain(|| {
                let cost = view.engine.plan_entry(&self.entry)?;
                self.planning = started.elapsed();
                Ok((cost, self.run_if_tiny(cost, patience)))
            })
        };
        let begun = if is_quick { begin(QUICK_TIME) } else { block_in_place(|| begin(TINY_TIME)) };
        let is_done = matches!(begun, Ok((_, Some(Ok(_)))));
        quick.note(fingerprint, if is_done { started.elapsed() } else { Duration::MAX });
        let (cost, early) = begun?;
        drop(place);
        let job = Arc::new(self);
        let lane = if cost < CHEAP_COST { Lane::Cheap } else { Lane::Heavy };
        let outcome = match early {
            Some(outcome) => outcome,
            None => job.queue(lane).await,
        };
        view.with_enough_memory(outcome, lane, clock, |lane| job.queue(lane)).await
    }

    fn run_if_tiny(&self, cost: f64, patience: Duration) -> Option<Outcome<T>> {
        if cost >= TINY_COST || self.clock.left() <= TINY_TIME {
            return None;
        }
        let outcome = self.run(Lane::Cheap, &self.entry.cancel.within(patience));
        let timed_out = outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Timeout);
        (!timed_out).then_some(outcome)
    }

    async fn queue(self: &Arc<Self>, lane: Lane) -> Outcome<T> {
        if lane != Lane::Cheap {
            return self.run_in(lane).await;
        }
        let holds_up_others = async {
            loop {
                sleep(CHEAP_TIME).await;
                if self.view.engine.lanes.queue(Lane::Cheap).is_contended() {
                    break;
                }
            }
        };
        tokio::select! {
            biased;
            outcome = self.run_in(Lane::Cheap) => return outcome,
            () = holds_up_others => {}
        }
        self.run_in(Lane::Heavy).await
    }

    async fn run_in(self: &Arc<Self>, lane: Lane) -> Outcome<T> {
        let (job, View { engine, seen }) = (self.clone(), &self.view);
        let run = move |cancel: &Cancel| job.run(lane, cancel);
        engine.lanes.run(lane, &seen.tenant, self.clock.left(), run).await
    }

    fn run(&self, lane: Lane, cancel: &Cancel) -> Outcome<T> {
        let (entry, started) = (&self.entry, Instant::now());
        let answer = self.view.engine.run_entry(entry, lane, cancel)?;
        let (running, total) = (started.elapsed(), entry.arrived.elapsed());
        let course = Course { lane, planning: self.planning, running, total };
        entry.cpu.measure(|| (self.finish)(Answer { course, ..answer }))
    }
}

impl Engine {
    /// Answers a rule's query exactly, on the calling thread, which must belong to no runtime.
    /// Rules have places and memory that no client can take.
    pub fn evaluate_rule(&self, query: &Query, cancel: &Cancel) -> Outcome<Answer> {
        let (whole, clients) = (self.budget(), &self.querier.clients_budget);
        if clients.limit() == whole.limit() {
            clients.set_limit(whole.limit() - whole.limit() / RULES_PART);
            self.tenants.share_out(clients);
        }
        let seen = Arc::new(Seen {
            restriction: query.restriction.clone(),
            tenant: self.tenants.with_restriction(&query.restriction),
            account: None,
            client: Client { address: "rules".into(), ..Client::default() },
            budget: whole.share(MemorySetting::Server),
        });
        let query = Query { from_alert: true, ..query.clone() };
        let entry = self.ledger.open(seen, query, cancel.child());
        let attempt = |seat| {
            let _place = self.lanes.queue(Lane::Rule).join(&None, seat).wait_blocking();
            self.run_entry(&entry, Lane::Rule, &entry.cancel)
        };
        entry.close(contain(|| {
            self.plan_entry(&entry)?;
            let outcome = attempt(Seat::One);
            if shortage(&outcome).is_some() { attempt(Seat::All) } else { outcome }
        }))
    }

    /// Gives the plan's cost.
    fn plan_entry(&self, entry: &Entry) -> Outcome<f64> {
        let prepared = entry.cpu.measure(|| self.prepare(&entry.query))?;
        self.queried.note_plan(&entry.seen, &prepared.plan);
        Ok(entry.prepared.get_or_init(|| prepared).cost())
    }

    fn run_entry(&self, entry: &Entry, lane: Lane, cancel: &Cancel) -> Outcome<Answer> {
        cancel.check()?;
        let prepared = entry.prepared.get().ok_or_else(|| ApiError::internal("no plan"))?;
        let is_followed = lane != Lane::Rule;
        let run = || {
            let run = || self.run_within(prepared, &entry.seen.budget, cancel, is_followed);
            Ok(entry.cpu.measure(run)?)
        };
        let answer = if lane.gives_way() { run() } else { self.lanes.past_heavy_work(run) }?;
        entry.samples.store(answer.samples_read, Relaxed);
        Ok(answer)
    }
}
