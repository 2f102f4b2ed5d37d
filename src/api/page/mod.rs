//! The page at `/`: static files, built into the binary, that call the public API.
//!
//! `compat/page` holds the settings with which the scripts are type-checked and linted, and
//! `compat page` tests them in a browser.

pub struct Asset {
    pub path: &'static str,
    pub content_type: &'static str,
    pub body: &'static [u8],
}

/// The Content-Security-Policy: nothing inline, nothing from elsewhere, and no string as markup.
pub const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

const STYLE: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! asset {
    ($file:literal, $content_type:expr) => {
        asset!($file, $content_type, concat!("/page/", $file))
    };
    ($file:literal, $content_type:expr, $path:expr) => {
        Asset {
            path: $path,
            content_type: $content_type,
            body: include_bytes!(concat!("assets/", $file)),
        }
    };
}

pub const ASSETS: &[Asset] = &[
    asset!("index.html", "text/html; charset=utf-8", "/"),
    asset!("icon.svg", "image/svg+xml"),
    asset!("layout.css", STYLE),
    asset!("results.css", STYLE),
    asset!("api.js", SCRIPT),
    asset!("app.js", SCRIPT),
    asset!("axes.js", SCRIPT),
    asset!("cardinality.js", SCRIPT),
    asset!("completion.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("editor.js", SCRIPT),
    asset!("format.js", SCRIPT),
    asset!("graph.js", SCRIPT),
    asset!("grids.js", SCRIPT),
    asset!("plan.js", SCRIPT),
    asset!("profile.js", SCRIPT),
    asset!("query.js", SCRIPT),
    asset!("state.js", SCRIPT),
];
