//! Everything outside the node's Ethernet port.

mod cable;
mod capture;
mod clients;
mod far_end;
mod frames;
mod link;
mod outside;
mod port;
mod switch;

use std::collections::VecDeque;
use std::io::{self, Write};

pub(crate) use capture::PcapSink;
pub use clients::client_host;
pub(crate) use clients::client_index;
pub use far_end::FarEnd;
pub use link::{
    Direction, Fate, LinkConfig, LinkCounters, LinkError, Outage, wire_bytes, wire_time,
};
pub use port::{BEAT_BYTES, MAX_FRAME_BYTES, RxBeat};
pub use switch::{QueueCounters, SwitchConfig, SwitchCounters};

use dpu_agent::Setup;

use crate::rnic::{Counters, Rnic, RnicConfig};
use crate::time::{Picos, SimClock};
use crate::wire::Host;
use capture::Capture;
use clients::Clients;
use link::Link;
pub(crate) use port::{RxBuffer, TxBuffer};
use switch::Switch;

/// The addresses of the simulated node.
pub const NODE: Host = Host { mac: Setup::DEFAULT_MAC, ip: Setup::DEFAULT_IP };

type Hook = Box<dyn FnMut(Direction, u64, &mut Vec<u8>) -> Fate>;
type Tap = Box<dyn FnMut(Direction, Picos, &[u8])>;

/// The clients, the switch if there is one, the link, and the buffers of the node's port.
///
/// In each cycle, [`advance`](Self::advance) to its time and then move at most one beat each way:
///
/// ```
/// use dpu_sim::network::{LinkConfig, NODE, Network, client_host};
/// use dpu_sim::{time::Picos, wire::Frame};
///
/// let mut network = Network::new(LinkConfig::default())?;
/// network.inject(Frame::arp_request(client_host(0), NODE.ip).to_bytes());
/// let mut received = Vec::new();
/// for cycle in 0..300 {
///     network.advance(Picos::CYCLE * cycle);
///     if let Some(beat) = network.rx_beat() {
///         received.extend_from_slice(beat.bytes);
///         network.take_rx_beat();
///     }
/// }
/// assert_eq!(received.len(), 60);
/// # Ok::<(), dpu_sim::network::LinkError>(())
/// ```
pub struct Network {
    clock: SimClock,
    /// Nothing happens before this time, unless a doorbell rings.
    quiet_until: Picos,
    clients: Clients,
    switch: Option<Switch>,
    far_end: FarEnd,
    injected: VecDeque<Vec<u8>>,
    to_node: Link,
    from_node: Link,
    rx: RxBuffer,
    tx: TxBuffer,
    hook: Option<Hook>,
    taps: Vec<Tap>,
    capture: Option<Capture>,
    rx_overflows: u64,
    unclaimed: u64,
}

/// What became of the frames on a [`Network`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NetworkCounters {
    /// The link towards the node.
    pub to_node: LinkCounters,
    /// The link towards the clients.
    pub from_node: LinkCounters,
    /// Frames lost because the node's receive buffer had no room when their last bit arrived.
    pub rx_overflows: u64,
    /// Frames of the node that were never sent: over 8 KiB, or with a gap in `tkeep`.
    pub tx_malformed: u64,
    /// Frames of the node for an Ethernet address that no client has, or wrongly wrapped.
    pub unclaimed: u64,
    /// The switch; all zero without one.
    pub switch: SwitchCounters,
    /// The sum over all clients.
    pub rnics: Counters,
}

impl NetworkCounters {
    /// The frames that the link's faults struck, in both directions together.
    pub fn link_faults(&self) -> [(&'static str, u64); 4] {
        let both_ways =
            |count: fn(LinkCounters) -> u64| count(self.to_node) + count(self.from_node);
        [
            ("lost", both_ways(|link| link.lost)),
            ("reordered", both_ways(|link| link.reordered)),
            ("duplicated", both_ways(|link| link.duplicated)),
            ("corrupted", both_ways(|link| link.corrupted)),
        ]
    }
}

/// Events of the same picosecond happen in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    ArrivalAtNode,
    ArrivalAtClient,
    ClientDeadline,
    Switch,
    StartToNode,
    StartFromNode,
}

impl Network {
    /// A network without clients, at time zero.
    pub fn new(config: LinkConfig) -> Result<Self, LinkError> {
        config.check()?;
        Ok(Self {
            clock: SimClock::default(),
            quiet_until: Picos::NEVER,
            clients: Clients::default(),
            switch: config.switch.map(|switch| Switch::new(switch, config.seed)),
            far_end: FarEnd::default(),
            injected: VecDeque::new(),
            to_node: Link::new(config, Direction::ToNode),
            from_node: Link::new(config, Direction::FromNode),
            rx: RxBuffer::new(port::BUFFER_BEATS),
            tx: TxBuffer::new(port::BUFFER_BEATS),
            hook: None,
            taps: Vec::new(),
            capture: None,
            rx_overflows: 0,
            unclaimed: 0,
        })
    }

