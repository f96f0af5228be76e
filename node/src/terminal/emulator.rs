//! Feeds rio-vt through the filter, and supplies the modes and answers that it lacks.

use std::sync::mpsc;
use std::time::Instant;

use rio_vt::ansi::CursorShape;
use rio_vt::config::colors::{ColorRgb, NamedColor};
use rio_vt::crosswords::pos::Column;
use rio_vt::crosswords::{Crosswords, CrosswordsSize, Mode};
use rio_vt::event::{EventListener, RioEvent, WindowId, WindowSize};
use rio_vt::performer::handler::Processor;
use zynk_protocol::screen::{Appearance, Cursor, Modes, MouseEncoding, MouseTracking, Point, Size};

use super::Event;
use super::cells::MAX_MARKS;
use super::checkpoint::Sheet;
use super::filter::{Filter, Piece};
use super::gallery::Gallery;
use super::history::Limits;
use super::kitty::Easel;
use super::scrollback::Scrollback;

/// Text that may hold combining marks is fed in pieces of this size, and the marks are cut back between them.
const MARK_STRIDE: usize = 512;

/// The OSC numbers that the emulator may see. The others draw images, or store text without bound.
const EMULATED_OSC: [&[u8]; 15] =
    [b"0", b"2", b"4", b"8", b"9", b"10", b"11", b"12", b"50", b"52", b"104", b"110", b"111", b"112", b"777"];

pub(super) struct Listener(mpsc::Sender<RioEvent>);

impl EventListener for Listener {
    fn send_event(&self, event: RioEvent, _: WindowId) {
        let _ = self.0.send(event);
    }
}

pub(super) type Screen = Crosswords<Listener>;

pub(crate) struct Terminal {
    pub(super) screen: Screen,
    pub(super) scrollback: Scrollback,
    pub(crate) gallery: Gallery,
    /// For each row of the screen, the value of `revision` when it last changed.
    pub(super) row_revisions: Vec<u64>,
    pub(super) revision: u64,
    pub(super) filter: Filter,
    /// The last bytes fed, which may be the start of a character.
    pub(super) tail: [u8; 3],
    /// The sequence that set the scrolling region, which the emulator does not tell.
    pub(super) region: Vec<u8>,
    /// The main screen as it was left, since it cannot be read behind the alternate one.
    pub(super) behind: Option<Sheet>,
    parser: Processor,
    raised: mpsc::Receiver<RioEvent>,
    events: Vec<Event>,
    appearance: Appearance,
    /// Mode 1016.
    pixel_mouse: bool,
    /// Mode 2031: the program wants to hear when the terminal turns light or dark.
    pub(super) scheme_reports: bool,
}

fn dimensions(size: Size, (width, height): (u16, u16)) -> CrosswordsSize {
    let (cols, rows, width, height) = (u32::from(size.cols), u32::from(size.rows), u32::from(width), u32::from(height));
    CrosswordsSize::new_with_dimensions(cols as usize, rows as usize, cols * width, rows * height, width, height)
}

impl Terminal {
    pub(crate) fn new(size: Size, limits: Limits, appearance: Appearance) -> Self {
        let (listener, raised) = mpsc::channel();
        let scrollback = Scrollback::new(limits);
        let (size, shape) = (dimensions(size, appearance.cell), CursorShape::Hidden);
        let screen = Crosswords::new(size, shape, Listener(listener), WindowId::from(0), 0, scrollback.hot_limit());

        Self {
            screen,
            scrollback,
            gallery: Gallery::default(),
            row_revisions: Vec::new(),
            revision: 0,
            filter: Filter::default(),
            tail: [0; 3],
            region: Vec::new(),
            behind: None,
            parser: Processor::default(),
            raised,
            events: Vec::new(),
            appearance,
            pixel_mouse: false,
            scheme_reports: false,
        }
    }

