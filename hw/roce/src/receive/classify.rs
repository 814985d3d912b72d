//! Decides what each frame is, or why it is dropped.

use dpu_abi::counters::Counter;
use dpu_abi::engine::{DatagramSig, Datagrams};
use dpu_abi::mailbox::{FIRST_LENT_QP, MANAGEMENT_QP};
use dpu_abi::registers::{DatagramQpSig, NetworkSig};
use dpu_abi::wire::*;
use hdl_gen::packet::{BeatSig, OFFSET_BITS};
use hdl_gen::prelude::*;

use super::MAX_FRAME_BEATS;
use crate::Tally;
use crate::atomics::received_extension;
use crate::checksum::ipv4_checksum;

#[derive(Bundle, Clone, Copy, PartialEq)]
pub enum FrameKind {
    Dropped,
    Arp,
    Ping,
    /// For the gate's QP.
    Datagram,
    Acknowledge,
    ReadResponse,
    /// A SEND or a WRITE; a READ or an atomic.
    RequestWithData,
    Request,
    Cnp,
    /// For software.
    Mail,
}

#[derive(Bundle, Clone, Copy)]
pub struct Verdict {
    pub kind: FrameKind,
    /// Which of `HEADER_SIZES` comes before its payload.
    pub header_size: U<3>,
    /// Where its payload ends: before the pad, the ICRC and any Ethernet padding.
    pub end: U<13>,
}

/// What the transport needs of a RoCEv2 packet's headers.
#[derive(Bundle, Clone, Copy)]
pub struct Transport {
    pub bth: Bth,
    pub source_ip: u32,
    pub is_marked: bool,
    pub payload_length: u16,
    /// The bytes after the BTH.
    pub extension: [u8; AtomicEth::BYTES],
}

/// Gives one verdict for each frame, five cycles after its last beat, which is when `icrcs` must
/// say whether its ICRC is valid. Passes on at once what looks like a datagram. Counts the frames
/// that it drops, and the datagrams and CNPs. One beat a cycle.
#[module]
pub fn classifier(
    makes_atomics: bool,
    beats: Flow<BeatSig<()>>,
    icrcs: Flow<Bool>,
    network: NetworkSig,
    datagram_qp: DatagramQpSig,
    lends_queue_pairs: Bool,
) -> (Flow<(VerdictSig, TransportSig)>, Datagrams, Tally) {
    let (index, beat) = (beats.beat_index(index_width(MAX_FRAME_BEATS)), beats.payload);
    let first_beat = beat.data.sample(beats.valid & index.eq(0));
    let front = concat([first_beat, beat.data.sample(beats.valid & index.eq(1))]);
    let (mut pipe, _) = Pipeline::from_flow(beats.filter(beat.last));
    let before_last = concat([uint(OFFSET_BITS, 0), index]);
    step!(pipe, frame_bytes = before_last.widen(17) + beat.bytes.widen(17));

    let front = pipe.hold(front);
    let reading = pipe.hold(read_headers(makes_atomics, first_beat, network, datagram_qp));
    let RoceHeadersSig { ip, bth, .. } = header_at::<RoceHeaders>(front, 0);
    let extension = front.bytes(RoceHeaders::BYTES..RoceHeaders::BYTES + AtomicEth::BYTES);
    let (source_ip, is_marked) = (ip.source, ip.ecn.eq(Ipv4::ECN_MARKED));
    let checksum = ipv4_checksum(&mut pipe, header_at::<Ipv4>(first_beat, Ethernet::BYTES));
    let is_mail = is_mail(bth, lends_queue_pairs);
    step!(pipe, is_mail, reading, frame_bytes, has_bad_checksum = checksum.ne(0));

    let is_not_whole =
        frame_bytes.lt(reading.packet_end) | frame_bytes.gt(MAX_FRAME_BYTES) | reading.is_ragged;
    let is_misshapen = reading.packet_end.lt(reading.least_end) | reading.lengths_disagree;
    let is_datagram = reading.kind.eq(FrameKind::Datagram);
    // Damage on the way can look like any later fault, so the ICRC has its say as early as it can.
    let faults = [
        (!reading.is_ours, Counter::RxNotOurs),
        (is_not_whole, Counter::RxLengthErrors),
        (reading.is_roce, Counter::RxIcrcErrors),
        (is_misshapen, Counter::RxLengthErrors),
        (reading.kind.ne(FrameKind::Arp) & has_bad_checksum, Counter::RxChecksumErrors),
        (reading.kind.eq(FrameKind::Dropped), Counter::RxUnsupported),
        (is_datagram & !reading.has_qkey, Counter::RxQkeyErrors),
    ];
    let end = (reading.packet_end - reading.trailer_bytes).bits(..13);
    let payload_length = (reading.packet_end - reading.least_end).bits(..16);

    let is_mail = is_mail & reading.is_roce;
    let (found, kind) =
        (faults.map(|fault| fault.0), is_mail.select(FrameKind::Mail, reading.kind));
    step!(pipe, found, kind, end, payload_length, bth, source_ip, is_marked, extension);

    assert(!(pipe.fire() ^ icrcs.valid), "a frame and the check of its ICRC are out of step");
    let found: [Bool; 7] = std::array::from_fn(|at| match faults[at].1 {
        Counter::RxIcrcErrors => found[at] & !icrcs.payload,
        _ => found[at],
    });
    let is_dropped = any(found);
    let fate = wire(kind.eq(FrameKind::Cnp).select(Counter::RxCnps, Counter::RxDatagrams));
    for (&is_found, (_, counter)) in found.iter().zip(faults).rev() {
        fate.set_when(is_found, counter);
    }
    let header_size = header_size_index(bth.opcode, |it| received_extension(it, makes_atomics));
    let verdict =
        VerdictSig { kind: is_dropped.select(FrameKind::Dropped, kind), header_size, end };
    let frames =
        pipe.flow((verdict, TransportSig { bth, source_ip, is_marked, payload_length, extension }));
    let tally =
        pipe.flow(fate).filter(is_dropped | kind.is_any(&[FrameKind::Datagram, FrameKind::Cnp]));
    let is_good = pipe.fire() & kind.eq(FrameKind::Datagram) & !is_dropped;
    let datagrams = Datagrams { frames: like_datagrams(beats, index.eq(0), first_beat), is_good };
    (frames, datagrams, tally)
}

