//! Reads the cluster's Corefile, and finds how our blocks fit in it or why they can't.

mod hop;
mod imports;
mod input;
mod names;
mod plugins;
mod present;
mod syntax;

use anyhow::{Context, Result, bail, ensure};

use super::{Form, Platform, Wiring};
use crate::util::text::{joined, printable};
pub use hop::Hop;
pub use input::{CUSTOM_CONFIG_MAP, Input};
use names::{holds_ours, is_within, normalized, zones_of};
pub use present::PASTE_AT_THE_TOP;
use syntax::{Stanza, has_variable};

/// What our blocks take from the owner's Corefile.
pub struct Fit {
    pub input: Input,
    /// The stock block's port: a number, or a variable.
    pub port: String,
    pub hop: Hop,
    /// Directives for each of our blocks, as indented text.
    pub copied: String,
    /// The same for the block of reverse lookups, which may have been a stub zone's.
    pub copied_for_reverse: String,
    /// Whether that block caches.
    pub caches_reverse: bool,
    /// The owner's `kubernetes` directive, for the suffix form's fallback.
    pub kubernetes: String,
    /// Where in the Corefile to make the stock block bind 127.0.0.1 too, if it must.
    pub add_loopback_at: Option<usize>,
    pub warnings: Vec<String>,
}

/// A zone and a port on which a server block takes plain DNS.
struct BlockKey<'a> {
    zone: String,
    port: String,
    block: &'a Stanza,
}

impl Fit {
    pub fn new(input: Input, wiring: &Wiring) -> Result<Self> {
        let blocks = imports::expanded(&input)?;
        if let Some(loose) =
            blocks.iter().find(|block| block.body.is_none() && block.name() != "import")
        {
            bail!(
                "{} is no server block; give a Corefile with braces, or its ConfigMap",
                loose.place()
            );
        }
        let keys: Vec<BlockKey> =
            blocks.iter().flat_map(|block| keys(block, wiring.port)).collect();
        let (stock, kubernetes) = find_stock(&keys, wiring)?;
        let hop = Hop::to(stock.block);
        check_other_blocks(&keys, stock, &hop, wiring)?;
        check_other_rewrites(&blocks, stock.block, wiring)?;
        check_platform(&input, wiring)?;

        let copied = copied_directives(&keys, stock, stock.block, wiring)?;
        let is_reverse_stub = |key: &&BlockKey| {
            key.port == stock.port && key.zone.ends_with(".arpa") && holds_ours(wiring, &key.zone)
        };
        let stub = keys.iter().filter(is_reverse_stub).max_by_key(|key| key.zone.len());
        let reverse = stub.unwrap_or(stock).block;
        let copied_for_reverse = copied_directives(&keys, stock, reverse, wiring)?;
        let caches_reverse = reverse.all("cache").next().is_some();
        let mut add_loopback_at = None;
        let mut warnings = warnings(&blocks, stock.block, kubernetes, wiring);
        warnings.extend(input.revert_warning(wiring.platform));
        if wiring.form == Form::View {
            hop.check_passes(stock.block, wiring)?;
            if matches!(hop, Hop::AddedLoopback) {
                // Only for plain CoreDNS do we print the whole file, and so can edit the stock block.
                let offset =
                    stock.block.body_start.filter(|_| wiring.platform == Platform::Coredns);
                let offset = offset
                    .context("`bind` names no address for the fallback; add 127.0.0.1 to it")?;
                add_loopback_at = Some(offset);
            }
            warnings.extend(hop_warning(&hop, stock.block));
        }
        let kubernetes = without_fallthrough(kubernetes).render(1);
        let port = stock.port.clone();
        Ok(Self {
            input,
            port,
            hop,
            copied,
            copied_for_reverse,
            caches_reverse,
            kubernetes,
            add_loopback_at,
            warnings,
        })
    }
}

fn check_platform(input: &Input, wiring: &Wiring) -> Result<()> {
    if let Some(other) = input.wired_as.filter(|other| *other != wiring.platform) {
        let other = if other == Platform::Aks { "aks" } else { "coredns" };
        bail!(
            "it is already wired by `wiring {other}`; use that, or take it out with its --remove"
        );
    }
    ensure!(
        wiring.platform != Platform::Aks || input.imports_servers(),
        "it has no `import custom/*.server`, so the patch would never load; give AKS's own Corefile, or use `wiring coredns`"
    );
    Ok(())
}

