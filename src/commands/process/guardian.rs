//! A second process, which cleans up should `dpu run` be killed outright.
//!
//! It is this same program. It reads the command's process number from a pipe, and acts when the
//! kernel closes that.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use rustix::process::Signal;

use super::family::Family;

const VARIABLE: &str = "DPU_GUARDIAN";
/// The command gets this long to report that its node is lost, and as long again after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
const LOOK_INTERVAL: Duration = Duration::from_millis(50);

/// Dropping it ends the process, which then does nothing.
pub struct Guardian(Child);

impl Guardian {
    pub fn start() -> io::Result<Self> {
        let mut command = Command::new("/proc/self/exe");
        command.arg0("dpu-guardian").env(VARIABLE, "1");
        // A kill of the whole process group must spare it.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().map(Self)
    }

    pub fn watch(&mut self, command: &Child) {
        // Without it the command still runs as it should.
        let _ = self.0.stdin.as_mut().map(|pipe| writeln!(pipe, "{}", command.id()));
    }
}

impl Drop for Guardian {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Does a guardian's work, if this process was started as one.
pub fn serve_if_asked() -> bool {
    if env::var_os(VARIABLE).is_none() {
        return false;
    }
    let ids = io::stdin().lines().map_while(|line| line.ok()?.parse().ok());
    let mut family = ids.map(Family::of).last();
    for signal in [Signal::TERM, Signal::KILL] {
        for _ in 0..GRACE.div_duration_f32(LOOK_INTERVAL) as u32 {
            let is_left = family.as_mut().is_some_and(Family::update);
            // The dead process's locks may outlast its pipe by a moment.
            thread::sleep(LOOK_INTERVAL);
            hdl_files::scratch::sweep(&env::temp_dir());
            if !is_left {
                return true;
            }
        }
        family.iter_mut().for_each(|family| family.signal(signal));
    }
    true
}
