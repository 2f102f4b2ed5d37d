//! Profiles and findings: what a metric's values look like, in total and by group, and which
//! groups stand out. Imports `exec` and below.
//!
//! Groups are known from the labels before a sample is read. So they are profiled one after the
//! other, and each is cut down to its figures at once: memory holds a few sketches, not one a group.

mod findings;
mod pass;
mod report;
mod rest;
mod sketches;
mod source;

pub use findings::{BadThreshold, Thresholds};
pub use report::Report;

use crate::exec::ExecError;
use crate::model::{Budget, Cancel, Matcher, TimeRange};
use crate::store::Store;

pub const DEFAULT_MAX_GROUPS: usize = 10_000;

#[derive(Clone, Debug)]
pub struct Request {
    /// A series that several of them select counts once.
    pub selectors: Vec<Vec<Matcher>>,
    pub range: TimeRange,
    pub by: Vec<String>,
    /// The groups with the most series are listed, and the others pooled.
    pub max_groups: usize,
    /// Profiles this label's value in each series, instead of the samples.
    pub label: Option<String>,
    pub thresholds: Thresholds,
}

pub fn run(
    request: &Request,
    store: &Store,
    budget: &Budget,
    cancel: &Cancel,
) -> Result<Report, ExecError> {
    let selection = store.select_any(&request.selectors, request.range)?;
    let texts = request.by.iter().chain(&request.label).map(|name| selection.text_bytes(name));
    let mut held =
        budget.reserve(selection.len() * pass::BYTES_PER_SERIES + texts.sum::<usize>())?;
    let source = source::Source::new(request, selection);
    let layout = pass::Layout::new(&source.labels, &request.by, request.max_groups);
    held.grow(layout.labels.len() * report::BYTES_PER_GROUP)?;
    let figures = layout.profile(&source, cancel)?;

    Ok(Report::new(layout, figures, request.thresholds, held))
}
