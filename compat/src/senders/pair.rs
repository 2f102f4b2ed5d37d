//! What a healthy pair of replicas costs, beside one sender of the same simulated cluster.

use anyhow::{Result, ensure};
use promgrid::cli::demo::cluster::{Cluster, SCRAPE_INTERVAL};
use promgrid::ingest::{Encoded, Encoder, Version};
use promgrid::model::{Labels, Millis};

use crate::peers::{Launch, Program};

const NODES: usize = 20;
const SCRAPES: i64 = 40;
/// Prometheus's usual batch.
const REQUEST_SAMPLES: usize = 2000;
/// Which server each sender writes to, its replica label, and how much later it scrapes.
const SENDERS: [(usize, &str, Millis); 3] =
    [(0, "", Millis::ZERO), (1, "k8s-0", Millis::ZERO), (1, "k8s-1", Millis::seconds(11))];

pub fn measure() -> Result<()> {
    let start = Millis::now() - SCRAPE_INTERVAL * (SCRAPES + 1);
    let mut cluster = Cluster::new(NODES, start).senders(1).remove(0);
    let mut servers =
        [Launch::new(Program::Promgrid).start()?, Launch::new(Program::Promgrid).start()?];
    let (mut memory, mut samples) = ([0; 2], 0);
    for scrape in 1..=SCRAPES {
        let mut scraped = Vec::new();
        let note =
            |labels: &Labels, time, value: &mut f64| scraped.push((labels.clone(), time, *value));
        samples +=
            cluster.send_altered_until(start + SCRAPE_INTERVAL * scrape, note, |_| Ok(()))?;
        for (server, replica, delay) in SENDERS {
            for batch in scraped.chunks(REQUEST_SAMPLES) {
                servers[server].client().write(&request(batch, replica, delay))?.success()?;
            }
            memory[server] = memory[server].max(servers[server].anonymous_memory()?);
        }
    }
    let cpu =
        [servers[0].stop()?, servers[1].stop()?].map(|it| it.as_nanos() as f64 / samples as f64);
    let memory = memory.map(|bytes| bytes as f64 / f64::from(1 << 20));
    let (cpu_ratio, memory_ratio) = (cpu[1] / cpu[0], memory[1] / memory[0]);
    println!("{} series, {samples} samples from each sender", cluster.series());
    println!("one sender: {:.0} ns a sample, {:.0} MiB", cpu[0], memory[0]);
    println!("a pair: {cpu_ratio:.2} times the CPU, {memory_ratio:.2} times the memory");
    ensure!(cpu_ratio <= 2.0 && memory_ratio <= 1.5, "a pair may cost 2 and 1.5 times as much");
    Ok(())
}

fn request(samples: &[(Labels, Millis, f64)], replica: &str, delay: Millis) -> Encoded {
    let mut encoder = Encoder::new(Version::V1);
    for (labels, time, value) in samples {
        let labels = labels.iter().chain([("prometheus_replica", replica)]).collect();
        encoder.floats(&labels, [(*time + delay, *value)]);
    }
    encoder.finish()
}
