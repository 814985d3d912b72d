//! Takes a request to the cache from its posting to its ack.

use dpu_client_core::procedure::{Procedure, Round, Subject, Use};
use dpu_client_core::{Buffer, CallError, Status};
use hdl_gen::{Bundle, Variants};

use super::LengthError;
use crate::abi::{self, Body, Header, Operation, Options, Terms, Unmet};

/// It reads what it can from the body, so that it holds for a body that the caller made too.
#[derive(Default)]
pub(super) struct Access {
    pub is_unordered: bool,
    /// These go into the body when the request is posted, if any option is set.
    pub options: Options,
    pub terms: Terms,
    key_length: usize,
    value_length: usize,
}

impl Procedure for Access {
    /// No key is empty, so the empty one stands for the whole namespace.
    fn claims(&self, body: &[u8]) -> Vec<(Subject, Use)> {
        let Some(header) = Header::from_bytes(body).filter(|_| !self.is_unordered) else {
            return Vec::new();
        };
        let renews = self.options.has_lifetime || header.options.has_lifetime;
        let (of_namespace, of_keys) = match header.operation {
            Operation::Flush => (Use::Exclusive, Use::Exclusive),
            Operation::Get | Operation::Touch | Operation::GetMany if !renews => {
                (Use::Shared, Use::Shared)
            }
            _ => (Use::Shared, Use::Exclusive),
        };
        let keys = abi::keys_of(body).into_iter().filter(|key| !key.is_empty());
        let uses = keys.map(|key| (key.to_vec(), of_keys)).chain([(Vec::new(), of_namespace)]);
        uses.map(|(key, usage)| (Subject { accelerator: abi::NAME, key }, usage)).collect()
    }

    fn begin(&mut self, round: &mut Round) -> Result<(), CallError> {
        if let Some(header) = Header::from_bytes(round.body) {
            self.key_length = header.key_length.into();
            self.value_length = round.input.length()?.max(header.inline_length.into());
        }
        if self.options != Options::default() {
            let body = Body::from_bytes(round.body).ok_or(Status::BadArguments)?;
            *round.body = Body { options: self.options, terms: self.terms, ..body }.to_bytes();
        }
        Ok(())
    }

    fn end(self: Box<Self>, result: &mut Result<usize, CallError>, _: &mut [Option<Buffer>; 2]) {
        let error = match *result {
            Err(CallError::Status(Status::KeyTooLong)) => {
                CallError::own(LengthError::Key(self.key_length))
            }
            Err(CallError::Status(Status::ValueTooLong)) => {
                CallError::own(LengthError::Value(self.value_length))
            }
            Err(CallError::Core { code, .. }) => {
                let Some(&unmet) = Unmet::ALL.iter().find(|&&it| it as u32 == code) else { return };
                CallError::own(unmet)
            }
            _ => return,
        };
        *result = Err(error);
    }
}
