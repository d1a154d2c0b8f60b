//! One scrape: a command's own metrics, and then the process's.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::registry::Registry;

use super::page::Page;
use super::process;

/// Something that has metrics.
pub trait MetricSource: Send + Sync + 'static {
    fn write(&self, page: &mut Page<'_>) -> fmt::Result;
}

/// The body of `/metrics`, in the OpenMetrics text format.
pub fn scrape(source: Arc<impl MetricSource>) -> Result<String, fmt::Error> {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Scrape(source)));
    let mut body = String::new();
    text::encode(&mut body, &registry)?;
    Ok(body)
}

struct Scrape(Arc<dyn MetricSource>);

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let page = &mut Page(encoder);
        self.0.write(page)?;
        process::write(page)
    }
}

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scrape")
    }
}
