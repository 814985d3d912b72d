//! Answers ARP requests and pings.

use dpu_abi::counters::Counter;
use dpu_abi::registers::NetworkSig;
use dpu_abi::wire::*;
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use crate::Tally;
use crate::checksum::{fold_carries, ipv4_checksum, sum_of_words};
use crate::receive::{FRAME_SLACK, admit};

const WAITING_BEATS: usize = 128;
const JUDGING_CYCLES: usize = 7;
/// ICMP's own header, and a ping's identifier and number.
const ECHO_HEADER_BYTES: usize = Icmp::BYTES + 4;
/// Of the sum of a frame's 16-bit words.
const TOTAL_BITS: usize = 16 + index_width(MAX_FRAME_BYTES / 2);

/// Turns each ARP request, or with a true head each ping, into its reply. It never holds a question
/// up, but drops it if too many answers wait for the port. One beat a cycle; an answer starts once its
/// whole question has been judged.
#[module]
pub fn answerer(questions: Packets<Bool>, network: NetworkSig) -> (Packets<()>, Tally) {
    let has_room = back_edge::<bool>();
    let (questions, unanswered) = admit(questions, has_room, Counter::RxUnanswered);
    let is_first = questions.is_first();
    let (mut pipe, question) = Pipeline::from_flow(questions.into_flow());

    step!(pipe, is_first, question = question.zero_tail());
    let fates = judge(pipe.flow((question, is_first)), network);
    let is_unanswered = unanswered.valid.delayed_by(1 + JUDGING_CYCLES);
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

    let answers = pipe.flow(answer).queue_granting(has_room, WAITING_BEATS, FRAME_SLACK);
    let answers =
        answers.with_heads(fates.map(|it| it.eq(Counter::RxAnswered)).queue(WAITING_BEATS));
    let is_due = answers.payload.head;
    let tally = Flow::new(
        is_unanswered | fates.valid,
        is_unanswered.select(Counter::RxUnanswered, fates.payload),
    );
    (answers.filter(is_due).map_head(|_| ()), tally)
}

/// Gives each question's fate, [`JUDGING_CYCLES`] after its last beat. As in Linux, a ping needs a whole
/// header and a right checksum, and the asker an address that another host can have.
#[module]
fn judge(beats: Flow<(BeatSig<Bool>, Bool)>, network: NetworkSig) -> Tally {
    let (mut pipe, (beat, is_first)) = Pipeline::from_flow(beats);
    let (is_ping, last) = (beat.head, beat.last);
    let ip = header_at::<IcmpHeaders>(beat.data, 0).ip;
    let asker = is_ping.select(ip.source, header_at::<ArpHeaders>(beat.data, 0).arp.sender_ip);
    // A host that probes for a free address has none yet (RFC 5227).
    let is_probe = !is_ping & asker.eq(0);
    let is_absurd = any([
        is_martian(asker) & !is_probe,
        asker.eq(network.ip),
        is_ping & ip.length.lt(Ipv4::BYTES + ECHO_HEADER_BYTES),
    ]);

    // The IP header has been checked and sums to zero, so only Ethernet's must be kept out.
    let ethernet = is_first.pack().repeat(8 * Ethernet::BYTES).widen(beat.data.width());
    let sum = sum_of_words(&mut pipe, beat.data & !ethernet);

    meet!(pipe, sum, is_first, last, is_ping, is_absurd);
    let total = reg(uint(TOTAL_BITS, 0));
    total.set_when(pipe.fire(), is_first.select(0, total) + sum.widen(TOTAL_BITS));
    let (is_ping, is_absurd) = (is_ping, is_absurd).sample(pipe.fire() & is_first);

    let ends = (pipe.fire() & last).delayed();
    let is_damaged = is_ping & fold_carries(total).ne(u16::MAX);
    let fate = is_damaged.select(
        Counter::RxChecksumErrors,
        is_absurd.select(Counter::RxUnanswered, Counter::RxAnswered),
    );
    let fates = Flow::new(ends, fate).stage();
    fates
}

fn arp_reply(request: UInt, network: NetworkSig) -> ArpHeadersSig {
    let ArpHeadersSig { ethernet, arp } = header_at::<ArpHeaders>(request, 0);
    // A bridge or a proxy may have sent the request on another's behalf.
    let ethernet = EthernetSig { destination: arp.sender_mac, source: network.mac, ..ethernet };
    let arp = ArpSig {
        format: uint(48, Arp::FORMAT.into()),
        operation: Arp::REPLY.constant(),
        sender_mac: network.mac,
        sender_ip: network.ip,
        target_mac: arp.sender_mac,
        target_ip: arp.sender_ip,
    };
    ArpHeadersSig { ethernet, arp }
}

/// The reply's headers, with an IP checksum of zero.
fn echo_reply(request: UInt, network: NetworkSig) -> IcmpHeadersSig {
    let IcmpHeadersSig { ethernet, ip, icmp } = header_at::<IcmpHeaders>(request, 0);
    let ip = Ipv4Sig {
        reserved: false.constant(),
        // The way back may have a smaller MTU, and the node could not act on hearing so.
        dont_fragment: false.constant(),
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
    let ethernet = EthernetSig { destination: ethernet.source, source: network.mac, ..ethernet };
    IcmpHeadersSig { ethernet, ip, icmp }
}
