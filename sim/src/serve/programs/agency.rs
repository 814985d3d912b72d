//! Who answers the sessions of a node's programs.

use std::time::Instant;

use dpu_agent::service::Origin;

use super::Outlet;
use crate::{World, WorldError};

/// An agent, as a [`Host`](super::Host) sees it. Sessions go by the numbers of their sockets.
pub trait Agency {
    fn open(&mut self, number: u64, origin: Origin, outlet: Outlet);

    fn hear(&mut self, number: u64, bytes: Vec<u8>);

    /// It is told of every socket, whether that is a session or not.
    fn close(&mut self, number: u64);

    /// When it wants its next turn, even if nothing arrives.
    fn due(&self) -> Option<Instant> {
        None
    }

    /// Has its turn.
    fn attend(&mut self, _world: &mut World) -> Result<(), WorldError> {
        Ok(())
    }

    /// The simulator ends.
    fn stop(self, _world: &mut World) -> Result<(), WorldError>
    where
        Self: Sized,
    {
        Ok(())
    }
}
