//! The match-action pipeline, 512 bits wide. This crate is internal, and [`dpu_abi::rmt`] says what
//! it does to a frame.
//!
//! ```text
//! from_wire ─► pipeline (ingress) ─► inward         control: registers, counters and the
//!   to_wire ◄─ pipeline (egress) ◄── outward        writes that load both pipelines
//! ```

// A `let` before a return names the value.
#![allow(clippy::let_and_return)]

mod choose;
mod control;
mod deparser;
mod parser;
mod pipeline;
mod stage;
mod vector;
mod words;

use dpu_abi::rmt::{Destination, Direction, Origin, OriginSig, RmtSizes};
use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;
use hdl_gen::regmap::CsrBusSig;

use crate::control::rmt_control;
use crate::pipeline::{Report, rmt_pipeline};

/// What leaves the two pipelines. Frames that they drop are counted here, and go no further.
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
/// A direction that is not enabled has a latency of 1. Otherwise it is 16 inward or 15 outward, and 3 for each stage; and
/// for a frame with over 4 headers, 2 for each further header that the parser could visit.
#[module]
pub fn rmt(
    sizes: &RmtSizes,
    from_wire: Packets<()>,
    outward: Packets<OriginSig>,
    csr: CsrBusSig,
) -> RmtOut {
    let reports = [(); 2].map(|()| back_edge::<Report>());
    let ([ingress_writes, egress_writes], csr_data) = rmt_control(sizes, csr, reports);
    let from_wire = from_wire.map_head(|()| Origin::zeros());
    let (inward, ingress) = rmt_pipeline(sizes, &Direction::Ingress, from_wire, ingress_writes);
    let (to_wire, egress) = rmt_pipeline(sizes, &Direction::Egress, outward.skid(), egress_writes);
    reports.set([ingress, egress]);
    RmtOut { inward, to_wire: to_wire.map_head(|_| ()), csr_data }
}
