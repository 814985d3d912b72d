//! The match-action pipeline, 512 bits wide. This crate is internal, and [`dpu_abi::rmt`] says what
//! it does to a frame.
//!
//! ```text
//! from_wire ─► route (ingress) ─► inward
//!               headers ▼ ▲ plans
//!                    processor ◄─ writes ─ control: registers and counters
//!               headers ▲ ▼ plans
//!   to_wire ◄─ route (egress) ◄── outward
//! ```

// A `let` before a return names the value.
#![allow(clippy::let_and_return)]

mod choose;
mod control;
mod deparser;
mod flow;
mod parser;
mod processor;
mod route;
mod stage;
mod ternary;
mod vector;
mod words;

use dpu_abi::rmt::{Destination, Direction, Origin, OriginSig, RmtSizes};
use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;
use hdl_gen::regmap::CsrBusSig;

use crate::control::rmt_control;
use crate::processor::{Status, longest_latency, rmt_processor};
use crate::route::{Admitted, Report};

/// What leaves the pipeline. Frames that it drops are counted here, and go no further.
#[derive(Interface)]
pub struct RmtOut {
    /// Its consumer must take a beat in every cycle.
    pub inward: Packets<Enum<Destination>>,
    pub to_wire: Packets<()>,
    /// Valid two cycles after a read.
    pub csr_data: UInt,
}

/// Both directions. It takes a beat from `from_wire` in every cycle, and drops whole frames if pushed
/// headers leave no room for them.
///
/// The two directions together take a frame in every cycle, and egress gets the cycles that ingress
/// leaves.
///
/// A direction that is not enabled has a latency of 1. Otherwise it is 15, and 3 for each stage; and for
/// a frame with over 4 headers, 2 for each further header that the parser could visit.
#[module]
pub fn rmt(
    sizes: &RmtSizes,
    from_wire: Packets<()>,
    outward: Packets<OriginSig>,
    csr: CsrBusSig,
) -> RmtOut {
    let (status, reports) = (back_edge::<Status>(), [(); 2].map(|()| back_edge::<Report>()));
    let (writes, csr_data) = rmt_control(sizes, csr, status, reports);
    let (from_wire, sees_egress) = (from_wire.map_head(|()| Origin::zeros()), back_edge::<bool>());
    let ingress =
        Admitted::of(Direction::Ingress, from_wire, writes.is_enabled[0], true.constant());
    let egress = Admitted::of(Direction::Egress, outward.skid(), writes.is_enabled[1], sees_egress);

    let processed = rmt_processor(sizes, [ingress.arrivals, egress.arrivals], writes);
    sees_egress.set(processed.sees_egress);
    status.set(processed.status);

    let ([plans_in, plans_out], planning) = (processed.plans, longest_latency(sizes));
    let (inward, lost_in) = ingress.finish(Direction::Ingress, plans_in, planning, writes.holds);
    let (to_wire, lost_out) = egress.finish(Direction::Egress, plans_out, planning, writes.holds);
    reports.set([lost_in, lost_out]);
    RmtOut { inward, to_wire: to_wire.map_head(|_| ()), csr_data }
}
