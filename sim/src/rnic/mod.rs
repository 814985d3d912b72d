//! A strict RoCEv2 NIC: the driver's transport, and plain RC queue pairs.
//!
//! It checks everything that a peer could get wrong, and [counts](Counters) what it finds. Where
//! the protocol leaves a choice it takes the one that is harder on the requester: it acknowledges
//! only when asked, reports a gap once, and on a repeated READ abandons the responses queued from
//! that READ on, unless it has a real NIC's [`Style`]. Like Linux 6.1, it fails a queue pair for a
//! repeated READ whose rkey is no longer valid, even an empty one. Packets are made only when the
//! wire is free, one for each queue pair in turn.

mod connection;
mod counters;
mod dcqcn;
mod device;
mod memory;
mod message;
mod neighbours;
mod queue_pair;
mod requester;
mod responder;
mod responses;
mod shared_port;
mod transport;
mod work;

use std::cell::RefCell;
use std::rc::Rc;

pub use counters::{Counters, Discard, Violation};
pub use queue_pair::RcQueuePair;
pub use requester::RequesterConfig;
pub use shared_port::SharedPort;
pub use transport::SimTransport;
pub use work::{Arrival, Event, Outcome, Remote, Work, WorkError};

use dpu_abi::sizes::STRIPES;

use crate::time::{Picos, SimClock};
use crate::wire::Host;
use connection::Connection;
use device::Device;

/// How many READs and atomics may be outstanding on a queue pair, in each direction.
pub const MAX_READS: u8 = 16;
const MAX_MESSAGE: u32 = 1 << 31;

/// How the answer to a READ begins, when the READ is retried from its middle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadResume {
    /// With a Middle or a lone Last, as Linux Soft-RoCE does.
    Continue,
    /// With a First or an Only, like a new READ.
    Restart,
}

/// What a repeated READ does to the responses that follow its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaterResponses {
    /// Those that have not left are never sent.
    Abandoned,
    /// They go on, and the repeat waits behind them.
    Untouched,
    /// All later READs are answered again. The repeat must run to its original's end.
    SentAgain,
}

/// How a real NIC treats a repeated READ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Linux 6.1's Soft-RoCE, after its source.
    Rxe,
    /// Intel's `hfi` driver, after its source.
    Hfi,
    /// NVIDIA's ConnectX, as it is said to behave. Its firmware is closed.
    Mlx5,
}

impl Style {
    /// All three.
    pub const ALL: [Self; 3] = [Self::Rxe, Self::Hfi, Self::Mlx5];
}

/// The choices of one [`Rnic`].
#[derive(Clone, Copy, Debug)]
pub struct RnicConfig {
    /// What an access to host memory takes; 500 ns by default. It delays each datagram, response
    /// and completion, and any number of accesses overlap.
    pub memory_latency: Picos,
    /// How a retried READ is answered; [`ReadResume::Continue`] by default.
    pub read_resume: ReadResume,
    /// [`LaterResponses::Abandoned`] by default.
    pub later_responses: LaterResponses,
    /// The least time between a queue pair's CNPs; 20 µs by default.
    pub cnp_interval: Picos,
    /// Whether CNPs slow it down, as they do by default.
    pub obeys_cnps: bool,
    /// The five-bit timer code of RNR NAKs; by default 1, which is 10 µs.
    pub rnr_timer: u8,
    /// How many messages, and how many receives, a queue pair may have posted; 4,096 by default.
    pub queue_depth: usize,
    /// What its own cable adds to the link's delay, each way; nothing by default.
    pub distance: Picos,
}

impl Default for RnicConfig {
    fn default() -> Self {
        Self {
            memory_latency: Picos::from_nanos(500),
            read_resume: ReadResume::Continue,
            later_responses: LaterResponses::Abandoned,
            cnp_interval: Picos::from_nanos(20_000),
            obeys_cnps: true,
            rnr_timer: 1,
            queue_depth: 4096,
            distance: Picos::ZERO,
        }
    }
}

