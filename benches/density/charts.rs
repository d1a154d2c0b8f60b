//! The results as SVG.

use std::path::Path;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::incident::{Controller, HORIZON, Start};
use crate::report::{incident_label, number};
use crate::results::{Results, Row, Table};

const FONT: &str = "sans-serif";
const OURS: RGBColor = RGBColor(0x00, 0x72, 0xb2);
const OTHERS: RGBColor = RGBColor(0x9a, 0x9a, 0x9a);
/// Each line's colour and width. The last two may coincide.
const LINES: [(RGBColor, u32); 3] = [(OURS, 3), (RGBColor(0xe6, 0x9f, 0x00), 7), (BLACK, 2)];

pub fn draw(results: &Results, folder: &Path) {
    if let Some((planes, table)) = results.fleets.last_key_value() {
        let title = |what: &str| format!("{what}, at {planes} control planes");
        bars(&folder.join("cpu.svg"), &title("CPU µs for each UDP query"), table, |row| {
            row.udp_cpu_us.median()
        });
        bars(&folder.join("memory.svg"), &title("Peak memory in MiB"), table, |row| {
            row.peak_mib.quantile(1.0)
        });
    }
    if !results.incident.is_empty() {
        incident(&folder.join("incident.svg"), results);
    }
}

fn bars(path: &Path, title: &str, table: &Table, figure: fn(&Row) -> f64) {
    let left = 230;
    let width = 480.0;
    let step = 28;
    let mut rows: Vec<_> = table.iter().map(|(kind, row)| (*kind, figure(row))).collect();
    rows.sort_by(|a, b| a.1.total_cmp(&b.1));
    let page = SVGBackend::new(path, (760, 55 + (step * rows.len()) as u32)).into_drawing_area();
    page.fill(&WHITE).unwrap();
    let area = page.titled(title, (FONT, 22)).unwrap();
    let text = |text: &str, side: HPos, at: (i32, i32)| {
        let style = TextStyle::from((FONT, 17)).pos(Pos::new(side, VPos::Center));
        area.draw_text(text, &style, at).unwrap();
    };
    for (index, (kind, value)) in rows.iter().enumerate() {
        let y = 22 + (index * step) as i32;
        let end = left + (width * value / rows[rows.len() - 1].1) as i32;
        let colour = if kind.is_ours() { OURS } else { OTHERS };
        area.draw(&Rectangle::new([(left, y - 9), (end + 1, y + 9)], colour.filled())).unwrap();
        text(kind.label(), HPos::Right, (left - 8, y));
        text(&number(*value), HPos::Left, (end + 8, y));
    }
    page.present().unwrap();
}

fn incident(path: &Path, results: &Results) {
    let page = SVGBackend::new(path, (760, 420)).into_drawing_area();
    page.fill(&WHITE).unwrap();
    let mut chart = ChartBuilder::on(&page)
        .caption("Replaced members whose name gives their new address alone", (FONT, 22))
        .margin(14)
        .x_label_area_size(45)
        .y_label_area_size(50)
        .build_cartesian_2d((0.001..HORIZON).log_scale(), 0.0..101.0)
        .unwrap();
    (chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        .label_style((FONT, 16)))
    .x_desc("seconds since the Pod had its address")
    .x_label_formatter(&|seconds| format!("{}", (seconds * 1e3).round() / 1e3))
    .y_label_formatter(&|share| format!("{share:.0}%"))
    .draw()
    .unwrap();
    let rows = results.incident.iter().rev();
    let rows =
        rows.filter(|row| row.controller == Controller::Real && row.start == Start::ReplacedMember);
    for (row, (colour, width)) in rows.zip(LINES) {
        let times = &row.seconds;
        let share = |limit: f64| {
            100.0 * times.iter().flatten().filter(|time| **time <= limit).count() as f64
                / times.len() as f64
        };
        let limits = (0..=300).map(|step| 0.001 * (HORIZON / 0.001).powf(f64::from(step) / 300.0));
        let style = colour.stroke_width(width);
        (chart
            .draw_series(LineSeries::new(limits.map(|limit| (limit, share(limit))), style))
            .unwrap())
        .label(incident_label(row.server))
        .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    let mut legend = chart.configure_series_labels();
    legend
        .position(SeriesLabelPosition::Coordinate(290, 150))
        .background_style(WHITE)
        .label_font((FONT, 17));
    legend.draw().and_then(|()| page.present()).unwrap();
}
