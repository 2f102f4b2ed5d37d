//! Adding the labels of info series to the rows that share their identity.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::exec::{Evaluator, ExecError, Frame, LabelTable, Result, Rows, Scope, window};
use crate::ir::{Enrich, Intent};
use crate::kernel::is_missing;
use crate::model::{ABSENT, Labels, METRIC_NAME, Matcher};

const IDENTITY: [&str; 2] = ["instance", "job"];

/// For one identity, the runs of steps in which the same info series are the newest of their names.
struct Eras {
    /// Each different list of info series, once.
    choices: Vec<Vec<u32>>,
    choice_at: Arc<[u32]>,
}

pub(in crate::exec) fn enrich(
    evaluator: &Evaluator<'_>,
    enrich: &Enrich,
    scope: &Scope,
) -> Result<Rows> {
    let input = evaluator.rows(enrich.input, scope)?;
    let is_info =
        |row: usize| enrich.names.iter().all(|name| name.matches(input.labels.metric(row)));
    let plain = Vec::from_iter((0..input.len() as u32).filter(|&row| !is_info(row as usize)));
    let infos = read_infos(evaluator, enrich, &input.labels.select(&plain), scope)?;
    let (keys, info_keys) =
        input.labels.clone().only(&IDENTITY).joint_groups(&infos.labels.clone().only(&IDENTITY));
    let (members, info_members) = (keys.members(), info_keys.members());

    let (mut meter, mut pace) = (scope.meter()?, scope.pace());
    let (mut origins, mut labels, mut masks) = (Vec::new(), Vec::new(), Vec::new());
    for key in (0..keys.count).filter(|&key| !members.of(key).is_empty()) {
        meter.charge(scope.steps.count * size_of::<u32>())?;
        pace.tick(scope.steps.count * 10 * (1 + info_members.of(key).len()))?;
        let eras = find_eras(&infos, info_members.of(key))?;
        for &row in members.of(key) {
            let own = input.labels.labels(row as usize);
            let mut variants = vec![(own.clone(), None)];
            if !is_info(row as usize) {
                variants.clear();
                for (choice, chosen) in (0..).zip(&eras.choices) {
                    let enriched = enriched_labels(&own, chosen, &infos.labels, enrich)?;
                    variants.extend(
                        enriched.map(|labels| (labels, Some((eras.choice_at.clone(), choice)))),
                    );
                }
            }
            for (enriched, mask) in variants {
                meter.charge(2 * enriched.as_bytes().len() + 100)?;
                origins.push(row);
                labels.push(enriched);
                masks.push(mask);
            }
        }
    }
    let rows = input.select(origins).map(scope.steps.count, move |index, row| {
        if let Some((choice_at, choice)) = &masks[index] {
            row.retain(|step| choice_at[step] == *choice);
        }
        Ok(())
    });
    rows.labelled(LabelTable::of_labels(&labels).holding(meter)).distinct(scope)
}