/// The directives that a block of ours needs, as indented text: those of the block that its names
/// leave, and those that make it share the stock block's listener.
fn copied_directives(
    keys: &[BlockKey],
    stock: &BlockKey,
    left: &Stanza,
    wiring: &Wiring,
) -> Result<String> {
    let mut copied = String::new();
    let is_stock = std::ptr::eq(left, stock.block);
    // A stub zone's own answers would come before slicedns's, and the fallback reaches them anyway.
    let stays = |directive: &Stanza| matches!(directive.name(), "bind" | "hosts" | "template");
    let own = left.children().iter().filter(|directive| is_stock || !stays(directive));
    for directive in stock.block.all("bind").filter(|_| !is_stock).chain(own) {
        if plugins::needs_copy(directive, wiring).with_context(|| directive.place())? {
            copied += &directive.render(1);
        }
    }
    if left.all("errors").next().is_none() {
        copied += "    errors\n";
    }
    // Ours become the listener's first blocks, and only the first one's `multisocket` counts.
    let shares_listener =
        |key: &&BlockKey| key.port == stock.port && binds(key.block) == binds(stock.block);
    let first = keys.iter().find(shares_listener).unwrap_or(stock);
    copied.extend(first.block.all("multisocket").map(|directive| directive.render(1)));
    Ok(copied)
}

fn hop_warning(hop: &Hop, stock: &Stanza) -> Option<String> {
    match hop {
        Hop::Loopback if binds(stock) == ["127.0.0.1"] => Some("The stock block listens only on 127.0.0.1. Queries that also come from that address get stock answers, and bypass slicedns.".into()),
        Hop::Loopback => None,
        Hop::Own(host) => Some(format!("The fallback asks the stock block at {}, which must be one IP address. Queries from that address get stock answers.", printable(host))),
        Hop::AddedLoopback => Some("The stock block also binds 127.0.0.1, for the fallback. On the host network, check that its port is free there.".into()),
    }
}

/// No plugin follows `kubernetes` in the fallback's block, so falling through would give SERVFAIL.
fn without_fallthrough(kubernetes: &Stanza) -> Stanza {
    let mut kubernetes = kubernetes.clone();
    if let Some(options) = &mut kubernetes.body {
        options.retain(|option| option.name() != "fallthrough");
    }
    kubernetes
}

fn keys(block: &Stanza, default_port: u16) -> Vec<BlockKey<'_>> {
    let mut keys = Vec::new();
    for word in block.values().filter(|_| block.body.is_some()) {
        let word = word.trim_end_matches(',').trim_start_matches("dns://");
        if word.is_empty() || word.contains("://") {
            continue;
        }
        let is_port = |port: &str| port.parse::<u16>().is_ok() || has_variable(port);
        let (zone, port) = match word.rsplit_once(':') {
            Some((zone, port)) if is_port(port) => (zone, port.to_owned()),
            _ => (word, default_port.to_string()),
        };
        keys.extend(zones_of(zone).into_iter().map(|zone| BlockKey {
            zone,
            port: port.clone(),
            block,
        }));
    }
    keys
}

fn binds(block: &Stanza) -> Vec<&str> {
    let mut hosts: Vec<_> = block.all("bind").flat_map(Stanza::args).collect();
    hosts.sort_unstable();
    hosts
}

/// The block that answers the cluster's names, and its `kubernetes` directive.
fn find_stock<'a>(
    keys: &'a [BlockKey<'a>],
    wiring: &Wiring,
) -> Result<(&'a BlockKey<'a>, &'a Stanza)> {
    let zone = wiring.zone.to_string();
    let mut found = Vec::new();
    let mut other_zones = Vec::new();
    for key in keys {
        for directive in key.block.all("kubernetes") {
            let mut zones: Vec<_> = directive.args().map(normalized).collect();
            if zones.is_empty() {
                zones.push(key.zone.clone());
            }
            let is_reached = is_within(&zone, &key.zone) || has_variable(&key.zone);
            if is_reached && zones.iter().any(|theirs| *theirs == zone || has_variable(theirs)) {
                found.push((key, directive));
            }
            other_zones.extend(zones.into_iter().filter(|theirs| !theirs.ends_with(".arpa")));
        }
    }
    ensure!(
        !found.is_empty() || other_zones.is_empty(),
        "`kubernetes` serves '{}', and not {zone}; give the cluster's domain with --zone",
        printable(&joined(&other_zones))
    );
    let port = wiring.port.to_string();
    if found.iter().any(|(key, _)| key.port == port) {
        found.retain(|(key, _)| key.port == port);
    }
    ensure!(
        found.iter().all(|(key, _)| key.port == found[0].0.port),
        "`kubernetes` serves {zone} on several ports; choose one with --port"
    );
    let closest = found.into_iter().max_by_key(|(key, _)| key.zone.len());
    closest.context("no plain DNS block has `kubernetes`; give the cluster DNS's own Corefile")
}

