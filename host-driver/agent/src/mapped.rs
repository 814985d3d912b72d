//! Registers that are mapped into this process.

#![allow(unsafe_code)]

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use dpu_abi::registers::MAP_BYTES;
use dpu_driver::{BusError, RegisterBus};
use memmap2::{MmapOptions, MmapRaw};

/// The start of a file or a device. A node has no byte enables, so every access is one aligned,
/// volatile word.
pub struct MappedRegisters {
    mapping: MmapRaw,
    /// Kept for its lock, if it has one.
    _file: File,
}

impl MappedRegisters {
    /// Maps the first `bytes` of `file`, which has at least so many.
    pub fn map(file: File, bytes: u32) -> io::Result<Self> {
        Ok(Self { mapping: MmapOptions::new().len(bytes as usize).map_raw(&file)?, _file: file })
    }

    /// Maps the registers of a node, and keeps other agents off them.
    pub fn claim(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        // A device tells no length, and refuses the mapping if it is too short.
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.len() < MAP_BYTES.into() {
            let bytes = metadata.len();
            let message = format!("it has {bytes} bytes, and a node's registers take {MAP_BYTES}");
            return Err(io::Error::other(message));
        }
        file.try_lock().map_err(|cause| match cause {
            TryLockError::WouldBlock => in_use(),
            TryLockError::Error(cause) => cause,
        })?;
        Self::map(file, MAP_BYTES).map_err(|cause| {
            io::Error::other(format!("its first {MAP_BYTES} bytes cannot be mapped: {cause}"))
        })
    }

    /// A pointer that is aligned, since the mapping starts a page, and inside the mapping.
    fn word(&self, offset: u32) -> Result<*mut u32, BusError> {
        if !offset.is_multiple_of(4) || offset as usize / 4 >= self.mapping.len() / 4 {
            return Err(BusError::Refused(offset));
        }
        Ok(self.mapping.as_mut_ptr().wrapping_add(offset as usize).cast())
    }
}

pub(crate) fn in_use() -> io::Error {
    io::Error::new(io::ErrorKind::ResourceBusy, "another agent is using it")
}

impl RegisterBus for MappedRegisters {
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
