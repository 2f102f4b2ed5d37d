//! Credentials, roles and tenants, on every method.

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use promgrid::api::Access;
use promgrid::api::grpc::messages::query::{QueryRangeRequest, QueryRequest};
use promgrid::api::grpc::messages::store::{LabelNamesRequest, LabelValuesRequest, SeriesRequest};
use promgrid::api::grpc::messages::{ExemplarsRequest, MetadataRequest};
use promgrid::api::grpc::methods;
use promgrid::ingest::{Encoder, FloatSample, Points, Version};
use promgrid::model::{Exemplar, Metadata, MetricKind, Millis};
use prost::bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType, encode_key};
use prost::{DecodeError, Message};
use tonic::{Code, Status};

use super::otlp::gauge;
use super::{EXPORT, Grpc, Shard, matchers};
use crate::api::running::Home;
use crate::support::labels;

const CONFIG: &str = r#"
tenants: [{name: shop, match: '{team="shop"}'}]
tokens:
  - {file: all, roles: [read, write]}
  - {file: shop, roles: [read, write], tenant: shop}
  - {file: admin, roles: [admin]}
"#;

fn guarded() -> Shard {
    Shard::with(CONFIG, &["all", "shop", "admin"].map(|name| (name, name)), &[])
}

/// Any message, with all its fields, whether or not promgrid's own types have them.
#[derive(Clone, Debug, Default, PartialEq)]
struct Opaque(Vec<u8>);

impl Message for Opaque {
    fn encode_raw(&self, out: &mut impl BufMut) {
        out.put_slice(&self.0);
    }

    /// It takes the rest of the message with the first field.
    fn merge_field(
        &mut self,
        tag: u32,
        kind: WireType,
        rest: &mut impl Buf,
        _: DecodeContext,
    ) -> Result<(), DecodeError> {
        encode_key(tag, kind, &mut self.0);
        self.0.put(rest);
        Ok(())
    }

