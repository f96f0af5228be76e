//! Styled text, and the frames in which a pane's screen travels to a client.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::ids::TerminalId;
use crate::words;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Size {
    pub cols: u16,
    pub rows: u16,
}

impl Size {
    /// The nearest size that a pane can have.
    #[must_use]
    pub fn clamped(self) -> Self {
        Self { cols: self.cols.clamp(2, 1000), rows: self.rows.clamp(1, 500) }
    }
}

pub type Rgb = [u8; 3];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Color {
    #[default]
    Default,
    Indexed(u8),
    Rgb(Rgb),
}

bitflags::bitflags! {
    #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct Attrs: u16 {
        const BOLD = 1;
        const DIM = 1 << 1;
        const ITALIC = 1 << 2;
        const INVERSE = 1 << 3;
        const HIDDEN = 1 << 4;
        const STRIKE = 1 << 5;
        const BLINK = 1 << 6;
        const UNDERLINE = 1 << 7;
        const DOUBLE_UNDERLINE = 1 << 8;
        const CURLY_UNDERLINE = 1 << 9;
        const DOTTED_UNDERLINE = 1 << 10;
        const DASHED_UNDERLINE = 1 << 11;
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Style {
    pub fg: Color,
    pub bg: Color,
    pub underline: Color,
    pub attrs: Attrs,
}

impl Style {
    /// Appends the SGR sequence that sets this style, whatever came before.
    pub fn write_sgr(&self, out: &mut String) {
        use std::fmt::Write;
        const CODES: [&str; 12] = ["1", "2", "3", "7", "8", "9", "5", "4", "4:2", "4:3", "4:4", "4:5"];
        out.push_str("\x1b[0");
        for (_, code) in CODES.iter().enumerate().filter(|(bit, _)| self.attrs.bits() & (1 << bit) != 0) {
            out.extend([";", code]);
        }
        for (color, base) in [(self.fg, 30), (self.bg, 40), (self.underline, 50)] {
            let _ = match (color, base) {
                (Color::Default, _) => Ok(()),
                // With colons, a terminal that has no underline colours skips the whole parameter.
                (Color::Indexed(index), 50) => write!(out, ";58:5:{index}"),
                (Color::Rgb([r, g, b]), 50) => write!(out, ";58:2::{r}:{g}:{b}"),
                (Color::Indexed(index @ 0..8), _) => write!(out, ";{}", base + index),
                (Color::Indexed(index @ 8..16), _) => write!(out, ";{}", base + 52 + index),
                (Color::Indexed(index), _) => write!(out, ";{};5;{index}", base + 8),
                (Color::Rgb([r, g, b]), _) => write!(out, ";{};2;{r};{g};{b}", base + 8),
            };
        }
        out.push('m');
    }
}

/// How the cells of a span look.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Look {
    pub style: Style,
    pub link: Option<Arc<str>>,
    /// Each cell takes two columns.
    pub wide: bool,
    /// The whole span is one cell. Otherwise each character is one.
    pub cluster: bool,
}

impl Look {
    pub fn width(&self) -> usize {
        1 + usize::from(self.wide)
    }

