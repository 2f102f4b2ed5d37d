//! Every route, with who may call it and where it runs. Nothing is served that is not listed here.

use axum::http::{HeaderMap, Method};
use axum::response::Response;

use super::Role;
use super::app::Call;
use super::handlers::{admin, federate, lookup, profile, query, read, rules, status, usage, write};
use super::page::{ASSETS, Asset};
use super::reply::Reply;
use crate::engine::{ApiError, Lane};
use crate::model::Cancel;

#[derive(Clone, Copy)]
pub struct Route {
    pub path: &'static str,
    pub methods: &'static [Method],
    pub access: Access,
    pub(super) handler: Handler,
    /// Words its errors, if its clients do not read Prometheus's.
    pub(super) refusal: Option<fn(&HeaderMap, ApiError) -> Response>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Open,
    Needs(Role),
}

#[derive(Clone, Copy)]
pub(super) enum Handler {
    /// Never blocks, so it runs where the request arrived.
    Immediate(fn(&Call) -> Reply),
    /// Blocks briefly, and runs while the server starts or stops too.
    Chore(fn(&Call) -> Reply),
    Queued(Lane, fn(&Call, &Cancel) -> Reply),
    /// As `Queued`, with a body that is no form.
    Protobuf(Lane, fn(&Call, &Cancel) -> Reply),
    /// Chooses its lane by its plan.
    Query {
        is_range: bool,
    },
    Page(&'static Asset),
    Unknown,
}

const GET: &[Method] = &[Method::GET, Method::HEAD];
const GET_OR_POST: &[Method] = &[Method::GET, Method::HEAD, Method::POST];
const POST: &[Method] = &[Method::POST];
const POST_OR_PUT: &[Method] = &[Method::POST, Method::PUT];

pub fn routes() -> impl Iterator<Item = Route> {
    use Handler::{Chore, Immediate, Protobuf, Query, Queued};
    use Lane::{Admin, Cheap, Heavy, Lookup, Status, Write};

    let route = |access| {
        move |path, methods, handler| Route { path, methods, access, handler, refusal: None }
    };
    let open = route(Access::Open);
    let read = route(Access::Needs(Role::Read));
    let write = route(Access::Needs(Role::Write));
    let admin = route(Access::Needs(Role::Admin));
    let otlp = |path| Route {
        refusal: Some(write::otlp_refusal),
        ..write(path, POST, Protobuf(Write, write::otlp))
    };
    [
        open("/-/healthy", GET, Immediate(status::healthy)),
        open("/-/ready", GET, Immediate(status::ready)),
        write("/api/v1/write", POST, Protobuf(Write, write::remote_write)),
        otlp("/api/v1/otlp/v1/metrics"),
        otlp("/v1/metrics"),
        read("/api/v1/query", GET_OR_POST, Query { is_range: false }),
        read("/api/v1/query_range", GET_OR_POST, Query { is_range: true }),
        read("/api/v1/explain", GET_OR_POST, Queued(Cheap, query::explain)),
        read("/api/v1/format_query", GET_OR_POST, Queued(Cheap, query::format)),
        read("/api/v1/profile", GET_OR_POST, Queued(Heavy, profile::profile)),
        read("/api/v1/read", POST, Protobuf(Heavy, read::remote_read)),
        read("/api/v1/labels", GET_OR_POST, Queued(Lookup, lookup::label_names)),
        read("/api/v1/label/{name}/values", GET_OR_POST, Queued(Lookup, lookup::label_values)),
        read("/api/v1/series", GET_OR_POST, Queued(Lookup, lookup::series)),
        read("/api/v1/query_exemplars", GET_OR_POST, Queued(Lookup, lookup::exemplars)),
        read("/api/v1/metadata", GET, Queued(Lookup, lookup::metadata)),
        read("/federate", GET, Queued(Cheap, federate::federate)),
        read("/api/v1/status/tsdb", GET, Queued(Lookup, status::cardinality)),
        read("/api/v1/status/usage", GET_OR_POST, Queued(Heavy, usage::usage)),
        read("/api/v1/status/retention", GET_OR_POST, Queued(Heavy, usage::retention)),
        read("/api/v1/status/active_queries", GET, Queued(Status, usage::active_queries)),
        read("/api/v1/status/top_queries", GET, Queued(Status, usage::top_queries)),
        read("/api/v1/grids", GET, Queued(Status, status::grids)),
        read("/metrics", GET, Chore(status::metrics)),
        read("/api/v1/status/buildinfo", GET, Immediate(status::build)),
        read("/api/v1/status/runtimeinfo", GET, Immediate(status::runtime)),
        read("/api/v1/status/config", GET, Chore(status::config)),
        read("/api/v1/status/flags", GET, Immediate(status::flags)),
        read("/api/v1/rules", GET, Queued(Status, rules::rules)),
        read("/api/v1/alerts", GET, Queued(Status, rules::alerts)),
        read("/api/v1/alertmanagers", GET, Queued(Status, rules::alertmanagers)),
        write("/api/v1/rules/backfill", POST, Queued(Heavy, rules::backfill)),
        read("/graph", GET, Immediate(rules::graph)),
        read("/api/v1/targets", GET, Immediate(status::targets)),
        admin("/api/v1/admin/tsdb/delete_series", POST_OR_PUT, Queued(Admin, admin::delete)),
        admin("/api/v1/admin/tsdb/clean_tombstones", POST_OR_PUT, Queued(Admin, admin::clean)),
        admin("/api/v1/admin/tsdb/snapshot", POST_OR_PUT, Queued(Admin, admin::snapshot)),
        admin("/api/v1/admin/cancel_query", POST_OR_PUT, Queued(Status, admin::cancel_query)),
        admin("/-/reload", POST_OR_PUT, Chore(admin::reload)),
    ]
    .into_iter()
    .chain(ASSETS.iter().map(move |asset| read(asset.path, GET, Handler::Page(asset))))
}

/// Stands for every other path.
pub(super) const UNKNOWN: Route = Route {
    path: "unknown",
    methods: GET,
    access: Access::Needs(Role::Read),
    handler: Handler::Unknown,
    refusal: None,
};
