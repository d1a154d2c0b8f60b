//! The flags with which `wiring` mends a present wiring, and keeps its owner's choices.

use ipnet::IpNet;

use super::inspect::Installed;
use super::{DEFAULT_FALLBACK_PORT, Form, Wiring, default_services};
use crate::model::object::sorted_set;
use crate::model::scope::ServicePattern;

/// With a space before it, or empty if there are no values.
pub fn flag(name: &str, values: impl IntoIterator<Item = impl ToString>) -> String {
    let values: Vec<String> = values.into_iter().map(|value| value.to_string()).collect();
    let values = values.join(",");
    let quoted = shlex::try_quote(&values).ok().filter(|_| !values.is_empty());
    quoted.map(|values| format!(" --{name} {values}")).unwrap_or_default()
}

/// Those of `services` that the form can match, unless they are the default.
pub fn service_flag(services: &[ServicePattern], form: Form) -> String {
    let is_view = form == Form::View;
    let can_match = |it: &&ServicePattern| is_view || matches!(it, ServicePattern::Exact(_));
    let services: Vec<_> = sorted_set(services.iter().filter(can_match).cloned());
    let is_default = services == sorted_set::<_, Vec<_>>(default_services(is_view));
    flag("service", services.iter().filter(|_| !is_default && form != Form::AllServices))
}

/// The flags that make the present wiring again, for the slicedns that is installed.
pub fn flags_to_mend(wiring: &Wiring, installed: &Installed) -> String {
    let mut servers = wiring.servers.clone();
    if servers.iter().any(|server| !installed.servers.contains(server)) {
        // A port other than the Service's is that of replicas on the host network.
        let port = servers[0].port();
        servers = installed
            .servers
            .iter()
            .copied()
            .filter(|it| port != 53 && it.port() == port)
            .collect();
    }
    if servers.is_empty() {
        servers.extend(installed.servers.first());
    }
    let form = match wiring.form {
        Form::Suffixes => " --suffix",
        Form::AllServices if wiring.standby.is_none() => " --all-services",
        _ => "",
    };
    let services =
        if installed.services.is_empty() { &wiring.services } else { &installed.services };
    [
        flag("server", servers),
        flag("standby", wiring.standby),
        form.into(),
        service_flag(services, wiring.form),
        flag("namespace", &wiring.namespaces),
        flag(
            "pod-cidr",
            IpNet::aggregate(&wiring.pod_cidrs).iter().filter(|_| wiring.standby.is_none()),
        ),
        flag("port", Some(wiring.port).filter(|port| *port != 53)),
        flag(
            "fallback-port",
            Some(wiring.fallback_port).filter(|port| *port != DEFAULT_FALLBACK_PORT),
        ),
    ]
    .concat()
}
