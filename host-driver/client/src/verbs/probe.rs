//! Tries a full-size frame each way, so that a narrow path is named now and stalls nothing later.
//!
//! The node accepts and discards a client's RC SENDs, and lets it READ one region of zeros.

use std::ffi::c_uint;
use std::io;
use std::thread;
use std::time::{Duration, Instant};

use dpu_abi::raap::PROBE;

use super::Nic;
use super::abi::*;
use super::memory::Scratch;
use crate::ConnectError;
use crate::transport::{RcPeer, TransportError};

/// Longer than the queue pair's retries, which end a probe that gets no answer.
const PATIENCE: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_micros(100);

impl Nic {
    /// The queue pair must be connected to `peer`, and is useless after a failure.
    pub fn probe(&self, peer: RcPeer) -> Result<(), ConnectError> {
        let mtu = peer.mtu.bytes();
        let scratch = Scratch::new(&self.domain, mtu, IBV_ACCESS_LOCAL_WRITE)?;
        let too_narrow = |towards_node| ConnectError::MtuMismatch { mtu: mtu as u32, towards_node };
        // With its immediate, a SEND is as long as a READ response: the longest frame of a client.
        for (opcode, length, if_lost) in [
            (IBV_WR_SEND, 0, ConnectError::Unreachable(peer.ip)),
            (IBV_WR_SEND_WITH_IMM, mtu, too_narrow(true)),
            (IBV_WR_RDMA_READ, mtu, too_narrow(false)),
        ] {
            let status = self.perform(opcode, scratch.entry(0, length));
            match status.map_err(TransportError::Device)? {
                IBV_WC_SUCCESS => {}
                IBV_WC_RETRY_EXC_ERR => return Err(if_lost),
                other => {
                    let cause = format!("a trial of the path completed with status {other}");
                    return Err(TransportError::Device(io::Error::other(cause)).into());
                }
            }
        }
        Ok(())
    }

    fn perform(&self, opcode: c_uint, bytes: ibv_sge) -> io::Result<c_uint> {
        let work = ibv_send_wr {
            opcode,
            send_flags: IBV_SEND_SIGNALED,
            ah_or_remote_addr: PROBE.address,
            remote_qpn_or_rkey: PROBE.rkey,
            ..<_>::default()
        };
        // SAFETY: the bytes are a `Scratch`, which is deregistered before it is freed.
        unsafe { self.pair.post_send(work, bytes)? };
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            if let Some(completion) = self.pair.sends.poll()? {
                return Ok(completion.status);
            }
            thread::sleep(POLL_INTERVAL);
        }
        Ok(IBV_WC_RETRY_EXC_ERR)
    }
}
