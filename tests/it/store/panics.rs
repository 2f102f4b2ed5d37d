//! A panic in work that all requests share ends the process.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::Arc;

use promgrid::store::{DiskProxy, DiskStep, Store, StoreOptions};
use rustix::process::{Resource, Rlimit, Signal, setrlimit};

use super::harness::*;

/// Panics when a file with this ending is written.
#[derive(Debug)]
struct Panicking(String);

impl DiskProxy for Panicking {
    fn step(
        &self,
        step: DiskStep<'_>,
        perform: &mut dyn FnMut() -> std::io::Result<()>,
    ) -> std::io::Result<()> {
        assert!(
            !matches!(step, DiskStep::Write(path) if path.to_str().unwrap().ends_with(&self.0))
        );
        perform()
    }
}

/// Runs itself in a process of its own, which is told where to panic.
#[test]
fn a_panic_in_a_commit_or_a_flush_aborts_and_loses_nothing_that_was_acknowledged() {
    const NAME: &str = "store::panics::a_panic_in_a_commit_or_a_flush_aborts_and_loses_nothing_that_was_acknowledged";
    let batch = |name| noise(name, promgrid::model::Millis::days(20_000), 300);
    if let [Ok(ending), Ok(folder)] = ["PANIC_AT", "PANIC_IN"].map(std::env::var) {
        setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).unwrap();
        let disk = Some(Arc::new(Panicking(ending)) as Arc<dyn DiskProxy>);
        let options = StoreOptions { disk, head_bytes: 3_000, ..StoreOptions::default() };
        let store = Store::open(folder.as_ref(), options, Arc::new(Heard::default())).unwrap();
        // The second is the first that is appended to a file, and fills the head.
        ["a", "b"].into_iter().for_each(|name| drop(fill(&store, batch(name)).commit()));
        return std::thread::sleep(std::time::Duration::from_secs(20));
    }
    for (ending, acknowledged) in [(".wal", &["a"][..]), (".block.tmp", &["a", "b"])] {
        let (folder, mut child) =
            (tempfile::tempdir().unwrap(), Command::new(std::env::current_exe().unwrap()));
        child.args(["--exact", NAME]).env("PANIC_AT", ending).env("PANIC_IN", folder.path());
        assert_eq!(
            child.output().unwrap().status.signal(),
            Some(Signal::ABORT.as_raw()),
            "{ending}"
        );
        let expected = acknowledged.iter().flat_map(|name| batch(name)).collect();
        assert_same(&Rig::open(folder, hasty()).contents(), &expected);
    }
}
