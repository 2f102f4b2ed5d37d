//! `compat bucket`: promgrid keeps 14 days in a real S3 server, through outages and a wiped disk.

mod relay;

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use promgrid::cli::client::{Data, Pairs, Reply, When};
use promgrid::cli::demo::fleet::{Exporter, Fleet, JOBS, Troubles};
use promgrid::cli::verify::{Tolerance, compare_data};
use promgrid::model::{Millis, Steps};

use crate::bench::Feeder;
use crate::peers::{Launch, Program, Server, wait_for};

const PATIENCE: Duration = Duration::from_secs(300);
const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test-secret")];
const COUNTERS: usize = 100;
const STEP: Millis = Millis::minutes(30);
const RAW: Pairs<'static> = &[("summaries", "off")];
const APPROXIMATE: Pairs<'static> = &[("accuracy", "0.01")];
/// The first is of whole coarse panes. The second has Grafana's window, of one scrape more.
const RATES: [&str; 2] =
    ["sum by (job) (rate(requests_total[30m]))", "sum by (job) (rate(requests_total[1815s]))"];
const OTHERS: [&str; 2] = [
    r#"requests_total{job="api", handler="7"}"#,
    r#"sum by (job) (count_over_time(requests_total{handler=~"1.*"}[30m]))"#,
];

#[derive(clap::Args)]
pub struct Args {}

struct Trial {
    promgrid: Server,
    steps: Steps,
}

pub fn run(_: Args) -> Result<()> {
    let s3 = Launch::new(Program::SeaweedFs).env(KEYS).start()?;
    let (endpoint, network) = relay::start(s3.address())?;
    let config =
        format!("bucket: {{url: s3://metrics/shard-0, endpoint: 'http://{endpoint}', lease: 8s}}");
    let launch = || Launch::new(Program::Promgrid).env(KEYS).config(&config);
    // Just ahead of the clock, so that the last step is in an open pane.
    let end = Millis::now().ceil(Millis::minutes(5));
    let mut trial = Trial {
        promgrid: launch().start()?,
        steps: Steps::between(end - Millis::days(13), end, STEP),
    };

    let (start, interval, troubles) =
        (end - Millis::days(14), Millis::seconds(15), Troubles::default());
    let fleet = Fleet {
        seed: 1,
        targets: JOBS.len(),
        blueprint,
        start,
        interval,
        phases: JOBS.len(),
        troubles,
    };
    let mut feeder = Feeder::new(&fleet, COUNTERS, 120)?;
    network.bytes_until_down.store(5 << 20, Relaxed);
    feeder.feed(trial.promgrid.client(), end - Millis::days(7), || Ok(()))?;
    wait_for("an upload to be cut", PATIENCE, || Ok(network.is_down.load(Relaxed).then_some(())))?;
    trial.promgrid.restart()?;
    feeder.feed(trial.promgrid.client(), end, || Ok(()))?;
    network.is_down.store(false, Relaxed);
    trial.wait_until_shipped()?;
    println!(
        "wrote {} samples through an upload that was cut, kill -9 and an outage",
        feeder.samples
    );
    let stored = trial.promgrid.own_metric("promgrid_store_samples")?;
    ensure!(stored == feeder.samples as f64, "{stored} samples are stored");

    let rival = launch().start().err().map(|error| error.to_string()).unwrap_or_default();
    ensure!(
        rival.contains("another promgrid is writing"),
        "a second writer was not refused: {rival}"
    );
    trial.promgrid.stop()?;
    trial.promgrid.restart()?;
    let queries = || RATES.into_iter().chain(OTHERS);
    let local = queries().map(|query| trial.fastest(query, RAW)).collect::<Result<Vec<_>>>()?;
    let local_summary = trial.fastest(RATES[0], APPROXIMATE)?.1;

    network.delay_millis.store(30, Relaxed);
    let mut fetched = Vec::new();
    for (query, parameters) in [(0, APPROXIMATE), (1, APPROXIMATE), (0, RAW)] {
        trial.wipe()?;
        let reply = trial.ask(RATES[query], parameters)?;
        let (elapsed, bytes) =
            (reply.elapsed, trial.promgrid.own_metric("promgrid_bucket_fetched_bytes_total")?);
        let error = if parameters == RAW { 0.0 } else { 0.01 };
        compare_data(&local[query].0, &reply.data()?, &Tolerance::of(RATES[query], error))?;
        println!(
            "empty disk, {parameters:?}, {}: {elapsed:.0?}, {bytes} bytes since the start",
            RATES[query]
        );
        fetched.push(bytes);
    }
    println!(
        "summaries fetch {:.1}× and {:.1}× fewer bytes",
        fetched[2] / fetched[0],
        fetched[2] / fetched[1]
    );
    ensure!(fetched[2] >= 20.0 * fetched[0], "summaries should fetch 20× fewer bytes");
    for (query, (expected, local_time)) in queries().zip(&local) {
        let (found, time) = trial.fastest(query, RAW)?;
        ensure!(
            compare_data(expected, &found, &Tolerance::of(query, 0.0)).context(query)?.points > 0
        );
        println!(
            "warm cache, {query}: {time:.1?}, {:.2}× its local time",
            time.div_duration_f64(*local_time)
        );
    }
    let time = trial.fastest(RATES[0], APPROXIMATE)?.1;
    println!(
        "warm cache, from summaries: {time:.1?}, {:.2}× its local time",
        time.div_duration_f64(local_summary)
    );

    trial.wipe()?;
    network.is_down.store(true, Relaxed);
    for parameters in [RAW, APPROXIMATE] {
        let refusal = trial
            .ask(RATES[0], parameters)?
            .outcome
            .err()
            .context("an answer with the bucket down")?;
        ensure!(
            refusal.status == 503 && refusal.message.contains("s3://metrics/shard-0"),
            "{refusal}"
        );
    }
    feeder.feed(trial.promgrid.client(), end + Millis::seconds(15), || Ok(()))?;
    println!("with the bucket down, queries that need it get a 503 and writes go on");
    Ok(())
}

