//! The IR that every frontend lowers into and every plan starts from: a DAG of scans, row
//! operators and aggregates, free of any query language's syntax. Imports `model` and `kernel`.

mod aggregate;
mod dag;
mod demand;
mod external;
mod float;
mod node;
mod rewrite;
mod sight;
mod validate;

pub use aggregate::*;
pub use dag::*;
pub use float::*;
pub use node::*;
pub use sight::*;
pub use validate::*;

pub use crate::kernel::{BinaryOp, CalendarField, UnaryOp};
