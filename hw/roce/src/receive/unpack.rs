//! Takes the payloads out of good frames.

use dpu_abi::wire::HEADER_SIZES;
use hdl_gen::packet::{BEAT_BYTES, Packets};
use hdl_gen::prelude::*;

use super::classify::{FrameKind, VerdictSig};

/// One packet, starting at its first beat's first byte, for each frame that can have a payload.
#[derive(Interface)]
pub struct Payloads {
    /// ARP requests and, with a true head, pings: whole frames without their padding.
    pub questions: Packets<Bool>,
    /// Whole frames for software, without their pad and their ICRC.
    pub mail: Packets<()>,
    pub responses: Packets<()>,
    pub requests: Packets<()>,
}

/// Sorts frames by their verdicts. Latency 6, one beat a cycle.
#[module]
pub fn unpacker(frames: Packets<VerdictSig>) -> Payloads {
    use FrameKind::*;
    let has_payload =
        frames.payload.head.kind.is_any(&[Arp, Ping, Mail, ReadResponse, RequestWithData]);
    let frames = frames.filter(has_payload).cut();
    let end = frames.payload.head.end;
    let frames = frames.truncate(end).skid();
    let is_mail = frames.payload.head.kind.eq(Mail);
    let (mail, frames) = frames.split(is_mail);
    let is_question = frames.payload.head.kind.is_any(&[Arp, Ping]);
    let (questions, packets) = frames.split(is_question);

    // The longer headers fill the first beat, and a little of the second.
    let short_sizes = HEADER_SIZES.iter().filter(|&&size| size < BEAT_BYTES).count();
    let is_all_header = packets.is_first() & packets.payload.head.header_size.ge(short_sizes);
    let rests = HEADER_SIZES.map(|size| size % BEAT_BYTES);
    let payloads =
        packets.filter(!is_all_header).drop_front(&rests, |verdict| verdict.header_size).skid();

    let kind = payloads.payload.head.kind;
    let (responses, requests) = payloads.map_head(|_| ()).split(kind.eq(ReadResponse));
    Payloads {
        questions: questions.map_head(|verdict| verdict.kind.eq(Ping)),
        mail: mail.map_head(|_| ()),
        responses: responses.queue(8),
        requests: requests.queue(32),
    }
}
