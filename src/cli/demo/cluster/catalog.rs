//! Reads the files that say which series a cluster has.
//!
//! ```text
//! [pod cadvisor-$node housekeeping] namespace=$namespace pod=$pod
//! container_network_{receive,transmit}_bytes_total interface=eth0|eth1 = usage 9000 1
//! ```
//!
//! A section names a kind of object, the scraper whose times it shares, perhaps a [`Timing`], and
//! labels for all its series. A line in it gives a series for each metric name and each combination
//! of label values, with a [`Behaviour`]. `$names` come from the object. `@name text` defines a
//! list of lines or labels, of which `@name` then stands for all.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::object::{Controller, Kind};

const FILES: &str = concat!(
    include_str!("exporters/common.txt"),
    include_str!("exporters/applications.txt"),
    include_str!("exporters/control-plane.txt"),
    include_str!("exporters/kube-state-metrics.txt"),
    include_str!("exporters/kubelet.txt"),
    include_str!("exporters/monitoring.txt"),
    include_str!("exporters/node-exporter.txt"),
    include_str!("exporters/recorded.txt"),
);

pub static CATALOG: LazyLock<Vec<Section>> =
    LazyLock::new(|| read(FILES).expect("the catalog is compiled in, and a test reads it"));

type Pairs = Vec<(String, String)>;

pub struct Section {
    pub kind: Kind,
    pub scraper: String,
    pub timing: Timing,
    pub labels: Pairs,
    pub metrics: Vec<Metric>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    /// On the scraper's cadence, but now and then a little late.
    Scrape,
    /// cAdvisor stamps each container with the time at which it last looked at it.
    Housekeeping,
    /// Always on the cadence.
    Rule,
}

pub struct Metric {
    pub name: String,
    /// One for each series.
    pub label_sets: Vec<Pairs>,
    pub behaviour: Behaviour,
}

/// Rates are a second's. Sizes and rates differ from series to series, around the given ones.
#[derive(Clone)]
pub enum Behaviour {
    /// `constant 1`
    Constant(f64),
    /// `sized 0.5 0.05`: a constant near the first number, on a multiple of the second.
    Sized { median: f64, stride: f64 },
    /// `first`: 1 for the first set of labels and 0 for the others, as states are exposed.
    First,
    /// `started`: when the object came to be.
    Started,
    /// `now`
    Now,
    /// `seldom 3 7200`: a small whole number that moves about once in so many seconds.
    Seldom { home: f64, seconds: f64 },
    /// `walk 2e8 4096`: a gauge that wanders in strides.
    Walk { home: f64, stride: f64 },
    /// `noise 0.01 9`: a gauge that is drawn anew each time, with so many decimals.
    Noise { median: f64, decimals: i32 },
    /// `computed 0.3`: a rule's result.
    Computed(f64),
    /// `events 0.2`: a counter of things that happen at random.
    Events(f64),
    /// `usage 0.05 1e9`: a counter of an amount, which is measured in so many ticks a unit.
    Usage { rate: f64, per_unit: f64 },
    /// `histogram 5 0.02 0.01|0.1|1`: a classic one, with its rate, median and bounds.
    Histogram { rate: f64, median: f64, bounds: Vec<f64> },
}

fn read(text: &str) -> Result<Vec<Section>, String> {
    let (mut sections, mut lists) = (Vec::new(), HashMap::<&str, Vec<String>>::new());
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let list = |name| lists.get(name).ok_or_else(|| format!("{name} is not defined"));
        let words = line.split(' ').enumerate().map(|(index, word)| {
            let is_list = index > 0 && word.starts_with('@');
            Ok(if is_list { list(word)?.join(" ") } else { word.into() })
        });
        let expanded = words.collect::<Result<Vec<_>, String>>()?.join(" ");
        let lines = match line.split_once(' ') {
            Some((name, _)) if name.starts_with('@') => {
                lists.entry(name).or_default().push(expanded[name.len() + 1..].into());
                continue;
            }
            None => list(line)?.clone(),
            Some(_) => vec![expanded],
        };
        for line in lines {
            add(&line, &mut sections).ok_or_else(|| format!("cannot read {line:?}"))?;
        }
    }
    Ok(sections)
}

