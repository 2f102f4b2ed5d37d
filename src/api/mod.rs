//! HTTP: routes, parameters, JSON, credentials and the built-in page. Imports `engine` and below.
//!
//! A request comes in through `connection`, passes the `gate` that guards each of the `routes`,
//! waits in one of the engine's lanes, and is answered by one of the `handlers` with a `reply`.

mod accept;
mod app;
mod body;
mod caller;
mod connection;
mod error;
mod gate;
pub mod grpc;
mod handlers;
mod machine;
mod metrics;
mod options;
pub mod page;
mod params;
mod reply;
mod routes;
mod security;
mod server;

pub use caller::TenantHeader;
pub use machine::{connections_within_file_limit, usable_memory};
pub use options::{ExternalUrl, RoutePrefix, Settings, WebOptions};
pub use params::{parse_span, parse_time};
pub use routes::{Access, Route, routes};
pub use security::{Role, Security, SecurityError, TokenFile, User, WebConfig};
pub use server::{ServeError, Server};
