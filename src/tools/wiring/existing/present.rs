//! A wiring that is already in a Corefile. It is found by what its blocks do, since tools that
//! rewrite a ConfigMap can strip the comments around them.

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

use anyhow::Result;

use super::names::normalized;
use super::syntax::{Stanza, parse};
use super::{binds, keys};

pub const BEGIN: &str = "# BEGIN slicedns wiring. `slicedns wiring` replaces all up to END.";
pub const END: &str = "# END slicedns wiring";
pub const PASTE_AT_THE_TOP: &str = "Add this at the top of the Corefile. To roll back, remove it.";
pub const LOOPBACK: &str = "\n    bind 127.0.0.1 # for the slicedns wiring's fallback\n";

/// Our server blocks, as this release or an earlier one printed them.
#[derive(Default)]
pub struct Present(Vec<Stanza>);

impl Present {
    /// Takes the wiring out of a Corefile, and returns it with the text that is left.
    pub fn cut_from(text: &str) -> Result<(Self, String)> {
        let text = text.replace(LOOPBACK, "").replace(&LOOPBACK.replace('\n', "\r\n"), "");
        let blocks = parse(&text)?;
        // Our fallback serves the stock block's zone a second time. A lone `kubernetes` is another's.
        let is_stub_zone = |stub: &Stanza, fallback: &Stanza| {
            let others = blocks.iter().filter(|block| !std::ptr::eq(*block, fallback));
            let zones: Vec<_> = others.filter_map(cluster_zone).collect();
            is_stub_zone(stub, fallback)
                && (zones.is_empty()
                    || cluster_zone(fallback).is_some_and(|it| zones.contains(&it)))
        };
        let is_ours = |block: &&Stanza| {
            has_our_view(block)
                || blocks
                    .iter()
                    .any(|other| is_stub_zone(block, other) || is_stub_zone(other, block))
        };
        let ours = Self(blocks.iter().filter(is_ours).cloned().collect());
        let added_binds = blocks.iter().filter_map(|block| ours.added_bind(block));
        let mut cuts: Vec<_> =
            ours.0.iter().chain(added_binds).map(|it| lines(&text, it)).collect();
        cuts.sort_by_key(|cut| cut.start);

        let mut left = String::new();
        let mut from = 0;
        for cut in cuts {
            left += without_our_heading(&text[from..cut.start.max(from)]);
            from = cut.end.max(from);
        }
        left += &text[from..];
        let is_mark = |line: &&str| [BEGIN, END].contains(&line.trim());
        Ok((ours, left.split_inclusive('\n').filter(|line| !is_mark(line)).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether these are the same blocks, whatever their comments and spacing.
    pub fn does_the_same_as(&self, blocks: &str) -> bool {
        let plain = |blocks: &[Stanza]| blocks.iter().map(|it| it.render(0)).collect::<String>();
        parse(blocks).is_ok_and(|blocks| plain(&blocks) == plain(&self.0))
    }

    /// The zones that are handed over.
    pub fn zones(&self) -> Vec<String> {
        let forwarders = self.0.iter().filter(|block| block.all("forward").next().is_some());
        forwarders.flat_map(|block| keys(block, 53)).map(|key| key.zone).collect()
    }

    /// slicedns's addresses, and last the fallback's if it is a literal one.
    fn upstreams(&self) -> Vec<Option<SocketAddr>> {
        let forward = self.0.iter().find_map(|block| block.all("forward").next());
        forward.iter().flat_map(|it| it.args().skip(1)).map(|word| word.parse().ok()).collect()
    }

    pub fn servers(&self) -> Vec<SocketAddr> {
        self.upstreams()
            .split_last()
            .map_or(&[][..], |(_, servers)| servers)
            .iter()
            .flatten()
            .copied()
            .collect()
    }

    pub fn fallback_port(&self) -> Option<u16> {
        Some(self.upstreams().pop()??.port())
    }

    pub fn port(&self) -> Option<u16> {
        keys(self.0.first()?, 53).first()?.port.parse().ok()
    }

    /// The regular expression by which a view picks names.
    pub fn pattern(&self) -> Option<&str> {
        let views = self.0.iter().flat_map(|block| block.all("view"));
        let mut words = views.flat_map(Stanza::children).flat_map(Stanza::args);
        words.find(|word| *word == "matches")?;
        Some(words.next()?.trim_matches('\''))
    }

    pub fn has_next(&self) -> bool {
        let mut forwards = self.0.iter().flat_map(|block| block.all("forward"));
        forwards.any(|forward| forward.all("next").next().is_some())
    }

    /// The `bind` that we added to the stock block. Our own blocks copied only the owner's.
    fn added_bind<'a>(&self, block: &'a Stanza) -> Option<&'a Stanza> {
        let copied = binds(self.0.iter().find(|ours| has_our_view(ours))?);
        let bind = block.children().first().filter(|first| first.words == ["bind", "127.0.0.1"])?;
        let mut others = binds(block);
        others.retain(|host| *host != "127.0.0.1");
        // We add it only where the owner's name no address at which the fallback could ask.
        let names_no_address = copied.iter().all(|host| host.parse::<IpAddr>().is_err());
        let is_stock = block.all("kubernetes").next().is_some();
        (is_stock && names_no_address && !copied.is_empty() && others == copied).then_some(bind)
    }
}

/// The first zone of a block's `kubernetes`, which is empty if that names none.
fn cluster_zone(block: &Stanza) -> Option<String> {
    Some(block.all("kubernetes").next()?.args().next().map(normalized).unwrap_or_default())
}

fn has_our_view(block: &Stanza) -> bool {
    block.all("view").any(|view| view.args().eq(["slicedns"]))
}

/// Whether `stub` forwards Services' names in order, and last to `fallback`, which is nothing but a
/// `kubernetes` plugin on loopback.
fn is_stub_zone(stub: &Stanza, fallback: &Stanza) -> bool {
    let Some(port) = fallback.name().strip_prefix(".:") else { return false };
    let ends_there = |forward: &Stanza| {
        forward.args().last() == Some(&format!("127.0.0.1:{port}"))
            && forward.all("policy").any(|policy| policy.args().eq(["sequential"]))
            && forward.all("max_fails").next().is_some()
    };
    fallback.children().iter().map(Stanza::name).eq(["bind", "kubernetes"])
        && stub.name().split('.').any(|label| label == "svc")
        && stub.all("forward").any(ends_there)
}

/// The stanza's place in the text, with the indent and the line's end if nothing shares them.
fn lines(text: &str, stanza: &Stanza) -> Range<usize> {
    let Range { start, end } = stanza.span;
    let before = text[..start].trim_end_matches([' ', '\t']);
    let after = text[end..].trim_start_matches([' ', '\t', '\r']);
    match after.strip_prefix('\n') {
        Some(rest) if before.is_empty() || before.ends_with('\n') => {
            before.len()..text.len() - rest.len()
        }
        _ => start..end,
    }
}

/// The text before a block of ours, less the comments that we printed above that block.
fn without_our_heading(text: &str) -> &str {
    let heading = text.rfind(BEGIN).or_else(|| text.rfind(&format!("# {PASTE_AT_THE_TOP}")));
    let is_all_comments = |start: &usize| text[*start..].lines().all(|line| line.starts_with('#'));
    &text[..heading.filter(is_all_comments).unwrap_or(text.len())]
}
