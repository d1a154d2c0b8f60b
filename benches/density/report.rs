//! The results as Markdown tables.

use crate::incident::{Controller, HORIZON, Start};
use crate::results::{Results, Row, Samples, Table};
use crate::servers::Kind;

/// A heading, and how to fill its cell.
type Column = (&'static str, fn(&Row) -> String);

const THROUGHPUT: &[Column] = &[
    ("UDP queries/s", |row| number(row.udp_per_second.median())),
    ("CPU µs a query", |row| spread(&row.udp_cpu_us)),
    ("dnsperf queries/s", |row| number(row.dnsperf_per_second.median())),
    ("CPU µs, dnsperf", |row| number(row.dnsperf_cpu_us.median())),
    ("CPU µs at 5,000/s", |row| number(row.light_cpu_us.median())),
    ("TCP queries/s", |row| spread(&row.tcp_per_second)),
    ("lost", |row| row.lost.to_string()),
    ("wrong", |row| row.wrong.to_string()),
];
const LATENCY: &[Column] = &[
    ("5,000/s", |row| percentiles(row, "light")),
    ("half of capacity", |row| percentiles(row, "idle")),
    ("the same, replacing Pods", |row| percentiles(row, "replacing")),
    ("TCP beside it", |row| percentiles(row, "idle, TCP")),
    ("TCP, replacing Pods", |row| percentiles(row, "replacing, TCP")),
    ("seconds to replace", |row| number(row.replacement_seconds.median())),
];
const STATE: &[Column] = &[
    ("steady MiB", |row| number(row.steady_mib.median())),
    ("peak MiB", |row| number(row.peak_mib.quantile(1.0))),
    ("seconds to sync", |row| spread(&row.sync_seconds)),
    ("API server's CPU seconds for that", |row| number(row.api_cpu_seconds.median())),
    ("MiB from the API server", |row| number(row.api_mib.median())),
    ("write to answer, p50 ms", |row| number(row.write_to_answer_ms.median())),
    ("p99 ms", |row| number(row.write_to_answer_ms.quantile(0.99))),
    ("event to answer, p99 ms at most", |row| number(row.event_to_answer_p99_ms.median())),
];

pub fn markdown(results: &Results) -> String {
    let mut parts = vec![results.versions.join("; ") + "\n"];
    for (planes, table) in &results.fleets {
        for (title, columns) in [
            ("Throughput", THROUGHPUT),
            ("Latency in µs, p50 / p99 / p99.9", LATENCY),
            ("State", STATE),
        ] {
            let rows = table
                .iter()
                .map(|(kind, row)| line(kind.label(), columns.iter().map(|(_, cell)| cell(row))));
            let head: Vec<_> = columns.iter().map(|(name, _)| *name).collect();
            parts.push(section(&format!("{title}, {planes} planes"), &head, rows));
        }
        parts.push(section(
            &format!("Targets, {planes} planes"),
            &["ratio", "at most", "result"],
            targets(table).into_iter(),
        ));
    }
    parts.push(new_planes(&results.new_planes));
    parts.extend(results.backfill_memory.as_ref().map(backfill_memory));
    parts.push(neighbours(&results.neighbours));
    parts.push(incident(&results.incident));
    parts.extend(results.api_cost.as_ref().map(api_cost));
    parts.push(price(&results.price));
    let scale = results.scale.iter().map(|row| {
        line(
            &row.planes.to_string(),
            [row.load_seconds, row.peak_mib, row.query_ns, row.update_us].map(number).into_iter(),
        )
    });
    parts.push(section(
        "Scale, by planes",
        &["seconds to load", "peak MiB", "ns a query", "µs an update"],
        scale,
    ));
    parts.join("\n")
}

fn new_planes(bursts: &[crate::new_planes::Burst]) -> String {
    let rows = bursts.iter().map(|burst| {
        let name = if burst.has_backfill { "with backfill" } else { "the controller alone" };
        let quantiles = [0.5, 0.9, 0.99, 1.0].map(|share| number(burst.seconds.quantile(share)));
        let writes = [burst.writes, burst.backfill_writes, burst.write_requests];
        let cells = quantiles.into_iter().chain(writes.map(|count| count.to_string()));
        line(name, cells.chain([number(burst.seconds_to_create)]))
    });
    let head = [
        "p50",
        "p90",
        "p99",
        "most",
        "writes of slices",
        "of those, backfill's",
        "with the refused ones",
        "seconds to create the planes",
    ];
    section("Seconds until a new Service has its endpoints", &head, rows)
}

fn backfill_memory(outcome: &crate::backfill_memory::Outcome) -> String {
    let figures = [outcome.sync_seconds, outcome.steady_mib, outcome.peak_mib].map(number);
    let cells = [outcome.pods.to_string()].into_iter().chain(figures);
    let head = ["watched Pods", "seconds to sync", "steady MiB", "peak MiB"];
    let row = line(&outcome.planes.to_string(), cells);
    section("Backfill with the chart's defaults, by planes", &head, [row].into_iter())
}

fn neighbours(rows: &[crate::neighbours::Row]) -> String {
    let rows = rows.iter().map(|row| {
        let figures = [
            row.size,
            row.update_ms.median(),
            row.update_ms.quantile(0.99),
            row.srv_ms.median(),
            row.start_mib,
            row.peak_mib,
            row.rest_mib,
            row.emptied_mib,
        ];
        line(row.case, figures.map(number).into_iter())
    });
    let head = [
        "size",
        "update, p50 ms",
        "p99 ms",
        "SRV query, p50 ms",
        "MiB at the start",
        "at the peak",
        "at rest",
        "once deleted",
    ];
    section("Another tenant's updates, beside huge objects", &head, rows)
}

fn incident(rows: &[crate::incident::Row]) -> String {
    let rows = rows.iter().map(|row| {
        let controller = match row.controller {
            Controller::Model => "a model",
            Controller::Real => "real, throttled",
        };
        let start = match row.start {
            Start::NewPlane => "a new plane",
            Start::ReplacedMember => "a replaced member",
        };
        let times = &row.seconds;
        let at = |share: f64| {
            times[(times.len() as f64 * share) as usize].map_or(format!("over {HORIZON}"), number)
        };
        let never = times.iter().filter(|time| time.is_none()).count();
        let never = format!("{never} of {}", times.len());
        let cells = [controller.into(), start.into(), at(0.5), at(0.9), at(0.99), never];
        line(incident_label(row.server), cells.into_iter())
    });
    section("The incident, in seconds", &["controller", "Pod", "p50", "p90", "p99", "never"], rows)
}

pub fn incident_label(kind: Kind) -> &'static str {
    if kind == Kind::CoreDns { "CoreDNS, no cache, self-registration" } else { kind.label() }
}