    pub(crate) fn feed(&mut self, output: &[u8]) -> Vec<Event> {
        let mut filter = std::mem::take(&mut self.filter);
        filter.feed(output, |piece| match piece {
            Piece::Plain(bytes) if bytes.is_ascii() => self.advance(bytes),
            Piece::Plain(bytes) => bytes.chunks(MARK_STRIDE).for_each(|part| {
                self.advance(part);
                self.cut_marks();
            }),
            Piece::Csi(body) => self.control(body),
            Piece::String { kind, body, bell } => self.string(kind, body, bell),
            Piece::Reset => {
                self.advance(b"\x1bc");
                [false, true].into_iter().for_each(|alternate| self.gallery.drawing.erase(alternate, 0));
                self.scrollback.erase(&self.screen);
                (self.pixel_mouse, self.scheme_reports, self.region, self.behind) = Default::default();
            }
        });
        self.filter = filter;
        output.iter().rev().take(3).rev().for_each(|byte| self.tail = [self.tail[1], self.tail[2], *byte]);
        self.scrollback.notice_evictions(&self.screen);
        self.collect_raised();
        std::mem::take(&mut self.events)
    }

    fn advance(&mut self, bytes: &[u8]) {
        self.parser.advance(&mut self.screen, bytes);
    }

    /// Answers after whatever the emulator has answered so far, since programs rely on the order.
    fn reply(&mut self, answer: String) {
        self.collect_raised();
        self.events.push(Event::Reply(answer.into_bytes()));
    }

    fn collect_raised(&mut self) {
        while let Ok(raised) = self.raised.try_recv() {
            self.events.push(match raised {
                RioEvent::PtyWrite(_, answer) => Event::Reply(own_identity(answer).into_bytes()),
                RioEvent::ColorRequest(_, index, answer) => Event::Reply(answer(self.color(index)).into_bytes()),
                RioEvent::TextAreaSizeRequest(_, answer) => {
                    let (Size { cols, rows }, (width, height)) = (self.size(), self.appearance.cell);
                    let (width, height) = (width.saturating_mul(cols), height.saturating_mul(rows));
                    Event::Reply(answer(WindowSize { rows, cols, width, height }).into_bytes())
                }
                RioEvent::Bell(_) if self.events.last() != Some(&Event::Bell) => Event::Bell,
                RioEvent::ClipboardStore(_, text) => Event::Copy(text),
                RioEvent::ClipboardLoad(..) => Event::ReadClipboard,
                RioEvent::DesktopNotification { title, body } => Event::Notification { title, body },
                _ => continue,
            });
        }
    }

    fn color(&self, index: usize) -> ColorRgb {
        let [r, g, b] = match u8::try_from(index) {
            Ok(index) => self.appearance.indexed(index),
            Err(_) if index == NamedColor::Background as usize => self.appearance.background,
            Err(_) => self.appearance.foreground,
        };
        let set = self.screen.colors()[index].map(ColorRgb::from_color_arr);
        set.unwrap_or(ColorRgb { r, g, b })
    }

    fn control(&mut self, body: &[u8]) {
        match body {
            [b'?', modes @ .., action @ (b'h' | b'l')] => {
                modes.split(|&byte| byte == b';').for_each(|mode| self.private_mode(mode, *action));
            }
            b"?1016$p" => self.reply(format!("\x1b[?1016;{}$y", 2 - u8::from(self.pixel_mouse))),
            b"?2031$p" => self.reply(format!("\x1b[?2031;{}$y", 2 - u8::from(self.scheme_reports))),
            b"?996n" => self.reply(self.scheme_report()),
            b"?4m" => self.reply(format!("\x1b[>4;{}m", self.modes().modify_other_keys)),
            b">m" | b">4n" => self.advance(b"\x1b[>4;0m"),
            // A soft reset, which leaves the cursor where it is.
            b"!p" => {
                self.region.clear();
                self.advance(b"\x1b[0m\x1b(B\x0f\x1b7\x1b[r\x1b[?6l\x1b8\x1b[4l\x1b[?1l\x1b[?7;25h\x1b>");
            }
            [b'0'..=b';', .., b'r'] | b"r" => {
                let region = [b"\x1b[", body].concat();
                self.advance(&region);
                self.region = region;
            }
            b"2J" => {
                self.gallery.drawing.erase(self.modes().alternate_screen, self.extent(None).screen);
                self.advance(b"\x1b[2J");
            }
            b"3J" if !self.modes().alternate_screen => {
                self.advance(b"\x1b[3J");
                self.scrollback.erase(&self.screen);
            }
            // The emulator spares the top row when the cursor is on the second.
            b"1J" if self.screen.grid.cursor.pos.row == 1 => {
                self.advance(b"\x1b[1J");
                self.screen.grid.reset_region(..self.screen.grid.cursor.pos.row);
            }
            // Repeating a combining mark would pile thousands of them on one cell.
            [.., b'b'] if self.cut_marks() => {}
            _ => self.advance(&[b"\x1b[", body].concat()),
        }
    }

