//! The wrapper around a small stand-in for the node, with both clocks and the shell's rules.

use std::collections::VecDeque;

use dpu_abi::opennic::{PORT_STRIDE, PORTS};
use hdl_gen::axi_lite::{Master, axi_lite_slave};
use hdl_gen::axi_stream::{input_port, output_port};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{RegMap, Ro, Rw, from_words};
use hdl_testbench::verilator::{BuildOptions, Library, Model, PortId, Sources};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::opennic::{Options, plugin};

pub type Frame = Vec<u8>;

/// The stand-in's registers: one of the node's own, and in the windows of accelerators 0 and 16.
pub const SCRATCH: [u32; 3] = [0x10, 0x8_0010, 0xc_0010];
/// What they hold after reset.
pub const FRESH: u32 = 7;
/// The two paths through a port, by their index in [`Rig::paths`].
pub const TO_HOST: usize = 0;
pub const TO_WIRE: usize = 1;
const STREAMS: [[&str; 2]; 2] =
    [["s_axis_adap_rx_250mhz", "m_axis_qdma_c2h"], ["s_axis_qdma_h2c", "m_axis_adap_tx_250mhz"]];

/// Has the node's ports, and passes frames between wire and host.
fn stand_in() -> Design {
    let describe = || {
        output_port("m_axis_host", input_port("s_axis_rx").cut());
        output_port("m_axis_tx", input_port("s_axis_host").cut());
        let read_data = wire_like(u32::zeros());
        let (slave, csr) = axi_lite_slave(input::<Master>("s_axil"), read_data, 6);
        output("s_axil", slave);
        let map = RegMap::new(csr);
        for offset in SCRATCH {
            map.rw(Rw::at(offset, FRESH));
        }
        read_data.set(map.finish());
    };
    Design::with_prefix("dpu_", "node", describe).unwrap()
}

/// One lane into the plugin, and the lane by which its frames leave.
#[derive(Default)]
pub struct Path {
    pub unsent: VecDeque<Frame>,
    pub received: Vec<Frame>,
    /// The chances that the source idles, and that the sink pushes back.
    pub idle: f64,
    pub backpressure: f64,
    /// How much of the first unsent frame has been taken.
    pub sent_bytes: usize,
    is_offering: bool,
    /// What has arrived of a frame, and its `tuser_size`.
    pub arriving: Frame,
    size: Option<usize>,
}

pub struct Rig {
    pub design: Design,
    /// By direction and port.
    pub paths: [[Path; PORTS]; 2],
    pub random: ChaCha8Rng,
    /// Of the fast clock.
    pub cycles: u64,
    model: Model,
}

impl Rig {
    /// A plugin that has been powered up.
    pub fn new(options: Options, seed: u64) -> Self {
        let design = plugin(&stand_in(), &options, 0).unwrap();
        let library = Library::build(&Sources::from(&design), &BuildOptions::default()).unwrap();
        let (model, random) =
            (Model::new(&library, seed).unwrap(), ChaCha8Rng::seed_from_u64(seed));
        let mut rig = Self { design, paths: Default::default(), random, cycles: 0, model };
        (0..32).for_each(|_| rig.tick());
        rig.set("box_rstn", 1);
        rig.set("mod_rstn", 0xffff);
        rig.await_reset();
        rig
    }

    fn port(&self, name: &str) -> PortId {
        self.model.port(name).unwrap_or_else(|| panic!("no port {name}"))
    }

    pub fn set(&mut self, name: &str, value: u64) {
        self.model.set_u64(self.port(name), value);
    }

    pub fn get(&self, name: &str) -> u64 {
        self.model.get_u64(self.port(name))
    }

    /// Both clocks rise together in every second cycle.
    fn tick(&mut self) {
        self.set("axis_aclk", 0);
        self.model.eval().unwrap();
        self.cycles += 1;
        self.set("axis_aclk", 1);
        self.set("axil_aclk", 1 - self.cycles % 2);
        self.model.eval().unwrap();
    }

    /// Runs cycles of the slow clock, in which frames move.
    pub fn run(&mut self, cycles: u64) {
        for _ in 0..2 * cycles {
            for (direction, [inward, outward]) in STREAMS.into_iter().enumerate() {
                self.offer(direction, inward);
                self.collect(direction, outward);
            }
            self.tick();
        }
    }

    /// Runs until all has been sent, and has had time to leave.
    pub fn drain(&mut self) {
        let limit = self.cycles + 200_000;
        while self.paths.iter().flatten().any(|path| !path.unsent.is_empty()) {
            assert!(self.cycles < limit, "the plugin stopped taking frames");
            self.run(1);
        }
        self.run(400);
    }

    /// Lowers `bits` of the reset line `name` for one cycle, as software does.
    pub fn pulse(&mut self, name: &str, bits: u64) {
        let high = self.get(name);
        self.set(name, high & !bits);
        self.run(1);
        self.set(name, high);
    }

    pub fn await_reset(&mut self) {
        let limit = self.cycles + 400;
        while self.get("mod_rst_done") != 0xffff {
            assert!(self.cycles < limit, "the reset did not end");
            self.run(1);
        }
    }

    /// As the shell's blocks do in their reset, forgets all frames and ignores the streams a while.
    pub fn reset_shell(&mut self) {
        self.paths = Default::default();
        STREAMS.iter().for_each(|[inward, _]| self.set(&format!("{inward}_tvalid"), 0));
        (0..200).for_each(|_| self.tick());
    }

