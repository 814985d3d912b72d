//! Chooses the device, port and GID from what Linux shows in `/sys`.

use std::fs;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::{Path, PathBuf};

use crate::{ConnectError, ConnectOptions};

/// A RoCEv2 GID that holds an IPv4 address, and where it is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Port {
    pub device: String,
    pub number: u8,
    pub gid_index: u8,
    pub ip: Ipv4Addr,
    pub interface: String,
    pub interface_mtu: u32,
    pub mac: [u8; 6],
    pub is_active: bool,
}

/// The ports that fit the [`ConnectOptions`]: at least one.
#[derive(Debug)]
pub struct Candidates {
    ports: Vec<Port>,
    is_named: bool,
}

impl ConnectOptions {
    /// `classes` is `/sys/class`.
    pub(crate) fn candidates(&self, classes: &Path) -> Result<Candidates, ConnectError> {
        let devices = names(&classes.join("infiniband"));
        let mut all: Vec<_> = devices.iter().flat_map(|device| ports(classes, device)).collect();
        all.sort();
        let ports: Vec<_> = all.iter().filter(|port| self.admits(port)).cloned().collect();
        let reason = match &self.device {
            _ if !ports.is_empty() => {
                let is_named = self.device.is_some() || self.gid_index.is_some();
                return Ok(Candidates { ports, is_named });
            }
            _ if devices.is_empty() => {
                "this machine has none; `dpu run -- COMMAND` gives a program a simulated node, \
                 which needs none"
                    .into()
            }
            Some(name) if !devices.contains(name) => {
                format!("none is named `{name}`, only: {}", devices.join(", "))
            }
            Some(name) if all.iter().all(|port| port.device != *name) => obstacle(classes, name),
            _ if all.is_empty() => {
                devices.iter().map(|name| obstacle(classes, name)).collect::<Vec<_>>().join("; ")
            }
            _ => format!("that is not a RoCEv2 GID with an IPv4 address, only: {}", list(&all)),
        };
        Err(ConnectError::NoDevice(reason))
    }

    fn admits(&self, port: &Port) -> bool {
        self.device.as_ref().is_none_or(|name| *name == port.device)
            && self.port.is_none_or(|number| number == port.number)
            && self.gid_index.is_none_or(|index| index == port.gid_index)
    }
}

impl Candidates {
    /// The one with the address `source`, which the route to the node starts from. A device or a
    /// GID that was named is taken even if the route starts elsewhere.
    pub fn choose(&self, source: Option<Ipv4Addr>) -> Result<&Port, ConnectError> {
        let is_on_route = |port: &Port| Some(port.ip) == source;
        let usable = self.ports.iter().filter(|port| self.is_named || is_on_route(port));
        let reason = match usable.min_by_key(|port| (!is_on_route(port), !port.is_active)) {
            Some(port) if port.is_active => return Ok(port),
            Some(Port { device, number, .. }) => format!("port {number} of {device} is down"),
            None => match source {
                Some(source) => format!(
                    "the route to the node starts at {source}, and not at {}",
                    list(&self.ports)
                ),
                None => format!("there is no route to the node from {}", list(&self.ports)),
            },
        };
        Err(ConnectError::NoDevice(reason))
    }
}

/// Why a device has no [`Port`].
fn obstacle(classes: &Path, device: &str) -> String {
    let folder = classes.join("infiniband").join(device);
    let of_ports = |name| {
        let ports = folder.join("ports");
        names(&ports).into_iter().map(move |number| ports.join(number).join(name))
    };
    let of_gids =
        |folder: PathBuf| names(&folder).into_iter().flat_map(move |it| line(&folder.join(it)));
    let is_absent = |interface: &String| !classes.join("net").join(interface).exists();
    if line(&folder.join("node_type")).is_some_and(|kind| kind.ends_with("RNIC")) {
        format!(
            "{device} runs iWARP, not RoCE (on an Intel E810, use `devlink dev param set` to turn \
             enable_iwarp off and enable_roce on)"
        )
    } else if of_ports("link_layer").flat_map(|file| line(&file)).any(|it| it == "InfiniBand") {
        format!("{device} runs InfiniBand, not Ethernet")
    } else if let Some(interface) = of_ports("gid_attrs/ndevs").flat_map(of_gids).find(is_absent) {
        format!("the interface of {device}, {interface}, is in another network namespace")
    } else {
        format!("there is no RoCEv2 port with an IPv4 address on {device}")
    }
}

fn list(ports: &[Port]) -> String {
    let describe = |Port { device, number, gid_index, ip, .. }: &Port| {
        format!("{ip} ({device}, port {number}, GID {gid_index})")
    };
    ports.iter().map(describe).collect::<Vec<_>>().join(", ")
}

