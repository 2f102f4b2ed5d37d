//! A label that explodes: millions of series with one sample each.

use std::time::Duration;

use anyhow::Result;
use promgrid::cli::client::{Client, When};
use promgrid::ingest::{Encoder, Version};
use promgrid::model::{Labels, Millis};

use super::Clock;

const PART_SERIES: usize = 2000;

/// One request, which the label `part` numbers.
pub struct Part {
    time: Millis,
    pub status: Option<u16>,
}

pub fn send(client: &Client, clock: &Clock, start: Duration, series: usize) -> Vec<Part> {
    let parts = (0..series.div_ceil(PART_SERIES)).take_while(|_| clock.reach(start));
    let send = |part: usize| {
        let (mut request, time, number) =
            (Encoder::new(Version::V1), Millis::now(), part.to_string());
        for id in part * PART_SERIES..(part + 1) * PART_SERIES {
            let id = format!("{:016x}", (id as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
            let labels = [("__name__", "burst"), ("part", &number), ("request_id", &id)];
            request.floats(&Labels::from_sorted(labels), [(time, 1.0)]);
        }
        let status = client.remote_write(&request.finish().body).ok().map(|reply| reply.status);
        Part { time, status }
    };
    parts.map(send).collect()
}

/// The acknowledged requests of which something is missing.
pub fn count_lost(client: &Client, parts: &[Part]) -> Result<usize> {
    let mut lost = 0;
    for (number, part) in parts.iter().enumerate() {
        if let Some(200..300) = part.status {
            let query = format!("sum(sum_over_time(burst{{part='{number}'}}[1m]))");
            let data =
                client.query(&query, When::Instant(part.time), &[("nocache", "1")])?.data()?;
            lost += usize::from(data.floats().next() != Some(PART_SERIES as f64));
        }
    }
    Ok(lost)
}
