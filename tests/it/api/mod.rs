//! The real binary, driven over HTTP and by its command line.

mod clients;
mod commands;
mod federate;
mod lookup;
mod memory;
mod overload;
mod query;
mod read;
mod retention;
pub mod running;
mod security;
mod tenants;
mod tls;
