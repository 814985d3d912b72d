//! Keeps the library's sockets from the child of a `fork`.
//!
//! The agent learns that a process has died when its socket closes, and a child's copy would keep
//! that open. Linux can close a descriptor on `exec`, but not on `fork`.

#![allow(unsafe_code, reason = "only libc has `pthread_atfork`")]

use std::cell::Cell;
use std::os::fd::RawFd;
use std::sync::{Mutex, MutexGuard, Once};

use crate::lock;

static WITHHELD: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());

thread_local! {
    /// The thread that forks holds the list meanwhile, so that the child gets a whole one.
    static HELD: Cell<Option<MutexGuard<'static, Vec<RawFd>>>> = const { Cell::new(None) };
}

/// The caller must [`forget`] the descriptor before it closes it.
pub fn withhold(descriptor: RawFd) {
    static HANDLERS: Once = Once::new();
    HANDLERS.call_once(|| {
        // SAFETY: the handlers do not unwind, and the child's neither allocates nor waits.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    });
    lock(&WITHHELD).push(descriptor);
}

pub fn forget(descriptor: RawFd) {
    lock(&WITHHELD).retain(|&it| it != descriptor);
}

extern "C" fn before() {
    let _ = HELD.try_with(|held| held.set(Some(lock(&WITHHELD))));
}

extern "C" fn in_parent() {
    let _ = HELD.try_with(Cell::take);
}

extern "C" fn in_child() {
    let Ok(Some(mut withheld)) = HELD.try_with(Cell::take) else { return };
    for descriptor in withheld.drain(..) {
        // SAFETY: it is open, and stays so: its owner's copy in the child gets a socket that leads
        // nowhere.
        unsafe {
            let blank = libc::socket(libc::AF_UNIX, libc::SOCK_STREAM, 0);
            libc::dup3(blank, descriptor, libc::O_CLOEXEC);
            libc::close(blank);
        }
    }
}
