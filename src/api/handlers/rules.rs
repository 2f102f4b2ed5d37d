//! Rules, their alerts, and the Alertmanagers that get those.

use std::sync::Arc;

use axum::response::{IntoResponse, Redirect};
use serde_json::{Value, json};

use crate::api::app::Call;
use crate::api::error::{ApiError, ErrorKind};
use crate::api::reply::Reply;
use crate::model::{Cancel, Labels, Matcher, Millis, TimeRange};
use crate::rules::{
    Alert, AlertState, BackfillError, Evaluation, GroupStatus, Rule, RuleStatus, restriction_of,
};

/// Go's zero time, which Prometheus shows for what has not happened yet.
const NEVER: &str = "0001-01-01T00:00:00Z";

/// The groups that the caller may know of: those that can read nothing which it cannot.
pub fn visible_groups(call: &Call) -> Result<Vec<Arc<GroupStatus>>, ApiError> {
    let (view, mut groups) = (call.view()?, call.app.ruler.groups());
    groups.retain(|status| {
        let tenant = status.group.tenant.as_deref();
        view.may_see(&restriction_of(tenant, |name| view.tenant_restriction(name)))
    });
    Ok(groups)
}

pub fn rules(call: &Call, _: &Cancel) -> Reply {
    let (params, filter) = (&call.params, Filter::of(call)?);
    let most = params.optional("group_limit", |text| {
        text.parse::<std::num::NonZeroU32>().or(Err("group_limit needs to be greater than 0"))
    })?;
    let groups = visible_groups(call)?;
    let first = match params.get("group_next_token") {
        None => Some(0),
        Some(given) => most.and(groups.iter().position(|status| token(status) == given)),
    };
    let first = first.ok_or_else(|| {
        let cause = "it needs a group_limit, and groups that have not changed since";
        ApiError::parameter("group_next_token", cause)
    })?;
    let mut shown = groups[first..].iter().filter_map(|it| Some((it, filter.group(it)?)));
    let page = shown.by_ref().take(most.map_or(usize::MAX, |most| most.get() as usize));
    let mut data = json!({ "groups": Vec::from_iter(page.map(|(_, group)| group)) });
    if let Some((next, _)) = shown.next() {
        data["groupNextToken"] = token(next).into();
    }
    call.reply(&data)
}

pub fn alerts(call: &Call, _: &Cancel) -> Reply {
    let groups = visible_groups(call)?;
    let rules = groups.iter().flat_map(|group| group.rules());
    let alerts = rules.flat_map(|(_, status)| &status.alerts).map(alert);
    call.reply(&json!({ "alerts": Vec::from_iter(alerts) }))
}

pub fn alertmanagers(call: &Call, _: &Cancel) -> Reply {
    // They are no tenant's business, but clients ask.
    let is_restricted = !call.view()?.restriction().is_none();
    let (active, dropped) =
        if is_restricted { Default::default() } else { call.app.ruler.alertmanagers() };
    let [active, dropped] = [active, dropped]
        .map(|urls| Vec::from_iter(urls.into_iter().map(|url| json!({ "url": url }))));
    call.reply(&json!({ "activeAlertmanagers": active, "droppedAlertmanagers": dropped }))
}

pub fn backfill(call: &Call, cancel: &Cancel) -> Reply {
    let stored = call.engine()?.store().time_range();
    let names = Vec::from_iter(call.params.all("rule_name[]"));
    if names.is_empty() {
        return Err(ApiError::bad_data("no rule_name[] parameter provided"));
    }
    let range = call.params.ordered_range()?;
    // Before the oldest sample there is nothing to compute from.
    let range = range.intersection(TimeRange::new(stored.first, Millis::MAX));
    match call.app.ruler.backfill(&names, range, cancel) {
        Ok(samples) => call.reply(&json!({ "samples": samples })),
        Err(error @ BackfillError::UnknownRule(_)) => Err(ApiError::bad_data(error)),
        Err(error @ BackfillError::Failed { .. }) => Err(ErrorKind::Execution.because(error)),
        Err(error @ BackfillError::Interrupted) => Err(ErrorKind::Unavailable.because(error)),
    }
}

/// Leads the links in alerts, which have the form of Prometheus's, to our page.
pub fn graph(call: &Call) -> Reply {
    let show = if call.params.get("g0.tab") == Some("1") { "table" } else { "graph" };
    let state = [("q", call.params.get("g0.expr").unwrap_or_default()), ("show", show)];
    let fragment = form_urlencoded::Serializer::new(String::new()).extend_pairs(state).finish();
    Ok(Redirect::temporary(&format!("./#{fragment}")).into_response())
}