/// Whether a packet is for a QP that software plays.
#[named]
fn is_mail(bth: BthSig, lends_queue_pairs: Bool) -> Bool {
    let is_lent = lends_queue_pairs & (bth.destination_qp & FIRST_LENT_QP).eq(FIRST_LENT_QP);
    (bth.opcode.eq(Opcode::UdSendOnly) & bth.destination_qp.eq(MANAGEMENT_QP))
        | (bth.opcode.is_any(&[Opcode::SendOnly, Opcode::Acknowledge]) & is_lent)
}

/// The frames that have the opcode of a UD SEND, and more than one beat. Latency 0.
#[named]
fn like_datagrams(
    beats: Flow<BeatSig<()>>,
    is_first: Bool,
    first_beat: UInt,
) -> Flow<BeatSig<DatagramSig>> {
    const OVERHEAD: usize = Datagrams::PAYLOAD_OFFSET - Ethernet::BYTES + ICRC_BYTES;
    let opcode = header_at::<RoceHeaders>(beats.payload.data, 0).bth.opcode;
    let (starts_one, is_inside) = (opcode.eq(Opcode::UdSendOnly) & !beats.payload.last, reg(false));
    let is_wanted = is_inside | (is_first & starts_one);
    is_inside.set_when(beats.valid, is_wanted & !beats.payload.last);

    let RoceHeadersSig { ip, bth, .. } = header_at::<RoceHeaders>(first_beat, 0);
    let datagram = DatagramSig {
        source_ip: ip.source,
        source_qp: header_at::<Deth>(first_beat, RoceHeaders::BYTES).source_qp,
        length: ip.length - (bth.pad.widen(16) + OVERHEAD),
    };
    beats.filter(is_wanted).map(|beat| beat.with_head(datagram))
}

/// Whether a frame is an ARP request or IPv4 for the node; and if the latter, what it carries.
#[derive(Clone, Copy, Signal)]
pub struct Addressing {
    pub is_arp: Bool,
    pub is_ip: Bool,
    pub is_roce: Bool,
    pub is_ping: Bool,
}

impl Addressing {
    #[named]
    pub fn of(data: UInt, network: NetworkSig) -> Self {
        let RoceHeadersSig { ethernet, ip, udp, .. } = header_at::<RoceHeaders>(data, 0);
        let arp = header_at::<ArpHeaders>(data, 0).arp;
        let icmp = header_at::<IcmpHeaders>(data, 0).icmp;
        let is_to_us = ethernet.destination.eq(network.mac);
        let is_arp = all([
            is_to_us | ethernet.destination.eq(BROADCAST_MAC),
            ethernet.ethertype.eq(ETHERTYPE_ARP),
            arp.format.eq(Arp::FORMAT) | arp.format.eq(Arp::IEEE_802_FORMAT),
            arp.operation.eq(Arp::REQUEST),
            arp.target_ip.eq(network.ip),
        ]);
        let is_ip = all([
            is_to_us & ethernet.ethertype.eq(ETHERTYPE_IPV4),
            ip.format.eq(Ipv4::FORMAT) & ip.destination.eq(network.ip),
            !ip.more_fragments & ip.fragment_offset.eq(0),
        ]);
        let is_roce = ip.protocol.eq(PROTOCOL_UDP) & udp.destination_port.eq(ROCE_PORT);
        let is_ping = ip.protocol.eq(PROTOCOL_ICMP) & icmp.kind.eq(Icmp::ECHO_REQUEST);
        Self { is_arp, is_ip, is_roce, is_ping }
    }
}

