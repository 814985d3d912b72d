//! Turns the headers of good frames into what each part of the engine needs of them.

use dpu_abi::wire::{AckKind, Aeth, AtomicEth, Deth, Opcode, Reth, header_at};
use hdl_gen::prelude::*;

use super::classify::{FrameKind, TransportSig};
use crate::congestion::NoticeSig;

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
    /// It has a congestion mark.
    pub is_marked: bool,
}

#[derive(Bundle, Clone, Copy, PartialEq)]
pub enum Operation {
    Send,
    Write,
    Read,
    CompareSwap,
    FetchAdd,
    Datagram,
    /// One that the engine lacks.
    Unknown,
}

/// One packet of a peer's request.
#[derive(Bundle, Clone, Copy)]
pub struct Request {
    pub operation: Operation,
    pub starts_message: bool,
    pub ends_message: bool,
    pub qp_number: U<24>,
    pub source_ip: u32,
    pub psn: U<24>,
    pub wants_ack: bool,
    pub payload_length: u16,
    /// The memory that the whole message reaches. For a datagram, `key` is its Q_Key.
    pub address: u64,
    pub key: u32,
    pub extent: u32,
    pub has_immediate: bool,
    pub immediate: u32,
    pub operand: u64,
    pub compare: u64,
}

/// The frames that can be between the buffer's entrance and these queues.
const FRAMES_IN_FLIGHT: usize = 16;
const DEPTH: usize = 64;

#[derive(Interface)]
pub struct Headers {
    pub responses: Stream<ResponseSig>,
    pub requests: Stream<RequestSig>,
    pub notices: Stream<NoticeSig>,
}

/// Sorts headers into queues, which they reach well before their payloads leave the buffer. Also
/// says whether there is room for another frame. Latency 2, one frame a cycle.
#[module]
pub fn header_sorter(
    makes_atomics: bool,
    frames: Flow<(Enum<FrameKind>, TransportSig)>,
) -> (Headers, Bool) {
    use FrameKind::*;
    let kind = frames.payload.0;
    let of = |kinds: &[FrameKind]| frames.filter(kind.is_any(kinds)).map(|(_, packet)| packet);
    let (responses, response_room) = of(&[Acknowledge, ReadResponse])
        .map(|packet| response_of(packet, makes_atomics))
        .queue_with_slack(DEPTH, FRAMES_IN_FLIGHT);
    let (requests, request_room) =
        of(&[RequestWithData, Request]).map(request_of).queue_with_slack(DEPTH, FRAMES_IN_FLIGHT);

    // Congestion is reported again and again, so a notice that finds no room is no loss.
    let packets = of(&[ReadResponse, RequestWithData, Request, Cnp]);
    let is_news = packets.payload.is_marked | kind.eq(Cnp);
    let notices = packets.filter(is_news).map(notice_of).stage().queue_or_drop(8, 2);

    let has_room = response_room & request_room;
    let headers = Headers { responses, requests, notices };
    (headers, has_room)
}

fn notice_of(packet: TransportSig) -> NoticeSig {
    let is_cnp = packet.bth.opcode.eq(Opcode::CongestionNotification);
    NoticeSig { qp_number: packet.bth.destination_qp, source_ip: packet.source_ip, is_cnp }
}

#[named]
fn response_of(packet: TransportSig, makes_atomics: bool) -> ResponseSig {
    let mut ends_read = vec![Opcode::ReadResponseLast, Opcode::ReadResponseOnly];
    ends_read.extend(makes_atomics.then_some(Opcode::AtomicAcknowledge));
    let (bth, aeth) = (packet.bth, header_at::<Aeth>(packet.extension, 0));
    let kind = wire(ResponseKind::ReadData);
    when(bth.opcode.eq(Opcode::Acknowledge), || {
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
        qp_number: bth.destination_qp,
        source_ip: packet.source_ip,
        psn: bth.psn,
        code: aeth.code,
        length: packet.payload_length,
        is_last: bth.opcode.is_any(&ends_read),
        is_marked: packet.is_marked,
    }
}

#[named]
fn request_of(packet: TransportSig) -> RequestSig {
    use Opcode::*;
    let (bth, extension) = (packet.bth, packet.extension);
    let is = |opcodes: &[Opcode]| bth.opcode.is_any(opcodes);
    let is_datagram = is(&[UdSendOnly, UdSendOnlyWithImmediate]);
    let is_middle = is(&[SendMiddle, WriteMiddle]);
    let is_last = is(&[SendLast, SendLastWithImmediate, WriteLast, WriteLastWithImmediate]);
    let has_immediate = is(&[
        SendLastWithImmediate,
        SendOnlyWithImmediate,
        WriteLastWithImmediate,
        WriteOnlyWithImmediate,
        UdSendOnlyWithImmediate,
    ]);
    let immediate = wire(header_at::<u32>(extension, 0));
    immediate.set_when(is_datagram, header_at::<u32>(extension, Deth::BYTES));
    immediate.set_when(is(&[WriteOnlyWithImmediate]), header_at::<u32>(extension, Reth::BYTES));

    let (reth, atomic) = (header_at::<Reth>(extension, 0), header_at::<AtomicEth>(extension, 0));
    let operation =
        Opcode::look_up(bth.opcode, Operation::WIDTH, |known| operation_of(known) as usize);
    RequestSig {
        operation: Opcode::is_unknown_request(bth.opcode)
            .select(Operation::Unknown, Enum::<Operation>::from_code(operation)),
        starts_message: !is_middle & !is_last,
        ends_message: !is_middle & !is(&[SendFirst, WriteFirst]),
        qp_number: bth.destination_qp,
        source_ip: packet.source_ip,
        psn: bth.psn,
        wants_ack: bth.ack_request,
        payload_length: packet.payload_length,
        address: reth.address,
        key: is_datagram.select(header_at::<Deth>(extension, 0).qkey, reth.rkey),
        extent: is(&[CompareSwap, FetchAdd]).select(u64::BYTES, reth.length),
        has_immediate,
        immediate,
        operand: atomic.operand,
        compare: atomic.compare,
    }
}

fn operation_of(opcode: Opcode) -> Operation {
    use Opcode::*;
    match opcode {
        WriteFirst | WriteMiddle | WriteLast | WriteLastWithImmediate => Operation::Write,
        WriteOnly | WriteOnlyWithImmediate => Operation::Write,
        ReadRequest => Operation::Read,
        CompareSwap => Operation::CompareSwap,
        FetchAdd => Operation::FetchAdd,
        UdSendOnly | UdSendOnlyWithImmediate => Operation::Datagram,
        _ => Operation::Send,
    }
}
