//! Finds the local image that a paste stands for, so that it can go to a pane on another machine.

use std::path::Path;
use std::process::{Command, Stdio};

use zynk_protocol::files;
use zynk_protocol::image::{self, MAX_FILE};

/// Each tool, with the variable that says that it can work.
const CLIPBOARDS: [(&str, &str); 2] = [
    ("WAYLAND_DISPLAY", "wl-paste --type image/png"),
    ("DISPLAY", "xclip -selection clipboard -target image/png -out"),
];

fn checked(bytes: Vec<u8>) -> Option<Vec<u8>> {
    image::extension(&bytes).map(|_| bytes)
}

pub(super) fn from_clipboard() -> Option<Vec<u8>> {
    CLIPBOARDS.iter().filter(|(variable, _)| std::env::var_os(variable).is_some()).find_map(|(_, tool)| {
        let mut command = Command::new("timeout");
        command.arg("2").args(tool.split(' ')).stdin(Stdio::null()).stderr(Stdio::null());
        let mut child = command.stdout(Stdio::piped()).spawn().ok()?;
        let read = files::take(child.stdout.take()?, MAX_FILE);
        child.wait().ok().filter(|status| status.success()).and(read.ok()).and_then(checked)
    })
}

/// A terminal pastes nothing for an image on the clipboard, and a path, perhaps quoted, for a file that is dropped on it.
pub(super) fn from_paste(text: &str) -> Option<Vec<u8>> {
    if text.is_empty() {
        return from_clipboard();
    }
    let text = Some(text.trim()).filter(|text| text.len() < 4096)?;
    let unquoted = shlex::split(text).filter(|words| words.len() == 1).unwrap_or_default();
    let paths = unquoted.iter().map(Path::new).chain([Path::new(text)]).filter(|path| path.is_absolute());
    paths.filter_map(|path| files::regular(path, MAX_FILE).ok()).find_map(checked)
}
