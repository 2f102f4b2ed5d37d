//! The server's flags, and the options that follow from them.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PathBufValueParser, RangedU64ValueParser, TypedValueParser};
use clap::{ArgMatches, Args as _};

use super::logging::LogFlags;
use crate::api::{
    ExternalUrl, RoutePrefix, WebOptions, connections_within_file_limit, usable_memory,
};
use crate::cli::config::ConfigFiles;
use crate::cli::units::{
    ByteSize, positive_duration, positive_size, positive_span, size_with_unit, span,
};
use crate::engine::EngineOptions;
use crate::ingest::Limits;
use crate::model::{BadRegex, MatchOp, Matcher, Millis};
use crate::promql;

/// Stands in where the operating system does not say how much memory there is.
const ASSUMED_MEMORY: ByteSize = ByteSize(4 << 30);
/// What an active series takes, with room for a flush that lags.
const SERIES_BYTES: usize = 1024;
/// What a connection takes at most while it has no request in flight.
const CONNECTION_BYTES: usize = 128 << 10;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "serve")]
pub struct Args {
    #[command(flatten)]
    pub files: ConfigFiles,
    #[command(flatten)]
    pub storage: DataFolder,
    /// Prometheus's names for experimental parts of PromQL, separated by commas
    #[arg(long = "enable-feature", value_name = "NAMES", value_delimiter = ',')]
    pub features: Vec<String>,
    /// The memory to plan for, from which other limits follow [default: the machine's or cgroup's]
    #[arg(long = "memory.limit", value_name = "SIZE", value_parser = positive_size)]
    pub memory: Option<ByteSize>,
    #[command(flatten)]
    pub keeping: KeepingFlags,
    #[command(flatten)]
    pub web: WebFlags,
    #[command(flatten)]
    pub query: QueryFlags,
    #[command(flatten)]
    pub write: WriteFlags,
    /// The least time between two sendings of one alert to Alertmanager
    #[arg(long = "rules.alert.resend-delay", value_name = "DURATION", value_parser = positive_span)]
    #[arg(default_value = "1m", help_heading = "Rules")]
    pub resend_delay: Millis,
    #[command(flatten)]
    pub log: LogFlags,
    /// Each flag's value as it was given, for the status page.
    #[arg(skip)]
    shown: BTreeMap<String, String>,
}

