//! Long windows that are asked for again and again, each time a little later, as a rule's are.

/// What one query keeps from one evaluation to the next.
#[derive(Debug, Default)]
pub struct Carried;
