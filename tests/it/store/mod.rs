//! The store through its public interface, against a plain map, on disks that fail.

mod backup;
mod concurrency;
mod crashes;
mod damage;
mod deletion;
mod disk;
mod format;
pub mod harness;
mod histograms;
mod keys;
mod kill;
mod limits;
mod lookups;
mod model;
pub mod panes;
mod panics;
mod retention;
mod selectors;
mod upkeep;
mod usage;
mod writes;
