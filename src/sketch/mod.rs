//! Mergeable summaries that know nothing of time series. Imports `model`.