fn add(line: &str, sections: &mut Vec<Section>) -> Option<()> {
    if let Some(header) = line.strip_prefix('[') {
        sections.push(section(header)?);
        return Some(());
    }
    let (series, behaviour) = line.split_once(" = ")?;
    let (names, labels) = series.split_once(' ').unwrap_or((series, ""));
    let (label_sets, behaviour) = (combinations(&pairs(labels)?), self::behaviour(behaviour)?);
    let metric =
        |name| Metric { name, label_sets: label_sets.clone(), behaviour: behaviour.clone() };
    sections.last_mut()?.metrics.extend(alternatives(names).into_iter().map(metric));
    Some(())
}

fn section(header: &str) -> Option<Section> {
    let (inside, labels) = header.split_once(']')?;
    let mut words = inside.split(' ');
    let kind = match words.next()? {
        "cluster" => Kind::Cluster,
        "control-plane" => Kind::ControlPlane,
        "node" => Kind::Node,
        "namespace" => Kind::Namespace,
        "deployment" => Kind::Workload(Controller::Deployment),
        "statefulset" => Kind::Workload(Controller::StatefulSet),
        "daemonset" => Kind::Workload(Controller::DaemonSet),
        "pod" => Kind::Pod(None),
        "stateful-pod" => Kind::Pod(Some(Controller::StatefulSet)),
        "container" => Kind::Container,
        _ => return None,
    };
    let scraper = words.next()?.into();
    let timing = match words.next() {
        None => Timing::Scrape,
        Some("housekeeping") => Timing::Housekeeping,
        Some("rule") => Timing::Rule,
        Some(_) => return None,
    };
    Some(Section { kind, scraper, timing, labels: pairs(labels)?, metrics: Vec::new() })
}

fn behaviour(text: &str) -> Option<Behaviour> {
    let mut words = text.split([' ', '|']);
    let name = words.next()?;
    let numbers = words.map(|word| word.parse().ok()).collect::<Option<Vec<f64>>>()?;
    Some(match (name, &numbers[..]) {
        ("constant", &[value]) => Behaviour::Constant(value),
        ("sized", &[median, stride]) => Behaviour::Sized { median, stride },
        ("first", []) => Behaviour::First,
        ("started", []) => Behaviour::Started,
        ("now", []) => Behaviour::Now,
        ("seldom", &[home, seconds]) => Behaviour::Seldom { home, seconds },
        ("walk", &[home, stride]) => Behaviour::Walk { home, stride },
        ("noise", &[median, decimals]) => Behaviour::Noise { median, decimals: decimals as i32 },
        ("computed", &[median]) => Behaviour::Computed(median),
        ("events", &[rate]) => Behaviour::Events(rate),
        ("usage", &[rate, per_unit]) => Behaviour::Usage { rate, per_unit },
        ("histogram", &[rate, median, ref bounds @ ..]) => {
            Behaviour::Histogram { rate, median, bounds: bounds.into() }
        }
        _ => return None,
    })
}

fn pairs(text: &str) -> Option<Pairs> {
    let pair = |word: &str| word.split_once('=').map(|(name, value)| (name.into(), value.into()));
    text.split_whitespace().map(pair).collect()
}

/// `a=1|2 b=3` gives `a=1 b=3` and `a=2 b=3`.
fn combinations(labels: &[(String, String)]) -> Vec<Pairs> {
    let Some(((name, values), rest)) = labels.split_first() else { return vec![Pairs::new()] };
    let rest = combinations(rest);
    let with = |value: &str| {
        let first = [(name.clone(), value.to_owned())];
        rest.iter().map(move |rest| [&first[..], rest].concat())
    };
    values.split('|').flat_map(with).collect()
}

/// `a_{b,c}` gives `a_b` and `a_c`.
fn alternatives(pattern: &str) -> Vec<String> {
    let braces =
        pattern.split_once('{').and_then(|(head, rest)| Some((head, rest.split_once('}')?)));
    let Some((head, (choices, tail))) = braces else { return vec![pattern.into()] };
    choices.split(',').flat_map(|choice| alternatives(&format!("{head}{choice}{tail}"))).collect()
}
