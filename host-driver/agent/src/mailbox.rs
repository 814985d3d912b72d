//! Frames through the registers, which need no network driver.

use dpu_abi::mailbox::{MAIL_BEATS, MAIL_DATA, MAIL_STATUS, MailBeat, NEXT_MAIL, SEND_MAIL};
use dpu_driver::{BusError, RegisterBus, Registers};
use hdl_gen::U;
use hdl_gen::packet::BEAT_BYTES;
use hdl_gen::regmap::PENDING;

use super::{Agent, Result};

impl<B: RegisterBus + ?Sized> Agent<B> {
    /// Takes the oldest frame, which ends with its payload. If there is none, it costs one register.
    pub(crate) fn take_mail(&mut self) -> Result<Option<Vec<u8>>> {
        let mut frame = Vec::new();
        for _ in 0..MAIL_BEATS {
            let status = self.bus.get(MAIL_STATUS)?;
            if !status.is_waiting {
                return Ok(None);
            }
            frame.extend(self.bus.get(MAIL_DATA)?.iter().take(status.bytes.get() as usize));
            self.bus.command(NEXT_MAIL, ())?;
            if status.last {
                return Ok(Some(frame));
            }
        }
        Err(BusError::BadValue(MAIL_STATUS.offset).into())
    }

    /// Sends a frame that has room for its ICRC. It is dropped if the one before has yet to leave, so
    /// that a port which is stalled does not stall the agent too.
    pub(crate) fn send_mail(&mut self, frame: &[u8]) -> Result<()> {
        if self.bus.read(SEND_MAIL.offset)? & PENDING != 0 {
            return Ok(());
        }
        let beats = frame.len().div_ceil(BEAT_BYTES);
        for (index, part) in frame.chunks(BEAT_BYTES).enumerate() {
            let (mut data, last) = ([0; BEAT_BYTES], index + 1 == beats);
            data[..part.len()].copy_from_slice(part);
            let (bytes, index) = (U::new(part.len() as u128), U::new(index as u128));
            self.bus.command(SEND_MAIL, MailBeat { data, bytes, last, index })?;
        }
        Ok(())
    }
}
