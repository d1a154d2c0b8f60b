//! How the lower layers' enums are spelt on the command line. They know nothing of clap.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::tools::wiring::Platform;
use crate::util::logging::{LogFormat, LogLevel};

impl ValueEnum for LogFormat {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Text, Self::Json]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(match self {
            Self::Text => "text",
            Self::Json => "json",
        }))
    }
}

impl ValueEnum for LogLevel {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Error, Self::Warn, Self::Info, Self::Debug]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(match self {
            Self::Error => "error",
            Self::Warn => "warn",
            Self::Info => "info",
            Self::Debug => "debug",
        }))
    }
}

impl ValueEnum for Platform {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Coredns, Self::Aks, Self::Openshift]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let (name, help) = match self {
            Self::Coredns => ("coredns", "Server blocks for a Corefile"),
            Self::Aks => ("aks", "A patch for the coredns-custom ConfigMap"),
            Self::Openshift => ("openshift", "A patch for dns.operator/default"),
        };
        Some(PossibleValue::new(name).help(help))
    }
}
