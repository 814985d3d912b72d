//! The threads that accept programs and carry their bytes, so that the simulator waits for none.

use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use dpu_client_core::simulated::messages::{self, Hello, News, Order, Purpose, VERSION};
use dpu_client_core::simulated::peer_process;

use crate::serve::{Event, Remote, ServeError, Socket};

/// How long the listener rests when the process has no descriptor left.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Names a program's socket.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub node: usize,
    /// Counts the node's sockets.
    pub number: u64,
    pub process: i32,
    pub port: u8,
}

/// What has come on a [`Line`].
pub enum Heard {
    Opened(Purpose, Outlet),
    Session(Vec<u8>),
    Order(Order, Vec<u8>),
    Closed,
}

/// The way back to a program. Dropping it closes the socket, once all has been sent.
pub struct Outlet(Sender<Vec<u8>>);

impl Outlet {
    /// It never waits. What a program can be owed is bounded by the outputs that it has lent.
    pub fn send(&self, bytes: Vec<u8>) {
        // If the program has gone, its reader says so.
        let _ = self.0.send(bytes);
    }
}

/// Accepts this user's programs for as long as the process lasts.
pub fn start(socket: &Socket, node: usize, server: Remote) -> Result<(), ServeError> {
    socket.make_private()?;
    let listener = socket.listener();
    thread::spawn(move || {
        for (number, peer) in (0..).zip(listener.incoming()) {
            let admitted = peer.and_then(|peer| {
                let Ok(process) = peer_process(&peer) else { return Ok(()) };
                let (line, server) = (Line { node, number, process, port: 0 }, server.clone());
                thread::Builder::new().spawn(move || attend(peer.into(), line, &server)).map(drop)
            });
            admitted.unwrap_or_else(|_| thread::sleep(RETRY_PAUSE));
        }
    });
    Ok(())
}

fn attend(peer: Arc<UnixStream>, line: Line, server: &Remote) -> io::Result<()> {
    let mut source = BufReader::new(&*peer);
    let (Hello { version, purpose, port }, _) = messages::read(&mut source)?;
    let outlet = start_writer(peer.clone())?;
    if version != VERSION {
        let reason = "the library and the simulator are of different releases".into();
        outlet.send(messages::encode(&News::Ended(reason), &[]));
        return Ok(());
    }
    let pass = |heard| server.send(Event::Program(Line { port, ..line }, heard));
    pass(Heard::Opened(purpose, outlet));
    while let Some(heard) = listen(&mut source, purpose) {
        pass(heard);
    }
    pass(Heard::Closed);
    peer.shutdown(Shutdown::Both)
}

fn listen(source: &mut impl BufRead, purpose: Purpose) -> Option<Heard> {
    match purpose {
        Purpose::Nic => {
            messages::read(source).ok().map(|(order, bytes)| Heard::Order(order, bytes))
        }
        Purpose::Session => {
            let bytes = source.fill_buf().ok().filter(|bytes| !bytes.is_empty())?.to_vec();
            source.consume(bytes.len());
            Some(Heard::Session(bytes))
        }
    }
}

fn start_writer(peer: Arc<UnixStream>) -> io::Result<Outlet> {
    let (outlet, queue) = mpsc::channel::<Vec<u8>>();
    thread::Builder::new().spawn(move || {
        let _ = queue.iter().try_for_each(|bytes| (&*peer).write_all(&bytes));
        peer.shutdown(Shutdown::Both)
    })?;
    Ok(Outlet(outlet))
}
