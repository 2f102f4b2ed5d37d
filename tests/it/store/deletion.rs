//! What is deleted and cleaned leaves no trace.

use promgrid::grid::PinnedGrid;
use promgrid::model::{Matcher, Millis, TimeRange};

use super::harness::*;
use crate::support::Fixture;

const SECRET: &str = "alice@example.org";

#[test]
fn a_deleted_label_value_is_in_no_file_and_no_ranking_after_the_next_write() {
    for flushes_first in [false, true] {
        let pinned =
            PinnedGrid { metric: "m".into(), labels: vec!["user".into()], kinds: Vec::new() };
        let (fixture, now) =
            (Fixture::with(|options| options.grids.pinned = vec![pinned]), Millis::now());
        let store = fixture.engine.store();
        let write = |user: &str, scrapes: std::ops::Range<i64>| {
            let samples = scrapes.map(|ago| (now - Millis::seconds(15 * ago), ago as f64));
            fixture.write(&format!("m{{user={user}}}"), samples);
        };
        ["bob", "carol"].into_iter().for_each(|user| write(user, 1..900));
        write(SECRET, 1..300);
        fixture.engine.settle();
        if flushes_first {
            store.flush().unwrap();
        }
        let holders = || {
            let mut files = all_files(store.folder());
            let holds = |bytes: Vec<u8>| memchr::memmem::find(&bytes, SECRET.as_bytes()).is_some();
            files.retain(|file| std::fs::read(file).is_ok_and(holds));
            files
        };
        assert!(holders().iter().any(|file| file.extension().is_some_and(|own| own == "grid")));

        store.delete(&[Matcher::equal("user", SECRET)], TimeRange::ALL).unwrap();
        store.clean_tombstones().unwrap();
        write("bob", 0..1);
        assert_eq!(holders(), [] as [std::path::PathBuf; 0]);
        let counted = store.cardinality(100);
        assert!(counted.series == 2 && !format!("{counted:?}").contains(SECRET), "{counted:?}");
    }
}

#[test]
fn a_batch_that_is_open_across_a_deletion_is_a_new_write_of_its_own_series() {
    let (rig, now) = (Rig::new(), Millis::now());
    let scrape = |time| ["a", "b", "c"].map(|name| float(name, time, name.as_bytes()[0].into()));
    rig.write(scrape(now));
    let open = fill(&rig.store, scrape(now + Millis(1)));
    rig.store.delete(&metric("b"), TimeRange::ALL).unwrap();
    open.commit().unwrap();
    let kept = scrape(now).into_iter().filter(|((series, _), _)| series.metric() != "b");
    assert_same(&rig.restart().contents(), &kept.chain(scrape(now + Millis(1))).collect());
}
