//! How often and when each metric was last queried, kept across restarts.
//!
//! A query only notes its selectors. They are turned into names in the background, because a regex
//! or a selector without a name may stand for thousands.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::background::{Worker, give_way};
use super::view::Seen;
use crate::ir::Node;
use crate::model::{METRIC_NAME, Matcher, Millis, TimeRange};
use crate::plan::Plan;
use crate::store::{ReadError, Store, write_atomically};

const FILE: &str = "queried.json";
/// Grafana's Metrics Drilldown, which shows every metric, sends a matcher on this label.
const IGNORE_USAGE: &str = "__ignore_usage__";
const ROUND: Duration = Duration::from_secs(2);
/// A metric's first use is saved in the next round, and later ones this often.
const SAVE_EVERY: Duration = Duration::from_secs(60);
/// So many matchers may wait. Past that, a query turns them into names itself.
const MOST_PENDING: usize = 50_000;
/// Callers can make up restrictions without end, so only this many counts are kept for them.
const MOST_RESTRICTED: usize = 200_000;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Use {
    pub queries: u64,
    pub last: Millis,
}

impl Use {
    fn add(&mut self, other: Self) {
        *self = Self { queries: self.queries + other.queries, last: self.last.max(other.last) };
    }
}

/// By metric.
pub(super) type Uses = BTreeMap<String, Use>;

#[derive(Default, Serialize, Deserialize)]
struct Table {
    all: Uses,
    /// Those of each tenant or other restriction, which must not learn of others' queries.
    restricted: BTreeMap<String, Uses>,
    #[serde(skip)]
    save_at: Option<Instant>,
}

/// Who asked, and for which selectors.
type Asked = (Option<String>, Vec<Vec<Matcher>>);

#[derive(Default)]
struct Pending {
    uses: foldhash::HashMap<Asked, (Use, TimeRange)>,
    matchers: usize,
}

struct Shared {
    store: Arc<Store>,
    path: PathBuf,
    pending: Mutex<Pending>,
    table: Mutex<Table>,
}

pub(super) struct Queried {
    shared: Arc<Shared>,
    worker: Mutex<Option<Worker>>,
}

impl Queried {
    pub fn start(store: Arc<Store>) -> io::Result<Self> {
        let path = store.folder().join(FILE);
        let read = std::fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?));
        let table = read.unwrap_or_else(|error| {
            if error.kind() != io::ErrorKind::NotFound {
                tracing::warn!(%error, ?path, "the counts of queries by metric start anew");
            }
            Table::default()
        });
        let shared =
            Arc::new(Shared { store, path, pending: Mutex::default(), table: table.into() });
        let own = shared.clone();
        let worker = Worker::start("queried", move |_| {
            give_way();
            own.resolve();
            own.save_if(|due| due <= Instant::now());
            ROUND
        })?;
        Ok(Self { shared, worker: Mutex::new(Some(worker)) })
    }

    pub fn stop(&self) {
        drop(self.worker.lock().take());
        self.shared.resolve();
        self.shared.save_if(|_| true);
    }

    pub fn note_plan(&self, caller: &Seen, plan: &Plan) {
        let (mut selectors, mut range) = (Vec::new(), TimeRange::EMPTY);
        for (_, node) in plan.dag.iter() {
            selectors.extend_from_slice(node.selectors().unwrap_or_default());
            if let Node::Enrich(enrich) = node {
                selectors.push(enrich.names.clone());
            }
            range = node.window().map_or(range, |window| range.hull(window.reach(plan.steps)));
        }
        self.note(caller, selectors, range);
    }

    /// Counts one query for each metric that any of the selectors stands for.
    pub fn note(&self, caller: &Seen, mut selectors: Vec<Vec<Matcher>>, range: TimeRange) {
        selectors.retain(|selector| selector.iter().all(|own| own.name() != IGNORE_USAGE));
        for selector in &mut selectors {
            // A metric that is named is in use, even if the other matchers find nothing today.
            if let Some(name) = selector.iter().find(|matcher| names_of(matcher).is_some()) {
                *selector = vec![name.clone()];
            }
        }
        if selectors.is_empty() {
            return;
        }
        let (matchers, now) = (selectors.iter().map(Vec::len).sum::<usize>(), Millis::now());
        let mut pending = self.shared.pending.lock();
        let (before, unused) = (pending.uses.len(), Use { queries: 0, last: now });
        let (uses, hull) =
            pending.uses.entry((asker(caller), selectors)).or_insert((unused, range));
        uses.add(Use { queries: 1, last: now });
        *hull = hull.hull(range);
        pending.matchers += (pending.uses.len() - before) * matchers;
        if pending.matchers > MOST_PENDING {
            drop(pending);
            self.shared.resolve();
        }
    }

    /// Forgets the metrics that are no longer stored.
    pub fn prune(&self) -> Result<(), ReadError> {
        let mut table = self.shared.table.lock();
        let stored = self.shared.store.label_values(METRIC_NAME, &[], TimeRange::ALL, None)?;
        let Table { all, restricted, save_at } = &mut *table;
        for uses in restricted.values_mut().chain([all]) {
            uses.retain(|metric, _| stored.binary_search(metric).is_ok());
        }
        restricted.retain(|_, uses| !uses.is_empty());
        *save_at = Some(Instant::now());
        drop(table);
        self.shared.save_if(|_| true);
        Ok(())
    }

    /// Shows `read` the uses that the caller may know of, up to this moment.
    pub fn read<T>(&self, caller: &Seen, read: impl FnOnce(&Uses) -> T) -> T {
        self.shared.resolve();
        let table = self.shared.table.lock();
        match asker(caller) {
            Some(asker) => read(table.restricted.get(&asker).unwrap_or(&Uses::new())),
            None => read(&table.all),
        }
    }
}

