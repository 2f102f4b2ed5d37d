//! What a process uses, as Linux reports it under `/proc`.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

/// The fields of `/proc/PID/stat` after the program's name, which may hold spaces.
fn stat_fields(pid: u32) -> Result<Vec<String>> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, fields) = stat.rsplit_once(')').context("no name in /proc/PID/stat")?;
    Ok(fields.split_whitespace().map(String::from).collect())
}

pub fn has_ended(pid: u32) -> Result<bool> {
    Ok(stat_fields(pid)?[0] == "Z")
}

pub fn cpu_time(pid: u32) -> Result<Duration> {
    let fields = stat_fields(pid)?;
    let ticks = fields[11].parse::<u64>()? + fields[12].parse::<u64>()?;
    Ok(Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64))
}

pub fn threads(pid: u32) -> Result<Vec<(String, Duration)>> {
    let mut threads = Vec::new();
    for task in fs::read_dir(format!("/proc/{pid}/task"))? {
        let task = task?.path();
        // It may have ended since it was listed.
        if let [Ok(name), Ok(times)] =
            ["comm", "schedstat"].map(|own| fs::read_to_string(task.join(own)))
        {
            let nanoseconds = times.split(' ').next().unwrap_or_default().parse()?;
            threads.push((name.trim().to_owned(), Duration::from_nanos(nanoseconds)));
        }
    }
    Ok(threads)
}

pub fn anonymous_memory(pid: u32) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
    let kibibytes = line.context("the process has ended")?.trim_end_matches("kB").trim();
    Ok(kibibytes.parse::<u64>()? << 10)
}

/// The length of all files at or under `path`. What vanishes meanwhile counts as nothing.
pub fn folder_bytes(path: &Path) -> Result<u64> {
    match fs::symlink_metadata(path) {
        Ok(folder) if folder.is_dir() => {
            fs::read_dir(path)?.map(|entry| folder_bytes(&entry?.path())).sum()
        }
        Ok(file) => Ok(file.len()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(0),
        Err(error) => Err(error.into()),
    }
}
