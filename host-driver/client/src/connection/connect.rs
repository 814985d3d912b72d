//! Makes a [`Connection`]: the agent's welcome, the device, the grant, and a trial of the path.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use dpu_abi::wire::ROCE_PORT;
use dpu_protocol::session::Credentials;

use super::lease::SharedSession;
use super::session::unreachable;
use super::{ConnectError, Connection, Device, Shared, distinct_addresses};
use crate::connection::Session;
use crate::handshake::{Applicant, check_credits};
use crate::simulated::{self, SimulatedNic, SimulatedTransport};
use crate::transport::{Mtu, TransportError};
use crate::verbs::{Class, Library, Nic, VerbsTransport};
use crate::{Timing, Transport};

/// How to connect. The defaults suit most machines.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConnectOptions {
    /// The RDMA device, such as `mlx5_0`; by default the one on the route to the node.
    pub device: Option<String>,
    /// Its port, from 1; by default the one on that route.
    pub port: Option<u8>,
    /// Its GID; by default the RoCEv2 one of the IPv4 address that the route starts at.
    pub gid_index: Option<u8>,
    /// The RoCE MTU; by default the largest that both the port and the node have.
    pub mtu: Option<u32>,
    /// The DSCP of this end's frames, up to 63; by default 0, which stands for the node's.
    pub dscp: u8,
    /// Their service level, up to 7, from which some NICs take the Ethernet priority. By default it
    /// is the node's priority, or without one the top three bits of the DSCP.
    pub service_level: Option<u8>,
    /// How many requests may be in flight, up to 4,096; more wait in the library. By default 32,
    /// or what the tenant's quota has left.
    pub credits: Option<usize>,
    /// Whether to open eight more queue pairs, over which the node spreads long requests on a network
    /// that loses or reorders; by default it does.
    pub stripes: bool,
    /// How long the agent and the node may take to answer; by default 10 s. Requests get a tenth
    /// more for each MiB of buffers in flight. A time-out ends the connection.
    pub timeout: Duration,
}

impl Default for ConnectOptions {
    fn default() -> Self {
        Self {
            device: None,
            port: None,
            gid_index: None,
            mtu: None,
            dscp: 0,
            service_level: None,
            credits: None,
            stripes: true,
            timeout: Timing::default().timeout,
        }
    }
}

impl ConnectOptions {
    pub(super) fn check(&self) -> Result<(), ConnectError> {
        let refuse = |problem: String| Err(ConnectError::BadOption(problem));
        match *self {
            Self { mtu: Some(mtu), .. } if Mtu::from_size(mtu as usize).is_none() => {
                refuse(TransportError::BadMtu(mtu).to_string())
            }
            Self { dscp: dscp @ 64.., .. } => refuse(format!("a DSCP is at most 63, not {dscp}")),
            Self { service_level: Some(level @ 8..), .. } => {
                refuse(format!("a service level is at most 7, not {level}"))
            }
            Self { timeout: Duration::ZERO, .. } => refuse("the time-out must not be zero".into()),
            _ => self.credits.map_or(Ok(()), check_credits),
        }
    }

    /// The class of this end's frames, where the node's have `dscp` and `priority`.
    pub(crate) fn choose_class(&self, dscp: Option<u8>, priority: Option<u8>) -> Class {
        // The node's priority goes with the node's DSCP. Switches map another by its top bits.
        let (dscp, priority) = match (self.dscp, dscp.unwrap_or(0) & 63) {
            (own, nodes) if own == 0 || own == nodes => (nodes, priority),
            (own, _) => (own, None),
        };
        Class { dscp, service_level: self.service_level.or(priority).unwrap_or(dscp >> 3) & 7 }
    }

    /// `limits` has the largest MTU of each end, and its name.
    fn choose_mtu(&self, limits: [(Mtu, &str); 2]) -> Result<Mtu, ConnectError> {
        let (largest, end) = limits[0].min(limits[1]);
        match self.mtu.and_then(|bytes| Mtu::from_size(bytes as usize)) {
            Some(asked) if asked > largest => Err(ConnectError::BadOption(format!(
                "MTU mismatch: {} was asked for, but {end} has a RoCE MTU of at most {}",
                asked.bytes(),
                largest.bytes()
            ))),
            asked => Ok(asked.unwrap_or(largest)),
        }
    }
}

