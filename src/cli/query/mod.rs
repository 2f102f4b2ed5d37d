//! `promgrid query`: asks a server in PromQL.

use std::io::{self, Write};

use anyhow::Result;

use super::client::{Client, Credentials, DEFAULT_URL};

#[derive(clap::Args)]
pub struct Args {
    /// In PromQL
    query: String,
    /// promgrid's address
    #[arg(long, default_value = DEFAULT_URL)]
    url: String,
    #[command(flatten)]
    credentials: Credentials,
}

pub fn run(args: Args) -> Result<()> {
    let client = Client::new(&args.url, &args.credentials)?;
    let response = client.post_form("/api/v1/query", &[("query", &args.query)])?.success()?;
    Ok(io::stdout().write_all(&response.body)?)
}
