//! Brings a port's CMAC up, and says why its link is down.

use std::fmt;
use std::time::Duration;

use dpu_abi::shell::{self, RxStatus, cmac};
use hdl_gen::regmap::from_words;
use serde::Serialize;

use super::{Card, CardError, Result};

/// A switch may take seconds to bring its side up.
const LINK_PATIENCE: Duration = Duration::from_secs(5);

/// Forward error correction. Both ends of a cable must agree, and nothing negotiates it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fec {
    /// Reed-Solomon, by clause 91 of IEEE 802.3.
    Rs,
    Off,
}

impl fmt::Display for Fec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Rs { "rs" } else { "off" })
    }
}

/// Scripts know the variants by their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkState {
    Up,
    /// Nobody has brought the CMAC up.
    Disabled,
    /// It receives itself, and nothing else.
    Loopback,
    /// It finds no Ethernet in what it receives.
    NoSignal,
    BitErrors,
    /// The peer does not receive us.
    RemoteFault,
    /// The peer sends a fault in place of data.
    PeerFault,
}

/// A port's link. It prints as the reason for its state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub state: LinkState,
    pub fec: Fec,
    /// The CMAC's receive status, for those who have its manual.
    pub status: u32,
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (fec, other) = if self.fec == Fec::Rs { ("on", Fec::Off) } else { ("off", Fec::Rs) };
        match self.state {
            LinkState::Up => return write!(f, "100 Gb/s, RS-FEC {fec}"),
            LinkState::Disabled => return write!(f, "the port is not enabled; run `dpu card up`"),
            LinkState::Loopback => return write!(f, "the port is in loopback; run `dpu card up`"),
            LinkState::NoSignal => write!(
                f,
                "the receiver finds no 100G signal. Check the cable, and that the peer is fixed at \
                 100G without auto-negotiation. RS-FEC is {fec} here; if the peer differs, run \
                 `dpu card up --fec {other}`"
            ),
            LinkState::BitErrors => {
                write!(f, "too many bit errors, with RS-FEC {fec}. Check the cable and its modules")
            }
            LinkState::RemoteFault => {
                write!(f, "the peer does not receive us. Check the cable's transmit fibres")
            }
            LinkState::PeerFault => {
                write!(f, "the peer signals a fault of its own. Check its port")
            }
        }?;
        write!(f, " (receive status {:#x})", self.status)
    }
}

impl Card<'_> {
    /// The link as it is now.
    pub fn link(&mut self) -> Result<Link> {
        let is_enabled =
            self.read_port(cmac::RX_CONTROL)? & self.read_port(cmac::TX_CONTROL)? & cmac::ENABLE;
        let is_looped = self.read_port(cmac::LOOPBACK)? & 1 != 0;
        let fec = if self.read_port(cmac::RS_FEC_ENABLE)? == 0 { Fec::Off } else { Fec::Rs };
        let (status, received) = self.reception()?;
        let state = match received {
            _ if is_enabled == 0 => LinkState::Disabled,
            _ if is_looped => LinkState::Loopback,
            state => state,
        };
        Ok(Link { state, fec, status })
    }

    /// The same for an agent; `None` while a tool has the card, and may reset the CMAC.
    pub fn link_between_tools(&mut self) -> Result<Option<Link>> {
        match self.in_turn(Duration::ZERO, Self::link) {
            Err(CardError::InUse(_)) => Ok(None),
            link => link.map(Some),
        }
    }

    /// Resets the CMAC and enables it, as the `onic` driver does. That drops a link that is up.
    pub fn bring_up(&mut self, fec: Fec) -> Result<()> {
        self.restart_cmac(fec, false)?;
        self.enable_cmac()
    }

    /// Brings the CMAC up unless somebody, such as the `onic` driver, has done so.
    pub(super) fn ensure_enabled(&mut self, fec: Fec) -> Result<()> {
        match self.link()?.state {
            LinkState::Disabled | LinkState::Loopback => self.bring_up(fec),
            _ => Ok(()),
        }
    }

    /// Waits some seconds for the link to come up.
    pub fn wait_for_link(&mut self) -> Result<Link> {
        self.wait_for_reception()?;
        let link = self.link()?;
        if link.state == LinkState::Up { Ok(link) } else { Err(CardError::LinkDown(link)) }
    }

    /// Lets `act` use the port in loopback, and then leaves it as it was.
    pub(super) fn in_loopback<T>(&mut self, act: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = self.link()?;
        let outcome = self.start_loopback(before.fec).and_then(|()| act(self));
        let restored = match before.state {
            LinkState::Disabled => self.restart_cmac(before.fec, false),
            _ => self.bring_up(before.fec),
        };
        outcome.and_then(|value| restored.map(|()| value))
    }

    fn start_loopback(&mut self, fec: Fec) -> Result<()> {
        self.restart_cmac(fec, true)?;
        self.enable_cmac()?;
        if self.wait_for_reception()? { Ok(()) } else { Err(CardError::NoLoopback) }
    }

    /// Writes every setting, since the reset is not known to clear any.
    fn restart_cmac(&mut self, fec: Fec, is_looped: bool) -> Result<()> {
        self.reset(
            "the CMAC",
            shell::SHELL_RESET,
            shell::SHELL_RESET_DONE,
            self.port.cmac_reset(),
        )?;
        let (enable, mode) = match fec {
            Fec::Rs => (cmac::RS_FEC_BOTH_WAYS, cmac::RS_FEC_CORRECT),
            Fec::Off => (0, 0),
        };
        self.write_port(cmac::TX_CONTROL, 0)?;
        self.write_port(cmac::RX_CONTROL, 0)?;
        self.write_port(cmac::LOOPBACK, is_looped.into())?;
        self.write_port(cmac::RS_FEC_ENABLE, enable)?;
        self.write_port(cmac::RS_FEC_MODE, mode)
    }

    /// Flow control stays off: the shell gives a plugin no way to ask for a pause, or to obey one.
    fn enable_cmac(&mut self) -> Result<()> {
        self.write_port(cmac::RX_CONTROL, cmac::ENABLE)?;
        self.write_port(cmac::TX_CONTROL, cmac::SEND_REMOTE_FAULT)?;
        self.write_port(cmac::TX_CONTROL, cmac::ENABLE)
    }

    fn wait_for_reception(&mut self) -> Result<bool> {
        self.poll(LINK_PATIENCE, |card| Ok(card.reception()?.1 == LinkState::Up))
    }

    /// The receiver's status, and what it means.
    fn reception(&mut self) -> Result<(u32, LinkState)> {
        // The first read shows the worst since the one before, and the second the present.
        self.read_port(cmac::RX_STATUS)?;
        let word = self.read_port(cmac::RX_STATUS)?;
        let state = match from_words::<RxStatus>(&[word]).unwrap_or_default() {
            RxStatus { has_many_bit_errors: true, .. } => LinkState::BitErrors,
            RxStatus { is_aligned: false, .. } => LinkState::NoSignal,
            RxStatus { remote_fault: true, .. } => LinkState::RemoteFault,
            RxStatus { received_fault: true, .. } => LinkState::PeerFault,
            RxStatus { is_up: true, local_fault: false, .. } => LinkState::Up,
            _ => LinkState::NoSignal,
        };
        Ok((word, state))
    }
}
