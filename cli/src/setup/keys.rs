//! The keys of a set-up, and what each means.

use std::net::Ipv4Addr;
use std::time::Duration;

use dpu_abi::raap::RemoteBuffer;
use dpu_abi::sizes::Mtu;
use dpu_agent::service::Prefix;
use dpu_agent::{Binding, CoreRegister, Listener, QueuePair, Region, Setup};
use dpu_toml::values::{Number, PowerOfTwo, Size, U32, U64, checked};
use dpu_toml::{Fault, Item, Place, Spanned};
use hdl_gen::U;
use serde::{Deserialize, Deserializer};

use super::Defaults;
use super::congestion::CongestionKeys;

type U24 = Number<u32, 0, 0xff_ffff>;
/// The domain above these is that of clients' connections.
type Domain = Number<u16, 0, 0xfffe>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    network: NetworkKeys,
    congestion: CongestionKeys,
    region: Vec<RegionKeys>,
    qp: Vec<Spanned<QpKeys>>,
    listener: Vec<Spanned<ListenerKeys>>,
    register: Vec<RegisterKeys>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct NetworkKeys {
    mac: Option<Mac>,
    ip: Option<Ip>,
    shares_address: Option<bool>,
    vlan: Option<Number<u16, 0, 4094>>,
    priority: Option<Spanned<Number<u8, 0, 7>>>,
    dscp: Option<Number<u8, 0, 63>>,
    cnp_dscp: Option<Number<u8, 0, 63>>,
    ecn: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RegionKeys {
    rkey: U32,
    address: U64,
    length: Size,
    access: Vec<Right>,
    domain: Option<Domain>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Right {
    Read,
    Write,
    Atomic,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct QpKeys {
    /// InfiniBand keeps 0 and 1 for management, and the last for multicast.
    number: Number<u32, 2, 0xff_fffe>,
    peer_ip: Ip,
    peer_mac: Mac,
    peer_qp: U24,
    recv_psn: Option<U24>,
    send_psn: Option<U24>,
    mtu: Option<PowerOfTwo<256, 4096>>,
    domain: Option<Domain>,
    r#type: Option<Service>,
    qkey: Option<Spanned<U32>>,
    timeout_us: Option<Number<u64, 1, 17_000_000>>,
    retries: Option<Number<u8, 0, 31>>,
    rnr_retries: Option<Number<u8, 0, 7>>,
    rnr_timer: Option<Number<u8, 0, 31>>,
    accelerator: Option<Name>,
    peer_address: Option<Spanned<U64>>,
    peer_rkey: Option<Spanned<U32>>,
    peer_length: Option<Spanned<Size>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Service {
    Rc,
    Ud,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListenerKeys {
    port: Number<u16, 1, 0xffff>,
    networks: Spanned<Vec<Network>>,
    domain: Option<Domain>,
    accelerator: Option<Name>,
    max_connections: Option<Number<u32, 1, 0x1_0000>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RegisterKeys {
    accelerator: Name,
    offset: U32,
    value: U32,
}

pub fn read(root: &Item, defaults: Defaults) -> Result<Setup, Fault> {
    let keys: Keys = root.read_except(&["version"])?;
    let mut setup = network(keys.network)?;
    setup.congestion = keys.congestion.parameters();
    setup.regions.extend(keys.region.into_iter().map(region));
    for table in keys.qp {
        setup.queue_pairs.push(queue_pair((&table).at(), table.into_inner(), defaults)?);
    }
    for table in keys.listener {
        setup.listeners.push(listener((&table).at(), table.into_inner())?);
    }
    setup.registers.extend(keys.register.into_iter().map(|it| CoreRegister {
        accelerator: it.accelerator.0,
        offset: it.offset.0,
        value: it.value.0,
    }));
    Ok(setup)
}

fn network(keys: NetworkKeys) -> Result<Setup, Fault> {
    if let (None, Some(priority)) = (keys.vlan, &keys.priority) {
        return Err(Fault::new(priority, "`priority` is part of a VLAN tag, so it needs `vlan`"));
    }
    let mut setup = Setup::new(
        keys.mac.map_or(Setup::DEFAULT_MAC, |it| it.0),
        keys.ip.map_or(Setup::DEFAULT_IP, |it| it.0),
    );
    setup.shares_address = keys.shares_address.unwrap_or(setup.shares_address);
    let class = &mut setup.class;
    class.tagged = keys.vlan.is_some();
    class.vlan = keys.vlan.map_or(class.vlan, |it| U::new(it.0.into()));
    class.priority = keys.priority.map_or(class.priority, |it| U::new(it.get_ref().0.into()));
    class.dscp = keys.dscp.map_or(class.dscp, |it| U::new(it.0.into()));
    class.cnp_dscp = keys.cnp_dscp.map_or(class.cnp_dscp, |it| U::new(it.0.into()));
    class.ecn_capable = keys.ecn.unwrap_or(class.ecn_capable);
    Ok(setup)
}

fn region(keys: RegionKeys) -> Region {
    let mut region = Region::new(keys.rkey.0, keys.address.0, keys.length.0);
    [region.read, region.write, region.atomic] =
        [Right::Read, Right::Write, Right::Atomic].map(|right| keys.access.contains(&right));
    region.domain = keys.domain.map_or(region.domain, |it| it.0);
    region
}

fn queue_pair(table: usize, keys: QpKeys, defaults: Defaults) -> Result<QueuePair, Fault> {
    let mut qp = QueuePair::new(keys.number.0, keys.peer_ip.0, keys.peer_mac.0, keys.peer_qp.0);
    qp.recv_psn = keys.recv_psn.map_or(qp.recv_psn, |it| it.0);
    qp.send_psn = keys.send_psn.map_or(qp.send_psn, |it| it.0);
    qp.mtu = keys.mtu.and_then(|it| Mtu::from_size(it.0 as usize)).unwrap_or(defaults.mtu);
    qp.domain = keys.domain.map_or(qp.domain, |it| it.0);
    qp.rnr_timer = keys.rnr_timer.map_or(qp.rnr_timer, |it| it.0);
    let policy = &mut qp.policy;
    policy.timeout = keys.timeout_us.map_or(defaults.timeout, |it| Duration::from_micros(it.0));
    policy.retry_limit = keys.retries.map_or(policy.retry_limit, |it| it.0);
    policy.rnr_retry_limit = keys.rnr_retries.map_or(policy.rnr_retry_limit, |it| it.0);

    let is_datagram = keys.r#type == Some(Service::Ud);
    qp.qkey = match &keys.qkey {
        Some(qkey) if !is_datagram => return Err(Fault::new(qkey, "`qkey` needs `type = \"ud\"`")),
        qkey => is_datagram.then(|| required(table, "qkey", qkey)).transpose()?.map(|it| it.0),
    };
    let places = [
        keys.peer_address.as_ref().map(|it| (it.at(), "peer_address")),
        keys.peer_rkey.as_ref().map(|it| (it.at(), "peer_rkey")),
        keys.peer_length.as_ref().map(|it| (it.at(), "peer_length")),
    ];
    let peer_buffer = match places.into_iter().flatten().min() {
        None => RemoteBuffer { address: 0, rkey: 0, length: 0 },
        Some((at, key)) if is_datagram || keys.accelerator.is_none() => {
            let need = if is_datagram { "type = \"rc\"" } else { "accelerator" };
            return Err(Fault::new(at, format!("`{key}` needs `{need}`")));
        }
        Some(_) => RemoteBuffer {
            address: required(table, "peer_address", &keys.peer_address)?.0,
            rkey: required(table, "peer_rkey", &keys.peer_rkey)?.0,
            length: required(table, "peer_length", &keys.peer_length)?.0,
        },
    };
    qp.binding = keys.accelerator.map(|Name(accelerator)| Binding { accelerator, peer_buffer });
    Ok(qp)
}

fn listener(table: usize, keys: ListenerKeys) -> Result<Listener, Fault> {
    if keys.networks.get_ref().is_empty() {
        return Err(Fault::new(&keys.networks, "`networks` is empty, so nobody could connect"));
    }
    if keys.domain.is_none() && keys.accelerator.is_none() {
        let need =
            "a listener needs a `domain` of regions (0 is their default), or an `accelerator`";
        return Err(Fault::new(table, need));
    }
    let mut listener = Listener::new(keys.port.0);
    listener.networks.extend(keys.networks.into_inner().into_iter().map(|it| it.0));
    listener.domain = keys.domain.map(|it| it.0);
    listener.accelerator = keys.accelerator.map(|it| it.0);
    listener.max_connections = keys.max_connections.map_or(listener.max_connections, |it| it.0);
    Ok(listener)
}

fn required<T: Copy>(
    table: usize,
    key: &'static str,
    value: &Option<Spanned<T>>,
) -> Result<T, Fault> {
    value.as_ref().map(|it| *it.get_ref()).ok_or_else(|| Fault::lacks(table, key))
}

struct Name(String);

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        checked(value, "an accelerator's name", |name: String| {
            (!name.contains(char::is_control)).then(|| Self(name.to_ascii_lowercase()))
        })
    }
}

struct Ip(Ipv4Addr);

impl<'de> Deserialize<'de> for Ip {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        let allowed = "an IPv4 address such as \"192.0.2.1\"";
        checked(value, allowed, |text: String| text.trim().parse().ok().map(Self))
    }
}

struct Network(Prefix);

impl<'de> Deserialize<'de> for Network {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        let allowed =
            "an IPv4 address, or a network such as \"192.0.2.0/24\" whose host bits are zero";
        checked(value, allowed, |text: String| text.parse().ok().map(Self))
    }
}

struct Mac([u8; 6]);

impl<'de> Deserialize<'de> for Mac {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        checked(value, "a MAC address such as \"02:00:00:00:00:01\"", |text: String| {
            let pairs = Vec::from_iter(text.trim().split([':', '-']));
            let bytes = hex::decode(pairs.concat()).ok()?.try_into().ok()?;
            pairs.iter().all(|pair| pair.len() == 2).then_some(Self(bytes))
        })
    }
}
