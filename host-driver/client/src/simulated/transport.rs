//! The [`Transport`] of a simulated RNIC in another process.

use std::ops::Range;
use std::sync::Arc;

use super::SimulatedNic;
use super::messages::{Answer, MAX_PART_BYTES, Order, Verb};
use super::nic::Loan;
use crate::transport::{
    Access, Completion, Endpoint, RcPeer, Region, RegisterError, Stripes, TransportError, UdPeer,
};
use crate::{Buffer, Rights, SharedMemory, Transport};

pub struct SimulatedTransport {
    nic: Arc<SimulatedNic>,
    endpoint: Endpoint,
    stripes: Option<Stripes>,
}

impl SimulatedTransport {
    pub fn new(nic: Arc<SimulatedNic>) -> Result<Self, TransportError> {
        let (endpoint, stripes) = nic.endpoint()?;
        Ok(Self { nic, endpoint, stripes })
    }

    fn make_region(
        &self,
        buffer: &mut Buffer,
        range: Range<usize>,
        access: Access,
    ) -> Result<Region, TransportError> {
        if access == Access::RemoteWrite {
            buffer.bytes_mut().ok_or(TransportError::ReadOnly)?;
        }
        let bytes =
            buffer.get(range.clone()).ok_or(TransportError::BadRange(range, buffer.len()))?;
        let order = Order::Verb(Verb::Register { length: bytes.len(), access });
        let Answer::Region { address, rkey } = self.nic.ask(&order)? else {
            return Err(TransportError::UnknownRegion);
        };
        if access == Access::RemoteRead {
            self.store(rkey, bytes)?;
        }
        Ok(Region::new(address, rkey))
    }

    /// Brings the start of the simulator's copy of a region up to date.
    fn store(&self, rkey: u32, bytes: &[u8]) -> Result<(), TransportError> {
        let mut parts = (0..).step_by(MAX_PART_BYTES).zip(bytes.chunks(MAX_PART_BYTES));
        parts.try_for_each(|(offset, part)| self.nic.tell(Verb::Store { rkey, offset }, part))
    }
}

impl Transport for SimulatedTransport {
    fn endpoint(&self) -> Endpoint {
        self.endpoint
    }

    fn connect(&mut self, peer: RcPeer) -> Result<(), TransportError> {
        self.nic.tell(Verb::Connect(peer), &[])
    }

    fn stripes(&self) -> Option<Stripes> {
        self.stripes
    }

    fn connect_stripes(&mut self, peer: RcPeer, numbers: Stripes) -> Result<(), TransportError> {
        self.nic.tell(Verb::ConnectStripes(peer, numbers), &[])
    }

    fn register(
        &mut self,
        mut buffer: Buffer,
        range: Range<usize>,
        access: Access,
    ) -> Result<Region, RegisterError> {
        match self.make_region(&mut buffer, range.clone(), access) {
            Ok(region) => {
                self.nic.inbox().loans.insert(region.rkey, Loan { buffer, range, access });
                Ok(region)
            }
            Err(cause) => Err(RegisterError { cause, buffer }),
        }
    }

    fn share(&mut self, memory: &SharedMemory, rights: Rights) -> Result<Region, TransportError> {
        let order = Order::Verb(Verb::Share { descriptor: memory.descriptor(), rights });
        let Answer::Region { address, rkey } = self.nic.ask(&order)? else {
            return Err(TransportError::UnknownRegion);
        };
        let loan = Loan { buffer: memory.keeper(), range: 0..0, access: Access::RemoteRead };
        self.nic.inbox().loans.insert(rkey, loan);
        Ok(Region::new(address, rkey))
    }

    fn deregister(&mut self, Region { rkey, .. }: Region) -> Result<Buffer, TransportError> {
        let loan = self.nic.inbox().loans.remove(&rkey).ok_or(TransportError::UnknownRegion)?;
        // The buffer is safe already, even if the simulator has ended.
        let _ = self.nic.tell(Verb::Deregister { rkey }, &[]);
        Ok(loan.buffer)
    }

    fn peek(&self, region: &Region, offset: usize, bytes: &mut [u8]) -> Result<(), TransportError> {
        let inbox = self.nic.inbox();
        let loan = inbox.loans.get(&region.rkey).ok_or(TransportError::UnknownRegion)?;
        let (all, range) = (&loan.buffer[loan.range.clone()], offset..offset + bytes.len());
        let wanted = all.get(range.clone()).ok_or(TransportError::BadRange(range, all.len()))?;
        bytes.copy_from_slice(wanted);
        Ok(())
    }

    fn edit(
        &mut self,
        &Region { rkey, .. }: &Region,
        length: usize,
        change: &mut dyn FnMut(&mut [u8]),
    ) -> Result<(), TransportError> {
        // Out of the inbox, so that the simulator is heard while a long input is sent.
        let mut loan = self.nic.inbox().loans.remove(&rkey).ok_or(TransportError::UnknownRegion)?;
        let is_input = loan.access == Access::RemoteRead;
        let outcome = loan.bytes_mut().ok_or(TransportError::ReadOnly).map(|bytes| {
            change(&mut bytes[..length]);
            if is_input {
                // If the simulator has ended, the next poll says so.
                let _ = self.store(rkey, &bytes[..length]);
            }
        });
        self.nic.inbox().loans.insert(rkey, loan);
        outcome
    }

    fn is_costly_to_lend(&self, _: &[u8]) -> bool {
        true
    }

    fn post_send(&mut self, peer: UdPeer, payload: &[u8]) -> Result<(), TransportError> {
        self.nic.tell(Verb::Send(peer), payload)
    }

    fn post_receive(&mut self) -> Result<(), TransportError> {
        self.nic.tell(Verb::Receive, &[])
    }

    fn poll(&mut self) -> Result<Option<Completion>, TransportError> {
        let mut inbox = self.nic.inbox();
        match inbox.completions.pop_front() {
            None if !inbox.has_new_turns() => inbox.check().map(|()| None),
            next => Ok(next),
        }
    }

    fn abort(&mut self) -> Result<(), TransportError> {
        self.nic.inbox().is_aborted = true;
        let _ = self.nic.tell(Verb::Abort, &[]);
        Ok(())
    }
}

impl Drop for SimulatedTransport {
    fn drop(&mut self) {
        let _ = self.abort();
        let loans = std::mem::take(&mut self.nic.inbox().loans);
        drop(loans);
    }
}
