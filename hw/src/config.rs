//! What a node is built from: the TOML file of `--config`.

mod core;
mod kv;
mod reduce;
mod tables;
mod wiring;

use std::path::Path;

use dpu_abi::kv::Capacity;
use dpu_abi::rmt::RmtSizes;
use dpu_abi::sizes::Sizes;
use dpu_toml::{ConfigError, Fault, Format, Item, Spanned, TomlFile};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::builtin;
use crate::opennic::Options;
use crate::plain::VerilogCore;

const FORMAT: Format =
    Format { noun: "configuration", version: 1, max_mib: 1, verbatim: core::VERBATIM };

/// The sizes of a node, which of the built-in accelerators it has, and how it joins OpenNIC.
///
/// Every key has a default, shown here. Sizes but `value_bytes` are powers of two, and one in bytes
/// is a plain number or has a unit, such as `KiB` or `MiB`.
///
/// ```
/// let config = dpu_hw::Config::from_toml(r#"
///     version = 1
///     builtin = ["aes", "echo", "kv", "reduce"]
///
///     [sizes]
///     queue_pairs = 1024        # one for each connection: 16 to 65536
///     slots = 4096              # requests in flight, over all connections: 16 to 65536
///     replay_bytes = "1 MiB"    # output that awaits its acknowledgement: 64 KiB to 8 MiB
///     inbox_bytes = "512 KiB"   # the most input that awaits an accelerator: 64 KiB to 8 MiB
///     receive_bytes = "32 KiB"  # frames that await their ICRC: 16 KiB to 1 MiB
///     sram_bytes = "1 MiB"      # memory that peers and accelerators share: 64 KiB to 16 MiB
///     regions = 16              # parts of that memory that peers can reach: 2 to 64
///
///     [kv]
///     values = "on-chip"        # or "memory": behind the AXI4 port
///     value_bytes = "3 MiB"     # 512 KiB to 16 MiB by 256 KiB; in memory up to 256 MiB, and 16 by default
///     key_places = 16384        # 64 bytes each, for three quarters as many keys: 256 to 262144
///     namespaces = 64           # one for each tenant: 2 to 256
///
///     [reduce]
///     groups = 16    # 2 to 64
///     slots = 64     # of 8 KiB, through which vectors stream: 16 to 512, and two for each group
///     pairs = 4096   # places in the table of keyed merges: 256 to 65536
///
///     [rmt]
///     enabled = true        # false leaves the match-action pipeline out
///     ingress_stages = 3    # 1 to 8
///     egress_stages = 2
///     ingress_depth = 7     # the most headers that are parsed in a frame: 4 to 12
///     egress_depth = 5
///     exact_entries = 512   # in each stage: a power of two from 128 to 16384
///     ternary_entries = 16  # in each stage: 1 to 64
///
///     [opennic]
///     mtu = 4096                    # the largest RoCE MTU that the plugin sends: 256 to 4096
///     second_port = "pass-through"  # or "node", for a second node
/// "#)?;
/// assert_eq!(config, dpu_hw::Config::default());
/// # Ok::<(), dpu_hw::ConfigError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub(crate) sizes: Sizes,
    pub(crate) builtin: Vec<String>,
    pub(crate) kv: Capacity,
    pub(crate) reduce: dpu_abi::reduce::Capacity,
    pub(crate) rmt: Option<RmtSizes>,
    pub(crate) opennic: Options,
    pub(crate) cores: Vec<VerilogCore>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            sizes: Sizes::DEFAULT,
            builtin: builtin::names(),
            kv: dpu_kv::DEFAULT,
            reduce: dpu_reduce::DEFAULT,
            rmt: Some(RmtSizes::DEFAULT),
            opennic: Options::DEFAULT,
            cores: Vec::new(),
        }
    }
}

impl Config {
    /// Reads the file at `path`, of at most 1 MiB, and the sources of its `[[accelerator]]` tables.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let folder = path.as_ref().parent().unwrap_or(Path::new(""));
        TomlFile::read(FORMAT, path.as_ref())?.parse(|root| read(root, folder))
    }

    /// Reads the text of a file, whose paths count from the working folder.
    pub fn from_toml(text: &str) -> Result<Self, ConfigError> {
        TomlFile::from_text(FORMAT, text)?.parse(|root| read(root, Path::new("")))
    }

    /// The sizes that it chooses.
    pub fn sizes(&self) -> &Sizes {
        &self.sizes
    }

    /// The sizes of the match-action pipeline, unless it is left out.
    pub fn rmt_sizes(&self) -> Option<RmtSizes> {
        self.rmt
    }
}

/// The outermost keys, but for those that depend on which accelerators are built in.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    sizes: tables::SizeKeys,
    rmt: tables::RmtKeys,
    opennic: tables::OpennicKeys,
    accelerator: Vec<Spanned<core::Keys>>,
}

fn read(root: &Item, folder: &Path) -> Result<Config, Fault> {
    let keys: Keys = root.read_except(&["version", "builtin", "kv", "reduce"])?;
    Ok(Config {
        sizes: keys.sizes.into(),
        builtin: root.get("builtin").map_or_else(|| Ok(builtin::names()), chosen)?,
        kv: kv::read(root.table("kv"))?,
        reduce: reduce::read(root.table("reduce"))?,
        rmt: keys.rmt.sizes(),
        opennic: keys.opennic.into(),
        cores: core::read(&keys.accelerator, folder)?,
    })
}

/// The names in `builtin`.
fn chosen(list: &Item) -> Result<Vec<String>, Fault> {
    let (known, mut chosen) = (builtin::names(), Vec::new());
    let wrong = |item: &Item| Fault::must_be(item.at, format!("a list of names from {known:?}"));
    list.read::<Vec<IgnoredAny>>().map_err(|_| wrong(list))?;
    for item in list.elements() {
        let name = item.read::<String>().unwrap_or_default().to_ascii_lowercase();
        if !known.contains(&name) {
            return Err(wrong(item));
        }
        if chosen.contains(&name) {
            return Err(Fault::new(item.at, format!("`builtin` names \"{name}\" twice")));
        }
        chosen.push(name);
    }
    Ok(chosen)
}
