//! What the debug registers learn from the tracker.

use dpu_abi::debug::{QpProgressSig, SilenceSig};
use hdl_gen::prelude::*;

use super::queue_pair::{EntrySig, Update};
use crate::probes::RequesterProbes;

/// Reports each step of the QP at `index`, whose oldest entry is `head`. Latency 1.
#[named]
pub fn probe(
    index: Flow<UInt>,
    qp: Update,
    head: EntrySig,
    times_out: Bool,
    now: UInt,
) -> RequesterProbes {
    let Update { old, new } = qp;
    let progress = QpProgressSig {
        peer_ip: new.peer_ip,
        number: new.number,
        state: new.state,
        mtu: new.policy.mtu,
        holds_work: new.work.any,
        oldest_psn: new.oldest_psn,
        unsent_psn: new.unsent_psn,
        next_psn: new.next_psn,
        timeouts: new.recovery.retries,
        rnr_naks: new.recovery.rnr_retries,
        awaits_receiver: new.recovery.is_waiting,
    };
    let silence = SilenceSig {
        time: now,
        read_bytes: old.reads.any.select(old.reads.current.bytes, 0),
        sent_bytes: head.payload_bytes.widen(16),
    };
    let falls_silent = times_out & old.recovery.retries.eq(0);
    RequesterProbes {
        progress: index.map(|index| (index, progress)).stage(),
        silences: index.map(|index| (index, silence)).filter(falls_silent).stage(),
    }
}
