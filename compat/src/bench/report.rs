//! Sets figures side by side, as Markdown that also reads well in a terminal.

use std::collections::BTreeMap;
use std::fmt;

use super::check::Verdict;
use super::contender::Contender::{self, Prometheus, Promgrid, VictoriaMetrics};
use super::figures::{Figure, Figures, Measure, Unit};
use super::workload::Workload;

/// A long table ends with the rows on which each peer does best against us.
const WORST_ROWS: usize = 10;
const LONG_TABLE: usize = 50;

/// Which of our figures a table shows, and against what.
struct Layout {
    title: &'static str,
    measure: Measure,
    rivals: &'static [(Contender, Measure)],
}

const UNCACHED: (Contender, Measure) = (VictoriaMetrics, Measure::Raw);
const OWN_RAW: (Contender, Measure) = (Promgrid, Measure::Raw);

#[rustfmt::skip]
const LAYOUTS: &[Layout] = &[
    Layout { title: "Resources", measure: Measure::Resources, rivals: &[(VictoriaMetrics, Measure::Resources), (Prometheus, Measure::Resources)] },
    Layout { title: "From raw samples", measure: Measure::Raw, rivals: &[UNCACHED, (Prometheus, Measure::Raw)] },
    Layout { title: "Approximate, never asked before", measure: Measure::First, rivals: &[UNCACHED, OWN_RAW] },
    Layout { title: "Label calls", measure: Measure::Labels, rivals: &[(VictoriaMetrics, Measure::Labels), (Prometheus, Measure::Labels)] },
];

pub struct Report {
    title: String,
    tables: Vec<Table>,
    verdict: Option<Verdict>,
}

struct Table {
    title: String,
    measure: Measure,
    columns: Vec<Column>,
    rows: Vec<Row>,
}

struct Column {
    contender: Contender,
    title: String,
}

#[derive(Clone)]
struct Row {
    ours: Figure,
    /// One for each column.
    theirs: Vec<Option<f64>>,
}

impl Report {
    pub fn new(
        workload: &Workload,
        all: &BTreeMap<Contender, Figures>,
        verdict: Option<Verdict>,
    ) -> Self {
        let mut tables = Vec::from_iter(LAYOUTS.iter().map(|layout| Table::new(layout, all)));
        tables.retain(|table| !table.rows.is_empty());
        Self { title: workload.title(), tables, verdict }
    }

    pub fn faults(&self) -> usize {
        self.verdict.as_ref().map_or(0, |verdict| verdict.faults.len())
    }
}

impl Table {
    fn new(layout: &Layout, all: &BTreeMap<Contender, Figures>) -> Self {
        let rivals: Vec<_> = (layout.rivals.iter())
            .filter_map(|&(contender, measure)| Some((contender, measure, all.get(&contender)?)))
            .filter(|(_, measure, figures)| !figures.all(*measure).is_empty())
            .collect();
        let columns = rivals.iter().map(|&(contender, ..)| {
            let mode = if contender == Promgrid { ", raw" } else { "" };
            Column { contender, title: format!("{contender}{mode}") }
        });
        let rows = all[&Promgrid].all(layout.measure).iter().map(|ours| Row {
            theirs: rivals.iter().map(|(_, measure, own)| own.get(*measure, &ours.name)).collect(),
            ours: ours.clone(),
        });
        let title = layout.title.to_owned();
        Self { title, measure: layout.measure, columns: columns.collect(), rows: rows.collect() }
    }

    fn has_mean(&self) -> bool {
        self.measure != Measure::Resources
    }

