//! Label calls, estimates and cardinality.

use promgrid::model::*;
use promgrid::store::TableLabel;

use super::harness::*;
use crate::support::labels;

/// Runs `check` with the samples in the head, split between blocks and the head, and in blocks.
fn in_every_state(check: impl Fn(&Rig)) {
    let samples = [
        float("up{job=\"b\", zone=\"x\"}", Millis(10), 1.0),
        float("old{job=\"c\", gone=\"1\"}", Millis(10), 1.0),
        float("up{job=\"a\"}", Millis(10), 1.0),
        float("up{job=\"a\"}", Millis(50), 1.0),
        float("load{job=\"a\"}", Millis(50), 1.0),
        float("up{job=\"b\", zone=\"x\"}", Millis(60), 1.0),
    ];
    for flushed in [0, 3, 6] {
        let rig = Rig::new();
        for (index, sample) in samples.iter().enumerate() {
            rig.write([sample.clone()]);
            if index + 1 == flushed {
                rig.store.flush().unwrap();
            }
        }
        check(&rig);
    }
}

const RECENT: TimeRange = TimeRange::new(Millis(50), Millis(99));

#[test]
fn label_calls_respect_selectors_ranges_and_limits() {
    in_every_state(|Rig { store, .. }| {
        assert_eq!(
            store.label_names(&[], TimeRange::ALL).unwrap(),
            ["__name__", "gone", "job", "zone"]
        );
        assert_eq!(store.label_names(&[], RECENT).unwrap(), ["__name__", "job", "zone"]);
        assert_eq!(store.label_names(&[metric("load")], RECENT).unwrap(), ["__name__", "job"]);
        assert_eq!(
            store.select(&metric("up"), RECENT).unwrap().label_names(),
            ["__name__", "job", "zone"]
        );

        let jobs = |selectors: &[_], range, limit| {
            store.label_values("job", selectors, range, limit).unwrap()
        };
        assert_eq!(jobs(&[], TimeRange::ALL, None), ["a", "b", "c"]);
        assert_eq!(jobs(&[], TimeRange::ALL, Some(2)), ["a", "b"]);
        assert_eq!(jobs(&[], RECENT, None), ["a", "b"]);
        assert_eq!(jobs(&[metric("old"), metric("load")], TimeRange::ALL, None), ["a", "c"]);

        let overlapping = [metric("up"), vec![Matcher::equal("job", "a")]];
        let expected =
            ["load{job=\"a\"}", "up{job=\"a\"}", "up{job=\"b\", zone=\"x\"}"].map(labels);
        let series = |limit| {
            let mut found = Vec::new();
            let visit = |columns: &[TableLabel<'_>], rows: &[u32]| {
                let pairs = |row| columns.iter().map(move |it| (it.name, it.value(it.code(row))));
                found.extend(rows.iter().map(|&row| Labels::from_sorted(pairs(row))));
            };
            store.series(&overlapping, TimeRange::ALL, limit, visit).unwrap();
            found.sort();
            found
        };
        assert_eq!(series(None), expected);
        assert_eq!(series(Some(2)).len(), 2);
        assert_eq!(store.time_range(), TimeRange::new(Millis(10), Millis(60)));
    });
}

#[test]
fn deleted_series_leave_the_label_calls_at_once() {
    in_every_state(|Rig { store, .. }| {
        store.delete(&metric("old"), TimeRange::ALL).unwrap();
        store.delete(&[Matcher::equal("job", "b")], TimeRange::at(Millis(10))).unwrap();
        assert_eq!(store.label_values("job", &[], TimeRange::ALL, None).unwrap(), ["a", "b"]);
        store.delete(&[Matcher::equal("job", "b")], TimeRange::at(Millis(60))).unwrap();
        assert_eq!(store.label_values("job", &[], TimeRange::ALL, None).unwrap(), ["a"]);
        assert_eq!(store.label_names(&[], TimeRange::ALL).unwrap(), ["__name__", "job"]);
    });
}

#[test]
fn cardinality_ranks_the_active_series() {
    let rig = Rig::new();
    for series in ["up{job=\"a\"}", "up{job=\"bb\"}", "load{job=\"a\", cpu=\"0\"}"] {
        rig.write([float(series, Millis(1), 1.0)]);
        rig.store.cardinality(2);
    }
    let counted = rig.store.cardinality(2);
    let ranking = |entries: [(&str, u64); 2]| entries.map(|(name, count)| (name.to_owned(), count));
    assert_eq!((counted.series, counted.label_pairs), (3, 5));
    assert_eq!(counted.series_by_metric, ranking([("up", 2), ("load", 1)]));
    assert_eq!(counted.values_by_label, ranking([("__name__", 2), ("job", 2)]));
    assert_eq!(counted.bytes_by_label, ranking([("__name__", 12 + 12 + 14), ("job", 6 + 7 + 6)]));
    assert_eq!(counted.series_by_pair, ranking([("__name__=up", 2), ("job=a", 2)]));
}

#[test]
fn one_series_is_found_among_many_and_estimates_follow_the_range() {
    let rig = Rig::new();
    let series = |id: i32| format!("m{{id=\"{id}\", group=\"{}\"}}", id % 7);
    rig.write(
        (0..700)
            .flat_map(|id| (0..10).map(move |time| float(&series(id), Millis(time), id.into()))),
    );
    for _ in 0..2 {
        for id in [0, 255, 256, 699] {
            let found = read(
                &rig.store,
                &[Matcher::equal("id", &id.to_string())],
                TimeRange::at(Millis(3)),
            );
            assert_same(&found.unwrap(), &[float(&series(id), Millis(3), id.into())].into());
        }
        let estimate = rig
            .store
            .estimate(&[Matcher::equal("group", "3")], TimeRange::new(Millis(5), Millis::MAX));
        assert_eq!((estimate.series, estimate.samples), (100, 500));
        rig.store.flush().unwrap();
    }
}

#[test]
fn a_selection_leaves_out_the_one_ended_series_among_many() {
    let (rig, later) = (Rig::new(), yesterday() + Millis::hours(1));
    let time = |id| if id == 500 { yesterday() } else { later };
    rig.write((0..1000).map(|id| float(&format!("m{{id={id}}}"), time(id), 1.0)));
    assert_eq!(rig.store.select(&metric("m"), TimeRange::at(later)).unwrap().len(), 999);
}

#[test]
fn a_union_of_selectors_has_each_series_once() {
    let (rig, mut all) = (Rig::new(), Contents::new());
    for hour in 0..2 {
        rig.store.flush().unwrap();
        for series in (0..40).map(|id| format!("m{}{{id={id}, third={}}}", id % 2, id % 3)) {
            all.extend(noise(&series, yesterday() + Millis::hours(hour), 2));
        }
        rig.write(all.clone());
    }
    let selectors = [vec![Matcher::equal("third", "0")], metric("m1"), metric("m1")];
    let selection = rig.store.select_any(&selectors, TimeRange::ALL).unwrap();
    all.retain(|(series, _), _| series.get("third") == "0" || series.metric() == "m1");
    assert_eq!(selection.len(), 27);
    assert_same(&read_selection(&selection, TimeRange::ALL).unwrap(), &all);
}
