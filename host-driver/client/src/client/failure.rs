//! From a completion that is no success to an error.

use std::fmt;

use dpu_abi::raap::{Cause, Detail, Receipt, Status};
use dpu_protocol::handshake::Grant;
use hdl_gen::{Bundle, U};

use super::CallError;
use super::chain::steps_of;

/// How far a plain core had come when the node reset it, and why it did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnosis {
    /// What it was waited for, or which rule it broke.
    pub cause: Cause,
    /// The bytes of its input that it had taken.
    pub taken: usize,
    /// The length of that input, unless an earlier step of a chain made it.
    pub input_length: Option<usize>,
    /// The bytes that it had given. The count stops just short of 16 MiB.
    pub given: usize,
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cause, taken, input_length, given } = *self;
        let of = input_length.map_or(String::new(), |length| format!(" of {length}"));
        let given = match given {
            0 => "none".to_owned(),
            _ if U::<24>::checked(given as u128 + 1).is_none() => format!("at least {given}"),
            _ => given.to_string(),
        };
        write!(f, "it took {taken}{of} bytes and gave {given}, and {cause}")
    }
}

impl CallError {
    /// The error of a request, or of a step, whose input has this length if that is known.
    pub fn of(status: Status, receipt: Receipt, input_length: Option<usize>) -> Self {
        let number = receipt.length;
        match (status, detail(receipt).filter(|it| it.cause != Cause::Unknown)) {
            (Status::Overflow, _) => Self::Overflow { needed: number as usize },
            (Status::CoreError, _) => Self::Core { code: number, message: None },
            (_, Some(Detail { cause, given, .. })) => {
                let (taken, given) = (number as usize, given.get() as usize);
                Self::Diagnosed(status, Diagnosis { cause, taken, input_length, given })
            }
            (_, None) => Self::Status(status),
        }
    }

    /// The same for a call of `accelerator`, with all that the `grant` knows of that.
    pub(super) fn of_call(
        (grant, accelerator): (&Grant, u8),
        status: Status,
        receipt: Receipt,
        input_length: usize,
    ) -> Self {
        let number = step_number(receipt);
        let step = number.checked_sub(1).and_then(|it| steps_of(grant, accelerator).nth(it));
        let culprit = step.map_or(accelerator, |it| it.1.0);
        let mut error = Self::of(status, receipt, (number <= 1).then_some(input_length));
        if let Self::Core { code, message } = &mut error {
            let known = grant.errors.iter().find(|it| (it.0, it.1) == (culprit, *code));
            *message = known.map(|it| it.2.clone());
        }
        match step {
            Some((name, _)) => error.in_step(number, name),
            None => error,
        }
    }

    pub(super) fn in_step(self, number: usize, name: &str) -> Self {
        Self::Step { number, name: name.into(), cause: self.into() }
    }

    /// Itself, or for a chain the error of the step that failed.
    pub fn root(&self) -> &Self {
        if let Self::Step { cause, .. } = self { cause } else { self }
    }

    pub fn diagnosis(&self) -> Option<Diagnosis> {
        if let Self::Diagnosed(_, diagnosis) = self.root() { Some(*diagnosis) } else { None }
    }
}

/// A later node may have causes that this version does not know.
fn detail(receipt: Receipt) -> Option<Detail> {
    Detail::from_bytes(&receipt.detail.to_le_bytes())
}

fn step_number(receipt: Receipt) -> usize {
    detail(receipt).map_or(0, |it| it.step.get() as usize)
}
