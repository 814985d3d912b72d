//! One client: cuts what it sends into commands, and writes their replies in order.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::mem;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use super::rounds::{Batch, Cache};
use super::task::{Parsed, Task, Value};
use super::{Gateway, text};
use crate::abi::MAX_VALUE_BYTES;

/// A `get` of thousands of keys has room.
const MAX_LINE_BYTES: u64 = 1 << 20;
const READ_BYTES: usize = 16 << 10;
/// A client that reads nothing of its replies for this long is dropped.
const WRITE_PATIENCE: Duration = Duration::from_secs(60);
/// How long, and for how many bytes, a client that is dropped may go on sending.
const LINGER: (Duration, u64) = (Duration::from_secs(1), 4 * MAX_LINE_BYTES);
/// What every request of the binary protocol starts with.
const BINARY_MAGIC: u8 = 0x80;

/// The socket, and the commands that have been read from it but have yet to run.
///
/// Reading from it first runs those. So commands that have arrived together run together, and no reply
/// is held back while the gateway waits for more.
struct Client {
    socket: TcpStream,
    cache: Cache,
    batch: Batch,
}

impl Client {
    fn enqueue(&mut self, task: Task) -> io::Result<()> {
        if !self.batch.has_room_for(&task) {
            self.answer()?;
        }
        self.batch.push(task);
        Ok(())
    }

    fn answer(&mut self) -> io::Result<()> {
        self.socket.write_all(&self.cache.run(mem::take(&mut self.batch)))
    }

    /// Closing with unread input would reset the connection, which can destroy the last replies.
    fn end(mut self) -> io::Result<()> {
        self.answer()?;
        self.socket.shutdown(Shutdown::Write)?;
        self.socket.set_read_timeout(Some(LINGER.0))?;
        io::copy(&mut self.socket.take(LINGER.1), &mut io::sink()).map(drop)
    }
}

impl Read for Client {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.answer()?;
        self.socket.read(bytes)
    }
}

pub fn serve(gateway: &Arc<Gateway>, socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    socket.set_write_timeout(Some(WRITE_PATIENCE))?;
    let (cache, batch) = (Cache::new(gateway.clone()), Batch::default());
    let mut client =
        BufReader::with_capacity(READ_BYTES, Client { socket, cache: cache.clone(), batch });
    let last_words = match client.fill_buf()?.first() {
        Some(&BINARY_MAGIC) => Some("CLIENT_ERROR the gateway does not speak the binary protocol"),
        _ => converse(&mut client, &cache)?,
    };
    last_words.map(Task::saying).into_iter().try_for_each(|it| client.get_mut().enqueue(it))?;
    client.into_inner().end()
}

/// Takes commands until the client is done, or must be dropped with the complaint that this gives.
fn converse(client: &mut BufReader<Client>, cache: &Cache) -> io::Result<Option<&'static str>> {
    loop {
        let mut line = Vec::new();
        let length = client.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        let Some(line) = line.strip_suffix(b"\n") else {
            return Ok((length as u64 == MAX_LINE_BYTES).then_some("CLIENT_ERROR line too long"));
        };
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        // A web page can make a browser send commands, as the body of a request.
        if line.ends_with(b" HTTP/1.1") || line.ends_with(b" HTTP/1.0") {
            return Ok(None);
        }
        match text::parse(cache, line) {
            Parsed::Quit => return Ok(None),
            Parsed::Tasks(mut tasks) => tasks.try_for_each(|it| client.get_mut().enqueue(it))?,
            Parsed::Storing(length @ ..=MAX_VALUE_BYTES, task) => {
                let mut value = vec![0; length + 2];
                client.read_exact(&mut value)?;
                let is_whole = value.split_off(length) == b"\r\n";
                let value = if is_whole { Value::Whole(value) } else { Value::Unterminated };
                client.get_mut().enqueue(task(value))?;
            }
            Parsed::Storing(length, task) => {
                client.get_mut().enqueue(task(Value::TooLarge))?;
                io::copy(&mut client.by_ref().take(length as u64 + 2), &mut io::sink())?;
            }
        }
    }
}
