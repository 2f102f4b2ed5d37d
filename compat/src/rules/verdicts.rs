//! Both commands beside `promtool`, on files of either kind.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::peers::Program;

/// What a `promtool` before 3.9 says of a key that later ones read. Their tests pass with it.
const TOO_OLD: &str = "field start_timestamp not found";

const COMMANDS: [&str; 5] = [
    "check rules",
    "check rules --lint-fatal",
    "check rules --ignore-unknown-fields",
    "test rules",
    "test rules --run=correct --ignore-unknown-fields",
];

pub fn check(files: &[PathBuf]) -> Result<()> {
    let (mut differences, mut successes, mut excused) = (0, 0, 0);
    for (file, command) in files.iter().flat_map(|file| COMMANDS.map(|command| (file, command))) {
        let run = |program: Program| {
            let output = program.command()?.args(command.split(' ')).arg(file).output()?;
            anyhow::Ok((output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned()))
        };
        let (ours, mut theirs) = (run(Program::Promgrid)?, run(Program::Promtool)?);
        if theirs.1.contains(TOO_OLD) {
            (theirs.0, excused) = (Some(0), excused + 1);
        }
        successes += usize::from(ours.0 == Some(0));
        if ours.0 != theirs.0 {
            println!("{command} {}: status {:?}, not {:?}", file.display(), ours.0, theirs.0);
            println!("ours:\n{}\npromtool:\n{}", ours.1, theirs.1);
            differences += 1;
        }
    }
    ensure!(differences == 0, "{differences} verdicts differ");
    let runs = files.len() * COMMANDS.len();
    println!("{runs} verdicts are promtool's, {successes} of them successes");
    println!("{excused} are expected to succeed, as this promtool is too old for their files");
    Ok(())
}
