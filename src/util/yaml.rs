//! The one way that we parse YAML: several documents, within fixed limits.

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::Error;
use serde_saphyr::budget::BudgetBreach;

const MAX_DEPTH: usize = 64;
const MAX_ALIASES: usize = 50_000;
const MAX_ALIAS_EVENTS: usize = 1_000_000;
const MAX_ALIAS_MIB: usize = 64;

/// How a number such as `010` is read.
#[derive(PartialEq)]
enum LeadingZero {
    Octal,
    Decimal,
}

/// Every document in `text` that isn't empty, read as kubectl reads it: a leading zero makes a
/// number octal, and of a repeated key a map keeps the last. `fix` is the advice for text of the
/// wrong shape.
pub fn documents<T: DeserializeOwned>(text: &str, fix: &str) -> Result<Vec<T>> {
    parse(text, fix, LeadingZero::Octal)
}

/// [`documents`] for our own settings, in which `010` is ten, as it is in a flag.
pub fn settings<T: DeserializeOwned>(text: &str, fix: &str) -> Result<Vec<T>> {
    parse(text, fix, LeadingZero::Decimal)
}

/// For a field that holds a boolean, which kubectl also takes in YAML 1.1's spellings. The parser
/// leaves those as text, since `no` may just as well be a name.
pub fn read_as_boolean(field: &mut Value) {
    match field.as_str().map(str::to_ascii_lowercase).as_deref() {
        Some("y" | "yes" | "on") => *field = true.into(),
        Some("n" | "no" | "off") => *field = false.into(),
        _ => {}
    }
}

fn parse<T: DeserializeOwned>(text: &str, fix: &str, zero: LeadingZero) -> Result<Vec<T>> {
    // The file's size already bounds whatever doesn't come from an alias.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_documents: usize::MAX,
            max_aliases: MAX_ALIASES,
            max_anchors: MAX_ALIASES,
            max_merge_keys: MAX_ALIASES,
            max_recorded_anchor_events: MAX_ALIAS_EVENTS,
            max_recorded_anchor_bytes: MAX_ALIAS_MIB << 20,
            max_total_scalar_bytes: text.len() * 2 + (MAX_ALIAS_MIB << 20),
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIAS_EVENTS },
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::PassThrough,
        legacy_octal_numbers: zero == LeadingZero::Octal,
        strict_booleans: true,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    serde_saphyr::from_str_multiple_with_options::<Option<T>, Vec<_>>(text, options)
        .map(|documents| documents.into_iter().flatten().collect())
        .map_err(|error| match (breached_limit(&error), error.location()) {
            (Some(limit), Some(place)) => anyhow!("line {}: {limit}", place.line()),
            (Some(limit), None) => anyhow!(limit),
            (None, _) => {
                let cause = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
                anyhow!("{cause}; {fix}")
            }
        })
}

/// Says which limit the text passed, if that is the error. The parser's own message names its
/// internals, and not the limit.
fn breached_limit(error: &Error) -> Option<String> {
    use BudgetBreach as Breach;
    let too_deep = || format!("nesting is deeper than the limit of {MAX_DEPTH} levels; flatten it");
    let limit = match error {
        Error::AliasError { error, .. } => return breached_limit(error),
        Error::Budget { breach: Breach::Depth { .. }, .. } => return Some(too_deep()),
        // The scanner looks ahead, and so may meet its own, higher limit first.
        Error::ExternalMessage { .. } if error.to_string().contains("recursion limit") => {
            return Some(too_deep());
        }
        Error::Budget {
            breach: Breach::Aliases { .. } | Breach::Anchors { .. } | Breach::MergeKeys { .. },
            ..
        } => format!("{MAX_ALIASES} uses"),
        Error::Budget {
            breach: Breach::ScalarBytes { .. } | Breach::RecordedAnchorBytes { .. },
            ..
        } => format!("{MAX_ALIAS_MIB} MiB when expanded"),
        Error::Budget { breach: Breach::RecordedAnchorEvents { .. }, .. }
        | Error::AliasReplayLimitExceeded { .. } => {
            format!("{MAX_ALIAS_EVENTS} parser events when expanded")
        }
        _ => return None,
    };
    Some(format!("anchors and aliases pass the limit of {limit}; write the values out"))
}
