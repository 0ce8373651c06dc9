//! Address arithmetic, for IPv4 and IPv6. Addresses and ranges are strings.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use kflow_lang::Language;

use crate::Fallible;

pub fn install(language: &mut Language) {
    language
        .function("is_ip", &["text"], "Whether the text is an IPv4 or IPv6 address.", |text: &str| ip(text).is_ok())
        .function("is_cidr", &["text"], "Whether the text is an address with a prefix length.", |text: &str| {
            cidr(text).is_ok()
        })
        .function("ip_add", &["ip", "n"], "The address `n` places after `ip`.", ip_add)
        .function("cidr_host", &["cidr", "n"], "Address number `n` of the range; -1 is its last.", cidr_host)
        .function(
            "cidr_contains",
            &["cidr", "ip"],
            "Whether an address, or a whole range, lies in the range.",
            contains,
        )
        .function("cidr_overlaps", &["a", "b"], "Whether two ranges share an address.", overlaps)
        .function("cidr_prefix", &["cidr"], "The prefix length: 24 for 192.0.2.7/24.", |text: &str| {
            cidr(text).map(|range| i64::from(range.prefix_len()))
        })
        .function("cidr_network", &["cidr"], "The range itself: 192.0.2.0/24 for 192.0.2.7/24.", |text: &str| {
            cidr(text).map(|range| range.trunc().to_string())
        })
        .function("cidr_address", &["cidr"], "The address alone: 192.0.2.7 for 192.0.2.7/24.", |text: &str| {
            cidr(text).map(|range| range.addr().to_string())
        })
        .function("host_port", &["address", "port"], "`address:port`, with brackets around IPv6.", host_port);
}

fn ip(text: &str) -> Fallible<IpAddr> {
    text.parse().map_err(|_| format!("\"{text}\" is not an IP address").into())
}

fn cidr(text: &str) -> Fallible<IpNet> {
    text.parse().map_err(|_| format!("\"{text}\" is not an address range such as 192.0.2.0/24").into())
}

fn offset(address: IpAddr, places: i64) -> Option<IpAddr> {
    Some(match address {
        IpAddr::V4(v4) => Ipv4Addr::from_bits(i64::from(v4.to_bits()).checked_add(places)?.try_into().ok()?).into(),
        IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits().checked_add_signed(places.into())?).into(),
    })
}

fn ip_add(address: &str, places: i64) -> Fallible<String> {
    Ok(offset(ip(address)?, places).ok_or_else(|| format!("{address} plus {places} is no address"))?.to_string())
}

fn cidr_host(text: &str, number: i64) -> Fallible<String> {
    let range = cidr(text)?;
    let address = if number < 0 { offset(range.broadcast(), number + 1) } else { offset(range.network(), number) };
    let inside = address.filter(|address| range.contains(address));
    Ok(inside.ok_or_else(|| format!("{text} has no address number {number}"))?.to_string())
}

fn contains(range: &str, inner: &str) -> Fallible<bool> {
    let inner = if inner.contains('/') { cidr(inner)? } else { ip(inner)?.into() };
    Ok(cidr(range)?.contains(&inner))
}

fn overlaps(first: &str, second: &str) -> Fallible<bool> {
    let (first, second) = (cidr(first)?, cidr(second)?);
    Ok(first.contains(&second) || second.contains(&first))
}

fn host_port(address: &str, port: i64) -> String {
    if address.parse::<Ipv6Addr>().is_ok() { format!("[{address}]:{port}") } else { format!("{address}:{port}") }
}
