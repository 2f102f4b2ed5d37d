//! Rules, their alerts, and the Alertmanagers that get those.

use serde_json::json;

use crate::api::app::Call;
use crate::api::reply::Reply;
use crate::model::Cancel;

pub fn rules(call: &Call, _: &Cancel) -> Reply {
    call.reply(&json!({ "groups": [] }))
}

pub fn alerts(call: &Call, _: &Cancel) -> Reply {
    call.reply(&json!({ "alerts": [] }))
}

pub fn alertmanagers(call: &Call, _: &Cancel) -> Reply {
    call.reply(&json!({ "activeAlertmanagers": [], "droppedAlertmanagers": [] }))
}

pub fn backfill(call: &Call, _: &Cancel) -> Reply {
    super::status::not_found(call)
}

pub fn graph(call: &Call) -> Reply {
    super::status::not_found(call)
}
