//! A range of IPv4 addresses.

use std::fmt;
use std::net::Ipv4Addr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A network such as `192.0.2.0/24`, or one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Prefix {
    network: Ipv4Addr,
    length: u32,
}

impl Prefix {
    /// `None` if it is too long, or `network` has bits beyond it.
    pub fn new(network: Ipv4Addr, length: u32) -> Option<Self> {
        let is_exact = length <= 32 && network.to_bits().unbounded_shl(length) == 0;
        is_exact.then_some(Self { network, length })
    }

    pub fn length(self) -> u32 {
        self.length
    }

    pub fn contains(self, ip: Ipv4Addr) -> bool {
        (ip.to_bits() ^ self.network.to_bits()).leading_zeros() >= self.length
    }
}

impl FromStr for Prefix {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (network, length) = text.trim().split_once('/').unwrap_or((text.trim(), "32"));
        let parts = network.parse().ok().zip(length.parse().ok());
        parts.and_then(|(network, length)| Self::new(network, length)).ok_or(
            "expected an IPv4 address, or a network such as 192.0.2.0/24 whose host bits are zero",
        )
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.network, self.length)
    }
}

impl TryFrom<String> for Prefix {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Prefix> for String {
    fn from(prefix: Prefix) -> Self {
        prefix.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_covers_its_addresses_and_no_others() {
        let covers = |prefix: &str, ip: &str| {
            prefix.parse::<Prefix>().unwrap().contains(ip.parse().unwrap())
        };
        assert!(covers("192.0.2.0/25", "192.0.2.127") && !covers("192.0.2.0/25", "192.0.2.128"));
        assert!(covers("192.0.2.7", "192.0.2.7") && !covers("192.0.2.7", "192.0.2.6"));
        assert!(covers("0.0.0.0/0", "203.0.113.1"));
        for wrong in ["192.0.2.1/24", "192.0.2.0/33", "192.0.2.0/", "::1", ""] {
            assert!(wrong.parse::<Prefix>().is_err(), "{wrong}");
        }
    }
}
