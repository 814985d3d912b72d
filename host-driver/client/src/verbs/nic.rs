//! A connection's share of a device: what its threads may use at the same time.

use std::fs::File;
use std::io::{self, Read, Write};
use std::iter;
use std::net::Ipv4Addr;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use dpu_abi::sizes::STRIPES;
use dpu_abi::wire::IP_OVERHEAD_BYTES;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

use super::abi::*;
use super::memory::{Memory, pinning};
use super::objects::{CompletionQueue, Domain, QueuePair};
use super::port::Port;
use crate::connection::Device;
use crate::transport::{Access, Mtu, RcPeer, TransportError};
use crate::{Buffer, ConnectError};

/// More READs at once than this do not make the node faster.
const MAX_READS: i32 = 16;
const HOP_LIMIT: u8 = 64;
/// Only the probe makes RC requests. It tries seven times, 268 ms apart.
const PROBE_TIMEOUT_CODE: u8 = 16;
/// To Soft-RoCE, 7 would mean no limit.
const PROBE_RETRIES: u8 = 6;
/// 10 µs. A receive is posted for every credit, so the node should never be told to wait.
const RNR_TIMER_CODE: u8 = 1;
/// About what a device pins for each receive and its completion.
const BYTES_PER_CREDIT: usize = 128;

/// How this end's frames are marked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Class {
    pub dscp: u8,
    /// Some devices take the Ethernet priority from this.
    pub service_level: u8,
}

/// The RC queue pairs, in a protection domain of their own, and the memory that they reach.
pub struct Nic {
    pub(super) pair: QueuePair,
    /// All of them, or none.
    pub(super) stripes: Vec<QueuePair>,
    pub(super) memory: Memory,
    pub(super) domain: Arc<Domain>,
    pub(super) port: Port,
    pub(super) max_reads: u8,
    pub(super) has_atomics: bool,
    class: Class,
    /// An eventfd, which ends a wait.
    bell: File,
}

impl Nic {
    pub fn open(
        port: &Port,
        credits: usize,
        class: Class,
        has_stripes: bool,
    ) -> Result<Self, ConnectError> {
        let library = Library::get().map_err(ConnectError::NoLibrary)?;
        let unusable = |why| ConnectError::NoDevice(format!("cannot open {}: {why}", port.device));
        let domain = Domain::open(library, &port.device).map_err(|it| unusable(it.to_string()))?;
        let hint = "libibverbs does not list it; install ibverbs-providers, and load ib_uverbs";
        let domain = domain.ok_or_else(|| unusable(hint.into()))?;

        let limits = domain.limits().map_err(TransportError::Device)?;
        if credits > limits.max_qp_wr as usize {
            let problem = format!("{} allows at most {} credits", port.device, limits.max_qp_wr);
            return Err(ConnectError::BadOption(problem));
        }
        let has_atomics = limits.atomic_cap != IBV_ATOMIC_NONE;
        let make = || {
            let sends = CompletionQueue::new(&domain, 1, false)?;
            let receives = CompletionQueue::new(&domain, credits, true)?;
            let pair = QueuePair::new(IBV_QPT_RC, (sends, 1), (receives, credits as u32), 0)?;
            initialise(pair, port.number, has_atomics)
        };
        let pair = make().map_err(|cause| pinning(credits * BYTES_PER_CREDIT, cause))?;
        // A stripe completes nothing, so any queue serves. A device that is short of them does without.
        let stripe = |_| {
            let queue = || (pair.sends.clone(), 1);
            initialise(QueuePair::new(IBV_QPT_RC, queue(), queue(), 0)?, port.number, false)
        };
        let stripes = (0..STRIPES).filter(|_| has_stripes).map(stripe).collect::<io::Result<_>>();
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        Ok(Self {
            stripes: stripes.unwrap_or_default(),
            pair,
            memory: Memory::new(domain.clone()),
            domain,
            port: port.clone(),
            max_reads: limits.max_qp_rd_atom.clamp(0, MAX_READS) as u8,
            has_atomics,
            class,
            bell: bell.map_err(|cause| TransportError::Device(cause.into()))?.into(),
        })
    }

