//! A pcap of both directions at the node's port.

use std::collections::VecDeque;
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use pcap_file::DataLink;
use pcap_file::pcap::{PcapHeader, PcapPacket, PcapTsResolution, PcapWriteError, PcapWriter};

use crate::time::Picos;

/// Both directions, in time order.
pub(super) struct Capture {
    sink: PcapSink<Box<dyn Write>>,
    /// Frames on their way to the node, which frames leaving it may yet precede.
    inbound: VecDeque<(Picos, Vec<u8>)>,
}

impl Capture {
    pub fn new(sink: Box<dyn Write>) -> Self {
        Self { sink: PcapSink::new(sink), inbound: VecDeque::new() }
    }

    /// Records a frame whose first bit will reach the port at `arrival`.
    pub fn inbound(&mut self, now: Picos, arrival: Picos, frame: &[u8]) {
        self.catch_up(now);
        self.inbound.push_back((arrival, frame.to_vec()));
    }

    /// Records a frame whose first bit leaves the port now.
    pub fn outbound(&mut self, now: Picos, frame: &[u8]) {
        self.catch_up(now);
        self.sink.write(now.into(), frame);
    }

    pub fn finish(mut self, now: Picos) -> io::Result<()> {
        self.catch_up(now);
        self.sink.finish()
    }

    fn catch_up(&mut self, now: Picos) {
        while let Some((time, frame)) = self.inbound.pop_front_if(|(time, _)| *time <= now) {
            self.sink.write(time.into(), &frame);
        }
    }
}

/// A classic pcap with nanosecond stamps. The first error ends it, and is kept for
/// [`finish`](Self::finish).
pub(crate) struct PcapSink<W: Write>(io::Result<PcapWriter<BufWriter<W>>>);

impl<W: Write> PcapSink<W> {
    pub fn new(sink: W) -> Self {
        let header = PcapHeader {
            datalink: DataLink::ETHERNET,
            ts_resolution: PcapTsResolution::NanoSecond,
            ..PcapHeader::default()
        };
        Self(PcapWriter::with_header(BufWriter::new(sink), header).map_err(root_cause))
    }

    pub fn write(&mut self, time: Duration, frame: &[u8]) {
        let Ok(writer) = &mut self.0 else { return };
        let written = PcapPacket::new(time, frame.len() as u32, frame)
            .map_err(io::Error::other)
            .and_then(|packet| writer.write_packet(&packet).map_err(root_cause));
        if let Err(error) = written {
            self.0 = Err(error);
        }
    }

    pub fn finish(self) -> io::Result<()> {
        self.0?.into_inner().flush()
    }
}

/// The user needs to hear that the disk is full, not which field was being written.
fn root_cause(error: PcapWriteError) -> io::Error {
    match error {
        PcapWriteError::Io(cause) | PcapWriteError::FieldWriteFailed(_, cause) => cause,
        other => io::Error::other(other),
    }
}
