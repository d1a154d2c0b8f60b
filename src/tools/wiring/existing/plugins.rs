//! What each plugin in the stock block means for the names that leave that block for ours.

use anyhow::{Result, bail, ensure};

use super::names::{can_be_inside_ours, can_end_ours, holds_ours, is_ours, normalized, zones_of};
use super::syntax::{Stanza, has_variable};
use crate::tools::wiring::Wiring;
use Treatment::{Checked, Copied, Harmless, Refused, Unknown};

enum Treatment {
    /// Our blocks need it too, to share the listener or to treat a query as the stock block does.
    Copied,
    Harmless,
    /// Harmless or refused, by its arguments.
    Checked(fn(&Stanza, &Wiring) -> Result<()>),
    /// Refused if it applies to our names: if its zones hold them, or it names none.
    Refused(&'static str),
    /// Refused if it names a zone that holds our names, and otherwise warned of.
    Unknown,
}

/// Every plugin of CoreDNS 1.13, and the one that OpenShift adds.
fn treatment(directive: &Stanza) -> Treatment {
    match directive.name() {
        // Blocks share a listener only if they bind alike.
        "bind" => Copied,
        // They observe queries, or give other plugins what those need.
        "errors" | "log" | "prometheus" | "dnstap" | "debug" | "root" | "metadata" | "geoip" => {
            Copied
        }
        // They act on a query before `kubernetes` does, and so equally before our `forward`.
        "acl" | "any" | "bufsize" | "cancel" | "dns64" | "header" | "hosts" | "loadbalance"
        | "minimal" | "nsid" | "template" => Copied,
        // CoreDNS heeds it only in a listener's first block, which need not be the stock block.
        // `copied_directives` copies it from there.
        "multisocket" => Harmless,
        // One block sets these for the whole process or listener.
        "health" | "ready" | "reload" | "pprof" | "on" | "loop" | "timeouts" | "trace" => Harmless,
        // They set up listeners for other transports than plain DNS.
        "tls" | "quic" => Harmless,
        // It is not copied, since it would keep a denial or an old address after the right slice
        // was written.
        "cache" => Harmless,
        // They answer other names, classes or types.
        "chaos" | "local" | "transfer" | "sign" | "ocp_dnsnameresolver" => Harmless,
        // They come after `kubernetes`, and see only what it passes on.
        "file" | "auto" | "secondary" | "etcd" | "forward" | "grpc" | "erratic" | "whoami"
        | "nomad" => Harmless,
        // An import that is still here names files that we weren't shown, which gets a warning.
        "import" => Harmless,
        "kubernetes" => Checked(check_kubernetes),
        "rewrite" if rule(directive).first().is_some_and(|field| field == "name") => {
            Checked(check_rewrite)
        }
        // Options mean nothing to slicedns, and a query that falls back would get them twice.
        "rewrite" if rule(directive).first().is_some_and(|field| field == "edns0") => Harmless,
        // Any other rule leaves the name alone, and so does in our blocks what it did here.
        "rewrite" => Copied,
        "route53" | "azure" | "clouddns" | "k8s_external" => {
            Refused("it answers names that would go to slicedns; give it narrower zones")
        }
        "autopath" => Refused(
            "it follows the search path inside the stock block, so short names would get stale answers; remove it",
        ),
        "dnssec" => Refused("slicedns's answers would be unsigned; give it narrower zones"),
        "tsig" => Refused("the fallback's queries would be unsigned; give it narrower zones"),
        "view" => Checked(|_, _| {
            bail!("the fallback's queries may not pass it; remove it from this block")
        }),
        _ => Unknown,
    }
}

/// Whether our blocks need a copy of the directive. An error says why it can't be wired.
pub fn needs_copy(directive: &Stanza, wiring: &Wiring) -> Result<bool> {
    let mut args: Vec<&str> = directive.args().collect();
    // `autopath` ends in a file or an @plugin, which is no zone.
    args.pop_if(|_| directive.name() == "autopath");
    // In a cloud plugin's argument, the zone is one of several parts between colons.
    let zones: Vec<String> =
        args.iter().flat_map(|arg| arg.split(':')).flat_map(zones_of).collect();
    match treatment(directive) {
        Copied => return Ok(true),
        Harmless => {}
        Checked(check) => check(directive, wiring)?,
        Refused(reason) => {
            ensure!(
                !zones.is_empty() && !zones.iter().any(|zone| holds_ours(wiring, zone)),
                reason
            );
        }
        // The root says nothing: it is how the plugins that come after `kubernetes` take the rest.
        Unknown => ensure!(
            !zones.iter().any(|zone| !zone.is_empty() && holds_ours(wiring, zone)),
            "slicedns doesn't know this directive, and it names a zone that would go to slicedns; give it narrower zones, or wire by hand"
        ),
    }
    Ok(false)
}

/// The stock block's directives, and the options of its `kubernetes`, that we know nothing of.
pub fn unknown(stock: &Stanza) -> impl Iterator<Item = &Stanza> {
    const KNOWN_OPTIONS: &str = "pods ttl fallthrough endpoint tls kubeconfig ignore multicluster \
        namespaces startup_timeout apiserver_qps apiserver_burst apiserver_max_inflight upstream \
        resyncperiod import";
    let options = stock.all("kubernetes").flat_map(Stanza::children);
    let options = options.filter(|option| !KNOWN_OPTIONS.split(' ').any(|it| it == option.name()));
    stock.children().iter().filter(|it| matches!(treatment(it), Unknown)).chain(options)
}

fn check_kubernetes(directive: &Stanza, wiring: &Wiring) -> Result<()> {
    for option in directive.children() {
        let is_exposed = |ours: &String| option.args().any(|theirs| theirs == ours);
        let reason = match option.name() {
            "namespaces" if wiring.namespaces.is_empty() => {
                "slicedns would answer for namespaces that it hides; name yours with --namespace"
            }
            "namespaces" if wiring.namespaces.iter().all(is_exposed) => continue,
            "namespaces" => "it hides a namespace given with --namespace; leave that one out",
            "labels" | "namespace_labels" | "noendpoints" => {
                "slicedns would answer for names that it hides; remove it"
            }
            "endpoint_pod_names" => "slicedns names endpoints differently; remove it",
            _ => continue,
        };
        bail!("{}: {reason}", option.place());
    }
    Ok(())
}

/// A `rewrite` rule's words, from the field that it changes on.
fn rule(directive: &Stanza) -> Vec<String> {
    let words = directive.args().chain(directive.children().iter().flat_map(Stanza::values));
    words.map(str::to_lowercase).skip_while(|word| word == "stop" || word == "continue").collect()
}

/// Refuses a `rewrite` rule that can touch our names. A rule acts after CoreDNS chose the block. So
/// a name that is rewritten to one of ours never reaches slicedns, and one of ours is no longer
/// rewritten.
fn check_rewrite(directive: &Stanza, wiring: &Wiring) -> Result<()> {
    let words = rule(directive);
    let rule: Vec<&str> = words.iter().map(String::as_str).collect();
    ensure!(
        !meets_ours(&rule, wiring),
        "it can apply to names that would go to slicedns, but acts only inside its own block, \
         whose answers may be stale; make it an exact or suffix rule for other names, or remove it"
    );
    Ok(())
}

/// Whether a rule may match one of our names, or lead to one. A rule that we can't read may.
fn meets_ours(rule: &[&str], wiring: &Wiring) -> bool {
    let ends_ours = |tail: &str| can_end_ours(wiring, &normalized(tail));
    let matches_ours = |regex: &str| {
        let tail = normalized(&literal_tail(regex));
        if regex.ends_with('$') {
            can_end_ours(wiring, &tail)
        } else {
            can_be_inside_ours(wiring, &tail)
        }
    };
    match rule[..] {
        _ if rule.iter().any(|word| has_variable(word)) => true,
        ["name", "prefix" | "substring", from, to, ..] => {
            [from, to].iter().any(|text| can_be_inside_ours(wiring, &normalized(text)))
        }
        ["name", "suffix", from, to, ..] => ends_ours(from) || ends_ours(to),
        ["name", "regex", from, to, ..] => {
            let target_is_ours = match to.rsplit_once('}') {
                Some((_, tail)) => ends_ours(tail),
                None => is_ours(wiring, &normalized(to)),
            };
            target_is_ours || matches_ours(from)
        }
        ["name", "exact", from, to, ..] | ["name", from, to, ..] => {
            is_ours(wiring, &normalized(from)) || is_ours(wiring, &normalized(to))
        }
        _ => true,
    }
}

/// The plain text that a regular expression ends in, which is none if it has alternatives.
fn literal_tail(regex: &str) -> String {
    let mut depth = 0;
    for c in regex.chars() {
        depth += i32::from(c == '(') - i32::from(c == ')');
        if c == '|' && depth == 0 {
            return String::new();
        }
    }
    let plain = regex.replace("\\.", ".").replace("[.]", ".");
    let plain = plain.trim_end_matches('$').trim_end_matches(".?");
    let is_special = |c: char| !c.is_ascii_alphanumeric() && !".-_".contains(c);
    plain.rsplit(is_special).next().unwrap_or_default().into()
}
