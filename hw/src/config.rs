//! What a node is built from: the TOML file of `--config`.

mod core;
mod sources;
mod tables;
mod wiring;

use std::marker::PhantomData;
use std::path::Path;

use dpu_abi::rmt::RmtSizes;
use dpu_abi::sizes::Sizes;
use dpu_toml::values::Named;
use dpu_toml::{ConfigError, Fault, Format, Item, TomlFile};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::builtin::{Builtin, Builtins};
use crate::chain;
use crate::dies::Dies;
use crate::opennic::Options;
use crate::plain::VerilogCore;

const FORMAT: Format =
    Format { noun: "configuration", version: 1, max_mib: 1, verbatim: core::VERBATIM };

/// The sizes of a node, which of the built-in accelerators `B` it has, and how it joins OpenNIC.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config<B> {
    pub(crate) sizes: Sizes,
    /// The built-in accelerators that it chooses, by their places in the list.
    pub(crate) chosen: Vec<usize>,
    /// The settings of every one in the list.
    pub(crate) settings: Vec<Vec<u8>>,
    pub(crate) rmt: Option<RmtSizes>,
    pub(crate) opennic: Options,
    /// Unless the node's size is to decide.
    pub(crate) dies: Option<Dies>,
    pub(crate) cores: Vec<VerilogCore>,
    pub(crate) chains: Vec<chain::Plan>,
    list: PhantomData<B>,
}

impl<B: Builtins> Default for Config<B> {
    fn default() -> Self {
        Self::from_toml("").expect("every key has a default")
    }
}

impl<B: Builtins> Config<B> {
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
    floorplan: tables::FloorplanKeys,
    chain: Vec<chain::Keys>,
    /// Here only its form is checked.
    #[serde(rename = "accelerator")]
    _cores: Vec<Named<IgnoredAny>>,
}

fn read<B: Builtins>(root: &Item, folder: &Path) -> Result<Config<B>, Fault> {
    let tables = B::ALL.iter().filter(|it| it.read_table.is_some()).map(|it| it.name);
    let keys: Keys =
        root.read_except(&Vec::from_iter(["version", "builtin"].into_iter().chain(tables)))?;
    let defaults = || Ok((0..B::ALL.len()).filter(|&place| B::ALL[place].is_default).collect());
    Ok(Config {
        sizes: keys.sizes.into(),
        chosen: root.get("builtin").map_or_else(defaults, |list| chosen(list, B::ALL))?,
        settings: B::ALL.iter().map(|it| it.settings(root)).collect::<Result<_, _>>()?,
        rmt: keys.rmt.sizes(),
        opennic: keys.opennic.into(),
        dies: keys.floorplan.dies(),
        cores: core::read(root.get("accelerator").map_or(&[], Item::elements), folder, B::ALL)?,
        chains: keys.chain.into_iter().map(Into::into).collect(),
        list: PhantomData,
    })
}

/// Where those that `builtin` names are among `all`.
fn chosen(list: &Item, all: &[Builtin]) -> Result<Vec<usize>, Fault> {
    let (known, mut chosen) = (Vec::from_iter(all.iter().map(|it| it.name)), Vec::new());
    let wrong = |item: &Item| Fault::must_be(item.at, format!("a list of names from {known:?}"));
    list.read::<Vec<IgnoredAny>>().map_err(|_| wrong(list))?;
    for item in list.elements() {
        let name = item.read::<String>().unwrap_or_default().to_ascii_lowercase();
        let place = known.iter().position(|it| *it == name).ok_or_else(|| wrong(item))?;
        if chosen.contains(&place) {
            return Err(Fault::new(item.at, format!("`builtin` names \"{name}\" twice")));
        }
        chosen.push(place);
    }
    Ok(chosen)
}
