//! Plays recorded frames into a node, and records what leaves it.

mod recording;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

pub use recording::{Recorded, Recording, RecordingError};

use crate::network::{MAX_FRAME_BYTES, PcapSink};
use crate::time::Picos;
use crate::wire::{Body, Frame, Mac};
use crate::{Departure, World, WorldError};

/// No timer of the node's runs for this long, so the rest of a longer gap need not be simulated.
const MAX_GAP: Duration = Duration::from_secs(3600);
/// Well within what [`Picos`] can count.
const MAX_DAYS: u64 = 200;
/// How long the node runs between two looks at its outputs.
const SLICE: Picos = Picos::from_nanos(100_000);

/// Where a frame enters or leaves the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Wire,
    Host,
}

/// Why a replay stopped.
#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error(transparent)]
    World(#[from] WorldError),
    /// The recording of this side cannot be written.
    #[error("{1}")]
    Write(Side, io::Error),
    #[error("the frames span over {MAX_DAYS} days, even with each gap cut to an hour")]
    TooLong,
}

/// The frames of both sides, in the order of their times.
pub struct Replay<'a> {
    inputs: Vec<(Side, Recorded<'a>)>,
}

/// What a replay did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReplayOutcome {
    pub to_wire: u64,
    pub to_host: u64,
    /// From the first input to the end.
    pub span: Picos,
}

impl<'a> Replay<'a> {
    /// Both recordings are on one clock. Frames of one side and one time keep their order.
    pub fn new(wire: Vec<Recorded<'a>>, host: Vec<Recorded<'a>>) -> Result<Self, ReplayError> {
        let wire = wire.into_iter().map(|it| (Side::Wire, it));
        let mut inputs: Vec<_> = wire.chain(host.into_iter().map(|it| (Side::Host, it))).collect();
        inputs.sort_by_key(|(_, input)| input.time);
        let gaps = inputs.windows(2).map(|pair| (pair[1].1.time - pair[0].1.time).min(MAX_GAP));
        match gaps.sum::<Duration>() <= Duration::from_hours(24 * MAX_DAYS) {
            true => Ok(Self { inputs }),
            false => Err(ReplayError::TooLong),
        }
    }

    /// Gives the node's MAC to the frames that are [for it](Recorded::is_for_node).
    pub fn address_to(&mut self, node: Mac) {
        for (_, input) in self.inputs.iter_mut().filter(|(_, input)| input.is_for_node) {
            input.frame.to_mut()[..node.len()].copy_from_slice(&node);
        }
    }

    /// The frames that enter at `side`.
    pub fn frames(&self, side: Side) -> impl Iterator<Item = &[u8]> {
        self.inputs.iter().filter(move |it| it.0 == side).map(|(_, input)| &*input.frame)
    }

    /// The bytes of all frames.
    pub fn bytes(&self) -> u64 {
        self.inputs.iter().map(|(_, input)| input.frame.len() as u64).sum()
    }

    /// How many frames are too long for the port's buffers, which lose them.
    pub fn too_long(&self) -> usize {
        self.inputs.iter().filter(|(_, input)| input.frame.len() > MAX_FRAME_BYTES).count()
    }

    /// How many sound RoCEv2 frames from the wire go to each pair of addresses.
    pub fn roce_destinations(&self) -> BTreeMap<(Ipv4Addr, Mac), usize> {
        let mut counts = BTreeMap::new();
        for frame in self.frames(Side::Wire).flat_map(Frame::parse) {
            if let Body::Roce(ip, _) = frame.body {
                *counts.entry((ip.destination, frame.destination)).or_default() += 1;
            }
        }
        counts
    }

    /// Plays it into an open world, until `linger` after the last frame has entered. What leaves
    /// goes to `outputs`, the wire's and the host's, as pcaps on the clock of the inputs.
    /// `progress` is told the bytes that have entered.
    pub fn run(
        &self,
        world: &mut World,
        outputs: [Option<&File>; 2],
        linger: Picos,
        progress: &mut dyn FnMut(u64),
    ) -> Result<ReplayOutcome, ReplayError> {
        let start = world.now();
        let first = self.inputs.first().map_or(Duration::ZERO, |(_, input)| input.time);
        let mut player = Player {
            world,
            inputs: &self.inputs,
            anchor: (start, first),
            outputs: outputs.map(|output| output.map(PcapSink::new)),
            departed: [0; 2],
            queued: 0,
            entered: 0,
            entered_bytes: 0,
            progress,
        };
        self.inputs.iter().try_for_each(|(side, input)| player.play(*side, input))?;
        while player.world.backlog() > 0 {
            player.run_to(player.world.now() + Picos::from_nanos(1000))?;
        }
        player.run_to(player.world.now() + linger)?;

        for (side, output) in [Side::Wire, Side::Host].into_iter().zip(player.outputs) {
            output.map_or(Ok(()), PcapSink::finish).map_err(|it| ReplayError::Write(side, it))?;
        }
        let [to_wire, to_host] = player.departed;
        Ok(ReplayOutcome { to_wire, to_host, span: player.world.now() - start })
    }
}

struct Player<'a> {
    world: &'a mut World,
    inputs: &'a [(Side, Recorded<'a>)],
    /// When the latest input was due, in the simulation and by the recordings' clock.
    anchor: (Picos, Duration),
    outputs: [Option<PcapSink<&'a File>>; 2],
    departed: [u64; 2],
    /// How many inputs the world has been given, and how many of them no longer wait.
    queued: usize,
    entered: usize,
    entered_bytes: u64,
    progress: &'a mut dyn FnMut(u64),
}

impl Player<'_> {
    fn play(&mut self, side: Side, input: &Recorded<'_>) -> Result<(), ReplayError> {
        let due = self.anchor.0 + (input.time - self.anchor.1).min(MAX_GAP).into();
        self.run_to(due)?;
        self.anchor = (due, input.time);
        match side {
            Side::Wire => self.world.send_from_wire(input.frame.to_vec()),
            Side::Host => self.world.send_from_host(input.frame.to_vec())?,
        }
        self.queued += 1;
        Ok(())
    }

    fn run_to(&mut self, end: Picos) -> Result<(), ReplayError> {
        while self.world.now() < end {
            let now = self.world.now();
            let next = self.world.idle_until().unwrap_or(now).max(now + SLICE).min(end);
            self.world.run_for(next - now)?;
            self.record(Side::Wire, World::take_for_wire);
            self.record(Side::Host, World::take_for_host);
            self.show_progress();
        }
        Ok(())
    }

    fn record(&mut self, side: Side, take: fn(&mut World) -> Option<Departure>) {
        let (due, recorded) = self.anchor;
        while let Some(departure) = take(self.world) {
            self.departed[side as usize] += 1;
            let Some(output) = &mut self.outputs[side as usize] else { continue };
            // A frame is taken when its last bit has left, so its first may precede the anchor.
            let time = recorded.saturating_add(departure.time.into()).saturating_sub(due.into());
            output.write(time, &departure.frame);
        }
    }

    fn show_progress(&mut self) {
        let newly = &self.inputs[self.entered..self.queued - self.world.backlog()];
        if !newly.is_empty() {
            self.entered += newly.len();
            self.entered_bytes += newly.iter().map(|it| it.1.frame.len() as u64).sum::<u64>();
            (self.progress)(self.entered_bytes);
        }
    }
}
