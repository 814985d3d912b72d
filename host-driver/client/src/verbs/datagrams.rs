//! The UD queue pair that requests leave by.

use std::io;
use std::sync::Arc;

use dpu_abi::raap::SLOT_BYTES;

use super::abi::*;
use super::memory::{Scratch, pinning};
use super::objects::{AddressHandle, CompletionQueue, Domain, QueuePair};
use crate::transport::{TransportError, UdPeer};

/// One SEND in so many asks for a completion, which frees it and all before it.
const SIGNAL_EVERY: u64 = 16;
/// A device sends faster than one thread posts, so a longer queue would stay empty.
const MAX_DEPTH: usize = 256;
/// An inline SEND saves the device a read across PCIe. No verb tells how long one may be, and a
/// queue pair that asks for too much is refused. Intel's and Broadcom's NICs allow the second.
const INLINE_WISHES: [u32; 2] = [188, 96];

/// Copies each datagram into a ring, so that its sender need not wait for the device.
pub struct Datagrams {
    pair: QueuePair,
    destination: Option<AddressHandle>,
    ring: Scratch,
    depth: u64,
    posted: u64,
    done: u64,
}

impl Datagrams {
    pub fn new(domain: &Arc<Domain>, port_num: u8, credits: usize) -> Result<Self, TransportError> {
        let batch = SIGNAL_EVERY as usize;
        let depth = (credits.next_multiple_of(batch) + batch).min(MAX_DEPTH);
        let ring = Scratch::new(domain, depth * SLOT_BYTES, 0)?;
        let make = || {
            // After an error every SEND completes, signalled or not.
            let queue = CompletionQueue::new(domain, depth, false)?;
            let create = |inline_bytes| {
                let (sends, receives) = ((queue.clone(), depth as u32), (queue.clone(), 1));
                QueuePair::new(IBV_QPT_UD, sends, receives, inline_bytes)
            };
            let pair = INLINE_WISHES.into_iter().find_map(|bytes| create(bytes).ok());
            let pair = pair.map_or_else(|| create(0), Ok)?;
            let settings = ibv_qp_attr { port_num, ..<_>::default() };
            pair.enter(IBV_QPS_INIT, settings, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY)?;
            pair.enter(IBV_QPS_RTR, settings, 0)?;
            pair.enter(IBV_QPS_RTS, settings, IBV_QP_SQ_PSN)?;
            Ok(pair)
        };
        let pair = make().map_err(|cause| pinning(ring.bytes.len(), cause))?;
        Ok(Self { pair, destination: None, ring, depth: depth as u64, posted: 0, done: 0 })
    }

    pub fn number(&self) -> u32 {
        self.pair.number
    }

    /// Sets the path of all datagrams, once.
    pub fn aim(&mut self, domain: &Arc<Domain>, path: ibv_ah_attr) -> io::Result<()> {
        if self.destination.is_none() {
            self.destination = Some(AddressHandle::new(domain, path)?);
        }
        Ok(())
    }

    pub fn post(&mut self, peer: UdPeer, payload: &[u8]) -> Result<(), TransportError> {
        if payload.len() > SLOT_BYTES {
            return Err(TransportError::DatagramTooLong(payload.len()));
        }
        self.reap().map_err(TransportError::Device)?;
        if self.posted - self.done == self.depth {
            return Err(TransportError::QueueFull);
        }
        let unconnected = || TransportError::Device(io::ErrorKind::NotConnected.into());
        let destination = self.destination.as_ref().ok_or_else(unconnected)?;
        let offset = (self.posted % self.depth) as usize * SLOT_BYTES;
        self.ring.bytes[offset..][..payload.len()].copy_from_slice(payload);
        let count = self.posted + 1;
        let signal = if count.is_multiple_of(SIGNAL_EVERY) { IBV_SEND_SIGNALED } else { 0 };
        let inline = if payload.len() <= self.pair.inline_bytes { IBV_SEND_INLINE } else { 0 };
        let work = ibv_send_wr {
            wr_id: count,
            opcode: IBV_WR_SEND,
            send_flags: signal | inline,
            ah_or_remote_addr: destination.address(),
            remote_qpn_or_rkey: peer.qpn,
            remote_qkey: peer.qkey,
            ..<_>::default()
        };
        // SAFETY: this place of the ring is not written again until a completion has freed it,
        // and the pair is dropped before the ring and the handle.
        unsafe { self.pair.post_send(work, self.ring.entry(offset, payload.len())) }
            .map_err(TransportError::Device)?;
        self.posted = count;
        Ok(())
    }

    fn reap(&mut self) -> io::Result<()> {
        while let Some(ibv_wc { wr_id, status, .. }) = self.pair.sends.poll()? {
            if status != IBV_WC_SUCCESS {
                return Err(io::Error::other(format!("a SEND completed with status {status}")));
            }
            self.done = wr_id;
        }
        Ok(())
    }
}