impl Connection {
    /// Connects to a node, or to each of a `list` of them.
    pub fn connect(
        list: &str,
        credentials: impl AsRef<Path>,
        options: &ConnectOptions,
    ) -> Result<Self, ConnectError> {
        // All that this machine lacks is found before the network is touched.
        options.check()?;
        let credentials = Credentials::load(credentials).map_err(ConnectError::Credentials)?;
        if !list.contains(',') {
            return Self::to_node(list, &credentials, options);
        }
        let all = Vec::from_iter(distinct_addresses(list)?.into_iter().map(String::from));
        let connect = |address: &str, options: &ConnectOptions| {
            let named = |cause| ConnectError::AtNode { address: address.into(), cause };
            Self::to_node(address, &credentials, options).map_err(|cause| named(cause.into()))
        };
        // The further nodes get only divided requests, and those take turns.
        let frugal = ConnectOptions { credits: Some(1), ..options.clone() };
        let first = connect(&all[0], options)?;
        let others = all[1..].iter().map(|address| connect(address, &frugal));
        Ok(first.followed_by(others.collect::<Result<_, _>>()?, all))
    }

    pub(super) fn to_node(
        address: &str,
        credentials: &Credentials,
        options: &ConnectOptions,
    ) -> Result<Self, ConnectError> {
        match simulated::socket_at(address) {
            Some(path) => Self::to_simulator(address, path, credentials, options),
            None => Self::through_nic(address, credentials, options),
        }
    }

    fn through_nic(
        address: &str,
        credentials: &Credentials,
        options: &ConnectOptions,
    ) -> Result<Self, ConnectError> {
        let candidates = options.candidates(Path::new("/sys/class"))?;
        Library::get().map_err(ConnectError::NoLibrary)?;

        let mut session = Session::open(address, credentials, options.timeout)?;
        let welcome = session.welcome().clone();
        let port = candidates.choose(source_towards(welcome.node_ip))?;
        let credits = options.credits.unwrap_or(welcome.default_credits());
        let class = options.choose_class(welcome.dscp, welcome.priority);
        let nic = Arc::new(Nic::open(port, credits, class, options.stripes)?);
        let limits = [(nic.largest_mtu()?, &*port.interface), (welcome.max_mtu, "the node")];
        let mtu = options.choose_mtu(limits)?;

        let transport: Box<dyn Transport + Send> =
            Box::new(VerbsTransport::new(nic.clone(), credits)?);
        let applicant = Applicant::new(transport, credits, mtu)?;
        let grant = session.apply(applicant.application())?;
        let peer = grant.peer;
        let timing = Timing::with_timeout(options.timeout);
        let client = applicant.accept(grant, timing).map_err(|error| match error {
            // The kernel has asked for the next hop's Ethernet address in vain.
            ConnectError::Transport(TransportError::Device(cause))
                if matches!(
                    cause.kind(),
                    ErrorKind::TimedOut
                        | ErrorKind::NetworkUnreachable
                        | ErrorKind::HostUnreachable
                ) =>
            {
                ConnectError::Unreachable(peer.ip)
            }
            other => other,
        })?;
        nic.probe(peer)?;
        Self::start(client, nic, session)
    }

    /// The options that choose a device mean nothing here, so that one program serves both.
    fn to_simulator(
        address: &str,
        path: &Path,
        credentials: &Credentials,
        options: &ConnectOptions,
    ) -> Result<Self, ConnectError> {
        let nic = Arc::new(SimulatedNic::open(path).map_err(|it| unreachable(address, &it))?);
        let transport: Box<dyn Transport + Send> = Box::new(SimulatedTransport::new(nic.clone())?);
        // The agent is as slow as its node. If the simulator ends, the socket says so.
        let mut session = Session::open(address, credentials, Duration::MAX)?;
        let welcome = session.welcome();
        let credits = options.credits.unwrap_or(welcome.default_credits());
        let mtu = options.choose_mtu([(Mtu::MAX, "the RNIC"), (welcome.max_mtu, "the node")])?;
        let applicant = Applicant::new(transport, credits, mtu)?;
        let applicant = if options.stripes { applicant } else { applicant.without_stripes() };
        let grant = session.apply(applicant.application())?;
        Self::start(applicant.accept(grant, Timing::with_timeout(options.timeout))?, nic, session)
    }

    fn start(client: Shared, nic: Arc<dyn Device>, session: Session) -> Result<Self, ConnectError> {
        let connection = Self::over(client, nic, Arc::new(SharedSession::new(session)));
        Ok(connection.map_err(TransportError::Device)?)
    }
}

/// The address that the route to `node` starts at. Connecting a UDP socket sends nothing.
fn source_towards(node: Ipv4Addr) -> Option<Ipv4Addr> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
    socket.connect((node, ROCE_PORT)).ok()?;
    match socket.local_addr().ok()?.ip() {
        IpAddr::V4(source) => Some(source),
        IpAddr::V6(_) => None,
    }
}