    /// Attaches a client. Clients are indexed from zero, and have the addresses of [`client_host`].
    pub fn add_client(&mut self, config: RnicConfig) -> Rnic {
        self.clients.add(config, self.clock.clone())
    }

    /// Lets other clients reach this one, with the delay and the rate at which they reach the node.
    /// Such frames meet no faults, and no capture shows them.
    pub fn open_to_peers(&mut self, rnic: &Rnic) {
        self.clients.have_peers.insert(client_index(rnic.host().ip));
    }

    /// The clock that [`advance`](Self::advance) moves.
    pub fn clock(&self) -> &SimClock {
        &self.clock
    }

    /// Shows `hook` each frame as it enters the link, with its direction and its index in that
    /// direction, from zero. The hook may alter the frame, and decides its fate.
    pub fn set_hook(&mut self, hook: impl FnMut(Direction, u64, &mut Vec<u8>) -> Fate + 'static) {
        self.hook = Some(Box::new(hook));
    }

    /// Shows `tap` what a pcap would hold, with the time of each frame's first bit. Inbound frames
    /// are shown as they set out, so that time may lie ahead.
    pub fn add_tap(&mut self, tap: impl FnMut(Direction, Picos, &[u8]) + 'static) {
        self.taps.push(Box::new(tap));
    }

    /// Lets the link's [`Outage`] count from now. Only the first call has an effect.
    pub fn schedule_outage(&mut self) {
        self.to_node.schedule_outage(self.clock.get());
        self.from_node.schedule_outage(self.clock.get());
    }

    /// Sends any bytes to the node as a frame, ahead of the clients' next turns.
    pub fn inject(&mut self, frame: Vec<u8>) {
        self.injected.push_back(frame);
        self.quiet_until = Picos::ZERO;
    }

    /// Starts a pcap of the node's port, stamped with the simulated time of each frame's first
    /// bit. It shows inbound frames after the link's faults, and outbound frames before them.
    pub fn start_capture(&mut self, sink: impl Write + 'static) {
        self.capture = Some(Capture::new(Box::new(sink)));
    }

    /// Completes the pcap, if there is one, and reports the first error in writing it.
    pub fn finish_capture(&mut self) -> io::Result<()> {
        self.capture.take().map_or(Ok(()), |capture| capture.finish(self.clock.get()))
    }

    /// Lets everything happen that is due up to and including `now`.
    #[inline]
    pub fn advance(&mut self, now: Picos) {
        if now >= self.quiet_until || self.clients.doorbell_rang() {
            self.run_events(now);
        }
        self.clock.advance(now);
    }

    /// The earliest time at which anything happens or a beat is offered, or `None` if the network
    /// is idle. While the node and the software are idle too, a simulation can skip to it.
    pub fn next_event(&self) -> Option<Picos> {
        if self.clients.doorbell_rang() {
            return Some(self.clock.get());
        }
        let next = self.earliest().0.min(self.rx.next_beat_at());
        (next != Picos::NEVER).then(|| next.max(self.clock.get()))
    }

    /// Takes the index of a client that has new completions, so that others need not be polled.
    #[inline]
    pub fn take_interrupt(&mut self) -> Option<usize> {
        self.clients.interrupts.pop()
    }

