//! Keeps the pages of other sites from using a visitor's browser against the server.

use std::net::IpAddr;

use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::http::request::Parts;
use axum::http::uri::Authority;

use super::Security;
use crate::api::WebOptions;
use crate::api::error::{ApiError, ErrorKind};

pub enum Visitor {
    /// The server's own page, or no browser at all.
    Own,
    /// A page of this other origin, which the operator allows.
    Allowed(HeaderValue),
}

impl Visitor {
    pub fn add_headers(self, headers: &mut HeaderMap, tenant_header: Option<&HeaderName>) {
        let Self::Allowed(origin) = self else { return };
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        for (name, value) in [
            (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, OPTIONS"),
            (header::ACCESS_CONTROL_ALLOW_HEADERS, "Accept, Authorization, Content-Type, Origin"),
            (header::ACCESS_CONTROL_EXPOSE_HEADERS, "Date"),
            (header::VARY, "Origin"),
        ] {
            headers.append(name, HeaderValue::from_static(value));
        }
        if let Some(name) = tenant_header {
            headers.append(header::ACCESS_CONTROL_ALLOW_HEADERS, name.clone().into());
        }
    }
}

pub fn check(
    options: &WebOptions,
    security: &Security,
    request: &Parts,
) -> Result<Visitor, ApiError> {
    let text = |name| request.headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let external = options.external_url.as_ref();
    let host = request.uri.authority().map(Authority::as_str).or_else(|| text("host"));

    // Any site can point its name at 127.0.0.1, which makes this server a part of its own origin.
    if let Some(host) = host
        && options.is_loopback()
        && !security.needs_credentials()
        && !names_this_machine(host, external.map(|url| &*url.host))
    {
        return Err(ErrorKind::Forbidden.because(format_args!(
            "the host {host:?} is not this server's; --web.external-url can name it"
        )));
    }

    let Some(origin) = text("origin") else {
        // Images and scripts are fetched without `Origin`. Following a link is harmless.
        let is_embedded = matches!(text("sec-fetch-site"), Some("cross-site" | "same-site"))
            && text("sec-fetch-dest") != Some("document");
        if is_embedded {
            return Err(ErrorKind::Forbidden.because("another site's page may not embed this"));
        }
        return Ok(Visitor::Own);
    };
    let authority = origin.strip_prefix("https://").or_else(|| origin.strip_prefix("http://"));
    if authority.zip(host).is_some_and(|(authority, host)| authority.eq_ignore_ascii_case(host))
        || external.is_some_and(|url| url.origin.eq_ignore_ascii_case(origin))
    {
        Ok(Visitor::Own)
    } else if options.cors_origin.as_ref().is_some_and(|allowed| allowed.matches(origin)) {
        Ok(Visitor::Allowed(request.headers[header::ORIGIN].clone()))
    } else {
        Err(ErrorKind::Forbidden.because(format_args!(
            "the origin {origin:?} is not this server's; --web.cors.origin can allow it"
        )))
    }
}

fn names_this_machine(authority: &str, external: Option<&str>) -> bool {
    authority.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host();
        host.trim_matches(['[', ']'])
            .parse()
            .is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
            || host.eq_ignore_ascii_case("localhost")
            || external.is_some_and(|external| host.eq_ignore_ascii_case(external))
    })
}
