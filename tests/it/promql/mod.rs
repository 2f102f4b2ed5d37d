//! The PromQL frontend: what it reads, what it refuses, and what it costs.

mod hostile;
mod syntax;

use promgrid::ir::Dag;
use promgrid::model::{Features, Millis, Steps};
use promgrid::promql::{self, Context, ParseError};

fn all_syntax() -> Features {
    Features {
        experimental_functions: true,
        extended_range_selectors: true,
        fill_modifiers: true,
        ..Features::default()
    }
}

fn lower(text: &str) -> Result<Dag, ParseError> {
    let context = Context { features: all_syntax(), ..Context::instant(Millis::hours(1)) };
    promql::lower(text, &context).map(|lowered| lowered.dag)
}

/// From 100 s to 205 s, every 10 s.
fn range_context() -> Context {
    let (start, end) = (Millis::seconds(100), Millis::seconds(205));
    let steps = Steps::between(start, end, Millis::seconds(10));
    Context { features: all_syntax(), end, ..Context::range(steps) }
}
