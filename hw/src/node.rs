//! From a configuration and some accelerators to a node's SystemVerilog.

mod alone;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use dpu_abi::registers::ACCELERATOR_WINDOW_BYTES;
use dpu_abi::rmt::RmtSizes;
use dpu_abi::sizes::{MAX_ACCELERATORS, Sizes};
use dpu_driver::HostHalves;
use hdl_gen::black_box::BlackBox;
use hdl_gen::prelude::*;
use sha2::{Digest, Sha256};

pub use self::alone::Alone;
use crate::dies::{Dies, Sizing};
use crate::manual::{self, Section};
use crate::opennic::{self, Options};
use crate::plain::VerilogCore;
use crate::{
    Accelerator, Builtin, Builtins, Config, accelerator, chain, memory, regions, rtl_folder, top,
};

/// The register that shows a name has room for this many bytes and a zero.
const MAX_NAME_BYTES: usize = 31;
/// The top modules, and their own blocks.
const RESERVED_NAMES: [&str; 12] = [
    "node",
    "plugin",
    "opennic",
    "port",
    "control",
    "rmt",
    "roce",
    "gate",
    "noc",
    "shared_sram",
    "debug",
    "loopback_tester",
];

/// Why a node could not be built.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// There are no accelerators, or too many.
    #[error("a node has 1 to {MAX_ACCELERATORS} accelerators, but this one has {0}")]
    AcceleratorCount(usize),
    /// An accelerator's name or registers cannot be used, or its window of SRAM does not fit.
    #[error("the accelerator {name:?} cannot join the node: {reason}")]
    #[non_exhaustive]
    Accelerator {
        /// Its name.
        name: String,
        /// What is wrong with it.
        reason: String,
    },
    /// A hardware description has a mistake.
    #[error(transparent)]
    Hardware(#[from] hdl_gen::Error),
}

/// Collects what a node is made of. Accelerators are numbered in the order in which they join,
/// and chains after them all.
pub struct NodeBuilder {
    sizes: Sizes,
    rmt: Option<RmtSizes>,
    opennic: Options,
    dies: Option<Dies>,
    /// The built-in accelerators that the configuration chooses, each with its settings.
    chosen: Vec<(Builtin, Vec<u8>)>,
    /// Those that it leaves out.
    spare: Vec<(Builtin, Vec<u8>)>,
    /// All the built-in accelerators, also those that the node is without.
    catalogue: Vec<Box<dyn Accelerator>>,
    /// How many of the accelerators, from the first on, are built in.
    builtins: usize,
    /// The chains are the last.
    accelerators: Vec<Box<dyn Accelerator>>,
    cores: Vec<VerilogCore>,
    chains: Vec<chain::Plan>,
}

impl NodeBuilder {
    /// A node of the sizes in `config`, with only the cores of its `[[accelerator]]` tables.
    pub fn new<B: Builtins>(mut config: Config<B>) -> Self {
        config.chosen.clear();
        Self::with_builtin(config)
    }

    /// The same, after the built-in accelerators that `config` chooses.
    pub fn with_builtin<B: Builtins>(config: Config<B>) -> Self {
        let Config { sizes, chosen, settings, rmt, opennic, dies, cores, chains, .. } = config;
        let make = |place: usize| (B::ALL[place].make)(&settings[place]);
        let with_settings = |place: usize| (B::ALL[place], settings[place].clone());
        let own = cores.iter().map(|core| Box::new(core.clone()) as _);
        let builder = Self {
            sizes,
            rmt,
            opennic,
            dies,
            chosen: chosen.iter().copied().map(with_settings).collect(),
            spare: (0..B::ALL.len())
                .filter(|place| !chosen.contains(place))
                .map(with_settings)
                .collect(),
            catalogue: (0..B::ALL.len()).map(make).collect(),
            builtins: chosen.len(),
            accelerators: chosen.iter().copied().map(make).chain(own).collect(),
            cores,
            chains: Vec::new(),
        };
        builder.relinked(|builder| builder.chains = chains)
    }

