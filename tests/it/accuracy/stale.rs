//! No fault of the disk, and no file that is put back, makes a stale grid answer.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::{fs, io};

use promgrid::model::{Matcher, TimeRange};
use promgrid::store::{DiskProxy, DiskStep};

use super::minutes;
use super::upkeep::{ones, sum_at_fifty};
use crate::store::harness::all_files;
use crate::support::Fixture;

type Change = fn(&Fixture);

/// Each changes the sum at minute 50 from 8 to the number beside it.
const CHANGES: [(Change, f64); 2] = [
    (|fixture| fixture.write(r#"m{job="0", pod="late"}"#, [(minutes(49), 5.0)]), 13.0),
    (
        |fixture| {
            fixture.engine.store().delete(&[Matcher::equal("job", "1")], TimeRange::ALL).unwrap()
        },
        6.0,
    ),
];

#[test]
fn older_copies_of_the_grids_and_of_their_vouchers_are_not_believed() {
    let is_copied: [fn(&Path) -> bool; 2] = [
        |file| file.extension().is_some_and(|own| own == "grid"),
        |file| file.extension().is_some_and(|own| own == "grid") || file.ends_with("vouchers"),
    ];
    for ((change, expected), is_copied) in
        CHANGES.into_iter().flat_map(|own| is_copied.map(|of| (own, of)))
    {
        for stops_cleanly in [false, true] {
            let (fixture, mut saved) = (ones(Fixture::new()), Vec::<(Vec<u8>, PathBuf)>::new());
            fixture.engine.close().unwrap();
            let fixture = fixture.restart_after(|folder| {
                let files = all_files(folder).into_iter().filter(|file| is_copied(file));
                saved.extend(files.map(|file| (fs::read(&file).unwrap(), file)));
            });
            change(&fixture);
            stops_cleanly.then(|| fixture.engine.close().unwrap());
            let fixture = fixture.restart_after(|folder| {
                fs::remove_dir_all(folder.join("grids")).unwrap();
                for (bytes, file) in &saved {
                    fs::create_dir_all(file.parent().unwrap()).unwrap();
                    fs::write(file, bytes).unwrap();
                }
            });
            assert_eq!(sum_at_fifty(&fixture).0, expected);
            fixture.engine.settle();
            assert_eq!(sum_at_fifty(&fixture), (expected, 1.0));
        }
    }
}

/// Refuses every step on the paths that hold this text, while it is broken.
#[derive(Debug, Default)]
struct Failing {
    paths: &'static str,
    is_broken: AtomicBool,
    refused: AtomicUsize,
}

impl DiskProxy for Failing {
    fn step(
        &self,
        step: DiskStep<'_>,
        perform: &mut dyn FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        if self.is_broken.load(SeqCst) && format!("{step:?}").contains(self.paths) {
            self.refused.fetch_add(1, SeqCst);
            return Err(io::ErrorKind::ReadOnlyFilesystem.into());
        }
        perform()
    }
}

#[test]
fn a_change_outdates_the_grids_even_while_they_or_their_vouchers_cannot_be_written() {
    for ((change, expected), paths) in
        CHANGES.into_iter().flat_map(|own| ["/grids/", "/vouchers"].map(|of| (own, of)))
    {
        let disk = Arc::new(Failing { paths, ..Failing::default() });
        let fixture = ones(Fixture::with(|options| options.store.disk = Some(disk.clone())));
        fixture.engine.store().flush().unwrap();
        disk.is_broken.store(true, SeqCst);
        change(&fixture);
        fixture.engine.settle();
        assert_eq!(sum_at_fifty(&fixture).0, expected);
        // The WAL may go only once the vouchers know what it held.
        assert_eq!(fixture.engine.close().is_ok(), paths == "/grids/");
        assert!(disk.refused.load(SeqCst) > 0);

        let fixture = fixture.restart_after(|_| disk.is_broken.store(false, SeqCst));
        assert_eq!(sum_at_fifty(&fixture).0, expected);
        fixture.engine.settle();
        assert_eq!(sum_at_fifty(&fixture), (expected, 1.0));
    }
}
