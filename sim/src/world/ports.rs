//! The ports of a Verilated top level. Of a port with several lanes, only the lowest is used.

use hdl_testbench::verilator::{Library, Model, PortId};

use super::{Result, WorldError};
use crate::network::{BEAT_BYTES, RxBeat};
use crate::shell::{Labels, Transfer};

/// Finds ports, and checks their direction and width.
pub(super) struct PortFinder<'a>(pub &'a Library, pub &'a Model);

impl PortFinder<'_> {
    pub fn find(&self, name: &str, is_input: bool, width: usize) -> Result<PortId> {
        let mut ports = self.0.ports().iter();
        let fits = ports.any(|it| it.name == name && it.is_input == is_input && it.width == width);
        let kind = if is_input { "input" } else { "output" };
        let missing = || WorldError::MissingPort { kind, name: name.into(), width };
        self.1.port(name).filter(|_| fits).ok_or_else(missing)
    }

    /// A stream of the bare node.
    pub fn stream(&self, prefix: &str, is_input: bool) -> Result<StreamPorts> {
        self.lanes(prefix, is_input, 1)
    }

    /// A stream of the plugin, which has a lane for each port, and `tuser` fields.
    pub fn shell_stream(&self, prefix: &str, is_input: bool) -> Result<StreamPorts> {
        let lanes = dpu_abi::opennic::PORTS;
        let label = |name| self.find(&format!("{prefix}_tuser_{name}"), is_input, 16 * lanes);
        let labels = Some([label("size")?, label("src")?, label("dst")?]);
        Ok(StreamPorts { labels, ..self.lanes(prefix, is_input, lanes)? })
    }

    fn lanes(&self, prefix: &str, is_input: bool, lanes: usize) -> Result<StreamPorts> {
        let find = |name, is_input, width: usize| {
            self.find(&format!("{prefix}_{name}"), is_input, width * lanes)
        };
        Ok(StreamPorts {
            valid: find("tvalid", is_input, 1)?,
            ready: find("tready", !is_input, 1)?,
            data: find("tdata", is_input, 8 * BEAT_BYTES)?,
            keep: find("tkeep", is_input, BEAT_BYTES)?,
            last: find("tlast", is_input, 1)?,
            labels: None,
        })
    }
}

/// One AXI-Stream.
pub(super) struct StreamPorts {
    valid: PortId,
    ready: PortId,
    data: PortId,
    keep: PortId,
    last: PortId,
    labels: Option<[PortId; 3]>,
}

impl StreamPorts {
    pub fn has_labels(&self) -> bool {
        self.labels.is_some()
    }

    /// Offers an input a beat or nothing, and tells whether a beat is taken in this cycle.
    #[inline]
    pub fn offer(&self, model: &mut Model, beat: Option<(RxBeat<'_>, Labels)>) -> bool {
        model.set_u64(self.valid, beat.is_some().into());
        let Some((beat, Labels { size, source, destination })) = beat else { return false };
        model.write_bytes(self.data, beat.bytes);
        model.set_u64(self.keep, beat.keep());
        model.set_u64(self.last, beat.last.into());
        for (&port, value) in self.labels.iter().flatten().zip([size, source, destination]) {
            model.set_u64(port, value.into());
        }
        is_set(model, self.ready)
    }

    /// Tells an output whether it may give a beat, and gives whether it has one.
    #[inline]
    pub fn invite(&self, model: &mut Model, is_ready: bool) -> bool {
        model.set_u64(self.ready, is_ready.into());
        is_set(model, self.valid)
    }

    /// The beat that an output has.
    #[inline]
    pub fn read(&self, model: &Model) -> Transfer {
        let mut data = [0; BEAT_BYTES];
        model.read_bytes(self.data, &mut data);
        let labels = self.labels.map_or([0; 3], |ports| ports.map(|it| model.get_u64(it) as u16));
        let [size, source, destination] = labels;
        let labels = Labels { size, source, destination };
        Transfer { data, keep: model.get_u64(self.keep), last: is_set(model, self.last), labels }
    }
}

#[inline]
fn is_set(model: &Model, port: PortId) -> bool {
    model.get_u64(port) & 1 != 0
}
