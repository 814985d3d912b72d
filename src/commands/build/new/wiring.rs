//! Finds a core's streams, buses, clocks and resets among its ports, and writes their keys.

use std::iter;

use anyhow::{Result, bail, ensure};
use hdl_gen::black_box::{Direction, Module, Port};

use super::names::{Signal, axi_signal, flat, is_clock, is_enable, is_reset};
use super::reset;
use super::table::{Table, list, string};

/// Inputs that the node drives by itself.
const KNOWN_INPUTS: [&str; 5] =
    ["ap_start", "ap_continue", "connection", "ended_tvalid", "ended_tdata"];
/// The signals of an HLS tool's FIFO port, as the core reads and as it writes.
const FIFO_SIGNALS: [[(&str, &str); 3]; 2] = [
    [("tvalid", "_empty_n"), ("tready", "_read"), ("tdata", "_dout")],
    [("tvalid", "_write"), ("tready", "_full_n"), ("tdata", "_din")],
];
/// Sidebands, which the node has no use for unless it is told.
const SIDEBANDS: [&str; 3] = ["tuser", "tid", "tdest"];
/// A wider input would take much of the room for arguments.
const MAX_ARGUMENT_BITS: usize = 512;

pub struct Wiring<'a> {
    input: Stream<'a>,
    output: Stream<'a>,
    /// The prefix of its AXI-Lite slave.
    registers: Option<String>,
    /// Those of its AXI4 masters, which need no key.
    masters: Vec<String>,
    clocks: Vec<&'a Port>,
    /// Each with whether it is active low.
    resets: Vec<(&'a Port, bool)>,
    hears_of_ends: bool,
    /// The inputs that remain.
    others: Vec<&'a Port>,
}

struct Stream<'a> {
    key: &'static str,
    /// By their usual names.
    signals: Vec<(&'static str, &'a Port)>,
    /// What comes before those names, if all its ports are named so.
    prefix: Option<String>,
}

impl<'a> Wiring<'a> {
    pub fn find(module: &'a Module) -> Result<Self> {
        // A struct that is a stream's data stays whole.
        let is_data = |port: &Port| Signal::of(port).is_some_and(|it| it.usual == "tdata");
        let mut free = Vec::<&Port>::new();
        for port in module.ports().filter(|port| !port.has_members || is_data(port)) {
            let is_inside = |it: &&Port| port.name.starts_with(&format!("{}.", it.name));
            free.extend((!free.iter().any(is_inside)).then_some(port));
        }
        let registers = take_bus(&mut free, Direction::Input);
        let masters = Vec::from_iter(iter::from_fn(|| take_bus(&mut free, Direction::Output)));
        let is_input = |port: &Port| port.direction != Direction::Output;
        free.retain(|port| !KNOWN_INPUTS.contains(&&*port.name) && port.name != "ended_tready");
        let clocks = Vec::from_iter(free.extract_if(.., |it| is_input(it) && is_clock(it)));
        let resets = free.extract_if(.., |it| is_input(it) && is_reset(it));
        let resets = Vec::from_iter(resets.map(|port| (port, reset::is_low(port))));
        let input = Stream::take(&mut free, "s_axis")?;
        let output = Stream::take(&mut free, "m_axis")?;
        free.retain(|port| port.direction == Direction::Input);
        let hears_of_ends = module.has_port("ended_tvalid");
        Ok(Self { input, output, registers, masters, clocks, resets, hears_of_ends, others: free })
    }

    pub fn input_bytes(&self) -> usize {
        self.input.width() / 8
    }

    /// The resets of the first one's polarity, which the node drives.
    fn driven_resets(&self) -> (Vec<String>, bool) {
        let is_low = self.resets.first().is_some_and(|it| it.1);
        (self.resets.iter().filter(|it| it.1 == is_low).map(|it| flat(it.0)).collect(), is_low)
    }

