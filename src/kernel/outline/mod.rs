//! The arithmetic of [outlines](crate::model::Outline).
//!
//! | Part | Its job |
//! |---|---|
//! | `thin` | makes panes of samples |
//! | `guess` | where the omitted samples most likely lay, and what they were |
//! | `slide`, `seen` | the common functions of windows, each with the interval that holds its exact value |
//! | `restore` | puts guessed samples back, for all other functions |

mod guess;
mod restore;
mod seen;
mod slide;
#[cfg(test)]
pub(crate) mod tests;
mod thin;

pub use restore::{Contour, Skipped, restore};
pub use seen::Estimate;
pub use slide::{OutlineSlider, WindowEdges};
pub use thin::{Thinning, thin};
