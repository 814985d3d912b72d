//! A request's buffers, while the node may reach them.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use dpu_abi::raap::RemoteBuffer;

use super::CallError;
use super::request::Part;
use super::staging::{Block, LONGEST_STAGED_OUTPUT, Staging};
use crate::transport::{Access, Region, TransportError};
use crate::{Buffer, Transport, dma_buf};

/// The input or the output of a request.
#[derive(Default)]
pub enum Loan {
    #[default]
    Absent,
    Unregistered(Part),
    Registered {
        region: Region,
        length: u32,
    },
    /// The node is given a copy.
    Staged {
        part: Part,
        block: Block,
    },
}

impl Loan {
    pub fn new(part: Option<Part>) -> Self {
        part.map_or(Self::Absent, Self::Unregistered)
    }

    /// All of a buffer.
    pub fn of(buffer: impl Into<Buffer>) -> Self {
        Self::Unregistered(Part::whole(buffer.into()))
    }

    /// How many bytes it has, until it is registered. Unlike them, that is known of a dma-buf.
    pub fn length(&self) -> Result<usize, CallError> {
        match self {
            Self::Unregistered(Part { buffer, range })
                if range.start > range.end || range.end > buffer.len() =>
            {
                Err(refused(TransportError::BadRange(range.clone(), buffer.len())))
            }
            Self::Unregistered(part) => Ok(part.range.len()),
            _ => Ok(0),
        }
    }

    /// The same, if the node could write them.
    pub fn room(&mut self) -> Result<usize, CallError> {
        if self.in_dma_buf().is_some() { self.length() } else { Ok(self.bytes_mut()?.len()) }
    }

    /// Fails if the two have any bytes in common, as only parts of a dma-buf can.
    pub fn keep_apart(&self, other: &Self) -> Result<(), CallError> {
        match self.in_dma_buf().zip(other.in_dma_buf()) {
            Some(((one, a), (other, b)))
                if one == other && a.start.max(b.start) < a.end.min(b.end) =>
            {
                Err(refused(TransportError::DmaBuf(
                    "this request's input and output must be apart",
                )))
            }
            _ => Ok(()),
        }
    }

    /// Which dma-buf it is in, and where.
    fn in_dma_buf(&self) -> Option<(u64, Range<usize>)> {
        let Self::Unregistered(Part { buffer, range }) = self else { return None };
        let part = buffer.dma_buf()?.slice(range.clone())?;
        Some((part.id(), part.offsets()))
    }

    /// Its bytes, until it is registered.
    pub fn bytes(&self) -> Result<&[u8], CallError> {
        self.length()?;
        match self {
            Self::Unregistered(part) if part.buffer.dma_buf().is_some() => {
                Err(refused(dma_buf::UNREADABLE))
            }
            Self::Unregistered(Part { buffer, range }) => Ok(&buffer[range.clone()]),
            _ => Ok(&[]),
        }
    }

    /// The same, for writing.
    pub fn bytes_mut(&mut self) -> Result<&mut [u8], CallError> {
        self.bytes()?;
        let Self::Unregistered(Part { buffer, range }) = self else { return Ok(&mut []) };
        let read_only = || refused(TransportError::ReadOnly);
        Ok(&mut buffer.bytes_mut().ok_or_else(read_only)?[range.clone()])
    }

    /// Its buffer, if the node was never given it.
    pub fn unlent(self) -> Option<Part> {
        match self {
            Self::Unregistered(part) => Some(part),
            Self::Absent | Self::Registered { .. } | Self::Staged { .. } => None,
        }
    }

    /// Gives the node `access` and no other right. A refusal leaves the loan as it was.
    pub(super) fn register(
        &mut self,
        staging: &mut Staging<impl Transport + ?Sized>,
        access: Access,
    ) -> Result<(), CallError> {
        let length = self.length()?;
        let length = u32::try_from(length).or(Err(CallError::BufferTooLong(length)))?;
        let Self::Unregistered(Part { buffer, range }) = self else { return Ok(()) };
        // An empty access needs no rkey, and devices may refuse an empty region.
        if length == 0 {
            return Ok(());
        }
        if buffer.dma_buf().is_some() && !staging.transport.reaches_dma_bufs() {
            return Err(refused(dma_buf::NO_DEVICE));
        }
        let take = |buffer: &mut Buffer| std::mem::replace(buffer, Vec::new().into());
        let is_staged = match access {
            _ if buffer.dma_buf().is_some() => false,
            Access::RemoteRead => !staging.transport.stays_readable(&buffer[range.clone()]),
            Access::RemoteWrite => {
                range.len() <= LONGEST_STAGED_OUTPUT
                    && buffer.bytes_mut().is_some()
                    && staging.transport.is_costly_to_lend(&buffer[range.clone()])
            }
        };
        if is_staged {
            // An output's bytes go in too, so that those which the node leaves alone stay the same.
            let block = staging.copy(&buffer[range.clone()], access).map_err(refused)?;
            let part = Part { buffer: take(buffer), range: range.clone() };
            *self = Self::Staged { part, block };
            return Ok(());
        }
        let region = staging.register(take(buffer), range.clone(), access).map_err(|refusal| {
            *buffer = refusal.buffer;
            refused(refusal.cause)
        })?;
        *self = Self::Registered { region, length };
        Ok(())
    }

    /// How the node names it.
    pub fn remote(&self) -> RemoteBuffer {
        let (region, length) = match self {
            Self::Registered { region, length } => (region, *length),
            Self::Staged { part, block } => (&block.region, part.range.len() as u32),
            Self::Absent | Self::Unregistered(_) => return RemoteBuffer::default(),
        };
        RemoteBuffer { address: region.address, rkey: region.rkey, length }
    }

    /// Ends the node's access, and gives the buffer back.
    pub(super) fn end(
        self,
        staging: &mut Staging<impl Transport + ?Sized>,
        now: Duration,
    ) -> Result<Option<Buffer>, TransportError> {
        match self {
            Self::Absent => Ok(None),
            Self::Unregistered(part) => Ok(Some(part.buffer)),
            Self::Registered { region, .. } => staging.transport.deregister(region).map(Some),
            Self::Staged { part: Part { mut buffer, range }, block } => {
                let is_output = block.access == Access::RemoteWrite;
                let mut output = is_output.then(|| buffer.bytes_mut()).flatten();
                let save = |copy: &[u8]| {
                    if let Some(bytes) = &mut output {
                        bytes[range.clone()].copy_from_slice(copy);
                    }
                };
                staging.take_back(block, range.len(), save, now).map(|()| Some(buffer))
            }
        }
    }
}

fn refused(cause: TransportError) -> CallError {
    CallError::Registration(Arc::new(cause))
}
