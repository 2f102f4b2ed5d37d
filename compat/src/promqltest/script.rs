//! Reads a script's `load`, `clear` and `eval` commands.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use promgrid::engine::Query;
use promgrid::model::{Labels, Millis, Steps};
use promgrid::promql::parse_duration;
use regex::Regex;

use super::classic;
use super::expectation::{Eval, Expected, Notes};
use super::series::{self, Point, regex};

const STEPS: &str = r"from\s+(?<from>\S+)\s+to\s+(?<to>\S+)\s+step\s+(?<step>\S+)";

pub enum Command {
    Clear,
    Load(Load),
    Eval(Box<Eval>),
}

pub type Load = BTreeMap<Labels, Vec<Sample>>;

pub struct Sample {
    pub time: Millis,
    pub start: Millis,
    pub point: Point,
}

/// Gives each command with its line number. A blank line or a comment ends a command.
pub fn parse(text: &str) -> Result<Vec<(usize, Command)>> {
    let is_content = |(_, line): &(usize, &str)| !line.is_empty() && !line.starts_with('#');
    let mut lines = (1..).zip(text.lines().map(str::trim)).peekable();
    let mut commands = Vec::new();
    while let Some((number, line)) = lines.find(is_content) {
        let mut body = std::iter::from_fn(|| lines.next_if(is_content)).map(|(_, line)| line);
        let command = match line.split_once(char::is_whitespace).unwrap_or((line, "")) {
            ("clear", _) => Ok(Command::Clear),
            (kind @ ("load" | "load_with_nhcb"), interval) => {
                load(interval.trim(), &mut body, kind != "load").map(Command::Load)
            }
            _ => eval(line, &mut body).map(Box::new).map(Command::Eval),
        };
        commands.push((number, command.with_context(|| format!("the command at line {number}"))?));
    }
    Ok(commands)
}

fn load<'a>(
    interval: &str,
    body: impl Iterator<Item = &'a str>,
    with_native: bool,
) -> Result<Load> {
    let interval = parse_duration(interval)?;
    let (mut load, mut pending) = (Load::new(), None);
    for line in body {
        let (labels, rest) = series::labels(line)?;
        if let Some(offsets) = rest.strip_prefix("@st") {
            let earlier = pending.replace((labels, series::start_offsets(offsets)?));
            ensure!(earlier.is_none(), "an @st line has no line of samples");
            continue;
        }
        let points = series::points(rest)?;
        let (owner, offsets) = pending.take().unwrap_or((labels.clone(), vec![None; points.len()]));
        ensure!(
            owner == labels && offsets.len() == points.len(),
            "the @st line does not fit {labels}"
        );
        let samples = (0..).zip(points).zip(offsets).filter_map(|((index, point), offset)| {
            let time = interval * index;
            Some(Sample {
                time,
                start: offset.map_or(Millis::ZERO, |offset| time + offset),
                point: point?,
            })
        });
        load.insert(labels, samples.collect());
    }
    ensure!(pending.is_none(), "an @st line has no line of samples");
    if with_native {
        classic::add_native(&mut load);
    }
    Ok(load)
}

fn eval<'a>(line: &str, body: impl Iterator<Item = &'a str>) -> Result<Eval> {
    static EVAL: LazyLock<Regex> = LazyLock::new(|| {
        let when = format!(r"instant\s+at\s+(?<at>\S+)|range\s+{STEPS}");
        regex(&format!(r"^eval(?:_(?<kind>fail|warn|info|ordered))?\s+(?:{when})\s+(?<query>.+)$"))
    });
    let head = EVAL.captures(line).with_context(|| format!("`{line}` is no command"))?;
    let query = match head.name("at") {
        Some(at) => Query::instant(&head["query"], parse_duration(at.as_str())?),
        None => {
            let end = Some(parse_duration(&head["to"])?);
            Query { end, ..Query::range(&head["query"], steps(&head)?) }
        }
    };
    let mut eval = Eval::new(query);
    if let Some(kind) = head.name("kind") {
        expect(&mut eval, kind.as_str())?;
    }
    for line in body {
        if let Some(rest) = line.strip_prefix("expect ") {
            expect(&mut eval, rest.trim())?;
        } else if let Some(message) = line.strip_prefix("expected_fail_message") {
            expect(&mut eval, &format!("fail msg:{message}"))?;
        } else if let Some(pattern) = line.strip_prefix("expected_fail_regexp") {
            expect(&mut eval, &format!("fail regex:{pattern}"))?;
        } else if let Ok(value) = line.parse() {
            eval.value = Expected::Scalar(value);
            break;
        } else {
            let (labels, rest) = series::labels(line)?;
            eval.expect_series(labels, series::points(rest)?)?;
        }
    }
    Ok(eval)
}

fn expect(eval: &mut Eval, text: &str) -> Result<()> {
    static RANGE: LazyLock<Regex> = LazyLock::new(|| regex(&format!(r"^vector\s+{STEPS}$")));
    let (kind, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let rest = rest.trim();
    match kind {
        "ordered" => eval.is_ordered = true,
        "fail" => eval.failure = Some(message(rest)?),
        "warn" => eval.warnings.add(message(rest)?)?,
        "info" => eval.infos.add(message(rest)?)?,
        "no_warn" | "no_info" => {
            let notes = if kind == "no_warn" { &mut eval.warnings } else { &mut eval.infos };
            ensure!(!matches!(notes, Notes::Matching(_)), "`{kind}` contradicts an earlier line");
            *notes = Notes::None;
        }
        "string" => {
            let raw = rest.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
            eval.value = Expected::Text(
                raw.map_or_else(|| serde_json::from_str(rest), |raw| Ok(raw.into()))?,
            );
        }
        "range" => {
            eval.times = steps(&RANGE.captures(rest).context("bad `expect range vector`")?)?;
            eval.query = Query::instant(&eval.query.text, eval.times.last());
            eval.gives_matrix = true;
        }
        _ => bail!("`expect {kind}` is unknown"),
    }
    Ok(())
}

fn message(text: &str) -> Result<Regex> {
    Ok(Regex::new(&match text.split_once(':') {
        Some(("msg", message)) => format!("^{}$", regex::escape(message.trim())),
        Some(("regex", pattern)) => pattern.trim().into(),
        _ if text.is_empty() => String::new(),
        _ => bail!("`{text}` starts with neither `msg:` nor `regex:`"),
    })?)
}

fn steps(found: &regex::Captures<'_>) -> Result<Steps> {
    let [from, to, step] = ["from", "to", "step"].map(|name| parse_duration(&found[name]));
    let (from, to, step) = (from?, to?, step?);
    ensure!(from <= to && step > Millis::ZERO, "the range ends before it starts, or has no step");
    Ok(Steps::between(from, to, step))
}
