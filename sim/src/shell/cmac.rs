//! The 100G MAC: its settings, its link and its statistics.

use dpu_abi::shell::{RxStatus, cmac as map};
use dpu_card::Fec;
use hdl_gen::regmap::to_words;

use super::adapter::word_of;
use crate::time::Picos;

/// Both take far longer on a card. These are long enough that a driver has to wait.
const RESET_TIME: Picos = Picos::from_nanos(8_000);
const ALIGNMENT_TIME: Picos = Picos::from_nanos(10_000);

/// What the transceivers are connected to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Line {
    Sound,
    Unplugged,
    /// Too many bit errors for a link.
    Noisy,
    /// The peer is heard, but does not hear.
    OneWay,
    /// The transceivers do not work, in loopback either.
    Dead,
}

/// All that a reset clears.
#[derive(Default)]
struct Settings {
    tx_control: u32,
    rx_control: u32,
    loopback: u32,
    fec_enable: u32,
    fec_mode: u32,
}

#[derive(Clone, Copy, Default)]
struct Statistics {
    sent: u64,
    received: u64,
    bad_fcs: u64,
}

pub(super) struct Cmac {
    settings: Settings,
    line: Line,
    peer_fec: Fec,
    in_reset_until: Picos,
    aligned_from: Picos,
    /// The fault that the next read shows, even if it is over.
    latched_fault: Option<RxStatus>,
    counting: Statistics,
    latched: Statistics,
}

impl Cmac {
    pub fn new(peer_fec: Fec) -> Self {
        Self {
            settings: Settings::default(),
            line: Line::Sound,
            peer_fec,
            in_reset_until: Picos::ZERO,
            aligned_from: Picos::ZERO,
            latched_fault: None,
            counting: Statistics::default(),
            latched: Statistics::default(),
        }
    }

    pub fn reset(&mut self, now: Picos) {
        *self =
            Self { line: self.line, in_reset_until: now + RESET_TIME, ..Self::new(self.peer_fec) };
    }

    pub fn is_in_reset(&self, now: Picos) -> bool {
        now < self.in_reset_until
    }

    pub fn set_line(&mut self, line: Line, now: Picos) {
        self.line = line;
        self.lose_alignment(now);
    }

    #[inline]
    pub fn is_looped(&self) -> bool {
        self.settings.loopback == 1
    }

    pub fn receives(&self, now: Picos) -> bool {
        self.status(now).is_up
    }

    pub fn sends(&self, now: Picos) -> bool {
        self.settings.tx_control == map::ENABLE && self.fault(now).is_none()
    }

    pub fn count_sent(&mut self) {
        self.counting.sent += 1;
    }

    pub fn count_received(&mut self, has_bad_fcs: bool) {
        self.counting.received += 1;
        self.counting.bad_fcs += u64::from(has_bad_fcs);
    }

    pub fn read(&mut self, offset: u32, now: Picos) -> u32 {
        match (offset, offset & !4) {
            (map::VERSION, _) => map::KNOWN_VERSION,
            (map::RX_STATUS, _) => {
                let fault = self.fault(now);
                let earlier = std::mem::replace(&mut self.latched_fault, fault);
                to_words(&earlier.unwrap_or(self.status(now)))[0]
            }
            (_, map::FRAMES_SENT) => word_of(self.latched.sent, offset),
            (_, map::FRAMES_RECEIVED) => word_of(self.latched.received, offset),
            (_, map::BAD_FCS) => word_of(self.latched.bad_fcs, offset),
            _ => self.setting(offset).map_or(0, |setting| *setting),
        }
    }

    pub fn write(&mut self, offset: u32, value: u32, now: Picos) {
        if self.is_in_reset(now) {
            return;
        }
        if offset == map::LATCH_COUNTS && value == 1 {
            self.latched = std::mem::take(&mut self.counting);
        }
        let old = self.setting(offset).map(|setting| std::mem::replace(setting, value));
        if old.is_some_and(|old| old != value) {
            self.lose_alignment(now);
        }
    }

    fn setting(&mut self, offset: u32) -> Option<&mut u32> {
        match offset {
            map::TX_CONTROL => Some(&mut self.settings.tx_control),
            map::RX_CONTROL => Some(&mut self.settings.rx_control),
            map::LOOPBACK => Some(&mut self.settings.loopback),
            map::RS_FEC_ENABLE => Some(&mut self.settings.fec_enable),
            map::RS_FEC_MODE => Some(&mut self.settings.fec_mode),
            _ => None,
        }
    }

    fn lose_alignment(&mut self, now: Picos) {
        self.aligned_from = now + ALIGNMENT_TIME;
        self.latched_fault = self.fault(now);
    }

    fn fault(&self, now: Picos) -> Option<RxStatus> {
        Some(self.status(now)).filter(|status| !status.is_up || status.remote_fault)
    }

    fn status(&self, now: Picos) -> RxStatus {
        let down = RxStatus { local_fault: true, internal_fault: true, ..RxStatus::default() };
        let up = RxStatus { is_up: true, is_aligned: true, ..RxStatus::default() };
        let agrees = match (self.settings.fec_enable, self.settings.fec_mode) {
            (map::RS_FEC_BOTH_WAYS, map::RS_FEC_CORRECT) => self.peer_fec == Fec::Rs,
            (enable, _) => enable == 0 && self.peer_fec == Fec::Off,
        };
        match self.line {
            _ if self.settings.rx_control != map::ENABLE || now < self.aligned_from => down,
            Line::Dead => down,
            _ if self.is_looped() => up,
            _ if !agrees => down,
            Line::Unplugged => down,
            Line::Noisy => RxStatus { is_aligned: true, has_many_bit_errors: true, ..down },
            Line::OneWay => RxStatus { remote_fault: true, ..up },
            Line::Sound => up,
        }
    }
}
