//! `zynk config`.

use clap::Subcommand;

use super::output::{self, Failure, Outcome};
use crate::tui::config;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Name every mistake in config.toml, with its line and column
    Check,
    /// Take your key bindings out of config.toml, keeping a copy of the file
    ResetKeys,
}

pub(super) fn run(command: Command) -> Outcome {
    match command {
        Command::Check => match &config::Config::default().reload()[..] {
            [] => output::print("config: ok\n"),
            problems => output::print_inert(&format!("config: issues found\n{}\n", problems.join("\n")))
                .and(Err(Failure::Exit(1))),
        },
        Command::ResetKeys => match config::edit::reset_keys()? {
            Some(copy) => output::print(&format!("keys reset; the old file is {}\n", copy.display())),
            None => output::print("config.toml sets no keys\n"),
        },
    }
}