#[derive(Clone, Debug, clap::Args)]
pub struct DataFolder {
    /// The data folder
    #[arg(long = "storage.tsdb.path", env = "PROMGRID_STORAGE_TSDB_PATH", value_name = "FOLDER")]
    #[arg(default_value = "data", value_parser = PathBufValueParser::new().try_map(local_folder))]
    pub path: PathBuf,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Storage")]
pub struct KeepingFlags {
    /// Delete samples older than this [default: keep all]
    #[arg(long = "storage.tsdb.retention.time", value_name = "DURATION", value_parser = span)]
    pub retention_time: Option<Millis>,
    /// Delete the oldest samples while the data is larger than this [default: keep all]
    #[arg(long = "storage.tsdb.retention.size", value_name = "SIZE")]
    #[arg(value_parser = size_with_unit)]
    pub retention_size: Option<ByteSize>,
    /// The most that summaries take, as a share of the raw data, or 16 MiB if that is more
    #[arg(long = "grids.max-share", value_name = "SHARE", value_parser = share)]
    #[arg(default_value = "0.2")]
    pub grid_share: f64,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Web")]
pub struct WebFlags {
    /// Where to listen. Port 0 picks a free one, which is logged
    #[arg(long = "web.listen-address", value_name = "HOST:PORT", value_parser = listen_address)]
    #[arg(default_value = "127.0.0.1:9490")]
    pub address: SocketAddr,
    /// Serve Thanos's APIs and OTLP over gRPC at this address
    #[arg(long = "grpc.listen-address", value_name = "HOST:PORT", value_parser = listen_address)]
    pub grpc_address: Option<SocketAddr>,
    /// Listen beyond loopback even with no credentials
    #[arg(long = "web.allow-anonymous")]
    pub allow_anonymous: bool,
    /// Allow deletions and snapshots over HTTP
    #[arg(long = "web.enable-admin-api")]
    pub admin_api: bool,
    /// Allow reloading the configuration with POST /-/reload
    #[arg(long = "web.enable-lifecycle")]
    pub lifecycle_api: bool,
    /// The other origins whose pages may call the API, anchored at both ends
    #[arg(long = "web.cors.origin", value_name = "REGEX", value_parser = origins)]
    pub cors_origin: Option<Matcher>,
    /// Where clients reach the server, if that is by another name or through a proxy
    #[arg(long = "web.external-url", value_name = "URL")]
    pub external_url: Option<ExternalUrl>,
    /// What every path starts with [default: the path of --web.external-url]
    #[arg(long = "web.route-prefix", value_name = "PATH")]
    pub route_prefix: Option<RoutePrefix>,
    /// Past this, the connection that has been idle longest is closed [default: from the memory]
    #[arg(long = "web.max-connections", value_name = "COUNT")]
    pub max_connections: Option<NonZero<usize>>,
    /// Close a connection that is idle for this long. One that stalls in a request gets a minute at most
    #[arg(long = "web.read-timeout", value_name = "DURATION", value_parser = positive_duration)]
    #[arg(default_value = "5m")]
    pub read_timeout: Duration,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Queries")]
pub struct QueryFlags {
    /// The longest that a query may wait and run
    #[arg(long = "query.timeout", value_name = "DURATION", value_parser = positive_duration)]
    #[arg(default_value = "2m")]
    pub timeout: Duration,
    /// How many queries run at once. Heavy ones take at most half of the places
    #[arg(long = "query.max-concurrency", value_name = "COUNT", default_value = "20")]
    pub max_concurrency: NonZero<usize>,
    /// How far back a selector looks for a series' last sample
    #[arg(long = "query.lookback-delta", value_name = "DURATION", value_parser = positive_span)]
    #[arg(default_value = "5m")]
    pub lookback: Millis,
    /// The memory of all running queries together [default: 30% of the memory]
    #[arg(long = "query.max-memory", value_name = "SIZE", value_parser = positive_size)]
    pub max_memory: Option<ByteSize>,
    /// The most steps in a range query
    #[arg(long = "query.max-steps", value_name = "COUNT", default_value = "11000")]
    pub max_steps: NonZero<usize>,
    /// The longest text of a query
    #[arg(long = "query.max-length", value_name = "SIZE", value_parser = positive_size)]
    #[arg(default_value_t = ByteSize::of(promql::Limits::default().max_bytes))]
    pub max_length: ByteSize,
    /// The most operators and calls in a query
    #[arg(long = "query.max-operators", value_name = "COUNT", value_parser = operator_count())]
    #[arg(default_value_t = promql::Limits::default().max_operators)]
    pub max_operators: usize,
    /// Log the queries that take this long, with their plans
    #[arg(long = "query.log-slower-than", value_name = "DURATION")]
    #[arg(value_parser = positive_duration, default_value = "5s")]
    pub slow_query: Duration,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Writes")]
pub struct WriteFlags {
    /// Refuse new series of the metrics that grow into this many, and all at 110% [default: 40% of the memory, at 1 KiB each]
    #[arg(long = "write.max-active-series", value_name = "COUNT")]
    pub max_active_series: Option<NonZero<usize>>,
    /// The largest request, once it is decompressed
    #[arg(long = "write.max-request-size", value_name = "SIZE", value_parser = positive_size)]
    #[arg(default_value_t = ByteSize::of(Limits::default().request_bytes))]
    pub request_size: ByteSize,
    /// The bodies of all unanswered writes together [default: 5% of the memory, or one request]
    #[arg(long = "write.max-bytes-in-flight", value_name = "SIZE", value_parser = positive_size)]
    pub bytes_in_flight: Option<ByteSize>,
    /// The most labels in a series
    #[arg(long = "write.max-labels", value_name = "COUNT")]
    #[arg(default_value_t = Limits::default().labels_per_series)]
    pub labels: usize,
    /// The longest label name
    #[arg(long = "write.max-label-name-size", value_name = "SIZE", value_parser = positive_size)]
    #[arg(default_value_t = ByteSize::of(Limits::default().label_name_bytes))]
    pub label_name_size: ByteSize,
    /// The longest label value
    #[arg(long = "write.max-label-value-size", value_name = "SIZE", value_parser = positive_size)]
    #[arg(default_value_t = ByteSize::of(Limits::default().label_value_bytes))]
    pub label_value_size: ByteSize,
    /// The most characters in all of an exemplar's labels
    #[arg(long = "write.max-exemplar-length", value_name = "COUNT")]
    #[arg(default_value_t = Limits::default().exemplar_chars)]
    pub exemplar_length: usize,
}

impl Args {
    /// Remembers how the flags were spelled.
    pub fn showing(mut self, matches: &ArgMatches) -> Self {
        for flag in Self::augment_args(clap::Command::new("")).get_arguments() {
            let values = matches.get_raw(flag.get_id().as_str()).into_iter().flatten();
            let value = Vec::from_iter(values.map(|value| value.to_string_lossy())).join(",");
            self.shown.extend(flag.get_long().map(|name| (name.into(), value)));
        }
        self
    }

