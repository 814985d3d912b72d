//! The optional memory port of the top module.

use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::memory::{
    MAX_BYTES, MemoryRead, MemoryReplies, MemoryRequests, PORT_NAME, Slave, WORD_BYTES,
};
use dpu_noc::memory::{Window, memory_port};
use hdl_gen::StreamEdge;
use hdl_gen::packet::{Beat, BeatSig};
use hdl_gen::prelude::*;

use crate::Accelerator;

/// What stands in the plugin's folder for a node whose windows the HBM does not hold.
pub const NO_PLUGIN: &str = "\
# No plugin for this node

Its accelerators want more memory than the plugin gives: 4 GiB of HBM, or 2 GiB for each of two nodes.
Ask for less, or instantiate `dpu_node` from `../rtl`, and connect its AXI4 port `m_axi_memory` to a
controller of your own.
";

pub fn has_port(node: &Design) -> bool {
    node.ports().iter().any(|port| port.name.starts_with(PORT_NAME))
}

fn windows(accelerators: &[Box<dyn Accelerator>]) -> Vec<Window> {
    Window::lay_out(accelerators.iter().map(|it| it.memory_bytes()).filter(|&bytes| bytes > 0))
}

/// Where these accelerators' windows end.
pub fn bytes(accelerators: &[Box<dyn Accelerator>]) -> u64 {
    windows(accelerators).last().map_or(0, |it| it.end().saturating_mul(WORD_BYTES as u64))
}

/// Why these accelerators' windows do not fit the port's addresses, if they do not.
pub fn fault(accelerators: &[Box<dyn Accelerator>]) -> Option<String> {
    (bytes(accelerators) > MAX_BYTES)
        .then(|| format!("with it, the accelerators want over {MAX_BYTES} bytes of memory"))
}

/// The accelerators' ends of the memory port, which exists only if one of them wants it.
pub struct MemoryUsers {
    windows: Vec<Window>,
    requests: Vec<MemoryRequests>,
    replies: Vec<(StreamEdge<BeatSig<Bool>>, StreamEdge<Bool>)>,
}

impl MemoryUsers {
    pub fn new(accelerators: &[Box<dyn Accelerator>]) -> Self {
        Self { windows: windows(accelerators), requests: Vec::new(), replies: Vec::new() }
    }

    /// Adds the memory's replies to `hverb`, if `accelerator` has a window.
    pub fn offer(&mut self, accelerator: &dyn Accelerator, hverb: HverbIn) -> HverbIn {
        if accelerator.memory_bytes() == 0 {
            return hverb;
        }
        let data = back_edge::<Stream<Beat<bool>>>();
        let written = back_edge::<Stream<bool>>();
        let replies = MemoryReplies { data: data.stream(), written: written.stream() };
        self.replies.push((data, written));
        hverb.with_memory(replies)
    }

    /// Takes the requests of `accelerator`, if it has a window.
    pub fn collect(&mut self, accelerator: &dyn Accelerator, verbs: &mut HverbOut) {
        if accelerator.memory_bytes() > 0 {
            self.requests.push(verbs.memory.take().unwrap_or_else(|| MemoryRequests {
                reads: Stream::new(false.constant(), MemoryRead::zeros()),
                writes: Stream::new(false.constant(), Beat::<u32>::zeros()),
            }));
        }
    }

    /// Describes the port.
    pub fn export(self) {
        if self.windows.is_empty() {
            return;
        }
        let slave = input::<Slave>(PORT_NAME);
        let (replies, master) = memory_port(&self.windows, self.requests, slave);
        output(PORT_NAME, master);
        for (replies, (data, written)) in replies.into_iter().zip(self.replies) {
            data.set(replies.data);
            written.set(replies.written);
        }
    }
}
