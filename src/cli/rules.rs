//! `promgrid check rules`, `promgrid test rules` and `promgrid backfill`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde_json::Value;

use super::client::{Client, Credentials, DEFAULT_URL, seconds};
use super::units::positive_span;
use crate::api::parse_time;
use crate::model::{Features, Millis};
use crate::rules::{Faults, Group, Reading, unit_test};
use crate::yaml;

/// `promtool`'s exit status under `--lint-fatal`.
const LINT_STATUS: i32 = 3;
/// One request's part of a backfill. It is short enough for any timeout on the way.
const BACKFILL_PIECE: Millis = Millis::hours(2);

#[derive(clap::Args)]
pub struct FeatureFlags {
    /// Parts of PromQL to switch on, as for the server
    #[arg(long = "enable-feature", value_name = "NAMES", value_delimiter = ',')]
    names: Vec<String>,
}

#[derive(clap::Args)]
pub struct Language {
    #[command(flatten)]
    features: FeatureFlags,
    /// Allow keys of your own in rule files. The server does not
    #[arg(long)]
    ignore_unknown_fields: bool,
}

impl FeatureFlags {
    pub fn enabled(&self) -> Features {
        let mut features = Features::default();
        for name in self.names.iter().filter(|name| !features.enable(name.trim())) {
            eprintln!("warning: --enable-feature names {name:?}, which is unknown or always on");
        }
        features
    }
}

#[derive(clap::Args)]
pub struct CheckArgs {
    /// Plain rule files or PrometheusRules [default: stdin]
    files: Vec<PathBuf>,
    /// What else to warn of
    #[arg(long, value_delimiter = ',', default_value = "duplicate-rules")]
    lint: Vec<Lint>,
    /// Exit with status 3 after such a warning
    #[arg(long)]
    lint_fatal: bool,
    #[command(flatten)]
    language: Language,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Lint {
    All,
    DuplicateRules,
    None,
}

pub fn check(args: &CheckArgs) -> Result<()> {
    let reading = Reading {
        features: args.language.features.enabled(),
        ignores_unknown_fields: args.language.ignore_unknown_fields,
        ..Reading::default()
    };
    let mut outcomes = Vec::from_iter(
        args.files.iter().map(|file| (file.display().to_string(), reading.read(file))),
    );
    if outcomes.is_empty() {
        let text = yaml::text(std::io::stdin()).context("cannot read stdin")?;
        outcomes.push(("stdin".into(), reading.parse("stdin", &text)));
    }
    let lints = args.lint.iter().any(|&lint| lint != Lint::None);
    let (mut failed, mut has_duplicates) = (0, false);
    for (file, outcome) in outcomes {
        match outcome {
            Ok(groups) => {
                for name in duplicates(&groups).into_iter().filter(|_| lints) {
                    eprintln!("warning: {file}: several rules named {name:?} have the same labels");
                    has_duplicates = true;
                }
                let rules: usize = groups.iter().map(|group| group.rules.len()).sum();
                println!("{file}: SUCCESS: {rules} rules found");
            }
            Err(Faults(faults)) => {
                eprintln!("{file}: FAILED");
                faults.iter().for_each(|fault| eprintln!("{}", indented(fault)));
                failed += 1;
            }
        }
    }
    ensure!(failed == 0, "files with faults: {failed}");
    if has_duplicates && args.lint_fatal {
        std::process::exit(LINT_STATUS);
    }
    Ok(())
}

fn duplicates(groups: &[Group]) -> BTreeSet<&str> {
    let mut seen = BTreeSet::new();
    let rules = groups.iter().flat_map(|group| &group.rules);
    rules.filter(|rule| !seen.insert((&rule.name, &rule.labels))).map(|rule| &*rule.name).collect()
}

fn indented(text: &str) -> String {
    Vec::from_iter(text.lines().map(|line| format!("  {line}"))).join("\n")
}

#[derive(clap::Subcommand)]
pub enum TestSubject {
    /// Run unit tests of rules, in promtool's format
    Rules {
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// Only the tests whose names match this. It may be repeated
        #[arg(long, value_name = "REGEX")]
        run: Vec<regex::Regex>,
        #[command(flatten)]
        language: Language,
    },
}

pub fn test(TestSubject::Rules { files, run, language }: TestSubject) -> Result<()> {
    let options = unit_test::Options {
        features: language.features.enabled(),
        ignores_unknown_fields: language.ignore_unknown_fields,
        names: run,
    };
    let mut failed = 0;
    for file in files {
        let (report, file) = (unit_test::run(&file, &options), file.display());
        report.warnings.iter().for_each(|warning| eprintln!("warning: {file}: {warning}"));
        if report.failures.is_empty() {
            println!("{file}: SUCCESS");
        } else {
            eprintln!("{file}: FAILED");
            report.failures.iter().for_each(|failure| eprintln!("{}", indented(failure)));
            failed += 1;
        }
    }
    ensure!(failed == 0, "files that failed: {failed}");
    Ok(())
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  promgrid backfill job:requests:rate5m --since=30d")]
pub struct BackfillArgs {
    /// The names of recording rules that the server has loaded
    #[arg(required = true, value_name = "RULE")]
    rules: Vec<String>,
    /// How far back: a duration such as 30d, or a time such as 2026-01-31T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = time_or_age)]
    since: Millis,
    /// Where to end, in the same forms [default: now]
    #[arg(long, value_name = "TIME", value_parser = time_or_age)]
    until: Option<Millis>,
    /// A running promgrid
    #[arg(long, default_value = DEFAULT_URL)]
    url: String,
    #[command(flatten)]
    credentials: Credentials,
}

fn time_or_age(text: &str) -> Result<Millis, &'static str> {
    let age = positive_span(text).map(|age| Millis::now() - age);
    age.or_else(|_| parse_time(text)).or(Err("expected a duration such as 30d, or a time"))
}

pub fn backfill(args: &BackfillArgs) -> Result<()> {
    let client = Client::new(&args.url, &args.credentials)?;
    let until = args.until.unwrap_or(Millis::MAX).min(Millis::now());
    ensure!(args.since < until, "--since must lie before --until, and in the past");
    let (mut start, mut samples) = (args.since, 0);
    while start <= until {
        let end = until.min(start + BACKFILL_PIECE - Millis(1));
        let (first, last) = (seconds(start), seconds(end));
        let rules = args.rules.iter().map(|rule| ("rule_name[]", &**rule));
        let form = Vec::from_iter(rules.chain([("start", &*first), ("end", &*last)]));
        let reply = client.post_form("/api/v1/rules/backfill", &form);
        let reply: Value = reply.and_then(|reply| reply.json()).with_context(|| {
            format!("stopped after {samples} samples; --since={first} goes on from here")
        })?;
        samples += reply["data"]["samples"].as_u64().context("the reply is not promgrid's")?;
        start = end + Millis(1);
    }
    println!("recorded {samples} samples");
    Ok(())
}