/// The time of the newest sample, at each step, of the info series that could match these rows.
fn read_infos(
    evaluator: &Evaluator<'_>,
    enrich: &Enrich,
    rows: &LabelTable,
    scope: &Scope,
) -> Result<Frame> {
    let is_used = |name: &&str| {
        rows.column(name).is_some_and(|column| column.codes.iter().any(|&code| code != ABSENT))
    };
    let used = Vec::from_iter(IDENTITY.into_iter().filter(is_used));
    if used.is_empty() {
        return Rows::empty().materialise(scope);
    }
    let only = if let [only] = &enrich.within[..] { &only[..] } else { &[] };
    let matchers = [&enrich.names[..], &enrich.data, only].concat();
    let series = evaluator.scan(&matchers, &enrich.window, scope)?;
    let (keys, info_keys) =
        rows.clone().only(&IDENTITY).joint_groups(&series.labels.clone().only(&IDENTITY));
    let sizes = keys.sizes();
    let matches = |&row: &u32| {
        let value = |name: &str| series.labels.value(row as usize, name);
        let accepts = |all: &Vec<Matcher>| all.iter().all(|own| own.matches(value(own.name())));
        sizes[info_keys.of_row[row as usize] as usize] > 0
            && used.iter().all(|name| !value(name).is_empty())
            && (enrich.within.len() < 2 || enrich.within.iter().any(accepts))
    };
    let matching = Vec::from_iter((0..series.labels.len() as u32).filter(matches));
    // A pinned window is the same at every step.
    let once = scope
        .at(scope.steps.slice(0..if enrich.window.at.is_some() { 1 } else { scope.steps.count }));
    let read = |intent| {
        window::read(series.clone(), &enrich.window, intent, &once).select(matching.clone())
    };
    let values = read(Intent::Latest);
    values.for_each(0..values.len(), &once, |index, row| match row.histograms[..] {
        [] => Ok(()),
        _ => Err(ExecError::HistogramInfo(values.labels.labels(index))),
    })?;
    let times = read(Intent::LatestTime).materialise(&once)?;
    if once.steps == scope.steps {
        Ok(times)
    } else {
        times.repeated(scope.steps).materialise(scope)
    }
}

fn find_eras(infos: &Frame, candidates: &[u32]) -> Result<Eras> {
    let mut candidates = candidates.to_vec();
    let name = |row: u32| infos.labels.metric(row as usize);
    candidates.sort_by_key(|&row| name(row));
    let by_name = Vec::from_iter(candidates.chunk_by(|&a, &b| name(a) == name(b)));
    let (mut choices, mut chosen) = (Vec::new(), Vec::new());
    let choice_at = (0..infos.steps.count).map(|step| {
        chosen.clear();
        for rivals in &by_name {
            chosen.extend(newest(infos, rivals, step)?);
        }
        let known = choices.iter().rposition(|choice| *choice == chosen);
        choices.extend(known.is_none().then(|| chosen.clone()));
        Ok(known.unwrap_or(choices.len() - 1) as u32)
    });
    let choice_at = choice_at.collect::<Result<_>>()?;
    Ok(Eras { choices, choice_at })
}

fn newest(infos: &Frame, rivals: &[u32], step: usize) -> Result<Option<u32>> {
    let time = |row: u32| infos.rows[row as usize].float(step);
    let mut present = rivals.iter().copied().filter(|&row| !is_missing(time(row)));
    let Some(newest) = present.clone().max_by(|&a, &b| time(a).total_cmp(&time(b))) else {
        return Ok(None);
    };
    match present.find(|&row| row != newest && time(row) == time(newest)) {
        None => Ok(Some(newest)),
        Some(rival) => {
            let [first, second] = [rival, newest].map(|row| infos.labels.labels(row as usize));
            Err(ExecError::DuplicateInfo(first, second, (time(newest) * 1000.0).round() as i64))
        }
    }
}

/// `None` if the row needs an info series and has none.
fn enriched_labels(
    own: &Labels,
    chosen: &[u32],
    infos: &LabelTable,
    enrich: &Enrich,
) -> Result<Option<Labels>> {
    if chosen.is_empty() && !enrich.data.iter().all(|matcher| matcher.matches_empty()) {
        return Ok(None);
    }
    let is_asked = |name: &str| {
        enrich.data.is_empty() || enrich.data.iter().any(|matcher| matcher.name() == name)
    };
    let mut added = BTreeMap::new();
    for (name, column) in infos.columns() {
        if name == METRIC_NAME || !is_asked(name) || !own.get(name).is_empty() {
            continue;
        }
        for value in
            chosen.iter().map(|&row| column.value(row as usize)).filter(|value| !value.is_empty())
        {
            if added.insert(name, value).is_some_and(|other| other != value) {
                return Err(ExecError::ConflictingInfo(name.into()));
            }
        }
    }
    Ok(Some(own.iter().chain(added).collect()))
}
