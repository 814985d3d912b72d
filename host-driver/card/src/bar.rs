//! A card's BAR2, mapped into this process.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::time::Duration;

use dpu_abi::shell::BAR_BYTES;
use dpu_driver::{BusError, RegisterBus};
use memmap2::{MmapOptions, MmapRaw};

use super::lock::Lock;
use super::{CardBus, CardError};

/// The shell has no byte enables, so every access is one aligned, volatile word.
pub struct Bar {
    mapping: MmapRaw,
    /// The whole card's, for its shell and its debug commands.
    turn: Lock,
    /// One node's, for the agent's commands.
    _ownership: Option<Lock>,
}

impl Bar {
    /// Maps the start of `file`, which has at least `BAR_BYTES`.
    pub(super) fn map(file: &File, turn: Lock, ownership: Option<Lock>) -> io::Result<Self> {
        Ok(Self {
            mapping: MmapOptions::new().len(BAR_BYTES as usize).map_raw(file)?,
            turn,
            _ownership: ownership,
        })
    }

    /// A pointer that is aligned, since the mapping starts a page, and inside the mapping.
    fn word(&self, offset: u32) -> Result<*mut u32, BusError> {
        if !offset.is_multiple_of(4) || offset >= BAR_BYTES {
            return Err(BusError::Refused(offset));
        }
        Ok(self.mapping.as_mut_ptr().wrapping_add(offset as usize).cast())
    }
}

impl RegisterBus for Bar {
    fn read(&mut self, offset: u32) -> Result<u32, BusError> {
        let word = self.word(offset)?;
        // SAFETY: `word` is aligned and mapped while `self` lives, and no reference points there.
        Ok(u32::from_le(unsafe { word.read_volatile() }))
    }

    fn write(&mut self, offset: u32, value: u32) -> Result<(), BusError> {
        let word = self.word(offset)?;
        // SAFETY: as in `read`, and the mapping is writable.
        unsafe { word.write_volatile(value.to_le()) };
        Ok(())
    }
}

impl CardBus for Bar {
    fn wait(&mut self, span: Duration) -> Result<(), BusError> {
        // Writes are posted. A read does not pass them, so the wait starts once they have arrived.
        self.read(dpu_abi::shell::BUILD_TIME)?;
        std::thread::sleep(span);
        Ok(())
    }

    fn take_turn(&mut self, patience: Duration) -> Result<(), CardError> {
        self.turn.take(patience)
    }

    fn end_turn(&mut self) -> Result<(), CardError> {
        self.turn.release()
    }
}