    /// The geometric mean of a column's ratios.
    fn mean(&self, column: usize) -> Option<f64> {
        let logs: Vec<_> =
            self.rows.iter().filter_map(|row| row.ratio(column)).map(f64::ln).collect();
        (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
    }

    fn cells(&self, title: &str, rows: &[Row]) -> Vec<Vec<String>> {
        let has_notes = rows.iter().any(|row| !row.ours.note.is_empty());
        let mut head = vec![title.to_owned(), Promgrid.to_string()];
        head.extend(self.columns.iter().flat_map(|column| [column.title.clone(), "ratio".into()]));
        head.extend(has_notes.then(|| "summaries".into()));
        let body = rows.iter().map(|row| {
            let Figure { name, value, unit, note } = &row.ours;
            let mut cells = vec![name.clone(), quantity(*value, *unit)];
            for (column, theirs) in row.theirs.iter().enumerate() {
                cells.push(theirs.map(|value| quantity(value, *unit)).unwrap_or_default());
                cells.push(row.ratio(column).map(times).unwrap_or_default());
            }
            cells.extend(has_notes.then(|| note.clone()));
            cells
        });
        [head].into_iter().chain(body).collect()
    }
}

impl Row {
    /// Above 1 where we are better.
    fn ratio(&self, column: usize) -> Option<f64> {
        self.theirs[column].map(|theirs| theirs / self.ours.value).filter(|ratio| ratio.is_normal())
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut cells = self.cells(&self.title, &self.rows);
        if self.has_mean() && !self.columns.is_empty() {
            let means = (0..self.columns.len()).map(|column| self.mean(column).map(times));
            let means = means.flat_map(|mean| [String::new(), mean.unwrap_or_default()]);
            cells.push(["geometric mean".into(), String::new()].into_iter().chain(means).collect());
        }
        write_table(f, &cells)?;
        for (index, column) in self.columns.iter().enumerate() {
            if self.rows.len() > LONG_TABLE {
                let mut rows = self.rows.clone();
                let ratio = |row: &Row| row.ratio(index).unwrap_or(f64::INFINITY);
                rows.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
                let title = format!("Worst against {}", column.contender);
                write_table(f, &self.cells(&title, &rows[..WORST_ROWS]))?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "### {}\n", self.title)?;
        self.tables.iter().try_for_each(|table| table.fmt(f))?;
        let Some(Verdict { answers, points, worst_error, faults }) = &self.verdict else {
            return writeln!(f, "No answer was checked, as Prometheus did not run.");
        };
        let percent = 100.0 * worst_error;
        writeln!(f, "{answers} answers of {points} points agree with Prometheus's.")?;
        writeln!(f, "The worst error in an approximate one is {percent:.3}%.")?;
        faults.iter().try_for_each(|fault| writeln!(f, "\nWRONG: {fault}"))
    }
}

fn write_table(f: &mut fmt::Formatter<'_>, rows: &[Vec<String>]) -> fmt::Result {
    let length =
        |row: &Vec<String>, column: usize| row.get(column).map_or(0, |cell| cell.chars().count());
    let widths: Vec<_> = (0..rows[0].len())
        .map(|column| rows.iter().map(|row| length(row, column)).fold(3, usize::max))
        .collect();
    for (index, row) in rows.iter().enumerate() {
        write!(f, "| {:1$} |", row[0], widths[0])?;
        for (column, width) in widths.iter().enumerate().skip(1) {
            write!(f, " {:>width$} |", row.get(column).map_or("", String::as_str))?;
        }
        if index == 0 {
            write!(f, "\n| {} |", "-".repeat(widths[0]))?;
            widths[1..].iter().try_for_each(|width| write!(f, " {:->width$} |", ":"))?;
        }
        writeln!(f)?;
    }
    writeln!(f)
}

fn times(ratio: f64) -> String {
    format!("{}×", rounded(ratio))
}

fn quantity(value: f64, unit: Unit) -> String {
    let scales: &[(f64, &str)] = match unit {
        Unit::Seconds => &[(1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
        Unit::Bytes => &[(1_048_576.0, "MiB"), (1024.0, "KiB"), (1.0, "B")],
    };
    let (size, name) =
        scales.iter().find(|(size, _)| value >= *size).unwrap_or(&scales[scales.len() - 1]);
    format!("{} {name}", rounded(value / size))
}

/// To about three digits.
fn rounded(value: f64) -> String {
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$}")
}