fn api_cost(outcome: &crate::api_cost::Outcome) -> String {
    let none = &outcome.with_none;
    let rows = outcome.starts.iter().map(|(kind, starts)| {
        let unmeasured = crate::api_cost::Running { quiet_minute: f64::NAN, churn: f64::NAN };
        let running = outcome.with_replicas.get(kind).unwrap_or(&unmeasured);
        let each = |with: f64, without: f64| (with - without) / outcome.replicas as f64;
        let figures = [
            // The mean, since the API server's garbage collection falls on only some starts.
            starts.api_cpu_seconds.mean(),
            starts.api_mib.median(),
            each(running.quiet_minute, none.quiet_minute),
            each(running.churn, none.churn),
        ];
        line(kind.label(), [spread(&starts.sync_seconds)].into_iter().chain(figures.map(number)))
    });
    let title = format!(
        "The API server's CPU seconds for one replica, {} planes, Pods of {} bytes. With no \
         replica a quiet minute takes {}, and the churn {}",
        outcome.planes,
        outcome.pod_json_bytes,
        number(none.quiet_minute),
        number(none.churn),
    );
    section(&title, &["seconds to sync", "a start", "MiB for it", "a quiet minute", "churn"], rows)
}

fn price(rows: &[crate::price::Row]) -> String {
    let rows = rows.iter().map(|row| {
        let samples = [&row.stock_cpu_us, &row.wired_cpu_us, &row.ratio];
        line(row.questions, samples.map(spread).into_iter())
    });
    section("The wiring's price, in CPU µs a query", &["stock", "wired", "ratio"], rows)
}

