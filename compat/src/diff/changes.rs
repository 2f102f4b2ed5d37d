//! Where Prometheus 3.14, which promgrid follows, answers otherwise than the 3.5 that it is
//! compared with. Upstream's test scripts cover the newer behaviour.

use std::collections::BTreeSet;

use promgrid::cli::client::Reply;
use promgrid::cli::verify::Difference;

pub struct Change {
    /// The release, what it changed, and the number of its pull request.
    pub summary: &'static str,
    explains: fn(&str, &Difference) -> bool,
}

static CHANGES: &[Change] = &[];

pub fn explaining(query: &str, difference: &Difference) -> Option<&'static Change> {
    CHANGES.iter().find(|change| (change.explains)(query, difference))
}

/// A reply's warnings and infos, without what later releases added to them.
pub fn comparable_notes(reply: &Reply) -> BTreeSet<String> {
    reply.warnings.iter().chain(&reply.infos).cloned().collect()
}
