//! A terminal's state as output that brings a new terminal to it. Programs do not send their modes again.

use std::fmt::Write;

use rio_vt::crosswords::Mode;
use rio_vt::crosswords::pos::Line;
use serde::{Deserialize, Serialize};
use zynk_protocol::screen::{Appearance, MouseEncoding, Row, Size, Style};

use super::filter::Filter;
use super::history::History;
use super::vault::{Blob, Vault};
use super::{Limits, Terminal, cells};

const PRIVATE_MODES: [(Mode, u16); 13] = [
    (Mode::APP_CURSOR, 1),
    (Mode::LINE_WRAP, 7),
    (Mode::MOUSE_REPORT_X10, 9),
    (Mode::SHOW_CURSOR, 25),
    (Mode::MOUSE_REPORT_CLICK, 1000),
    (Mode::MOUSE_DRAG, 1002),
    (Mode::MOUSE_MOTION, 1003),
    (Mode::FOCUS_IN_OUT, 1004),
    (Mode::UTF8_MOUSE, 1005),
    (Mode::SGR_MOUSE, 1006),
    (Mode::ALTERNATE_SCROLL, 1007),
    (Mode::BRACKETED_PASTE, 2004),
    (Mode::GRAPHEME_CLUSTER, 2027),
];

/// One screen: the output that draws it at this size.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Sheet {
    size: Size,
    output: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    history: History,
    main: Sheet,
    alternate: Option<Sheet>,
    modes: Vec<u8>,
    is_about_to_wrap: bool,
    /// The sequence or character that the output so far ends inside of.
    filter: Filter,
    begun: Vec<u8>,
}

fn draw(row: &Row, out: &mut String) {
    let (mut style, mut link) = (Style::default(), None);
    for (text, look) in row.spans().chain([("", &Default::default())]) {
        if std::mem::replace(&mut style, look.style) != style {
            style.write_sgr(out);
        }
        if std::mem::replace(&mut link, look.link.clone()) != link {
            out.extend(["\x1b]8;;", link.as_deref().unwrap_or_default(), "\x1b\\"]);
        }
        out.push_str(text);
    }
}

impl Terminal {
    pub(super) fn sheet(&self) -> Sheet {
        let (screen, size) = (&self.screen, self.size());
        let mut output = format!(
            "\x1b[?2027{}\x1b[0m\x1b[H",
            if screen.mode().contains(Mode::GRAPHEME_CLUSTER) { 'h' } else { 'l' }
        );
        for line in -(screen.history_size() as i32)..i32::from(size.rows) {
            let row = cells::row(&screen.grid, Line(line));
            draw(&row, &mut output);
            output.push_str(match row.wrapped {
                _ if line + 1 == i32::from(size.rows) => "",
                // A shorter one is followed by a wide character, which wraps by itself.
                true if row.width() < usize::from(size.cols) => "",
                true => " \r",
                false => "\r\n",
            });
        }
        for (cursor, then) in [(&screen.grid.saved_cursor, "\x1b7"), (&screen.grid.cursor, "")] {
            cells::style(&cursor.pending_style).write_sgr(&mut output);
            let _ = write!(output, "\x1b[{};{}H{then}", cursor.pos.row.0 + 1, cursor.pos.col.0 + 1);
        }
        if let flags @ 1.. = self.modes().kitty_flags {
            let _ = write!(output, "\x1b[>{flags}u");
        }
        Sheet { size, output }
    }

    fn mode_sequences(&self) -> Vec<u8> {
        let (mode, modes, cursor) = (self.screen.mode(), self.modes(), self.cursor());
        let own = [(modes.mouse_encoding == MouseEncoding::SgrPixels, 1016), (self.scheme_reports, 2031)];
        let mut private: Vec<_> =
            PRIVATE_MODES.iter().map(|(flag, number)| (mode.contains(*flag), *number)).chain(own).collect();
        // Ending one way of tracking the mouse may end another.
        private.sort();
        let mut out: String =
            private.iter().map(|(on, number)| format!("\x1b[?{number}{}", if *on { 'h' } else { 'l' })).collect();
        let others = [(Mode::INSERT, "\x1b[4h"), (Mode::LINE_FEED_NEW_LINE, "\x1b[20h"), (Mode::APP_KEYPAD, "\x1b=")];
        out.extend(others.iter().filter(|(flag, _)| mode.contains(*flag)).map(|(_, sequence)| *sequence));
        out += &String::from_utf8_lossy(&self.region);
        let _ = write!(out, "\x1b[>4;{}m\x1b[{} q\x1b]2;{}\x07", modes.modify_other_keys, cursor.shape, self.title());
        let _ = write!(out, "\x1b[{};{}H", cursor.row + 1, cursor.col + 1);
        out.into_bytes()
    }

