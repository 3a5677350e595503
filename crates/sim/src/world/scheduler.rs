//! One thread, one clock and one source of chance.
//!
//! The next task is drawn from those that are ready, whatever order they were woken in. Time moves
//! only when none is.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use ebla_runtime::Task;
use ebla_store::checksum;
use fastrand::Rng;
use parking_lot::Mutex;

/// More steps than this at one instant are a loop that never waits.
const STEPS_PER_INSTANT_MAX: u64 = 100_000;
const TIME_MAX: Duration = Duration::from_secs(15 * 60);
/// The task that [`Scheduler::run`] is given.
const MAIN: u64 = 0;

/// Tasks that are paused and killed together.
pub(crate) type Group = u64;

pub(crate) struct Scheduler {
    pub(crate) seed: u64,
    state: Mutex<State>,
    ready: Arc<Mutex<BTreeSet<u64>>>,
}

#[derive(Default)]
struct State {
    now: Duration,
    random: Rng,
    last_id: u64,
    /// `None` in place of the task that is running.
    tasks: BTreeMap<u64, (Group, Waker, Option<Task>)>,
    timers: BTreeMap<(Duration, u64), Waker>,
    /// The groups that are paused, with the tasks that have been woken meanwhile.
    paused: BTreeMap<Group, Vec<u64>>,
    killed: BTreeSet<Group>,
}

struct Alarm {
    task: u64,
    ready: Arc<Mutex<BTreeSet<u64>>>,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.ready.lock().insert(self.task);
    }
}

impl Scheduler {
    pub(crate) fn new(seed: u64) -> Arc<Self> {
        let state = State { random: Rng::with_seed(checksum(seed, b"")), ..State::default() };
        Arc::new(Self { seed, state: Mutex::new(state), ready: Arc::default() })
    }

    pub(crate) fn now(&self) -> Duration {
        self.state.lock().now
    }

    pub(crate) fn random<T>(&self, draw: impl FnOnce(&mut Rng) -> T) -> T {
        draw(&mut self.state.lock().random)
    }

    pub(crate) fn new_id(&self) -> u64 {
        let mut state = self.state.lock();
        state.last_id += 1;
        state.last_id
    }

    fn waker(&self, task: u64) -> Waker {
        self.ready.lock().insert(task);
        Arc::new(Alarm { task, ready: self.ready.clone() }).into()
    }

    pub(crate) fn spawn(&self, group: Group, task: Task) {
        let id = self.new_id();
        if !self.is_killed(group) {
            self.state.lock().tasks.insert(id, (group, self.waker(id), Some(task)));
        }
    }

    pub(crate) fn sleep(self: &Arc<Self>, duration: Duration) -> Sleep {
        Sleep { key: (self.now() + duration, self.new_id()), scheduler: self.clone() }
    }

    pub(crate) fn set_paused(&self, group: Group, is_paused: bool) {
        let paused = &mut self.state.lock().paused;
        if is_paused {
            paused.entry(group).or_default();
        } else {
            self.ready.lock().extend(paused.remove(&group).unwrap_or_default());
        }
    }

    pub(crate) fn is_paused(&self, group: Group) -> bool {
        self.state.lock().paused.contains_key(&group)
    }

    pub(crate) fn kill(&self, group: Group) {
        let victims: Vec<_> = {
            let state = &mut *self.state.lock();
            state.killed.insert(group);
            state.paused.remove(&group);
            state.tasks.extract_if(.., |_, task| task.0 == group).collect()
        };
        // Dropping a task may call back into the scheduler.
        drop(victims);
    }

    pub(crate) fn is_killed(&self, group: Group) -> bool {
        self.state.lock().killed.contains(&group)
    }

    pub(crate) fn kill_all(&self) {
        let next = || self.state.lock().tasks.values().next().map(|task| task.0);
        while let Some(group) = next() {
            self.kill(group);
        }
    }

    /// Runs until `main` ends, and returns a hash of the steps.
    pub(crate) fn run(&self, main: impl Future<Output = ()>) -> u64 {
        let (mut main, main_waker) = (pin!(main), self.waker(MAIN));
        let (mut trace, mut steps) = (0, 0);
        loop {
            let Some(id) = self.draw_ready() else {
                self.advance();
                steps = 0;
                continue;
            };
            steps += 1;
            assert!(steps < STEPS_PER_INSTANT_MAX, "some task spins without waiting");
            trace = checksum(trace ^ id, &self.now().as_nanos().to_le_bytes());
            if id != MAIN {
                self.step(id);
            } else if main.as_mut().poll(&mut Context::from_waker(&main_waker)).is_ready() {
                return trace;
            }
        }
    }

    fn draw_ready(&self) -> Option<u64> {
        let mut ready = self.ready.lock();
        let id = *self.random(|random| random.choice(ready.iter()))?;
        ready.take(&id)
    }

    fn advance(&self) {
        let mut state = self.state.lock();
        let ((due, _), waker) = state.timers.pop_first().expect("all tasks wait for each other");
        assert!(due < TIME_MAX, "the history does not end");
        state.now = due;
        drop(state);
        waker.wake();
    }

    fn step(&self, id: u64) {
        let (group, waker, mut task) = {
            let State { tasks, paused, .. } = &mut *self.state.lock();
            let Some((group, waker, task)) = tasks.get_mut(&id) else { return };
            if let Some(woken) = paused.get_mut(group) {
                return woken.push(id);
            }
            (*group, waker.clone(), task.take().expect("one task runs at a time"))
        };
        let now = self.now();
        let _story = tracing::info_span!("", ?now, process = group).entered();
        let is_done = task.as_mut().poll(&mut Context::from_waker(&waker)).is_ready();
        let mut state = self.state.lock();
        match state.tasks.get_mut(&id) {
            Some(slot) if !is_done => slot.2 = Some(task),
            _ => {
                state.tasks.remove(&id);
                drop(state);
            }
        }
    }
}

pub(crate) struct Sleep {
    scheduler: Arc<Scheduler>,
    key: (Duration, u64),
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let mut state = self.scheduler.state.lock();
        if self.key.0 <= state.now {
            return Poll::Ready(());
        }
        state.timers.insert(self.key, context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.scheduler.state.lock().timers.remove(&self.key);
    }
}
