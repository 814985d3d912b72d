//! Reads the values of flags: sizes, chances and addresses.

use std::net::SocketAddr;

pub use dpu_toml::size;

/// A probability.
pub fn chance(text: &str) -> Result<f64, String> {
    let chance = text.trim().parse().ok().filter(|it| (0.0..=1.0).contains(it));
    chance.ok_or_else(|| "expected a chance from 0 to 1, such as 0.01 for 1%".into())
}

/// Where to listen.
pub fn socket_address(text: &str, default_port: u16) -> Result<SocketAddr, &'static str> {
    let text = text.trim().to_ascii_lowercase().replacen("localhost", "127.0.0.1", 1);
    let bare = text.parse().map(|ip| SocketAddr::new(ip, default_port));
    bare.or(text.parse()).map_err(|_| "expected IP or IP:PORT, such as 0.0.0.0 or [::1]:4792")
}
