//! A program on a real PTY, with vt100 as the terminal around it.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use pty_process::blocking::Pty;

use super::DEADLINE;

pub(crate) struct Display {
    pub(crate) parser: vt100::Parser,
    /// Every byte so far.
    pub(crate) raw: Vec<u8>,
    closed: bool,
}

pub(crate) struct Terminal {
    pty: Arc<Pty>,
    pub(crate) child: Child,
    shared: Arc<(Mutex<Display>, Condvar)>,
}

fn count(cells: u16) -> NonZeroU16 {
    NonZeroU16::new(cells).expect("a size above zero")
}

impl Terminal {
    pub(crate) fn open(command: Command, cols: u16, rows: u16) -> Self {
        let (pty, pts) = pty_process::blocking::open().expect("a PTY");
        pty.resize(pty_process::Size::new(rows, cols)).expect("a size");
        let child = pty_process::blocking::Command::from(command).spawn(pts).expect("the program starts");
        let display =
            Display { parser: vt100::Parser::new(count(rows), count(cols), 0), raw: Vec::new(), closed: false };
        let terminal = Self { pty: Arc::new(pty), child, shared: Arc::new((Mutex::new(display), Condvar::new())) };
        let (pty, shared) = (terminal.pty.clone(), terminal.shared.clone());
        std::thread::spawn(move || {
            let mut buffer = vec![0; 64 << 10];
            loop {
                let length = (&*pty).read(&mut buffer).unwrap_or(0);
                let Ok(mut display) = shared.0.lock() else { return };
                let unseen = display.raw.len().saturating_sub(2);
                display.raw.extend_from_slice(&buffer[..length]);
                display.parser.process(&buffer[..length]);
                display.closed = length == 0;
                // The one query that every terminal answers.
                for _ in display.raw[unseen..].windows(3).filter(|window| window == b"\x1b[c") {
                    let _ = (&*pty).write_all(b"\x1b[?62;22c");
                }
                drop(display);
                shared.1.notify_all();
                if length == 0 {
                    return;
                }
            }
        });
        terminal
    }

    pub(crate) fn keys(&self, bytes: &str) {
        (&*self.pty).write_all(bytes.as_bytes()).expect("the terminal takes input");
    }

    /// An SGR mouse report at a cell counted from zero. `end` is `M`, or `m` for a release.
    pub(crate) fn mouse(&self, code: u16, (col, row): (u16, u16), end: char) {
        self.keys(&format!("\x1b[<{code};{};{}{end}", col + 1, row + 1));
    }

    pub(crate) fn drag(&self, from: (u16, u16), to: (u16, u16)) {
        self.mouse(0, from, 'M');
        self.mouse(32, to, 'M');
        self.mouse(0, to, 'm');
    }

    pub(crate) fn click(&self, at: (u16, u16)) {
        self.mouse(0, at, 'M');
        self.mouse(0, at, 'm');
    }

    pub(crate) fn resize(&self, cols: u16, rows: u16) {
        self.display().parser.set_size(count(rows), count(cols));
        self.pty.resize(pty_process::Size::new(rows, cols)).expect("a size");
    }

    pub(crate) fn display(&self) -> MutexGuard<'_, Display> {
        self.shared.0.lock().expect("the reader lives")
    }

    /// Waits for output after which the test holds, and returns the screen's text then.
    #[track_caller]
    pub(crate) fn wait_until(&self, test: impl Fn(&Display) -> bool) -> String {
        let waited =
            self.shared.1.wait_timeout_while(self.display(), DEADLINE, |display| !test(display) && !display.closed);
        let display = waited.expect("the reader lives").0;
        let (held, screen) = (test(&display), display.text());
        drop(display);
        assert!(held, "the condition never held; the screen is:\n{screen}");
        screen
    }

    /// Waits for text, and returns its column and row.
    #[track_caller]
    pub(crate) fn wait_for(&self, wanted: &str) -> (u16, u16) {
        let screen = self.wait_until(|display| display.text().contains(wanted));
        let found = (0..)
            .zip(screen.lines())
            .find_map(|(row, line)| Some((line[..line.find(wanted)?].chars().count() as u16, row)));
        found.unwrap_or_default()
    }

    #[track_caller]
    pub(crate) fn wait_for_none(&self, unwanted: &str) {
        self.wait_until(|display| !display.text().contains(unwanted));
    }

    #[track_caller]
    pub(crate) fn wait_for_raw(&self, wanted: &str) {
        self.wait_until(|display| String::from_utf8_lossy(&display.raw).contains(wanted));
    }

    #[track_caller]
    pub(crate) fn wait_for_exit(&mut self) -> ExitStatus {
        self.wait_until(|display| display.closed);
        self.child.wait().expect("the program ends")
    }

    pub(crate) fn is_line_buffered(&self) -> bool {
        rustix::termios::tcgetattr(&*self.pty)
            .is_ok_and(|modes| modes.local_modes.contains(rustix::termios::LocalModes::ICANON))
    }
}

impl Display {
    pub(crate) fn text(&self) -> String {
        let screen = self.parser.screen();
        screen.rows(0, screen.size().1.get()).collect::<Vec<_>>().join("\n")
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
