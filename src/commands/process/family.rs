//! A command and all that it has started, as `/proc` shows them.

use std::{fs, process};

use rustix::process::{Pid, Signal, kill_process};

/// Marks the environment of a command, by which its orphans are known.
pub const MARK_VARIABLE: &str = "DPU_RUN";

#[derive(Clone, Copy)]
struct Process {
    id: i32,
    parent: i32,
    session: i32,
    /// Tells it from a later process with its number.
    started_at: u64,
}

impl Process {
    /// `None` if it has ended.
    fn find(id: i32) -> Option<Self> {
        let status = fs::read(format!("/proc/{id}/stat")).ok()?;
        // Its name comes second, in brackets, and may have any character.
        let status = String::from_utf8_lossy(&status);
        let fields = Vec::from_iter(status.rsplit_once(')')?.1.split_whitespace());
        let (parent, started_at) = (fields.get(1)?.parse().ok()?, fields.get(19)?.parse().ok()?);
        let session = fields.get(3)?.parse().ok()?;
        (fields[0] != "Z").then_some(Self { id, parent, session, started_at })
    }

    fn has_mark(&self, mark: &str) -> bool {
        let environment = fs::read(format!("/proc/{}/environ", self.id)).unwrap_or_default();
        let entry = format!("{MARK_VARIABLE}={mark}");
        environment.split(|&byte| byte == 0).any(|it| it == entry.as_bytes())
    }
}

pub struct Family {
    members: Vec<Process>,
    mark: String,
    /// An orphan that has left this one is a daemon, and means to stay.
    session: Option<i32>,
}

impl Family {
    /// That of a command which was started in the caller's session.
    pub fn of(id: u32, mark: &str) -> Self {
        let session = Process::find(process::id().cast_signed()).map(|it| it.session);
        Self {
            members: Vec::from_iter(Process::find(id.cast_signed())),
            mark: mark.into(),
            session,
        }
    }

    /// One that no other family has.
    pub fn new_mark() -> String {
        let started_at = Process::find(process::id().cast_signed()).map_or(0, |it| it.started_at);
        format!("{}.{started_at}", process::id())
    }

    /// Forgets those who have ended, finds their new children, and tells whether anybody is left.
    pub fn update(&mut self) -> bool {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let mut others = Vec::from_iter(ids.filter_map(Process::find));
        let is_known = |it: &mut Process| {
            self.members.iter().any(|known| (known.id, known.started_at) == (it.id, it.started_at))
                || (Some(it.session) == self.session && it.has_mark(&self.mark))
        };
        let mut members = Vec::from_iter(others.extract_if(.., is_known));
        let mut next = 0;
        while let Some(&Process { id, .. }) = members.get(next) {
            members.extend(others.extract_if(.., |it| it.parent == id));
            next += 1;
        }
        self.members = members;
        !self.members.is_empty()
    }

    pub fn signal(&mut self, signal: Signal) {
        self.update();
        for id in self.members.iter().filter_map(|process| Pid::from_raw(process.id)) {
            // It may have ended this moment.
            let _ = kill_process(id, signal);
        }
    }
}
