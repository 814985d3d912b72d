//! A transport that records what is done to it, and completes what a test tells it to.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::net::Ipv4Addr;
use std::ops::Range;
use std::rc::Rc;

use dpu_abi::raap::{self, RequestHeader, Status};
use dpu_client_core::Transport;
use dpu_client_core::transport::{
    Access, Completion, Endpoint, RcPeer, Region, RegisterError, TransportError, UdPeer,
};
use dpu_host_driver::Buffer;
use hdl_gen::{Bundle, U};

pub const ENDPOINT: Endpoint = Endpoint {
    mac: [2, 0, 0, 0, 0, 2],
    ip: Ipv4Addr::new(192, 0, 2, 2),
    ud_qpn: 0x20,
    rc_qpn: 0x21,
    max_reads: 16,
};

#[derive(Default)]
pub struct Device {
    pub regions: BTreeMap<u32, (Buffer, Access)>,
    pub next_rkey: u32,
    pub sent: Vec<Vec<u8>>,
    pub receives: usize,
    pub completions: VecDeque<Completion>,
    /// How many regions were registered when the queue pair was aborted.
    pub aborted_with: Option<usize>,
    pub send_error: Option<TransportError>,
    pub withholds_buffers: bool,
    pub memlock_limit: Option<usize>,
}

#[derive(Clone, Default)]
pub struct MockTransport(pub Rc<RefCell<Device>>);

impl MockTransport {
    pub fn take_sent(&self) -> Vec<RequestHeader> {
        let sent = std::mem::take(&mut self.0.borrow_mut().sent);
        sent.iter().map(|datagram| RequestHeader::from_bytes(datagram).unwrap()).collect()
    }

    /// How many regions the node can learn or change anything through, the receipts among them.
    pub fn lent(&self) -> usize {
        let is_lent = |(buffer, access): &&(Buffer, Access)| {
            *access == Access::RemoteWrite || buffer.iter().any(|&byte| byte != 0)
        };
        self.0.borrow().regions.values().filter(is_lent).count()
    }

    pub fn write(&self, rkey: u32, offset: usize, bytes: &[u8]) {
        let mut device = self.0.borrow_mut();
        let (buffer, access) = device.regions.get_mut(&rkey).unwrap();
        assert_eq!(*access, Access::RemoteWrite);
        buffer.bytes_mut().unwrap()[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    pub fn complete(&self, credit: u16, status: Status, length: u32) {
        let (credit, length) = (U::new(credit.into()), U::new(length.into()));
        let bytes = raap::Completion { credit, status, reserved: false, length }.to_bytes();
        self.receive(u32::from_le_bytes(bytes.try_into().unwrap()));
    }

    pub fn receive(&self, immediate: u32) {
        let mut device = self.0.borrow_mut();
        device.receives = device.receives.checked_sub(1).expect("no receive is posted");
        device.completions.push_back(Completion::Received { immediate, length: 0 });
    }
}

impl Transport for MockTransport {
    fn endpoint(&self) -> Endpoint {
        ENDPOINT
    }

    fn connect(&mut self, _: RcPeer) -> Result<(), TransportError> {
        Ok(())
    }

    fn register(
        &mut self,
        mut buffer: Buffer,
        range: Range<usize>,
        access: Access,
    ) -> Result<Region, RegisterError> {
        if access == Access::RemoteWrite
            && buffer.bytes_mut().is_none()
            && buffer.dma_buf().is_none()
        {
            return Err(RegisterError { cause: TransportError::ReadOnly, buffer });
        }
        let device = &mut *self.0.borrow_mut();
        let pinned: usize = device.regions.values().map(|(it, _)| it.len()).sum();
        if let Some(limit) = device.memlock_limit.filter(|&limit| pinned + range.len() > limit) {
            let cause = TransportError::memory_lock(range.len(), limit as u64);
            return Err(RegisterError { cause, buffer });
        }
        device.next_rkey += 1;
        device.regions.insert(device.next_rkey, (buffer, access));
        Ok(Region::new(0x1000 + range.start as u64, device.next_rkey))
    }

    fn reaches_dma_bufs(&self) -> bool {
        true
    }

    fn deregister(&mut self, region: Region) -> Result<Buffer, TransportError> {
        let mut device = self.0.borrow_mut();
        if device.withholds_buffers {
            return Err(TransportError::UnknownRegion);
        }
        Ok(device.regions.remove(&region.rkey).unwrap().0)
    }

    fn edit(
        &mut self,
        region: &Region,
        length: usize,
        change: &mut dyn FnMut(&mut [u8]),
    ) -> Result<(), TransportError> {
        let mut device = self.0.borrow_mut();
        change(&mut device.regions.get_mut(&region.rkey).unwrap().0.bytes_mut().unwrap()[..length]);
        Ok(())
    }

    fn peek(&self, region: &Region, offset: usize, bytes: &mut [u8]) -> Result<(), TransportError> {
        bytes.copy_from_slice(&self.0.borrow().regions[&region.rkey].0[offset..][..bytes.len()]);
        Ok(())
    }

    fn post_send(&mut self, _: UdPeer, payload: &[u8]) -> Result<(), TransportError> {
        let mut device = self.0.borrow_mut();
        device.send_error.take().map_or(Ok(()), Err)?;
        device.sent.push(payload.to_vec());
        Ok(())
    }

    fn post_receive(&mut self) -> Result<(), TransportError> {
        self.0.borrow_mut().receives += 1;
        Ok(())
    }

    fn poll(&mut self) -> Result<Option<Completion>, TransportError> {
        Ok(self.0.borrow_mut().completions.pop_front())
    }

    fn abort(&mut self) -> Result<(), TransportError> {
        let device = &mut *self.0.borrow_mut();
        device.aborted_with = Some(device.regions.len());
        Ok(())
    }
}
