//! A dashboard's panels come in a burst, which background work sits out. A low priority is not
//! enough: the kernel lets a thread run on for milliseconds after a more urgent one has woken.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::model::Cancel;

/// Queries that are closer together belong to one burst.
const GAP: Duration = Duration::from_millis(50);
/// Whatever goes on for longer is a steady load, beside which background work has to be done.
const LONGEST: Duration = Duration::from_secs(3);

/// When the last burst began, and when its last query came.
#[derive(Default)]
pub(super) struct Bursts(Mutex<Option<(Instant, Instant)>>);

impl Bursts {
    pub fn note_query(&self, now: Instant) {
        let mut burst = self.0.lock();
        let began = burst.filter(|(_, last)| now < *last + GAP).map_or(now, |(began, _)| began);
        *burst = Some((began, now));
    }

    /// How long the burst will last if no more queries come.
    fn left(&self, now: Instant) -> Duration {
        let end = self.0.lock().map_or(now, |(began, last)| (last + GAP).min(began + LONGEST));
        end.saturating_duration_since(now)
    }

    pub fn sit_out(&self, stop: &Cancel) {
        while let left = self.left(Instant::now())
            && !left.is_zero()
            && stop.check().is_ok()
        {
            std::thread::sleep(left);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_ends_at_a_gap_and_a_steady_load_is_none() {
        let (bursts, start) = (Bursts::default(), Instant::now());
        let left_after_query_at = |millis| {
            let now = start + Duration::from_millis(millis);
            bursts.note_query(now);
            bursts.left(now).as_millis()
        };
        assert_eq!(bursts.left(start), Duration::ZERO);
        let left = Vec::from_iter((0..=4000).step_by(10).map(left_after_query_at));
        assert_eq!([left[0], left[290], left[298], left[300], left[400]], [50, 50, 20, 0, 0]);
        assert_eq!(left_after_query_at(4050), 50);
    }
}
