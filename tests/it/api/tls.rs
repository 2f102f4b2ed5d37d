//! TLS, client certificates and their renewal.

use promgrid::cli::client::{Client, Credentials};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

use super::running::{Home, Running};

const WEB: &str = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n";

/// Writes `NAME.crt` and `NAME.key`, signed by a new authority, whose certificate goes to `ca`.
fn issue(home: &Home, name: &str, ca: &str) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, ca);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let own = CertificateParams::new(["127.0.0.1".into(), format!("{name}.example")]).unwrap();
    home.put(&format!("{name}.crt"), &own.signed_by(&key, &authority).unwrap().pem());
    home.put(&format!("{name}.key"), &key.serialize_pem());
    home.put(ca, &authority.pem());
}

/// Whether a new connection that trusts `ca` and shows the certificate `own` gets an answer.
fn is_served(home: &Home, server: &Running, ca: &str, own: Option<&str>) -> bool {
    let credentials = Credentials {
        ca_file: Some(home.path(ca)),
        cert_file: own.map(|own| home.path(format!("{own}.crt"))),
        key_file: own.map(|own| home.path(format!("{own}.key"))),
        ..Credentials::default()
    };
    let client = Client::new(&format!("https://{}", server.address), &credentials).unwrap();
    client.get("/api/v1/labels", &[]).is_ok_and(|reply| reply.status == 200)
}

#[test]
fn a_renewed_certificate_is_used_at_once_and_a_broken_one_is_not() {
    let home = Home::with(&[("web.yml", WEB)]);
    issue(&home, "server", "first.ca");
    let server = home.serve(&["--web.config.file=web.yml"]);
    assert!(is_served(&home, &server, "first.ca", None));
    assert!(Client::anonymous(&server.address).unwrap().get("/-/ready", &[]).is_err());

    issue(&home, "server", "second.ca");
    assert!(is_served(&home, &server, "second.ca", None));
    assert!(!is_served(&home, &server, "first.ca", None));

    home.put("server.key", "half written");
    assert!(is_served(&home, &server, "second.ca", None));
    assert!(server.log().contains("keeping the old certificates"));
}

#[test]
fn only_clients_of_the_named_authority_are_served() {
    let policy = "  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: client.ca\n";
    let home = Home::with(&[("web.yml", &format!("{WEB}{policy}"))]);
    for name in ["server", "client", "stranger"] {
        issue(&home, name, &format!("{name}.ca"));
    }
    let server = home.serve(&["--web.config.file=web.yml"]);
    let served = [Some("client"), Some("stranger"), None];
    assert_eq!(served.map(|own| is_served(&home, &server, "server.ca", own)), [true, false, false]);
}

#[test]
fn settings_that_would_not_do_what_they_say_are_refused() {
    let home = Home::with(&[]);
    issue(&home, "server", "ca");
    let check = |more: &str| {
        home.put("web.yml", &format!("{WEB}  {more}\n"));
        home.run(&["check", "config", "--web.config.file=web.yml"])
    };
    for (more, cause) in [
        ("client_ca_file: ca", "needs a client_auth_type"),
        ("client_auth_type: RequireAnyClientCert", "line 4"),
        ("client_allowed_sans: [a]", "client_allowed_sans"),
        ("max_version: TLS11", "leave no protocol"),
        ("min_version: TLS13\n  max_version: TLS12", "leave no protocol"),
        ("cipher_suites: [TLS_RSA_WITH_RC4_128_SHA]", "is not supported"),
    ] {
        let complaint = check(more).unwrap_err();
        assert!(complaint.contains(cause), "{more}: {complaint}");
    }
    check("cipher_suites: [TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, TLS_AES_256_GCM_SHA384]")
        .unwrap();
    check("curve_preferences: [CurveP521, CurveP256, X25519]").unwrap();
    check("cipher_suites: [TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA]\n  min_version: TLS10").unwrap();
    check("client_auth_type: \"\"\n  client_ca_file: \"\"").unwrap();
}

#[test]
fn an_empty_section_leaves_tls_off_and_a_rate_limit_lets_a_burst_through() {
    let config = "tls_server_config: {}\nrate_limit: {interval: 1h, burst: 2}\n";
    let home = Home::with(&[("web.yml", config)]);
    let server = home.serve(&["--web.config.file=web.yml"]);
    let client = Client::anonymous(&server.address).unwrap();
    let status = |path| client.get(path, &[]).unwrap().status;
    assert_eq!(["/api/v1/labels"; 3].map(status), [200, 200, 503]);
    assert_eq!(status("/-/healthy"), 200);
}

#[test]
fn keys_may_stand_in_the_file_and_clients_may_be_allowed_by_name() {
    let home = Home::with(&[]);
    for name in ["server", "ann", "bob"] {
        issue(&home, name, &format!("{name}.ca"));
    }
    let text = |name: &str| std::fs::read_to_string(home.path(name)).unwrap();
    for (allowed, expected) in [("ann.example", [true, false]), ("127.0.0.1", [true, true])] {
        let config = serde_json::json!({"tls_server_config": {
            "cert": text("server.crt"),
            "key": text("server.key"),
            "client_ca": text("ann.ca") + &text("bob.ca"),
            "client_auth_type": "RequireAndVerifyClientCert",
            "client_allowed_sans": [allowed],
        }});
        home.put("web.yml", &config.to_string());
        let server = home.serve(&["--web.config.file=web.yml"]);
        let served = ["ann", "bob"].map(|own| is_served(&home, &server, "server.ca", Some(own)));
        assert_eq!(served, expected, "{allowed}");
    }
}
