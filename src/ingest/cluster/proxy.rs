//! Which proxy leads to the API server, by Go's rules, which kubectl follows.
//!
//! kube's differ: it applies `NO_PROXY` to `proxy-url`, sends loopback through `HTTPS_PROXY`,
//! ignores `HTTP_PROXY`, and fails on a `NO_PROXY` that ends in a comma.

use std::net::IpAddr;

use anyhow::{Context, Result, bail};
use http::Uri;
use ipnet::IpNet;

const SOCKS_PORT: u16 = 1080;

pub fn choose(
    proxy_url: Option<&str>,
    server: &Uri,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>> {
    if let Some(url) = proxy_url {
        return parse(url, "proxy-url").map(Some);
    }
    let in_either_case = |name: &str| {
        let set = |name: &str| variable(name).filter(|value| !value.is_empty());
        set(name).or_else(|| set(&name.to_ascii_lowercase()))
    };
    let is_tls = server.scheme_str() == Some("https");
    let (name, usual_port) = if is_tls { ("HTTPS_PROXY", 443) } else { ("HTTP_PROXY", 80) };
    let host = server.host().unwrap_or_default().to_ascii_lowercase();
    let port = server.port_u16().unwrap_or(usual_port);
    let no_proxy = in_either_case("NO_PROXY").unwrap_or_default().to_ascii_lowercase();
    let is_direct = host == "localhost"
        || address(&host).is_some_and(|address| address.is_loopback())
        || no_proxy.split(',').any(|rule| exempts(rule.trim(), &host, port));
    in_either_case(name).filter(|_| !is_direct).map(|url| parse(&url, name)).transpose()
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

/// Whether one entry of `NO_PROXY` covers the server.
fn exempts(rule: &str, host: &str, port: u16) -> bool {
    if rule == "*" {
        return true;
    }
    let rule = rule.strip_suffix(&format!(":{port}")).unwrap_or(rule);
    if let Some(server) = address(host) {
        let is_in_range = rule.parse::<IpNet>().is_ok_and(|range| range.contains(&server));
        return is_in_range || address(rule) == Some(server);
    }
    let domain = rule.trim_start_matches("*.").trim_start_matches('.');
    !domain.is_empty() && (host == rule || host.ends_with(&format!(".{domain}")))
}

/// Errors name the setting and not its value, which may hold a password.
fn parse(text: &str, setting: &str) -> Result<Uri> {
    let invalid = || format!("{setting} is not an http, https or socks5 URL");
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url: Uri = format!("{scheme}{text}").parse().with_context(invalid)?;
    let authority = url.authority().with_context(invalid)?;
    match url.scheme_str() {
        Some("http" | "https") => Ok(url),
        Some("socks5" | "socks5h") if authority.as_str().contains('@') => {
            bail!("{setting} has a SOCKS5 password, which can't be sent; use an HTTP proxy")
        }
        Some("socks5" | "socks5h") => {
            let port = url.port_u16().unwrap_or(SOCKS_PORT);
            Ok(format!("socks5://{}:{port}", authority.host()).parse()?)
        }
        _ => bail!(invalid()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(proxy_url: Option<&str>, server: &str, variables: &[(&str, &str)]) -> String {
        let variable =
            |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into());
        match choose(proxy_url, &server.parse().unwrap(), variable) {
            Ok(proxy) => proxy.map_or("direct".into(), |url| url.to_string()),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn the_variables_apply_by_scheme_and_spare_loopback_and_no_proxy() {
        for (server, no_proxy, expected) in [
            ("https://api.a.test", "", "http://tls:1/"),
            ("http://api.a.test", "", "http://plain:2/"),
            ("https://localhost:6443", "", "direct"),
            ("https://127.0.0.2", "", "direct"),
            ("https://[::1]:6443", "", "direct"),
            ("https://api.a.test", "x, A.test,", "direct"),
            ("https://api.a.test", "pi.a.test,,not a host", "http://tls:1/"),
            ("https://api.a.test", "*.a.test", "direct"),
            ("https://a.test", ".a.test", "http://tls:1/"),
            ("https://a.test", "a.test:443", "direct"),
            ("https://a.test:6443", "a.test:443", "http://tls:1/"),
            ("https://192.0.2.1", "x,*", "direct"),
            ("https://192.0.2.1", "192.0.2.0/24", "direct"),
            ("https://[2001:db8::1]:6443", "2001:db8::1", "direct"),
        ] {
            let variables =
                [("https_proxy", "tls:1"), ("HTTP_PROXY", "plain:2"), ("NO_PROXY", no_proxy)];
            assert_eq!(chosen(None, server, &variables), expected, "{server} {no_proxy}");
        }
    }

    #[test]
    fn a_proxy_url_beats_every_variable_and_its_password_is_never_shown() {
        for (url, expected) in [
            ("socks5://p", "socks5://p:1080/"),
            ("ftp://me:secret@p", "proxy-url is not an http, https or socks5 URL"),
            (
                "socks5://me:secret@p",
                "proxy-url has a SOCKS5 password, which can't be sent; use an HTTP proxy",
            ),
        ] {
            assert_eq!(chosen(Some(url), "https://127.0.0.1", &[("NO_PROXY", "*")]), expected);
        }
    }
}
