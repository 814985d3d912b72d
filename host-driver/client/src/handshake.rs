//! A client's part in making a connection.

use dpu_abi::raap::{MAX_CREDITS, Receipt};
use dpu_protocol::handshake::{Application, Grant};
use hdl_gen::Bundle;

use crate::transport::{Access, Mtu, Region, TransportError};
use crate::{Client, Timing, Transport};

/// Why a client could not apply, or take up its grant.
#[derive(Debug, thiserror::Error)]
pub enum HandshakeError {
    #[error("a connection has from 1 to {MAX_CREDITS} credits, not {0}")]
    Credits(usize),
    #[error("cannot set the connection up: {0}")]
    Transport(#[from] TransportError),
}

/// A client that is waiting for its [`Grant`].
pub struct Applicant<T> {
    transport: T,
    receipts: Region,
    application: Application,
}

impl<T: Transport> Applicant<T> {
    /// Prepares `transport` for a connection with this many credits.
    pub fn new(mut transport: T, credits: usize, mtu: Mtu) -> Result<Self, HandshakeError> {
        if !(1..=MAX_CREDITS).contains(&credits) {
            return Err(HandshakeError::Credits(credits));
        }
        let length = credits * Receipt::BYTES;
        let receipts = transport.register(vec![0; length].into(), 0..length, Access::RemoteWrite);
        let receipts = receipts.map_err(|refusal| refusal.cause)?;
        let application = Application {
            endpoint: transport.endpoint(),
            credits,
            mtu,
            receipts_address: receipts.address(),
            receipts_rkey: receipts.rkey(),
        };
        Ok(Self { transport, receipts, application })
    }

    /// What to tell the agent.
    pub fn application(&self) -> &Application {
        &self.application
    }

    /// Connects to the node, and posts a receive for each credit.
    pub fn accept(self, grant: Grant, timing: Timing) -> Result<Client<T>, HandshakeError> {
        let Self { mut transport, receipts, application } = self;
        transport.connect(grant.peer)?;
        (0..application.credits).try_for_each(|_| transport.post_receive())?;
        Ok(Client::new(transport, grant, receipts, application.credits, timing))
    }
}
