//! The log that `zynk node logs` shows. It holds events, and never a body, a ticket or a pane's output.

use std::io::{self, Write};
use std::path::PathBuf;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::files;

/// At this size the file becomes `node.log.1`, which replaces the one before.
const MAX_BYTES: u64 = 4 << 20;

struct LogFile {
    path: PathBuf,
    also_stderr: bool,
}

impl Write for LogFile {
    /// The keeper and the node share the file, so each line opens it anew.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.also_stderr {
            let _ = io::stderr().write_all(line);
        }
        if self.path.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
            std::fs::rename(&self.path, self.path.with_added_extension("1"))?;
        }
        files::private().append(true).open(&self.path)?.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn start(path: PathBuf, also_stderr: bool) {
    let lines = tracing_subscriber::fmt::layer().with_target(false).log_internal_errors(false);
    // Libraries stay out of it: the emulator would log each sequence that it does not know.
    let ours = Targets::new().with_target("zynk_node", Level::INFO);
    tracing_subscriber::registry()
        .with(ours)
        .with(lines.with_writer(move || LogFile { path: path.clone(), also_stderr }))
        .init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}
