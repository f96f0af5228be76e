//! The zynk command line and terminal interface. It reaches a node only through calls.

mod cli;
mod connect;
mod files;
mod integration;
mod mcp;
mod prose;
mod tui;

pub use cli::run;
#[doc(hidden)]
pub use tui::fuzzing;
