//! Whole packets, over streams or flows of beats.

use hdl_gen::packet::{BEAT_BYTES, Beat};
use hdl_gen::{Bundle, U};
use rand::Rng;

use crate::stream::decode;
use crate::{Bench, Result, Sink, Source};

/// A packet that a design gave.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Packet<H> {
    /// The head of its first beat.
    pub head: H,
    /// The head of its last beat, where some blocks put their verdict.
    pub last_head: H,
    /// Its bytes.
    pub bytes: Vec<u8>,
}

/// Packets.
impl Bench {
    /// Queues a packet, with `head` on every beat and noise after its last byte. No time passes.
    pub fn send_packet<H: Bundle>(&mut self, source: Source<Beat<H>>, head: H, bytes: &[u8]) {
        let beats = bytes.len().div_ceil(BEAT_BYTES).max(1);
        for index in 0..beats {
            let part = &bytes[index * BEAT_BYTES..bytes.len().min((index + 1) * BEAT_BYTES)];
            let mut data = [0; BEAT_BYTES];
            data[..part.len()].copy_from_slice(part);
            self.random.fill(&mut data[part.len()..]);
            let (bytes, last) = (U::new(part.len() as u128), index + 1 == beats);
            self.send(source, Beat { head, data, bytes, last });
        }
    }

    /// Runs until a whole packet has arrived, for at most `limit` cycles, and collects it.
    #[track_caller]
    pub fn receive_packet<H: Bundle>(
        &mut self,
        sink: Sink<Beat<H>>,
        limit: u64,
    ) -> Result<Packet<H>> {
        let mut inner_beats = 0;
        let has_ended = |bench: &mut Self| {
            inner_beats += bench.inner_beats(sink, inner_beats);
            inner_beats < bench.received(sink)
        };
        self.wait(limit, has_ended, |bench| {
            let name = &bench.monitors[sink.0].end.channel.name;
            format!("a packet from `{name}`; {} beats came", bench.received(sink))
        })?;
        let beats = self.receive(sink, inner_beats + 1, 0)?;
        let mut bytes = Vec::new();
        for (index, beat) in beats.iter().enumerate() {
            let count = beat.bytes.get() as usize;
            let least = if beat.last { index.min(1) } else { BEAT_BYTES };
            if !(least..=BEAT_BYTES).contains(&count) {
                let (name, total) = (&self.monitors[sink.0].end.channel.name, beats.len());
                let message =
                    format!("`{name}` has {count} bytes in beat {} of {total}", index + 1);
                return Err(self.violation(message));
            }
            bytes.extend(&beat.data[..count]);
        }
        Ok(Packet { head: beats[0].head, last_head: beats[inner_beats].head, bytes })
    }

    /// Collects every packet that has arrived whole. No time passes.
    pub fn take_packets<H: Bundle>(&mut self, sink: Sink<Beat<H>>) -> Result<Vec<Packet<H>>> {
        let mut packets = Vec::new();
        while self.inner_beats(sink, 0) < self.received(sink) {
            packets.push(self.receive_packet(sink, 0)?);
        }
        Ok(packets)
    }

    /// How many of the waiting beats, from `start` on, come before the end of a packet.
    fn inner_beats<H: Bundle>(&self, sink: Sink<Beat<H>>, start: usize) -> usize {
        let beats = self.monitors[sink.0].queue.range(start..);
        beats.take_while(|(_, bytes)| !decode::<Beat<H>>(bytes).last).count()
    }
}
