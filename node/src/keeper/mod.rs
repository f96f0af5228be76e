//! The keeper: a small parent process that holds the socket, the terminals and their programs, so that all
//! of them outlive a crash of the node.

mod daemon;
mod link;
mod programs;
mod wire;

pub(crate) use daemon::run;
pub(crate) use link::{Inheritance, Keeper, Pty};
pub(crate) use wire::{Ending, Exit, Launch};
