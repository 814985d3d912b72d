//! A shell on a pseudo-terminal, which `scripts/softroce` needs for the guest's console.

use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use crate::lines::PATIENCE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    Host,
    Guest,
}

const HOST_PROMPT: &str = "host> ";
/// BusyBox's prompt starts with the working folder, which is also the home.
const PROMPTS: [(&str, Machine); 3] =
    [(HOST_PROMPT, Machine::Host), ("/ # ", Machine::Guest), ("~ # ", Machine::Guest)];

pub struct Terminal {
    /// Whose shell is waiting for a command.
    pub machine: Machine,
    script: Child,
    screen: Receiver<Vec<u8>>,
}

impl Terminal {
    pub fn open(folder: &Path) -> Self {
        let shell = format!("PS1='{HOST_PROMPT}' PS2= HISTFILE= exec bash --norc --noediting");
        let mut command = Command::new("script");
        command.args(["--quiet", "--command", &shell, "/dev/null"]).current_dir(folder);
        // `scripts/softroce` would otherwise make a release build.
        command.env("DPU", env!("CARGO_BIN_EXE_dpu"));
        command.env("TERM", "dumb").env("SHELL", "/bin/sh");
        let mut script = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let ((sender, screen), mut output) = (mpsc::channel(), script.stdout.take().unwrap());
        thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                let _ = sender.send(bytes[..count].to_vec());
            }
        });
        let mut terminal = Self { machine: Machine::Host, script, screen };
        terminal.await_prompt();
        terminal
    }

    /// Types a command, and gives what appears until the next prompt.
    pub fn enter(&mut self, command: &str) -> String {
        writeln!(self.script.stdin.as_ref().unwrap(), "{command}").unwrap();
        self.await_prompt()
    }

    pub fn last_status(&mut self) -> u8 {
        let text = self.enter("echo status=$?");
        text.lines().find_map(|line| line.trim().strip_prefix("status=")?.parse().ok()).unwrap()
    }

    fn await_prompt(&mut self) -> String {
        let mut seen = vec![];
        loop {
            let text = String::from_utf8_lossy(&seen);
            if let Some(&(_, machine)) = PROMPTS.iter().find(|it| text.contains(it.0)) {
                self.machine = machine;
                return text.replace('\r', "\n");
            }
            let more = self.screen.recv_timeout(PATIENCE);
            let more = more.unwrap_or_else(|why| panic!("no prompt ({why}) after:\n{text}"));
            seen.extend(more);
        }
    }
}

impl Drop for Terminal {
    /// The hang-up stops whatever a test that failed has left running.
    fn drop(&mut self) {
        let _ = self.script.kill().and_then(|()| self.script.wait());
    }
}
