//! Which of a recorded grid's steps are known, and which pane holds each.
//!
//! A change cuts the steps that could see it out of their spans before it is acknowledged. Steps
//! are claimed before any sample is read for them, so that a change during a build cuts the claim.

use std::sync::Arc;

use super::pane::Pane;
use crate::model::{Millis, Steps, TimeRange};

#[derive(Clone)]
pub(super) enum Content {
    Claimed,
    /// They cannot be recorded, and are not tried again for a while.
    Refused,
    Stored(Arc<Pane>),
}

#[derive(Clone)]
pub(super) struct Span {
    /// Its first and its last step.
    pub times: TimeRange,
    pub content: Content,
}

impl Span {
    pub fn pane(&self) -> Option<&Arc<Pane>> {
        if let Content::Stored(pane) = &self.content { Some(pane) } else { None }
    }
}

pub(super) struct Timeline {
    step: Millis,
    /// In order, and none overlaps another.
    pub spans: Vec<Span>,
}

impl Timeline {
    pub fn new(step: Millis) -> Self {
        Self { step, spans: Vec::new() }
    }

    /// The multiples of the step within `times`.
    pub fn steps(&self, times: TimeRange) -> Steps {
        Steps::between(times.first.ceil(self.step), times.last, self.step)
    }

    /// Forgets the steps within `times`, and says whether any was known.
    pub fn cut(&mut self, times: TimeRange) -> bool {
        let from = self.spans.partition_point(|span| span.times.last < times.first);
        let to = self.spans.partition_point(|span| span.times.first <= times.last);
        if from >= to || times.first.ceil(self.step) > times.last {
            return false;
        }
        let (mut before, mut after) = (self.spans[from].clone(), self.spans[to - 1].clone());
        before.times.last = (times.first - Millis(1)).floor(self.step);
        after.times.first = (times.last + Millis(1)).ceil(self.step);
        self.spans
            .splice(from..to, [before, after].into_iter().filter(|own| !own.times.is_empty()));
        true
    }

    /// Forgets all of each pane that has had a step within `times`, and says whether there was one.
    pub fn purge(&mut self, times: TimeRange) -> bool {
        let count = self.spans.len();
        self.spans.retain(|span| match &span.content {
            Content::Stored(pane) => pane.header.steps.within(times).is_empty(),
            // The pane that is being built will have all the claimed steps.
            Content::Claimed => false,
            Content::Refused => !span.times.overlaps(times),
        });
        self.spans.len() < count
    }

    /// Puts a span in the place of whatever was known of its steps.
    pub fn put(&mut self, span: Span) {
        self.cut(span.times);
        let place = self.spans.partition_point(|own| own.times.last < span.times.first);
        self.spans.insert(place, span);
    }

    /// Gives this content to what is left of the claim, or drops that.
    pub fn settle_claim(&mut self, content: Option<Content>) {
        self.spans.retain_mut(|span| match (&span.content, &content) {
            (Content::Claimed, Some(content)) => {
                span.content = content.clone();
                true
            }
            (own, _) => !matches!(own, Content::Claimed),
        });
    }

    /// The latest run of unknown steps within `wanted`, whose ends are steps.
    pub fn last_gap(&self, wanted: TimeRange) -> Option<TimeRange> {
        let mut gap = wanted;
        for span in self.spans.iter().rev().filter(|span| span.times.overlaps(wanted)) {
            if span.times.last < gap.last {
                gap.first = span.times.last + self.step;
                break;
            }
            gap.last = span.times.first - self.step;
        }
        Some(gap).filter(|gap| !gap.is_empty())
    }

    /// Each pane once.
    pub fn panes(&self) -> Vec<&Arc<Pane>> {
        let mut panes = Vec::from_iter(self.spans.iter().filter_map(Span::pane));
        panes.sort_unstable_by_key(|pane| Arc::as_ptr(pane));
        panes.dedup_by_key(|pane| Arc::as_ptr(pane));
        panes
    }

    pub fn bytes(&self) -> u64 {
        self.panes().iter().map(|pane| pane.header.length as u64).sum()
    }

    /// From the first stored step to the last.
    pub fn extent(&self) -> TimeRange {
        let stored = self.spans.iter().filter(|span| span.pane().is_some());
        stored.fold(TimeRange::EMPTY, |all, span| all.hull(span.times))
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn it_knows_the_steps_that_a_list_of_flags_does() {
        let mut random = StdRng::seed_from_u64(1);
        let (mut timeline, mut is_known) = (Timeline::new(Millis(10)), [false; 40]);
        let all = Steps { start: Millis(-200), interval: Millis(10), count: 40 };
        for _ in 0..3000 {
            let first = Millis(random.random_range(-200..190));
            let times =
                TimeRange::new(first, (first + Millis(random.random_range(0..90))).min(all.last()));
            let (within, steps) = (all.within(times), timeline.steps(times));
            let is_put = steps.count > 0 && random.random_bool(0.6);
            if is_put {
                let times = TimeRange::new(steps.start, steps.last());
                timeline.put(Span { times, content: Content::Refused });
            } else {
                assert_eq!(timeline.cut(times), is_known[within.clone()].contains(&true));
            }
            is_known[within].fill(is_put);
            let last = is_known.iter().rposition(|known| !known);
            let expected = last.map(|last| {
                let first =
                    is_known[..last].iter().rposition(|&known| known).map_or(0, |at| at + 1);
                TimeRange::new(all.time(first), all.time(last))
            });
            assert_eq!(timeline.last_gap(TimeRange::new(all.start, all.last())), expected);
        }
    }
}
