//! Tenants and other restrictions: what they hide, what they limit, and who uses what.

mod configuration;
mod limits;
mod random;
mod routes;
mod usage;

use promgrid::cli::client::Pairs;
use promgrid::ingest::{Encoder, Version};
use promgrid::model::Millis;
use serde_json::Value;

use super::running::{Home, Running};
use crate::support::labels;

const CONFIG: &str = r#"
tenants:
  - name: shop
    match: '{namespace=~"shop-.*"}'
    limits: {query_concurrency: 2}
  - name: bank
    match: '{team="bank"}'
tokens:
  - {file: all.token, roles: [read, write, admin]}
  - {file: shop.token, roles: [read, write, admin], tenant: shop}
  - {file: bank.token, roles: [read, write, admin], tenant: bank}
"#;

const OPERATOR: Asker<'_> = Asker { token: "all", header: "", parameters: &[] };
const SHOP: Asker<'_> = Asker { token: "shop", ..OPERATOR };
const BANK: Asker<'_> = Asker { token: "bank", ..OPERATOR };

/// A home with [`CONFIG`], and `more` after that.
fn home(more: &str) -> Home {
    let config = format!("{CONFIG}{more}");
    let tokens = [("all.token", "all"), ("shop.token", "shop"), ("bank.token", "bank")];
    Home::with(&[&tokens[..], &[("config.yml", &config)]].concat())
}

fn serve(home: &Home, flags: &[&str]) -> Running {
    let usual = [
        "--config.file=config.yml",
        "--web.enable-admin-api",
        "--web.enable-lifecycle",
        "--enable-feature=promql-experimental-functions",
    ];
    home.serve(&[&usual, flags].concat())
}

/// One way to be restricted.
#[derive(Clone, Copy, Debug)]
struct Asker<'a> {
    token: &'a str,
    /// The tenant header, unless it is empty.
    header: &'a str,
    parameters: Pairs<'a>,
}

impl Asker<'_> {
    fn headers(&self) -> Vec<(&'static str, String)> {
        let tenant = (!self.header.is_empty()).then(|| ("x-scope-orgid", self.header.into()));
        [("authorization", format!("Bearer {}", self.token))].into_iter().chain(tenant).collect()
    }

    fn target(&self, path: &str, parameters: Pairs<'_>) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        format!("{path}?{}", query.extend_pairs(parameters).extend_pairs(self.parameters).finish())
    }

    /// Sends a request such as `GET /path`, with no body.
    fn call(&self, server: &Running, request: &str, parameters: Pairs<'_>) -> (u16, String) {
        let headers = self.headers().into_iter().map(|(name, value)| format!("{name}: {value}"));
        let headers = Vec::from_iter(headers.chain(["Content-Length: 0".into()]));
        let headers = Vec::from_iter(headers.iter().map(String::as_str));
        let (status, _, body) = server.raw(&self.target(request, parameters), &headers);
        (status, String::from_utf8(body).unwrap())
    }

    fn post(
        &self,
        server: &Running,
        path: &str,
        content_type: &str,
        body: &[u8],
    ) -> (u16, Vec<u8>) {
        let own = self.headers();
        let own = own.iter().map(|(name, value)| (*name, value.as_str()));
        let headers = Vec::from_iter(own.chain([("content-type", content_type)]));
        let reply = server.client.post(&self.target(path, &[]), &headers, body).unwrap();
        (reply.status, reply.body)
    }

    fn send(&self, server: &Running, request: &mut Encoder) -> u16 {
        self.post(server, "/api/v1/write", "application/x-protobuf", &request.finish().body).0
    }

    /// Writes one sample of each series, named as in `m{job="a"}`.
    fn write(&self, server: &Running, series: &[&str]) -> u16 {
        let mut request = Encoder::new(Version::V1);
        let sample = [(Millis::now(), 1.0)];
        series.iter().for_each(|name| request.floats(&labels(name), sample));
        self.send(server, &mut request)
    }

    /// The `data` of a GET under `/api/v1/`.
    fn data(&self, server: &Running, endpoint: &str, parameters: Pairs<'_>) -> Value {
        let (status, body) = self.call(server, &format!("GET /api/v1/{endpoint}"), parameters);
        assert_eq!(status, 200, "{endpoint} {parameters:?}: {body}");
        serde_json::from_str::<Value>(&body).unwrap()["data"].take()
    }

    fn metric(&self, server: &Running, series: &str) -> f64 {
        let page = self.call(server, "GET /metrics", &[]).1;
        let value = page.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok());
        value.unwrap_or_else(|| panic!("no {series} in {page}"))
    }
}
