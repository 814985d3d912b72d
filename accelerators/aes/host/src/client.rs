//! Requests and keys. GCM's need their input laid out, and their unverified plaintext kept back.

use std::mem;

use dpu_client_core::procedure::{Loan, Part, Procedure, Round};
use dpu_client_core::{Buffer, CallError, Control, Request, Secret, Status};
use hdl_gen::{Bundle, U};
use zeroize::Zeroizing;

use crate::abi::{
    self, Arguments, GCM_IV_BYTES, GCM_TAG_BYTES, GCM_TEXT_ALIGNMENT, GcmArguments, Mode,
};

/// Memory of the library's own, which is wiped when it is dropped.
type Private = Zeroizing<Vec<u8>>;

/// Gives the connection a key of 16 or 32 bytes, in place of any that it had.
pub fn load_key(mode: Mode, key: &[u8]) -> Control {
    Control::new(abi::NAME, abi::LOAD).with("usage", mode.usage()).with("key", Secret::new(key))
}

pub fn ctr(counter: [u8; 16]) -> Request {
    let arguments = Arguments { mode: Arguments::CTR, reserved: U::ZERO, counter };
    Request::new(abi::NAME).body(arguments.to_bytes())
}

pub fn gcm_encrypt(iv: [u8; GCM_IV_BYTES], associated: impl Into<Vec<u8>>) -> Request {
    Request::new(abi::NAME).procedure(Gcm { iv, associated: associated.into(), ..Gcm::default() })
}

pub fn gcm_decrypt(iv: [u8; GCM_IV_BYTES], associated: impl Into<Vec<u8>>) -> Request {
    gcm_encrypt(iv, associated).amend(|gcm: &mut Gcm| gcm.decrypts = true)
}

#[derive(Default)]
struct Gcm {
    iv: [u8; GCM_IV_BYTES],
    associated: Vec<u8>,
    decrypts: bool,
    /// Its place in a chain, from 0, if it is a step of one.
    step: Option<usize>,
    /// The caller's buffers, where the node has been lent the library's own instead.
    input: Option<Loan>,
    output: Option<Loan>,
}

impl Procedure for Gcm {
    fn copy(&self) -> Option<Box<dyn Procedure>> {
        let (iv, associated, decrypts) = (self.iv, self.associated.clone(), self.decrypts);
        Some(Box::new(Self { iv, associated, decrypts, ..Self::default() }))
    }

    fn become_step(&mut self, index: usize) {
        self.step = Some(index);
    }

    fn begin(&mut self, round: &mut Round) -> Result<(), CallError> {
        // The tag to check and the associated data travel with the input, which only the first step gets.
        if self.step.is_some_and(|it| it > 0) && (self.decrypts || !self.associated.is_empty()) {
            return Err(Status::BadArguments.into());
        }
        let tag = match self.decrypts {
            true => Some(*round.input.bytes()?.last_chunk().ok_or(Status::BadTag)?),
            false => None,
        };
        let start = self.associated.len().next_multiple_of(GCM_TEXT_ALIGNMENT);
        let length = round.input.length()? - tag.map_or(0, |_| GCM_TAG_BYTES);
        u32::try_from(start + length).or(Err(CallError::BufferTooLong(start + length)))?;
        *round.body = GcmArguments::new(self.iv, self.associated.len() as u32, tag).to_bytes();

        if start > 0 {
            let mut joined = vec![0; start + length];
            joined[..self.associated.len()].copy_from_slice(&self.associated);
            joined[start..].copy_from_slice(&round.input.bytes()?[..length]);
            self.input = Some(mem::replace(round.input, private(joined)));
        } else if let (Some(_), Loan::Unregistered(part)) = (tag, &mut *round.input) {
            part.range.end -= GCM_TAG_BYTES;
        }
        if self.decrypts {
            // Nobody knows yet what a chain makes of the plaintext.
            let length = if self.step.is_some() { round.output.bytes_mut()?.len() } else { length };
            check_room(round.output, length)?;
            self.output = Some(mem::replace(round.output, private(vec![0; length])));
        }
        Ok(())
    }

    fn end(
        self: Box<Self>,
        result: &mut Result<usize, CallError>,
        [input, output]: &mut [Option<Buffer>; 2],
    ) {
        if let Some(own) = self.input {
            *input = own.unlent().map(|part| part.buffer);
        }
        let Some(own) = self.output else { return };
        let plaintext = output.take().and_then(|buffer| buffer.into_inner::<Private>().ok());
        let plaintext = plaintext.zip(result.as_ref().ok().copied());
        *output = match (own.unlent(), plaintext) {
            (Some(Part { mut buffer, range }), Some((text, length))) => {
                let room = buffer.bytes_mut().expect("it was checked before the request was sent");
                room[range][..length].copy_from_slice(&text[..length]);
                Some(buffer)
            }
            (Some(part), None) => Some(part.buffer),
            (None, released) => released.map(|(mut text, _)| mem::take(&mut *text).into()),
        };
    }
}

fn private(bytes: Vec<u8>) -> Loan {
    Loan::of(Buffer::new(Private::new(bytes)))
}

/// The checks that the device and the node would make of an output, if they saw it.
fn check_room(output: &mut Loan, needed: usize) -> Result<(), CallError> {
    let is_short = output.bytes_mut()?.len() < needed && !matches!(output, Loan::Absent);
    if is_short { Err(CallError::Overflow { needed }) } else { Ok(()) }
}
