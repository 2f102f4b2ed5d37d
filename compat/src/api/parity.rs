//! The same requests to promgrid and to a Prometheus that holds the same samples.

use anyhow::{Context, Result, ensure};
use promgrid::cli::client::{Response, seconds};
use promgrid::ingest::{Encoder, FloatSample, Points, Version};
use promgrid::model::histogram::Bucket;
use promgrid::model::{Exemplar, Histogram, HistogramSample, Labels, Millis, Steps};
use serde_json::Value;

use super::cases::{Alike, CASES};
use crate::peers::{Launch, Program, Server};

/// Values whose text is easy to get wrong.
const ODD: [f64; 12] = [
    -0.0,
    1e-7,
    1.5e-6,
    0.1 + 0.2,
    5e-324,
    1e15 + 0.5,
    i64::MAX as f64,
    1e21,
    f64::MAX,
    f64::NAN,
    f64::NEG_INFINITY,
    f64::INFINITY,
];

/// Both servers, holding the same samples.
pub struct Twins {
    pub ours: Server,
    pub theirs: Server,
    pub scrapes: Steps,
}

impl Twins {
    pub fn start() -> Result<Self> {
        let ours = Launch::new(Program::Promgrid).arg("--web.enable-admin-api").start()?;
        let theirs = Launch::new(Program::Prometheus)
            .args(["--web.enable-admin-api", "--web.enable-remote-write-receiver"])
            .arg("--enable-feature=exemplar-storage,native-histograms")
            .start()?;
        let last = Millis::now().floor(Millis::seconds(1)) - Millis(9950);
        let scrapes = Steps::between(last - Millis::minutes(5), last, Millis::seconds(15));
        let request = samples(scrapes).finish();
        for server in [&ours, &theirs] {
            server.client().remote_write(&request.body)?.success()?;
        }
        Ok(Self { ours, theirs, scrapes })
    }

    /// Puts the data's first and last time in place of `T0` and `T1`.
    pub fn fill_in(&self, text: &str) -> String {
        let (first, last) = (seconds(self.scrapes.start), seconds(self.scrapes.last()));
        text.replace("T0", &first).replace("T1", &last)
    }
}

fn samples(scrapes: Steps) -> Encoder {
    let mut request = Encoder::new(Version::V1);
    for (index, job) in ["a", "b", "c"].into_iter().enumerate() {
        let (start, value) = (Millis::ZERO, index as f64);
        let exemplar = Exemplar { labels: [("trace", job)].into(), time: scrapes.last(), value };
        let points = Points {
            floats: scrapes.times().map(|time| FloatSample { time, start, value }).collect(),
            exemplars: vec![exemplar],
            ..Points::default()
        };
        request.series(&[("__name__", "up"), ("job", job)].into(), &points, None);
    }
    let odd = Labels::from([("__name__", "odd"), ("text", "<é> & \"q\" \\ \n\t\u{1}\u{2028}")]);
    request.floats(&odd, scrapes.times().zip(ODD));
    let dotted = Labels::from([("__name__", "dotted.name"), ("dotted.label", "\"\\\n")]);
    request.floats(&dotted, [(scrapes.last(), 0.25)]);

    let histograms = scrapes.times().zip(1..).map(|(time, scrape)| {
        let count = f64::from(scrape);
        let bucket = |index| Bucket { index, count };
        let value = Histogram {
            schema: 2,
            count: 4.0 * count,
            sum: count / 3.0,
            zero_threshold: 1e-9,
            zero_count: count,
            positive: vec![bucket(-3), bucket(5)],
            negative: vec![bucket(1)],
            ..Histogram::default()
        };
        HistogramSample { time, start: Millis::ZERO, value }
    });
    let points = Points { histograms: histograms.collect(), ..Points::default() };
    request.series(&[("__name__", "latency")].into(), &points, None);
    request
}

pub fn check() -> Result<String> {
    let twins = Twins::start()?;
    let mut differing = 0;
    for &(alike, request) in CASES {
        let filled = twins.fill_in(request);
        let (ours, theirs) = (send(&twins.ours, &filled)?, send(&twins.theirs, &filled)?);
        if ours.status != theirs.status || !are_alike(alike, &ours, &theirs) {
            differing += 1;
            println!("{request}");
            for (name, reply) in [("promgrid", ours), ("prometheus", theirs)] {
                println!("  {name:>10} {} {:.1500}", reply.status, reply.text());
            }
        }
    }
    ensure!(differing == 0, "{differing} of {} replies differ", CASES.len());
    let identical = CASES.iter().filter(|(alike, _)| matches!(alike, Alike::Bytes)).count();
    Ok(format!("{} replies agree, {identical} of them byte for byte", CASES.len()))
}

/// Sends `METHOD path?name=value&…`, in which only `+` needs an escape.
fn send(server: &Server, request: &str) -> Result<Response> {
    let (method, target) = request.split_once(' ').context("a case has no method")?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let path = if path.starts_with('/') { path.into() } else { format!("/api/v1/{path}") };
    let query = query.replace("%2B", "+");
    let pairs = Vec::from_iter(query.split('&').filter_map(|pair| pair.split_once('=')));
    match method {
        "GET" => server.client().get(&path, &pairs),
        _ => server.client().post_form(&path, &pairs),
    }
}

fn are_alike(alike: Alike, ours: &Response, theirs: &Response) -> bool {
    let json = |reply: &Response| serde_json::from_slice::<Value>(&reply.body).ok();
    let sorted = |reply: &Response| {
        let mut items: Vec<_> = match json(reply).as_ref().and_then(|json| json["data"].as_array())
        {
            Some(items) => items.iter().map(Value::to_string).collect(),
            None => reply.text().lines().map(String::from).collect(),
        };
        items.sort();
        items
    };
    match alike {
        Alike::Bytes => ours.body == theirs.body,
        Alike::Unordered => sorted(ours) == sorted(theirs),
        Alike::Shape => json(ours).zip(json(theirs)).is_some_and(|(ours, theirs)| {
            ours["errorType"] == theirs["errorType"] && has_shape_of(&ours, &theirs)
        }),
        Alike::Status => true,
    }
}

fn has_shape_of(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Object(ours), Value::Object(theirs)) => theirs
            .iter()
            .all(|(key, theirs)| ours.get(key).is_some_and(|ours| has_shape_of(ours, theirs))),
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| has_shape_of(a, b))
        }
        _ => std::mem::discriminant(ours) == std::mem::discriminant(theirs),
    }
}