    pub fn write(&self, keys: &mut Table) {
        match (self.input.width(), self.output.width()) {
            (input, output) if input == output => keys.set("data_width", input, ""),
            (input, output) => {
                keys.set("input_width", input, "");
                keys.set("output_width", output, "");
            }
        }
        let (resets, is_low) = self.driven_resets();
        for (key, names) in
            [("clk", self.clocks.iter().map(|it| flat(it)).collect()), ("rst", resets)]
        {
            match &names[..] {
                [name] if name == key => {}
                [name] => keys.set(&format!("ports.{key}"), string(name), ""),
                names => keys.set(&format!("ports.{key}"), list(names), ""),
            }
        }
        self.input.write(keys);
        self.output.write(keys);
        if let Some(prefix) = self.registers.as_ref().filter(|it| *it != "s_axil") {
            keys.set("ports.s_axil", string(prefix), "");
        }
        if self.hears_of_ends {
            keys.set("keep_state", true, "A guess: it is told when a connection ends.");
        }
        if !self.masters.is_empty() {
            keys.comment("`memory_bytes` can set the size of its window of memory.");
        }
        if is_low {
            keys.set("reset_active", string("low"), "");
        }
        if self.output.signal("tlast").is_none() {
            let why = "A guess: without `tlast`, the core does not say how long its result is.";
            if self.input.width() == self.output.width() {
                keys.set("output_bytes", string("input"), why);
            } else {
                keys.set("input_bytes", self.input_bytes(), "A guess: the bytes of one frame.");
                keys.set("output_bytes", self.output.width() / 8, why);
            }
        }
        for (port, rests_high) in self.resets.iter().filter(|it| it.1 != is_low) {
            keys.set(
                &format!("tie.{}", flat(port)),
                u8::from(*rests_high),
                "A second reset, left idle.",
            );
        }
        for port in &self.others {
            let name = flat(port);
            let is_ready = Signal::of(port).is_some_and(|it| it.usual == "tready");
            if port.width > 1 && port.width <= MAX_ARGUMENT_BITS && Signal::of(port).is_none() {
                let comment = format!("Zero, unless a caller gives --arg {name}=VALUE.");
                keys.set(&format!("arguments.{name}"), string(&name), &comment);
            } else {
                keys.set(&format!("tie.{name}"), u8::from(is_enable(port) || is_ready), "A guess.");
            }
        }
    }

    pub fn summary(&self) -> String {
        let names =
            |names: Vec<String>| if names.is_empty() { "none".into() } else { names.join(", ") };
        let (resets, is_low) = self.driven_resets();
        let level = if is_low { "low" } else { "high" };
        let mut lines = vec![
            format!("  input   {}", self.input.summary()),
            format!("  output  {}", self.output.summary()),
            format!("  clock   {}", names(self.clocks.iter().map(|it| flat(it)).collect())),
            format!("  reset   {}, active {level}", names(resets)),
        ];
        lines.extend(self.registers.iter().map(|prefix| format!("  control {prefix} (AXI-Lite)")));
        lines.extend(self.masters.iter().map(|prefix| format!("  memory  {prefix} (AXI4)")));
        if !self.others.is_empty() {
            let others = names(self.others.iter().map(|it| flat(it)).collect());
            lines.push(format!("  check what the configuration gives to {others}"));
        }
        lines.join("\n")
    }
}

/// Takes the ports of an AXI bus out of `free`, and gives their prefix. Its addresses go in `direction`.
fn take_bus(free: &mut Vec<&Port>, direction: Direction) -> Option<String> {
    let mut addresses = free.iter().filter(|port| port.direction == direction);
    let (prefix, _) =
        addresses.find_map(|port| axi_signal(port).filter(|it| it.1.ends_with("addr")))?;
    free.retain(|port| axi_signal(port).is_none_or(|it| it.0 != prefix));
    Some(prefix.trim_end_matches('_').to_owned())
}

impl<'a> Stream<'a> {
    /// Takes the ports of the widest stream in one direction out of `free`.
    fn take(free: &mut Vec<&'a Port>, key: &'static str) -> Result<Self> {
        let found = free.iter().filter_map(|port| Self::of_axi(free, port, key));
        let fifos = free.iter().filter_map(|port| Self::of_fifo(free, port, key));
        let Some(stream) =
            Vec::from_iter(found.chain(fifos)).into_iter().rev().max_by_key(Self::width)
        else {
            let way = if key == "s_axis" { "input" } else { "output" };
            let names = Vec::from_iter(free.iter().map(|port| &*port.name)).join(", ");
            bail!("it has no {way} stream, with data, valid and ready, among these ports: {names}");
        };
        let advice = "set it with --parameter";
        ensure!(
            stream.width() > 0 && stream.width().is_multiple_of(8),
            "the width of {} is no whole number of bytes: {advice}",
            stream.summary()
        );
        free.retain(|port| stream.signals.iter().all(|it| it.1.name != port.name));
        Ok(stream)
    }