/// Which rules a request asks for.
struct Filter<'a> {
    call: &'a Call,
    wants_alerting: Option<bool>,
    excludes_alerts: bool,
    selectors: Vec<Vec<Matcher>>,
}

impl<'a> Filter<'a> {
    fn of(call: &'a Call) -> Result<Self, ApiError> {
        let wants_alerting = call.params.optional("type", |text| match &*text.to_lowercase() {
            "alert" => Ok(true),
            "record" => Ok(false),
            other => Err(format!("not supported value {other:?}")),
        })?;
        let excludes =
            call.params.optional("exclude_alerts", |text| match &*text.to_lowercase() {
                "true" | "t" | "1" => Ok(true),
                "false" | "f" | "0" => Ok(false),
                _ => Err("expected true or false"),
            })?;
        let (excludes_alerts, selectors) =
            (excludes == Some(true), call.params.narrow_selectors()?);
        Ok(Self { call, wants_alerting, excludes_alerts, selectors })
    }

    fn allows(&self, parameter: &str, value: &str) -> bool {
        let mut wanted = self.call.params.all(parameter).peekable();
        wanted.peek().is_none() || wanted.any(|wanted| wanted == value)
    }

    /// `None` if it has no rule to show.
    fn group(&self, status: &GroupStatus) -> Option<Value> {
        let group = &status.group;
        if !self.allows("rule_group[]", &group.name) || !self.allows("file[]", &group.file) {
            return None;
        }
        let rules = Vec::from_iter(status.rules().filter_map(|(rule, it)| self.rule(rule, it)));
        let (evaluation_time, last_evaluation) = timing(status.history.last.as_ref());
        (!rules.is_empty()).then(|| {
            json!({
                "name": group.name,
                "file": group.file,
                "rules": rules,
                "interval": number(group.interval),
                "limit": group.limit,
                "evaluationTime": evaluation_time,
                "lastEvaluation": last_evaluation,
            })
        })
    }

    fn rule(&self, rule: &Rule, status: &RuleStatus) -> Option<Value> {
        let labels = Labels::from_iter(rule.labels.iter().map(|(name, value)| (&**name, &**value)));
        let selects =
            |selector: &Vec<Matcher>| selector.iter().all(|it| it.matches(labels.get(it.name())));
        let is_wanted = self.allows("rule_name[]", &rule.name)
            && self.wants_alerting.is_none_or(|wanted| wanted == rule.alerting.is_some())
            && (self.selectors.is_empty() || self.selectors.iter().any(selects));
        if !is_wanted {
            return None;
        }
        let (evaluation_time, last_evaluation) = timing(status.last.as_ref());
        let mut shown = json!({
            "type": if rule.alerting.is_some() { "alerting" } else { "recording" },
            "name": rule.name,
            "query": rule.query,
            "labels": rule.labels,
            "health": status.health(),
            "evaluationTime": evaluation_time,
            "lastEvaluation": last_evaluation,
        });
        if let Some(error) = status.error() {
            shown["lastError"] = error.into();
        }
        if let Some(alerting) = &rule.alerting {
            let alerts =
                (!self.excludes_alerts).then(|| Value::from_iter(status.alerts.iter().map(alert)));
            shown["alerts"] = alerts.into();
            shown["state"] = status.state().map_or("unknown", AlertState::name).into();
            shown["duration"] = number(alerting.hold);
            shown["keepFiringFor"] = number(alerting.keep_firing_for);
            shown["annotations"] = json!(alerting.annotations);
        }
        Some(shown)
    }
}

fn alert(alert: &Alert) -> Value {
    let mut shown = json!({
        "labels": alert.labels,
        "annotations": alert.annotations,
        "state": alert.state().name(),
        "activeAt": rfc3339(alert.active_at),
        "value": alert.value_text(),
    });
    if let Some(since) = alert.keep_firing_since {
        shown["keepFiringSince"] = rfc3339(since).into();
    }
    shown
}

fn timing(last: Option<&Evaluation>) -> (f64, String) {
    last.map_or((0.0, NEVER.into()), |last| (last.took.as_secs_f64(), rfc3339(last.started)))
}

/// Seconds, with no fraction if they are whole, as Go writes them.
fn number(span: Millis) -> Value {
    if span.0 % 1000 == 0 { (span.0 / 1000).into() } else { span.as_seconds().into() }
}

fn rfc3339(time: Millis) -> String {
    jiff::Timestamp::from_millisecond(time.0).map_or(NEVER.into(), |time| time.to_string())
}

fn token(status: &GroupStatus) -> String {
    let identity = format!("{:?}{}", status.group.tenant, status.group.key());
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(identity.as_bytes()))
}
