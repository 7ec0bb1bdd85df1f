//! Threads, fork safety and cancellation.
//!
//! The calling thread always works, and helpers join it. So small work never waits for a thread
//! to wake, and the caller can look for Ctrl-C between tasks.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::iter::successors;
use std::rc::Rc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result};
use crate::memory::{self, MIB};

/// Too short for a person to notice, and long enough that taking the GIL costs little.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A thread that waits for another spins this long before it starts to sleep.
const SPIN_TIME: Duration = Duration::from_micros(500);
/// Finished tasks that may wait for their turn to be merged, per thread. It bounds scratch memory.
const BACKLOG_PER_THREAD: usize = 3;
/// The address space that a new thread takes: its stack, and the arena that glibc gives it.
const THREAD_BYTES: usize = 68 * MIB;
/// After the system has refused threads, work makes do for this long before it asks again.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Where work runs. Results never depend on the number of threads.
pub struct Exec {
    threads: usize,
    cancelled: AtomicBool,
    /// Set while helpers are at work, so that nested work stays on its own thread.
    busy: AtomicBool,
    work_done: AtomicU64,
    /// The count of memory shortages when the work began.
    shortages: usize,
    watcher: Option<Watcher>,
}

struct Watcher {
    thread: ThreadId,
    last_poll: Mutex<Instant>,
    keep_going: Box<dyn Fn(u64) -> bool + Send + Sync>,
}

impl Exec {
    /// Runs on at most `threads` threads, the calling one included.
    pub fn new(threads: usize) -> Self {
        Self {
            threads: threads.max(1),
            cancelled: AtomicBool::new(false),
            busy: AtomicBool::new(false),
            work_done: AtomicU64::new(0),
            shortages: memory::shortages(),
            watcher: None,
        }
    }

    /// Runs on the calling thread and is never cancelled.
    pub fn serial() -> Self {
        Self::new(1)
    }