    /// The largest MTU that fits the port's network interface.
    pub fn largest_mtu(&self) -> Result<Mtu, TransportError> {
        let code = self.domain.port(self.port.number).map_err(TransportError::Device)?.active_mtu;
        let reported: u32 = 256 << code.saturating_sub(IBV_MTU_256).min(4);
        // What irdma reports leaves no room for the headers.
        let room = self.port.interface_mtu.saturating_sub(IP_OVERHEAD_BYTES as u32);
        let bytes = reported.min(1 << room.max(256).ilog2());
        Mtu::from_size(bytes as usize).ok_or(TransportError::BadMtu(bytes))
    }

    pub(super) fn path_to(&self, ip: Ipv4Addr) -> ibv_ah_attr {
        ibv_ah_attr {
            dgid: ip.to_ipv6_mapped().octets(),
            sgid_index: self.port.gid_index,
            hop_limit: HOP_LIMIT,
            // A device sets the ECN bits itself, if it reacts to congestion.
            traffic_class: self.class.dscp << 2,
            sl: self.class.service_level,
            is_global: 1,
            port_num: self.port.number,
            ..<_>::default()
        }
    }

    /// Takes one of its queue pairs from INIT to serving `peer`. That cannot be done twice, since irdma
    /// takes none from RESET back to INIT.
    pub(super) fn connect(&self, pair: &QueuePair, peer: RcPeer) -> io::Result<()> {
        let settings = ibv_qp_attr {
            ah_attr: self.path_to(peer.ip),
            path_mtu: IBV_MTU_256 + (peer.mtu.bytes() / 256).ilog2(),
            dest_qp_num: peer.qpn,
            rq_psn: peer.receive_psn,
            max_dest_rd_atomic: self.max_reads,
            min_rnr_timer: RNR_TIMER_CODE,
            sq_psn: peer.send_psn,
            max_rd_atomic: 1,
            timeout: PROBE_TIMEOUT_CODE,
            retry_cnt: PROBE_RETRIES,
            ..<_>::default()
        };
        let path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN;
        let responder = IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
        pair.enter(IBV_QPS_RTR, settings, path | responder)?;
        let retries = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
        pair.enter(IBV_QPS_RTS, settings, retries | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC)
    }
}

/// From here on a queue pair can be put in its error state. Nothing reaches it before RTR.
fn initialise(pair: QueuePair, port_num: u8, has_atomics: bool) -> io::Result<QueuePair> {
    // They reach only memory that is registered for them.
    let atomics = if has_atomics { IBV_ACCESS_REMOTE_ATOMIC } else { 0 };
    let qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | atomics;
    let settings = ibv_qp_attr { port_num, qp_access_flags, ..<_>::default() };
    let own = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
    pair.enter(IBV_QPS_INIT, settings, own).map(|()| pair)
}

impl Device for Nic {
    fn keep_registered(&self, buffer: &mut Buffer, access: Access) -> Result<(), TransportError> {
        self.memory.keep(buffer, access)
    }

    fn arm(&self) -> Result<(), TransportError> {
        self.pair.receives.arm().map_err(TransportError::Device)
    }

    fn wait(&self, timeout: Option<Duration>) -> Result<(), TransportError> {
        let sources = iter::once(self.bell.as_fd()).chain(self.pair.receives.descriptor());
        let mut sources =
            Vec::from_iter(sources.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)));
        // A signal ends the wait with nothing ready.
        let _ = poll(&mut sources, timeout.and_then(|it| Timespec::try_from(it).ok()).as_ref());
        let [has_rung, has_signal] =
            [0, 1].map(|at| sources.get(at).is_some_and(|it| !it.revents().is_empty()));
        if has_rung {
            (&self.bell).read_exact(&mut [0; 8]).map_err(TransportError::Device)?;
        }
        if has_signal {
            self.pair.receives.take_signal().map_err(TransportError::Device)?;
        }
        Ok(())
    }

    fn wake(&self) {
        // This fails only if the bell has rung 2^64 times unheard.
        let _ = (&self.bell).write(&1_u64.to_ne_bytes());
    }
}
