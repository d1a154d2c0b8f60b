//! Settings. Each is declared once, as a flag; its variable and its key in the
//! config file follow from that.

mod choices;
mod file;
pub mod values;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, value_parser};
use ipnet::IpNet;

use crate::dns::wire::Responder;
use crate::model::name::DomainName;
use crate::model::object::Slice;
use crate::model::scope::{self, Scope, ServicePattern};
use crate::model::selector::Selector;
use crate::util::logging::{LogFormat, LogLevel};
use crate::zone::{Rules, Zone};

pub use file::with_file_defaults;

pub const DEFAULT_ZONE: &str = "cluster.local";
pub const DEFAULT_LISTEN: &str = "127.0.0.1:1053";
pub const DEFAULT_ADMIN: &str = "127.0.0.1:9153";
/// A TTL has 31 bits (RFC 2181 §8).
const MAX_TTL: i64 = i32::MAX as i64;

#[derive(Args, Debug)]
pub struct ServeArgs {
    /// The cluster to watch [default: in-cluster, then $KUBECONFIG or ~/.kube/config]
    #[arg(long, value_name = "PATH")]
    pub kubeconfig: Option<PathBuf>,

    /// Serve objects from a YAML or JSON file, or a folder of them, instead of a cluster
    #[arg(long, value_name = "PATH")]
    pub from_file: Option<PathBuf>,

    /// Where to answer, over UDP and TCP
    #[arg(long, value_name = "ADDR", num_args = 1.., value_delimiter = ',', value_parser = values::socket_address, default_value = DEFAULT_LISTEN)]
    pub listen: Vec<SocketAddr>,

    /// Where to serve /healthz, /readyz and /metrics, and the routes of `status` and its like
    #[arg(long, value_name = "ADDR", value_parser = values::socket_address, default_value = DEFAULT_ADMIN)]
    pub admin_listen: SocketAddr,

    /// The clients that `status`, `explain`, `verify` and `diff` may come from; probes and metrics are open to all
    #[arg(long, value_name = "CIDR", num_args = 1.., value_delimiter = ',', value_parser = values::cidr, default_values = ["127.0.0.0/8", "::1/128"])]
    pub admin_allow: Vec<IpNet>,

    #[command(flatten)]
    pub names: NameArgs,

    /// Seconds that a record may be cached
    #[arg(long, value_name = "SECONDS", default_value_t = 5, value_parser = value_parser!(u32).range(..=MAX_TTL))]
    pub ttl: u32,

    /// Seconds that a denial may be cached
    #[arg(long, value_name = "SECONDS", default_value_t = 1, value_parser = value_parser!(u32).range(..=MAX_TTL))]
    pub negative_ttl: u32,

    /// Answer only clients in these ranges [default: every client]
    #[arg(long, value_name = "CIDR", num_args = 1.., value_delimiter = ',', value_parser = values::cidr)]
    pub allow: Vec<IpNet>,

    /// Relay what isn't ours to a stock CoreDNS instead of refusing it; the port is 53 unless given
    #[arg(long, value_name = "ADDR", num_args = 1.., value_delimiter = ',', value_parser = values::dns_server)]
    pub fallback: Vec<SocketAddr>,

    /// Keep checking that this cluster DNS reaches slicedns, and hand it the names while only slicedns is cut off from the API server; the port is 53 unless given
    #[arg(long, value_name = "ADDR", value_parser = values::dns_server)]
    pub canary: Option<SocketAddr>,

    /// What the canary asks below, if the wiring routes only some names [default: a served Service, in a made-up namespace]
    #[arg(long, value_name = "SERVICE.NAMESPACE", value_parser = values::service_in_namespace)]
    pub canary_name: Option<String>,

    /// UDP threads for each address [default: the CPUs that cgroup and affinity allow]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    pub workers: Option<u16>,

    /// Receive UDP with hickory-server, as on systems other than Linux; for tests and benchmarks
    #[arg(long, hide = true)]
    pub hickory_udp: bool,

    /// How long to keep answering after SIGTERM, while unready
    #[arg(long, value_name = "DURATION", value_parser = values::duration, default_value = "5s")]
    pub lameduck: Duration,

    /// How to write log lines
    #[arg(long, value_name = "FORMAT", value_enum, ignore_case = true, default_value = "text")]
    pub log_format: LogFormat,

    /// The least severe lines to log
    #[arg(long, value_name = "LEVEL", value_enum, ignore_case = true, default_value = "info")]
    pub log_level: LogLevel,

    /// Log one query in every N, with its client and its result; 0 is off
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub query_log: u32,

    /// The same settings as YAML; flags beat SLICEDNS_* variables, which beat the file
    #[arg(long, value_name = "PATH")]
    pub config: Option<PathBuf>,
}

impl ServeArgs {
    pub fn responder(&self, zone: Arc<Zone>) -> Responder {
        Responder {
            zone,
            scope: self.names.scope(),
            ttl: self.ttl,
            negative_ttl: self.negative_ttl,
            allow: self.allow.clone(),
        }
    }
}

/// The settings that decide what each name answers.
#[derive(Args, Debug)]
pub struct NameArgs {
    /// The cluster's DNS domain
    #[arg(long, value_name = "NAME", value_parser = scope::parse_zone, default_value = DEFAULT_ZONE)]
    pub zone: DomainName,

    /// Serve only these Services: a name, or a prefix ending in * [default: every Service]
    #[arg(long, value_name = "PATTERN", num_args = 1.., value_delimiter = ',')]
    pub service: Vec<ServicePattern>,

    /// The managed-by label values of the slices that win
    #[arg(long, value_name = "VALUE", num_args = 1.., value_delimiter = ',', value_parser = values::label_value, default_values = Slice::SELF_REGISTERED_BY)]
    pub self_registered_by: Vec<String>,

    /// Let the Pods with these labels vouch for members, such as app=etcd [default: off]
    #[arg(long, value_name = "SELECTOR")]
    pub pod_selector: Option<Selector>,

    /// Deny unknown addresses in these ranges instead of refusing them
    #[arg(long, value_name = "CIDR", num_args = 1.., value_delimiter = ',', value_parser = values::cidr)]
    pub reverse_cidr: Vec<IpNet>,
}

impl NameArgs {
    pub fn scope(&self) -> Scope {
        Scope {
            zone: self.zone.clone(),
            services: self.service.clone(),
            reverse_cidrs: self.reverse_cidr.clone(),
            pods: self.pod_selector.clone(),
        }
    }

    pub fn rules(&self) -> Rules {
        Rules {
            publishes: true,
            self_registered_by: self.self_registered_by.clone(),
            scope: self.scope(),
        }
    }
}

/// Gives each flag of `command` its `SLICEDNS_*` variable.
pub fn with_variables(command: clap::Command) -> clap::Command {
    command.mut_args(|arg| {
        let name = format!("SLICEDNS_{}", arg.get_id().as_str().to_ascii_uppercase());
        // Templates often leave a variable empty to mean "not set".
        let is_empty = std::env::var_os(&name).is_some_and(|value| value.is_empty());
        if is_empty { arg } else { arg.env(name).hide_env_values(true) }
    })
}
