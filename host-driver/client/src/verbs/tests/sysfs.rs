//! A made-up `/sys/class`.

use std::fs;
use std::path::Path;

pub const MAC: [u8; 6] = [2, 0, 0, 0, 0, 0xa2];

/// It has one network interface, to which all GIDs belong.
pub struct Sysfs(tempfile::TempDir);

impl Sysfs {
    pub fn new(interface_mtu: u32) -> Self {
        let classes = Self(tempfile::tempdir().unwrap());
        classes.write("net/eth0/address", "02:00:00:00:00:a2");
        classes.write("net/eth0/mtu", &interface_mtu.to_string());
        classes
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Adds a device with one active port. Each address has a GID for RoCEv2, and perhaps one for
    /// RoCE v1 before that.
    pub fn add(&self, device: &str, addresses: &[&str], lists_roce_v1: bool) {
        let port = format!("infiniband/{device}/ports/1");
        self.write(&format!("{port}/state"), "4: ACTIVE");
        self.write(&format!("{port}/link_layer"), "Ethernet");
        let kinds = &["IB/RoCE v1", "RoCE v2"][usize::from(!lists_roce_v1)..];
        for index in 0..addresses.len() * kinds.len() {
            self.write(&format!("{port}/gids/{index}"), addresses[index / kinds.len()]);
            self.write(&format!("{port}/gid_attrs/types/{index}"), kinds[index % kinds.len()]);
            self.write(&format!("{port}/gid_attrs/ndevs/{index}"), "eth0");
        }
    }

    pub fn write(&self, name: &str, text: &str) {
        let file = self.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, format!("{text}\n")).unwrap();
    }
}
