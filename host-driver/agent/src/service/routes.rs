//! Asks Linux for routes and neighbours, through netlink. The kernel answers without waiting.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr};

use netlink_bindings::rt_neigh::{self, Ndmsg};
use netlink_bindings::rt_route::{self, Rtmsg};
use netlink_socket2::NetlinkSocket;

const IPV4: u8 = libc::AF_INET as u8;

/// How the machine itself would send to an address.
pub(super) struct Route {
    pub source: Ipv4Addr,
    /// The gateway, or the address itself if it is on the link.
    pub first_hop: Ipv4Addr,
}

/// The route to `ip` over the interface with this index, under the machine's routing rules.
pub(super) fn route(interface: u32, ip: Ipv4Addr) -> io::Result<Route> {
    let mut socket = NetlinkSocket::new();
    let mut ask = |source: Ipv4Addr, rtm_flags| -> io::Result<Route> {
        let header = Rtmsg { rtm_family: IPV4, rtm_flags, ..Rtmsg::new() };
        let mut request = rt_route::Request::new().op_getroute_do(&header);
        request.encode().push_oif(interface).push_src(source.into()).push_dst(ip.into());
        let mut reply = socket.request(&request)?;
        let (_, found) = reply.recv_one()?;
        let or = |address, default| if let Ok(IpAddr::V4(it)) = address { it } else { default };
        Ok(Route {
            source: or(found.get_prefsrc(), source),
            first_hop: or(found.get_gateway(), ip),
        })
    };
    // Rules may select by source address, so that is chosen first, as it is for a socket.
    let source = ask(Ipv4Addr::UNSPECIFIED, 0)?.source;
    // Only this form fails if there is no route. The plain one then takes `ip` to be on the link.
    ask(source, libc::RTM_F_FIB_MATCH)?;
    Ok(Route { source, ..ask(source, 0)? })
}

/// A neighbour's Ethernet address, if it has answered.
pub(super) fn neighbour(interface: u32, ip: Ipv4Addr) -> io::Result<Option<[u8; 6]>> {
    let header = Ndmsg { ndm_family: IPV4, ndm_ifindex: interface.cast_signed(), ..Ndmsg::new() };
    let mut request = rt_neigh::Request::new().op_getneigh_do(&header);
    request.encode().push_dst(ip.into());
    match NetlinkSocket::new().request(&request)?.recv_one() {
        Ok((_, found)) => Ok(found.get_lladdr().ok().and_then(|mac| mac.try_into().ok())),
        Err(error) if error.as_io_error().kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error.into()),
    }
}
