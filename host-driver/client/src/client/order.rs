//! Holds a request back until the earlier ones that it must not overtake have ended.
//!
//! The network may lose any request, and the node runs each as soon as it can. So a request is sure
//! to take effect after another only if it is sent after the other's answer.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

use super::{Call, RequestId};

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
///
/// A request joins the lines of all its subjects at once. So they agree on who is first, and no two
/// requests can wait for each other.
#[derive(Default)]
pub(super) struct Order {
    lines: HashMap<Subject, Line>,
    /// The calls that wait, each with the number of turns that it needs.
    held: HashMap<RequestId, (Call, usize)>,
}

struct Line {
    /// How many have their turn and have not ended, and how they use the subject.
    running: (usize, Use),
    waiting: VecDeque<(Use, RequestId)>,
}

impl Order {
    /// Puts a call in line. It goes to `ready` once all its turns have come, which may be now.
    pub fn enter(&mut self, call: Call, claims: Vec<(Subject, Use)>, ready: &mut VecDeque<Call>) {
        if claims.is_empty() {
            return ready.push_back(call);
        }
        let id = call.id;
        self.held.insert(id, (call, claims.len()));
        for (subject, usage) in claims {
            let empty = || Line { running: (0, usage), waiting: VecDeque::new() };
            self.lines.entry(subject.clone()).or_insert_with(empty).waiting.push_back((usage, id));
            self.give_turns(&subject, ready);
        }
    }

    /// Ends a call's turn, and lets out those that waited for it.
    pub fn leave(&mut self, subject: &Subject, ready: &mut VecDeque<Call>) {
        let Some(line) = self.lines.get_mut(subject) else { return };
        line.running.0 -= 1;
        self.give_turns(subject, ready);
    }

    /// Takes the first call out of a line whose turn has not come.
    pub fn withdraw(&mut self, subject: &Subject) -> Option<Call> {
        let &(_, id) = self.lines.get(subject)?.waiting.front()?;
        self.lines.values_mut().for_each(|line| line.waiting.retain(|other| other.1 != id));
        Some(self.held.remove(&id)?.0)
    }

    /// Whether any call of this subject has not ended.
    pub fn is_busy(&self, subject: &Subject) -> bool {
        self.lines.contains_key(subject)
    }

    fn give_turns(&mut self, subject: &Subject, ready: &mut VecDeque<Call>) {
        let Some(Line { running, waiting }) = self.lines.get_mut(subject) else { return };
        while let Some((usage, id)) =
            waiting.pop_front_if(|next| running.0 == 0 || [running.1, next.0] == [Use::Shared; 2])
        {
            *running = (running.0 + 1, usage);
            let Entry::Occupied(mut held) = self.held.entry(id) else { continue };
            let (call, needed) = held.get_mut();
            call.turns.push(subject.clone());
            if call.turns.len() == *needed {
                ready.push_back(held.remove().0);
            }
        }
        if running.0 == 0 {
            self.lines.remove(subject);
        }
    }
}
