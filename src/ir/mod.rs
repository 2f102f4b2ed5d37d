//! The IR that every frontend lowers into and every plan starts from: a DAG of scans, row
//! operators and aggregates, free of any query language's syntax. Imports `model` and `kernel`.

mod dag;
mod node;

pub use dag::*;
pub use node::*;