/// Where slicedns has several configurations, the worst counts.
fn targets(table: &Table) -> Vec<String> {
    let of = |kind: Kind, figure: fn(&Row) -> f64| table.get(&kind).map_or(f64::NAN, figure);
    let worst = |figure: fn(&Row) -> f64| {
        table
            .iter()
            .filter(|(kind, _)| kind.is_ours())
            .map(|(_, row)| figure(row))
            .fold(f64::NAN, f64::max)
    };
    let cpu = |row: &Row| row.udp_cpu_us.median();
    let tcp_cost = |row: &Row| 1.0 / row.tcp_per_second.median();
    let peak = |row: &Row| row.peak_mib.quantile(1.0);
    let sync = |row: &Row| row.sync_seconds.median();
    let write = |row: &Row| row.write_to_answer_ms.quantile(0.99);
    let peak_at_start = |row: &Row| row.peak_mib.quantile(0.0);
    let busy_p99 = |row: &Row| row.paced.get("replacing").map_or(f64::NAN, |busy| busy.p99_us);
    let coredns =
        |figure: fn(&Row) -> f64| of(Kind::CoreDns, figure).min(of(Kind::CoreDnsCached, figure));
    let rows = [
        ("CPU a UDP query, to CoreDNS's", worst(cpu) / coredns(cpu), 0.2),
        ("to Knot's", worst(cpu) / of(Kind::Knot, cpu), 1.0),
        ("to NSD's", worst(cpu) / of(Kind::Nsd, cpu), 1.0),
        ("to ours on hickory-server", of(Kind::Chart, cpu) / of(Kind::ChartOnHickory, cpu), 1.0),
        ("to the echo's", worst(cpu) / of(Kind::Echo, cpu), 1.1),
        ("time for a pipelined TCP query, to CoreDNS's", worst(tcp_cost) / coredns(tcp_cost), 0.25),
        (
            "peak memory, whole zone, to CoreDNS's at its start",
            of(Kind::WholeZone, peak) / coredns(peak_at_start),
            0.05,
        ),
        ("etcd only", of(Kind::EtcdOnly, peak) / coredns(peak_at_start), 0.05),
        ("time to sync, whole zone, to CoreDNS's", of(Kind::WholeZone, sync) / coredns(sync), 0.33),
        ("etcd only", of(Kind::EtcdOnly, sync) / coredns(sync), 0.33),
        (
            "write to answer, p99, to uncached CoreDNS's",
            worst(write) / of(Kind::CoreDns, write),
            1.0,
        ),
        ("event to answer, p99, to 1 ms", worst(|row| row.event_to_answer_p99_ms.median()), 1.0),
        (
            "query p99 while Pods are replaced, to the echo's",
            worst(busy_p99) / of(Kind::Echo, busy_p99),
            1.2,
        ),
        ("queries lost", worst(|row| row.lost as f64), 0.0),
    ];
    let measured = rows.into_iter().filter(|(_, ratio, _)| !ratio.is_nan());
    let result = |is_met: bool| if is_met { "met" } else { "**missed**" }.to_owned();
    measured
        .map(|(name, ratio, limit)| {
            line(name, [number(ratio), number(limit), result(ratio <= limit)].into_iter())
        })
        .collect()
}

fn section(title: &str, head: &[&str], rows: impl Iterator<Item = String>) -> String {
    let rule = "|---".repeat(head.len() + 1);
    let rows = rows.collect::<String>();
    format!("### {title}\n\n{}{rule}|\n{rows}", line("", head.iter().map(|name| name.to_string())))
}

fn line(name: &str, cells: impl Iterator<Item = String>) -> String {
    format!("| {name} | {} |\n", cells.collect::<Vec<_>>().join(" | "))
}

/// To three digits, or empty if it wasn't measured.
pub fn number(value: f64) -> String {
    match value {
        _ if value.is_nan() => String::new(),
        1e6.. => format!("{:.2}M", value / 1e6),
        1e4.. => format!("{}k", number(value / 1e3)),
        100.0.. | 0.0 => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        0.1.. => format!("{value:.2}"),
        _ => format!("{value:.3}"),
    }
}

/// The median, and the least and the most.
fn spread(samples: &Samples) -> String {
    match [0.5, 0.0, 1.0].map(|share| number(samples.quantile(share))) {
        [median, least, most] if least != most => format!("{median} ({least}–{most})"),
        [median, ..] => median,
    }
}

fn percentiles(row: &Row, run: &str) -> String {
    row.paced.get(run).map_or(String::new(), |o| {
        [o.p50_us, o.p99_us, o.p999_us].map(|us| number(us.round())).join(" / ").replace(".0 ", " ")
    })
}
