//! The real binary, driven over HTTP and by its command line.

mod commands;
mod lookup;
mod overload;
mod query;
mod read;
pub mod running;
mod security;
mod tls;
