//! Reads YAML as people write it: configuration, rule files and dashboards alike. Imports nothing.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use serde::de::DeserializeOwned;
use serde_saphyr::{Options, UserMessageFormatter};

/// Keys, values and collections, with each alias counted as all that it stands for. This alone
/// bounds a file whose aliases multiply; a rule takes about twenty.
const MAX_NODES: usize = 2_000_000;

/// The cause, with its line and column. It never shows the lines, which may hold secrets.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl From<serde_saphyr::Error> for Error {
    fn from(error: serde_saphyr::Error) -> Self {
        Self(error.without_snippet().render_with_formatter(&UserMessageFormatter))
    }
}

/// A file of one document, or `None` if it holds only comments. The error names the file.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    let text = File::open(path).and_then(text);
    let text = text.map_err(|cause| Error(format!("cannot read {}: {cause}", path.display())))?;
    parse(&text).map_err(|cause| Error(format!("{}: {cause}", path.display())))
}

/// One document, or `None` if there are only comments.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<Option<T>, Error> {
    Ok(serde_saphyr::from_str_with_options(text, options())?)
}

/// Every document that is not empty.
pub fn parse_documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, Error> {
    Ok(serde_saphyr::from_multiple_with_options(text, options())?)
}

/// A byte-order mark goes, and tells of the UTF-16 that PowerShell writes.
pub fn text(bytes: impl Read) -> io::Result<String> {
    io::read_to_string(DecodeReaderBytes::new(bytes))
}

fn options() -> Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            enforce_alias_anchor_ratio: false,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_aliases: MAX_NODES,
            max_anchors: MAX_NODES,
            max_merge_keys: MAX_NODES,
            max_documents: MAX_NODES,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 2 * MAX_NODES },
    }
}
