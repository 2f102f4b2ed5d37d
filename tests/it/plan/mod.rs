//! Query-time summaries and profiles, on a real store.

pub mod memory;
mod operators;
mod profiles;

use promgrid::model::{Budget, Cancel, TimeRange};
use promgrid::profile::{self, DEFAULT_MAX_GROUPS, Request, Thresholds};
use promgrid::promql::parse_selector;

use crate::support::Fixture;

fn profile_request(selector: &str, by: &[&str]) -> Request {
    Request {
        selectors: vec![parse_selector(selector).unwrap()],
        range: TimeRange::ALL,
        by: by.iter().map(|&name| name.into()).collect(),
        max_groups: DEFAULT_MAX_GROUPS,
        label: None,
        thresholds: Thresholds::default(),
    }
}

fn run_profile(fixture: &Fixture, request: &Request) -> profile::Report {
    profile::run(request, fixture.engine.store(), &Budget::unlimited(), &Cancel::default()).unwrap()
}
