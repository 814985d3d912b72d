//! Clients of a running node's cache, all in the caller's thread.

use std::thread;
use std::time::Instant;

use dpu_client_core::transport::Access;
use dpu_client_core::{Ack, Buffer, CallError, Connection, Request, RequestId};
use dpu_sim::time::Picos;
use dpu_workload::WorkloadError;

use super::driver::Clients;

pub(super) struct Connections {
    connections: Vec<Connection>,
    /// Whose ack is looked for first.
    turn: usize,
    start: Instant,
}

impl Connections {
    pub fn new(connections: Vec<Connection>) -> Self {
        Self { connections, turn: 0, start: Instant::now() }
    }
}

impl Clients for Connections {
    fn now(&self) -> Picos {
        self.start.elapsed().into()
    }

    fn register(
        &mut self,
        client: usize,
        buffer: &mut Buffer,
        access: Access,
    ) -> Result<(), WorkloadError> {
        Ok(match access {
            Access::RemoteRead => self.connections[client].register_input(buffer),
            _ => self.connections[client].register_output(buffer),
        }?)
    }

    fn post(&mut self, client: usize, request: Request) -> RequestId {
        self.connections[client].async_post_req(request)
    }

    /// Looks once at each connection.
    fn wait(&mut self, _: Picos) -> Result<Option<(usize, Ack)>, WorkloadError> {
        for _ in 0..self.connections.len() {
            self.turn = (self.turn + 1) % self.connections.len();
            if let Some(ack) = self.connections[self.turn].async_ack_req() {
                return Ok(Some((self.turn, ack)));
            }
        }
        thread::yield_now();
        Ok(None)
    }

    fn explain(&mut self, cause: CallError) -> WorkloadError {
        WorkloadError::Request { cause, damaged: 0, sent: 0 }
    }
}
