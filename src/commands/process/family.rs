//! A process and its descendants, as `/proc` shows them.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

#[derive(Clone, Copy)]
struct Process {
    id: i32,
    parent: i32,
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
        (fields[0] != "Z").then_some(Self { id, parent, started_at })
    }
}

pub struct Family(Vec<Process>);

impl Family {
    pub fn of(id: u32) -> Self {
        Self(Vec::from_iter(Process::find(id.cast_signed())))
    }

    /// Forgets those who have ended, finds their new children, and tells whether anybody is left.
    pub fn update(&mut self) -> bool {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let mut others = Vec::from_iter(ids.filter_map(Process::find));
        let is_known = |it: &mut Process| {
            self.0.iter().any(|known| (known.id, known.started_at) == (it.id, it.started_at))
        };
        let mut members = Vec::from_iter(others.extract_if(.., is_known));
        let mut next = 0;
        while let Some(&Process { id, .. }) = members.get(next) {
            members.extend(others.extract_if(.., |it| it.parent == id));
            next += 1;
        }
        self.0 = members;
        !self.0.is_empty()
    }

    pub fn signal(&mut self, signal: Signal) {
        self.update();
        for id in self.0.iter().filter_map(|process| Pid::from_raw(process.id)) {
            // It may have ended this moment.
            let _ = kill_process(id, signal);
        }
    }
}
