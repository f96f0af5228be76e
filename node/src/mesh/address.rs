//! Where a node listens, and where it tells others to find it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use zynk_protocol::{Error, Result, ssh};

const PORT: u16 = 7577;
pub(super) const MAX_ADDRESSES: usize = 16;

/// Tried in turn: both families before IPv4 alone, and the usual port before any.
pub(super) const DEFAULTS: [SocketAddr; 4] = {
    let (both, v4) = (IpAddr::V6(Ipv6Addr::UNSPECIFIED), IpAddr::V4(Ipv4Addr::UNSPECIFIED));
    [SocketAddr::new(both, PORT), SocketAddr::new(v4, PORT), SocketAddr::new(both, 0), SocketAddr::new(v4, 0)]
};

fn invalid(text: &str) -> Error {
    Error::new("invalid_address", format!("{text:?} is not an address"))
        .next("write HOST:PORT, such as 0.0.0.0:7577 or [::]:7577")
}

pub(super) fn check(text: &str) -> Result<()> {
    if text.starts_with(ssh::SCHEME) {
        return text.parse::<ssh::Target>().map(drop);
    }
    let valid = text.rsplit_once(':').is_some_and(|(host, port)| {
        (1..=253).contains(&host.len())
            && !host.contains(char::is_whitespace)
            && port.parse::<u16>().is_ok_and(|port| port > 0)
    });
    valid.then_some(()).ok_or_else(|| invalid(text))
}

pub(super) async fn to_listen_on(text: &str) -> Result<SocketAddr> {
    match text.parse::<IpAddr>() {
        Ok(ip) => Ok(SocketAddr::new(ip, PORT)),
        Err(_) => {
            tokio::net::lookup_host(text).await.ok().and_then(|mut found| found.next()).ok_or_else(|| invalid(text))
        }
    }
}

pub(super) fn advertised(bound: SocketAddr) -> Vec<String> {
    let mut ips = vec![bound.ip()];
    if bound.ip().is_unspecified() {
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
        let usable = interfaces.iter().filter(|interface| !interface.is_loopback() && !interface.is_link_local());
        ips = usable.map(if_addrs::Interface::ip).filter(|ip| ip.is_ipv4() || bound.is_ipv6()).collect();
        ips.sort();
    }
    if ips.is_empty() {
        ips.push(Ipv4Addr::LOCALHOST.into());
    }
    ips.into_iter().take(MAX_ADDRESSES).map(|ip| SocketAddr::new(ip, bound.port()).to_string()).collect()
}
