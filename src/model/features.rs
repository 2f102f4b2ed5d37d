//! The parts of PromQL that are off unless `--enable-feature` names them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Features {
    pub experimental_functions: bool,
    pub extended_range_selectors: bool,
    pub fill_modifiers: bool,
    pub delayed_name_removal: bool,
    pub type_and_unit_labels: bool,
    pub start_timestamps: bool,
}

impl Features {
    /// Switches on the feature that Prometheus calls `name`, and says whether there is one.
    pub fn enable(&mut self, name: &str) -> bool {
        *match name {
            "promql-experimental-functions" => &mut self.experimental_functions,
            // Always on, as in Prometheus, which still accepts the name.
            "promql-duration-expr" => return true,
            "promql-extended-range-selectors" => &mut self.extended_range_selectors,
            "promql-binop-fill-modifiers" => &mut self.fill_modifiers,
            "promql-delayed-name-removal" => &mut self.delayed_name_removal,
            "type-and-unit-labels" => &mut self.type_and_unit_labels,
            "use-start-timestamps" => &mut self.start_timestamps,
            _ => return false,
        } = true;
        true
    }
}