    /// The stream whose valid signal is `port`, if it is one and goes the way of `key`.
    fn of_axi(free: &[&'a Port], port: &Port, key: &'static str) -> Option<Self> {
        let goes_in = key == "s_axis";
        let valid = Signal::of(port).filter(|it| it.usual == "tvalid" && it.goes_in == goes_in)?;
        let mut stream = Self { key, signals: Vec::new(), prefix: None };
        for &other in free {
            let signal =
                Signal::of(other).filter(|it| it.stem == valid.stem && it.goes_in == goes_in);
            let signal = signal.filter(|it| stream.signal(it.usual).is_none());
            stream.signals.extend(signal.map(|it| (it.usual, other)));
        }
        if stream.signal("tdata").is_none() {
            let alike = free.iter().filter(|it| it.direction == port.direction && it.width >= 8);
            let data =
                alike.filter(|it| Signal::of(it).is_none()).rev().max_by_key(|it| it.width)?;
            stream.signals.push(("tdata", data));
        }
        stream.signal("tready")?;
        if !goes_in && stream.signal("tkeep").is_none() {
            stream.signals.iter_mut().filter(|it| it.0 == "tstrb").for_each(|it| it.0 = "tkeep");
        }
        let prefix = flat(port);
        let prefix = prefix.get(..prefix.len().saturating_sub("tvalid".len()))?;
        let is_usual = |(usual, port): &(&str, &Port)| {
            flat(port)
                .strip_prefix(prefix)
                .is_some_and(|it| it == *usual || it == usual.to_ascii_uppercase())
        };
        let has_prefix = prefix.ends_with('_') && stream.signals.iter().all(is_usual);
        stream.prefix = has_prefix.then(|| prefix.trim_end_matches('_').to_owned());
        if !has_prefix {
            stream.signals.retain(|it| !SIDEBANDS.contains(&it.0));
        }
        Some(stream)
    }

    fn of_fifo(free: &[&'a Port], port: &Port, key: &'static str) -> Option<Self> {
        let endings = FIFO_SIGNALS[usize::from(key != "s_axis")];
        let prefix = port.name.strip_suffix(endings[0].1)?;
        let signal = |&(usual, ending): &(&'static str, &str)| {
            Some((usual, *free.iter().find(|it| it.name == format!("{prefix}{ending}"))?))
        };
        Some(Self {
            key,
            signals: endings.iter().map(signal).collect::<Option<_>>()?,
            prefix: Some(prefix.into()),
        })
    }

    fn signal(&self, usual: &str) -> Option<&'a Port> {
        self.signals.iter().find(|it| it.0 == usual).map(|it| it.1)
    }

    fn width(&self) -> usize {
        self.signal("tdata").map_or(0, |port| port.width)
    }

    fn summary(&self) -> String {
        let data = self.signal("tdata").map_or("", |port| &port.name);
        let last = if self.signal("tlast").is_some() { "" } else { ", no tlast" };
        format!("{data} ({} bits{last})", self.width())
    }

    fn write(&self, keys: &mut Table) {
        let key = self.key;
        if let Some(prefix) = self.prefix.as_ref().filter(|prefix| *prefix != key) {
            keys.set(&format!("ports.{key}"), string(prefix), "");
        }
        // The node reads one mask of the result.
        let is_read = |it: &&(&str, &Port)| key == "s_axis" || it.0 != "tstrb";
        for &(usual, port) in self.signals.iter().filter(is_read) {
            let is_mask = matches!(usual, "tkeep" | "tstrb");
            if is_mask && port.width != self.width() / 8 {
                // Cores that can do without a mask keep a port of one bit for it.
                keys.set(
                    &format!("ports.{key}_{usual}"),
                    string(""),
                    "It has no bit for each byte.",
                );
                if port.direction == Direction::Input {
                    keys.set(
                        &format!("tie.{}", flat(port)),
                        u64::MAX >> 64_usize.saturating_sub(port.width).max(1),
                        "",
                    );
                }
            } else if self.prefix.is_none() {
                keys.set(&format!("ports.{key}_{usual}"), string(&flat(port)), "");
            }
        }
    }
}
