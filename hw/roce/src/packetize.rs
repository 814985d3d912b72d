//! Puts headers on packets.

use dpu_abi::registers::{NetworkSig, QpPath, QpPathSig, TrafficClassSig};
use dpu_abi::sizes::Sizes;
use dpu_abi::wire::*;
use hdl_gen::packet::{BEAT_BYTES, BeatSig, Packets, byte_count};
use hdl_gen::prelude::*;

use crate::atomics::sent_extension;
use crate::checksum::ipv4_checksum;

/// Source ports start here and vary by QP, so that switches can spread QPs over paths.
const FIRST_SOURCE_PORT: u16 = 0xc000;
const EXTENSION_BYTES: usize = Opcode::WriteOnlyWithImmediate.extension_bytes();
pub const EXTENSION_BITS: usize = 8 * EXTENSION_BYTES;

/// A packet to send, but for all that follows from its QP. On a UD QP, a SEND becomes a datagram.
#[derive(Bundle, Clone, Copy)]
pub struct Outgoing {
    pub qp: u16,
    pub opcode: Opcode,
    pub psn: U<24>,
    pub wants_ack: bool,
    /// The bytes after the BTH, of which the opcode says how many count.
    pub extension: [u8; EXTENSION_BYTES],
    /// The payload's.
    pub length: u16,
}

/// A CNP for the QP of this index.
pub fn notification(qp: UInt) -> BeatSig<OutgoingSig> {
    let opcode = Opcode::CongestionNotification.constant();
    BeatSig::only(OutgoingSig { qp, opcode, ..Outgoing::zeros() }, uint(0, 0))
}

/// Makes a frame, with room for its ICRC, of each packet. `opened` tells it where each QP's packets
/// go, and it has looked that up once it takes a packet's last beat. Latency 5, one beat a cycle.
#[module]
pub fn packetizer(
    sizes: &Sizes,
    makes_atomics: bool,
    packets: Packets<OutgoingSig>,
    opened: Flow<QpPathSig>,
    network: NetworkSig,
    class: TrafficClassSig,
) -> Packets<()> {
    let paths = Ram::<QpPath>::new(sizes.queue_pairs as usize);
    paths.write(opened.valid, paths.wrap(opened.payload.number), opened.payload);
    let is_first = packets.is_first();
    let (heads, payloads) = packets.fork();

    let (mut pipe, head) = Pipeline::new(heads.filter(is_first).map(|beat| beat.head));
    let path = pipe.read(paths, paths.wrap(head.qp));
    meet!(pipe, path, head);
    let (headers, extension, size) = headers_of(makes_atomics, head, path, network, class);
    // A size selects a whole beat, so it goes ahead, and waits for its headers in a register.
    let sizes = pipe.flow(size).short_queue(8).cut();
    step!(pipe, headers);
    let checksum = ipv4_checksum(&mut pipe, headers.ip);
    let (mut headers, extension) = pipe.get((headers, extension));
    headers.ip.checksum = checksum;
    let fronts = pipe.finish(concat([headers.pack_big_endian(), extension])).skid();
    let (_, size) = sizes.accept_when(fronts.fire());
    let fronts = fronts.map(|front| (front, size));

    let padded = payloads.map(|beat| pad_to_words(beat.with_head(())));
    let bodies = padded.push_front(&[uint(0, 0)], uint(0, 0), ICRC_BYTES).queue(8).skid();
    let frames = join_headers(fronts, bodies);
    let is_first = frames.is_first();
    let at_least = is_first.select(MIN_FRAME_BYTES, byte_count(0));
    frames.map(|beat| BeatSig { bytes: beat.bytes.max(at_least), ..beat })
}

fn pad_to_words(beat: BeatSig<()>) -> BeatSig<()> {
    BeatSig { bytes: (beat.bytes + 3) & !byte_count(3), ..beat.zero_tail() }
}

