//! Reads files and standard input, line by line.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::batch::Batcher;
use super::json;
use super::progress::Progress;
use super::text::{Clock, TextReader, Unit};

pub const STDIN: &str = "-";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const BUFFER_BYTES: usize = 256 << 10;
/// VictoriaMetrics writes a whole series on one line: this is years of one.
const MAX_LINE_BYTES: u64 = 256 << 20;

pub fn read(
    path: &Path,
    clock: Clock,
    batcher: &mut Batcher<'_>,
    progress: &Progress,
) -> Result<()> {
    let name = if path == STDIN { "stdin".into() } else { path.display().to_string() };
    let (input, unit) = open(path).with_context(|| format!("cannot read {name}"))?;
    if read_lines(&name, input, Clock { unit: clock.unit.or(unit), ..clock }, batcher, progress)?
        == 0
    {
        // This is all that is seen of a command that failed before a pipe.
        progress.problem(format_args!("{name} is empty"));
    }
    Ok(())
}

/// Gives the number of lines that are not blank.
pub fn read_lines(
    name: &str,
    mut input: impl BufRead,
    clock: Clock,
    batcher: &mut Batcher<'_>,
    progress: &Progress,
) -> Result<u64> {
    let (mut text, mut line, mut filled) = (TextReader::new(clock), Vec::new(), 0);
    for number in 1u64.. {
        let position = format_args!("{name}, line {number}");
        line.clear();
        let length = input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
        let length = length.with_context(|| format!("cannot read {position}"))? as u64;
        ensure!(length < MAX_LINE_BYTES, "{position} is longer than {MAX_LINE_BYTES} bytes");
        if length == 0 {
            batcher.reach(format_args!("the end of {name}"));
            break;
        }
        // A label's value may hold a CR, so it cannot end lines. After a `#`, all would be lost.
        ensure!(
            number > 1 || line.ends_with(b"\n") || !line.trim_ascii().contains(&b'\r'),
            "the lines of {name} end in CR alone; save it with LF or CRLF"
        );
        ensure!(
            filled > 0 || !(line.starts_with(b"[") || line.trim_ascii() == b"{"),
            "{name} looks like JSON, but not with one object a line, as `jq -c` writes them"
        );
        let outcome = match str::from_utf8(line.trim_ascii()).map(without_byte_order_mark) {
            Ok("") => continue,
            Ok(line) if json::is_object(line) => json::read(line, clock, batcher, &position)?,
            Ok(line) => text.read(line, batcher),
            Err(_) => Err("it is not UTF-8 text".into()),
        };
        filled += 1;
        if let Err(cause) = outcome {
            progress.problem(format_args!("{position}: {cause}"));
        }
        batcher.flush_if_full(position)?;
    }
    text.end_family(batcher);
    Ok(filled)
}

/// Files that were joined with `cat` have one in the middle.
fn without_byte_order_mark(line: &str) -> &str {
    line.strip_prefix('\u{feff}').unwrap_or(line)
}

/// The input as UTF-8, and the unit of its timestamps where its end shows that.
fn open(path: &Path) -> io::Result<(impl BufRead, Option<Unit>)> {
    let (mut input, unit): (Box<dyn Read>, _) = if path == STDIN {
        (Box::new(io::stdin().lock()), None)
    } else {
        let file = File::open(path)?;
        let unit = ends_as_openmetrics(&file).then_some(Unit::Seconds);
        (Box::new(file), unit)
    };
    let mut start = Vec::new();
    input.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut start)?;
    let gzipped = start == GZIP_MAGIC;
    input = Box::new(io::Cursor::new(start).chain(input));
    if gzipped {
        input = Box::new(flate2::read::MultiGzDecoder::new(input));
    }
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(input);
    Ok((BufReader::with_capacity(BUFFER_BYTES, text), unit))
}

fn ends_as_openmetrics(file: &File) -> bool {
    let mut tail = [0; 64];
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    let length = file.read_at(&mut tail, size.saturating_sub(64)).unwrap_or(0);
    tail[..length].trim_ascii_end().ends_with(b"# EOF")
}
