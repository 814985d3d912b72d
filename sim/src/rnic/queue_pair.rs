//! Plain queue pairs, used much as with libibverbs. Their events come from [`Rnic::poll`].
//!
//! [`Rnic::poll`]: super::Rnic::poll

use dpu_client_core::transport::{Access, RcPeer, Region, TransportError};
use dpu_client_core::{Buffer, Transport};

use super::connection::Qp;
use super::device::{Device, Wake};
use super::requester::Requester;
use super::{MAX_MESSAGE, Remote, RequesterConfig, SimTransport, Work};

/// An RC queue pair in a protection domain of its own. Dropping it destroys it.
pub struct RcQueuePair(pub(super) SimTransport);

impl RcQueuePair {
    /// Its number on the wire.
    pub fn number(&self) -> u32 {
        Qp::rc(self.0.index).number()
    }

    /// Makes it ready. That is refused while it is connected and has not failed.
    pub fn connect(&mut self, peer: RcPeer, config: RequesterConfig) -> Result<(), TransportError> {
        self.0.connect(peer)?;
        self.0.connection().requester = Some(Requester::new(peer, config));
        Ok(())
    }

    /// Posts one message, whose [`Event::Finished`](super::Event::Finished) will bear `id`.
    ///
    /// # Panics
    /// If the queue pair was never connected, or the message exceeds 2 GiB.
    pub fn post(&self, id: u64, work: Work) -> Result<(), TransportError> {
        assert!(work.length() <= MAX_MESSAGE as usize, "a message is at most 2 GiB");
        let (device, index) = (&mut *self.0.device.borrow_mut(), self.0.index);
        let ready_at = device.access_memory(Wake::Sender(Qp::rc(index)));
        let connection = &mut device.connections[index];
        let requester = connection.requester.as_mut().expect("work follows `connect`");
        if requester.unfinished() >= device.config.queue_depth {
            return Err(TransportError::QueueFull);
        }
        requester.post(id, work, ready_at);
        if connection.failed {
            device.fail(index, None);
        }
        (device.doorbell)();
        Ok(())
    }

    /// Posts a receive, for a SEND of at most `capacity` bytes or for a WRITE with immediate.
    pub fn post_receive(&self, capacity: usize) -> Result<(), TransportError> {
        self.0.offer(capacity)
    }

    /// Lets the peer READ and WRITE `bytes`.
    pub fn share(&self, bytes: Vec<u8>) -> Remote {
        let Device { connections, region_names, .. } = &mut *self.0.device.borrow_mut();
        let (range, rights) = (0..bytes.len(), [Access::RemoteRead, Access::RemoteWrite]);
        let memory = &mut connections[self.0.index].memory.borrow_mut();
        let region = memory.register(region_names, Buffer::from(bytes), range, &rights);
        let region = region.expect("all of a vector can be read and written");
        Remote { address: region.address, rkey: region.rkey }
    }

    /// A copy of what [`share`](Self::share) put at `remote`, as it is now.
    pub fn shared(&self, remote: Remote) -> Option<Vec<u8>> {
        let region = Region::new(remote.address, remote.rkey);
        self.0.connection().memory.borrow().contents(&region).map(<[u8]>::to_vec)
    }

    /// Puts it in the error state, which flushes its work and its receives.
    pub fn abort(&self) {
        self.0.disconnect();
    }
}
