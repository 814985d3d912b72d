//! The NIC of a program that calls a simulated node. It is a proxy: the RNIC itself is a model in
//! the simulator's process.
//!
//! ```text
//! Session ─────────────── TLS ──────────────► the agent's Service
//!                     (UNIX sockets)                  ⇅
//! Client ⇄ SimulatedTransport ⇄ messages ⇄ RNIC ⇄ link ⇄ the node's RTL
//! ```
//!
//! The simulator never touches the program's memory. It has a copy of each region: inputs are sent
//! to it, and it sends back what the node writes, ahead of the completion. Only
//! [`SharedMemory`](crate::SharedMemory) is mapped by both.
//!
//! It also keeps the time. It gives the library a *turn* for each completion and each timer, and
//! lets no time pass until the library rests again.

pub mod messages;
mod nic;
mod transport;

use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::net::sockopt::socket_peercred;
use rustix::process::geteuid;

pub use nic::SimulatedNic;
pub(crate) use transport::SimulatedTransport;

use messages::{Hello, Purpose};

/// What the address of a simulated node starts with. The path of its socket follows.
pub const PREFIX: &str = "sim:";

/// The socket of a simulated node, if that is what `address` names. `sim:4792` is a host and a port.
pub fn socket_at(address: &str) -> Option<&Path> {
    address.strip_prefix(PREFIX).filter(|rest| rest.parse::<u16>().is_err()).map(Path::new)
}

/// The process at the other end. Each end refuses another user's.
pub fn peer_process(socket: &UnixStream) -> io::Result<i32> {
    let peer = socket_peercred(socket)?;
    match peer.uid == geteuid() {
        true => Ok(peer.pid.as_raw_pid()),
        false => Err(io::Error::other("it belongs to another user")),
    }
}

/// The address by which a process reaches a simulated node through another `port` of its own. That of
/// a real node stays as it is.
pub fn through_port(address: &str, port: u8) -> String {
    match socket_at(address).map(split_port) {
        Some((path, _)) => format!("{PREFIX}{}#{port}", path.display()),
        None => address.into(),
    }
}

fn split_port(path: &Path) -> (&Path, u8) {
    let parts = path.to_str().and_then(|path| path.rsplit_once('#'));
    parts.and_then(|(path, port)| Some((Path::new(path), port.parse().ok()?))).unwrap_or((path, 0))
}

/// Connects to a simulator, and says what for.
pub(crate) fn dial(path: &Path, purpose: Purpose) -> io::Result<UnixStream> {
    let (path, port) = split_port(path);
    let socket = UnixStream::connect(path)?;
    peer_process(&socket)?;
    let hello = messages::encode(&Hello { version: messages::VERSION, purpose, port }, &[]);
    rustix::net::send(&socket, &hello, rustix::net::SendFlags::NOSIGNAL)?;
    Ok(socket)
}
