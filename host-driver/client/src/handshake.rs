//! A client's part in making a connection.

use dpu_abi::raap::{MAX_CREDITS, Receipt};
use dpu_protocol::handshake::{Application, Grant};
use hdl_gen::Bundle;

use crate::transport::{Access, Mtu, Region};
use crate::{Client, ConnectError, Timing, Transport};

/// A client that is waiting for its [`Grant`].
pub struct Applicant<T: ?Sized> {
    transport: Box<T>,
    receipts: Region,
    application: Application,
}

impl<T: Transport + ?Sized> Applicant<T> {
    /// Prepares `transport` for a connection with this many credits.
    pub fn new(mut transport: Box<T>, credits: usize, mtu: Mtu) -> Result<Self, ConnectError> {
        check_credits(credits)?;
        let length = credits * Receipt::BYTES;
        let receipts = transport.register(vec![0; length].into(), 0..length, Access::RemoteWrite);
        let receipts = receipts.map_err(|refusal| refusal.cause)?;
        let application = Application {
            endpoint: transport.endpoint(),
            credits,
            mtu,
            receipts_address: receipts.address,
            receipts_rkey: receipts.rkey,
            stripes: transport.stripes(),
        };
        Ok(Self { transport, receipts, application })
    }

    /// Does not offer the transport's stripes.
    pub fn without_stripes(mut self) -> Self {
        self.application.stripes = None;
        self
    }

    /// What to tell the agent.
    pub fn application(&self) -> &Application {
        &self.application
    }

    /// Connects to the node, and posts a receive for each credit.
    pub fn accept(self, grant: Grant, timing: Timing) -> Result<Client<T>, ConnectError> {
        let Self { mut transport, receipts, application } = self;
        transport.connect(grant.peer)?;
        grant.stripes.map_or(Ok(()), |numbers| transport.connect_stripes(grant.peer, numbers))?;
        (0..application.credits).try_for_each(|_| transport.post_receive())?;
        Ok(Client::new(transport, grant, receipts, application.credits, timing))
    }
}

pub(crate) fn check_credits(credits: usize) -> Result<(), ConnectError> {
    let rule = format!("a connection has from 1 to {MAX_CREDITS} credits, not {credits}");
    if (1..=MAX_CREDITS).contains(&credits) { Ok(()) } else { Err(ConnectError::BadOption(rule)) }
}
