//! Ladon's Ethernet over shared memory: a TAP device whose frames travel by copies between regions.
//!
//! Run `ethernet NUMBER STATIONS` on each station, numbered from 0, with the credentials of one tenant in
//! `DPU_CREDENTIALS` and the node in `DPU_NODE`. Each makes the device `dpu0`. See docs/regions.md.
//!
//! A station exports a ring for each sender. A sender writes frames into its ring, then raises that
//! ring's count and notifies. As on any Ethernet, a frame for which there is no room is lost.

use std::convert::Infallible;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, mpsc};
use std::{env, iter, process, thread};

use dpu_direct::{Connection, Region, Request, SharedMemory, Sharing};
use tun_rs::{DeviceBuilder, Layer, SyncDevice};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const MTU: u16 = 8000;
/// A station's address is this and its number.
const MAC_START: [u8; 5] = [2, b'd', b'p', b'u', 0];

/// A ring starts with two words: how many frames have been written, and how many taken.
const COUNTS_BYTES: usize = 16;
/// Each slot has a frame's length in two bytes, and the frame.
const SLOT_BYTES: usize = 8192;
const SLOTS: u64 = 64;
const RING_BYTES: usize = COUNTS_BYTES + SLOTS as usize * SLOT_BYTES;

fn slot(ring: usize, count: u64) -> usize {
    ring + COUNTS_BYTES + (count % SLOTS) as usize * SLOT_BYTES
}

fn main() -> Result<()> {
    let numbers: Option<Vec<u8>> = env::args().skip(1).map(|it| it.parse().ok()).collect();
    let (own, stations) = match numbers.as_deref() {
        Some(&[own, stations]) if own < stations => (own, stations),
        _ => return Err("usage: ethernet NUMBER STATIONS".into()),
    };
    let mut mac = [own; 6];
    mac[..5].copy_from_slice(&MAC_START);
    let tap = Arc::new(
        DeviceBuilder::new().name("dpu0").layer(Layer::L2).mac_addr(mac).mtu(MTU).build_sync()?,
    );
    let connection = Arc::new(Connection::from_env()?);
    let rings = SharedMemory::new(usize::from(stations) * RING_BYTES)?;
    let region = connection.export(&format!("station{own}"), &rings, &Sharing::default())?;
    eprintln!("station {own} is up");

    let (to_sender, frames) = mpsc::sync_channel(SLOTS as usize);
    let (its_tap, its_connection) = (tap.clone(), connection.clone());
    keep_running(move || receive(&its_connection, &region, &rings, &its_tap));
    keep_running(move || {
        let mut frame = [0; SLOT_BYTES - 2];
        loop {
            let length = tap.recv(&mut frame)?;
            to_sender.send(frame[..length].to_vec())?;
        }
    });

    let others = (0..stations).filter(|&number| number != own);
    let mut peers = Vec::from_iter(others.map(|number| (number, None::<Link>)));
    loop {
        let batch = Vec::from_iter(
            iter::once(frames.recv()?).chain(frames.try_iter().take(SLOTS as usize - 1)),
        );
        for (number, link) in &mut peers {
            // What is not addressed to one station goes to all.
            let is_for_it =
                |frame: &&Vec<u8>| !frame.starts_with(&MAC_START) || frame.get(5) == Some(number);
            let frames = Vec::from_iter(batch.iter().filter(is_for_it));
            // A station that is away loses its frames, and is looked for again with the next.
            if !frames.is_empty() {
                let open = link.take().map_or_else(|| Link::open(&connection, *number, own), Ok);
                *link = open.and_then(|link| link.send(&connection, &frames)).ok();
            }
        }
    }
}

fn keep_running(work: impl FnOnce() -> Result<Infallible> + Send + 'static) {
    thread::spawn(move || {
        let Err(error) = work();
        eprintln!("ethernet: {error}");
        process::exit(1);
    });
}

fn receive(
    connection: &Connection,
    region: &Region,
    rings: &SharedMemory,
    tap: &SyncDevice,
) -> Result<Infallible> {
    loop {
        connection.call(Request::wait(region.number)).result?;
        for ring in (0..rings.len()).step_by(RING_BYTES) {
            let [written, taken] = [0, 1].map(|word| &rings.words()[ring / 8 + word]);
            for count in (taken.load(Acquire)..written.load(Acquire)).take(SLOTS as usize) {
                let mut bytes = [0; SLOT_BYTES];
                rings.read(slot(ring, count), &mut bytes);
                taken.store(count + 1, Release);
                let length = usize::from(u16::from_le_bytes([bytes[0], bytes[1]]));
                // Linux refuses a frame that is too short, or any while the device is down.
                let _ = bytes[2..].get(..length).map(|frame| tap.send(frame));
            }
        }
    }
}

/// This station's ring in another's region, and what it knows of that ring's counts.
struct Link {
    region: Region,
    ring: usize,
    written: u64,
    taken: u64,
}

impl Link {
    fn open(connection: &Connection, peer: u8, own: u8) -> Result<Self> {
        let region = connection.open_region(&format!("station{peer}"))?;
        Self { region, ring: usize::from(own) * RING_BYTES, written: 0, taken: 0 }
            .refresh(connection)
    }

    fn refresh(self, connection: &Connection) -> Result<Self> {
        let read = Request::read(self.region.at(self.ring as u32), COUNTS_BYTES as u32);
        let ack = connection.call(read.output(vec![0; COUNTS_BYTES]));
        ack.result?;
        let counts = ack.output.expect("it has one");
        let [written, taken] = [0, 1].map(|word| u64::from_le_bytes(counts.as_chunks().0[word]));
        Ok(Self { written, taken, ..self })
    }

    fn room(&self) -> usize {
        SLOTS.saturating_sub(self.written.wrapping_sub(self.taken)) as usize
    }

    fn send(mut self, connection: &Connection, frames: &[&Vec<u8>]) -> Result<Self> {
        if self.room() < frames.len() {
            self = self.refresh(connection)?;
        }
        for frame in frames.iter().take(self.room()) {
            let bytes = [&(frame.len() as u16).to_le_bytes()[..], frame].concat();
            let place = self.region.at(slot(self.ring, self.written) as u32);
            connection.async_post_req(Request::write(place, bytes));
            self.written += 1;
        }
        // Requests have no order among themselves, so the count waits for the frames.
        let acks = Vec::from_iter(iter::from_fn(|| connection.poll_ack_req()));
        acks.into_iter().try_for_each(|ack| ack.result.map(drop))?;
        let count =
            Request::write(self.region.at(self.ring as u32), self.written.to_le_bytes().to_vec());
        connection.call(count.notifying()).result?;
        Ok(self)
    }
}
