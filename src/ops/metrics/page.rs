//! Writes a whole metric in one call.

use std::fmt;

use prometheus_client::encoding::{
    DescriptorEncoder, EncodeCounterValue, MetricEncoder, NoLabelSet,
};
use prometheus_client::metrics::MetricType;

use crate::util::histogram::Histogram;

type SeriesLabels<'l, const N: usize> = [(&'l str, &'l str); N];

/// The text of one scrape, as it is being written.
pub struct Page<'a>(pub DescriptorEncoder<'a>);

impl Page<'_> {
    /// The encoder adds `_total` to the name.
    pub fn counter<'l, const N: usize, V: EncodeCounterValue>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (SeriesLabels<'l, N>, V)>,
    ) -> fmt::Result {
        self.metric(name, help, MetricType::Counter, series, |encoder, value| {
            encoder.encode_counter::<NoLabelSet, V, u64>(&value, None)
        })
    }

    pub fn gauge<'l, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (SeriesLabels<'l, N>, f64)>,
    ) -> fmt::Result {
        self.metric(name, help, MetricType::Gauge, series, |encoder, value| {
            encoder.encode_gauge(&value)
        })
    }

    /// Each series is given as several histograms, such as one for each worker, and is written as
    /// their sum.
    pub fn histogram<'l, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (SeriesLabels<'l, N>, Vec<&'l Histogram>)>,
    ) -> fmt::Result {
        self.metric(name, help, MetricType::Histogram, series, |encoder, parts| {
            let (sum, buckets) = Histogram::merge(&parts);
            let count = buckets.iter().map(|(_, count)| count).sum();
            encoder.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
        })
    }

    fn metric<'l, const N: usize, V>(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        series: impl IntoIterator<Item = (SeriesLabels<'l, N>, V)>,
        write: impl Fn(&mut MetricEncoder<'_>, V) -> fmt::Result,
    ) -> fmt::Result {
        let mut encoder = self.0.encode_descriptor(name, help, None, kind)?;
        series.into_iter().try_for_each(|(labels, value)| match N {
            0 => write(&mut encoder, value),
            _ => write(&mut encoder.encode_family(&labels)?, value),
        })
    }
}
