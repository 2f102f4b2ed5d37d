//! The store through its public interface, against a plain map, on disks that fail.

mod backup;
mod crashes;
mod damage;
mod disk;
mod format;
pub mod harness;
mod kill;
mod lookups;
mod model;
mod upkeep;
mod writes;
