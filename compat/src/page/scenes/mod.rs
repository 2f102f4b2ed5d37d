//! What a person does on the page, and what they must then see.

mod editing;
mod graphs;
mod looks;
mod profiles;
mod queries;
mod retention;
mod status;
mod trouble;

use anyhow::Result;

use super::Stage;

pub type Scene = fn(&mut Stage) -> Result<()>;

pub const WITHOUT_DATA: &[(&str, Scene)] = &[("an empty server", trouble::empty_server)];

pub const WITH_DATA: &[(&str, Scene)] = &[
    ("markup in the data", looks::markup),
    ("the keyboard alone", editing::keyboard),
    ("completion inside a word", editing::inside_a_word),
    ("completion among thousands", editing::among_thousands),
    ("zooming and sharing", graphs::zoom_and_share),
    ("long ranges", graphs::long_ranges),
    ("twenty series", graphs::twenty_series),
    ("large numbers and long labels", graphs::figures),
    ("the band of an approximate answer", graphs::band),
    ("a heat map", graphs::heat_map),
    ("the table", queries::table),
    ("the plan", queries::plan),
    ("misspelt names", queries::misspellings),
    ("other mistakes", queries::mistakes),
    ("times as typed", queries::times),
    ("a profile of values", profiles::values),
    ("a profile of rates and histograms", profiles::rates),
    ("a profile of many groups", profiles::many_groups),
    ("themes", looks::themes),
    ("a phone", looks::phone),
    ("grids", status::grids),
    ("usage", status::usage),
    ("running and costliest queries", status::activity),
    ("rules and alerts", status::rules),
    ("cardinality", status::cardinality),
    ("where only summaries are left", retention::summaries_alone),
    ("a server that hangs", trouble::hung_server),
    ("a server that is gone", trouble::server_gone),
];

const RATES: &str = "sum by (job) (rate(http_requests_total[5m]))";
const LINES: &str = ".shapes .line";
const RUN: &str = "#query-form .primary";
/// Past the brand, the views and the theme.
const TABS_TO_THE_BOX: usize = 10;
