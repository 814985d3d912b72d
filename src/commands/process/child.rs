//! The command that `dpu run` runs.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::thread::{self, JoinHandle};

use rustix::process::{Pid, Signal, kill_process};

use super::guardian::Guardian;
use super::signals;

/// As in a shell, a command that a signal has ended has this status plus the signal's number.
const SIGNALLED: i32 = 128;

/// Starts `command`. The thread gives its status, and calls `on_end` first.
///
/// From now on this process outlasts the signals that would end it, and passes them on. So it is
/// the command that decides, and an interpreter keeps its node after Ctrl-C.
pub fn start(
    command: &mut Command,
    guardian: &mut Guardian,
    on_end: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<io::Result<u8>>> {
    let mut signals = signals::take_with_origin()?;
    let ((mut child, mut family), passing) = (guardian.spawn(command)?, signals.handle());
    let command = Pid::from_child(&child);
    let messenger = thread::spawn(move || {
        for origin in signals.forever() {
            match Signal::from_named_raw(origin.si_signo) {
                // Ctrl-C and Ctrl-\ come from the kernel, which has sent them to the command too.
                Some(Signal::INT | Signal::QUIT) if origin.si_code > 0 => {}
                // What they mean is the command's own affair.
                Some(signal @ (Signal::USR1 | Signal::USR2)) => drop(kill_process(command, signal)),
                signal => signal.into_iter().for_each(|signal| family.signal(signal)),
            }
        }
    });
    Ok(thread::spawn(move || {
        let status = child.wait();
        passing.close();
        let _ = messenger.join();
        signals::give_back();
        on_end();
        status.map(|it| it.code().unwrap_or(SIGNALLED + it.signal().unwrap_or(0)) as u8)
    }))
}
