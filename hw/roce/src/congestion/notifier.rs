//! The notification point: checks whose each notice is, and answers marks with CNPs.

use dpu_abi::registers::QpPathSig;
use hdl_gen::prelude::*;

use super::NoticeSig;

const WAITING_CNPS: usize = 32;

#[derive(Bundle, Clone, Copy)]
struct Peer {
    qp_number: U<24>,
    ip: u32,
    is_known: bool,
}

#[derive(Bundle, Clone, Copy)]
struct LatestCnp {
    time: u32,
    exists: bool,
}

#[derive(Interface)]
pub struct Notified {
    /// The QPs that are to send a CNP.
    pub cnps: Stream<UInt>,
    /// The QPs that have received one.
    pub slowed: Flow<UInt>,
    pub was_marked: Bool,
}

/// A mark that finds no room for its CNP is forgotten, and the QP's next mark tries again.
/// Latency 6 to a CNP, one notice a cycle.
#[module]
pub fn notifier(
    queue_pairs: usize,
    opened: Flow<QpPathSig>,
    notices: Stream<NoticeSig>,
    interval: UInt,
    now: UInt,
) -> Notified {
    let peers = Table::new(Peer::zeros(), queue_pairs);
    let path = opened.payload;
    let peer = PeerSig { qp_number: path.number, ip: path.peer_ip, is_known: true.constant() };
    peers.write(opened.valid, path.number, peer);

    let (mut pipe, notice) = Pipeline::from_flow(notices.into_flow().filter(peers.ready()));
    let peer = pipe.read(peers, notice.qp_number);
    step!(pipe, notice);
    let latest_cnps = Table::new(LatestCnp::zeros(), queue_pairs);
    let latest = pipe.read(latest_cnps, notice.qp_number);
    meet!(pipe, peer, notice);
    pipe.filter(peer.is_known & peer.qp_number.eq(notice.qp_number) & peer.ip.eq(notice.source_ip));
    let qp = notice.qp_number.bits(..index_width(queue_pairs));
    meet!(pipe, latest, qp, is_cnp = notice.is_cnp);

    let has_room = back_edge::<bool>();
    let marks = pipe.flow(qp).filter(!is_cnp);
    let elapsed = now - latest.time;
    let is_due = !latest.exists | elapsed.bits(8..).any() | elapsed.bits(..8).gt(interval);
    let answered = marks.filter(is_due & has_room);
    latest_cnps.write(answered.valid, qp, LatestCnpSig { time: now, exists: true.constant() });
    let cnps = answered.stage().queue_granting(has_room, WAITING_CNPS, 2);
    Notified {
        cnps: cnps.skid().map(|qp| qp.widen(16)),
        slowed: pipe.flow(qp.widen(16)).filter(is_cnp),
        was_marked: marks.valid,
    }
}