    /// The columns of a span with this text.
    pub fn width_of(&self, text: &str) -> usize {
        self.width() * if self.cluster { 1 } else { text.chars().count() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Span {
    bytes: u32,
    look: Look,
}

/// A run of cells. It carries the emulator's own idea of each cell's width, so no reader has to guess.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Row {
    text: String,
    spans: Vec<Span>,
    /// The line goes on in the next row.
    pub wrapped: bool,
}

impl Row {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Adds the cells that `write` appends to the text.
    pub fn push_with(&mut self, look: &Look, write: impl FnOnce(&mut String)) {
        let before = self.text.len();
        write(&mut self.text);
        let bytes = (self.text.len() - before) as u32;
        match self.spans.last_mut() {
            Some(last) if !look.cluster && last.look == *look => last.bytes += bytes,
            _ => self.spans.push(Span { bytes, look: look.clone() }),
        }
    }

    pub fn push(&mut self, text: &str, look: &Look) {
        self.push_with(look, |all| all.push_str(text));
    }

    pub fn spans(&self) -> impl Iterator<Item = (&str, &Look)> {
        let mut rest = self.text.as_str();
        self.spans.iter().map_while(move |span| {
            let text;
            (text, rest) = rest.split_at_checked(span.bytes as usize)?;
            Some((text, &span.look))
        })
    }

    /// Each cell's first column, text and look.
    pub fn cells(&self) -> impl Iterator<Item = (usize, &str, &Look)> {
        let cells =
            self.spans().flat_map(|(text, look)| text.split_inclusive(|_| !look.cluster).map(move |cell| (cell, look)));
        cells.scan(0, |next, (cell, look)| Some((std::mem::replace(next, *next + look.width()), cell, look)))
    }

    pub fn width(&self) -> usize {
        self.spans().map(|(text, look)| look.width_of(text)).sum()
    }

    /// Appends the row with its colours, ending in the default style.
    pub fn write_ansi(&self, out: &mut String) {
        let mut style = Style::default();
        for (text, look) in self.spans() {
            if look.style != style {
                style = look.style;
                style.write_sgr(out);
            }
            out.push_str(text);
        }
        if style != Style::default() {
            out.push_str("\x1b[0m");
        }
    }
}

words! {
    #[derive(Default)]
    Source {
        Visible = "visible",
        #[default]
        Recent = "recent",
        /// As `recent`, with wrapped rows joined into lines.
        RecentUnwrapped = "recent_unwrapped",
        /// The text that agent detection looks at.
        Detection = "detection",
    }
}

words! {
    #[derive(Default)]
    Format {
        #[default]
        Text = "text",
        Ansi = "ansi",
    }
}

/// A cell of a pane. Rows are numbered from the first that the pane ever printed, so a number stays
/// valid when old history is dropped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Point {
    pub row: u64,
    pub col: u16,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub row: u16,
    pub col: u16,
    pub visible: bool,
    /// The parameter of DECSCUSR. Zero is the terminal's default.
    pub shape: u8,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum MouseTracking {
    #[default]
    Off,
    Presses,
    Clicks,
    Drags,
    Motion,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum MouseEncoding {
    #[default]
    Legacy,
    Utf8,
    Sgr,
    SgrPixels,
}

/// What a pane's program asked of its terminal.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Modes {
    pub alternate_screen: bool,
    pub alternate_scroll: bool,
    pub application_cursor: bool,
    pub application_keypad: bool,
    pub bracketed_paste: bool,
    pub focus_events: bool,
    pub mouse: MouseTracking,
    pub mouse_encoding: MouseEncoding,
    pub kitty_flags: u8,
    pub modify_other_keys: u8,
}

/// Which rows exist, and which a client shows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// The oldest row of history.
    pub first: u64,
    /// The top row of the live screen.
    pub screen: u64,
    /// The top row shown.
    pub top: u64,
}

/// All of a screen but its rows.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub size: Size,
    pub extent: Extent,
    pub cursor: Cursor,
    pub modes: Modes,
    /// Typed text is expected to show at the cursor, as it is not at a password prompt.
    pub echoes: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub terminal: TerminalId,
    pub status: Status,
    /// The rows that differ from the last frame sent to this client, by position on the screen.
    pub rows: Vec<(u16, Row)>,
    /// Set if they have changed.
    pub graphics: Option<crate::graphics::Graphics>,
}

/// The colours and cell size of the user's terminal, with which a pane answers its program's queries.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Appearance {
    pub foreground: Rgb,
    pub background: Rgb,
    pub palette: [Rgb; 16],
    /// Width and height in pixels.
    pub cell: (u16, u16),
}

impl Appearance {
    pub fn is_dark(&self) -> bool {
        let [r, g, b] = self.background.map(u32::from);
        299 * r + 587 * g + 114 * b < 128_000
    }

    pub fn indexed(&self, index: u8) -> Rgb {
        let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
        match index {
            0..16 => self.palette[usize::from(index)],
            16..232 => [36, 6, 1].map(|unit| level((index - 16) / unit % 6)),
            _ => [8 + 10 * (index - 232); 3],
        }
    }
}

impl Default for Appearance {
    /// xterm's colours, light on dark.
    fn default() -> Self {
        let base = |index: usize, on: u8| [1, 2, 4].map(|bit| if index & bit == 0 { 0 } else { on });
        let palette = std::array::from_fn(|index| match index {
            4 => [0, 0, 238],
            7 => [229; 3],
            8 => [127; 3],
            12 => [92, 92, 255],
            0..8 => base(index, 205),
            _ => base(index, 255),
        });
        Self { foreground: [229; 3], background: [0; 3], palette, cell: (8, 16) }
    }
}
