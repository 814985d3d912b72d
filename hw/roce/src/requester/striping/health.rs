//! Makes the striped connection's QPs fall silent, and fail, as one.

use dpu_abi::engine::{Liveness, LivenessSig, WindowSig};
use dpu_abi::sizes::STRIPES;
use hdl_gen::prelude::*;

use super::TenureSig;

/// With a nearby peer it has 128 KiB of READs outstanding. A repeat would only wait behind more.
const NEARBY_THROTTLE: u128 = 8;

#[derive(Interface)]
pub struct Health {
    /// The tracker's reports, with those of the connection's QPs made into reports of the connection.
    pub liveness: Flow<(UInt, LivenessSig)>,
    /// Urges for the connection go to the QP whose silence was reported.
    pub urges: Stream<UInt>,
    /// Each of its QPs, once any has failed or been closed.
    pub stops: Stream<UInt>,
    pub is_broken: Bool,
    pub is_stopping: Bool,
    /// It is broken, and its own QP has yet to stop.
    pub holds_back: Bool,
}

/// Reports have latency 3, and urges 1.
#[module]
pub fn health(
    tenure: TenureSig,
    reports: Flow<(UInt, LivenessSig)>,
    urges: Stream<UInt>,
) -> Health {
    let is_own = tenure.is_owner(reports.payload.0);
    let is_ours = is_own | tenure.is_stripe(reports.payload.0);
    let sorted = reports.map(|report| (report, is_own, is_ours)).stage();
    let ((qp, report), is_own, is_ours) = sorted.payload;
    let hears = sorted.valid & is_ours;

    // The latest report of its own QP, and that of the *witness*: one that is silent, if any is.
    let (own, witness) = (reg(Liveness::zeros()), reg(Liveness::zeros()));
    let (witness_qp, awaiting) = (reg(0_u16), reg(uint(STRIPES, 0)));
    let (is_silent, stripe) = (witness.timeouts.any(), qp.resize(index_width(STRIPES)));
    when(tenure.is_held & !tenure.is_held.delayed(), || {
        own.set(LivenessSig { is_ready: true.constant(), ..Liveness::zeros() });
        witness.timeouts.set(0);
        awaiting.set(0);
    });
    when(hears, || {
        own.set_when(is_own, report);
        let bit = uint(STRIPES, 1) << stripe;
        awaiting.set_when(!is_own, report.awaits_answer.select(awaiting | bit, awaiting & !bit));
        (witness, witness_qp)
            .set_when(!is_silent | witness_qp.eq(qp.widen(16)), (report, qp.widen(16)));
    });

    let throttle = own.window.is_distant.select(0, own.window.throttle.zeroed() + NEARBY_THROTTLE);
    // Holes take the time of a longer path, and so need its share of the buffers.
    let wide = WindowSig { is_distant: true.constant(), throttle };
    let merged = LivenessSig {
        is_ready: own.is_ready,
        awaits_answer: own.awaits_answer | awaiting.any(),
        window: tenure.spreads.select(wide, own.window),
        ..witness
    };
    let (owner, later) = (tenure.owner.resize(qp.width()), sorted.stage());
    let liveness = later.map(|(report, _, is_ours)| is_ours.select((owner, merged), report));
    let urges = urges.map(|it| (is_silent & tenure.is_owner(it)).select(witness_qp, it.widen(16)));

    let (has_failed, stopped) = (reg(false), counter(STRIPES + 2));
    has_failed.set(tenure.is_held & (has_failed | (hears & !report.is_ready)));
    let is_broken = tenure.is_held & has_failed;
    let is_stopping = is_broken & stopped.le(STRIPES);
    stopped.set(is_broken.select(stopped.increment_if(is_stopping), 0));
    let next = stopped.eq(STRIPES).select(tenure.owner, tenure.stripe(stopped));
    Health {
        liveness: liveness.stage(),
        urges: urges.stage(),
        stops: Flow::new(is_stopping, next).queue(2 * STRIPES),
        is_broken,
        is_stopping,
        holds_back: is_broken & own.is_ready,
    }
}