    /// Takes the chains out for a `change`, and then finds their steps anew.
    fn relinked(mut self, change: impl FnOnce(&mut Self)) -> Self {
        self.accelerators.truncate(self.accelerators.len() - self.chains.len());
        change(&mut self);
        self.accelerators.extend(chain::chains(&self.chains, &self.accelerators));
        self
    }

    /// The sizes of the match-action pipeline, unless it is left out.
    #[doc(hidden)]
    pub fn rmt_sizes(&self) -> Option<RmtSizes> {
        self.rmt
    }

    /// Those of the user's accelerators and of every built-in one: a card need not be this node.
    #[doc(hidden)]
    pub fn host_halves(&self) -> Result<HostHalves, BuildError> {
        let mut halves = HostHalves::default();
        for accelerator in self.catalogue.iter().chain(&self.accelerators[self.builtins..]) {
            let (name, Some(half)) = (accelerator.name(), accelerator.host_half()) else {
                continue;
            };
            let refusal = |reason| BuildError::Accelerator { name: name.into(), reason };
            halves.add(name, half).map_err(refusal)?;
        }
        Ok(halves)
    }

    /// Adds `accelerator`.
    #[must_use]
    pub fn accelerator(self, accelerator: impl Accelerator + 'static) -> Self {
        self.relinked(|builder| builder.accelerators.push(Box::new(accelerator)))
    }

    /// Adds those of the built-in accelerators of these `names` that it lacks, after its others.
    #[doc(hidden)]
    #[must_use]
    pub fn also_builtin(self, names: &[&str]) -> Self {
        self.relinked(|builder| {
            for (builtin, settings) in builder.spare.extract_if(.., |it| names.contains(&it.0.name))
            {
                builder.accelerators.insert(builder.builtins, (builtin.make)(&settings));
                builder.chosen.push((builtin, settings));
                builder.builtins += 1;
            }
        })
    }

    /// Adds a chain through the accelerators that `steps` names, as a table `[[chain]]` does.
    #[must_use]
    pub fn chain(self, name: &str, steps: &[&str]) -> Self {
        let steps = steps.iter().map(|&step| step.to_owned()).collect();
        self.relinked(|builder| builder.chains.push(chain::Plan { name: name.into(), steps }))
    }

    /// Elaborates and checks the node.
    pub fn build(&self) -> Result<Node, BuildError> {
        self.build_knowing(None)
    }

    /// The same, but a node whose [`Node::stock_hash`] is `known` is elaborated only once its
    /// SystemVerilog is needed. This version of the crate must have built that node before.
    #[doc(hidden)]
    pub fn build_knowing(&self, known: Option<u64>) -> Result<Node, BuildError> {
        let &Self { sizes, rmt, opennic, dies, builtins, ref accelerators, .. } = self;
        if !(1..=MAX_ACCELERATORS).contains(&accelerators.len()) {
            return Err(BuildError::AcceleratorCount(accelerators.len()));
        }
        let wanted: Vec<_> = accelerators.iter().map(|it| it.sram_bytes(&sizes)).collect();
        let mut sections = Section::of_node(&wanted, &accelerator::single_tenant(accelerators));
        let mut taken = Vec::from_iter(self.catalogue.iter().map(|it| it.name()));
        for (index, accelerator) in accelerators.iter().enumerate() {
            let name = accelerator.name().to_owned();
            let registers = accelerator::registers(&**accelerator);
            let section = Section::of_accelerator(index, &name, registers);
            let fault = if index < builtins { None } else { name_fault(&name, &taken) };
            let fault = fault.or_else(|| section_fault(&section));
            let fault = fault.or_else(|| accelerator::fault(&**accelerator));
            let fault = fault.or_else(|| regions::fault(accelerators, index, &self.catalogue));
            let fault = fault.or_else(|| opennic.window_fault(index));
            let fault = fault.or_else(|| memory::fault(&accelerators[..=index]));
            if let Some(reason) = fault.or_else(|| sram_fault(&wanted[..=index], &sizes)) {
                return Err(BuildError::Accelerator { name, reason });
            }
            taken.push(accelerator.name());
            sections.push(section);
        }
        let names = Vec::from_iter(accelerators.iter().map(|it| it.name().to_owned()));
        let settings = self.chosen.iter().flat_map(|(_, settings)| settings.clone());
        let settings = settings.chain(rmt.into_iter().flat_map(|it| it.to_bytes()));
        let settings = Vec::from_iter(settings.chain(dies.map(|it| it as u8)));
        let host_halves = self.host_halves()?;
        let hash = hash(&sizes, &settings, &names);
        let elaborate = move |accelerators: &[Box<dyn Accelerator>]| {
            let mut sizing = Sizing::default();
            let design = Design::with_prefix("dpu_", "node", || {
                sizing =
                    top::node(&sizes, rmt.as_ref(), accelerators, builtins, &wanted, hash, dies);
            })?;
            let plugin = opennic::plugin(&design, &opennic, memory::bytes(accelerators))?;
            Ok::<_, BuildError>(Rtl { plugin, design, sizing })
        };
        let is_stock = names.len() == builtins && opennic == Options::DEFAULT;
        let rtl: MakeRtl = if is_stock && known == Some(hash) {
            let chosen = self.chosen.clone();
            Box::new(move || {
                let made = chosen.iter().map(|(builtin, settings)| (builtin.make)(settings));
                elaborate(&Vec::from_iter(made)).expect("this node has been built before")
            })
        } else {
            let rtl = elaborate(accelerators)?;
            Box::new(|| rtl)
        };
        let cores = self.cores.clone();
        Ok(Node {
            rtl: Arc::new(LazyLock::new(rtl)),
            opennic,
            sizes,
            rmt,
            names,
            builtins,
            hash,
            sections,
            cores,
            host_halves,
        })
    }
}

