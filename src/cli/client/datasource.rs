//! Answers the variables of dashboards from a server.

use serde::de::DeserializeOwned;

use super::{Client, ResultType, When, seconds};
use crate::dashboard::{Datasource, DatasourceError};
use crate::model::{Labels, Millis, TimeRange, is_plain_label_name};

type Result<T> = std::result::Result<Vec<T>, DatasourceError>;

impl Datasource for Client {
    fn label_values(&self, label: &str, series: Option<&str>, range: TimeRange) -> Result<String> {
        self.look_up(&format!("/api/v1/label/{}/values", in_path(label)), series, range)
    }

    fn label_names(&self, selector: Option<&str>, range: TimeRange) -> Result<String> {
        self.look_up("/api/v1/labels", selector, range)
    }

    fn series(&self, selector: &str, range: TimeRange) -> Result<Labels> {
        self.look_up("/api/v1/series", Some(selector), range)
    }

    fn query_result(&self, query: &str, time: Millis) -> Result<(Option<Labels>, f64)> {
        let data = self.query(query, When::Instant(time), &[])?.data()?;
        let samples = data.series.into_iter().filter_map(|series| {
            let value = series.points.first()?.1.float()?;
            Some(((data.result_type != ResultType::Scalar).then_some(series.labels), value))
        });
        Ok(samples.collect())
    }
}

impl Client {
    fn look_up<T: DeserializeOwned>(
        &self,
        path: &str,
        selector: Option<&str>,
        range: TimeRange,
    ) -> Result<T> {
        let (start, end) = (seconds(range.first), seconds(range.last));
        let mut parameters = vec![("start", &*start), ("end", &*end)];
        parameters.extend(selector.map(|selector| ("match[]", selector)));
        let found: anyhow::Result<Option<Vec<T>>> = self.data(path, &parameters);
        Ok(found.map_err(|cause| format!("{cause:#}"))?.unwrap_or_default())
    }
}

/// Prometheus's escaping of a name that is not plain, which also keeps it one part of a path.
fn in_path(label: &str) -> String {
    if is_plain_label_name(label) {
        return label.into();
    }
    let escaped = label.chars().map(|own| match own {
        '_' => "__".into(),
        _ if own.is_ascii_alphanumeric() => own.to_string(),
        _ => format!("_{:x}_", u32::from(own)),
    });
    format!("U__{}", String::from_iter(escaped))
}
