//! What joins a server to its peer, and the bounded queues in both directions.

use std::io;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use super::tap::Tap;
use super::{Event, Remote, ServeError};
use super::{Socket, socket};

/// The longest frame that QEMU sends. The node's port drops and counts those that it cannot hold.
pub(super) const MAX_FRAME_BYTES: usize = 68 * 1024;
/// How many frames may wait for the node before the peer must wait too.
const INBOUND_FRAMES: usize = 256;
/// How many frames may wait for the peer before more are dropped.
const OUTBOUND_FRAMES: usize = 1024;

/// The far end of the simulated link. Its reader is a thread that lasts as long as the process.
pub struct Cable(Kind);

enum Kind {
    Socket(Socket),
    Tap(Tap),
}

impl Cable {
    /// Listens on a UNIX socket, for one peer at a time. Each frame follows its length, in four
    /// bytes with the high one first, as with QEMU's `-netdev stream`.
    ///
    /// It replaces a socket on which nobody listens, and removes its own when it is dropped.
    pub fn socket(path: &Path) -> Result<Self, ServeError> {
        Ok(Self(Kind::Socket(Socket::listen(path)?)))
    }

    /// Attaches to a TAP device. If there is none of this name, it makes one for the time being.
    pub fn tap(name: &str) -> Result<Self, ServeError> {
        Tap::open(name).map(Kind::Tap).map(Self)
    }

    pub(super) fn start(&self, server: Remote) -> Intake {
        let (take_place, places) = mpsc::sync_channel(INBOUND_FRAMES);
        let inlet = Inlet { server, take_place };
        match &self.0 {
            Kind::Socket(socket) => socket::start(socket, inlet),
            Kind::Tap(tap) => tap.start(inlet),
        }
        Intake { places, freed: 0 }
    }
}

/// The reader's end of the frames for the node.
pub(super) struct Inlet {
    pub server: Remote,
    take_place: SyncSender<()>,
}

impl Inlet {
    /// Waits for room, and passes a frame on; `false` if the server has stopped.
    pub fn pass(&self, frame: Vec<u8>) -> bool {
        self.take_place.send(()).map(|()| self.server.send(Event::Frame(frame))).is_ok()
    }

    /// Has the node's frames given to `write` from now on, in a thread that ends at its first error.
    pub fn plug_in(&self, mut write: impl FnMut(&[u8]) -> io::Result<()> + Send + 'static) {
        let (outlet, frames) = mpsc::sync_channel::<Vec<u8>>(OUTBOUND_FRAMES);
        thread::spawn(move || frames.iter().try_for_each(|frame| write(&frame)));
        self.server.send(Event::Plugged(Outlet(outlet)));
    }
}

/// The server's end of them.
pub(super) struct Intake {
    places: Receiver<()>,
    freed: u64,
}

impl Intake {
    /// Frees the places of the first `launched` frames, which are on the wire or beyond.
    pub fn make_room(&mut self, launched: u64) {
        while self.freed < launched && self.places.try_recv().is_ok() {
            self.freed += 1;
        }
    }
}

/// The server's end of the frames for the peer.
pub(super) struct Outlet(SyncSender<Vec<u8>>);

impl Outlet {
    /// Tells whether the frame was taken. It never waits.
    pub fn offer(&self, frame: Vec<u8>) -> bool {
        self.0.try_send(frame).is_ok()
    }
}