    pub(super) fn options(&self) -> (WebOptions, EngineOptions) {
        let memory = self.memory.or_else(|| usable_memory().map(ByteSize));
        let memory = memory.unwrap_or(ASSUMED_MEMORY);
        let percent = |percent: usize| memory.bytes() / 100 * percent;
        let (mut web, mut engine) = (self.web_options(percent), self.engine_options(percent));
        engine.query.max_waiting = web.max_connections.div_ceil(8);
        let derived = [
            ("memory.limit", memory.to_string()),
            ("query.max-memory", ByteSize::of(engine.query.max_memory).to_string()),
            ("web.max-connections", web.max_connections.to_string()),
            ("write.max-active-series", engine.store.max_active_series.unwrap_or(0).to_string()),
            ("write.max-bytes-in-flight", ByteSize::of(web.max_bytes_in_flight).to_string()),
        ];
        web.flags.extend(derived.map(|(name, value)| (name.into(), value)));
        (web, engine)
    }

    fn web_options(&self, percent: impl Fn(usize) -> usize) -> WebOptions {
        let Self { web, query, write, .. } = self;
        let external_path = web.external_url.as_ref().map(|url| &url.path);
        let connections = (percent(5) / CONNECTION_BYTES).clamp(512, 4096);
        let in_flight = write.bytes_in_flight.map_or(percent(5), ByteSize::bytes);
        WebOptions {
            address: web.address,
            grpc_address: web.grpc_address,
            lifecycle_api: web.lifecycle_api,
            allow_anonymous: web.allow_anonymous,
            admin_api: web.admin_api,
            cors_origin: web.cors_origin.clone(),
            external_url: web.external_url.clone(),
            route_prefix: web.route_prefix.as_ref().or(external_path).cloned().unwrap_or_default(),
            max_connections: connections_within_file_limit(
                web.max_connections.map_or(connections, NonZero::get),
            ),
            stall_timeout: web.read_timeout.min(WebOptions::default().stall_timeout),
            idle_timeout: web.read_timeout,
            max_bytes_in_flight: in_flight.max(write.request_size.bytes()),
            max_steps: query.max_steps.get(),
            flags: self.shown.clone(),
        }
    }

    fn engine_options(&self, percent: impl Fn(usize) -> usize) -> EngineOptions {
        let Self { keeping, query, write, .. } = self;
        let mut options = EngineOptions::at(&self.storage.path);
        // As in Prometheus, a retention of zero is none.
        options.store.retention_time = keeping.retention_time.filter(|&time| time > Millis::ZERO);
        options.store.retention_bytes =
            keeping.retention_size.map(|size| size.0).filter(|&b| b > 0);
        options.store.max_active_series =
            Some(write.max_active_series.map_or(percent(40) / SERIES_BYTES, NonZero::get));
        options.grids.max_share = keeping.grid_share;
        options.ingest.limits = Limits {
            request_bytes: write.request_size.bytes(),
            labels_per_series: write.labels,
            label_name_bytes: write.label_name_size.bytes(),
            label_value_bytes: write.label_value_size.bytes(),
            exemplar_chars: write.exemplar_length,
        };
        options.query.timeout = query.timeout;
        options.query.max_concurrency = query.max_concurrency.get();
        options.query.slow_query = query.slow_query;
        options.query.limits = promql::Limits {
            max_bytes: query.max_length.bytes(),
            max_operators: query.max_operators,
        };
        options.query.lookback = query.lookback;
        options.query.max_memory = query.max_memory.map_or(percent(30), ByteSize::bytes);
        for feature in self.features.iter().map(|name| name.trim()).filter(|name| !name.is_empty())
        {
            if !options.query.features.enable(feature) {
                tracing::warn!(feature, "--enable-feature names something unknown, or always on");
            }
        }
        options
    }
}

/// `:9490` is every address. Of a name's addresses, one of IPv4 is preferred.
fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let text = if text.starts_with(':') { &format!("0.0.0.0{text}") } else { text };
    let found = text.to_socket_addrs().map_err(|cause| format!("expected HOST:PORT: {cause}"))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".into())
}

/// A URL would otherwise become a folder named `s3:`.
fn local_folder(path: PathBuf) -> Result<PathBuf, &'static str> {
    let fault = "a data folder is local; name a bucket under `bucket` in --config.file";
    if path.to_string_lossy().contains("://") { Err(fault) } else { Ok(path) }
}

fn operator_count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=promql::Limits::MOST_OPERATORS as u64)
}

fn origins(regex: &str) -> Result<Matcher, BadRegex> {
    Matcher::new("origin", MatchOp::Regex, regex)
}

fn share(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().filter(|share: &f64| share.is_finite() && *share >= 0.0);
    share.ok_or("expected a number that is not negative, such as 0.2")
}