/// Short headers share the first beat with the body. Long ones fill it, and move the body up by
/// the rest of them. `fronts` are the headers' bytes, and which of `HEADER_SIZES` they have.
#[named]
fn join_headers(fronts: Stream<(UInt, UInt)>, bodies: Packets<()>) -> Packets<()> {
    let (front, size) = fronts.payload;
    let short_sizes = HEADER_SIZES.iter().filter(|&&size| size < BEAT_BYTES).count();
    let rests = HEADER_SIZES.map(|size| front.bytes(size - size % BEAT_BYTES..size));
    let bodies = bodies.with_heads(fronts.with((front.bytes(..BEAT_BYTES), size.ge(short_sizes))));
    let moved = bodies.push_front(&rests, size, 0);

    let ((first_beat, is_long), has_begun) = (moved.payload.head, reg(false));
    let is_header = is_long & !has_begun;
    let header = BeatSig::full((), first_beat, false.constant());
    let joined = Stream::new(moved.valid, is_header.select(header, moved.payload.with_head(())));
    moved.ready.set(joined.ready & !is_header);
    has_begun.set_when(joined.fire(), !joined.payload.last);
    joined.skid()
}

/// The headers with an IP checksum of zero, the bytes after them, and which of `HEADER_SIZES` these
/// make together.
#[named]
fn headers_of(
    makes_atomics: bool,
    head: OutgoingSig,
    path: QpPathSig,
    network: NetworkSig,
    class: TrafficClassSig,
) -> (RoceHeadersSig, UInt, UInt) {
    let is_cnp = head.opcode.eq(Opcode::CongestionNotification);
    let is_datagram = path.is_datagram & !is_cnp;
    let has_immediate = head.opcode.eq(Opcode::SendOnlyWithImmediate);
    let as_datagram = has_immediate.select(Opcode::UdSendOnlyWithImmediate, Opcode::UdSendOnly);
    let deth = DethSig { qkey: path.qkey, source_qp: path.number, ..Deth::zeros() };
    let with_deth = concat([deth.pack_big_endian(), head.extension]).bits(..EXTENSION_BITS);
    let size_of = |opcode| header_size_index(opcode, |it| sent_extension(it, makes_atomics));
    let size = is_datagram.select(size_of(as_datagram), size_of(head.opcode));

    let payload_words = (head.length + 3).bits(2..);
    let length_from = |header_bytes: usize| {
        let words = payload_words + (header_bytes + Bth::BYTES + ICRC_BYTES) / 4;
        concat([uint(2, 0), words + size.widen(14)])
    };
    let ethernet = EthernetSig {
        destination: path.peer_mac,
        source: network.mac,
        ethertype: ETHERTYPE_IPV4.constant(),
    };
    let ip = Ipv4Sig {
        format: Ipv4::FORMAT.constant(),
        dscp: is_cnp.select(class.cnp_dscp, class.dscp),
        ecn: class.ecn_capable.select(Ipv4::ECN_CAPABLE, uint(2, 0)),
        length: length_from(Ipv4::BYTES + Udp::BYTES),
        dont_fragment: true.constant(),
        time_to_live: Ipv4::TIME_TO_LIVE.constant(),
        protocol: PROTOCOL_UDP.constant(),
        source: network.ip,
        destination: path.peer_ip,
        ..Ipv4::zeros()
    };
    let udp = UdpSig {
        source_port: head.qp | FIRST_SOURCE_PORT,
        destination_port: ROCE_PORT.constant(),
        length: length_from(Udp::BYTES),
        ..Udp::zeros()
    };
    let bth = BthSig {
        opcode: is_datagram.select(as_datagram, head.opcode),
        migrated: !is_cnp,
        pad: uint(2, 0) - head.length.bits(..2),
        partition: DEFAULT_PARTITION.constant(),
        congestion: is_cnp.select(Bth::BECN, uint(8, 0)),
        destination_qp: path.peer_qp,
        ack_request: head.wants_ack & !is_datagram,
        psn: head.psn,
        ..Bth::zeros()
    };
    (RoceHeadersSig { ethernet, ip, udp, bth }, is_datagram.select(with_deth, head.extension), size)
}
