//! Waits that let other threads run, and that Ctrl-C ends.

use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;

const BETWEEN_SIGNAL_CHECKS: Duration = Duration::from_millis(50);

/// Calls `wait`, with a time limit, until it gives a value.
pub fn until<T: Send>(py: Python, wait: impl Fn(Duration) -> Option<T> + Sync) -> PyResult<T> {
    loop {
        match py.detach(|| wait(BETWEEN_SIGNAL_CHECKS)) {
            Some(value) => return Ok(value),
            None => py.check_signals()?,
        }
    }
}

/// Waits for work that cannot be interrupted. After Ctrl-C it runs on, in a thread of its own.
pub fn aside<T: Send + 'static>(
    py: Python,
    work: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || drop(sender.send(work())))?;
    let receiver = Mutex::new(receiver);
    until(py, |limit| match receiver.lock().ok()?.recv_timeout(limit) {
        Err(RecvTimeoutError::Disconnected) => panic!("the client has panicked"),
        outcome => outcome.ok(),
    })
}
