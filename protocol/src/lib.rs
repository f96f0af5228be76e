//! What zynk's clients and nodes say to each other, and where they find each other.

pub mod address;
pub mod attach;
pub mod calls;
pub mod config;
mod error;
pub mod files;
pub mod frame;
pub mod graphics;
pub mod home;
pub mod ids;
pub mod image;
pub mod info;
pub mod input;
pub mod kinds;
pub mod layout;
pub mod link;
pub mod log;
pub mod message;
pub mod model;
pub mod plugins;
pub mod quic;
pub mod screen;
mod shapes;
pub mod ssh;
pub mod text;
pub mod ticket;
pub mod topology;
pub mod tunnel;
pub mod udp;
pub mod view;

pub use error::{Error, Result};

/// The version of this build.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The level of the JSON socket API, as `ping` reports it.
pub const API_LEVEL: u32 = 20;

/// The versions of the binary frames that this build speaks. A release that adds one keeps the one before.
pub const WIRE: link::Versions = link::Versions { oldest: 1, newest: 1 };
