//! An AXI4-Lite master, and typed access to the registers behind it.

use hdl_gen::axi_lite::{Master, MasterSig, Slave, SlaveSig, axi_lite_slave};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{Command, CsrBusSig, PENDING, Ro, Rw, from_words, to_words};

use crate::{Bench, Input, Io, Output, Result};

/// The cycles that a slave has for one access.
const ACCESS_LIMIT: u64 = 1000;
/// The cycles that read data has to settle in, behind [`Io::csr_bus`].
const CSR_LATENCY: usize = 8;

/// An AXI4-Lite master in the main clock domain.
#[derive(Clone, Copy, Debug)]
pub struct AxiLite {
    master: Input<Master>,
    slave: Output<Slave>,
}

/// A register that software can read: an [`Rw`] or an [`Ro`].
pub trait Readable<T> {
    /// The byte address of its first word.
    fn offset(&self) -> u32;
}

impl<T> Readable<T> for Rw<T> {
    fn offset(&self) -> u32 {
        self.offset
    }
}

impl<T> Readable<T> for hdl_gen::regmap::Mixed<T> {
    fn offset(&self) -> u32 {
        self.offset
    }
}

impl<T> Readable<T> for Ro<T> {
    fn offset(&self) -> u32 {
        self.offset
    }
}

impl Io {
    /// A master, its signals, and a wire to [`set`](Signal::set) to the slave's.
    #[track_caller]
    pub fn axi_lite(&mut self, name: &str) -> (AxiLite, MasterSig, SlaveSig) {
        let ((master, request), reply) = (self.input::<Master>(name), wire_like(Slave::zeros()));
        (AxiLite { master, slave: self.output(name, reply) }, request, reply)
    }

    /// A master behind an AXI4-Lite slave; the bus that it drives; and a wire to
    /// [`set`](Signal::set) to the read data, which has 8 cycles to settle.
    ///
    /// ```
    /// # use hdl_gen::prelude::*;
    /// # use hdl_gen::regmap::{RegMap, Rw};
    /// const LIMIT: Rw<u64> = Rw::at(0x10, 7);
    ///
    /// let (mut bench, (cpu, limit)) = hdl_testbench::Bench::new(|io| {
    ///     let (cpu, bus, read_data) = io.csr_bus("cpu");
    ///     let map = RegMap::new(bus);
    ///     let limit = io.output::<u64>("limit", map.rw(LIMIT));
    ///     read_data.set(map.finish());
    ///     (cpu, limit)
    /// })?;
    /// assert_eq!(bench.read(cpu, LIMIT)?, 7);
    /// bench.write(cpu, LIMIT, 1 << 40)?;
    /// assert_eq!(bench.get(limit), 1 << 40);
    /// # Ok::<(), hdl_testbench::Error>(())
    /// ```
    #[track_caller]
    pub fn csr_bus(&mut self, name: &str) -> (AxiLite, CsrBusSig, UInt) {
        let ((port, request, reply), read_data) = (self.axi_lite(name), wire_like(u32::zeros()));
        let (slave, bus) = axi_lite_slave(request, read_data, CSR_LATENCY);
        reply.set(slave);
        (port, bus, read_data)
    }
}

/// Registers. Each access runs the design until the slave has answered.
impl Bench {
    /// Writes one word.
    #[track_caller]
    pub fn write_word(&mut self, port: AxiLite, address: u32, word: u32) -> Result {
        let write = Master { awvalid: true, wvalid: true, bready: true, ..Master::default() };
        self.access(port, address, Master { awaddr: address, wdata: word, ..write }).map(drop)
    }

    /// Reads one word.
    #[track_caller]
    pub fn read_word(&mut self, port: AxiLite, address: u32) -> Result<u32> {
        let read = Master { arvalid: true, araddr: address, rready: true, ..Master::default() };
        self.access(port, address, read)
    }

    /// Writes a register, lowest word first.
    #[track_caller]
    pub fn write<T: Bundle>(&mut self, port: AxiLite, register: Rw<T>, value: T) -> Result {
        self.write_words(port, register.offset, &value)
    }

    /// Reads a register, lowest word first.
    #[track_caller]
    pub fn read<T: Bundle>(&mut self, port: AxiLite, register: impl Readable<T>) -> Result<T> {
        let mut words = Vec::new();
        for address in (register.offset()..).step_by(4).take(T::BYTES.div_ceil(4)) {
            words.push(self.read_word(port, address)?);
        }
        self.value_of(register.offset(), &words)
    }

    /// Starts a command, and polls for its answer for about `limit` cycles.
    #[track_caller]
    pub fn command<A: Bundle, R: Bundle>(
        &mut self,
        port: AxiLite,
        command: Command<A, R>,
        arguments: A,
        limit: u64,
    ) -> Result<R> {
        self.write_words(port, command.offset + 4, &arguments)?;
        self.write_word(port, command.offset, 0)?;
        let start = self.cycle();
        loop {
            let word = self.read_word(port, command.offset)?;
            if word & PENDING == 0 {
                return self.value_of(command.offset, &[word]);
            }
            if self.cycle() - start > limit {
                return Err(self.timeout(format!("the command at {:#x}", command.offset), limit));
            }
        }
    }

    #[track_caller]
    fn write_words(&mut self, port: AxiLite, offset: u32, value: &impl Bundle) -> Result {
        for (address, word) in (offset..).step_by(4).zip(to_words(value)) {
            self.write_word(port, address, word)?;
        }
        Ok(())
    }

    fn value_of<T: Bundle>(&self, offset: u32, words: &[u32]) -> Result<T> {
        let unknown = || format!("the register at {offset:#x} holds an unknown enum code");
        from_words(words).ok_or_else(|| self.violation(unknown()))
    }

    /// Holds each of the request's `valid`s until it is taken, and then waits for the response.
    #[track_caller]
    fn access(&mut self, port: AxiLite, address: u32, mut master: Master) -> Result<u32> {
        for _ in 0..ACCESS_LIMIT {
            self.set(port.master, master);
            let slave = self.get(port.slave);
            self.step()?;
            if (master.bready && slave.bvalid) || (master.rready && slave.rvalid) {
                self.set(port.master, Master::default());
                let response = if master.bready { slave.bresp } else { slave.rresp }.get();
                let problem = match response {
                    _ if master.awvalid || master.wvalid || master.arvalid => "before it was taken",
                    0 => return Ok(slave.rdata),
                    _ => "with an error",
                };
                return Err(self.violation(format!("an access to {address:#x} ended {problem}")));
            }
            master.awvalid &= !slave.awready;
            master.wvalid &= !slave.wready;
            master.arvalid &= !slave.arready;
        }
        Err(self.timeout(format!("an access to {address:#x}"), ACCESS_LIMIT))
    }
}
