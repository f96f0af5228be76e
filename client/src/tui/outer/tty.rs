//! Takes over the user's terminal, and gives it back as it was however the client ends.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::stdio::{stdin, stdout};
use rustix::termios::{self, OptionalActions, Termios};
use zynk_protocol::screen::Size;
use zynk_protocol::{Error, Result};

/// Saves the title, and sets: the alternate screen, no wrapping, pastes, focus, light and dark reports, grapheme
/// clusters, and both ways of telling modified keys apart.
const ENTER: &str = "\x1b[22;0t\x1b[?1049h\x1b[?7l\x1b[?2004h\x1b[?1004h\x1b[?2031h\x1b[?2027h\x1b[>4;2m\x1b[>5u";
const MOUSE_OFF: &str = "\x1b[?1016l\x1b[?1006l\x1b[?1003l\x1b[?1002l\x1b[?1000l";
const LEAVE: &str = "\x1b[?2026l\x1b[<u\x1b[>4m\x1b[?2027l\x1b[?2031l\x1b[?1004l\x1b[?2004l\x1b[?7h\x1b[0m\x1b[0 q\x1b[?25h\x1b[?1049l\x1b[23;0t";
/// Every terminal answers this, and answers in order.
const IDENTIFY: &str = "\x1b[c";

/// The modes that follow the focused pane.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Wanted {
    pub(crate) mouse: bool,
    pub(crate) motion: bool,
    pub(crate) pixels: bool,
    pub(crate) kitty_flags: u8,
}

pub(crate) struct Tty {
    before: Termios,
    pub(crate) modes: Wanted,
    /// How many times the terminal has yet to say what it is, and whether it ever has.
    pub(crate) owed_answers: u32,
    pub(crate) answers: bool,
}

pub(crate) fn write(text: &str) {
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        match rustix::io::write(stdout(), rest) {
            Ok(written) => rest = &rest[written..],
            Err(Errno::AGAIN | Errno::INTR) => {
                let _ = poll(&mut [PollFd::from_borrowed_fd(stdout(), PollFlags::OUT)], None);
            }
            Err(_) => return,
        }
    }
}

/// The size, and a cell's in pixels if the terminal tells.
pub(crate) fn size() -> (Size, Option<(u16, u16)>) {
    match termios::tcgetwinsize(stdout()) {
        Ok(window) if window.ws_col > 0 && window.ws_row > 0 => {
            let cell = (window.ws_xpixel / window.ws_col, window.ws_ypixel / window.ws_row);
            (
                Size { cols: window.ws_col, rows: window.ws_row }.clamped(),
                Some(cell).filter(|cell| cell.0 > 0 && cell.1 > 0),
            )
        }
        _ => (Size { cols: 80, rows: 24 }, None),
    }
}

pub(crate) fn check() -> Result<()> {
    if io::stdin().is_terminal() && io::stdout().is_terminal() {
        return Ok(());
    }
    Err(Error::new("not_a_terminal", "the client needs a terminal")
        .next("in a script, use `zynk node start` and the commands in `zynk --help`"))
}

fn restore(before: &Termios) {
    let _ = termios::tcsetattr(stdin(), OptionalActions::Now, before);
}

/// Asks for the colours, which also tell whether the terminal is light or dark.
pub(crate) fn ask_colors() {
    write(
        &(0..16).fold("\x1b]10;?\x1b\\\x1b]11;?\x1b\\".to_owned(), |all, index| format!("{all}\x1b]4;{index};?\x1b\\")),
    );
}

impl Tty {
    pub(crate) fn enter() -> Result<Self> {
        let before = termios::tcgetattr(stdin()).map_err(Error::internal)?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(stdin(), OptionalActions::Now, &raw).map_err(Error::internal)?;
        let (report, saved) = (std::panic::take_hook(), before.clone());
        std::panic::set_hook(Box::new(move |panic| {
            write(&[MOUSE_OFF, LEAVE].concat());
            restore(&saved);
            report(panic);
        }));
        // Nothing waits for the answers: they arrive as input.
        write(&[ENTER, MOUSE_OFF, "\x1b[?u\x1b[16t\x1b[?1016$p"].concat());
        ask_colors();
        write(IDENTIFY);
        Ok(Self { before, modes: Wanted::default(), owed_answers: 1, answers: false })
    }

    pub(crate) fn set(&mut self, wanted: Wanted, out: &mut String) {
        let had = std::mem::replace(&mut self.modes, wanted);
        if had.kitty_flags != wanted.kitty_flags {
            out.push_str(&format!("\x1b[={}u", wanted.kitty_flags | 5));
        }
        if (had.mouse, had.motion, had.pixels) != (wanted.mouse, wanted.motion, wanted.pixels) {
            let modes = [
                (true, "\x1b[?1000h\x1b[?1002h\x1b[?1006h"),
                (wanted.motion, "\x1b[?1003h"),
                (wanted.pixels, "\x1b[?1016h"),
            ];
            out.push_str(MOUSE_OFF);
            out.extend(modes.iter().filter(|(on, _)| *on && wanted.mouse).map(|(_, mode)| *mode));
        }
    }
}

impl Drop for Tty {
    /// Key releases and answers may still be on their way. They are read here, so that the shell does not.
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        write(&[MOUSE_OFF, LEAVE, IDENTIFY].concat());
        let deadline = Instant::now() + Duration::from_millis(if self.answers { 2000 } else { 400 });
        let (mut decoder, mut owed, mut buffer) = (super::decode::Decoder::default(), self.owed_answers + 1, [0; 1024]);
        while owed > 0
            && let Ok(left) = deadline.saturating_duration_since(Instant::now()).try_into()
            && poll(&mut [PollFd::from_borrowed_fd(stdin(), PollFlags::IN)], Some(&left)) == Ok(1)
            && let Ok(length @ 1..) = rustix::io::read(stdin(), &mut buffer)
        {
            let answers =
                decoder.feed(&buffer[..length]).into_iter().filter(|event| *event == super::decode::Event::Identified);
            owed = owed.saturating_sub(answers.count() as u32);
        }
        restore(&self.before);
    }
}
