//! Answers ARP requests and pings.

use dpu_abi::counters::Counter;
use dpu_abi::registers::NetworkSig;
use dpu_abi::wire::*;
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use crate::Tally;
use crate::checksum::{fold_carries, ipv4_checksum};
use crate::receive::{FRAME_SLACK, admit};

/// Turns each ARP request, or with a true head each ping, into its reply. It never holds a question
/// up, but drops it if too many answers wait for the port. Latency 7, one beat a cycle.
#[module]
pub fn answerer(questions: Packets<Bool>, network: NetworkSig) -> (Packets<()>, Tally) {
    let has_room = back_edge::<bool>();
    let (questions, unanswered) = admit(questions, has_room, Counter::RxUnanswered);
    let is_first = questions.is_first();
    let (mut pipe, question) = Pipeline::from_flow(questions.into_flow());
    let answered = pipe.flow(Counter::RxAnswered.constant()).filter(question.last);

    step!(pipe, is_first, question = question.zero_tail());
    let checksum = ipv4_checksum(&mut pipe, echo_reply(question.data, network).ip);

    meet!(pipe, question, is_first, checksum);
    let mut echo = echo_reply(question.data, network);
    echo.ip.checksum = checksum;
    let with_headers = |headers: UInt| concat([headers, question.data.bits(headers.width()..)]);
    let arp = arp_reply(question.data, network);
    let data = question
        .head
        .select(with_headers(echo.pack_big_endian()), with_headers(arp.pack_big_endian()));
    let first = BeatSig { data, bytes: question.bytes.max(MIN_FRAME_BYTES), ..question };
    step!(pipe, answer = is_first.select(first, question).with_head(()));

    let answers = pipe.flow(answer).queue_granting(has_room, 128, FRAME_SLACK);
    let tally = unanswered.valid.select(unanswered, answered);
    (answers, tally)
}

fn back_to_sender(ethernet: EthernetSig, network: NetworkSig) -> EthernetSig {
    EthernetSig { destination: ethernet.source, source: network.mac, ..ethernet }
}

fn arp_reply(request: UInt, network: NetworkSig) -> ArpHeadersSig {
    let ArpHeadersSig { ethernet, arp } = header_at::<ArpHeaders>(request, 0);
    let arp = ArpSig {
        format: arp.format,
        operation: Arp::REPLY.constant(),
        sender_mac: network.mac,
        sender_ip: network.ip,
        target_mac: arp.sender_mac,
        target_ip: arp.sender_ip,
    };
    ArpHeadersSig { ethernet: back_to_sender(ethernet, network), arp }
}

/// The reply's headers, with an IP checksum of zero.
fn echo_reply(request: UInt, network: NetworkSig) -> IcmpHeadersSig {
    let IcmpHeadersSig { ethernet, ip, icmp } = header_at::<IcmpHeaders>(request, 0);
    let ip = Ipv4Sig {
        time_to_live: Ipv4::TIME_TO_LIVE.constant(),
        checksum: uint(16, 0),
        source: network.ip,
        destination: ip.source,
        ..ip
    };
    // Only the type changes, so the checksum changes by as much.
    let change = u32::from(Icmp::ECHO_REQUEST - Icmp::ECHO_REPLY) << 8;
    let checksum = fold_carries(icmp.checksum.widen(17) + change).bits(..16);
    let icmp = IcmpSig { kind: Icmp::ECHO_REPLY.constant(), checksum, ..icmp };
    IcmpHeadersSig { ethernet: back_to_sender(ethernet, network), ip, icmp }
}
