//! The templates of an alert's labels and annotations: Go's language, with Prometheus's functions.
//! Imports `database`.
//!
//! `gotmpl` parses and runs them. Its values have no types of their own, so `adapt` rewrites each
//! tree to read fields, call methods and print through `values`, which does those as Go would.

mod adapt;
mod functions;
mod printing;
mod time;
mod values;

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use gotmpl::{TemplateError, Value};

use super::database::{Database, Point};
use crate::model::{Labels, Millis, Steps};

type Result<T, E = TemplateError> = std::result::Result<T, E>;

const VARIABLES: &str = "{{$labels := .Labels}}{{$externalLabels := .ExternalLabels}}\
                         {{$externalURL := .ExternalURL}}{{$value := .Value}}";
/// The name under which the text itself is kept, beside those that it defines.
const MAIN: &str = "\0main";
/// The functions whose result depends on when and where a template runs.
const BOUND_FUNCTIONS: [&str; 4] = ["query", "now", "externalURL", "pathPrefix"];
/// Far more than a notification can show, and little enough for every alert to hold.
const MAX_OUTPUT_BYTES: usize = 1 << 20;
const MAX_ITERATIONS: u64 = 1_000_000;

/// What templates know of the server that runs them.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub external_labels: Labels,
    pub external_url: String,
}

#[derive(Clone)]
pub struct Template {
    name: String,
    body: Body,
}

#[derive(Clone)]
enum Body {
    Text(String),
    Program { program: Box<gotmpl::Template>, needs_binding: bool },
}

/// One series of an alerting rule's result, as its templates see it.
pub struct Subject(Value);

impl Subject {
    pub fn new(labels: &Labels, point: &Point, origin: &Origin) -> Self {
        Self(values::record([
            ("Labels", values::labels(labels)),
            ("Value", values::point(point)),
            ("ExternalLabels", values::labels(&origin.external_labels)),
            ("ExternalURL", values::text(&origin.external_url)),
        ]))
    }
}

impl Template {
    /// Like Go, it refuses unknown functions and variables at once.
    pub fn parse(alert: &str, text: &str) -> Result<Self, String> {
        static FUNCTIONS: LazyLock<gotmpl::Template> = LazyLock::new(|| {
            gotmpl::Template::new("").funcs(functions::all()).max_range_iters(MAX_ITERATIONS)
        });
        let name = format!("__alert_{alert}");
        if !text.contains("{{") {
            return Ok(Self { name, body: Body::Text(text.into()) });
        }
        let adapted = adapt::parse(&name, &format!("{VARIABLES}{text}"))?;
        let add = |program: gotmpl::Template, (name, tree): (String, _)| {
            program.add_parse_tree(&name, tree)
        };
        let program = Box::new(adapted.trees.into_iter().fold(FUNCTIONS.clone(), add));
        Ok(Self { name, body: Body::Program { program, needs_binding: adapted.needs_binding } })
    }

    /// Whether it may read the database.
    pub fn may_query(&self) -> bool {
        matches!(self.body, Body::Program { needs_binding: true, .. })
    }

    /// The template, ready for the alerts of one evaluation.
    pub fn bind(&self, database: &Database, time: Millis, origin: &Origin) -> Cow<'_, Self> {
        let Body::Program { program, needs_binding: true } = &self.body else {
            return Cow::Borrowed(self);
        };
        let database = database.clone();
        let query = move |args: &[Value]| {
            let [text] = values::exactly(args)?;
            let found = database.query(values::as_text(text)?, Steps::instant(time));
            let found = found.map_err(TemplateError::Exec)?;
            let samples = found.iter().flat_map(|series| {
                series.points.iter().map(|(_, point)| {
                    let labels = values::labels(&series.labels);
                    values::record([("Labels", labels), ("Value", values::point(point))])
                })
            });
            Ok(Value::List(samples.collect()))
        };
        let url = values::text(&origin.external_url);
        let path = reqwest::Url::parse(&origin.external_url).ok();
        let path = values::text(path.as_ref().map_or("", |url| url.path().trim_end_matches('/')));
        let program = gotmpl::Template::clone(program)
            .func("query", query)
            .func("now", move |_| Ok(Value::Float(time.as_seconds())))
            .func("externalURL", move |_| Ok(url.clone()))
            .func("pathPrefix", move |_| Ok(path.clone()));
        let body = Body::Program { program: Box::new(program), needs_binding: false };
        Cow::Owned(Self { name: self.name.clone(), body })
    }

    /// The text for one alert. As in Prometheus, an error takes the place of the text.
    pub fn expand(&self, subject: &Subject) -> String {
        let program = match &self.body {
            Body::Text(text) => return text.clone(),
            Body::Program { program, .. } => program,
        };
        let mut output = Output(String::new());
        let cause = match program.execute_template_fmt(&mut output, MAIN, &subject.0) {
            Ok(()) => return output.0,
            Err(TemplateError::Write) => format!("the text is over {MAX_OUTPUT_BYTES} bytes long"),
            Err(TemplateError::Exec(cause)) => cause,
            Err(cause) => cause.to_string(),
        };
        format!("<error expanding template: error executing template {}: {cause}>", self.name)
    }
}

struct Output(String);

impl fmt::Write for Output {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_OUTPUT_BYTES {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

/// The path of the page that shows an expression, as a graph or as a table.
pub fn link(expression: &str, is_table: bool) -> String {
    format!("/graph?g0.expr={}&g0.tab={}", gotmpl::url_encode(expression), u8::from(is_table))
}
