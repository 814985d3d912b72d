//! The [`Transport`] of a real RDMA device, through libibverbs, which is loaded at run time.

#![allow(unsafe_code, reason = "libibverbs is a C library, and the device writes to memory")]

mod abi;
mod datagrams;
mod memory;
mod nic;
mod objects;
mod port;
mod probe;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::{iter, mem, ptr};

pub use abi::Library;
pub use nic::{Class, Nic};

use crate::transport::{
    Access, Completion, Endpoint, QpFault, RcPeer, Region, RegisterError, Stripes, TransportError,
    UdPeer,
};
use crate::{Buffer, Rights, SharedMemory, Transport, dma_buf};
use abi::*;
use datagrams::Datagrams;
use memory::Loan;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    New,
    /// The node may be able to reach memory, even if connecting has failed.
    Connected,
    Stopped,
    /// The queue pair could not be put in its error state.
    Unstoppable,
}

/// It talks to one node: datagrams take the path of [`Transport::connect`].
pub struct VerbsTransport {
    nic: Arc<Nic>,
    datagrams: Datagrams,
    phase: Phase,
    /// By the number of their [`Region`], since loans of a standing registration share an rkey.
    loans: HashMap<u64, Loan>,
    next_loan: u64,
}

impl VerbsTransport {
    pub fn new(nic: Arc<Nic>, credits: usize) -> Result<Self, TransportError> {
        let datagrams = Datagrams::new(&nic.domain, nic.port.number, credits)?;
        Ok(Self { nic, datagrams, phase: Phase::New, loans: HashMap::new(), next_loan: 0 })
    }

    fn keep(&mut self, loan: Loan) -> Region {
        self.next_loan += 1;
        let (address, rkey) = (loan.addresses.start as u64, loan.region.rkey);
        self.loans.insert(self.next_loan, loan);
        Region { address, rkey, number: self.next_loan }
    }

    /// Why the queue pair has entered its error state, if the device has said so by now.
    fn fault(&self) -> Option<QpFault> {
        iter::from_fn(|| self.nic.domain.next_event()).find_map(|event| match event {
            IBV_EVENT_QP_REQ_ERR => Some(QpFault::InvalidRequest),
            IBV_EVENT_QP_ACCESS_ERR => Some(QpFault::AccessViolation),
            _ => None,
        })
    }
}

impl Transport for VerbsTransport {
    fn endpoint(&self) -> Endpoint {
        let Nic { port, pair, max_reads, .. } = &*self.nic;
        let (ud_qpn, rc_qpn) = (self.datagrams.number(), pair.number);
        Endpoint { mac: port.mac, ip: port.ip, ud_qpn, rc_qpn, max_reads: *max_reads }
    }

    fn connect(&mut self, peer: RcPeer) -> Result<(), TransportError> {
        if self.phase != Phase::New {
            return Err(TransportError::AlreadyConnected);
        }
        self.phase = Phase::Connected;
        self.nic.connect(&self.nic.pair, peer).map_err(TransportError::Device)?;
        let path = self.nic.path_to(peer.ip);
        self.datagrams.aim(&self.nic.domain, path).map_err(TransportError::Device)
    }

    fn stripes(&self) -> Option<Stripes> {
        Vec::from_iter(self.nic.stripes.iter().map(|pair| pair.number)).try_into().ok()
    }

    fn connect_stripes(&mut self, peer: RcPeer, numbers: Stripes) -> Result<(), TransportError> {
        let connect = |(pair, qpn)| self.nic.connect(pair, RcPeer { qpn, ..peer });
        self.nic.stripes.iter().zip(numbers).try_for_each(connect).map_err(TransportError::Device)
    }

    fn register(
        &mut self,
        buffer: Buffer,
        range: Range<usize>,
        access: Access,
    ) -> Result<Region, RegisterError> {
        let loan = self.nic.memory.lend(buffer, range, access)?;
        Ok(self.keep(loan))
    }

    fn share(&mut self, memory: &SharedMemory, rights: Rights) -> Result<Region, TransportError> {
        if rights.contains(Rights::ATOMIC) && !self.nic.has_atomics {
            return Err(TransportError::NoAtomics);
        }
        let loan = self.nic.memory.share(memory, rights)?;
        Ok(self.keep(loan))
    }

