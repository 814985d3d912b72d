//! Passes checked frames from the node through the CMAC's loopback, and back to the node.

use std::time::Duration;

use dpu_abi::debug::{SEND_TEST_FRAMES, TEST_FRAMES_DAMAGED, TEST_FRAMES_INTACT, TestFrames};
use dpu_abi::opennic::LANES;
use dpu_abi::sizes::Mtu;
use dpu_abi::wire::{MAX_FRAME_BYTES, MIN_FRAME_BYTES};
use dpu_driver::{BusError, Registers};

use super::{Card, CardError, Result};

/// The least, those around the ends of a beat, and the longest of plain Ethernet.
const LENGTHS: [usize; 7] = [MIN_FRAME_BYTES, 63, 64, 65, 128, 1000, 1514];
/// Several times what the longest frame takes on the wire.
const FRAME_TIME: Duration = Duration::from_micros(1);
const LOOP_TIME: Duration = Duration::from_micros(20);

/// The frames of one length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Round {
    /// In bytes, without the FCS.
    pub length: u16,
    pub sent: u64,
    pub intact: u64,
    pub damaged: u64,
}

impl Round {
    pub fn lost(&self) -> u64 {
        self.sent.saturating_sub(self.intact + self.damaged)
    }

    pub fn has_passed(&self) -> bool {
        (self.intact, self.damaged) == (self.sent, 0)
    }
}

/// What [`Card::self_test`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SelfTest {
    /// From the shortest frames up.
    pub rounds: Vec<Round>,
    /// Whether the shell stopped taking frames.
    pub is_stalled: bool,
}

impl SelfTest {
    /// What is wrong, if anything is.
    pub fn fault(&self) -> Option<String> {
        let shortest = self.rounds.iter().find(|round| !round.has_passed())?.length;
        let total = |part: fn(&Round) -> u64| self.rounds.iter().map(part).sum::<u64>();
        let (damaged, lost) = (total(|round| round.damaged), total(Round::lost));
        let mut longer = self.rounds.iter().filter(|round| round.length >= shortest);
        let is_about_size = total(|it| it.intact) > 0 && longer.all(|round| round.intact == 0);
        Some(if self.is_stalled {
            format!(
                "the shell stopped taking frames at {shortest} bytes, as it does if its \
                 max_pkt_len is too small; `dpu card reset --all` frees it"
            )
        } else if damaged > 0 {
            format!("{damaged} of the frames came back changed behind a right FCS: check timing")
        } else if is_about_size {
            format!("no frame of {shortest} bytes or more came back: check the shell's max_pkt_len")
        } else if lost > 0 {
            format!(
                "{lost} of the frames did not come back: `dpu card counters` shows where they ended"
            )
        } else {
            "more frames came back than were sent".to_owned()
        })
    }
}

impl Card<'_> {
    /// Sends `count` frames of each of several lengths, up to the longest that the node will send.
    /// The port is off the network meanwhile. It needs no driver, no cable and no agent.
    pub fn self_test(&mut self, count: u16) -> Result<SelfTest> {
        if self.holds_frames()? {
            return Err(CardError::AwaitsProgram);
        }
        let longest = MAX_FRAME_BYTES - Mtu::B4096.bytes() + self.mtu()?.bytes();
        let lengths = LENGTHS.into_iter().filter(|&length| length < longest).chain([longest]);
        self.in_loopback(|card| {
            let mut test = SelfTest { rounds: Vec::new(), is_stalled: false };
            for length in lengths {
                let round = card.round(TestFrames { count, length: length as u16 })?;
                test.rounds.push(round);
                test.is_stalled = round.lost() > 0 && card.get(LANES)?.to_wire_stalled;
                if test.is_stalled {
                    break;
                }
            }
            Ok(test)
        })
    }

    fn round(&mut self, frames: TestFrames) -> Result<Round> {
        let (intact, damaged) = (self.count(TEST_FRAMES_INTACT)?, self.count(TEST_FRAMES_DAMAGED)?);
        let mut round =
            Round { length: frames.length, sent: frames.count.into(), intact: 0, damaged: 0 };
        match self.command(SEND_TEST_FRAMES, frames) {
            // The frames of an earlier test are still stuck.
            Err(BusError::CommandStuck(_)) => return Ok(round),
            started => started?,
        }
        self.poll(LOOP_TIME + FRAME_TIME * frames.count.into(), |card| {
            round.intact = card.count(TEST_FRAMES_INTACT)?.wrapping_sub(intact);
            round.damaged = card.count(TEST_FRAMES_DAMAGED)?.wrapping_sub(damaged);
            Ok(round.lost() == 0)
        })?;
        Ok(round)
    }
}
