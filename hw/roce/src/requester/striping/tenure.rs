//! Decides which connection is striped.
//!
//! Each QP has a share of the port and of a congested link, so stripes would be unfair to other
//! traffic. They serve only a connection that loses packets while it moves all of the node's bulk
//! data. Several busy connections fill each other's gaps anyway.

use dpu_abi::registers::StripesCommandSig;
use dpu_abi::sizes::PAGE_BYTES;
use hdl_gen::prelude::*;

use super::{ArrivalSig, Sort, Tenure, TenureSig};
use crate::requester::timers::has_reached;

/// How long a bulk packet counts as recent, in ticks.
const BUSY_TICKS: usize = 128;
/// How long a gap does, and a sign of congestion.
const MEMORY_TICKS: usize = 1024;
/// A READ of more than this is part of a long request.
const SHORT_READ_BYTES: usize = 4096;
/// Striping adds a round trip to each request, which pays only if it has more gaps than this.
const GAPS_A_REQUEST: usize = 3;

/// What tells of the traffic and the network.
#[derive(Clone, Copy, Signal)]
pub struct Signs {
    pub arrivals: Flow<ArrivalSig>,
    /// The index of each QP that finds a gap.
    pub gaps: Flow<UInt>,
    /// A CNP or a marked packet has come, for any QP.
    pub is_congested: Bool,
}

/// Gives the tenure, and for each of `commands` whether its connection holds it. It ends when it no
/// longer spreads, and `is_idle`: nothing of it is under way.
#[module]
pub fn tenure(
    queue_pairs: usize,
    signs: Signs,
    commands: Flow<StripesCommandSig>,
    is_idle: Bool,
    is_broken: Bool,
    now: UInt,
) -> (TenureSig, Flow<Bool>) {
    let (tenure, command) = (reg(Tenure::zeros()), commands.payload);
    let stripes = Table::new((false.constant(), u16::zeros()), queue_pairs);
    stripes.write(commands.valid, command.connection, (command.enable, command.first));

    let work = signs.arrivals.stage();
    let bulk = work.filter(work.payload.length.gt(PAGE_BYTES)).stage();
    let ArrivalSig { qp, length, sort } = bulk.payload;
    let poster = reg(0_u16);
    poster.set_when(bulk.valid, qp);
    let has_company = bulk.valid & qp.ne(poster) & lasts(bulk.valid, BUSY_TICKS, now);
    let is_long = sort.eq(Sort::Write) | (sort.eq(Sort::Read) & length.gt(SHORT_READ_BYTES));
    let is_streaming = lasts(bulk.valid & is_long, BUSY_TICKS, now);
    let is_disturbed = lasts(has_company.delayed(), BUSY_TICKS, now)
        | lasts(signs.is_congested.delayed(), MEMORY_TICKS, now);

    let gaps = signs.gaps.map(|qp| qp.widen(16));
    let finds_gap = gaps.valid & (gaps.payload.eq(poster) | tenure.is_stripe(gaps.payload));
    let ends_request =
        work.valid & work.payload.qp.eq(poster) & work.payload.sort.eq(Sort::Ordered);
    let (would_pay, is_too_dear) = balance(finds_gap.delayed(), ends_request.delayed());
    let may_apply = is_streaming & would_pay & !is_disturbed;
    let applicants = gaps.filter(gaps.payload.eq(poster) & may_apply).stage();
    let (mut pipe, applicant) = Pipeline::from_flow(applicants);
    let granted = pipe.read(stripes, applicant);
    meet!(pipe, granted, applicant);
    let (has_stripes, first_stripe) = granted;
    let begins = pipe.fire() & has_stripes & !tenure.is_held & !commands.valid;

    let is_lossy = lasts(begins | finds_gap.delayed(), MEMORY_TICKS, now);
    let names_owner = tenure.is_owner(command.connection);
    let is_withdrawn = commands.valid & names_owner;
    tenure
        .spreads
        .set_when(!is_lossy | is_too_dear | is_disturbed | is_withdrawn | is_broken, false);
    tenure.is_held.set_when(!tenure.spreads & is_idle & !signs.arrivals.valid, false);
    when(begins, || {
        let yes = true.constant();
        tenure.set(TenureSig { is_held: yes, spreads: yes, owner: applicant, first_stripe });
    });
    (tenure, commands.map(|_| names_owner).stage())
}

/// Counts the gaps by which recent requests fall short of [`GAPS_A_REQUEST`]. Gives whether there are
/// none, and whether there are so many that striping must end.
#[named]
fn balance(finds_gap: Bool, ends_request: Bool) -> (Bool, Bool) {
    let debt = reg(uint(4, 0));
    let is_deep = debt.top_bit();
    debt.set_when(finds_gap & debt.any(), debt - 1);
    debt.set_when(ends_request & !is_deep, debt + GAPS_A_REQUEST);
    (!debt.any(), is_deep)
}

/// Holds from the cycle after each `event`, for so many `ticks`.
#[named]
fn lasts(event: Bool, ticks: usize, now: UInt) -> Bool {
    let (holds, end) = (reg(false), (now + ticks).sample(event));
    holds.set(event | (holds & !has_reached(now, end)));
    holds
}
