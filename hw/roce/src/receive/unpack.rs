//! Takes good frames apart into headers and aligned payloads.

use dpu_abi::engine::DatagramSig;
use dpu_abi::wire::{AckKind, Aeth, Deth, Opcode, RoceHeaders, header_at};
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use super::classify::{FrameKind, VerdictSig};

#[derive(Bundle, Clone, Copy)]
pub enum ResponseKind {
    ReadData,
    Ack,
    ReceiverNotReady,
    SequenceNak,
    FatalNak,
    /// An AETH with reserved values.
    Meaningless,
}

/// An ACK, a NAK or a READ response.
#[derive(Bundle, Clone, Copy)]
pub struct Response {
    pub kind: ResponseKind,
    pub qp_number: U<24>,
    pub source_ip: u32,
    pub psn: U<24>,
    /// An RNR timer code or a NAK code.
    pub code: U<5>,
    /// For READ data: its bytes, and whether its opcode says that they end the READ.
    pub length: u16,
    pub is_last: bool,
}

/// The bytes before the payload: of a Middle, of another response, and of a datagram.
const HEADER_BYTES: [usize; 3] =
    [RoceHeaders::BYTES, RoceHeaders::BYTES + Aeth::BYTES, RoceHeaders::BYTES + Deth::BYTES];

/// Sorts frames by their verdicts. Headers have a latency of 4 and payloads of 6; one beat a cycle.
#[module]
pub fn unpacker(
    frames: Packets<VerdictSig>,
) -> (Packets<Bool>, Packets<DatagramSig>, Stream<ResponseSig>, Packets<()>) {
    let verdict = frames.payload.head;
    let frames = frames.filter(verdict.kind.ne(FrameKind::Dropped)).cut();
    let end = frames.payload.head.end;
    let frames = frames.truncate(end).skid();
    let is_question = frames.payload.head.kind.is_any(&[FrameKind::Arp, FrameKind::Ping]);
    let (questions, packets) = frames.split(is_question);
    let questions = questions.map_head(|verdict| verdict.kind.eq(FrameKind::Ping));

    let (is_first, kind) = (packets.is_first(), packets.payload.head.kind);
    let (headers, bodies) = packets.fork();
    let (datagram_headers, response_headers) =
        headers.filter(is_first).split(kind.eq(FrameKind::Datagram));
    let datagram_heads = datagram_headers.map(datagram_of).queue(8);
    let responses = response_headers.map(response_of).queue(16);

    let bodies = bodies.filter(kind.ne(FrameKind::Acknowledge)).map_head(|verdict| verdict.kind);
    let payloads = bodies.drop_front(&HEADER_BYTES, header_choice);
    let is_datagram = payloads.payload.head.eq(FrameKind::Datagram);
    let (datagrams, response_payloads) = payloads.map_head(|_| ()).split(is_datagram);
    let datagrams = datagrams.cut().with_heads(datagram_heads);
    // Deep enough to cover the time that the requester takes over a response.
    let response_payloads = response_payloads.queue(32);
    (questions, datagrams, responses, response_payloads)
}

/// An index into [`HEADER_BYTES`].
fn header_choice(kind: Enum<FrameKind>) -> UInt {
    let has_aeth = kind.is_any(&[FrameKind::ReadResponse, FrameKind::Acknowledge]);
    concat([has_aeth.pack(), kind.eq(FrameKind::Datagram).pack()])
}

fn payload_length(verdict: VerdictSig) -> UInt {
    let header_bytes = HEADER_BYTES.map(|bytes| uint(16, bytes as u128));
    verdict.end.widen(16) - header_choice(verdict.kind).choose(&header_bytes)
}

fn datagram_of(first: BeatSig<VerdictSig>) -> DatagramSig {
    DatagramSig {
        source_ip: header_at::<RoceHeaders>(first.data, 0).ip.source,
        source_qp: header_at::<Deth>(first.data, RoceHeaders::BYTES).source_qp,
        length: payload_length(first.head),
    }
}

#[named]
fn response_of(first: BeatSig<VerdictSig>) -> ResponseSig {
    let headers = header_at::<RoceHeaders>(first.data, 0);
    let aeth = header_at::<Aeth>(first.data, RoceHeaders::BYTES);
    let kind = wire(ResponseKind::ReadData);
    when(first.head.kind.eq(FrameKind::Acknowledge), || {
        switch(aeth.kind, |ack| match ack {
            AckKind::Ack => kind.set(ResponseKind::Ack),
            AckKind::ReceiverNotReady => kind.set(ResponseKind::ReceiverNotReady),
            AckKind::Reserved => kind.set(ResponseKind::Meaningless),
            AckKind::Nak => {
                let is_sequence = aeth.code.eq(Aeth::NAK_SEQUENCE);
                kind.set(is_sequence.select(ResponseKind::SequenceNak, ResponseKind::FatalNak));
            }
        });
    });
    ResponseSig {
        kind,
        qp_number: headers.bth.destination_qp,
        source_ip: headers.ip.source,
        psn: headers.bth.psn,
        code: aeth.code,
        length: payload_length(first.head),
        is_last: headers.bth.opcode.is_any(&[Opcode::ReadResponseLast, Opcode::ReadResponseOnly]),
    }
}
