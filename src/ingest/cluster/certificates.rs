//! Says which certificate TLS refused, and why.
//!
//! rustls calls each of them the "peer certificate", our own too, and gives most reasons only as
//! the name of a variant, inside errors that kube and hyper have made opaque.

use kube::client::RustlsTlsError;

/// Words in rustls's error, and what they mean.
const REASONS: [(&str, &str); 8] = [
    ("UnknownIssuer", "no trusted authority signed it; check certificate-authority"),
    ("BadSignature", "the authority of that name did not sign it; check certificate-authority"),
    ("CaUsedAsEndEntity", "it is a CA's own (CA:TRUE); issue the server one with CA:FALSE"),
    ("UnsupportedCertVersion", "it is X.509 version 1; issue it again as version 3"),
    ("not valid for name", "it is for another name; correct the server, or set tls-server-name"),
    ("expired", "it has expired; renew it, or correct the clock"),
    ("UnsupportedSignatureAlgorithm", "its algorithm is not supported; use RSA, P-256 or P-384"),
    ("KeyMismatch", "it is not client-key's certificate; give a matching pair"),
];

/// For a failed connection whose deepest cause is `cause`. `None` if no certificate is at fault.
pub fn refused_in_handshake(cause: &str, is_to_proxy: bool) -> Option<String> {
    let peer = if is_to_proxy { "the proxy" } else { "the API server" };
    if let Some(detail) = cause.strip_prefix("invalid peer certificate: ") {
        return Some(refusal(&format!("{peer}'s certificate"), detail));
    }
    let alert = cause.strip_prefix("received fatal alert: ")?;
    if alert == "HandshakeFailure" {
        return Some(format!(
            "{peer} found no TLS algorithm in common with us ({alert}); \
             its certificate's key must be RSA, P-256, P-384 or Ed25519"
        ));
    }
    (alert.contains("Certificate") || alert == "UnknownCA").then(|| {
        format!("{peer} refused our client certificate ({alert}); check client-certificate")
    })
}

/// For a client that could not be built.
pub fn refused_in_setup(error: kube::Error) -> anyhow::Error {
    let (which, detail) = match &error {
        kube::Error::RustlsTls(RustlsTlsError::AddRootCertificate(cause)) => {
            ("the certificate authority", cause.to_string())
        }
        kube::Error::RustlsTls(RustlsTlsError::InvalidPrivateKey(cause)) => {
            ("the client certificate, or its key,", cause.to_string())
        }
        _ => return error.into(),
    };
    anyhow::Error::msg(refusal(which, detail.trim_start_matches("invalid peer certificate: ")))
}

fn refusal(which: &str, detail: &str) -> String {
    match REASONS.iter().find(|(words, _)| detail.contains(words)) {
        Some((_, reason)) => format!("{which} can't be accepted: {reason} ({detail})"),
        None => format!("{which} can't be accepted: {detail}"),
    }
}
