//! The host's side of the node: the frames that are not the node's own.

use std::collections::VecDeque;

use hdl_testbench::verilator::Model;

use super::node::{PortFinder, StreamPorts};
use super::{Departure, Result};
use crate::network::{BEAT_BYTES, RxBeat};
use crate::time::Picos;

/// A host that offers a beat in every cycle in which it has one.
pub(super) struct HostPort {
    input: StreamPorts,
    output: StreamPorts,
    /// Frames for the wire, and how many bytes of the first the node has taken.
    pub sending: VecDeque<Vec<u8>>,
    sent_bytes: usize,
    pub is_ready: bool,
    pub keeps_frames: bool,
    arriving: Option<Departure>,
    pub arrived: VecDeque<Departure>,
}

impl HostPort {
    pub fn find(ports: &PortFinder<'_>) -> Result<Self> {
        Ok(Self {
            input: ports.stream("s_axis_host", true)?,
            output: ports.stream("m_axis_host", false)?,
            sending: VecDeque::new(),
            sent_bytes: 0,
            is_ready: true,
            keeps_frames: false,
            arriving: None,
            arrived: VecDeque::new(),
        })
    }

    /// Plays its part in the cycle that starts `now`, and tells whether it has more to do.
    #[inline]
    pub fn cycle(&mut self, model: &mut Model, now: Picos) -> bool {
        let receives = self.is_ready && model.get_u64(self.output.valid) != 0;
        model.set_u64(self.output.ready, self.is_ready.into());
        if receives && self.keeps_frames {
            self.receive(model, now);
        }
        let sends = !self.sending.is_empty();
        model.set_u64(self.input.valid, sends.into());
        if sends {
            self.send(model);
        }
        receives || sends
    }

    /// Lets no beat move in this cycle.
    pub fn pause(&self, model: &mut Model) {
        model.set_u64(self.input.valid, 0);
        model.set_u64(self.output.ready, 0);
    }

    fn receive(&mut self, model: &mut Model, now: Picos) {
        let mut data = [0; BEAT_BYTES];
        model.read_bytes(self.output.data, &mut data);
        let length = model.get_u64(self.output.keep).trailing_ones() as usize;
        let arriving = self.arriving.get_or_insert(Departure { time: now, frame: Vec::new() });
        arriving.frame.extend_from_slice(&data[..length]);
        if model.get_u64(self.output.last) != 0 {
            self.arrived.extend(self.arriving.take());
        }
    }

    fn send(&mut self, model: &mut Model) {
        let rest = &self.sending[0][self.sent_bytes..];
        let (bytes, last) = (&rest[..rest.len().min(BEAT_BYTES)], rest.len() <= BEAT_BYTES);
        model.write_bytes(self.input.data, bytes);
        model.set_u64(self.input.keep, RxBeat { bytes, last }.keep());
        model.set_u64(self.input.last, last.into());
        if model.get_u64(self.input.ready) != 0 {
            self.sent_bytes += BEAT_BYTES;
            if last {
                self.sending.pop_front();
                self.sent_bytes = 0;
            }
        }
    }
}
