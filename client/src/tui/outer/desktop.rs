//! Hands things to the programs of the user's desktop. Each function returns whether the program started.

use std::process::{Command, Stdio};

/// Runs a program without waiting for it.
pub(crate) fn in_background(program: &str, arguments: &[&str]) -> bool {
    let child =
        Command::new(program).args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    child.map(|mut child| std::thread::spawn(move || child.wait())).is_ok()
}

pub(crate) fn open(address: &str) -> bool {
    ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some())
        && in_background("xdg-open", &[address])
}

/// A notification's body is markup, and notify-send reads escapes in it.
pub(crate) fn notify(title: &str, body: &str) -> bool {
    let body = body.replace('&', "&amp;").replace('<', "&lt;").replace('\\', "\\\\");
    in_background("notify-send", &["--app-name=zynk", "--", title, &body])
}
