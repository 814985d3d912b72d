//! A second process, which ends what the command leaves behind, even if `dpu run` is killed outright.
//!
//! It is this same program. It reads the command's process number from a pipe, and acts when that
//! is closed.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use rustix::process::Signal;

use super::family::{Family, MARK_VARIABLE};

const VARIABLE: &str = "DPU_GUARDIAN";
/// A process gets this long to finish or to report that its node is lost, and as long again after
/// SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
/// The line by which `dpu run` says that it has removed its own files.
const FAREWELL: &str = "done";
const LOOK_INTERVAL: Duration = Duration::from_millis(50);

/// Dropping it waits until nothing of the command is left.
pub struct Guardian {
    process: Child,
    mark: String,
}

impl Guardian {
    pub fn start() -> io::Result<Self> {
        let (mut command, mark) = (Command::new("/proc/self/exe"), Family::new_mark());
        command.arg0("dpu-guardian").env(VARIABLE, &mark);
        // A kill of the whole process group must spare it.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().map(|process| Self { process, mark })
    }

    pub fn spawn(&mut self, command: &mut Command) -> io::Result<(Child, Family)> {
        let child = command.env(MARK_VARIABLE, &self.mark).spawn()?;
        // Without it the command still runs as it should.
        let _ = self.process.stdin.as_mut().map(|pipe| writeln!(pipe, "{}", child.id()));
        let family = Family::of(child.id(), &self.mark);
        Ok((child, family))
    }
}

impl Drop for Guardian {
    fn drop(&mut self) {
        let _ = self.process.stdin.as_mut().map(|pipe| writeln!(pipe, "{FAREWELL}"));
        let _ = self.process.wait();
    }
}

/// Does a guardian's work, if this process was started as one.
pub fn serve_if_asked() -> bool {
    let Ok(mark) = env::var(VARIABLE) else { return false };
    let mut lines = io::stdin().lines().map_while(Result::ok);
    let mut family = lines.next().and_then(|id| Some(Family::of(id.parse().ok()?, &mark)));
    let was_killed = lines.next().is_none();
    if was_killed {
        // The dead process's locks may outlast its pipe by a moment.
        thread::sleep(LOOK_INTERVAL);
        hdl_files::scratch::sweep(&env::temp_dir());
    }
    family.iter_mut().for_each(end);
    true
}

fn end(family: &mut Family) {
    for signal in [Signal::TERM, Signal::KILL] {
        for _ in 0..GRACE.div_duration_f32(LOOK_INTERVAL) as u32 {
            if !family.update() {
                return;
            }
            thread::sleep(LOOK_INTERVAL);
        }
        family.signal(signal);
    }
}