/// Why a user's accelerator cannot have that name. The agent drives the registers of any that has a
/// built-in one's, so those are `taken` even in a node without them.
#[doc(hidden)]
pub fn name_fault(name: &str, taken: &[&str]) -> Option<String> {
    let is_plain = name.len() <= MAX_NAME_BYTES
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    if !is_plain {
        let letters = "lower-case letters, digits and underscores";
        Some(format!("a name is 1 to {MAX_NAME_BYTES} {letters}, and starts with a letter"))
    } else if RESERVED_NAMES.contains(&name) || taken.contains(&name) {
        Some("another block has that name".to_owned())
    } else {
        None
    }
}

fn section_fault(section: &Section) -> Option<String> {
    section.registers.iter().find_map(|register| {
        let name = &register.name;
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            Some(format!("the register name {name:?} is not letters, digits and underscores"))
        } else if register.end() > ACCELERATOR_WINDOW_BYTES.into() {
            Some(format!("{name} ends beyond its window of {ACCELERATOR_WINDOW_BYTES:#x} bytes"))
        } else {
            None
        }
    })
}

fn sram_fault(wanted_so_far: &[u32], sizes: &Sizes) -> Option<String> {
    let (total, size) =
        (wanted_so_far.iter().copied().map(u64::from).sum::<u64>(), sizes.sram_bytes);
    (total > size.into()).then(|| {
        format!("with it, the accelerators want {total} bytes of SRAM, but `sram_bytes` is {size}")
    })
}

fn hash(sizes: &Sizes, settings: &[u8], names: &[String]) -> u64 {
    let digest = Sha256::digest([&sizes.to_bytes(), settings, names.join(" ").as_bytes()].concat());
    u64::from_le_bytes(std::array::from_fn(|index| digest[index]))
}

#[derive(Debug)]
struct Rtl {
    design: Design,
    plugin: Design,
    sizing: Sizing,
}

type MakeRtl = Box<dyn FnOnce() -> Rtl + Send>;

/// A node that has been built. The same configuration always gives the same bytes.
#[derive(Clone, Debug)]
pub struct Node {
    rtl: Arc<LazyLock<Rtl, MakeRtl>>,
    opennic: Options,
    sizes: Sizes,
    rmt: Option<RmtSizes>,
    names: Vec<String>,
    builtins: usize,
    host_halves: HostHalves,
    hash: u64,
    sections: Vec<Section>,
    cores: Vec<VerilogCore>,
}

