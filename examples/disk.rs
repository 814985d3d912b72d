//! Ladon's remote memory as a block device: an NBD server whose disk is a region.
//!
//! Run `disk REGION SOCKET` with `DPU_NODE` and `DPU_CREDENTIALS` set, and then
//! `nbd-client -unix SOCKET /dev/nbd0`. The region may be another host's memory, whose CPU does nothing
//! for it, or the node's. See docs/regions.md, and the protocol's own `doc/proto.md`.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Mutex;
use std::{env, thread};

use dpu_direct::{Connection, Region, RegionFault, Request, RequestError, Rights};

/// The requests of one client that are served at a time.
const WORKERS: usize = 8;
/// The protocol's limit for one request.
const MAX_BYTES: u32 = 32 << 20;

const OPTION_MAGIC: &[u8; 8] = b"IHAVEOPT";
const OPTION_REPLY_MAGIC: u64 = 0x0003_e889_0455_65a9;
const REQUEST_MAGIC: u32 = 0x2560_9513;
const REPLY_MAGIC: u32 = 0x6744_6698;

const FIXED_NEWSTYLE: u16 = 1;
const OPTION_EXPORT_NAME: u32 = 1;
const OPTION_INFO: u32 = 6;
const OPTION_GO: u32 = 7;
const REPLY_ACK: u32 = 1;
const REPLY_INFO: u32 = 3;
const REPLY_UNSUPPORTED: u32 = 0x8000_0001;
const HAS_FLAGS: u16 = 1;
const READ_ONLY: u16 = 2;

const READ: u16 = 0;
const WRITE: u16 = 1;
const DISCONNECT: u16 = 2;
const EPERM: u32 = 1;
const EIO: u32 = 5;
const EINVAL: u32 = 22;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, name, socket] = &Vec::from_iter(env::args())[..] else {
        return Err("usage: disk [TENANT/]REGION SOCKET".into());
    };
    let connection = Connection::from_env()?;
    let disk = &Disk { region: connection.open_region(name)?, connection };
    let listener = UnixListener::bind(socket)?;
    eprintln!("serving the {} bytes of {}", disk.region.length, disk.region.name);
    thread::scope(|scope| {
        loop {
            let (client, _) = listener.accept()?;
            scope.spawn(move || disk.serve(&client));
        }
    })
}

struct Disk {
    connection: Connection,
    region: Region,
}

struct Command {
    kind: u16,
    cookie: [u8; 8],
    offset: u64,
    /// Those to write, or room for those to read.
    bytes: Vec<u8>,
}

impl Disk {
    /// Returns when the client leaves, or breaks the protocol.
    fn serve(&self, client: &UnixStream) -> io::Result<()> {
        self.negotiate(client)?;
        let (reading, writing) = (Mutex::new(client), Mutex::new(client));
        let work = || -> io::Result<()> {
            loop {
                let Some(command) = next_command(&reading.lock().unwrap()).ok().flatten() else {
                    return client.shutdown(Shutdown::Read);
                };
                let cookie = command.cookie;
                let (error, bytes) =
                    self.carry_out(command).map_or_else(|it| (it, Vec::new()), |it| (0, it));
                let reply = [&REPLY_MAGIC.to_be_bytes()[..], &error.to_be_bytes(), &cookie, &bytes];
                writing.lock().unwrap().write_all(&reply.concat())?;
            }
        };
        thread::scope(|scope| (0..WORKERS).for_each(|_| drop(scope.spawn(work))));
        Ok(())
    }

    fn negotiate(&self, mut client: &UnixStream) -> io::Result<()> {
        client
            .write_all(&[&b"NBDMAGIC"[..], OPTION_MAGIC, &FIXED_NEWSTYLE.to_be_bytes()].concat())?;
        let _client_flags: [u8; 4] = take(client)?;
        // A write is in the region when it is answered, so there is nothing to flush.
        let flags =
            HAS_FLAGS | if self.region.rights.contains(Rights::WRITE) { 0 } else { READ_ONLY };
        let export =
            [&u64::from(self.region.length).to_be_bytes()[..], &flags.to_be_bytes()].concat();
        while take(client)? == *OPTION_MAGIC {
            let (option, length) =
                (u32::from_be_bytes(take(client)?), u32::from_be_bytes(take(client)?));
            io::copy(&mut client.take(length.into()), &mut io::sink())?;
            let mut reply = |kind: u32, data: &[u8]| {
                let words = [option, kind, data.len() as u32].map(u32::to_be_bytes);
                client.write_all(
                    &[&OPTION_REPLY_MAGIC.to_be_bytes(), words.as_flattened(), data].concat(),
                )
            };
            match option {
                OPTION_EXPORT_NAME => return client.write_all(&[&export[..], &[0; 124]].concat()),
                OPTION_INFO | OPTION_GO => {
                    reply(REPLY_INFO, &[&[0, 0], &export[..]].concat())?;
                    reply(REPLY_ACK, &[])?;
                    if option == OPTION_GO {
                        return Ok(());
                    }
                }
                _ => reply(REPLY_UNSUPPORTED, &[])?,
            }
        }
        Err(io::ErrorKind::InvalidData.into())
    }

    /// Gives the bytes that were read, or an error's number.
    fn carry_out(&self, Command { kind, offset, bytes, .. }: Command) -> Result<Vec<u8>, u32> {
        let place = self.region.at(offset.try_into().or(Err(EINVAL))?);
        let ack = self.connection.call(match kind {
            READ => Request::read(place, bytes.len() as u32).output(bytes),
            WRITE => Request::write(place, bytes),
            _ => return Err(EINVAL),
        });
        match ack.result.as_ref().map_err(RequestError::region_fault) {
            Ok(_) => Ok(ack.output.map_or(Vec::new(), |it| it.to_vec())),
            Err(Some(RegionFault::OutOfBounds)) => Err(EINVAL),
            Err(Some(RegionFault::Forbidden)) => Err(EPERM),
            Err(_) => Err(EIO),
        }
    }
}

/// Gives `None` if the client is done, or makes no sense.
fn next_command(&(mut client): &&UnixStream) -> io::Result<Option<Command>> {
    let (magic, _flags) = (u32::from_be_bytes(take(client)?), take::<2>(client)?);
    let (kind, cookie) = (u16::from_be_bytes(take(client)?), take(client)?);
    let (offset, length) = (u64::from_be_bytes(take(client)?), u32::from_be_bytes(take(client)?));
    if magic != REQUEST_MAGIC || kind == DISCONNECT || length > MAX_BYTES {
        return Ok(None);
    }
    let mut bytes = vec![0; length as usize];
    if kind == WRITE {
        client.read_exact(&mut bytes)?;
    }
    Ok(Some(Command { kind, cookie, offset, bytes }))
}

fn take<const N: usize>(mut client: &UnixStream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    client.read_exact(&mut bytes).map(|()| bytes)
}