/// Refuses a server block that has the fallback's port, or that would get queries meant for ours.
fn check_other_blocks(
    keys: &[BlockKey],
    stock: &BlockKey,
    hop: &Hop,
    wiring: &Wiring,
) -> Result<()> {
    let our_zones = wiring.zones();
    for key in keys {
        let place = key.block.place();
        ensure!(
            wiring.form == Form::View || key.port != wiring.fallback_port.to_string(),
            "{place} has the fallback's port; choose another with --fallback-port"
        );
        if key.port != stock.port {
            ensure!(
                key.port != wiring.port.to_string()
                    || !is_within(&wiring.zone.to_string(), &key.zone),
                "{place}: this block takes the clients' queries, and `kubernetes` is behind it on port {}, where a wiring would be bypassed; join the two blocks, or name the clients' port with --port",
                printable(&stock.port)
            );
            continue;
        }
        let is_stock = std::ptr::eq(key.block, stock.block);
        // CoreDNS picks the longest zone, and of equal ones the first, which must have a view.
        let comes_first = wiring.form == Form::View && wiring.platform == Platform::Coredns;
        let wins_over =
            |ours: &String| is_within(&key.zone, ours) && !(comes_first && key.zone == *ours);
        let is_behind_stock = key.zone != stock.zone && is_within(&stock.zone, &key.zone);
        // A block for a wider reverse zone loses only the Pod ranges to ours, and gets their
        // unknown addresses back from the fallback, if it listens where that asks.
        let is_fallen_back_on = wiring.form == Form::View
            && key.zone.ends_with(".arpa")
            && !matches!(hop, Hop::AddedLoopback);
        let competes = if is_stock || is_fallen_back_on {
            our_zones.iter().any(wins_over)
        } else {
            !is_behind_stock
        };
        if is_fallen_back_on && holds_ours(wiring, &key.zone) {
            hop.check_passes(key.block, wiring)?;
        }
        ensure!(
            !(competes && holds_ours(wiring, &key.zone)),
            "{place}: this server block takes names that would go to slicedns; narrow its zones, \
             or remove it if it is a wiring that was added by hand"
        );
    }
    Ok(())
}

/// Checks the `rewrite` rules of the other blocks that give stock answers, by a `kubernetes` of
/// their own or by forwarding to loopback. An alias of one of our names would bypass slicedns
/// there.
fn check_other_rewrites(blocks: &[Stanza], stock: &Stanza, wiring: &Wiring) -> Result<()> {
    let is_loopback = |upstream: &str| upstream.contains("127.0.0.1") || upstream.contains("::1");
    for block in blocks.iter().filter(|block| !std::ptr::eq(*block, stock)) {
        let gives_stock_answers = block.all("kubernetes").next().is_some()
            || block.all("forward").flat_map(Stanza::args).any(is_loopback);
        for rule in block.all("rewrite").filter(|_| gives_stock_answers) {
            plugins::needs_copy(rule, wiring).with_context(|| rule.place())?;
        }
    }
    Ok(())
}

fn warnings(
    blocks: &[Stanza],
    stock: &Stanza,
    kubernetes: &Stanza,
    wiring: &Wiring,
) -> Vec<String> {
    let mut warnings = Vec::new();
    if blocks.iter().all(|block| block.all("reload").next().is_none()) {
        warnings.push(
            "The Corefile has no `reload`, so CoreDNS reads a change only when its Pods restart."
                .into(),
        );
    }
    let imports = blocks.iter().chain(stock.children()).chain(kubernetes.children());
    for import in imports.filter(|stanza| stanza.name() == "import") {
        warnings.push(format!("{} names files that weren't given, so a bind, rewrite, acl or server block in them wasn't checked. To have them read, give their ConfigMap together with the Corefile's.", import.place()));
    }
    for stanza in
        blocks.iter().chain([kubernetes]).filter(|stanza| stanza.values().any(has_variable))
    {
        warnings.push(format!("{} has a variable, whose value wasn't checked.", stanza.place()));
    }
    for unknown in plugins::unknown(stock) {
        warnings.push(format!(
            "{} is unknown to slicedns, and won't apply to the names that are handed over.",
            unknown.place()
        ));
    }
    let zone = wiring.zone.to_string();
    let is_alias = |name: &String| *name != zone && !name.ends_with("arpa") && !has_variable(name);
    for alias in kubernetes.args().flat_map(zones_of).filter(is_alias) {
        warnings.push(format!(
            "`kubernetes` also serves {}, whose names stay with stock CoreDNS.",
            printable(&alias)
        ));
    }
    let covers_zone = |option: &Stanza| {
        option.args().next().is_none()
            || option.args().any(|arg| is_within(&zone, &normalized(arg)))
    };
    if kubernetes.all("fallthrough").any(covers_zone) {
        warnings.push(
            "A name that slicedns denies doesn't reach the plugins after `fallthrough`.".into(),
        );
    }
    warnings
}
