//! PromQL's arithmetic on slices, shared by the executor and the grids. Imports `model`.

mod operator;

pub use operator::*;
