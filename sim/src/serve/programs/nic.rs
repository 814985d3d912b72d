//! One connection of a program, on its process's RNIC.

use std::collections::HashMap;
use std::iter;
use std::ops::Range;
use std::time::{Duration, Instant};

use dpu_client_core::simulated::messages::{
    Answer, MAX_PART_BYTES, News, Order, Rest, Verb, encode,
};
use dpu_client_core::transport::Region;
use dpu_client_core::{DeviceView, Transport, TransportError};

use super::Outlet;
use crate::rnic::{Rnic, SimTransport};
use crate::time::Picos;
use crate::{World, WorldError};

/// A request's buffer has less than half of this, and the library rounds that up.
const MAX_REGION_BYTES: usize = 8 << 30;

pub struct Nic {
    /// Its regions are copies of the program's.
    transport: SimTransport,
    regions: HashMap<u32, Region>,
    outlet: Outlet,
    turns: u64,
    /// The library's turn, while it has one.
    turn: Option<Turn>,
    /// The time that passed during its turns, because it was stopped. Its own clock leaves that
    /// out, or else what it posts on waking would have timed out already.
    missed: Picos,
    alarm: Option<Duration>,
    is_awaited: bool,
    is_aborted: bool,
}

#[derive(Clone, Copy)]
struct Turn {
    start: Picos,
    /// When the library last showed that it is at work.
    heard_at: Instant,
}

impl Nic {
    pub fn open(rnic: &Rnic, outlet: Outlet) -> Self {
        let transport = rnic.open_with_stripes();
        transport.take_writes();
        outlet.send(encode(
            &News::Answer(Answer::Opened(transport.endpoint(), transport.stripes())),
            &[],
        ));
        Self {
            transport,
            regions: HashMap::new(),
            outlet,
            turns: 0,
            turn: None,
            missed: Picos::ZERO,
            alarm: None,
            is_awaited: false,
            is_aborted: false,
        }
    }

    pub fn dismiss(self, reason: &str) {
        self.tell(&News::Ended(reason.into()), &[]);
    }

    pub fn is_live(&self) -> bool {
        !self.is_aborted
    }

    /// Whether its program waits for it.
    pub fn is_awaited(&self) -> bool {
        self.is_awaited && self.is_live()
    }

    pub fn has_turn_since(&self) -> Option<Instant> {
        self.turn.filter(|_| self.is_live()).map(|turn| turn.heard_at)
    }

    /// When its library wants a turn.
    pub fn alarm(&self) -> Option<Picos> {
        let alarm = self.alarm.filter(|_| self.is_live() && self.turn.is_none());
        alarm.map(|alarm| Picos::from(alarm) + self.missed)
    }

    /// The inner error ends only this connection.
    pub fn obey(
        &mut self,
        process: i32,
        order: Order,
        bytes: &[u8],
        world: &mut World,
    ) -> Result<Result<(), TransportError>, WorldError> {
        self.turn.iter_mut().for_each(|turn| turn.heard_at = Instant::now());
        match order {
            Order::Verb(verb) => return Ok(self.drive(process, verb, bytes)),
            Order::Begin => {
                world.feed_watchdog();
                world.network().schedule_outage();
                let time = self.begin_turn(world.now());
                self.answer(Answer::Time(time));
            }
            Order::Rest(rest) => self.rest(rest, world.now()),
            Order::Time => self.answer(Answer::Time(world.now().into())),
            Order::KeepWallTime => {}
            Order::Counters => {
                world.feed_watchdog();
                self.answer(Answer::Counters(world.counters()?));
            }
        }
        Ok(Ok(()))
    }

    fn drive(&mut self, process: i32, verb: Verb, bytes: &[u8]) -> Result<(), TransportError> {
        match verb {
            Verb::Connect(peer) => self.transport.connect(peer),
            Verb::ConnectStripes(peer, numbers) => self.transport.connect_stripes(peer, numbers),
            Verb::Register { length, access } => {
                let copy = vec![0; length.min(MAX_REGION_BYTES)].into();
                let region = self.transport.register(copy, 0..length, access);
                self.announce(region.map_err(|refusal| refusal.cause)?);
                Ok(())
            }
            Verb::Share { descriptor, rights } => {
                let view = DeviceView::of_process(process, descriptor);
                let region =
                    self.transport.share(&view.map_err(TransportError::Device)?.0, rights)?;
                self.announce(region);
                Ok(())
            }
            Verb::Store { rkey, offset } => {
                let region = self.regions.get(&rkey).ok_or(TransportError::UnknownRegion)?;
                self.transport.store(region, offset, bytes)
            }
            Verb::Deregister { rkey } => {
                let region = self.regions.remove(&rkey).ok_or(TransportError::UnknownRegion)?;
                self.transport.deregister(region).map(drop)
            }
            Verb::Send(peer) => match self.transport.post_send(peer, bytes) {
                // It is as good as lost.
                Err(TransportError::QueueFull) => Ok(()),
                outcome => outcome,
            },
            Verb::Receive => self.transport.post_receive(),
            Verb::Abort => {
                self.is_aborted = true;
                self.transport.abort()
            }
        }
    }

    fn announce(&mut self, region: Region) {
        self.answer(Answer::Region { address: region.address, rkey: region.rkey });
        self.regions.insert(region.rkey, region);
    }

    /// Gives the library a turn, if there are completions or its alarm is due. Tells whether there
    /// were completions.
    pub fn give_turn(&mut self, is_interrupted: bool, now: Picos) -> bool {
        let poll = || is_interrupted.then(|| self.transport.poll().ok())??;
        let completions = Vec::from_iter(iter::from_fn(poll));
        let has_completions = !completions.is_empty();
        if !self.is_live() || !has_completions && self.alarm().is_none_or(|alarm| alarm > now) {
            return false;
        }
        for (rkey, range) in self.transport.take_writes() {
            self.pass_on(rkey, range);
        }
        self.turns += 1;
        let time = self.begin_turn(now);
        self.tell(&News::Turn { time, completions }, &[]);
        has_completions
    }

    /// Sends the program what the node has written, unless the region has gone since.
    fn pass_on(&self, rkey: u32, range: Range<usize>) {
        let Some(region) = self.regions.get(&rkey) else { return };
        for offset in range.clone().step_by(MAX_PART_BYTES) {
            let mut bytes = vec![0; MAX_PART_BYTES.min(range.end - offset)];
            self.transport.peek(region, offset, &mut bytes).expect("they have been written");
            self.tell(&News::Written { rkey, offset }, &bytes);
        }
    }

    /// Gives the time by the connection's clock, which stands still until the library rests.
    fn begin_turn(&mut self, now: Picos) -> Duration {
        let turn = self.turn.get_or_insert(Turn { start: now, heard_at: Instant::now() });
        (turn.start - self.missed).into()
    }

    fn rest(&mut self, Rest { turns, alarm, is_waiting }: Rest, now: Picos) {
        (self.alarm, self.is_awaited) = (alarm, is_waiting);
        if let Some(turn) = self.turn.take_if(|_| turns == self.turns) {
            self.missed = self.missed + (now - turn.start);
        }
    }

    fn answer(&self, answer: Answer) {
        self.tell(&News::Answer(answer), &[]);
    }

    fn tell(&self, news: &News, bytes: &[u8]) {
        self.outlet.send(encode(news, bytes));
    }
}