    /// Also returns the blobs that it names.
    pub(crate) fn checkpoint(&mut self, vault: &mut Vault) -> (Checkpoint, Vec<Blob>) {
        let blobs = self.scrollback.cold.deposit(vault);
        let is_begun = |bytes: &&[u8]| match std::str::from_utf8(bytes) {
            Ok(_) => matches!(bytes, [0x1b, b' '..=b'/']),
            Err(error) => error.valid_up_to() == 0 && error.error_len().is_none(),
        };
        let begun =
            (0..3).map(|start| &self.tail[start..]).find(is_begun).filter(|_| self.filter.is_between_sequences());
        let checkpoint = Checkpoint {
            history: self.scrollback.cold.clone(),
            main: self.behind.clone().unwrap_or_else(|| self.sheet()),
            alternate: self.behind.as_ref().map(|_| self.sheet()),
            modes: self.mode_sequences(),
            is_about_to_wrap: self.screen.grid.cursor.should_wrap,
            filter: self.filter.clone(),
            begun: begun.unwrap_or_default().to_vec(),
        };
        (checkpoint, blobs)
    }

    pub(crate) fn restore(saved: Checkpoint, vault: &Vault, limits: Limits, appearance: Appearance) -> Self {
        let mut terminal = Self::new(saved.main.size, limits, appearance);
        terminal.scrollback.cold = saved.history;
        terminal.scrollback.cold.vault = Some(vault.file.clone());
        terminal.feed(saved.main.output.as_bytes());
        if let Some(alternate) = saved.alternate {
            terminal.feed(b"\x1b[?1049h\x1b[0m\x1b[2J");
            terminal.resize(alternate.size);
            terminal.feed(alternate.output.as_bytes());
        }
        terminal.feed(&saved.modes);
        terminal.screen.grid.cursor.should_wrap = saved.is_about_to_wrap;
        terminal.feed(&saved.begun);
        terminal.filter = saved.filter;
        terminal
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::*;

    const LIMITS: Limits = Limits { rows: 2000, bytes: 1 << 20 };
    const PIECES: [&str; 24] = [
        "text ",
        "世界",
        "e\u{301}",
        "\r\n",
        "\r\n\r\n",
        "a line that is longer than the screen is wide",
        "\x1b[1;31m",
        "\x1b[0m",
        "\x1b[4:3m",
        "\x1b[?1049h",
        "\x1b[?1049l",
        "\x1b[?2004h",
        "\x1b[>1u",
        "\x1b[>4;2m",
        "\x1b[?1002;1006h",
        "\x1b[2;4r",
        "\x1b[r",
        "\x1b[3;5H",
        "\x1b[K",
        "\x1b]2;title\x07",
        "\x1b[?25l",
        "\x1b[5 q",
        "\x1b7",
        "\x1b8",
    ];

    fn new() -> (Terminal, Vault) {
        let file = rustix::fs::memfd_create("test", rustix::fs::MemfdFlags::CLOEXEC).expect("memory");
        (
            Terminal::new(Size { cols: 21, rows: 5 }, LIMITS, Appearance::default()),
            Vault::open::<()>(Arc::new(file.into())).0,
        )
    }

    fn through(terminal: &mut Terminal, vault: &mut Vault) -> Terminal {
        terminal.compact();
        let (checkpoint, blobs) = terminal.checkpoint(vault);
        vault.commit(&checkpoint, blobs, 0).expect("room");
        let (vault, saved) = Vault::open(vault.file.clone());
        Terminal::restore(saved.expect("a head"), &vault, LIMITS, Appearance::default())
    }

    fn state(terminal: &Terminal) -> impl PartialEq + std::fmt::Debug {
        let cells = |row: Row| {
            row.cells()
                .filter(|cell| cell.1 != " ")
                .map(|(col, text, look)| (col, text.to_owned(), look.style))
                .collect::<Vec<_>>()
        };
        let rows: Vec<_> = terminal.rows(0..u64::MAX).map(cells).collect();
        (rows, terminal.cursor(), terminal.modes(), terminal.title().to_owned())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 500, ..ProptestConfig::default() })]
        #[test]
        fn output_cut_at_any_byte_by_a_checkpoint_gives_the_same_terminal(
            pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 1..40),
            cut: prop::sample::Index,
        ) {
            let (output, (mut whole, mut vault)) = (pieces.concat().into_bytes(), new());
            let (before, after) = output.split_at(cut.index(output.len()));
            whole.feed(before);
            let mut restored = through(&mut whole, &mut vault);
            for terminal in [&mut whole, &mut restored] {
                terminal.feed(after);
            }
            prop_assert_eq!(state(&whole), state(&restored));
        }
    }

    #[test]
    fn all_history_comes_back_and_what_is_dropped_is_given_back() {
        let (mut terminal, mut vault) = new();
        for round in 0..200 {
            terminal.feed(
                (0..300)
                    .map(|line| format!("{:x}\r\n", (round * 300 + line) * 2_654_435_761_u64))
                    .collect::<String>()
                    .as_bytes(),
            );
            let restored = through(&mut terminal, &mut vault);
            assert!(round % 50 != 49 || state(&restored) == state(&terminal));
        }
        assert!(vault.file.metadata().is_ok_and(|about| about.blocks() * 512 < 64 << 10));
    }
}
