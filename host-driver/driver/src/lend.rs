//! Memory that a client lends to an accelerator for longer than a request.

use dpu_abi::raap::RemoteBuffer;
use dpu_abi::registers::{BIND, BindCommand};
use dpu_protocol::Reason;

use crate::{Caller, Outcome, Registers, Window};

impl Caller {
    /// The request slot that one of its credits stands for.
    pub fn slot_of(&self, credit: u16) -> Outcome<u16> {
        let slot = self.slots.clone().nth(credit.into());
        Ok(slot.ok_or(Reason::Invalid.because("the connection has no such credit"))? as u16)
    }
}

impl Window<'_> {
    /// Gives the accelerator a standing handle for `buffer`, which the caller has registered. The
    /// handle has the slot of a `credit` that the caller has set aside.
    ///
    /// The connection is not reused until the accelerator has ended the handle, so see to that once it
    /// has been disconnected.
    pub fn lend(&mut self, caller: &Caller, credit: u16, buffer: RemoteBuffer) -> Outcome {
        if buffer.address.checked_add(buffer.length.into()).is_none() {
            return Err(Reason::Invalid.because("the memory's addresses wrap around"));
        }
        let binding = BindCommand {
            slot: caller.slot_of(credit)?,
            connection: caller.connection,
            peer_buffer: buffer,
            accelerator: self.index,
            mtu: caller.mtu,
            is_datagram: false,
        };
        match self.bus.command(BIND, binding)? {
            true => Err(Reason::Conflict.because("the credit is in use")),
            false => Ok(()),
        }
    }
}
