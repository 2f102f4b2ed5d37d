//! The headline ratios as a small SVG: bars on a logarithmic axis, from a line at 1×.

use super::report::{Report, times};

const WIDTH: f64 = 760.0;
const LABEL_WIDTH: f64 = 330.0;
const ROW_HEIGHT: f64 = 19.0;
const TOP: f64 = 44.0;
/// The axis runs from a third to a thousand times.
const AXIS: (f64, f64) = (0.3, 1000.0);
const CHARTED: [&str; 7] =
    ["ingest CPU", "memory", "From raw", "Approximate", "Exact", "throughput", "in all"];

const STYLE: &str = "text{font:12px system-ui,sans-serif;fill:#59636e}.head{font-weight:600}\
    line{stroke:#8886}.won{fill:#2f81f7}.lost{fill:#e5713c}\
    @media(prefers-color-scheme:dark){text{fill:#9198a1}}";

pub fn draw(reports: &[Report]) -> String {
    let mut marks = Vec::new();
    let mut y = TOP;
    for report in reports {
        y += ROW_HEIGHT;
        marks.push(format!(r#"<text class="head" x="0" y="{y}">{}</text>"#, report.name));
        let mut headlines = report.headlines();
        headlines.retain(|(title, _)| CHARTED.iter().any(|part| title.contains(part)));
        for (title, ratio) in headlines {
            y += ROW_HEIGHT;
            marks.push(bar(title.trim_start_matches("Resources: "), ratio, y));
        }
    }
    let height = y + ROW_HEIGHT / 2.0;
    let ticks = [1.0, 10.0, 100.0, 1000.0].map(|ratio| {
        let x = position(ratio);
        format!(
            r#"<line x1="{x:.0}" x2="{x:.0}" y1="{TOP}" y2="{height}"/><text x="{x:.0}" y="38" text-anchor="middle">{ratio}×</text>"#
        )
    });
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {height}\" width=\"{WIDTH}\">\n\
         <style>{STYLE}</style>\n\
         <text class=\"head\" x=\"0\" y=\"14\">Times better than VictoriaMetrics</text>\n{}\n{}\n</svg>\n",
        ticks.join("\n"),
        marks.join("\n"),
    )
}

fn bar(title: &str, ratio: f64, y: f64) -> String {
    let (left, right) = (position(ratio.min(1.0)), position(ratio.max(1.0)));
    let class = if ratio < 1.0 { "lost" } else { "won" };
    format!(
        r#"<text x="12" y="{y}">{title}</text><rect class="{class}" x="{left:.1}" y="{}" width="{:.1}" height="12" rx="2"/><text x="{:.0}" y="{y}">{}</text>"#,
        y - 10.0,
        (right - left).max(1.0),
        right + 5.0,
        times(ratio),
    )
}

fn position(ratio: f64) -> f64 {
    let (least, most) = AXIS;
    let share = (ratio.clamp(least, most) / least).ln() / (most / least).ln();
    LABEL_WIDTH + share * (WIDTH - LABEL_WIDTH - 50.0)
}
