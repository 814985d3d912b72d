//! Holds a request back until the earlier ones that it must not overtake have ended.
//!
//! The network may lose any request, and the node runs each as soon as it can. So a request is sure
//! to take effect after another only if it is sent after the other's answer.

use std::collections::{HashMap, VecDeque};

use super::Call;

/// What requests act on. Those of different subjects never wait for each other.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Subject {
    pub accelerator: &'static str,
    pub key: Vec<u8>,
}

/// How a request uses its subject.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// It may overlap others of this kind.
    Shared,
    /// It runs alone.
    Exclusive,
}

/// The requests of each subject that has any.
#[derive(Default)]
pub(super) struct Order(HashMap<Subject, Line>);

struct Line {
    /// How many have been let out and have not ended, and how they use the subject.
    running: (usize, Use),
    waiting: VecDeque<(Use, Call)>,
}

impl Order {
    /// Puts a call in line. It goes to `ready` once its turn has come, which may be now.
    pub fn enter(&mut self, call: Call, claim: (Subject, Use), ready: &mut VecDeque<Call>) {
        let (subject, usage) = claim;
        let empty = || Line { running: (0, usage), waiting: VecDeque::new() };
        let line = self.0.entry(subject.clone()).or_insert_with(empty);
        line.waiting.push_back((usage, call));
        line.let_out(&subject, ready);
    }

    /// Ends the turn of a call that was let out, and lets out those that waited for it.
    pub fn leave(&mut self, subject: &Subject, ready: &mut VecDeque<Call>) {
        let Some(line) = self.0.get_mut(subject) else { return };
        line.running.0 -= 1;
        line.let_out(subject, ready);
        if line.running.0 == 0 {
            self.0.remove(subject);
        }
    }

    /// Takes the first call out of a line whose turn has not come.
    pub fn withdraw(&mut self, subject: &Subject) -> Option<Call> {
        Some(self.0.get_mut(subject)?.waiting.pop_front()?.1)
    }

    /// Whether any call of this subject has not ended.
    pub fn is_busy(&self, subject: &Subject) -> bool {
        self.0.contains_key(subject)
    }
}

impl Line {
    fn let_out(&mut self, subject: &Subject, ready: &mut VecDeque<Call>) {
        while let Some(&(usage, _)) = self.waiting.front()
            && (self.running.0 == 0 || [self.running.1, usage] == [Use::Shared; 2])
            && let Some((_, call)) = self.waiting.pop_front()
        {
            self.running = (self.running.0 + 1, usage);
            ready.push_back(Call { turn: Some(subject.clone()), ..call });
        }
    }
}
