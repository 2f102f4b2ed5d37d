//! The rules for single samples, and what travels with them.

use promgrid::model::*;
use promgrid::store::{CommitError, Refusal, StoreOptions};

use super::harness::*;
use crate::support::labels;

#[test]
fn a_retry_is_stored_once_and_reported_to_nobody_wherever_the_first_copy_is() {
    let samples = Contents::from_iter(noise("m", yesterday(), 600));
    let mut rig = Rig::new();
    rig.write(samples.clone());
    let moves: [fn(Rig) -> Rig; 4] =
        [|rig| rig, Rig::restart, |rig| rig.store.flush().map(|()| rig).unwrap(), Rig::restart];
    for move_on in moves {
        rig = move_on(rig);
        rig.heard.take();
        let committed = rig.write(samples.clone());
        assert_eq!((committed.floats, committed.duplicates, rig.heard.count()), (600, 600, 0));
        assert_same(&rig.contents(), &samples);
    }
    rig.store.delete(&metric("m"), TimeRange::ALL).unwrap();
    let rig = rig.restart();
    assert_eq!(rig.contents().len(), 0);
    assert_eq!(rig.write(samples.clone()).duplicates, 0);
    assert_same(&rig.restart().contents(), &samples);
}

#[test]
fn another_value_is_refused_in_the_head_and_counted_after_it() {
    let (rig, time) = (Rig::new(), yesterday());
    rig.write([float("m", time, 0.0)]);
    let committed = rig.write([float("m", time, -0.0), float("other", time, 1.0)]);
    assert_eq!((committed.floats, committed.refused_total()), (1, 1));
    let expected = format!(r#"series {{__name__="m"}} at timestamp {} has another value"#, time.0);
    assert!(committed.first_offender.unwrap().to_string().starts_with(&expected));

    rig.store.flush().unwrap();
    let committed = rig.write([float("m", time, 5.0)]);
    assert_eq!((committed.floats, committed.superseded, committed.refused_total()), (1, 1, 0));
    assert_same(
        &rig.restart().contents(),
        &[float("m", time, 0.0), float("other", time, 1.0)].into(),
    );
}

#[test]
fn samples_outside_the_accepted_times_are_refused_and_create_no_series() {
    let rig = Rig::with(StoreOptions { retention_time: Some(Millis::days(1)), ..hasty() });
    let at = |minutes| Millis::now() + Millis::minutes(minutes);
    let kept = [float("m", at(9), 1.0), float("m", at(-1439), 2.0)];
    let refused =
        [float("early", at(11), 1.0), float("m", at(-1441), 1.0), float("m", Millis::MIN, 1.0)];
    let committed = rig.write(refused.into_iter().chain(kept.clone()));
    assert_eq!(committed.refused[Refusal::TooFarAhead as usize], 1);
    assert_eq!(committed.refused[Refusal::TooOld as usize], 2);
    assert_eq!(committed.first_offender.unwrap().series, labels("early"));
    assert_eq!(rig.store.cardinality(1).series, 1);
    assert_same(&rig.contents(), &kept.into());
}

#[test]
fn times_of_any_age_come_back_from_a_bounded_number_of_blocks() {
    let times = (0..63).map(|power| -(1 << power)).chain((0..200).map(|day| day * 86_400_000));
    let samples = Contents::from_iter(
        times.chain([i64::MIN, i64::MIN + 1]).map(|time| float("m", Millis(time), 1.5)),
    );
    let rig = Rig::new();
    rig.write(samples.clone());
    assert_same(&rig.contents(), &samples);
    rig.store.close().unwrap();
    assert!(files(rig.folder.path(), "block").len() <= 64);
    let rig = rig.restart();
    rig.store.wait_until_idle();
    assert_eq!(rig.write(samples.clone()).duplicates, samples.len() as u64);
    assert_same(&rig.contents(), &samples);
}

#[test]
fn a_batch_that_is_open_across_flushes_reaches_its_own_series() {
    let (rig, start) = (Rig::new(), yesterday());
    let scrape =
        |time: Millis| (0..50).map(move |id| float(&format!("m{{id=\"{id}\"}}"), time, id.into()));
    rig.write(scrape(start));
    let open =
        fill(&rig.store, scrape(start + Millis(1)).chain([float("m{id=\"7\"}", Millis::MAX, 0.0)]));
    rig.store.flush().unwrap();
    rig.write([float("other", start, 1.0)]);
    rig.store.flush().unwrap();
    assert_eq!(rig.store.cardinality(1).series, 1, "series that ended leave memory");
    assert_eq!(open.commit().unwrap().first_offender.unwrap().series, labels("m{id=\"7\"}"));
    let expected =
        scrape(start).chain(scrape(start + Millis(1))).chain([float("other", start, 1.0)]);
    assert_same(&rig.restart().contents(), &expected.collect());
}

#[test]
fn many_keys_for_one_series_make_one_series() {
    let (rig, series) = (Rig::new(), labels("m"));
    for index in 0..300i64 {
        let mut batch = rig.store.batch();
        for key in [&index.to_le_bytes()[..], b"the same"] {
            let found = batch.find(key).unwrap_or_else(|| batch.register(key, &series));
            batch.push_float(found, Millis(index), Millis::ZERO, 1.0);
        }
        assert_eq!(batch.commit().unwrap().duplicates, 1);
    }
    assert_eq!((rig.store.cardinality(1).series, rig.contents().len()), (1, 300));
}

#[test]
fn a_dropped_batch_and_a_closed_store_keep_nothing() {
    let rig = Rig::new();
    drop(fill(&rig.store, [float("m", Millis(1), 1.0)]));
    assert!(rig.store.batch().find(labels("m").as_bytes()).is_none());
    rig.store.close().unwrap();
    assert!(matches!(
        fill(&rig.store, [float("m", Millis(1), 1.0)]).commit(),
        Err(CommitError::Closed)
    ));
    assert_eq!(rig.restart().contents().len(), 0);
}

#[test]
fn exemplars_and_metadata_last_through_every_state() {
    let (series, start) = (labels("m{job=\"a\"}"), yesterday());
    let exemplar = |minute| Exemplar {
        labels: labels("{trace=\"é\"}"),
        time: start + Millis::minutes(minute),
        value: 0.25,
    };
    let said =
        |help: &str| Metadata { kind: MetricKind::Counter, help: help.into(), unit: "s".into() };
    let mut rig = Rig::new();
    for _ in 0..3 {
        let mut batch = rig.store.batch();
        let found = series_in(&mut batch, &series);
        [3, -1, 2].into_iter().for_each(|minute| batch.push_exemplar(found, exemplar(minute)));
        ["old", "new"].into_iter().for_each(|help| batch.push_metadata("m", said(help)));
        assert_eq!(batch.commit().unwrap().exemplars, 3);
        for _ in 0..2 {
            rig = rig.restart();
            let range = TimeRange::new(Millis::MIN, exemplar(2).time);
            let found = rig
                .store
                .exemplars(&[metric("m"), vec![Matcher::equal("job", "a")]], range)
                .unwrap();
            assert_eq!(found, [(series.clone(), vec![exemplar(-1), exemplar(2)])]);
            assert_eq!(rig.store.metadata(Some("m"))["m"], [said("new"), said("old")]);
            assert!(rig.store.select(&[], TimeRange::ALL).unwrap().is_empty());
            rig.store.flush().unwrap();
        }
    }
    rig.store.delete(&metric("m"), TimeRange::ALL).unwrap();
    assert_eq!(rig.store.exemplars(&[], TimeRange::ALL).unwrap(), []);
}

#[test]
fn a_stale_marker_does_not_make_the_samples_around_it_take_a_word_each() {
    let (rig, start) = (Rig::new(), yesterday());
    let value = |at| if at == 120 { promgrid::model::STALE_MARKER } else { 1.0 };
    let samples = Contents::from_iter((0..240).map(|at| float("m", start + Millis(at), value(at))));
    rig.write(samples.clone());
    assert!(rig.store.bytes() < 400, "{}", rig.store.bytes());
    assert_same(&rig.contents(), &samples);
}

#[test]
fn concurrent_writers_see_their_own_writes_while_heads_turn_over() {
    let (rig, start) = (Rig::with(StoreOptions { head_bytes: 2_000, ..hasty() }), yesterday());
    std::thread::scope(|scope| {
        for name in ["a", "b", "c", "d"] {
            let rig = &rig;
            scope.spawn(move || {
                let mut written = Contents::new();
                for round in 0..40 {
                    let series = format!("{name}{{id=\"{}\"}}", round / 3);
                    let batch = Vec::from_iter(noise(&series, start + Millis::minutes(round), 4));
                    assert_eq!(rig.write(batch.clone()).floats, 4);
                    written.extend(batch);
                    assert_same(
                        &read(&rig.store, &metric(name), TimeRange::ALL).unwrap(),
                        &written,
                    );
                }
            });
        }
    });
    assert_eq!(rig.restart().contents().len(), 4 * 40 * 4);
}
