//! Keeps processes that use one card out of each other's way.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use super::{CardError, Result};

/// Longer than any `dpu card` command takes.
pub(super) const TURN_PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(10);

/// It is on a file that only root can open, and ends with the process however that ends.
pub(super) struct Lock {
    file: File,
    path: PathBuf,
    /// Who has it, if we cannot.
    rival: &'static str,
}

impl Lock {
    /// Does not take it yet.
    pub fn open(path: PathBuf, rival: &'static str) -> Result<Self> {
        Ok(Self { file: File::open(&path).map_err(CardError::file(&path))?, path, rival })
    }

    pub fn take(&self, patience: Duration) -> Result<()> {
        let start = Instant::now();
        loop {
            match self.file.try_lock() {
                Ok(()) => return Ok(()),
                Err(TryLockError::Error(cause)) => return Err(CardError::file(&self.path)(cause)),
                Err(_) if start.elapsed() >= patience => return Err(CardError::InUse(self.rival)),
                Err(_) => thread::sleep(PAUSE),
            }
        }
    }

    pub fn release(&self) -> Result<()> {
        self.file.unlock().map_err(CardError::file(&self.path))
    }
}
