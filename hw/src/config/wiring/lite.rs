//! A core's AXI-Lite slave.

use dpu_abi::cores::AddressBits;
use dpu_cores::MAX_ADDRESS_BITS;
use dpu_toml::Fault;
use dpu_toml::values::Scalar;
use hdl_gen::black_box::Pin;

use super::Wiring;

pub const PORTS: &[&str] = &[
    "s_axil_awaddr",
    "s_axil_awvalid",
    "s_axil_awready",
    "s_axil_wdata",
    "s_axil_wstrb",
    "s_axil_wvalid",
    "s_axil_wready",
    "s_axil_bresp",
    "s_axil_bvalid",
    "s_axil_bready",
    "s_axil_araddr",
    "s_axil_arvalid",
    "s_axil_arready",
    "s_axil_rdata",
    "s_axil_rresp",
    "s_axil_rvalid",
    "s_axil_rready",
];

impl Wiring<'_> {
    /// Wires it if the core has one, or if it `is_needed`. Gives the widths of its addresses.
    pub fn lite(&mut self, is_needed: bool) -> Result<AddressBits, Fault> {
        if !is_needed && !self.names.is_given("s_axil") && !self.has("s_axil_awvalid") {
            return Ok(AddressBits::default());
        }
        let (write, read) =
            (self.address_bits("s_axil_awaddr")?, self.address_bits("s_axil_araddr")?);
        for &usual in PORTS {
            match &usual["s_axil_".len()..] {
                "awaddr" => self.require(usual, Pin::Input(write.into())),
                "araddr" => self.require(usual, Pin::Input(read.into())),
                "wdata" => self.require(usual, Pin::Input(32)),
                "rdata" => self.require(usual, Pin::Output(32)),
                "wstrb" => self.allow(usual, Pin::Input(4)),
                "bresp" | "rresp" => self.allow(usual, Pin::Output(2)),
                "awvalid" | "wvalid" | "bready" | "arvalid" | "rready" => {
                    self.require(usual, Pin::Input(1));
                }
                _ => self.require(usual, Pin::Output(1)),
            }
        }
        Ok(AddressBits { write, read })
    }

    /// A port that is missing or has another width is reported with the others.
    fn address_bits(&self, usual: &str) -> Result<u8, Fault> {
        let Some(given) = &self.keys.address_bits else {
            return Ok(self.width(&self.name(usual)).unwrap_or(32).min(MAX_ADDRESS_BITS) as u8);
        };
        match *given.get_ref() {
            Scalar::Integer(bits) if (1..=MAX_ADDRESS_BITS as i64).contains(&bits) => {
                Ok(bits as u8)
            }
            _ => Err(Fault::must_be(given, format!("a number from 1 to {MAX_ADDRESS_BITS}"))),
        }
    }
}
