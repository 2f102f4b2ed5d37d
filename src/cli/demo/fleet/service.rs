//! The blueprint of a web service's pod.

use super::Exporter;

pub const JOBS: [&str; 20] = [
    "api",
    "auth",
    "billing",
    "cart",
    "catalog",
    "checkout",
    "email",
    "feed",
    "gateway",
    "geo",
    "images",
    "inventory",
    "ledger",
    "orders",
    "payments",
    "profile",
    "reports",
    "reviews",
    "search",
    "shipping",
];

/// 32 counters, 24 series of histograms, 14 gauges and 30 constants.
pub const SERVICE_SERIES: usize = 100;

const ZONES: [&str; 3] = ["eu-west-1a", "eu-west-1b", "us-east-1a"];
const HANDLERS: [&str; 4] = ["/v1/items", "/v1/items/:id", "/v1/status", "/v1/users"];
const METHOD_SHARES: [(&str, f64); 2] = [("GET", 1.0), ("POST", 0.1)];
const CODE_SHARES: [(&str, f64); 3] = [("200", 1.0), ("404", 0.01), ("500", 0.002)];
const MODE_SHARES: [(&str, f64); 4] =
    [("idle", 0.6), ("iowait", 0.002), ("system", 0.05), ("user", 0.2)];
const QUEUES: [&str; 10] = [
    "audit", "bulk", "default", "events", "export", "mail", "priority", "retry", "sync", "webhooks",
];
const LIMITS: usize = 27;
const GIB: f64 = (1 << 30) as f64;

pub fn service(pod: &mut Exporter<'_>) {
    let (job_index, replica) = (pod.slot % JOBS.len(), pod.slot / JOBS.len());
    let job = JOBS[job_index];
    pod.label("job", job);
    pod.label("instance", format!("{job}-{replica}:8080"));
    pod.label("pod", format!("{job}-{:08x}", (pod.process as u32).wrapping_mul(0x9e37_79b1)));
    pod.label("zone", ZONES[replica % ZONES.len()]);

    // Jobs differ by design, and one is slow enough to stand out in a profile.
    let traffic = 1.0 + (job_index * 7 % 20) as f64 / 4.0;
    let slowness = if job == "reports" { 25.0 } else { 1.0 + (job_index * 11 % 20) as f64 / 10.0 };
    requests(pod, traffic, slowness);
    resources(pod);
    for queue in QUEUES {
        let median = 0.02 * slowness * pod.vary(0.6);
        pod.noise("queue_latency_seconds", &[("queue", queue)], median, 3);
    }
    pod.constant("up", &[], 1.0);
    pod.constant("build_info", &[("version", &format!("1.{}.0", 4 + pod.process % 3))], 1.0);
    for limit in 0..LIMITS {
        let value = (limit % 4 * (1 << limit)) as f64;
        pod.constant("config_limit", &[("name", &format!("limit_{limit:02}"))], value);
    }
}

fn requests(pod: &mut Exporter<'_>, traffic: f64, slowness: f64) {
    for (index, handler) in HANDLERS.into_iter().enumerate() {
        let per_second = traffic * pod.vary(1.0);
        for (method, of_method) in METHOD_SHARES {
            for (code, of_code) in CODE_SHARES {
                let labels = [("handler", handler), ("method", method), ("code", code)];
                pod.counter("http_requests_total", &labels, per_second * of_method * of_code, 0);
            }
        }
        if index < 2 {
            let (labels, median) = ([("handler", handler)], 0.02 * slowness.sqrt() * pod.vary(0.3));
            pod.histogram("http_request_duration_seconds", &labels, per_second, median);
        }
    }
}

fn resources(pod: &mut Exporter<'_>) {
    for cpu in ["0", "1"] {
        for (mode, share) in MODE_SHARES {
            let share = share * pod.vary(0.15);
            pod.counter("cpu_seconds_total", &[("cpu", cpu), ("mode", mode)], share, 2);
        }
        let celsius = 55.0 * pod.vary(0.1);
        pod.walk("cpu_temperature_celsius", &[("cpu", cpu)], celsius, 0.1);
    }
    let (bytes, connections) = (GIB * pod.vary(0.4), 40.0 * pod.vary(0.5));
    pod.walk("memory_used_bytes", &[], bytes, 262_144.0);
    pod.constant("memory_limit_bytes", &[], 4.0 * GIB);
    pod.walk("connections_open", &[], connections, 1.0);
}
