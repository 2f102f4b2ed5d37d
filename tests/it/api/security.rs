//! Credentials, roles, origins and hosts.

use base64::prelude::{BASE64_STANDARD, Engine};
use promgrid::api::{Access, Role, routes};

use super::running::{Home, Running};

const TOKENS: &str = "
tokens:
  - {file: write.token, roles: [write]}
  - {file: read.token, roles: [read]}
  - {file: admin.token, roles: [admin]}
";

fn guarded() -> (Home, Running) {
    let hash = bcrypt::hash("secret:password", 4).unwrap();
    let home = Home::with(&[
        ("etc/web.yml", &format!("basic_auth_users:\n  ann: {hash}\n")),
        ("etc/config.yml", TOKENS),
        ("etc/write.token", "secret-write\n"),
        ("etc/read.token", "\u{feff}secret-read\r\n"),
        ("etc/admin.token", "secret-admin"),
    ]);
    let files = ["--web.config.file=etc/web.yml", "--config.file=etc/config.yml"];
    let flags = ["--web.enable-admin-api", "--web.enable-lifecycle", "--log.level=debug"];
    let server = home.serve(&[&files[..], &flags].concat());
    (home, server)
}

fn basic(pair: &str) -> String {
    format!("Authorization: Basic {}", BASE64_STANDARD.encode(pair))
}

fn bearer(token: &str) -> String {
    format!("Authorization: Bearer {token}")
}

#[test]
fn every_route_but_the_two_probes_needs_its_role() {
    let (_home, server) = guarded();
    let open = routes().filter(|route| route.access == Access::Open).map(|route| route.path);
    assert_eq!(Vec::from_iter(open), ["/-/healthy", "/-/ready"]);

    let all = [Role::Write, Role::Read, Role::Admin];
    let callers: [(String, Option<&[Role]>); _] = [
        ("X-Nothing: 1".into(), None),
        (bearer(""), None),
        (bearer("secret-wrong"), None),
        (basic("ann:secret:password"), Some(&all)),
        (basic("ann:secret-wrong"), None),
        (basic("bob:secret:password"), None),
        (bearer("secret-write"), Some(&[Role::Write])),
        (bearer("secret-read"), Some(&[Role::Read])),
        (bearer("secret-admin"), Some(&[Role::Admin])),
    ];
    for route in routes() {
        // The role is worked out from the path, so that a wrong entry in the table shows.
        let role = match route.path {
            "/-/healthy" | "/-/ready" => None,
            "/api/v1/write" | "/api/v1/otlp/v1/metrics" | "/v1/metrics" => Some(Role::Write),
            "/api/v1/rules/backfill" => Some(Role::Write),
            "/-/reload" => Some(Role::Admin),
            path if path.contains("/admin/") => Some(Role::Admin),
            _ => Some(Role::Read),
        };
        for method in route.methods {
            let request = format!("{method} {}", route.path.replace("{name}", "job"));
            for (header, roles) in &callers {
                let (status, _, body) = server.raw(&request, &[header, "Content-Length: 0"]);
                let expected = match (role, roles) {
                    (Some(_), None) => Some(401),
                    (Some(role), Some(roles)) if !roles.contains(&role) => Some(403),
                    _ => None,
                };
                let refusal = [401, 403, 404, 405].contains(&status).then_some(status);
                assert_eq!(refusal, expected, "{request} with {header}");
                assert!(!String::from_utf8_lossy(&body).contains("secret"), "{request}");
            }
        }
    }
    assert_eq!(server.raw("GET /no/such/path", &[]).0, 401);
    assert!(!server.log().contains("secret") && !server.log().contains("$2b$"));
}

#[test]
fn a_reload_replaces_credentials_and_a_broken_file_keeps_them() {
    let (home, server) = guarded();
    let status = |header: String| server.raw("GET /api/v1/labels", &[&header]).0;
    assert_eq!(status(basic("ann:secret:password")), 200);

    home.put("etc/read.token", "secret-new");
    home.put("etc/web.yml", "basic_auth_users:\n  ann: secret-in-the-clear\n");
    assert!(!server.reload());
    assert_eq!([status(bearer("secret-read")), status(bearer("secret-new"))], [200, 401]);
    let page = server.raw("GET /metrics", &[&bearer("secret-read")]).2;
    assert!(String::from_utf8(page).unwrap().contains("config_last_reload_successful 0"));
    assert!(server.log().contains("line 2") && !server.log().contains("secret"));

    home.put("etc/web.yml", "");
    assert!(server.reload());
    assert_eq!([status(bearer("secret-read")), status(bearer("secret-new"))], [401, 200]);
    assert_eq!(status(basic("ann:secret:password")), 401);
}

#[test]
fn another_site_can_neither_read_nor_write_nor_administer() {
    let server = Running::start(&["--web.enable-admin-api"]);
    let own_host = format!("Host: {}", server.address);
    for route in routes() {
        let request = format!("{} {}", route.methods[0], route.path.replace("{name}", "job"));
        for headers in [
            [&own_host, "Origin: https://other.example"],
            [&own_host, "Origin: http://127.0.0.1:1"],
            [&own_host, "Origin: null"],
            [&own_host, "Sec-Fetch-Site: cross-site"],
            ["Host: other.example", "Origin: http://other.example"],
            ["Host: localhost.other.example", "Accept: */*"],
        ] {
            let (status, head, _) = server.raw(&request, &headers);
            assert!(status == 403 && !head.contains("access-control"), "{request} {headers:?}");
        }
    }
    for headers in [
        [&*own_host, &format!("Origin: http://{}", server.address)],
        ["Host: LOCALHOST:9490", "Origin: http://localhost:9490"],
        ["Host: [::1]:9490", "Accept: */*"],
        ["Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"],
    ] {
        assert_eq!(server.raw("GET /", &headers).0, 200, "{headers:?}");
    }
}

#[test]
fn flags_can_allow_an_origin_and_a_host() {
    let server = Running::start(&[
        r"--web.cors.origin=https://\w+\.friend\.example",
        "--web.external-url=https://metrics.example:443",
    ]);
    let ask = |request, header| server.raw(request, &[header]);
    for (request, expected) in [("GET /api/v1/labels", 200), ("OPTIONS /api/v1/labels", 204)] {
        let (status, head, _) = ask(request, "Origin: https://a.friend.example");
        assert_eq!(status, expected);
        assert!(head.contains("access-control-allow-origin: https://a.friend.example\r\n"));
        assert_eq!(ask(request, "Origin: https://a.friend.example.other.example").0, 403);
    }
    assert_eq!(ask("GET /api/v1/labels", "Host: metrics.example").0, 200);
    assert_eq!(ask("GET /api/v1/labels", "Origin: https://metrics.example").0, 200);
    assert_eq!(ask("GET /api/v1/labels", "Origin: http://metrics.example").0, 403);
}
