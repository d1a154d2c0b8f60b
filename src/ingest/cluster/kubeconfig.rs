//! Reads a kubeconfig as kubectl does.
//!
//! kube's own loader is stricter than client-go: it fails on entries that aren't in use, and takes
//! an empty string for a value. So we pick the entries in use, tidy them, and hand kube only those.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use http::Uri;
use kube::Config;
use kube::config::{AuthInfo, Cluster, ExecAuthCluster, Kubeconfig};
use serde_json::{Map, Value, json};

use super::proxy;
use crate::util::{text, yaml};

const MAX_FILE_MIB: u64 = 16;
const FIX: &str = "check it with `kubectl config view --minify`";
const PATH_FIELDS: [&str; 4] =
    ["certificate-authority", "client-certificate", "client-key", "tokenFile"];
const BOOLEAN_FIELDS: [&str; 3] =
    ["insecure-skip-tls-verify", "disable-compression", "provideClusterInfo"];

struct KubeconfigFile {
    /// Where its relative paths start.
    folder: PathBuf,
    content: Value,
}

/// The files of `$KUBECONFIG`, or else `~/.kube/config`, as far as they exist.
pub fn default_paths() -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => env::home_dir().iter().map(|home| home.join(".kube/config")).collect(),
    };
    paths.retain(|path| path.exists());
    paths
}

/// Of several files, the first to have an entry gives it.
pub fn load(paths: &[PathBuf]) -> Result<Config> {
    let mut documents = Vec::new();
    for path in paths {
        let contents = text::read(path, MAX_FILE_MIB).and_then(|text| yaml::documents(&text, FIX));
        for content in contents.with_context(|| format!("kubeconfig {}", path.display()))? {
            let folder = path.parent().unwrap_or(path).into();
            documents.push(KubeconfigFile { folder, content });
        }
    }
    current_config(&documents).map_err(|error| {
        let names: Vec<_> = paths.iter().map(|path| path.display()).collect();
        // The lines after the first may quote the file, which holds secrets.
        let cause = error.to_string();
        let cause = cause.lines().next().unwrap_or_default();
        anyhow!("kubeconfig {}: {cause}; {FIX}", text::joined(&names))
    })
}

fn current_config(documents: &[KubeconfigFile]) -> Result<Config> {
    let mut names = documents.iter().map(|document| name(&document.content["current-context"]));
    let current = names.find(|name| !name.is_empty()).unwrap_or_default();
    let context = match entry(documents, "context", &current) {
        Some(context) => context,
        None if current.is_empty() => bail!("it has no current-context"),
        None => bail!("it has no context '{current}'"),
    };
    let cluster_name = name(&context["cluster"]);
    let cluster = entry(documents, "cluster", &cluster_name)
        .with_context(|| format!("it has no cluster '{cluster_name}'"))?;
    let user = entry(documents, "user", &name(&context["user"]));

    // As text, since kube's parser takes an unquoted number where a string is wanted.
    let in_use = json!({
        "clusters": [{ "name": "in-use", "cluster": cluster }],
        "users": [{ "name": "in-use", "user": user }],
    });
    let mut in_use = Kubeconfig::from_yaml(&in_use.to_string())?;
    let cluster = in_use.clusters.pop().and_then(|named| named.cluster).unwrap_or_default();
    let user = in_use.auth_infos.pop().and_then(|named| named.auth_info).unwrap_or_default();

    let mut config = connection(&cluster, user)?;
    let namespace = name(&context["namespace"]);
    if !namespace.is_empty() {
        config.default_namespace = namespace;
    }
    Ok(config)
}

