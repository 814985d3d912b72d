//! The table `ports`, which gives a core's own names for the usual ones.

use std::collections::BTreeMap;

use dpu_toml::values::OneOrMany;
use dpu_toml::{Fault, excerpt};
use hdl_gen::black_box::Module;

use crate::config::core::Keys;

/// The keys that rename a whole interface.
const INTERFACES: [&str; 4] = ["s_axis", "m_axis", "s_axil", "ended"];
/// The signals that `""` leaves out.
const OPTIONAL: [&str; 3] = ["tkeep", "tstrb", "tlast"];
/// What HLS tools call the signals of a stream that is a FIFO's port.
const FIFO_SIGNALS: [(&str, &str); 6] = [
    ("s_axis_tdata", "dout"),
    ("s_axis_tvalid", "empty_n"),
    ("s_axis_tready", "read"),
    ("m_axis_tdata", "din"),
    ("m_axis_tvalid", "write"),
    ("m_axis_tready", "full_n"),
];

/// The clock and the reset may have several names.
pub struct Names<'a> {
    given: BTreeMap<String, Vec<String>>,
    module: &'a Module,
}

impl<'a> Names<'a> {
    /// `usual` has every port that may be renamed.
    pub fn read(keys: &Keys, module: &'a Module, usual: &[&str]) -> Result<Self, Fault> {
        let mut given = BTreeMap::new();
        for (key, value) in keys.ports.iter().flat_map(|ports| ports.get_ref().iter()) {
            let key = key.to_ascii_lowercase();
            if !INTERFACES.contains(&&*key) && !usual.contains(&&*key) {
                let known = "`clk`, `rst`, `s_axis`, `m_axis`, `s_axil`, `connection`, `ended`, or one \
                             like `s_axis_tdata` or `ap_start`";
                let message = format!("`ports` has no key `{}`, only {known}", excerpt(&key));
                return Err(Fault::new(value, message));
            }
            let OneOrMany(mut names) = value.get_ref().clone();
            if names.len() != 1 && !matches!(&*key, "clk" | "rst") {
                return Err(Fault::must_be(value, "a string"));
            }
            names.retain(|name| !(name.is_empty() && OPTIONAL.iter().any(|it| key.ends_with(it))));
            given.insert(key, names);
        }
        Ok(Self { given, module })
    }

    pub fn is_given(&self, key: &str) -> bool {
        self.given.contains_key(key)
    }

    pub fn of(&self, usual: &str) -> Vec<String> {
        self.given
            .get(usual)
            .cloned()
            .unwrap_or_else(|| vec![self.by_interface(usual).unwrap_or_else(|| usual.to_owned())])
    }

    fn by_interface(&self, usual: &str) -> Option<String> {
        let (interface, signal) = usual.rsplit_once('_')?;
        let prefix = self.given.get(interface)?.first()?.trim_end_matches('_');
        let joint = if prefix.is_empty() { "" } else { "_" };
        let name = |signal: &str| format!("{prefix}{joint}{signal}");
        // Vendors' tools write signals in capitals.
        let spellings = [name(&signal.to_ascii_uppercase()), name(signal)].into_iter();
        let of_fifo = FIFO_SIGNALS.iter().filter(|it| it.0 == usual).map(|it| name(it.1));
        spellings.chain(of_fifo).find(|it| self.module.has_port(it)).or_else(|| Some(name(signal)))
    }
}