fn blueprint(target: &mut Exporter<'_>) {
    target.label("job", JOBS[target.slot]);
    target.label("instance", format!("host-{}", target.slot));
    for handler in 0..COUNTERS {
        let per_second = target.vary(1.0);
        target.counter("requests_total", &[("handler", &handler.to_string())], per_second, 0);
    }
}

impl Trial {
    fn ask(&self, query: &str, parameters: Pairs<'_>) -> Result<Reply> {
        self.promgrid.client().query(query, When::Range(self.steps), parameters)
    }

    fn fastest(&self, query: &str, parameters: Pairs<'_>) -> Result<(Data, Duration)> {
        let replies = (0..7).map(|_| self.ask(query, parameters)).collect::<Result<Vec<_>>>()?;
        let best = replies.into_iter().min_by_key(|reply| reply.elapsed).context("no reply")?;
        let elapsed = best.elapsed;
        Ok((best.data()?, elapsed))
    }

    fn wait_until_shipped(&self) -> Result<()> {
        let work = [
            "promgrid_store_busy",
            "promgrid_grid_builds_pending",
            "promgrid_bucket_unshipped_bytes",
        ];
        wait_for("the uploads", PATIENCE, || {
            let left =
                work.iter().map(|gauge| self.promgrid.own_metric(gauge)).sum::<Result<f64>>()?;
            Ok((left == 0.0 && self.promgrid.own_metric("promgrid_bucket_lease_held")? == 1.0)
                .then_some(()))
        })
    }

    /// Stops the server, and starts it again with an empty disk.
    fn wipe(&mut self) -> Result<()> {
        self.promgrid.stop()?;
        std::fs::remove_dir_all(self.promgrid.data_folder())?;
        self.promgrid.restart().map(drop)
    }
}
