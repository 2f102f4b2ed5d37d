//! Group commit: one thread at a time does the work of all that are waiting.

use std::sync::mpsc::{SyncSender, sync_channel};

use parking_lot::Mutex;

use crate::store::abort_on_panic;

pub struct GroupQueue<T, R>(Mutex<Line<T, R>>);

struct Line<T, R> {
    waiting: Vec<(T, SyncSender<Call<R>>)>,
    has_leader: bool,
}

/// Why a waiting thread is woken. None is woken to find that it must wait on.
enum Call<R> {
    Lead,
    Done(R),
}

impl<T, R> Default for GroupQueue<T, R> {
    fn default() -> Self {
        Self(Line { waiting: Vec::new(), has_leader: false }.into())
    }
}

impl<T, R> GroupQueue<T, R> {
    /// The result for `item`, from this call's `work` or another's, which gives one result for
    /// each item. A panic in that ends the process.
    pub fn submit(&self, item: T, work: impl FnOnce(Vec<T>) -> Vec<R>) -> R {
        let ((caller, calls), mut work) = (sync_channel(1), Some(work));
        let mut line = self.0.lock();
        if !std::mem::replace(&mut line.has_leader, true) {
            call(&caller, Call::Lead);
        }
        line.waiting.push((item, caller));
        drop(line);
        abort_on_panic(|| {
            loop {
                match calls.recv().expect("each item gets a result") {
                    Call::Lead => self.lead(work.take().expect("a leader's item is in its group")),
                    Call::Done(result) => return result,
                }
            }
        })
    }

    fn lead(&self, work: impl FnOnce(Vec<T>) -> Vec<R>) {
        let group = std::mem::take(&mut self.0.lock().waiting);
        let (items, callers): (_, Vec<_>) = group.into_iter().unzip();
        let results = work(items);
        // The next group starts first, and need not wait for this one to be woken.
        let mut line = self.0.lock();
        let next = line.waiting.first().map(|(_, caller)| caller.clone());
        line.has_leader = next.is_some();
        drop(line);
        next.inspect(|next| call(next, Call::Lead));
        callers.iter().zip(results).for_each(|(caller, result)| call(caller, Call::Done(result)));
    }
}

fn call<R>(caller: &SyncSender<Call<R>>, call: Call<R>) {
    // It is listening until it has its result.
    let _ = caller.send(call);
}