fn name(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The fields of the named `context`, `cluster` or `user`, tidied.
fn entry(documents: &[KubeconfigFile], kind: &str, wanted: &str) -> Option<Value> {
    documents.iter().find_map(|KubeconfigFile { folder, content }| {
        let entries = content[format!("{kind}s")].as_array()?;
        let entry = entries.iter().find(|entry| name(&entry["name"]) == wanted)?;
        let mut fields = entry[kind].as_object().cloned().unwrap_or_default();
        tidy(&mut fields, folder);
        Some(fields.into())
    })
}

fn tidy(fields: &mut Map<String, Value>, folder: &Path) {
    // Go can't tell an empty field from a missing one.
    fields.retain(|_, value| !value.is_null() && value != "");
    for (key, value) in fields {
        let key = key.as_str();
        match value {
            _ if BOOLEAN_FIELDS.contains(&key) => yaml::read_as_boolean(value),
            Value::Object(inner) => tidy(inner, folder),
            Value::Array(extensions) if key == "extensions" => {
                extensions
                    .retain(|named| !named["extension"].is_null() && !named["name"].is_null());
            }
            Value::Array(variables) if key == "env" => {
                for variable in variables.iter_mut().filter_map(Value::as_object_mut) {
                    if variable.get("value").is_none_or(Value::is_null) {
                        variable.insert("value".into(), "".into());
                    }
                }
            }
            Value::String(base64) if key.ends_with("-data") => {
                base64.retain(|c| !c.is_whitespace())
            }
            // A command with no slash is looked up on PATH.
            Value::String(path)
                if PATH_FIELDS.contains(&key) || (key == "command" && path.contains('/')) =>
            {
                *path = folder.join(&*path).to_string_lossy().into();
            }
            _ => {}
        }
    }
}

fn connection(cluster: &Cluster, user: AuthInfo) -> Result<Config> {
    let mut config = Config::new(server_url(cluster)?);
    let variable = |name: &str| env::var(name).ok();
    config.proxy_url = proxy::choose(cluster.proxy_url.as_deref(), &config.cluster_url, variable)?;
    if config.cluster_url.scheme_str() != Some("https") {
        // Without TLS no credential is sent, so only the user's impersonation is kept.
        config.auth_info.impersonate = user.impersonate;
        config.auth_info.impersonate_uid = user.impersonate_uid;
        config.auth_info.impersonate_groups = user.impersonate_groups;
        config.auth_info.impersonate_user_extra = user.impersonate_user_extra;
        // Without a list, even an empty one, kube loads the system's authorities, and an image may
        // have none.
        config.root_cert = Some(Vec::new());
        return Ok(config);
    }
    let loaded = ExecAuthCluster::try_from(cluster)?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.tls_server_name = cluster.tls_server_name.clone();
    config.root_cert = match &loaded.certificate_authority_data {
        Some(bundle) if !bundle.is_empty() => Some(certificates(bundle)?),
        _ if config.accept_invalid_certs => Some(Vec::new()),
        _ => None,
    };
    config.auth_info = credentials(user, loaded)?;
    Ok(config)
}

fn server_url(cluster: &Cluster) -> Result<Uri> {
    let server = cluster.server.as_deref().context("its cluster has no server")?;
    let scheme = if server.contains("://") { "" } else { "http://" };
    let url = format!("{scheme}{server}").parse::<Uri>().ok();
    url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
        .context("its server is not a URL such as https://api.example.com:6443")
}

fn certificates(bundle: &[u8]) -> Result<Vec<Vec<u8>>> {
    let mut blocks = pem::parse_many(bundle)
        .map_err(|error| anyhow!("its certificate-authority is not PEM: {error}"))?;
    blocks.retain(|block| block.tag() == "CERTIFICATE");
    ensure!(!blocks.is_empty(), "its certificate-authority holds no PEM certificate");
    Ok(blocks.into_iter().map(pem::Pem::into_contents).collect())
}

fn credentials(mut user: AuthInfo, cluster: ExecAuthCluster) -> Result<AuthInfo> {
    if let Some(exec) = &mut user.exec {
        exec.cluster = Some(cluster);
    }
    if user.client_certificate.is_none() && user.client_certificate_data.is_none() {
        user.client_key = None;
        user.client_key_data = None;
    }
    let Some(path) = &user.token_file else { return Ok(user) };
    match text::read(path.as_ref(), MAX_FILE_MIB) {
        // kube follows the file as it is rotated, but sends its bytes as they are. So it gets the
        // file only if that holds the bare token, with no line break or byte order mark.
        Ok(token) if std::fs::read(path).is_ok_and(|raw| raw == token.trim().as_bytes()) => {
            user.token = None;
        }
        // Otherwise it gets a clean copy. That lasts until the server refuses it, which makes us
        // load everything again.
        Ok(token) => user.token = Some(token.trim().into()),
        Err(_) if user.token.is_some() => {}
        Err(error) => bail!("its tokenFile {path} {error:#}"),
    }
    Ok(user)
}
