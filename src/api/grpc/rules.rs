//! `Rules`: the groups and their alerts, for Thanos to merge with those of other servers.

use std::sync::Arc;

use super::frame;
use super::messages::Seconds;
use super::messages::rules::{self as sent, RulesRequest};
use super::store::external_labels;
use super::stream::{Listed, Stream};
use crate::api::app::Call;
use crate::api::handlers::rules::visible_groups;
use crate::api::reply::Reply;
use crate::engine::{Held, Lane};
use crate::model::{Cancel, ExternalLabels, Labels, Millis};
use crate::rules::{Alert, AlertState, Evaluation, GroupStatus, Rule, RuleStatus, Texts};

pub fn rules(call: &Call, _: &Cancel) -> Reply {
    let RulesRequest { kind } = frame::request(call)?;
    let external = external_labels(call, &[])?;
    let is_wanted = move |rule: &Rule| match kind {
        RulesRequest::ALERTING => rule.alerting.is_some(),
        RulesRequest::RECORDING => rule.alerting.is_none(),
        _ => true,
    };
    // A group is sent even if none of its rules is wanted.
    let to_message = move |status: &Arc<GroupStatus>| {
        let rules = status.rules().filter(|(own, _)| is_wanted(own));
        let rules = rules.map(|(own, now)| rule(own, now, &external));
        let (evaluation_time, last_evaluation) = timing(status.history.last.as_ref());
        sent::RuleGroup {
            name: status.group.name.clone(),
            file: status.group.file.clone(),
            rules: rules.collect(),
            interval: status.group.interval.as_seconds(),
            evaluation_time,
            last_evaluation,
            limit: status.group.limit as u64,
        }
    };
    // The snapshots are the ruler's own.
    let list = Held { value: visible_groups(call)?, memory: call.view()?.budget().reserve(0)? };
    Stream::new(call, Listed { list, to_message }, 1).send(call, Lane::Status)
}

fn rule(rule: &Rule, status: &RuleStatus, external: &ExternalLabels) -> sent::Rule {
    let (name, query) = (rule.name.clone(), rule.query.clone());
    let labels = (&external.added_to(&as_labels(&rule.labels))).into();
    let (health, last_error) = (status.health().into(), status.error().unwrap_or_default().into());
    let (evaluation_time, last_evaluation) = timing(status.last.as_ref());
    let Some(alerting) = &rule.alerting else {
        let recording = sent::RecordingRule {
            name,
            query,
            labels,
            health,
            last_error,
            evaluation_time,
            last_evaluation,
        };
        return sent::Rule { recording: Some(recording), alerting: None };
    };
    let alerting = sent::AlertingRule {
        state: status.state().map_or(0, state),
        name,
        query,
        hold: alerting.hold.as_seconds(),
        labels,
        annotations: (&as_labels(&alerting.annotations)).into(),
        alerts: status.alerts.iter().map(alert).collect(),
        health,
        last_error,
        evaluation_time,
        last_evaluation,
        keep_firing_for: alerting.keep_firing_for.as_seconds(),
    };
    sent::Rule { recording: None, alerting: Some(alerting) }
}

fn alert(alert: &Alert) -> sent::Alert {
    sent::Alert {
        labels: (&alert.labels).into(),
        annotations: (&as_labels(&alert.annotations)).into(),
        state: state(alert.state()),
        active_at: timestamp(alert.active_at),
        value: alert.value_text(),
    }
}

fn state(state: AlertState) -> i32 {
    match state {
        AlertState::Inactive => 1,
        AlertState::Pending => 2,
        AlertState::Firing => 3,
    }
}

/// How long the last evaluation took, and when it was.
fn timing(last: Option<&Evaluation>) -> (f64, Option<Seconds>) {
    last.map_or((0.0, None), |last| (last.took.as_secs_f64(), Some(timestamp(last.started))))
}

fn timestamp(Millis(time): Millis) -> Seconds {
    Seconds { seconds: time.div_euclid(1000), nanos: time.rem_euclid(1000) as i32 * 1_000_000 }
}

fn as_labels(texts: &Texts) -> Labels {
    Labels::from_sorted(texts.iter().map(|(name, text)| (&**name, &**text)))
}