    fn private_mode(&mut self, mode: &[u8], action: u8) {
        let on = action == b'h';
        match mode {
            b"1016" => self.pixel_mouse = on,
            b"2031" => self.scheme_reports = on,
            b"1048" => self.advance(if on { b"\x1b7" } else { b"\x1b8" }),
            b"47" | b"1047" | b"1049" => {
                // Behind the alternate screen, history is out of reach.
                match on {
                    true if self.behind.is_none() => {
                        self.compact();
                        self.behind = Some(self.sheet());
                    }
                    true => {}
                    false => {
                        self.behind = None;
                        self.gallery.drawing.erase(true, 0);
                    }
                }
                self.advance(&[b"\x1b[?1049", &[action][..]].concat());
            }
            _ => self.advance(&[b"\x1b[?", mode, &[action]].concat()),
        }
    }

    fn string(&mut self, kind: u8, body: &[u8], bell: bool) {
        let end = if bell { "\x07" } else { "\x1b\\" };
        let mut fields = body.splitn(2, |&byte| byte == b';');
        let (number, payload) = (fields.next().unwrap_or_default(), fields.next().unwrap_or_default());
        match (kind, number, payload) {
            (b']', b"7501", _) => {
                if payload == b"?" {
                    self.reply(format!("\x1b]7501;?{end}"));
                }
                self.events.push(Event::Report(String::from_utf8_lossy(payload).into_owned()));
            }
            (b']', b"52", [b';', ..]) => self.advance(&[b"\x1b]52;c", payload, end.as_bytes()].concat()),
            (b']', ..) if EMULATED_OSC.contains(&number) => self.advance(&[b"\x1b]", body, end.as_bytes()].concat()),
            // The emulator must not see these, since it would open and delete the files that they name.
            (b'_', [b'G', ..], _) => {
                let (cursor, alternate) = (self.cursor(), self.modes().alternate_screen);
                let top = self.extent(None).screen;
                let easel = Easel {
                    cursor: Point { row: top + u64::from(cursor.row), col: cursor.col },
                    top,
                    alternate,
                    cell: self.appearance.cell,
                };
                let (answer, motion) = self.gallery.take(&body[1..], &easel).unwrap_or_default();
                answer.into_iter().for_each(|answer| self.reply(answer));
                self.advance(motion.as_bytes());
            }
            // Capability queries and synchronized updates. Other DCS strings carry images.
            (b'P', [b'+', b'q', ..] | [b'=', _, b's'], _) if body.is_ascii() => {
                self.advance(&[b"\x1bP", body, b"\x1b\\"].concat());
            }
            _ => {}
        }
    }

    /// Cuts back the marks on the cell last written. Returns whether it has any.
    fn cut_marks(&mut self) -> bool {
        let grid = &mut self.screen.grid;
        let mut at = grid.cursor.pos;
        at.col = Column(at.col.0.saturating_sub(usize::from(!grid.cursor.should_wrap)));
        at.col = Column(at.col.0.saturating_sub(usize::from(grid[at].is_spacer())));
        let Some(extras) = grid[at].extras_id_checked().and_then(|id| grid.extras_table.get(id)) else { return false };
        let marks = extras.zerowidth.len();
        if marks > MAX_MARKS {
            let mut cut = extras.clone();
            cut.zerowidth.truncate(MAX_MARKS);
            let id = grid.alloc_extras(cut);
            grid[at].set_extras_id(Some(id));
            grid.reclaim_extras();
        }
        marks > 0
    }

    fn scheme_report(&self) -> String {
        format!("\x1b[?997;{}n", 2 - u8::from(self.appearance.is_dark()))
    }

