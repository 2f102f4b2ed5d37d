//! What each route does.

pub mod admin;
pub mod federate;
pub mod lookup;
pub mod profile;
pub mod query;
pub mod read;
pub mod rules;
pub mod status;
pub mod usage;
pub mod write;