    /// Calls `keep_going(work_done)` now and then, on this thread only; `false` cancels the work.
    pub fn watched(mut self, keep_going: impl Fn(u64) -> bool + Send + Sync + 'static) -> Self {
        self.watcher = Some(Watcher {
            thread: thread::current().id(),
            last_poll: Mutex::new(Instant::now()),
            keep_going: Box::new(keep_going),
        });
        self
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Counts work for a progress bar. Passes over rows count the cells that they cover.
    pub fn advance(&self, amount: u64) {
        self.work_done.fetch_add(amount, Relaxed);
    }

    pub fn work_done(&self) -> u64 {
        self.work_done.load(Relaxed)
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// Fails once the caller has asked to stop, or memory has run out. It costs about as much as
    /// reading the clock.
    pub fn check(&self) -> Result<()> {
        if memory::shortages() != self.shortages {
            self.cancel();
            return Err(Error::Memory("out of memory".into()));
        }
        if let Some(watcher) = &self.watcher
            && !self.cancelled.load(Relaxed)
            && watcher.thread == thread::current().id()
            && lock(&watcher.last_poll).elapsed() >= POLL_INTERVAL
        {
            if !(watcher.keep_going)(self.work_done()) {
                self.cancel();
            }
            *lock(&watcher.last_poll) = Instant::now();
        }
        if self.cancelled.load(Relaxed) {
            return Err(Error::Cancelled);
        }
        Ok(())
    }

    /// The results of `task(0..count)`, in order, with a check for cancellation before each.
    ///
    /// Two tasks or more wake helpers, which takes tens of microseconds: make tasks worth that.
    pub fn map<T: Send>(&self, count: usize, task: impl Fn(usize) -> T + Sync) -> Result<Vec<T>> {
        let slots: Vec<_> = (0..count).map(|_| Mutex::new(None)).collect();
        self.spread(count, &|i| *lock(&slots[i]) = Some(task(i)))?;
        Ok(slots.iter().filter_map(|slot| lock(slot).take()).collect())
    }

    /// `task(index, item)` for every item, such as the disjoint parts of an output.
    pub fn for_each<T: Send>(
        &self,
        items: impl IntoIterator<Item = T>,
        task: impl Fn(usize, T) + Sync,
    ) -> Result<()> {
        let slots: Vec<_> = items.into_iter().map(|x| Mutex::new(Some(x))).collect();
        self.spread(slots.len(), &|i| {
            if let Some(item) = lock(&slots[i]).take() {
                task(i, item);
            }
        })
    }

    /// `merge(i, task(i))` for `i` in `0..count`: tasks in parallel, merges strictly in order.
    /// Only a few results per thread are alive at once.
    pub fn fold<T: Send>(
        &self,
        count: usize,
        task: impl Fn(usize) -> T + Sync,
        merge: impl FnMut(usize, T) + Send,
    ) -> Result<()> {
        let backlog = BACKLOG_PER_THREAD.saturating_mul(self.threads);
        let merged = AtomicUsize::new(0);
        let queue = Mutex::new((BTreeMap::new(), merge));
        self.spread(count, &|i| {
            self.wait_until(&|| i - merged.load(Acquire) < backlog || self.cancelled.load(Relaxed));
            if self.cancelled.load(Relaxed) {
                return;
            }
            let result = task(i);
            let (finished, merge) = &mut *lock(&queue);
            finished.insert(i, result);
            while let Some((next, result)) = finished.remove_entry(&merged.load(Acquire)) {
                merge(next, result);
                merged.store(next + 1, Release);
            }
        })
    }

    fn spread(&self, count: usize, task: &(dyn Fn(usize) + Sync)) -> Result<()> {
        let next = AtomicUsize::new(0);
        let work = || {
            // Without this, threads would wait for ever for the result of a task that panicked.
            let _guard = OnDrop(|| {
                if thread::panicking() {
                    self.cancel();
                }
            });
            while self.check().is_ok() {
                match next.fetch_add(1, Relaxed) {
                    i if i < count => task(i),
                    _ => break,
                }
            }
        };
        let helpers = self.threads.min(count).saturating_sub(1);
        if helpers == 0 || self.busy.swap(true, AcqRel) {
            work();
            return self.check();
        }
        let _idle = OnDrop(|| self.busy.store(false, Release));
        let pool = Helpers::up_to(helpers);
        let helpers = helpers.min(pool.as_ref().map_or(0, |pool| pool.current_num_threads()));
        let at_work = AtomicUsize::new(helpers);
        match pool {
            Some(pool) => pool.in_place_scope(|scope| {
                for _ in 0..helpers {
                    scope.spawn(|_| {
                        let _done = OnDrop(|| _ = at_work.fetch_sub(1, Release));
                        work();
                        rayon::spawn(linger);
                    });
                }
                work();
                self.wait_until(&|| at_work.load(Acquire) == 0);
            }),
            // There are no threads to be had, and the answer is the same without them.
            None => work(),
        }
        self.check()
    }

    /// Waits without going deaf to Ctrl-C.
    fn wait_until(&self, ready: &dyn Fn() -> bool) {
        let start = Instant::now();
        while !ready() {
            _ = self.check();
            if start.elapsed() < SPIN_TIME {
                thread::yield_now();
            } else {
                thread::sleep(SPIN_TIME / 4);
            }
        }
    }
}

/// Keeps a helper awake for the next pass, which on a small table follows sooner than a sleeping
/// thread could be woken.
fn linger() {
    thread_local!(static LAST_WORK: Cell<Option<Instant>> = const { Cell::new(None) });
    // A call from within the loop below only extends that loop.
    if LAST_WORK.replace(Some(Instant::now())).is_none() {
        while LAST_WORK
            .get()
            .is_some_and(|last| last.elapsed() < SPIN_TIME)
        {
            match rayon::yield_now() {
                Some(rayon::Yield::Executed) => LAST_WORK.set(Some(Instant::now())),
                _ => thread::yield_now(),
            }
        }
        LAST_WORK.set(None);
    }
}

/// The pool of one calling thread. Callers share nothing, so none queues behind another, and
/// there is no lock that a `fork` could inherit while it is held.
struct Helpers {
    process: u32,
    asked: usize,
    asked_at: Instant,
    pool: Option<Rc<ThreadPool>>,
}

impl Helpers {
    /// A pool of `count` threads or more, or of fewer if the system allows no more.
    fn up_to(count: usize) -> Option<Rc<ThreadPool>> {
        thread_local!(static HELPERS: RefCell<Option<Helpers>> = const { RefCell::new(None) });
        HELPERS.with_borrow_mut(|helpers| {
            helpers.take_if(|helpers| !helpers.will_do_for(count));
            let pool = &helpers.get_or_insert_with(|| Self::start(count)).pool;
            // A signal handler may call in again while the helpers wait for the interrupted call.
            pool.as_ref()
                .filter(|pool| Rc::strong_count(pool) == 1)
                .cloned()
        })
    }

    fn start(asked: usize) -> Self {
        let attempt = |count: usize| {
            // glibc aborts if a thread that has started finds no room for its own data.
            memory::require(count.saturating_mul(THREAD_BYTES)).ok()?;
            let builder = ThreadPoolBuilder::new().thread_name(|i| format!("robustcore-{i}"));
            builder.num_threads(count).build().ok().map(Rc::new)
        };
        let mut counts = successors(Some(asked), |&count| (count > 1).then_some(count / 2));
        Self {
            process: std::process::id(),
            asked,
            asked_at: Instant::now(),
            pool: counts.find_map(attempt),
        }
    }

    fn will_do_for(&self, count: usize) -> bool {
        let started = self
            .pool
            .as_ref()
            .map_or(0, |pool| pool.current_num_threads());
        let just_refused = || started < self.asked && self.asked_at.elapsed() < RETRY_INTERVAL;
        self.process == std::process::id() && (started >= count || just_refused())
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        // A forked child has none of the pool's threads, and could hang in telling them to stop.
        if self.process != std::process::id() {
            std::mem::forget(self.pool.clone());
        }
    }
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// A panic is already on its way to the caller, so poisoning has nothing to add.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_and_merges_come_in_order() {
        let exec = Exec::new(3);
        let uneven = |i: usize| {
            thread::sleep(Duration::from_micros(300 * (i % 4) as u64));
            i
        };
        let expected: Vec<_> = (0..40).collect();
        assert_eq!(exec.map(40, uneven).unwrap(), expected);
        let mut merged = Vec::new();
        exec.fold(40, uneven, |_, i| merged.push(i)).unwrap();
        assert_eq!(merged, expected);
    }

    #[test]
    fn work_may_nest() {
        let exec = Exec::new(2);
        let sums = exec.map(4, |i| exec.map(3, |j| i * j).unwrap().iter().sum::<usize>());
        assert_eq!(sums.unwrap(), [0, 3, 6, 9]);
    }

    #[test]
    fn the_watcher_stops_tasks_that_would_never_end() {
        let exec = Exec::new(2).watched(|_| false);
        let outcome = exec.map(2, |_| while exec.check().is_ok() {});
        assert!(matches!(outcome, Err(Error::Cancelled)));
    }

    #[test]
    #[should_panic(expected = "first task")]
    fn a_panic_does_not_hang_the_other_threads() {
        _ = Exec::new(2).fold(100, |i| assert!(i > 0, "first task"), |_, ()| {});
    }
}
