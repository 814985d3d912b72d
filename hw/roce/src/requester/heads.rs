//! The transport headers of request packets.

use dpu_abi::engine::Verb;
use dpu_abi::wire::{Opcode, RethSig};
use hdl_gen::prelude::*;

use super::SendSig;
use super::replay::RequestSig;
use crate::packetize::{EXTENSION_BITS, OutgoingSig};

/// Every WRITE is a message of one packet, so READs and other requests' WRITEs can come between.
#[named]
pub fn outgoing(send: SendSig, request: RequestSig) -> OutgoingSig {
    let (opcode, starts) = (wire_of::<Opcode>(), request.starts_send);
    switch(request.verb, |verb| match verb {
        Verb::Read => opcode.set(Opcode::ReadRequest),
        Verb::Write => opcode.set(Opcode::WriteOnly),
        Verb::WriteWithImmediate => opcode.set(Opcode::WriteOnlyWithImmediate),
        Verb::Send => opcode.set(request.ends_send.select(
            starts.select(Opcode::SendOnly, Opcode::SendLast),
            starts.select(Opcode::SendFirst, Opcode::SendMiddle),
        )),
        Verb::SendWithImmediate => {
            opcode.set(starts.select(Opcode::SendOnlyWithImmediate, Opcode::SendLastWithImmediate));
        }
    });
    let reth = RethSig {
        address: request.address + send.skip.widen(64),
        rkey: request.rkey,
        length: (request.length - send.skip).widen(32),
    };
    let of_send = request.immediate.pack_big_endian().widen(EXTENSION_BITS);
    let of_others = (reth, request.immediate).pack_big_endian();
    OutgoingSig {
        qp: send.qp,
        opcode,
        psn: send.psn,
        wants_ack: request.wants_ack | send.must_ask,
        extension: request.verb.eq(Verb::SendWithImmediate).select(of_send, of_others),
        length: request.verb.eq(Verb::Read).select(0, request.length),
    }
}
