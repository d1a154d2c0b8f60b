//! A CoreDNS release, and which of the directives that we print it knows.

use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version([u32; 3]);

impl Version {
    pub const BEFORE_NEXT: Self = Self([1, 11, 3]);

    pub fn has_view(self) -> bool {
        self >= Self([1, 10, 0])
    }

    /// Whether `forward` has the option `next`, which passes a refused query on.
    pub fn has_next(self) -> bool {
        self > Self::BEFORE_NEXT
    }
}

impl FromStr for Version {
    type Err = &'static str;

    /// Takes a version, an image's name, or the first line of `coredns -version`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let without_digest = text.trim().split('@').next().unwrap_or_default();
        let tag = without_digest.rsplit([':', '/']).next().unwrap_or_default().to_lowercase();
        let bare = tag.trim_start_matches("coredns-").trim_start_matches('v');
        let release = bare.split(['-', '+', '_']).next().unwrap_or_default();
        let numbers: Result<Vec<u32>, _> = release.split('.').map(str::parse).collect();
        match numbers.as_deref() {
            // CoreDNS is at 1.14, and makes about one minor release a year.
            Ok(&[1, 20..=u32::MAX, ..]) => Err(
                "that is a version of Kubernetes; give CoreDNS's, which is the tag of its image, as in 1.13.1",
            ),
            Ok(&[1, minor]) => Ok(Self([1, minor, 0])),
            Ok(&[1, minor, patch]) => Ok(Self([1, minor, patch])),
            _ => Err("give CoreDNS's version, as in 1.13.1, or an image whose tag holds it"),
        }
    }
}
