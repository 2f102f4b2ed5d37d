//! PromQL's arithmetic on slices, shared by the executor and the grids. Imports `model`.
//!
//! A [`Slider`] turns a series' samples into a row, which has one float for each step. Rows are
//! then mapped, zipped, or pushed into one [`Accumulator`] for each step.

mod accumulator;
mod edges;
mod extremes;
mod frequency;
pub mod histogram;
mod lanes;
mod leaders;
mod operator;
mod order;
pub mod outline;
mod quantile;
mod rate;
mod row;
mod run;
mod running;
mod select;
mod slider;
mod stride;
#[cfg(test)]
mod tests;
mod windows;

pub use accumulator::*;
pub use edges::*;
pub use frequency::*;
pub use lanes::all_below;
pub use leaders::*;
pub use operator::*;
pub use quantile::*;
pub use rate::*;
pub use row::*;
pub use run::*;
pub use slider::*;
pub use windows::*;