    fn offer(&mut self, direction: usize, stream: &str) {
        let ready = self.get(&format!("{stream}_tready"));
        let (mut valid, mut last, mut keep, mut data) = (0, 0, 0_u128, [0; PORTS * 64]);
        self.random.fill(&mut data);
        for (lane, path) in self.paths[direction].iter_mut().enumerate() {
            let Some(frame) = path.unsent.front() else { continue };
            if !path.is_offering && self.random.random_bool(path.idle) {
                continue;
            }
            let part = &frame[path.sent_bytes..frame.len().min(path.sent_bytes + 64)];
            let is_last = path.sent_bytes + 64 >= frame.len();
            data[64 * lane..][..part.len()].copy_from_slice(part);
            keep |= ((1 << part.len()) - 1) << (64 * lane);
            (valid, last) = (valid | 1 << lane, last | u64::from(is_last) << lane);
            path.is_offering = ready >> lane & 1 == 0;
            if !path.is_offering {
                path.sent_bytes = if is_last { 0 } else { path.sent_bytes + 64 };
                path.unsent.pop_front_if(|_| is_last);
            }
        }
        self.model.write_bytes(self.port(&format!("{stream}_tdata")), &data);
        self.model.write_bytes(self.port(&format!("{stream}_tkeep")), &keep.to_le_bytes());
        let wrong_size = self.random.random::<u32>().into();
        for (name, value) in [("tvalid", valid), ("tlast", last), ("tuser_size", wrong_size)] {
            self.set(&format!("{stream}_{name}"), value);
        }
    }

    fn collect(&mut self, direction: usize, stream: &str) {
        let [valid, last, sizes, sources, destinations] =
            ["tvalid", "tlast", "tuser_size", "tuser_src", "tuser_dst"]
                .map(|name| self.get(&format!("{stream}_{name}")));
        let (mut data, mut keep, mut ready) = ([0; PORTS * 64], [0; PORTS * 8], 0);
        self.model.read_bytes(self.port(&format!("{stream}_tdata")), &mut data);
        self.model.read_bytes(self.port(&format!("{stream}_tkeep")), &mut keep);
        for (lane, path) in self.paths[direction].iter_mut().enumerate() {
            let is_ready = !self.random.random_bool(path.backpressure);
            ready |= u64::from(is_ready) << lane;
            if valid >> lane & 1 == 0 {
                assert!(path.size.is_none(), "{stream} stopped inside a frame");
                continue;
            }
            let field = |all: u64| (all >> (16 * lane) & 0xffff) as usize;
            let mut route = [0x40 << lane, 1 << lane];
            route.rotate_left(direction);
            assert_eq!([field(sources), field(destinations)], route);
            assert_eq!(*path.size.get_or_insert(field(sizes)), field(sizes));
            let left = field(sizes) - path.arriving.len();
            let kept = (u128::from_le_bytes(keep) >> (64 * lane)) as u64;
            assert_eq!(
                (kept, last >> lane & 1 == 1),
                (u64::MAX >> (64 - left.min(64)), left <= 64)
            );
            if is_ready {
                path.arriving.extend(&data[64 * lane..][..left.min(64)]);
                if left <= 64 {
                    path.received.push(std::mem::take(&mut path.arriving));
                    path.size = None;
                }
            }
        }
        self.set(&format!("{stream}_tready"), ready);
    }

    pub fn write(&mut self, address: u32, word: u32) {
        self.set("s_axil_awaddr", address.into());
        self.set("s_axil_wdata", word.into());
        self.access(&["aw", "w"], "b", None);
    }

    pub fn read_word(&mut self, address: u32) -> u32 {
        self.read_despite(address, None)
    }

    /// Reads a word, and pulses a reset line in the given cycle of the access, if it lasts so long.
    pub fn read_despite(&mut self, address: u32, pulse: Option<(u64, &str)>) -> u32 {
        self.set("s_axil_araddr", address.into());
        self.access(&["ar"], "r", pulse)
    }

    pub fn read<T: Bundle>(&mut self, port: usize, register: Ro<T>) -> T {
        let addresses = (register.offset + PORT_STRIDE * port as u32..).step_by(4);
        let words = addresses.take(T::BYTES.div_ceil(4)).map(|address| self.read_word(address));
        from_words(&words.collect::<Vec<_>>()).unwrap()
    }

    /// Starts each of the `requests` channels, and takes the response, after delays of their own.
    fn access(&mut self, requests: &[&str], response: &str, pulse: Option<(u64, &str)>) -> u32 {
        let mut waiting: Vec<_> =
            requests.iter().map(|name| (name, self.random.random_range(0..4))).collect();
        for cycle in 0..100 {
            let is_ready = self.random.random_bool(0.7);
            self.set(&format!("s_axil_{response}ready"), is_ready.into());
            let is_answered = self.get(&format!("s_axil_{response}valid")) == 1;
            assert!(!is_answered || waiting.is_empty(), "the response came before the request");
            let (status, word) =
                (self.get(&format!("s_axil_{response}resp")), self.get("s_axil_rdata"));
            for name in requests {
                let is_due = waiting.iter().any(|it| it.0 == name && it.1 <= cycle);
                self.set(&format!("s_axil_{name}valid"), is_due.into());
            }
            waiting.retain(|it| it.1 > cycle || self.get(&format!("s_axil_{}ready", it.0)) == 0);
            match pulse {
                Some((at, line)) if at == cycle => self.pulse(line, 1),
                _ => self.run(1),
            }
            if is_answered && is_ready {
                assert_eq!(status, 0, "the response was not OKAY");
                return word as u32;
            }
        }
        panic!("an access got no response");
    }
}
