//! The nouns that every layer shares. Imports nothing else of promgrid.

mod accuracy;
mod budget;
mod cancel;
pub mod clock;
mod column;
mod cpu;
mod external;
mod features;
mod float;
pub mod histogram;
mod labels;
mod matcher;
mod outline;
pub mod relabel;
mod run;
mod sample;
mod size;
mod time;

pub use accuracy::*;
pub use budget::*;
pub use cancel::*;
pub use column::*;
pub use cpu::*;
pub use external::*;
pub use features::*;
pub use float::*;
pub use histogram::Histogram;
pub use labels::*;
pub use matcher::*;
pub use outline::*;
pub use run::*;
pub use sample::*;
pub use size::*;
pub use time::*;
