//! The user's own terminal: its modes, what it sends, and what is painted on it.

pub(super) mod canvas;
pub(super) mod decode;
pub(crate) mod desktop;
pub(super) mod painter;
pub(super) mod tty;
