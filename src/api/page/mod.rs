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
    asset!("graph.css", STYLE),
    asset!("layout.css", STYLE),
    asset!("narrow.css", STYLE),
    asset!("results.css", STYLE),
    asset!("api.js", SCRIPT),
    asset!("app.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("format.js", SCRIPT),
    asset!("forms.js", SCRIPT),
    asset!("promql.js", SCRIPT),
    asset!("state.js", SCRIPT),
    asset!("editor/box.js", SCRIPT),
    asset!("editor/completion.js", SCRIPT),
    asset!("graph/axes.js", SCRIPT),
    asset!("graph/graph.js", SCRIPT),
    asset!("graph/heatmap.js", SCRIPT),
    asset!("graph/lines.js", SCRIPT),
    asset!("graph/plot.js", SCRIPT),
    asset!("views/activity.js", SCRIPT),
    asset!("views/answer.js", SCRIPT),
    asset!("views/cardinality.js", SCRIPT),
    asset!("views/causes.js", SCRIPT),
    asset!("views/grids.js", SCRIPT),
    asset!("views/nodes.js", SCRIPT),
    asset!("views/plan.js", SCRIPT),
    asset!("views/profile.js", SCRIPT),
    asset!("views/query.js", SCRIPT),
    asset!("views/rates.js", SCRIPT),
    asset!("views/retention.js", SCRIPT),
    asset!("views/rules.js", SCRIPT),
    asset!("views/usage.js", SCRIPT),
];
