//! The signals of `dpu serve`.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use dpu_cli::console;
use dpu_cli::simulation::Simulation;
use dpu_hw::Node;
use dpu_sim::WorldError;
use dpu_sim::serve::Remote;
use signal_hook::consts::SIGHUP;
use signal_hook::iterator::Signals;

use crate::commands::process::signals;

/// A second signal after this long means that the clean stop is stuck. An earlier one may be a copy.
const STOP_PATIENCE: Duration = Duration::from_secs(2);

/// Turns signals into orders for the server.
pub struct Operator<'a> {
    pub server: Remote,
    pub is_serving: AtomicBool,
    pub socket: Option<&'a Path>,
    pub setup: Option<&'a Path>,
    pub simulation: &'a Simulation,
    pub node: &'a Node,
}

impl Operator<'_> {
    /// Obeys `signals` in a thread of its own, for as long as `work` lasts.
    pub fn attend<T>(&self, mut signals: Signals, work: impl FnOnce() -> T) -> T {
        struct Dismissal(signal_hook::iterator::Handle);
        impl Drop for Dismissal {
            fn drop(&mut self) {
                self.0.close();
            }
        }
        thread::scope(|scope| {
            let _dismissal = Dismissal(signals.handle());
            scope.spawn(move || {
                let mut stopped = None;
                signals.forever().for_each(|signal| self.obey(signal, &mut stopped));
            });
            work()
        })
    }

    fn obey(&self, signal: i32, stopped: &mut Option<Instant>) {
        match *stopped {
            _ if signal == SIGHUP => self.reload().unwrap_or_else(keep_the_old_setup),
            None if self.is_serving.load(Ordering::SeqCst) => {
                *stopped = Some(Instant::now());
                self.server.stop();
            }
            Some(time) if time.elapsed() < STOP_PATIENCE => {}
            _ => {
                let _ = self.socket.map(fs::remove_file);
                signals::die_of(signal);
            }
        }
    }

    fn reload(&self) -> Result<()> {
        // A pipe that has been read would now look like an empty set-up.
        let is_spent = self.setup.is_some_and(|it| it.exists() && !it.is_file());
        ensure!(!is_spent, "--setup is not a regular file, so it cannot be read again");
        let file = self.simulation.read_setup(self.node)?.context("there is no --setup file")?;
        self.server.post(move |world| {
            match world.set_up(file.setup()) {
                Ok(()) => console::note("set up"),
                Err(WorldError::Setup(refusal)) => keep_the_old_setup(file.explain(refusal)),
                Err(failure) => return Err(failure),
            }
            Ok(())
        });
        Ok(())
    }
}

fn keep_the_old_setup(error: anyhow::Error) {
    console::note(format!("error: {error:#}\nthe old set-up stays in force"));
}