/// What a frame's headers say, before its length and checksums are known to be good.
#[derive(Clone, Copy, Signal)]
struct Reading {
    is_ours: Bool,
    is_roce: Bool,
    kind: Enum<FrameKind>,
    /// Where the packet ends in the frame, and where it must at least.
    packet_end: UInt,
    least_end: UInt,
    trailer_bytes: UInt,
    /// Whether it is RoCEv2, but not of whole words.
    is_ragged: Bool,
    lengths_disagree: Bool,
    has_qkey: Bool,
}

#[named]
fn read_headers(
    makes_atomics: bool,
    data: UInt,
    network: NetworkSig,
    datagram_qp: DatagramQpSig,
) -> Reading {
    let RoceHeadersSig { ethernet, ip, udp, bth } = header_at::<RoceHeaders>(data, 0);
    let Addressing { is_arp, is_ip, is_roce, is_ping } = Addressing::of(data, network);
    let (is_udp, is_roce) = (ip.protocol.eq(PROTOCOL_UDP), is_ip & is_roce);

    // Which fields to trust follows from the type fields alone, as the rest is dropped anyway.
    let (kind, header_bytes) =
        (wire(FrameKind::Dropped), wire(uint(17, RoceHeaders::BYTES as u128)));
    let (packet_end, trailer_bytes) =
        (wire(ip.length.widen(17) + Ethernet::BYTES), wire(uint(17, 0)));
    when(ethernet.ethertype.eq(ETHERTYPE_ARP), || {
        kind.set(FrameKind::Arp);
        header_bytes.set(ArpHeaders::BYTES);
        packet_end.set(ArpHeaders::BYTES);
    })
    .else_when(is_udp, || {
        trailer_bytes.set(concat([bth.pad, uint(15, 1)]));
        let is_spoken = bth.version.eq(0) & (bth.partition | 0x8000).eq(DEFAULT_PARTITION);
        header_bytes.set(
            Opcode::look_up(bth.opcode, 7, |known| {
                RoceHeaders::BYTES + received_extension(known, makes_atomics)
            })
            .widen(17),
        );
        // The responder refuses it in its turn. Unanswered, it would only be sent again.
        let is_unknown = Opcode::is_unknown_request(bth.opcode);
        header_bytes.set_when(is_unknown, RoceHeaders::BYTES);
        when(is_spoken, || {
            kind.set_when(is_unknown, FrameKind::RequestWithData);
            for &its_kind in FrameKind::ALL.iter().filter(|&&kind| kind != FrameKind::Dropped) {
                kind.set_when(
                    Opcode::is(bth.opcode, |known| kind_of(known, makes_atomics) == its_kind),
                    its_kind,
                );
            }
            let is_for_gate = bth.destination_qp.eq(datagram_qp.number);
            kind.set_when(bth.opcode.eq(Opcode::UdSendOnly) & is_for_gate, FrameKind::Datagram);
        });
    })
    .otherwise(|| {
        kind.set(FrameKind::Ping);
        header_bytes.set(IcmpHeaders::BYTES);
    });

    Reading {
        is_ours: network.enable & (is_arp | (is_ip & is_ping) | is_roce),
        is_roce,
        kind,
        packet_end,
        least_end: header_bytes + trailer_bytes,
        trailer_bytes,
        is_ragged: is_roce & ip.length.bits(..2).any(),
        lengths_disagree: is_roce & (udp.length + Ipv4::BYTES).ne(ip.length),
        has_qkey: header_at::<Deth>(data, RoceHeaders::BYTES).qkey.eq(datagram_qp.qkey),
    }
}

fn kind_of(opcode: Opcode, makes_atomics: bool) -> FrameKind {
    use Opcode::*;
    match opcode {
        Acknowledge => FrameKind::Acknowledge,
        ReadResponseFirst | ReadResponseMiddle | ReadResponseLast | ReadResponseOnly => {
            FrameKind::ReadResponse
        }
        ReadRequest | CompareSwap | FetchAdd => FrameKind::Request,
        CongestionNotification => FrameKind::Cnp,
        AtomicAcknowledge if makes_atomics => FrameKind::ReadResponse,
        AtomicAcknowledge => FrameKind::Dropped,
        _ => FrameKind::RequestWithData,
    }
}
