//! Whole dashboards from summaries. Each request is timed once, as a person would meet it, and
//! checked against promgrid's own answer from raw samples.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use promgrid::cli::client::{Pairs, Reply, When};
use promgrid::cli::verify::{Tolerance, compare};
use promgrid::dashboard::Request;
use promgrid::model::Millis;
use promgrid::promql::format_duration;

use super::panels::{self, View, key};
use super::turn::Turn;
use crate::bench::Contender;
use crate::peers::Server;

/// The zoom at which dashboards are opened before the restart. No table has it.
const TAUGHT_RANGE: Millis = Millis::hours(3);
/// Grafana's usual refresh, by which instant panels move.
const REFRESH: Millis = Millis::seconds(30);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Case {
    /// At 1%, on a server that has learned nothing
    Unseen,
    /// Exact, with the dashboards in the configuration
    Declared,
    /// Exact, after they were opened with other variables at another zoom, and a restart
    Learned,
    /// Exact, one step later than the last request, beside VictoriaMetrics with its cache on
    Refresh,
}

pub struct Trial<'a> {
    pub files: &'a [PathBuf],
    pub views: &'a [View],
    pub root: &'a Path,
    pub end: Millis,
    pub raw: &'a Turn,
    pub rival: Option<&'a Turn>,
    pub worst: usize,
}

/// By the index of the view and the request's key.
type ByRequest<T> = BTreeMap<(usize, String), T>;

/// Seconds. Both are of a single request: one that is repeated at once takes far less.
#[derive(Clone, Copy)]
struct Times {
    own: f64,
    raw: f64,
}