    /// The beat that the port offers the node in this cycle.
    #[inline]
    pub fn rx_beat(&self) -> Option<RxBeat<'_>> {
        self.rx.beat(self.clock.get())
    }

    /// Accepts the offered beat. The next comes a cycle later at the earliest.
    ///
    /// # Panics
    /// If no beat is offered.
    #[inline]
    pub fn take_rx_beat(&mut self) {
        self.rx.take(self.clock.get());
    }

    /// Whether the port accepts a beat from the node in this cycle.
    #[inline]
    pub fn tx_ready(&self) -> bool {
        self.tx.is_ready(self.clock.get())
    }

    /// Hands the port a beat: `tdata` with byte 0 first, `tkeep` and `tlast`.
    ///
    /// # Panics
    /// Unless [`tx_ready`](Self::tx_ready).
    #[inline]
    pub fn push_tx_beat(&mut self, data: &[u8; BEAT_BYTES], keep: u64, last: bool) {
        self.tx.push(self.clock.get(), data, keep, last);
        if last {
            self.quiet_until = Picos::ZERO;
        }
    }

    /// What has become of the frames so far. It visits every client.
    pub fn counters(&self) -> NetworkCounters {
        NetworkCounters {
            to_node: self.to_node.counters,
            from_node: self.from_node.counters,
            rx_overflows: self.rx_overflows,
            tx_malformed: self.tx.malformed,
            unclaimed: self.unclaimed,
            switch: self.switch.as_ref().map(|switch| switch.counters).unwrap_or_default(),
            rnics: self.clients.rnics().map(Rnic::counters).sum(),
        }
    }

    /// The next event. A time in the past means at once: the wire was free before it was wanted.
    fn earliest(&self) -> (Picos, Event) {
        let (clients_wait, switch_acts) = match &self.switch {
            Some(switch) => (switch.has_frame_for_node(), switch.next_event(&self.clients)),
            None => (self.clients.want_wire(), Picos::NEVER),
        };
        let clients_wait = clients_wait || !self.injected.is_empty();
        (self.to_node.next_arrival(), Event::ArrivalAtNode)
            .min((self.from_node.next_arrival(), Event::ArrivalAtClient))
            .min((self.clients.next_deadline(), Event::ClientDeadline))
            .min((switch_acts, Event::Switch))
            .min((self.to_node.next_start(clients_wait), Event::StartToNode))
            .min((self.from_node.next_start(self.tx.has_frame()), Event::StartFromNode))
    }

    fn run_events(&mut self, until: Picos) {
        self.clients.answer_doorbells();
        loop {
            let (time, event) = self.earliest();
            if time > until || time == Picos::NEVER {
                self.quiet_until = time;
                return;
            }
            self.clock.advance(time);
            match event {
                Event::ArrivalAtNode => {
                    if let Some(frame) = self.to_node.take_arrival() {
                        self.rx_overflows += u64::from(!self.rx.store(frame));
                    }
                }
                Event::ArrivalAtClient => {
                    if let Some(frame) = self.from_node.take_arrival() {
                        self.hand_to_clients(&frame);
                    }
                }
                Event::ClientDeadline => self.clients.meet_deadline(),
                Event::Switch => {
                    if let Some(switch) = &mut self.switch {
                        switch.act(self.clock.get(), &mut self.clients);
                    }
                }
                Event::StartToNode => self.start_to_node(self.clock.get()),
                Event::StartFromNode => self.start_from_node(self.clock.get()),
            }
        }
    }

    fn hand_to_clients(&mut self, frame: &[u8]) {
        let frame = &*self.far_end.open(frame).unwrap_or_default();
        let receivers = self.clients.receivers(frame);
        self.unclaimed += u64::from(receivers.is_empty());
        for client in receivers {
            match &mut self.switch {
                Some(switch) => switch.forward_to(client, self.clock.get(), frame.to_vec()),
                None => self.clients.deliver(client, frame),
            }
        }
    }

    fn take_from_clients(&mut self) -> Option<Vec<u8>> {
        let frame = match &mut self.switch {
            Some(switch) => switch.take_frame_for_node(),
            None => self.clients.next_in_line().and_then(|client| self.clients.transmit(client)),
        };
        let frame = frame?;
        let Some(neighbour) = self.clients.neighbour_for(&frame) else {
            return Some(self.far_end.wrap(frame));
        };
        let arrival = self.to_node.pass_by(self.clock.get(), frame.len());
        self.clients.deliver_at(neighbour, arrival, frame);
        None
    }

    fn start_to_node(&mut self, now: Picos) {
        let frame = self.to_node.release(now).or_else(|| {
            let frame = self.injected.pop_front().or_else(|| self.take_from_clients())?;
            self.admit(Direction::ToNode, frame)
        });
        let Some(frame) = frame else { return };
        let (first_bit, frame) = self.to_node.launch(now, frame);
        for tap in &mut self.taps {
            tap(Direction::ToNode, first_bit, &self.far_end.reopen(frame).unwrap_or(frame.into()));
        }
        if let Some(capture) = &mut self.capture {
            capture.inbound(now, first_bit, frame);
        }
    }

    fn start_from_node(&mut self, now: Picos) {
        let frame = self.from_node.release(now).or_else(|| {
            let mut frame = self.tx.send(now)?;
            for tap in &mut self.taps {
                let carried = self.far_end.open(&frame).unwrap_or((&frame).into());
                tap(Direction::FromNode, now, &carried);
            }
            if let Some(capture) = &mut self.capture {
                link::pad(&mut frame);
                capture.outbound(now, &frame);
            }
            self.admit(Direction::FromNode, frame)
        });
        if let Some(frame) = frame {
            self.from_node.launch(now, frame);
        }
    }

    fn admit(&mut self, direction: Direction, mut frame: Vec<u8>) -> Option<Vec<u8>> {
        let link = match direction {
            Direction::ToNode => &mut self.to_node,
            Direction::FromNode => &mut self.from_node,
        };
        link::pad(&mut frame);
        let index = link.counters.sent;
        let fate = self.hook.as_mut().map_or(Fate::Pass, |hook| hook(direction, index, &mut frame));
        link.admit(self.clock.get(), frame, fate)
    }
}
