//! The list of the built-in accelerators, each of which is a folder beside this one. This crate is
//! internal.

use dpu_driver::HostHalves;
use dpu_hw::{Builtin, Builtins, NodeBuilder};

/// Each crate has a `BUILTIN`, and with the feature `commands` a `commands::kit`.
macro_rules! list {
    ($($accelerator:ident),*) => {
        impl Builtins for List {
            const ALL: &'static [Builtin] = &[$($accelerator::BUILTIN),*];
        }

        /// What each adds to the `dpu` command.
        #[cfg(feature = "commands")]
        pub fn kits() -> Vec<dpu_cli::Kit> {
            vec![$($accelerator::commands::kit()),*]
        }
    };
}

list![dpu_aes, dpu_echo, dpu_kv, dpu_reduce, dpu_regions, dpu_programs];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct List;

/// The host halves of all.
pub fn host_halves() -> HostHalves {
    NodeBuilder::new(Config::default()).host_halves().expect("they fit beside each other")
}

/// The sizes of a node, which of the built-in accelerators it has, and how it joins OpenNIC.
///
/// Every key has a default, shown here. Sizes but `value_bytes` are powers of two, and one in bytes
/// is a plain number or has a unit, such as `KiB` or `MiB`.
///
/// ```
/// let config = dpu_builtin::Config::from_toml(r#"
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
///     [aes]
///     gcm = true          # false leaves only counter mode
///     max_key_bits = 256  # or 128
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
///     [regions]               # only if `builtin` names it
///     count = 64              # of all tenants together: 2 to 128
///     sram_bytes = "256 KiB"  # for regions in the node: 4 KiB to 16 MiB
///     #memory_bytes = "1 GiB" # the same behind the AXI4 port, up to 2 GiB: none by default
///
///     [programs]           # likewise, and it needs `regions`
///     threads = 256        # requests that run at once, a quarter of them for one tenant: 16 to 256
///     instructions = 4096  # of all tenants' programs together: 256 to 16384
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
///
///     [floorplan]
///     #dies = 2  # or 1: by default the node's size decides
/// "#)?;
/// assert_eq!(config, dpu_builtin::Config::default());
/// # Ok::<(), dpu_hw::ConfigError>(())
/// ```
pub type Config = dpu_hw::Config<List>;