impl Trial<'_> {
    pub fn run(&self, case: Case) -> Result<()> {
        let (mut ours, mut theirs) = (ByRequest::new(), None);
        let mut server = self.start(case)?;
        match case {
            Case::Unseen => {
                let ranges = BTreeSet::from_iter(self.views.iter().map(|own| own.range));
                for range in ranges {
                    // One zoom would teach the next.
                    server.stop()?;
                    server = self.start(case)?;
                    ours.extend(self.time(&server, 0.01, |view| view.range == range)?);
                }
            }
            Case::Declared => ours = self.time(&server, 0.0, |_| true)?,
            Case::Learned => {
                let others =
                    panels::open_otherwise(self.files, TAUGHT_RANGE, self.end, server.client())?;
                for request in others.iter().flat_map(|view| &view.requests) {
                    server.client().query_unread(&request.text, request.when, &[])?;
                }
                Contender::Promgrid.settle(&server)?;
                server.stop()?;
                server.restart()?;
                Contender::Promgrid.settle(&server)?;
                ours = self.time(&server, 0.0, |_| true)?;
            }
            Case::Refresh => {
                self.warm(Contender::Promgrid, &server)?;
                ours = self.time(&server, 0.0, |_| true)?;
                theirs = self.rival.map(|_| self.refresh_rival()).transpose()?;
            }
        }
        Contender::Promgrid.settle(&server)?;
        let [used, limit] =
            ["bytes", "limit_bytes"].map(|own| server.own_metric(&format!("promgrid_grid_{own}")));
        let title =
            clap::ValueEnum::to_possible_value(&case).and_then(|own| own.get_help().cloned());
        println!(
            "\n{}. Grids take {:.1} of {:.1} MB.\n",
            title.unwrap_or_default(),
            used? / 1e6,
            limit? / 1e6
        );
        self.print(&ours, theirs.as_ref());
        server.stop().map(drop)
    }

    /// On the loaded data, with nothing learned.
    fn start(&self, case: Case) -> Result<Server> {
        let folder = self.root.join(Contender::Promgrid.program().to_string());
        let learned = folder.join("data/grids/recorded");
        if learned.exists() {
            fs::remove_dir_all(learned)?;
        }
        let files = self.files.iter().filter(|_| matches!(case, Case::Declared | Case::Refresh));
        let files = files.map(std::path::absolute).collect::<Result<Vec<_>, _>>()?;
        let config = serde_json::json!({"dashboards": files}).to_string();
        let server = Contender::Promgrid.plain_launch().config(config).folder(folder).start()?;
        Contender::Promgrid.settle(&server)?;
        Ok(server)
    }

    /// Opens each view as of the two refreshes before its own time.
    fn warm(&self, contender: Contender, server: &Server) -> Result<()> {
        for refreshes in [2, 1] {
            for request in self.views.iter().flat_map(|view| &view.requests) {
                let when = match request.when {
                    When::Instant(time) => When::Instant(time - REFRESH * refreshes),
                    When::Range(steps) => When::Range(steps.earlier(steps.interval * refreshes)),
                };
                server.client().query_unread(&request.text, when, &[])?;
            }
        }
        contender.settle(server)
    }

    fn refresh_rival(&self) -> Result<ByRequest<f64>> {
        let rival = Contender::VictoriaMetrics;
        let mut server =
            rival.plain_launch().folder(self.root.join(rival.program().to_string())).start()?;
        server.client().get("/internal/resetRollupResultCache", &[])?.success()?;
        self.warm(rival, &server)?;
        let mut seconds = ByRequest::new();
        for (index, request) in self.requests(|_| true) {
            let response = server.client().query_unread(&request.text, request.when, &[])?;
            seconds.entry((index, key(request))).or_insert(response.elapsed.as_secs_f64());
        }
        server.stop().map(|_| seconds)
    }

    fn requests(
        &self,
        is_wanted: impl Fn(&View) -> bool,
    ) -> impl Iterator<Item = (usize, &Request)> {
        let views = self.views.iter().enumerate().filter(move |(_, view)| is_wanted(view));
        views.flat_map(|(index, view)| view.requests.iter().map(move |request| (index, request)))
    }

    /// A request that several views share counts each time with its first, uncached time.
    fn time(
        &self,
        server: &Server,
        error: f64,
        is_wanted: impl Fn(&View) -> bool,
    ) -> Result<ByRequest<Times>> {
        let accuracy = error.to_string();
        let parameters: Pairs<'_> = if error > 0.0 { &[("accuracy", &accuracy)] } else { &[] };
        let ask_each = |parameters| {
            // Queries that never pause count as a steady load, beside which background work goes on.
            Contender::Promgrid.settle(server)?;
            let mut responses = BTreeMap::new();
            for (_, request) in self.requests(&is_wanted) {
                if let Entry::Vacant(place) = responses.entry(key(request)) {
                    let response =
                        server.client().query_unread(&request.text, request.when, parameters)?;
                    place.insert((request, response));
                }
            }
            anyhow::Ok(responses)
        };
        // The peers' times are of warm servers too. Requests for raw samples teach nothing.
        ask_each(Contender::Promgrid.raw())?;
        let raw = ask_each(Contender::Promgrid.raw())?.into_iter();
        let raw = BTreeMap::from_iter(raw.map(|(key, (_, response))| (key, response.elapsed)));
        let responses = ask_each(parameters)?;
        let times = |(index, request)| {
            let [own, raw] = [responses[&key(request)].1.elapsed, raw[&key(request)]]
                .map(|own| own.as_secs_f64());
            ((index, key(request)), Times { own, raw })
        };
        let seconds = self.requests(&is_wanted).map(times).collect();
        let mut faults = 0;
        for (key, (request, response)) in responses {
            let (expected, got) = (self.raw.reply(request)?, Reply::read(&response)?);
            if let Err(fault) = compare(&expected, &got, &Tolerance::of(&request.text, error)) {
                println!("{key}\n    {fault}");
                faults += 1;
            }
        }
        ensure!(faults == 0, "{faults} answers differ from those of raw samples");
        Ok(seconds)
    }

    fn print(&self, ours: &ByRequest<Times>, theirs: Option<&ByRequest<f64>>) {
        println!(
            "| Range | Panels | Time | Times faster than raw samples | … than VictoriaMetrics |"
        );
        println!("|---|---|--:|--:|--:|");
        let (mut sums, mut slowest) = (BTreeMap::<_, [f64; 3]>::new(), BTreeMap::new());
        for (index, request) in self.requests(|_| true) {
            let place = (index, key(request));
            let rival = self.rival.map_or(Some(f64::NAN), |rival| rival.seconds(request));
            // A query that either server refuses counts for neither.
            let Some(rival) = self.raw.seconds(request).and(rival) else { continue };
            let Times { own, raw } = ours[&place];
            let times = [own, raw, theirs.map_or(rival, |theirs| theirs[&place])];
            let sort = if matches!(request.when, When::Instant(_)) { "instant" } else { "range" };
            for panels in ["all", sort] {
                let sum = sums.entry((self.views[index].range, panels)).or_default();
                sum.iter_mut().zip(times).for_each(|(sum, own)| *sum += own);
            }
            slowest.insert(place.1, times);
        }
        for ((range, panels), [own, raw, rival]) in sums {
            let (range, time) = (format_duration(range), own * 1e3);
            println!(
                "| {range} | {panels} | {time:.0} ms | {:.1}× | {:.1}× |",
                raw / own,
                rival / own
            );
        }
        let mut slowest = Vec::from_iter(slowest);
        slowest.sort_by(|a, b| b.1[0].total_cmp(&a.1[0]));
        println!();
        for (query, times) in slowest.into_iter().take(self.worst) {
            let [own, raw, rival] = times.map(|seconds| seconds * 1e3);
            println!("- {own:.2} ms (raw {raw:.2}, VictoriaMetrics {rival:.2}): `{query}`");
        }
    }
}