    /// Returns what to tell the program of the change.
    pub(crate) fn set_appearance(&mut self, appearance: Appearance) -> Vec<u8> {
        let turned = std::mem::replace(&mut self.appearance, appearance).is_dark() != appearance.is_dark();
        self.screen.resize(dimensions(self.size(), appearance.cell));
        if turned && self.scheme_reports { self.scheme_report().into_bytes() } else { Vec::new() }
    }

    pub(crate) fn cell_pixels(&self) -> (u16, u16) {
        self.appearance.cell
    }

    pub(crate) fn size(&self) -> Size {
        Size { cols: self.screen.columns() as u16, rows: self.screen.screen_lines() as u16 }
    }

    pub(crate) fn resize(&mut self, size: Size) {
        // With little in the grid, narrowing cannot push rows past its limit.
        self.compact();
        self.scrollback.rewrap(self.size().cols, size.cols);
        self.region.clear();
        self.screen.resize(dimensions(size, self.appearance.cell));
        self.scrollback.notice_evictions(&self.screen);
    }

    /// Moves old rows to compact storage. Returns whether there were any.
    pub(crate) fn compact(&mut self) -> bool {
        self.scrollback.compact(&mut self.screen)
    }

    pub(crate) fn title(&self) -> &str {
        &self.screen.title
    }

    /// While the program is in the middle of a synchronized update, the time at which it is taken as ended.
    pub(crate) fn drawing_until(&self) -> Option<Instant> {
        self.screen.sync_update_deadline().filter(|deadline| *deadline > Instant::now())
    }

    pub(crate) fn cursor(&self) -> Cursor {
        // `Hidden` stands for the shape that no program has chosen.
        let steady = match self.screen.cursor_shape {
            CursorShape::Hidden => 0_u8,
            CursorShape::Block => 2,
            CursorShape::Underline => 4,
            CursorShape::Beam => 6,
        };
        let at = self.screen.cursor().pos;
        Cursor {
            row: at.row.0 as u16,
            col: at.col.0 as u16,
            visible: self.screen.mode().contains(Mode::SHOW_CURSOR),
            shape: steady.saturating_sub(self.screen.blinking_cursor.into()),
        }
    }

    pub(crate) fn modes(&self) -> Modes {
        let mode = self.screen.mode();
        let tracking = [
            (Mode::MOUSE_MOTION, MouseTracking::Motion),
            (Mode::MOUSE_DRAG, MouseTracking::Drags),
            (Mode::MOUSE_REPORT_CLICK, MouseTracking::Clicks),
            (Mode::MOUSE_REPORT_X10, MouseTracking::Presses),
        ];
        Modes {
            alternate_screen: mode.contains(Mode::ALT_SCREEN),
            alternate_scroll: mode.contains(Mode::ALTERNATE_SCROLL),
            application_cursor: mode.contains(Mode::APP_CURSOR),
            application_keypad: mode.contains(Mode::APP_KEYPAD),
            bracketed_paste: mode.contains(Mode::BRACKETED_PASTE),
            focus_events: mode.contains(Mode::FOCUS_IN_OUT),
            mouse: tracking.iter().find(|(flag, _)| mode.contains(*flag)).map_or(MouseTracking::Off, |found| found.1),
            mouse_encoding: match () {
                () if self.pixel_mouse => MouseEncoding::SgrPixels,
                () if mode.contains(Mode::SGR_MOUSE) => MouseEncoding::Sgr,
                () if mode.contains(Mode::UTF8_MOUSE) => MouseEncoding::Utf8,
                () => MouseEncoding::Legacy,
            },
            kitty_flags: self.screen.keyboard_mode().bits(),
            modify_other_keys: self.screen.modify_other_keys().unwrap_or(0),
        }
    }
}

/// The emulator calls itself Rio and offers sixels, which a pane does not show.
fn own_identity(answer: String) -> String {
    match answer.as_bytes() {
        [0x1b, b'[', b'?', .., b'c'] => "\x1b[?62;22;52c".to_owned(),
        [0x1b, b'P', b'>', b'|', ..] => format!("\x1bP>|zynk {}\x1b\\", zynk_protocol::VERSION),
        _ => answer,
    }
}
