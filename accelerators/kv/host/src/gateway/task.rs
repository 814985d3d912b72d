//! What a command becomes once it has been read.

use std::pin::Pin;

use dpu_client_core::{CallError, Status};

use super::words::{Complaint, Key};
use crate::abi::Unmet;

/// The bytes for the client, with their line ends.
pub type Reply = Vec<u8>;

/// A command that is ready to run. It does nothing until it is polled.
pub struct Task {
    pub scope: Scope,
    pub work: Pin<Box<dyn Future<Output = Reply>>>,
}

/// What a task uses, which decides whether it may run beside the ones before it.
pub enum Scope {
    Reads(Vec<Key>),
    Changes(Vec<Key>),
    Everything,
}

/// What a command's line asks for.
pub enum Parsed {
    Tasks(Box<dyn Iterator<Item = Task>>),
    /// A value of this length follows the line.
    Storing(usize, Box<dyn FnOnce(Value) -> Task>),
    Quit,
}

pub enum Value {
    Whole(Vec<u8>),
    TooLarge,
    /// It is not followed by a line's end.
    Unterminated,
}

impl Task {
    pub fn new(
        scope: Scope,
        work: impl Future<Output = Result<Reply, CallError>> + 'static,
    ) -> Self {
        Self { scope, work: Box::pin(async { work.await.unwrap_or_else(|it| failure(&it)) }) }
    }

    pub fn changing(
        key: &Key,
        work: impl Future<Output = Result<Reply, CallError>> + 'static,
    ) -> Self {
        Self::new(Scope::Changes(vec![key.clone()]), work)
    }

    /// One that only says a line.
    pub fn saying(text: impl AsRef<[u8]>) -> Self {
        Self::new(Scope::Reads(Vec::new()), std::future::ready(Ok(line(text))))
    }

    /// `noreply` holds errors back too, since the client would take them for a later command's reply.
    pub fn silenced(self, is_silent: bool) -> Self {
        let Self { scope, work } = self;
        match is_silent {
            true => Self::new(scope, async {
                work.await;
                Ok(Reply::new())
            }),
            false => Self { scope, work },
        }
    }
}

impl From<Task> for Parsed {
    fn from(task: Task) -> Self {
        Self::Tasks(Box::new(std::iter::once(task)))
    }
}

impl From<Result<Task, Complaint>> for Parsed {
    fn from(task: Result<Task, Complaint>) -> Self {
        task.unwrap_or_else(Task::saying).into()
    }
}

pub fn line(text: impl AsRef<[u8]>) -> Reply {
    [text.as_ref(), b"\r\n"].concat()
}

fn failure(error: &CallError) -> Reply {
    match error {
        CallError::Status(Status::NoRoom) => line("SERVER_ERROR out of memory storing object"),
        CallError::Own(own) if own.downcast_ref() == Some(&Unmet::NotANumber) => {
            line("CLIENT_ERROR cannot increment or decrement non-numeric value")
        }
        other => line(format!("SERVER_ERROR {other}").replace(['\r', '\n'], " ")),
    }
}