fn ports(classes: &Path, device: &str) -> Vec<Port> {
    let numbers = |folder: &Path| names(folder).into_iter().flat_map(|name| name.parse::<u8>());
    let all = classes.join("infiniband").join(device).join("ports");
    let read = |number: u8, gid_index: u8| {
        let folder = all.join(number.to_string());
        let of_gid = |kind: &str| line(&folder.join(kind).join(gid_index.to_string()));
        let ip = of_gid("gids")?.parse::<Ipv6Addr>().ok()?.to_ipv4_mapped()?;
        of_gid("gid_attrs/types").filter(|kind| kind == "RoCE v2")?;
        let interface = of_gid("gid_attrs/ndevs")?;
        let of_interface = |name| line(&classes.join("net").join(&interface).join(name));
        let (mac, interface_mtu) = (of_interface("address")?, of_interface("mtu")?.parse().ok()?);
        let mac: Vec<_> = mac.split(':').flat_map(|byte| u8::from_str_radix(byte, 16)).collect();
        let is_active = line(&folder.join("state"))?.contains("ACTIVE");
        let (device, mac) = (device.to_owned(), mac.try_into().ok()?);
        Some(Port { device, number, gid_index, ip, interface, interface_mtu, mac, is_active })
    };
    let gids = |number: u8| numbers(&all.join(format!("{number}/gids")));
    numbers(&all).flat_map(|number| gids(number).filter_map(move |gid| read(number, gid))).collect()
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.flat_map(|entry| entry.file_name().into_string()).collect();
    names.sort();
    names
}

/// Reading the attributes of an unused GID fails.
fn line(file: &Path) -> Option<String> {
    fs::read_to_string(file).ok().map(|text| text.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verbs::tests::sysfs::{MAC, Sysfs};

    /// Two devices as ConnectX shows them: each address twice, for RoCE v1 and v2.
    fn machine() -> Sysfs {
        let classes = Sysfs::new(1500);
        classes.add("mlx5_0", &["fe80::2", "::ffff:192.0.2.2", "::ffff:198.51.100.2", "::"], true);
        classes.add("mlx5_1", &["::ffff:192.0.2.9"], true);
        classes.write("infiniband/mlx5_1/ports/1/state", "1: DOWN");
        classes
    }

    fn choose(device: Option<&str>, gid_index: Option<u8>, source: [u8; 4]) -> String {
        let options = ConnectOptions {
            device: device.map(Into::into),
            gid_index,
            ..ConnectOptions::default()
        };
        let chosen = options.candidates(machine().path()).and_then(|candidates| {
            let port = candidates.choose(Some(source.into()))?;
            assert_eq!(port.mac, MAC);
            Ok(format!("{} {}", port.device, port.gid_index))
        });
        chosen.unwrap_or_else(|error| error.to_string())
    }

    #[test]
    fn the_route_decides_unless_the_user_does() {
        assert_eq!(choose(None, None, [192, 0, 2, 2]), "mlx5_0 3");
        assert_eq!(choose(None, None, [198, 51, 100, 2]), "mlx5_0 5");
        assert_eq!(choose(Some("mlx5_0"), None, [198, 51, 100, 2]), "mlx5_0 5");
        assert_eq!(choose(Some("mlx5_0"), None, [203, 0, 113, 2]), "mlx5_0 3");
        assert_eq!(choose(None, Some(5), [192, 0, 2, 2]), "mlx5_0 5");
    }

    #[test]
    fn each_reason_for_having_no_device_is_named() {
        for (said, reason) in [
            (choose(Some("rxe0"), None, [192, 0, 2, 2]), "named `rxe0`, only: mlx5_0, mlx5_1"),
            (choose(None, Some(2), [192, 0, 2, 2]), "only: 192.0.2.2 (mlx5_0, port 1, GID 3)"),
            (choose(None, None, [192, 0, 2, 9]), "port 1 of mlx5_1 is down"),
            (choose(None, None, [203, 0, 113, 2]), "starts at 203.0.113.2, and not at 192.0.2.2"),
        ] {
            assert!(said.contains(reason), "{said}");
        }
        let error =
            ConnectOptions::default().candidates(tempfile::tempdir().unwrap().path()).unwrap_err();
        let advice = "no usable RDMA device: this machine has none; `dpu run -- COMMAND`";
        assert!(error.to_string().starts_with(advice), "{error}");
    }

    #[test]
    fn a_device_that_cannot_run_rocev2_says_why() {
        for (file, text, reason) in [
            ("node_type", "4: RNIC", "nic runs iWARP, not RoCE"),
            ("ports/1/link_layer", "InfiniBand", "nic runs InfiniBand"),
            ("ports/1/gid_attrs/ndevs/0", "eth7", "nic, eth7, is in another network namespace"),
            ("node_type", "1: CA", "no RoCEv2 port with an IPv4 address on nic"),
        ] {
            // It is the only device, or it is asked for beside others that would do.
            for (classes, device) in [(Sysfs::new(1500), None), (machine(), Some("nic".into()))] {
                classes.add("nic", &["fe80::9"], false);
                classes.write(&format!("infiniband/nic/{file}"), text);
                let error = ConnectOptions { device, ..ConnectOptions::default() }
                    .candidates(classes.path());
                let said = error.unwrap_err().to_string();
                assert!(said.contains(reason), "{said}");
            }
        }
    }
}
