//! The requests that Grafana sends when a dashboard is opened.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use promgrid::cli::client::{Client, When};
use promgrid::cli::demo::cluster::SCRAPE_INTERVAL;
use promgrid::dashboard::{self, Datasource, DatasourceError, Request};
use promgrid::model::{Labels, Millis, TimeRange};
use promgrid::promql::format_duration;

/// One dashboard at one zoom.
pub struct View {
    pub dashboard: String,
    pub range: Millis,
    pub requests: Vec<Request>,
}

/// Its variables take the values that Grafana would select from `client`'s answers.
pub fn open(
    files: &[PathBuf],
    ranges: &[Millis],
    end: Millis,
    client: &impl Datasource,
) -> Result<Vec<View>> {
    let mut views = Vec::new();
    for file in files {
        for dashboard in dashboard::read(file)?.dashboards {
            let title = dashboard.title.clone().unwrap_or_else(|| file.display().to_string());
            for &range in ranges {
                let view = dashboard::View::of(TimeRange::new(end - range, end));
                let view = dashboard::View { scrape_interval: SCRAPE_INTERVAL, ..view };
                let opened = dashboard.open(&view, client);
                ensure!(opened.warnings.is_empty(), "{title}: {}", opened.warnings.join("; "));
                views.push(View { dashboard: title.clone(), range, requests: opened.requests });
            }
        }
    }
    Ok(views)
}

/// With other values of the variables that have several to choose from.
pub fn open_otherwise(
    files: &[PathBuf],
    range: Millis,
    end: Millis,
    client: &Client,
) -> Result<Vec<View>> {
    open(files, &[range], end, &LaterValues(client))
}

/// Offers only the later half of each label's values.
struct LaterValues<'a>(&'a Client);

type Found<T> = Result<Vec<T>, DatasourceError>;

impl Datasource for LaterValues<'_> {
    fn label_values(&self, label: &str, selector: Option<&str>, range: TimeRange) -> Found<String> {
        let mut values = Datasource::label_values(self.0, label, selector, range)?;
        Ok(values.split_off(values.len() / 2))
    }

    fn label_names(&self, selector: Option<&str>, range: TimeRange) -> Found<String> {
        Datasource::label_names(self.0, selector, range)
    }

    fn series(&self, selector: &str, range: TimeRange) -> Found<Labels> {
        Datasource::series(self.0, selector, range)
    }

    fn query_result(&self, query: &str, time: Millis) -> Found<(Option<Labels>, f64)> {
        self.0.query_result(query, time)
    }
}

/// Tells apart the requests of one run, in one line.
pub fn key(request: &Request) -> String {
    let query = Vec::from_iter(request.text.split_whitespace()).join(" ");
    match request.when {
        When::Instant(_) => query,
        When::Range(steps) => {
            format!("{query} # {} steps of {}", steps.count, format_duration(steps.interval))
        }
    }
}
