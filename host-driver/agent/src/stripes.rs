//! Lends connections the queue pairs that nobody needs, as their stripes.
//!
//! They count as free, and are taken back when they are wanted. Their client is not told: its own
//! stripes just stay idle.

use dpu_abi::registers::{self as map, QpAction, QpCommand, QpPath, QpState, StripesCommand};
use dpu_abi::sizes::STRIPES;
use dpu_driver::{RegisterBus, Registers};
use dpu_protocol::handshake::Stripes;
use hdl_gen::U;

use super::pool::Lease;
use super::{Agent, MAX_DRAIN_POLLS, Result, qp_number};

impl<B: RegisterBus + ?Sized> Agent<B> {
    /// Opens a queue pair for each of the client's `peers`, like the connection's `own`, if the node has them.
    pub(super) fn lend_stripes(
        &mut self,
        connection: u16,
        own: QpCommand,
        peers: Option<Stripes>,
    ) -> Result<Option<Stripes>> {
        let Some(peers) = peers else { return Ok(None) };
        let Some(leases) = self.pool.take_run::<STRIPES>() else { return Ok(None) };
        let (numbers, first) = (leases.each_ref().map(|it| it.qp_number), leases[0].connection);
        self.books.stripes.insert(connection, leases);
        self.record(connection)?;
        for (number, peer) in numbers.into_iter().zip(peers) {
            let path =
                QpPath { number: U::new(number.into()), peer_qp: qp_number(peer)?, ..own.path };
            if self.bus.command(map::QUEUE_PAIR, QpCommand { path, ..own })?.holds_work {
                return self.take_stripes_back(connection).map(|_| None);
            }
        }
        self.bus.command(map::SET_STRIPES, StripesCommand { connection, first, enable: true })?;
        Ok(Some(numbers))
    }

    /// Ends the striping of new work, and tells whether earlier work is still under way.
    pub(super) fn end_striping(&mut self, connection: u16) -> Result<bool> {
        let none = StripesCommand { connection, first: 0, enable: false };
        Ok(self.bus.command(map::SET_STRIPES, none)?)
    }

    /// Fails the work of a connection's stripes, and tells whether they still hold any.
    pub(super) fn close_stripes(&mut self, connection: u16) -> Result<bool> {
        let mut holds_work = false;
        for lease in self.stripes_of(connection) {
            holds_work |= self.act_on_queue_pair(&lease, QpAction::Close)?.holds_work;
        }
        Ok(holds_work)
    }

    /// Frees a connection's stripes without harm to its work; `false` if that must be tried again.
    pub(super) fn take_stripes_back(&mut self, connection: u16) -> Result<bool> {
        if !self.books.stripes.contains_key(&connection) {
            return Ok(true);
        }
        if self.end_striping(connection)? || self.close_stripes(connection)? {
            return Ok(false);
        }
        let leases = self.books.stripes.remove(&connection).into_iter().flatten();
        leases.for_each(|lease| self.pool.give_back(lease));
        self.record(connection).map(|()| true)
    }

    /// Takes stripes back if no other queue pair is free.
    pub(super) fn free_any_queue_pair(&mut self) -> Result<()> {
        if self.pool.vacancy().queue_pairs > 0 {
            return Ok(());
        }
        self.take_back_one_of(&Vec::from_iter(self.books.stripes.keys().copied()))
    }

    /// Takes those stripes back, if any, that have the index of the queue pair `number`.
    pub(super) fn free_queue_pair(&mut self, number: u32) -> Result<()> {
        let index = self.pool.index_of(number);
        let holders = self.books.stripes.iter();
        let holders = holders.filter(|(_, leases)| leases.iter().any(|it| it.connection == index));
        self.take_back_one_of(&Vec::from_iter(holders.map(|(&connection, _)| connection)))
    }

    fn take_back_one_of(&mut self, holders: &[u16]) -> Result<()> {
        for &holder in holders.iter().cycle().take(MAX_DRAIN_POLLS as usize) {
            if self.take_stripes_back(holder)? {
                break;
            }
        }
        Ok(())
    }

    /// The state of a connection's own queue pair, and those of its stripes.
    pub(super) fn states_of(&mut self, connection: u16) -> Result<Vec<QpState>> {
        let leases =
            [self.lease(connection)?.clone()].into_iter().chain(self.stripes_of(connection));
        leases.map(|it| Ok(self.act_on_queue_pair(&it, QpAction::Query)?.state)).collect()
    }

    fn stripes_of(&self, connection: u16) -> Vec<Lease> {
        self.books.stripes.get(&connection).map_or_else(Vec::new, |leases| leases.to_vec())
    }
}
