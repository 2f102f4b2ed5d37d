//! How a request comes by its restriction, and how the configuration is read.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Asker, BANK, OPERATOR, SHOP, home, serve};
use crate::api::running::{Home, Running};

const FORM: &str = "application/x-www-form-urlencoded";

fn filled(home: &Home, flags: &[&str]) -> Running {
    let server = serve(home, flags);
    let series = ["m{id=1, namespace=shop-a}", "m{id=2, team=bank}", "m{id=3, tenant_id=x}"];
    assert_eq!(OPERATOR.write(&server, &series), 204);
    server
}

fn ids(server: &Running, asker: Asker<'_>) -> Value {
    asker.data(server, "label/id/values", &[])
}

#[test]
fn conditions_narrow_one_another_and_none_widens() {
    let home = home("");
    let server = filled(&home, &[]);
    let everything = [("extra_filters[]", "{id=~'.*'}")];
    for (asker, expected) in [
        (Asker { header: "bank", ..OPERATOR }, json!(["2"])),
        (Asker { header: "x|shop", ..OPERATOR }, json!(["1", "3"])),
        (Asker { header: "bank", ..SHOP }, json!([])),
        (Asker { header: "bank|shop", ..SHOP }, json!(["1"])),
        (Asker { parameters: &everything, ..SHOP }, json!(["1"])),
        (
            Asker { parameters: &[("extra_label", "id=1"), ("extra_label", "id=2")], ..OPERATOR },
            json!([]),
        ),
        (Asker { parameters: &[("extra_label", "team=")], ..OPERATOR }, json!(["1", "3"])),
        (Asker { parameters: &[("extra_filters", "{id='3'}")], ..OPERATOR }, json!(["3"])),
    ] {
        assert_eq!(ids(&server, asker), expected, "{asker:?}");
    }

    // A client's form cannot add an alternative to what a proxy has put in the URL.
    let proxied = Asker { parameters: &[("extra_filters[]", "{id='2'}")], ..OPERATOR };
    let form = b"extra_filters[]={id=~'.*'}";
    let (_, body) = proxied.post(&server, "/api/v1/label/id/values", FORM, form);
    assert_eq!(body, br#"{"status":"success","data":["2"]}"#);
}

#[test]
fn a_restriction_that_cannot_be_read_is_refused() {
    let home = home("");
    let server = filled(&home, &[]);
    for parameter in [
        ("extra_label", ""),
        ("extra_label", "team"),
        ("extra_label", "=a"),
        ("extra_filters[]", ""),
        ("extra_filters[]", "{a"),
    ] {
        let (status, body) = OPERATOR.call(&server, "GET /api/v1/labels", &[parameter]);
        assert!(status == 400 && body.contains(parameter.0), "{parameter:?}: {body}");
    }
    let too_many = Vec::from_iter((0..300).map(|index| format!("{{l{index}='a'}}")));
    let too_many = Vec::from_iter(too_many.iter().map(|own| ("extra_filters[]", own.as_str())));
    assert_eq!(OPERATOR.call(&server, "GET /api/v1/labels", &too_many).0, 400);
    for headers in [
        &["X-Scope-OrgID: "][..],
        &["X-Scope-OrgID: a|"],
        &["X-Scope-OrgID: a b"],
        &["X-Scope-OrgID: shop", "X-Scope-OrgID: bank"],
    ] {
        let headers = [headers, &["Authorization: Bearer all"]].concat();
        assert_eq!(server.raw("GET /api/v1/labels", &headers).0, 400, "{headers:?}");
    }
    assert_eq!(Asker { header: "a|b", ..OPERATOR }.write(&server, &["m"]), 400);
}

#[test]
fn the_header_can_be_another_or_none() {
    for (setting, by_usual, by_other) in [("X-Team", 3, 1), ("none", 3, 3), ("''", 3, 3)] {
        let home = home(&format!("tenant_header: {setting}"));
        let server = filled(&home, &[]);
        let count = |header| {
            let body =
                server.raw("GET /api/v1/label/id/values", &["Authorization: Bearer all", header]).2;
            serde_json::from_slice::<Value>(&body).unwrap()["data"].as_array().unwrap().len()
        };
        assert_eq!([count("X-Scope-OrgID: bank"), count("X-Team: bank")], [by_usual, by_other]);
    }
}

#[test]
fn a_user_can_have_roles_and_a_tenant() {
    let home = home("users: [{name: ann, roles: [read], tenant: bank}]");
    let hash = bcrypt::hash("password", 4).unwrap();
    home.put("web.yml", &format!("basic_auth_users: {{ann: '{hash}', bob: '{hash}'}}"));
    let server = filled(&home, &["--web.config.file=web.yml"]);
    let ask = |user, request| {
        let pair = BASE64_STANDARD.encode(format!("{user}:password"));
        let (status, _, body) =
            server.raw(request, &[&format!("Authorization: Basic {pair}"), "Content-Length: 0"]);
        (status, serde_json::from_slice::<Value>(&body).unwrap_or_default()["data"].take())
    };
    assert_eq!(ask("ann", "GET /api/v1/label/id/values"), (200, json!(["2"])));
    assert_eq!(ask("bob", "GET /api/v1/label/id/values"), (200, json!(["1", "2", "3"])));
    assert_eq!(ask("ann", "POST /api/v1/write").0, 403);
    assert_eq!(ask("bob", "POST /-/reload").0, 200);
}

#[test]
fn a_reload_by_request_changes_tenants_and_a_bad_file_changes_nothing() {
    let home = home("");
    let server = filled(&home, &[]);
    let reload = |config: &str| {
        home.put("config.yml", config);
        OPERATOR.call(&server, "POST /-/reload", &[])
    };
    assert_eq!(reload(&super::CONFIG.replace(r#"{team="bank"}"#, r#"{id="3"}"#)).0, 200);
    assert_eq!(ids(&server, BANK), json!(["3"]));

    let token = "tokens: [{file: all.token, roles: [read], tenant: a}]";
    for (config, cause) in [
        ("tenants: [{name: a}, {name: a}]", "two tenants"),
        ("tenants: [{name: 'a|b'}]", "name"),
        ("tenants: [{name: a, match: '{a'}]", "match"),
        ("tenants: [{name: a, limits: {query_concurrency: 0}}]", "zero"),
        ("tenants: [{name: a, limits: {series: 1}}]", "series"),
        ("tenants: [{name: a, limits: {query_memory: lots}}]", "size"),
        ("users: [{name: nobody, roles: [read]}]", "basic_auth_users"),
        ("tenant_header: 'a b'", "header"),
        (token, "not among the tenants"),
    ] {
        let (status, body) = reload(config);
        assert!(status == 500 && body.contains(cause), "{config}: {body}");
        assert_eq!(ids(&server, BANK), json!(["3"]));
    }
    let (status, _, body) = Running::start(&[]).raw("POST /-/reload", &["Content-Length: 0"]);
    assert!(status == 403 && String::from_utf8(body).unwrap().contains("--web.enable-lifecycle"));
}