fn asker(caller: &Seen) -> Option<String> {
    match &caller.tenant {
        Some(tenant) => Some(tenant.to_string()),
        None if caller.restriction.is_none() => None,
        // A hash, so that the file keeps no label values. No tenant's name starts like this.
        None => {
            let selectors = format!("{:?}", caller.restriction.narrow(&[]));
            Some(format!("#{:032x}", xxh3_128(selectors.as_bytes())))
        }
    }
}

/// The metrics that a matcher spells out.
fn names_of(matcher: &Matcher) -> Option<&[String]> {
    matcher.literals().filter(|_| matcher.name() == METRIC_NAME && !matcher.is_negated())
}

impl Shared {
    fn resolve(&self) {
        let mut table = self.table.lock();
        let pending = std::mem::take(&mut *self.pending.lock());
        let mut restricted: usize = table.restricted.values().map(Uses::len).sum();
        for ((asker, selectors), (uses, range)) in pending.uses {
            for metric in self.metrics(&selectors, range, &table.all) {
                let mut is_new = count(&mut table.all, &metric, uses);
                if let Some(asker) = &asker {
                    let own = table.restricted.get(asker);
                    if restricted < MOST_RESTRICTED
                        || own.is_some_and(|own| own.contains_key(&metric))
                    {
                        is_new = count(
                            table.restricted.entry(asker.clone()).or_default(),
                            &metric,
                            uses,
                        );
                        restricted += usize::from(is_new);
                    }
                }
                let due = Instant::now() + if is_new { Duration::ZERO } else { SAVE_EVERY };
                table.save_at = Some(table.save_at.map_or(due, |known| known.min(due)));
            }
        }
    }

    /// Only those that have been stored, so that made-up names take no room.
    fn metrics(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
        known: &Uses,
    ) -> BTreeSet<String> {
        let exists = |name: &&String| {
            known.contains_key(*name)
                || self.store.estimate(&[Matcher::equal(METRIC_NAME, name)], TimeRange::ALL).series
                    > 0
        };
        let mut metrics = BTreeSet::new();
        for selector in selectors {
            match selector.first().and_then(names_of) {
                Some(names) => metrics.extend(names.iter().filter(exists).cloned()),
                None => {
                    let selector = std::slice::from_ref(selector);
                    // What cannot be read has failed the query too.
                    let found = self.store.label_values(METRIC_NAME, selector, range, None);
                    metrics.extend(found.unwrap_or_default());
                }
            }
        }
        metrics
    }

    fn save_if(&self, is_due: impl FnOnce(Instant) -> bool) {
        let mut table = self.table.lock();
        if table.save_at.take_if(|due| is_due(*due)).is_none() {
            return;
        }
        let json = serde_json::to_vec(&*table).unwrap_or_default();
        if let Err(error) = write_atomically(&self.path, &json) {
            tracing::warn!(%error, "cannot save the counts of queries by metric");
            table.save_at = Some(Instant::now() + SAVE_EVERY);
        }
    }
}

/// Says whether it is the metric's first use.
fn count(table: &mut Uses, metric: &str, uses: Use) -> bool {
    match table.get_mut(metric) {
        Some(known) => {
            known.add(uses);
            false
        }
        None => table.insert(metric.into(), uses).is_none(),
    }
}
