//! Text in aligned columns.

use std::io::{self, Write};

/// A longer cell pushes the rest of its own row aside, and not that of every row.
const WIDEST: usize = 100;
pub const GAP: &str = "  ";

/// Of each column, in characters.
pub fn widths(rows: &[Vec<String>]) -> Vec<usize> {
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell| cell.chars().count()).filter(|&own| own <= WIDEST).max().unwrap_or(0)
    };
    (0..rows.first().map_or(0, Vec::len)).map(width).collect()
}

pub fn lines(rows: &[Vec<String>]) -> impl Iterator<Item = String> {
    let widths = widths(rows);
    rows.iter().map(move |row| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}{GAP}"));
        cells.collect::<String>().trim_end().to_owned()
    })
}

pub fn write(out: &mut impl Write, rows: &[Vec<String>]) -> io::Result<()> {
    lines(rows).try_for_each(|line| writeln!(out, "{line}"))
}
