//! The registers of a node in a simulator, which is another process.
//!
//! The simulator greets an agent on its UNIX socket with one byte, which is [`YOURS`] unless another
//! has the node. The agent then sends [`Order`]s. As over PCIe, only a read is answered.

use std::io::{self, Read, Write};
use std::net::SocketAddrV4;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use dpu_driver::{BusError, RegisterBus};

pub const YOURS: u8 = 1;
/// The simulator greets from a thread that does nothing else.
const GREETING_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The answer is the word, low byte first.
    Read {
        offset: u32,
    },
    Write {
        offset: u32,
        value: u32,
    },
    /// Where the sessions of the simulator's programs are to go.
    Listening(SocketAddrV4),
}

impl Order {
    fn to_bytes(self) -> [[u8; 4]; 3] {
        let words = match self {
            Self::Read { offset } => [0, offset, 0],
            Self::Write { offset, value } => [1, offset, value],
            Self::Listening(address) => [2, address.ip().to_bits(), address.port().into()],
        };
        words.map(u32::to_le_bytes)
    }

    /// `None` at the end of the socket, or of all that makes sense on it.
    pub fn read(source: &mut impl Read) -> Option<Self> {
        let mut words = [[0; 4]; 3];
        source.read_exact(words.as_flattened_mut()).ok()?;
        Some(match words.map(u32::from_le_bytes) {
            [0, offset, _] => Self::Read { offset },
            [1, offset, value] => Self::Write { offset, value },
            [2, ip, port] => Self::Listening(SocketAddrV4::new(ip.into(), port.try_into().ok()?)),
            _ => return None,
        })
    }
}

/// The agent's end. It waits for as long as the simulator takes.
pub struct RemoteBus(UnixStream);

impl RemoteBus {
    /// Keeps other agents off the node, as [`MappedRegisters::claim`](crate::MappedRegisters::claim) does.
    pub fn claim(path: &Path) -> io::Result<Self> {
        let (mut socket, mut greeting) = (UnixStream::connect(path)?, [0]);
        socket.set_read_timeout(Some(GREETING_PATIENCE))?;
        let silent = |_| io::Error::other("it is not the socket of `dpu serve --registers`");
        socket.read_exact(&mut greeting).map_err(silent)?;
        socket.set_read_timeout(None)?;
        if greeting == [YOURS] { Ok(Self(socket)) } else { Err(crate::mapped::in_use()) }
    }

    /// Has the simulator pass its programs' sessions on to `address`.
    pub fn announce(&mut self, address: SocketAddrV4) -> io::Result<()> {
        self.send(Order::Listening(address))
    }

    fn send(&mut self, order: Order) -> io::Result<()> {
        self.0.write_all(order.to_bytes().as_flattened())
    }
}

impl RegisterBus for RemoteBus {
    fn read(&mut self, offset: u32) -> Result<u32, BusError> {
        let mut word = [0; 4];
        let answered =
            self.send(Order::Read { offset }).and_then(|()| self.0.read_exact(&mut word));
        answered.map(|()| u32::from_le_bytes(word)).map_err(|_| BusError::NoAnswer(offset))
    }

    fn write(&mut self, offset: u32, value: u32) -> Result<(), BusError> {
        self.send(Order::Write { offset, value }).map_err(|_| BusError::NoAnswer(offset))
    }
}
