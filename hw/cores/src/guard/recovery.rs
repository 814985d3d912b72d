//! What follows a fault.

use dpu_abi::hverb::{Claim, ClaimSig, Verdict, Write, WriteSig};
use dpu_abi::raap::Status;
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use super::holdings::{Door, Holdings, lowest};
use crate::parts::insist;

/// Longer than it takes for all that the core has posted to be counted.
const QUIET_CYCLES: usize = 16;

#[derive(Bundle, Clone, Copy)]
pub enum Phase {
    Up,
    /// Waits for the answers to all that the core had asked.
    Drain,
    /// Decides which handles to end.
    Condemn,
    /// These four end one of them.
    Pick,
    Look,
    Claim,
    Write,
}

pub struct Recovery {
    pub phase: Enum<Phase>,
    /// Whether the core is in reset.
    pub is_down: Bool,
}

impl Recovery {
    #[named]
    pub fn new() -> Self {
        let (phase, is_down) = (reg(Phase::Up), reg(false));
        Self { phase, is_down }
    }

    /// Gives the verbs that end the core's handles, with the status of the last of `causes` that
    /// held; and a pulse for each fault.
    #[named]
    pub fn run(
        &self,
        holdings: &Holdings,
        door: Door,
        causes: [(Bool, Status); 2],
        is_quiet: Bool,
        verdicts: Flow<Enum<Verdict>>,
    ) -> (Stream<ClaimSig>, Packets<WriteSig>, Bool) {
        let Self { phase, is_down } = *self;
        let trips = !is_down & any(causes.map(|(holds, _)| holds));
        let (status, quiet) = (reg(Status::Ok), counter(QUIET_CYCLES));
        quiet.set((phase.eq(Phase::Drain) & is_quiet).select(quiet + 1, 0));
        let (condemned, entry) = (reg_like(door.spared), reg_like(door.spared));
        let handle = holdings.handle_of(entry).sample(phase.eq(Phase::Look));
        let finish = true.constant();
        let wanted =
            Stream::new(phase.eq(Phase::Claim), ClaimSig { handle, finish, ..Claim::zeros() });
        let ending =
            BeatSig::only(WriteSig { handle, status, finish, ..Write::zeros() }, uint(0, 0));
        let endings = Stream::new(phase.eq(Phase::Write), ending);
        holdings.release(Flow::new(phase.eq(Phase::Look), entry));

        switch(phase, |state| match state {
            Phase::Up => {
                causes.iter().for_each(|&(holds, cause)| status.set_when(holds, cause));
                when(trips, || (phase, is_down).set((Phase::Drain.constant(), trips)));
            }
            Phase::Drain => phase.set_when(quiet.all(), Phase::Condemn),
            Phase::Condemn => {
                condemned.set(holdings.live() & !door.spared);
                phase.set(Phase::Pick);
            }
            Phase::Pick => {
                entry.set(lowest(condemned));
                is_down.set(condemned.any());
                phase.set(condemned.any().select(Phase::Look, Phase::Up));
            }
            Phase::Look => {
                condemned.set(condemned & !entry);
                phase.set(Phase::Claim);
            }
            Phase::Claim => phase.set_when(wanted.ready, Phase::Write),
            Phase::Write => phase.set_when(endings.ready, Phase::Pick),
        });
        (insist(wanted, verdicts), endings, trips)
    }
}
