//! The driver's transport, over a simulated RNIC.

use std::cell::{RefCell, RefMut};
use std::ops::Range;
use std::rc::Rc;

use dpu_abi::sizes::Mtu;
use dpu_client_core::transport::{
    Access, Completion, Endpoint, RcPeer, Region, RegisterError, Stripes, TransportError, UdPeer,
};
use dpu_client_core::{Buffer, DeviceView, Rights, SharedMemory, Transport};

use super::MAX_READS;
use super::connection::{Connection, Datagram, Qp};
use super::device::{Device, Wake};
use super::memory::Memory;
use super::responder::Responder;

/// One connection of an [`Rnic`](super::Rnic).
pub struct SimTransport {
    pub(super) device: Rc<RefCell<Device>>,
    pub(super) index: usize,
}

impl SimTransport {
    pub(super) fn connection(&self) -> RefMut<'_, Connection> {
        RefMut::map(self.device.borrow_mut(), |device| &mut device.connections[self.index])
    }

    /// Takes the rkey and the range of each run of bytes that the peer has written since the last
    /// call. The first call starts that record.
    pub(crate) fn take_writes(&self) -> Vec<(u32, Range<usize>)> {
        self.connection().memory.borrow_mut().journal.replace(Vec::new()).unwrap_or_default()
    }

    /// Copies bytes into a region, from `offset` on.
    pub(crate) fn store(
        &self,
        region: &Region,
        offset: usize,
        bytes: &[u8],
    ) -> Result<(), TransportError> {
        let connection = self.connection();
        let mut memory = connection.memory.borrow_mut();
        let all = memory.contents_mut(region).ok_or(TransportError::UnknownRegion)?;
        let (range, length) = (offset..offset.saturating_add(bytes.len()), all.len());
        let room = all.get_mut(range.clone()).ok_or(TransportError::BadRange(range, length))?;
        room.copy_from_slice(bytes);
        Ok(())
    }

    /// Enters the error state, in which it answers nothing.
    pub(super) fn disconnect(&self) {
        let mut device = self.device.borrow_mut();
        for index in device.connections[self.index].stripes.clone().chain([self.index]) {
            device.connections[index].responder = None;
            device.fail(index, None);
        }
        (device.doorbell)();
    }

    pub(super) fn offer(&self, capacity: usize) -> Result<(), TransportError> {
        let device = &mut *self.device.borrow_mut();
        let connection = &mut device.connections[self.index];
        if connection.receives.len() >= device.config.queue_depth {
            return Err(TransportError::QueueFull);
        }
        connection.receives.push_back(capacity);
        if connection.failed {
            device.fail(self.index, None);
            (device.doorbell)();
        }
        Ok(())
    }
}

impl Transport for SimTransport {
    fn endpoint(&self) -> Endpoint {
        let host = self.device.borrow().host;
        Endpoint {
            mac: host.mac,
            ip: host.ip,
            ud_qpn: Qp::ud(self.index).number(),
            rc_qpn: Qp::rc(self.index).number(),
            max_reads: MAX_READS,
        }
    }

    fn connect(&mut self, peer: RcPeer) -> Result<(), TransportError> {
        [peer.qpn, peer.receive_psn, peer.send_psn].into_iter().try_for_each(check_24_bits)?;
        let device = &mut *self.device.borrow_mut();
        let connection = &mut device.connections[self.index];
        // Only a plain queue pair can start afresh after an error.
        if connection.is_plain && std::mem::take(&mut connection.failed) {
            connection.completions.clear();
        } else if connection.failed || connection.responder.is_some() {
            return Err(TransportError::AlreadyConnected);
        }
        connection.responder = Some(Responder::new(peer));
        device.neighbours.resolve(peer.ip, device.clock.get());
        (device.doorbell)();
        Ok(())
    }

    fn stripes(&self) -> Option<Stripes> {
        let numbers = self.connection().stripes.clone().map(|index| Qp::rc(index).number());
        Vec::from_iter(numbers).try_into().ok()
    }

