//! The thread that keeps recorded grids up with the store, and with the declared dashboards.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::background::{Worker, give_way};
use super::declare::Declared;
use super::query::Querier;
use crate::dashboard::Dashboard;
use crate::exec::{self, Environment};
use crate::grid::{Cells, Evaluate, Refusal};
use crate::ir::Dag;
use crate::model::{Accuracy, Cancel, Steps, Summaries};
use crate::plan::{self, Catalog, Target};

/// How long a query that was just asked may wait for its grid to be begun.
const PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Recorder {
    shared: Arc<Shared>,
    worker: Mutex<Option<Worker>>,
}

struct Shared {
    querier: Arc<Querier>,
    declared: Mutex<Declared>,
    /// Of one thread with a low priority, so that queries keep the cores.
    pool: ThreadPool,
}

impl Recorder {
    /// Unless it `runs`, nothing is recorded but by [`settle`](Self::settle).
    pub fn start(
        querier: Arc<Querier>,
        dashboards: Vec<Dashboard>,
        runs: bool,
    ) -> std::io::Result<Self> {
        let pool = ThreadPoolBuilder::new().num_threads(1).stack_size(super::STACK_BYTES);
        let pool = pool.thread_name(|_| "grids-record".into()).start_handler(|_| give_way());
        let pool = pool.build().map_err(std::io::Error::other)?;
        let shared =
            Arc::new(Shared { querier, declared: Mutex::new(Declared::new(dashboards)), pool });
        let own = shared.clone();
        let work = move |stop: &Cancel| {
            let Querier { grids, store, bursts, .. } = &*own.querier;
            bursts.sit_out(stop);
            let has_more = own.run(stop, false, |evaluate| grids.record(store, evaluate, stop));
            if has_more { Duration::ZERO } else { PAUSE }
        };
        let worker = runs.then(|| Worker::start("grids-schedule", work)).transpose()?;
        Ok(Self { shared, worker: Mutex::new(worker) })
    }

    pub fn declare(&self, dashboards: Vec<Dashboard>) {
        *self.shared.declared.lock() = Declared::new(dashboards);
    }

    pub fn settle(&self) {
        let (Querier { grids, store, .. }, cancel) = (&*self.shared.querier, Cancel::default());
        self.shared.run(&cancel, true, |evaluate| grids.record_all(store, evaluate, &cancel));
    }

    pub fn stop(&self) {
        drop(self.worker.lock().take());
    }
}

impl Shared {
    fn run<T: Send>(
        &self,
        cancel: &Cancel,
        is_settling: bool,
        work: impl FnOnce(Evaluate<'_>) -> T + Send,
    ) -> T {
        // The pool's thread takes other jobs while it waits, and those must not want the same locks.
        let mut declared = self.declared.lock();
        let declared = &mut *declared;
        self.pool.install(|| {
            declared.refresh(&self.querier, is_settling, cancel);
            work(&|dag, steps| self.evaluate(dag, steps, cancel))
        })
    }

    fn evaluate(&self, dag: &Dag, steps: Steps, cancel: &Cancel) -> Result<Cells, Refusal> {
        let Querier { store, grids, clients_budget, options, bursts, .. } = &*self.querier;
        bursts.sit_out(cancel);
        let target = Target {
            accuracy: Some(Accuracy::Exact),
            summaries: Summaries::Off,
            ..Target::default()
        };
        let plan =
            plan::plan(dag.clone(), steps, target, Catalog { store, grids, is_restricted: false });
        let (cancel, reads) = (cancel.within(options.timeout), store.watch_reads());
        let environment = Environment::new(store, grids, clients_budget, &cancel, None);
        let environment = Environment { features: options.features, ..environment };
        // A form is kept across restarts, so a panic in it must not end the process.
        let cells = super::contain(|| Ok(exec::record(&plan, environment)))
            .unwrap_or(Err(Refusal::Failed))?;
        reads.check().map(|()| cells).map_err(|_| Refusal::Failed)
    }
}