    fn encoded_len(&self) -> usize {
        self.0.len()
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}

/// Asks a method for all that it has. A new method fails here until it is given a request.
fn ask(grpc: &Grpc, path: &'static str) -> Result<Vec<Opaque>, Status> {
    let (all, end) = (r#"{__name__=~".+"}"#, 10_000);
    let (query, matchers) = (all.to_owned(), matchers(all));
    let request = match path.rsplit('/').next().unwrap() {
        "Check" | "Info" | "Rules" => Vec::new(),
        "Query" => QueryRequest { query, time: 5, ..Default::default() }.encode_to_vec(),
        "QueryRange" => {
            QueryRangeRequest { query, end: 5, interval: 1, ..Default::default() }.encode_to_vec()
        }
        "Series" => SeriesRequest { end, matchers, ..Default::default() }.encode_to_vec(),
        "LabelNames" => LabelNamesRequest { end, ..Default::default() }.encode_to_vec(),
        "LabelValues" => {
            LabelValuesRequest { label: "team".into(), end, ..Default::default() }.encode_to_vec()
        }
        "Exemplars" => ExemplarsRequest { query, start: 0, end }.encode_to_vec(),
        "MetricMetadata" => MetadataRequest { metric: String::new(), limit: -1 }.encode_to_vec(),
        "Export" => ExportMetricsServiceRequest::default().encode_to_vec(),
        other => panic!("no request for {other}"),
    };
    grpc.call(path, Opaque(request))
}

/// A series with an exemplar and metadata, all of which name the team.
fn write(shard: &Shard, team: &str, time: Millis) {
    let points = Points {
        floats: vec![FloatSample { time, start: Millis::ZERO, value: 1.0 }],
        exemplars: vec![Exemplar { labels: [("trace", team)].into(), time, value: 1.0 }],
        ..Points::default()
    };
    let metadata = Metadata { kind: MetricKind::Gauge, help: team.into(), unit: String::new() };
    let mut request = Encoder::new(Version::V2);
    let series = labels(&format!(r#"{team}_size{{team="{team}", {team}_id="1"}}"#));
    request.series(&series, &points, Some(&metadata));
    let headers = [("content-type", Version::V2.content_type()), ("authorization", "Bearer all")];
    let reply = shard.server.client.post("/api/v1/write", &headers, &request.finish().body);
    reply.unwrap().success().unwrap();
}

#[test]
fn every_method_but_health_needs_credentials_and_its_role() {
    let shard = guarded();
    for method in methods() {
        let code = |grpc: &Grpc| ask(grpc, method.path).map_or_else(|own| own.code(), |_| Code::Ok);
        let tokens = ["wrong", "admin", "all"].map(|token| code(&shard.grpc.with_token(token)));
        let expected = match method.access {
            Access::Open => (Code::Ok, [Code::Ok; 3]),
            _ => (Code::Unauthenticated, [Code::Unauthenticated, Code::PermissionDenied, Code::Ok]),
        };
        assert_eq!((code(&shard.grpc), tokens), expected, "{}", method.path);
        assert_eq!(method.access == Access::Open, method.path.contains("Health"));
    }
    let unknown = shard.grpc.call::<()>("/thanos.WriteableStore/RemoteWrite", ()).unwrap_err();
    assert_eq!(unknown.code(), Code::Unimplemented);
}

#[test]
fn no_method_tells_a_tenant_anything_of_anothers_data() {
    let shard = guarded();
    let (owner, tenant) = (shard.grpc.with_token("all"), shard.grpc.with_token("shop"));
    let walk = |grpc: &Grpc| Vec::from_iter(methods().map(|own| ask(grpc, own.path).unwrap()));
    write(&shard, "shop", Millis(2000));
    let alone = walk(&owner);
    write(&shard, "bank", Millis(1000));

    assert_eq!(walk(&tenant), alone);
    assert_eq!(walk(&owner.with("x-scope-orgid", "shop")), alone);
    let shows = |reply: &[Opaque], team: &str| {
        reply.iter().any(|own| memchr::memmem::find(&own.0, team.as_bytes()).is_some())
    };
    let showing =
        |team, replies: &[Vec<Opaque>]| replies.iter().filter(|own| shows(own, team)).count();
    assert_eq!((showing("shop", &alone), showing("bank", &walk(&owner))), (7, 7));
    assert_eq!(showing("bank", &walk(&tenant.with("x-scope-orgid", "bank"))), 0);
}

#[test]
fn a_tenant_is_not_shown_the_servers_own_rules() {
    let rules = "groups: [{name: bank, rules: [{record: bank, expr: vector(1)}]}]";
    let shard = Shard::with("rule_files: [rules.yml]", &[("rules.yml", rules)], &[]);
    let groups = |grpc: &Grpc| ask(grpc, "/thanos.Rules/Rules").unwrap().len();
    assert_eq!((groups(&shard.grpc), groups(&shard.grpc.with("x-scope-orgid", "shop"))), (1, 0));
}

#[test]
fn an_external_label_does_not_decide_a_tenants_own_matcher() {
    let shard = Shard::with("tenants: [{name: zero, match: '{shard=\"0\"}'}]", &[], &[]);
    shard.server.write(&[(r#"m{shard="1", secret="yes"}"#, &[(1000, 1.0)])]);
    let tenant = shard.grpc.with("x-scope-orgid", "zero");
    for method in methods() {
        let reply = ask(&tenant, method.path).unwrap();
        assert!(reply.iter().all(|own| memchr::memmem::find(&own.0, b"secret").is_none()));
    }
}

#[test]
fn a_tenant_writes_its_own_series_and_no_others() {
    let shard = guarded();
    let tenant = shard.grpc.with_token("shop");
    for request in [gauge("mine", &[], 1.0), gauge("theirs", &[("team", "bank")], 1.0)] {
        // Whether a refusal is a status or a partial success is the ingester's business.
        tenant.call::<()>(EXPORT, request).ok();
    }
    let request = SeriesRequest { end: i64::MAX, ..super::store::request(r#"{shard="0"}"#) };
    let stored = super::store::names(&shard.grpc.with_token("all"), request);
    assert_eq!(stored, [labels(r#"mine{shard="0", team="shop"}"#)]);
}

#[test]
fn only_loopback_is_served_without_credentials() {
    let complaint = Home::with(&[]).run(&["--grpc.listen-address=0.0.0.0:0"]).unwrap_err();
    assert!(complaint.contains("refusing to serve 0.0.0.0:0 without credentials"), "{complaint}");
}
