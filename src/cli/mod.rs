//! Arguments and configuration, and putting the parts together.

pub mod commands;
pub mod config;
