//! Running a plan. Imports `plan` and below.
#![allow(unused_variables, clippy::todo)]

pub mod summary;

use crate::grid::Grids;
use crate::model::{Budget, Cancel, Features, Histogram, Interrupted, Millis, OverBudget};
use crate::plan::Plan;
use crate::store::{ReadError, Store};

/// What a plan runs against.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub store: &'a Store,
    pub grids: &'a Grids,
    pub budget: &'a Budget,
    pub cancel: &'a Cancel,
    pub features: Features,
    /// Whether this is a range query, which always gives a matrix.
    pub is_range: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ExecError {
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
    #[error(transparent)]
    Read(#[from] ReadError),
}

pub struct Outcome {
    pub value: Value,
    pub warnings: Vec<String>,
    pub infos: Vec<String>,
    pub samples_read: u64,
    pub summaries: summary::Report,
}

pub enum Value {
    Scalar(Millis, f64),
    Text(Millis, String),
    Vector(Table),
    Matrix(Table),
}

/// Series in the order of the reply, none of them empty. It holds its memory until it is dropped.
pub struct Table;

impl Table {
    pub fn len(&self) -> usize {
        todo!()
    }
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
    /// Sorted by name.
    pub fn labels(&self, row: usize) -> impl Iterator<Item = (&str, &str)> {
        std::iter::empty()
    }
    pub fn floats(&self, row: usize) -> impl Iterator<Item = (Millis, f64)> {
        std::iter::empty()
    }
    pub fn histograms(&self, row: usize) -> impl Iterator<Item = (Millis, &Histogram)> {
        std::iter::empty()
    }
}

pub fn run(plan: &Plan, environment: Environment<'_>) -> Result<Outcome, ExecError> {
    todo!()
}
