//! Standard output and standard error, either of which may have been closed.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

/// The least time between two lines of progress in a log.
const LINE_INTERVAL: Duration = Duration::from_secs(5);

/// Prints a command's result. A reader that has seen enough, like `head`, is no failure.
pub fn print(text: impl Display) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match writeln!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// Prints a line on standard error, if anyone is listening.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// Prints a line of a service's log, after the time in UTC.
pub fn log(text: impl Display) {
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    note(format!("{} {text}", timestamp(now)));
}

/// As RFC 3339 has it.
fn timestamp(since_1970: Duration) -> String {
    let (mut days, seconds) = (since_1970.as_secs() / 86_400, since_1970.as_secs() % 86_400);
    let (mut year, mut month) = (1970_u64, 1);
    loop {
        let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        let length = match month {
            2 => 28 + u64::from(is_leap),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        let Some(rest) = days.checked_sub(length) else { break };
        (days, year, month) = (rest, year + month / 12, month % 12 + 1);
    }
    let (day, hour, minute, second) = (days + 1, seconds / 3600, seconds / 60 % 60, seconds % 60);
    let milliseconds = since_1970.subsec_millis();
    format!("{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{milliseconds:03}Z")
}

/// Shows how many bytes are done: as a bar on a terminal, and otherwise as sparse lines. `total` is
/// unknown for a pipe.
pub fn progress(activity: &'static str, total: Option<u64>) -> Box<dyn FnMut(u64) + Send> {
    let bar = io::stderr().is_terminal().then(|| bar(activity, total));
    let mut progress = Progress { activity, total, bar, last_line: Instant::now(), shown: 0 };
    if progress.bar.is_none() {
        progress.line(0);
    }
    // A node writes a little more than its results, such as tags.
    Box::new(move |bytes| progress.set(total.map_or(bytes, |total| bytes.min(total))))
}

struct Progress {
    activity: &'static str,
    total: Option<u64>,
    bar: Option<ProgressBar>,
    last_line: Instant,
    shown: u64,
}

impl Progress {
    fn set(&mut self, done: u64) {
        if let Some(bar) = &self.bar {
            bar.set_position(done);
        } else if self.last_line.elapsed() >= LINE_INTERVAL
            || (Some(done) == self.total && done != self.shown)
        {
            (self.last_line, self.shown) = (Instant::now(), done);
            self.line(done);
        }
    }

    fn line(&self, done: u64) {
        let total = self.total.map(|total| format!(" of {}", HumanBytes(total)));
        note(format!("{}: {}{}", self.activity, HumanBytes(done), total.unwrap_or_default()));
    }
}

fn bar(activity: &'static str, total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => {
            (ProgressBar::new(total), "{msg} [{wide_bar}] {bytes} of {total_bytes}, {eta} left")
        }
        None => (ProgressBar::no_length(), "{msg}: {bytes}"),
    };
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    // A bar clears itself when it is dropped.
    bar.with_style(style.progress_chars("=> ")).with_message(activity)
}
