//! What the agent's machine knows of the network.

use std::fs;
use std::io;
use std::net::{Ipv4Addr, UdpSocket};

use super::routes;

/// The port of the discard service, where a datagram does nothing.
const DISCARD_PORT: u16 = 9;

/// Where frames for an address go first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hop {
    Found([u8; 6]),
    /// This neighbour has been asked for its Ethernet address; look again soon.
    Asking(Ipv4Addr),
    /// Why there is none.
    None(String),
}

/// The agent's machine. No method waits for the network.
pub trait Host {
    /// Whether this is one of its own addresses.
    fn owns(&self, ip: Ipv4Addr) -> bool;

    /// The next hop from the node's link; `None` if it has no way to know.
    fn next_hop(&mut self, ip: Ipv4Addr) -> Option<Hop>;
}

/// The main routing table and the neighbours of the calling thread's network namespace.
#[derive(Clone, Debug, Default)]
pub struct Linux {
    interface: Option<String>,
}

impl Linux {
    /// A machine that reaches the node's link through `interface`. The default has no such link.
    pub fn on(interface: &str) -> io::Result<Self> {
        let devices = table("dev")?;
        let mut names = devices.lines().filter_map(|line| Some(line.split_once(':')?.0.trim()));
        match names.any(|name| name == interface) {
            true => Ok(Self { interface: Some(interface.into()) }),
            false => Err(io::Error::other(format!("there is no interface named `{interface}`"))),
        }
    }
}

impl Host for Linux {
    fn owns(&self, ip: Ipv4Addr) -> bool {
        // Binding alone also succeeds for broadcast addresses. Connecting sends nothing.
        UdpSocket::bind((ip, 0)).and_then(|socket| socket.connect((ip, DISCARD_PORT))).is_ok()
    }

    fn next_hop(&mut self, ip: Ipv4Addr) -> Option<Hop> {
        // A machine never has a neighbour entry for another of its own ports.
        let interface = self.interface.as_deref().filter(|_| !self.owns(ip))?;
        Some(look_up(interface, ip).unwrap_or_else(|error| Hop::None(error.to_string())))
    }
}

fn look_up(interface: &str, ip: Ipv4Addr) -> io::Result<Hop> {
    let Some(neighbour) = routes::first_hop(&table("route")?, interface, ip) else {
        return Ok(Hop::None(format!("the agent's machine has no route to it over {interface}")));
    };
    if let Some(mac) = routes::neighbour(&table("arp")?, interface, neighbour) {
        return Ok(Hop::Found(mac));
    }
    // An empty datagram makes the kernel ask, and needs no privilege.
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    socket.set_nonblocking(true)?;
    socket.send_to(&[], (neighbour, DISCARD_PORT))?;
    Ok(Hop::Asking(neighbour))
}

fn table(name: &str) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(format!("/proc/thread-self/net/{name}"))?).into())
}
