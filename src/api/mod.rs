//! HTTP: routes, parameters, JSON, credentials and the built-in page. Imports `engine` and below.

pub mod page;
