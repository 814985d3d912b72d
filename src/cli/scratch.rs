//! Folders for unfinished files, which vanish even if a signal ends the program.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::{io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

const ENDING_SIGNALS: [i32; 3] = [SIGHUP, SIGINT, SIGTERM];

static FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
static ARE_SIGNALS_TAKEN: AtomicBool = AtomicBool::new(false);

/// A hidden folder that only its owner can enter, removed with its contents when dropped.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        static WATCH: Once = Once::new();
        WATCH.call_once(watch_signals);
        let mut folders = folders();
        let private = Permissions::from_mode(0o700);
        let made = tempfile::Builder::new().prefix(".dpu-").permissions(private).tempdir_in(parent);
        // Its own message would name a folder that the user never asked for.
        let path = made.map_err(|error| io::Error::from(error.kind()))?.keep();
        folders.push(path.clone());
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let mut folders = folders();
        let _ = fs::remove_dir_all(&self.0);
        folders.retain(|path| *path != self.0);
    }
}

fn folders() -> MutexGuard<'static, Vec<PathBuf>> {
    FOLDERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From now on, the signals that would end the program only come to the caller.
pub fn take_signals() -> io::Result<Signals> {
    let signals = Signals::new(ENDING_SIGNALS)?;
    ARE_SIGNALS_TAKEN.store(true, Ordering::SeqCst);
    Ok(signals)
}

/// Removes every folder, and ends the program as `signal` does.
pub fn die_of(signal: i32) {
    // Held to the end, so that no new folder appears.
    let folders = folders();
    for path in folders.iter() {
        // A file may be made in the folder while it is being emptied.
        let _ = fs::remove_dir_all(path).or_else(|_| fs::remove_dir_all(path));
    }
    let _ = emulate_default_handler(signal);
}

/// Cleans up in a thread of its own, because the main one may be waiting on a pipe.
fn watch_signals() {
    let fatal = ENDING_SIGNALS.into_iter().filter(|&signal| !is_ignored(signal));
    let Ok(mut signals) = Signals::new(fatal) else { return };
    thread::spawn(move || {
        let signal = signals.forever().next();
        signal.filter(|_| !ARE_SIGNALS_TAKEN.load(Ordering::SeqCst)).map(die_of)
    });
}

/// A run under `nohup` must outlive its terminal.
fn is_ignored(signal: i32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|digits| u64::from_str_radix(digits.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}
