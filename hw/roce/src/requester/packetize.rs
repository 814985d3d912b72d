//! Puts headers on request packets.

use dpu_abi::engine::Verb;
use dpu_abi::registers::{NetworkSig, QpPath, QpPathSig};
use dpu_abi::sizes::Sizes;
use dpu_abi::wire::*;
use hdl_gen::packet::{BEAT_BYTES, BeatSig, Packets};
use hdl_gen::prelude::*;

use super::SendSig;
use super::replay::RequestSig;
use crate::checksum::ipv4_checksum;

/// Source ports start here and vary by QP, so that switches can spread QPs over paths.
const FIRST_SOURCE_PORT: u16 = 0xc000;

#[derive(Bundle, Clone, Copy)]
struct RequestHeaders {
    roce: RoceHeaders,
    reth: Reth,
    immediate: u32,
}

/// Makes a frame, with room for its ICRC, of each request and its payload. `opened` tells it where
/// each QP's packets go. Latency 8, one beat a cycle.
#[module]
pub fn packetizer(
    sizes: &Sizes,
    requests: Stream<(SendSig, RequestSig)>,
    payloads: Packets<()>,
    opened: Flow<QpPathSig>,
    network: NetworkSig,
) -> Packets<()> {
    let paths = Ram::<QpPath>::new(sizes.queue_pairs as usize);
    paths.write(opened.valid, paths.wrap(opened.payload.number), opened.payload);

    let (mut pipe, (send, request)) = Pipeline::new(requests);
    let path = paths.read(pipe.fire(), paths.wrap(send.qp));
    let (send, request) = pipe.step((send, request));
    let mut headers = pipe.step(headers_of(send, request, path, network));
    let held = pipe.hold(headers);
    let checksum = ipv4_checksum(&mut pipe, headers.roce.ip);
    headers = pipe.get(held);
    headers.roce.ip.checksum = checksum;
    let has_immediate = headers.roce.bth.opcode.eq(Opcode::WriteOnlyWithImmediate);
    let built = pipe.step((headers.pack_big_endian(), has_immediate));

    // The headers fill one beat, and the payload moves up by the rest of them.
    let (first_beats, rests) = pipe.finish(built).fork();
    let first_beats = first_beats.map(|(bytes, _)| bytes.bytes(..BEAT_BYTES)).skid();
    let rests = rests.map(|(bytes, has_immediate)| (bytes.bytes(BEAT_BYTES..), has_immediate));
    let bodies = payloads.map(pad_to_words).stage().with_heads(rests.skid());
    let (rest, has_immediate) = bodies.payload.head;
    let rests = [rest.bits(..rest.width() - u32::WIDTH), rest];
    let bodies = bodies.push_front(&rests, has_immediate.pack(), ICRC_BYTES).map_head(|_| ());
    bodies.push_front_beat(first_beats)
}

fn pad_to_words(beat: BeatSig<()>) -> BeatSig<()> {
    BeatSig { bytes: (beat.bytes + 3) & !uint(7, 3), ..beat.zero_tail() }
}

/// A request's headers, with an IP checksum of zero. Every WRITE is a message of one packet.
#[named]
fn headers_of(
    send: SendSig,
    request: RequestSig,
    path: QpPathSig,
    network: NetworkSig,
) -> RequestHeadersSig {
    let opcode = wire_like(Opcode::zeros());
    let (extension_bytes, payload_bytes) =
        (wire(uint(16, Reth::BYTES as u128)), wire(request.length));
    switch(request.verb, |verb| match verb {
        Verb::Read => {
            opcode.set(Opcode::ReadRequest);
            payload_bytes.set(0);
        }
        Verb::Write => opcode.set(Opcode::WriteOnly),
        Verb::WriteWithImmediate => {
            opcode.set(Opcode::WriteOnlyWithImmediate);
            extension_bytes.set(Reth::BYTES + u32::BYTES);
        }
    });
    let pad = uint(2, 0) - payload_bytes.bits(..2);
    let body_bytes = (payload_bytes + extension_bytes + 3) & !uint(16, 3);
    let udp_bytes = Udp::BYTES + Bth::BYTES + ICRC_BYTES;

    let ethernet = EthernetSig {
        destination: path.peer_mac,
        source: network.mac,
        ethertype: ETHERTYPE_IPV4.constant(),
    };
    let ip = Ipv4Sig {
        format: Ipv4::FORMAT.constant(),
        length: body_bytes + (Ipv4::BYTES + udp_bytes),
        dont_fragment: true.constant(),
        time_to_live: Ipv4::TIME_TO_LIVE.constant(),
        protocol: PROTOCOL_UDP.constant(),
        source: network.ip,
        destination: path.peer_ip,
        ..Ipv4::zeros()
    };
    let udp = UdpSig {
        source_port: send.qp | FIRST_SOURCE_PORT,
        destination_port: ROCE_PORT.constant(),
        length: body_bytes + udp_bytes,
        ..Udp::zeros()
    };
    let bth = BthSig {
        opcode,
        migrated: true.constant(),
        pad,
        partition: DEFAULT_PARTITION.constant(),
        destination_qp: path.peer_qp,
        // A repeat always asks, since the packet that would have asked may never be posted.
        ack_request: request.wants_ack | send.is_repeat,
        psn: send.psn,
        ..Bth::zeros()
    };
    let reth = RethSig {
        address: request.address + send.skip.widen(64),
        rkey: request.rkey,
        length: (request.length - send.skip).widen(32),
    };
    let roce = RoceHeadersSig { ethernet, ip, udp, bth };
    RequestHeadersSig { roce, reth, immediate: request.immediate }
}
