//! Fourteen days in a bucket, through outages and a wiped disk, and backups of them.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use promgrid::cli::client::{Data, Pairs, Reply, When};
use promgrid::cli::demo::fleet::JOBS;
use promgrid::cli::verify::{Tolerance, compare_data};
use promgrid::model::{Millis, Steps};

use super::{KEYS, PATIENCE, counters, promgrid_with, relay, wait_until_shipped};
use crate::peers::{Launch, Program, Server, finish, promgrid, wait_for};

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

struct Trial {
    promgrid: Server,
    steps: Steps,
}

pub fn run(s3: &Server) -> Result<()> {
    let (endpoint, network) = relay::start(s3.address())?;
    let launch = || promgrid_with(endpoint, "shard-0", "lease: 8s");
    // Just ahead of the clock, so that the last step is in an open pane.
    let end = Millis::now().ceil(Millis::minutes(5));
    let mut trial = Trial {
        promgrid: launch().start()?,
        steps: Steps::between(end - Millis::days(13), end, STEP),
    };

    let mut feeder = counters(JOBS.len(), end - Millis::days(14), 120)?;
    network.bytes_until_down.store(5 << 20, Relaxed);
    feeder.feed(trial.promgrid.client(), end - Millis::days(7), || Ok(()))?;
    wait_for("an upload to be cut", PATIENCE, || Ok(network.is_down.load(Relaxed).then_some(())))?;
    trial.promgrid.restart()?;
    feeder.feed(trial.promgrid.client(), end, || Ok(()))?;
    network.is_down.store(false, Relaxed);
    wait_until_shipped(&trial.promgrid)?;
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
    network.delay_millis.store(0, Relaxed);
    let restored = trial.back_up_twice_and_restore(s3)?;
    let found = restored.client().query(RATES[0], When::Range(trial.steps), RAW)?.data()?;
    compare_data(&local[0].0, &found, &Tolerance::of(RATES[0], 0.0))?;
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
    let stopping = Instant::now();
    let failure = trial.promgrid.stop().err().context("a clean exit without the last upload")?;
    ensure!(failure.to_string().contains("local disk alone"), "{failure}");
    println!("a stop then tries for {:.0?}, and exits with an error", stopping.elapsed());
    Ok(())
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

    /// The blocks come from one bucket, and go to another. Gives a server of the second backup.
    fn back_up_twice_and_restore(&self, s3: &Server) -> Result<Server> {
        let command = |name| {
            let mut command = promgrid(name)?;
            command.envs(KEYS).args(["s3://backups/shard-0", "--backup.endpoint", &s3.url()]);
            anyhow::Ok(command)
        };
        for is_first in [true, false] {
            let mut backup = command("backup")?;
            backup.current_dir(self.promgrid.folder()).arg("--config.file=config.yml");
            let output = backup.arg("--backup.keep=1").output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let report = String::from_utf8(output.stdout)?;
            print!("{report}");
            ensure!(
                report.contains(" 0B had to be copied") != is_first,
                "only the first should copy"
            );
        }
        let folder = self.promgrid.folder().join("restored");
        finish(command("restore")?.arg("--storage.tsdb.path").arg(folder.join("data")))?;
        Launch::new(Program::Promgrid).folder(folder).start()
    }

    /// Stops the server, and starts it again with an empty disk.
    fn wipe(&mut self) -> Result<()> {
        self.promgrid.stop()?;
        std::fs::remove_dir_all(self.promgrid.data_folder())?;
        self.promgrid.restart().map(drop)
    }
}
