//! A child's output, a line at a time.

use std::io::{BufRead, BufReader, Read};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

/// Only a hang lasts this long.
pub const PATIENCE: Duration = Duration::from_secs(300);

pub struct Lines {
    speaker: &'static str,
    lines: Receiver<String>,
}

impl Lines {
    pub fn of(speaker: &'static str, output: impl Read + Send + 'static) -> Self {
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).trim().to_owned()))
        });
        Self { speaker, lines }
    }

    /// The lines up to the first for which `is_last` holds, and that one. A test that fails shows
    /// them all.
    pub fn through(&self, is_last: impl Fn(&str) -> bool) -> Vec<String> {
        let mut heard: Vec<String> = vec![];
        while !heard.last().is_some_and(|line| is_last(line)) {
            let line = self.lines.recv_timeout(PATIENCE);
            let line = line.unwrap_or_else(|why| panic!("{} fell silent: {why}", self.speaker));
            println!("{}: {line}", self.speaker);
            heard.push(line);
        }
        heard
    }

    /// Waits until all who could write have gone.
    #[allow(dead_code, reason = "only one of the suites that share this file needs it")]
    pub fn until_closed(self) {
        assert_eq!(self.lines.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected));
    }
}