    fn deregister(&mut self, region: Region) -> Result<Buffer, TransportError> {
        let loan = self.loans.remove(&region.number).ok_or(TransportError::UnknownRegion)?;
        self.nic.memory.note_end(&loan);
        let Loan { region, buffer, .. } = loan;
        let is_standing = Arc::into_inner(region).is_none();
        if is_standing && self.phase == Phase::Unstoppable {
            mem::forget(buffer);
            return Err(TransportError::Device(std::io::Error::other("it cannot be stopped")));
        }
        Ok(buffer)
    }

    fn peek(&self, region: &Region, offset: usize, bytes: &mut [u8]) -> Result<(), TransportError> {
        let loan = self.loans.get(&region.number).ok_or(TransportError::UnknownRegion)?;
        let lent =
            loan.buffer.dma_buf().map_or(Ok(&loan.addresses), |_| Err(dma_buf::UNREADABLE))?;
        let range = offset..offset.saturating_add(bytes.len());
        if range.end > lent.len() {
            return Err(TransportError::BadRange(range, lent.len()));
        }
        for (byte, address) in bytes.iter_mut().zip(lent.start + offset..) {
            // SAFETY: it lies in the loan's buffer. No reference is made, because the device may
            // be writing other parts of that.
            *byte = unsafe { ptr::with_exposed_provenance::<u8>(address).read_volatile() };
        }
        Ok(())
    }

    fn edit(
        &mut self,
        region: &Region,
        length: usize,
        change: &mut dyn FnMut(&mut [u8]),
    ) -> Result<(), TransportError> {
        let loan = self.loans.get_mut(&region.number).ok_or(TransportError::UnknownRegion)?;
        let all = loan.buffer.bytes_mut().ok_or(TransportError::ReadOnly)?;
        let start = loan.addresses.start - all.as_ptr().addr();
        change(&mut all[start..][..loan.addresses.len()][..length]);
        Ok(())
    }

    fn stays_readable(&self, bytes: &[u8]) -> bool {
        self.nic.memory.stands(bytes, Access::RemoteRead)
    }

    fn is_costly_to_lend(&self, bytes: &[u8]) -> bool {
        !self.nic.memory.stands(bytes, Access::RemoteWrite)
    }

    fn reaches_dma_bufs(&self) -> bool {
        true
    }

    fn post_send(&mut self, peer: UdPeer, payload: &[u8]) -> Result<(), TransportError> {
        self.datagrams.post(peer, payload)
    }

    fn post_receive(&mut self) -> Result<(), TransportError> {
        self.nic.pair.post_empty_receive().map_err(TransportError::Device)
    }

    fn poll(&mut self) -> Result<Option<Completion>, TransportError> {
        let completion = self.nic.pair.receives.poll().map_err(TransportError::Device)?;
        Ok(completion.map(|ibv_wc { status, opcode, imm_data, byte_len, .. }| match status {
            IBV_WC_SUCCESS if opcode == IBV_WC_RECV_RDMA_WITH_IMM => {
                Completion::Received { immediate: u32::from_be(imm_data), length: byte_len }
            }
            IBV_WC_SUCCESS => Completion::Failed(QpFault::InvalidRequest),
            IBV_WC_WR_FLUSH_ERR => self.fault().map_or(Completion::Flushed, Completion::Failed),
            _ => Completion::Failed(QpFault::Device(status)),
        }))
    }

    fn abort(&mut self) -> Result<(), TransportError> {
        // Each is tried, even after a failure.
        let pairs = iter::once(&self.nic.pair).chain(&self.nic.stripes);
        let outcomes = pairs.map(|pair| pair.enter(IBV_QPS_ERR, <_>::default(), 0));
        let outcome = outcomes.fold(Ok(()), Result::and);
        self.phase = if outcome.is_ok() { Phase::Stopped } else { Phase::Unstoppable };
        outcome.map_err(TransportError::Device)
    }
}

impl Drop for VerbsTransport {
    fn drop(&mut self) {
        if !matches!(self.phase, Phase::New | Phase::Stopped) && self.abort().is_err() {
            mem::forget(mem::take(&mut self.loans));
        }
    }
}
