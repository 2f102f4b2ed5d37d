//! The OpenTelemetry SDK for Python, in every set-up at once, while promgrid crashes.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use promgrid::model::Millis;

use super::ask;
use crate::peers::{Launch, Program, Server, free_port};

/// The SDK tries again after about 1, 3 and 7 seconds.
const OUTAGE: Duration = Duration::from_millis(500);
const HOSTS: [&str; 2] = ["a", "b"];

/// What `sdk.py` has counted.
#[derive(Clone, Copy, Default)]
struct Totals {
    requests: f64,
    /// Those of at most 25 ms.
    quick: f64,
    milliseconds: f64,
}

struct Process {
    job: String,
    child: Child,
    output: BufReader<ChildStdout>,
    totals: Totals,
}

impl Process {
    fn start(
        python: &Path,
        (protocol, url): (&str, &str),
        temporality: &str,
        host: &str,
    ) -> Result<Self> {
        let job = format!("{protocol} {temporality}");
        let mut command = Command::new(python);
        command.args(["-c", include_str!("sdk.py")]).stdin(Stdio::piped()).stdout(Stdio::piped());
        command.envs([
            ("OTEL_EXPORTER_OTLP_ENDPOINT", url),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", temporality),
            ("OTEL_SERVICE_NAME", &job),
            ("OTEL_RESOURCE_ATTRIBUTES", &format!("host.name={host}")),
        ]);
        let mut child = command.spawn().with_context(|| format!("running {}", python.display()))?;
        let output = BufReader::new(child.stdout.take().context("no output")?);
        Ok(Self { job, child, output, totals: Totals::default() })
    }

    fn begin_export(&mut self, requests: usize) -> Result<()> {
        Ok(writeln!(self.child.stdin.as_mut().context("no input")?, "{requests}")?)
    }

    fn finish_export(&mut self) -> Result<()> {
        let mut line = String::new();
        self.output.read_line(&mut line)?;
        let numbers = line.split_whitespace().map(str::parse).collect::<Result<Vec<_>, _>>()?;
        let [requests, quick, milliseconds] =
            *numbers.first_chunk().context("the SDK has failed")?;
        self.totals = Totals { requests, quick, milliseconds };
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if the process is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn check(python: &Path) -> Result<()> {
    let grpc = format!("127.0.0.1:{}", free_port()?);
    let mut ours =
        Launch::new(Program::Promgrid).arg(format!("--grpc.listen-address={grpc}")).start()?;
    let (http, grpc, mut processes) = (ours.url(), format!("http://{grpc}"), Vec::new());
    for transport in [("http/protobuf", &*http), ("grpc", &*grpc)] {
        for temporality in ["cumulative", "delta"] {
            for host in HOSTS {
                processes.push(Process::start(python, transport, temporality, host)?);
            }
        }
    }
    // One export meets a dead server, and in another the server dies amid the requests.
    for (round, crash_after) in [None, Some(0), None, Some(40), None].into_iter().enumerate() {
        if crash_after == Some(0) {
            ours.kill();
        }
        for (number, process) in processes.iter_mut().enumerate() {
            process.begin_export(20 + 10 * round + number)?;
        }
        if let Some(milliseconds) = crash_after {
            sleep(Duration::from_millis(milliseconds));
            ours.kill();
            sleep(OUTAGE);
            ours.restart()?;
        }
        processes.iter_mut().try_for_each(Process::finish_export)?;
        processes.chunks(HOSTS.len()).try_for_each(|pair| ensure_totals(&ours, pair))?;
    }
    println!(
        "OpenTelemetry SDK: over HTTP and gRPC, cumulative and delta, the totals of {} processes \
         are exact after two crashes",
        processes.len()
    );
    Ok(())
}

/// The processes of one job have a series each. The first has counted less.
fn ensure_totals(ours: &Server, processes: &[Process]) -> Result<()> {
    let of = |total: fn(Totals) -> f64| Vec::from_iter(processes.iter().map(|it| total(it.totals)));
    let (requests, milliseconds) = (of(|it| it.requests), of(|it| it.milliseconds));
    for (query, expected) in [
        (r#"http_requests_total{@, http_status="200"}"#, &requests),
        (r#"-memory_usage_bytes{@, cached="true"}"#, &requests),
        (r#"cpu_utilization_ratio{@, cores="[0,1]"}"#, &requests),
        (r#"http_duration_milliseconds_bucket{@, le="25"}"#, &of(|it| it.quick)),
        (r#"http_duration_milliseconds_bucket{@, le="+Inf"}"#, &requests),
        ("http_duration_milliseconds_sum{@}", &milliseconds),
        ("histogram_count(db_duration_milliseconds{@})", &requests),
        ("histogram_sum(db_duration_milliseconds{@})", &milliseconds),
        ("histogram_fraction(0, 1024, db_duration_milliseconds{@})", &of(|_| 1.0)),
        ("resets(db_duration_milliseconds{@}[1h])", &of(|_| 0.0)),
        (r#"target_info{@, telemetry_sdk_language="python"}"#, &of(|_| 1.0)),
    ] {
        let query = query.replace('@', &format!("job={:?}", processes[0].job));
        let mut found = Vec::from_iter(ask(ours, &query, Millis::now())?.floats());
        found.sort_by(f64::total_cmp);
        ensure!(found == *expected, "{query} is {found:?}, not {expected:?}");
    }
    Ok(())
}