impl RnicConfig {
    /// The same, but for how it treats a repeated READ.
    pub fn styled(self, style: Style) -> Self {
        let (read_resume, later_responses) = match style {
            Style::Rxe => (ReadResume::Continue, LaterResponses::Untouched),
            Style::Hfi => (ReadResume::Restart, LaterResponses::SentAgain),
            Style::Mlx5 => (ReadResume::Restart, LaterResponses::Abandoned),
        };
        Self { read_resume, later_responses, ..self }
    }
}

/// A handle to a simulated RNIC. Clones are the same device.
#[derive(Clone)]
pub struct Rnic(Rc<RefCell<Device>>);

/// What a network must know after an RNIC has acted.
pub(crate) struct Status {
    pub wants_wire: bool,
    pub has_new_completions: bool,
    pub deadline: Option<Picos>,
}

impl Rnic {
    /// An RNIC outside any network, driven through [`receive`](Self::receive) and
    /// [`transmit`](Self::transmit).
    pub fn new(host: Host, config: RnicConfig, clock: SimClock) -> Self {
        Self(Rc::new(RefCell::new(Device::new(host, config, clock))))
    }

    /// Its addresses.
    pub fn host(&self) -> Host {
        self.0.borrow().host
    }

    /// Creates the two queue pairs and the protection domain of a new connection.
    pub fn open(&self) -> SimTransport {
        let connections = &mut self.0.borrow_mut().connections;
        connections.push(Connection::default());
        SimTransport { device: Rc::clone(&self.0), index: connections.len() - 1 }
    }

    /// The same, with [stripes](dpu_client_core::Transport::stripes).
    pub fn open_with_stripes(&self) -> SimTransport {
        let transport = self.open();
        let connections = &mut self.0.borrow_mut().connections;
        let (first, memory) = (connections.len(), Rc::clone(&connections[transport.index].memory));
        connections.resize_with(first + STRIPES, || Connection {
            memory: memory.clone(),
            ..<_>::default()
        });
        connections[transport.index].stripes = first..first + STRIPES;
        transport
    }

    /// Creates a plain RC queue pair. It costs no time while it is idle.
    pub fn create_rc(&self) -> RcQueuePair {
        let transport = self.open();
        transport.connection().is_plain = true;
        RcQueuePair(transport)
    }

    /// Whether [`poll`](Self::poll) has something to give.
    #[inline]
    pub fn has_event(&self) -> bool {
        let device = self.0.borrow();
        device.events.front().is_some_and(|&(visible_at, ..)| visible_at <= device.clock.get())
    }

    /// Takes the oldest event of any plain queue pair, with the number of that queue pair.
    pub fn poll(&self) -> Option<(u32, Event)> {
        let oldest = self.has_event().then(|| self.0.borrow_mut().events.pop_front())?;
        oldest.map(|(_, number, event)| (number, event))
    }

    /// Handles a frame that has just arrived.
    pub fn receive(&self, frame: &[u8]) {
        let device = &mut *self.0.borrow_mut();
        match &mut device.share {
            Some(share) => share.queue(device.clock.get(), frame),
            None => device.receive(frame),
        }
    }

    /// Makes it one of the RNICs that have `port` between them.
    pub fn share(&self, port: SharedPort) {
        self.0.borrow_mut().share = Some(shared_port::Share::of(port));
    }

    /// Makes the next frame, if one may leave now.
    pub fn transmit(&self) -> Option<Vec<u8>> {
        self.0.borrow_mut().transmit()
    }

    /// What it has seen so far.
    pub fn counters(&self) -> Counters {
        self.0.borrow().counters.clone()
    }

    /// Whether any buffer is still registered, which at the end of a run is a leak.
    pub fn holds_buffers(&self) -> bool {
        self.0.borrow().connections.iter().any(|connection| !connection.memory.borrow().is_empty())
    }

    pub(crate) fn set_doorbell(&self, ring: impl Fn() + 'static) {
        self.0.borrow_mut().doorbell = Box::new(ring);
    }

    /// Does what has fallen due, and reports what it waits for.
    pub(crate) fn catch_up(&self) -> Status {
        let mut device = self.0.borrow_mut();
        device.catch_up();
        Status {
            wants_wire: device.wants_wire(),
            has_new_completions: std::mem::take(&mut device.interrupt),
            deadline: device.next_deadline(),
        }
    }
}