    fn connect_stripes(&mut self, peer: RcPeer, numbers: Stripes) -> Result<(), TransportError> {
        numbers.into_iter().try_for_each(check_24_bits)?;
        let connections = &mut self.device.borrow_mut().connections;
        let stripes = connections[self.index].stripes.clone();
        for (stripe, qpn) in connections[stripes].iter_mut().zip(numbers) {
            if stripe.failed
                || stripe.responder.replace(Responder::new(RcPeer { qpn, ..peer })).is_some()
            {
                return Err(TransportError::AlreadyConnected);
            }
        }
        Ok(())
    }

    fn register(
        &mut self,
        buffer: Buffer,
        range: Range<usize>,
        access: Access,
    ) -> Result<Region, RegisterError> {
        let Device { connections, region_names, .. } = &mut *self.device.borrow_mut();
        connections[self.index].memory.borrow_mut().register(region_names, buffer, range, &[access])
    }

    fn share(&mut self, memory: &SharedMemory, rights: Rights) -> Result<Region, TransportError> {
        let Device { connections, region_names, .. } = &mut *self.device.borrow_mut();
        let view = DeviceView(memory.clone());
        Ok(connections[self.index].memory.borrow_mut().share(region_names, view, rights))
    }

    fn deregister(&mut self, region: Region) -> Result<Buffer, TransportError> {
        self.connection()
            .memory
            .borrow_mut()
            .deregister(region)
            .ok_or(TransportError::UnknownRegion)
    }

    fn peek(&self, region: &Region, offset: usize, bytes: &mut [u8]) -> Result<(), TransportError> {
        let connection = self.connection();
        let memory = connection.memory.borrow();
        let all = memory.contents(region).ok_or(TransportError::UnknownRegion)?;
        let range = offset..offset.saturating_add(bytes.len());
        let wanted = all.get(range.clone()).ok_or(TransportError::BadRange(range, all.len()))?;
        bytes.copy_from_slice(wanted);
        Ok(())
    }

    fn edit(
        &mut self,
        region: &Region,
        length: usize,
        change: &mut dyn FnMut(&mut [u8]),
    ) -> Result<(), TransportError> {
        self.connection()
            .memory
            .borrow_mut()
            .contents_mut(region)
            .map(|bytes| change(&mut bytes[..length]))
            .ok_or(TransportError::UnknownRegion)
    }

    fn post_send(&mut self, peer: UdPeer, payload: &[u8]) -> Result<(), TransportError> {
        check_24_bits(peer.qpn)?;
        if payload.len() > Mtu::MAX.bytes() {
            return Err(TransportError::DatagramTooLong(payload.len()));
        }
        let mut device = self.device.borrow_mut();
        if device.connections[self.index].datagrams.len() >= device.config.queue_depth {
            return Err(TransportError::QueueFull);
        }
        let ready_at = device.access_memory(Wake::Sender(Qp::ud(self.index)));
        let datagram = Datagram { ready_at, peer, payload: payload.to_vec() };
        device.connections[self.index].datagrams.push_back(datagram);
        (device.doorbell)();
        Ok(())
    }

    fn post_receive(&mut self) -> Result<(), TransportError> {
        self.offer(0)
    }

    fn poll(&mut self) -> Result<Option<Completion>, TransportError> {
        let now = self.device.borrow().clock.get();
        let next = self.connection().completions.pop_front_if(|(visible_at, _)| *visible_at <= now);
        Ok(next.map(|(_, completion)| completion))
    }

    fn abort(&mut self) -> Result<(), TransportError> {
        self.disconnect();
        Ok(())
    }
}

impl Drop for SimTransport {
    fn drop(&mut self) {
        let device = &mut *self.device.borrow_mut();
        let connection = &mut device.connections[self.index];
        connection.requester = None;
        connection.memory.replace(Memory::default());
        connection.datagrams.clear();
        connection.receives.clear();
        connection.completions.clear();
        for index in connection.stripes.clone().chain([self.index]) {
            device.connections[index].responder = None;
            device.attend(Qp::rc(index));
        }
        (device.doorbell)();
    }
}

fn check_24_bits(number: u32) -> Result<(), TransportError> {
    if number < 1 << 24 { Ok(()) } else { Err(TransportError::BadNumber(number)) }
}
