//! The folder that the shell's build script takes as `-user_plugin`.

use dpu_abi::opennic::PORTS;
use hdl_gen::{Design, Port};

use super::{BOARDS, Board, Options, hbm, hbm_core};
use crate::dies::Sizing;

/// The commit of Xilinx/open-nic-shell that the plugin is written for.
const SHELL_COMMIT: &str = "940907fc99fc8d73dbea0028b3a23095a660a42a";

macro_rules! templates {
    ($($path:literal),* $(,)?) => { [$(($path, include_str!(concat!("templates/", $path)))),*] };
}

const TEMPLATES: [(&str, &str); 9] = templates![
    "README.md",
    "build_box_250mhz.tcl",
    "check_timing.tcl",
    "dpu_plugin.xdc",
    "read_sources.tcl",
    "box_250mhz/box_250mhz_address_map.v",
    "box_250mhz/box_250mhz_address_map_inst.vh",
    "box_250mhz/box_250mhz_axi_crossbar.tcl",
    "box_250mhz/user_plugin_250mhz_inst.vh",
];

/// The path within the folder, and the text, of each file but the RTL.
pub fn folder(plugin: &Design, options: &Options, sizing: Sizing) -> Vec<(String, String)> {
    let mut values = values(plugin, options);
    values.push(("@DIES@", if sizing.1.is_some() { "two dies" } else { "one die" }.into()));
    let fill = |template: &str| {
        values.iter().fold(template.to_owned(), |text, (name, value)| text.replace(name, value))
    };
    let mut files = Vec::from(TEMPLATES.map(|(path, template)| (path.to_owned(), fill(template))));
    let pblocks = |board: &Board| (format!("floorplan/{}.xdc", board.name), board.pblocks(plugin));
    let boards = boards(plugin, options);
    files.extend(boards.filter(|board| board.holds(options.nodes(), sizing)).map(pblocks));
    if hbm::is_used(plugin) {
        files.push(("hbm.tcl".to_owned(), hbm_core::script(options.nodes())));
    }
    files
}

/// Those that have the ports and the HBM for it.
fn boards(plugin: &Design, options: &Options) -> impl Iterator<Item = &'static Board> {
    BOARDS.iter().filter(|board| board.ports >= options.nodes() && board.refusal(plugin).is_none())
}

/// What the templates' placeholders stand for.
fn values(plugin: &Design, options: &Options) -> Vec<(&'static str, String)> {
    let (usable, has_hbm) = (|| boards(plugin, options), hbm::is_used(plugin));
    let with_hbm =
        BOARDS.iter().filter(|it| it.hbm_stack_gib.is_some()).map(|it| it.name.to_owned());
    let second_port = if options.nodes() > 1 { "a second node" } else { "a pass-through" };
    let pins: Vec<_> = plugin.ports().iter().map(Pin::new).collect();
    let assignments = |side: Lanes, indent: &str| {
        let driven = pins.iter().filter(|pin| pin.lanes == Some(side) && !pin.port.is_input);
        join(driven.map(|pin| format!("{indent}{}", pin.assignment())), "\n")
    };
    let wires = pins.iter().filter(|pin| pin.lanes.is_some() && !pin.port.is_input);
    vec![
        ("@CORE_CLOCKS@\n", super::clocks::constraints(plugin)),
        ("@COMMIT@", SHELL_COMMIT.to_owned()),
        ("@MTU@", options.mtu.bytes().to_string()),
        ("@MAX_PKT_LEN@", options.least_max_pkt_len().to_string()),
        ("@NODES@", options.nodes().to_string()),
        ("@SECOND_PORT@", second_port.to_owned()),
        (
            "@PORT_COUNTS@",
            if options.nodes() > 1 { "2" } else { "1, or 2 except on `au50`" }.into(),
        ),
        ("@BOARD_NAMES@", join(usable().map(|it| format!("`{}`", it.name)), ", ")),
        ("@BOARD_PORTS@", join(BOARDS.map(|it| format!("{} {}", it.name, it.ports)), " ")),
        (
            "@BOARD_PARTS@",
            join(usable().map(|it| format!("        {} {}", it.name, it.part)), "\n"),
        ),
        ("@HAS_HBM@", u8::from(has_hbm).to_string()),
        ("@HBM_BOARDS@", join(with_hbm, " ")),
        ("@HBM_PORTS@", if has_hbm { " m_axi_hbm* hbm_*" } else { "" }.into()),
        (
            "@HBM@",
            if has_hbm { hbm_core::instance(plugin, options.nodes()) } else { String::new() },
        ),
        ("@WIRES@", join(wires.map(Pin::wire), "\n")),
        ("@CONNECTIONS@", join(pins.iter().map(Pin::connection), ",\n")),
        ("@WIRE_OUTPUTS@", assignments(Lanes::Wire, "")),
        ("@HOST_OUTPUTS@", assignments(Lanes::Host, "  ")),
    ]
}

fn join(items: impl IntoIterator<Item = String>, separator: &str) -> String {
    items.into_iter().collect::<Vec<_>>().join(separator)
}

#[derive(Clone, Copy, PartialEq)]
enum Lanes {
    Wire,
    Host,
}

/// A port of the plugin, whose namesake in the box may have fewer lanes.
struct Pin<'a> {
    port: &'a Port,
    lanes: Option<Lanes>,
}

impl<'a> Pin<'a> {
    fn new(port: &'a Port) -> Self {
        let lanes = [("_adap_", Lanes::Wire), ("_qdma_", Lanes::Host)];
        Self { port, lanes: lanes.into_iter().find(|it| port.name.contains(it.0)).map(|it| it.1) }
    }

    fn wire(&self) -> String {
        format!("wire [{}:0] dpu_{};", self.port.width - 1, self.port.name)
    }

    fn connection(&self) -> String {
        let Port { name, width, is_input, .. } = self.port;
        let value = match self.lanes {
            None => name.clone(),
            Some(_) if !is_input => format!("dpu_{name}"),
            // Where there is no host, it sends nothing and takes everything.
            Some(Lanes::Host) if name.ends_with("tvalid") || name.ends_with("tready") => {
                let absent = if name.ends_with("tready") { "'1" } else { "'0" };
                format!("USE_PHYS_FUNC != 0 ? {width}'({name}) : {absent}")
            }
            Some(_) => format!("{width}'({name})"),
        };
        format!("  .{name}({value})")
    }

    fn assignment(&self) -> String {
        let Port { name, width, .. } = self.port;
        format!("assign {name} = dpu_{name}[{}*NUM_CMAC_PORT-1:0];", width / PORTS)
    }
}
