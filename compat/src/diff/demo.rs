//! Three instances of the service that the PromQL compliance queries were written for.

use promgrid::model::{Labels, Millis, STALE_MARKER, Steps};
use rand::prelude::*;

use super::data::{LENGTH, Recording, START, series};

const DURATION: &str = "demo_api_request_duration_seconds";
const BOUNDS: [&str; 7] = ["0.001", "0.005", "0.025", "0.1", "0.5", "2.5", "+Inf"];

pub fn record(out: &mut Recording, random: &mut StdRng) {
    for port in 10_000..10_003 {
        let instance = format!("demo.promlabs.com:{port}");
        let target = Labels::from([("job", "demo"), ("instance", &instance)]);
        let first = START + Millis(random.random_range(0..5000));
        let scrapes = Steps::between(first, START + LENGTH, Millis::seconds(5));
        record_host(out, random, &target, scrapes);
        for (method, status) in [("GET", "200"), ("POST", "500")] {
            let route =
                series(&target, "", &[("method", method), ("path", "/api"), ("status", status)]);
            record_requests(out, random, &route, scrapes);
        }
    }
}

fn record_host(out: &mut Recording, random: &mut StdRng, target: &Labels, scrapes: Steps) {
    let (mut cpu, mut disk) = ([0.0; 3], 2e10);
    for (index, time) in scrapes.times().enumerate() {
        let mut put =
            |metric, more: &[_], value| out.float(&series(target, metric, more), time, value);
        for kind in ["used", "cached", "buffers", "free"] {
            put(
                "demo_memory_usage_bytes",
                &[("type", kind)],
                random.random_range(1e8..4e9f64).round(),
            );
        }
        for (mode, seconds) in ["idle", "user", "system"].into_iter().zip(&mut cpu) {
            *seconds = if index == 870 { 0.0 } else { *seconds + random.random_range(0.0..7.0) };
            put("demo_cpu_usage_seconds_total", &[("mode", mode)], *seconds);
        }
        disk += random.random_range(-1e5..1e6f64).round();
        put("demo_disk_usage_bytes", &[], disk);
        put("demo_num_cpus", &[], 4.0);
        let last_batch = time.floor(Millis::seconds(70)).as_seconds();
        put("demo_batch_last_success_timestamp_seconds", &[], last_batch);
        match index % 24 {
            ..12 => put("demo_intermittent_metric", &[], 1.0),
            12 => put("demo_intermittent_metric", &[], STALE_MARKER),
            _ => {}
        }
    }
}

fn record_requests(out: &mut Recording, random: &mut StdRng, route: &Labels, scrapes: Steps) {
    let buckets =
        BOUNDS.map(|bound| series(route, &format!("{DURATION}_bucket"), &[("le", bound)]));
    let [count, sum] =
        ["count", "sum"].map(|part| series(route, &format!("{DURATION}_{part}"), &[]));
    let (mut counts, mut seconds) = ([0.0; BOUNDS.len()], 0.0);
    for time in scrapes.times() {
        let mut added = 0.0;
        for (bucket, count) in buckets.iter().zip(&mut counts) {
            added += f64::from(random.random_range(0..20));
            *count += added;
            out.float(bucket, time, *count);
        }
        seconds += added * random.random_range(0.1..0.5);
        out.float(&count, time, counts[BOUNDS.len() - 1]);
        out.float(&sum, time, seconds);
    }
}
