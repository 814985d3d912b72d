//! The signals that end the program, which must not leave unfinished files.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use signal_hook::iterator::{Signals, SignalsInfo};
use signal_hook::low_level::emulate_default_handler;

const ENDING_SIGNALS: [i32; 3] = [SIGHUP, SIGINT, SIGTERM];

static ARE_SIGNALS_TAKEN: AtomicBool = AtomicBool::new(false);

/// From now on, the signals that would end the program only come to the caller.
pub fn take() -> io::Result<Signals> {
    let signals = Signals::new(ENDING_SIGNALS)?;
    ARE_SIGNALS_TAKEN.store(true, Ordering::SeqCst);
    Ok(signals)
}

/// The same with who sent each, and also with those that a child may have a use for. One that is being
/// ignored stays so, for children too.
pub fn take_with_origin() -> io::Result<SignalsInfo<WithRawSiginfo>> {
    let others = [SIGQUIT, SIGUSR1, SIGUSR2].into_iter().filter(|&signal| !is_ignored(signal));
    let signals = SignalsInfo::new(heeded().chain(others))?;
    ARE_SIGNALS_TAKEN.store(true, Ordering::SeqCst);
    Ok(signals)
}

/// Lets the signals end the program again.
pub fn give_back() {
    ARE_SIGNALS_TAKEN.store(false, Ordering::SeqCst);
}

/// Removes every unfinished file, and ends the program as `signal` does.
pub fn die_of(signal: i32) {
    hdl_files::scratch::remove_all_and(|| drop(emulate_default_handler(signal)));
}

/// Cleans up in a thread of its own, because the main one may be waiting on a pipe.
pub fn watch() {
    let Ok(mut signals) = Signals::new(heeded()) else { return };
    thread::spawn(move || {
        signals.forever().find(|_| !ARE_SIGNALS_TAKEN.load(Ordering::SeqCst)).map(die_of)
    });
}

fn heeded() -> impl Iterator<Item = i32> {
    ENDING_SIGNALS.into_iter().filter(|&signal| !is_ignored(signal))
}

/// A run under `nohup` must outlive its terminal.
fn is_ignored(signal: i32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|digits| u64::from_str_radix(digits.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}
