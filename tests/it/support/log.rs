//! Reads what the product logs, while other tests run beside it.

use std::cell::RefCell;
use std::io::{self, Write};
use std::sync::Once;

thread_local! {
    static LINES: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

struct ThreadLog;

impl Write for ThreadLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LINES.with_borrow_mut(|lines| lines.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What this thread logs during `work`.
pub fn logged<T>(work: impl FnOnce() -> T) -> (T, String) {
    // The subscriber is global, because `tracing` mutes a log line for all threads when one
    // without a subscriber is the first to reach it.
    static SUBSCRIBED: Once = Once::new();
    SUBSCRIBED.call_once(|| {
        tracing_subscriber::fmt().with_ansi(false).with_writer(|| ThreadLog).init();
        tracing::callsite::rebuild_interest_cache();
    });
    LINES.take();
    let result = work();
    (result, String::from_utf8(LINES.take()).unwrap())
}

#[test]
fn a_line_is_read_though_another_thread_reached_it_first() {
    let say = |who| tracing::warn!(who);
    let ((), log) = logged(|| {
        std::thread::spawn(move || say("neighbour")).join().unwrap();
        say("me");
    });
    assert!(log.contains(r#"who="me""#) && !log.contains("neighbour"), "{log}");
}