impl Node {
    /// Its SystemVerilog, whose top module is `dpu_node`.
    pub fn design(&self) -> &Design {
        &self.rtl.design
    }

    /// The node in its wrapper for OpenNIC's 250 MHz box. The top module is `dpu_plugin`.
    pub fn plugin(&self) -> &Design {
        &self.rtl.plugin
    }

    /// How many dies it takes.
    pub fn dies(&self) -> usize {
        1 + usize::from(self.rtl.sizing.1.is_some())
    }

    /// What its `SIZES` register shows.
    pub fn sizes(&self) -> &Sizes {
        &self.sizes
    }

    /// The sizes of its match-action pipeline, if it has one.
    pub fn rmt_sizes(&self) -> Option<RmtSizes> {
        self.rmt
    }

    /// The names of its accelerators, by index.
    pub fn accelerator_names(&self) -> &[String] {
        &self.names
    }

    /// Whether any of its accelerators is a user's.
    pub fn has_own_cores(&self) -> bool {
        self.names.len() > self.builtins
    }

    /// What its agent needs for its accelerators.
    pub fn host_halves(&self) -> &HostHalves {
        &self.host_halves
    }

    /// The clock of `accelerator`, which is the node's unless it is a core with one of its own.
    pub fn clock_mhz(&self, accelerator: &str) -> u32 {
        let own = self.cores.iter().find(|it| it.name == accelerator).and_then(|it| it.axis.clock);
        own.map_or(dpu_cores::CYCLES_PER_MICROSECOND, |clock| clock.mhz)
    }

    /// The named arguments of `accelerator`.
    #[doc(hidden)]
    pub fn layout(&self, accelerator: &str) -> dpu_abi::arguments::Layout {
        let core = self.cores.iter().find(|it| it.name == accelerator);
        core.map(|it| it.layout.clone()).unwrap_or_default()
    }

    /// What its configuration says of a core that is probably not meant, each with the core's name.
    pub fn warnings(&self) -> impl Iterator<Item = (&str, &str)> {
        self.cores.iter().flat_map(|core| core.warnings.iter().map(|it| (&core.name[..], &it[..])))
    }

    /// The name, the module and the input's width in bytes of each of its cores in Verilog.
    pub fn verilog_cores(&self) -> impl Iterator<Item = (&str, &BlackBox, usize)> {
        self.cores.iter().map(|it| (it.name.as_str(), &it.axis.black_box, it.axis.input_bytes))
    }

    /// What its `CONFIG_HASH` register shows: a hash of its sizes and its accelerators' names.
    pub fn hash(&self) -> u64 {
        self.hash
    }

    /// Its hash, if that decides [`Node::design`]: it does unless the node has a user's accelerator.
    #[doc(hidden)]
    pub fn stock_hash(&self) -> Option<u64> {
        (!self.has_own_cores()).then_some(self.hash)
    }

    /// The relative path and the text of `rtl/*.sv`, `files.f`, `registers.md`, `registers.h` and
    /// all that is in `opennic/`.
    /// A user's file that is not UTF-8 needs [`Node::contents`].
    pub fn files(&self) -> Vec<(PathBuf, String)> {
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        self.contents().into_iter().map(|(path, bytes)| (path, text(bytes))).collect()
    }

    /// The same as bytes.
    pub fn contents(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let mut files = rtl_folder::contents(self.design());
        files.push(("registers.md".to_owned(), manual::markdown(&self.sections).into()));
        files.push(("registers.h".to_owned(), manual::header(&self.sections).into()));
        let folder = if memory::has_port(self.plugin()) {
            vec![("README.md".to_owned(), memory::NO_PLUGIN.into())]
        } else {
            let rest = opennic::folder(self.plugin(), &self.opennic, self.rtl.sizing).into_iter();
            let rest = rest.map(|(path, text)| (path, text.into()));
            rtl_folder::contents_in_shell(self.plugin()).into_iter().chain(rest).collect()
        };
        files.extend(folder.into_iter().map(|(path, bytes)| (format!("opennic/{path}"), bytes)));
        files.into_iter().map(|(path, bytes)| (path.into(), bytes)).collect()
    }
}
