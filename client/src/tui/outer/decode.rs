//! Reads what a terminal sends: keys in any of their forms, the mouse, pastes, and answers to queries.
//! It does no IO, and where the bytes are cut makes no difference.

use std::time::Duration;

use zynk_protocol::input::{
    BUTTONS, CONTROL_KEYS, CSI_KEYS, Code, Gesture, KEYPAD_MIDDLE, Key, MENU, MOUSE_MODS, Mods, Mouse, Stroke,
};
use zynk_protocol::screen::Rgb;

const ESC: u8 = 0x1b;
const PASTE_END: &[u8] = b"\x1b[201~";
/// A longer paste is passed on in parts.
const MAX_PASTE: usize = 8 << 20;
const MAX_SEQUENCE: usize = 4096;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Event {
    Key(Key),
    Paste(String),
    /// In cells, or in pixels while those were asked for.
    Mouse(Mouse),
    Focus(bool),
    Foreground(Rgb),
    Background(Rgb),
    Palette(u8, Rgb),
    CellPixels(u16, u16),
    SchemeChanged,
    SpeaksKitty,
    ReportsPixels,
    Identified,
}

#[derive(Default)]
pub(crate) struct Decoder {
    pending: Vec<u8>,
    /// While a paste is open, how much of `pending` has been searched for its end.
    pasting: Option<usize>,
    speaks_kitty: bool,
    /// A lone ESC was just taken as a key, and may yet turn out to have begun a mouse report.
    escaped: bool,
}

/// How many bytes a sequence has, and what it means if anything. `None` if more bytes are needed.
type Parsed = Option<(usize, Option<Event>)>;

impl Decoder {
    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Vec<Event> {
        if std::mem::take(&mut self.escaped) && matches!(bytes, [b'[', b'<', b'0'..=b'9', ..]) {
            self.pending.push(ESC);
        }
        self.pending.extend_from_slice(bytes);
        let (mut events, mut at) = (Vec::new(), 0);
        while at < self.pending.len() {
            let rest = &self.pending[at..];
            let parsed = match self.pasting {
                Some(searched) => {
                    let end = rest[searched..].windows(PASTE_END.len()).position(|window| window == PASTE_END);
                    let end = end.map(|end| searched + end);
                    let part =
                        rest.iter().rposition(|&byte| byte == b'\r' || byte == b' ').filter(|_| rest.len() > MAX_PASTE);
                    let (length, next) = match (end, part) {
                        (Some(end), _) => (end, None),
                        (None, Some(part)) => (part + 1, Some(0)),
                        (None, None) if rest.len() > 2 * MAX_PASTE => (MAX_PASTE, Some(0)),
                        (None, None) => {
                            self.pasting = Some(rest.len().saturating_sub(PASTE_END.len()));
                            break;
                        }
                    };
                    self.pasting = next;
                    let paste = Event::Paste(String::from_utf8_lossy(&rest[..length]).into_owned());
                    Some((length + if end.is_some() { PASTE_END.len() } else { 0 }, Some(paste)))
                }
                None if rest.starts_with(b"\x1b[200~") => {
                    self.pasting = Some(0);
                    Some((6, None))
                }
                None => parse(rest).or((rest.len() > MAX_SEQUENCE).then_some((rest.len(), None))),
            };
            let Some((length, event)) = parsed else { break };
            self.speaks_kitty |= event == Some(Event::SpeaksKitty);
            events.extend(event);
            at += length;
        }
        self.pending.drain(..at);
        events
    }

    /// How long to wait for the rest of a sequence before [`Self::give_up`].
    pub(crate) fn patience(&self) -> Option<Duration> {
        let millis = match self.pending[..] {
            _ if self.pasting.is_some() => 5000,
            [] => return None,
            // Only waiting can tell the Escape key, or Alt with a key, from the start of a sequence.
            [ESC] | [ESC, _] if !self.speaks_kitty => 20,
            [ESC] | [ESC, _] => 100,
            _ => 1000,
        };
        Some(Duration::from_millis(millis))
    }

    pub(crate) fn give_up(&mut self) -> Option<Event> {
        let pending = std::mem::take(&mut self.pending);
        self.escaped = pending == [ESC];
        match pending[..] {
            _ if self.pasting.take().is_some() => Some(Event::Paste(String::from_utf8_lossy(&pending).into_owned())),
            [ESC] => Some(Event::Key(Key::new(Code::Escape, Mods::empty()))),
            [ESC, ..] if pending.len() == 2 => plain(&pending[1..], Mods::ALT)?.1,
            _ => None,
        }
    }
}

fn parse(bytes: &[u8]) -> Parsed {
    match bytes {
        [ESC] | [ESC, b'[' | b'O' | b']' | b'P' | b'_'] => None,
        [ESC, ESC, ..] => plain(bytes, Mods::empty()),
        [ESC, b'[', b'M', rest @ ..] => {
            let [code, col, row] = rest.first_chunk()?.map(|byte| u32::from(byte.saturating_sub(32)));
            Some((6, mouse(code, col, row, code & 0b1110_0011 == 3)))
        }
        // The Linux console's F1 to F5.
        [ESC, b'[', b'[', rest @ ..] => Some((
            4,
            Some(*rest.first()?).filter(|end| (b'A'..=b'E').contains(end)).map(|end| key(Code::F(end - b'@'))),
        )),
        [ESC, b'[', rest @ ..] => {
            let end = rest.iter().position(|byte| !(b' '..b'@').contains(byte))?;
            let whole = (b'@'..=b'~').contains(&rest[end]);
            Some((
                2 + end + usize::from(whole),
                str::from_utf8(&rest[..end]).ok().filter(|_| whole).and_then(|body| csi(body, rest[end])),
            ))
        }
        [ESC, b'O', b'R', ..] => Some((3, Some(key(Code::F(3))))),
        [ESC, b'O', end @ (b'A'..=b'F' | b'H' | b'P'..=b'S'), ..] => Some((3, csi("", *end))),
        [ESC, b']', b'0'..=b'9', ..] | [ESC, b'P', b'>' | b'!' | b'0' | b'1', ..] | [ESC, b'_', b'G', ..] => {
            let end = 2 + bytes[2..].iter().position(|byte| matches!(*byte, ESC | 7))?;
            let length = end + if bytes[end] == 7 { 1 } else { 2 * usize::from(*bytes.get(end + 1)? == b'\\') };
            Some((length, str::from_utf8(&bytes[2..end]).ok().and_then(color)))
        }
        [ESC, rest @ ..] => plain(rest, Mods::ALT).map(|(length, event)| (length + 1, event)),
        _ => plain(bytes, Mods::empty()),
    }
}

fn key(code: Code) -> Event {
    Event::Key(Key::new(code, Mods::empty()))
}

fn control_key(number: u32) -> Option<Code> {
    CONTROL_KEYS.iter().find(|(_, byte)| u32::from(*byte) == number).map(|(code, _)| *code)
}

/// One character or control byte.
fn plain(bytes: &[u8], mods: Mods) -> Parsed {
    let head = &bytes[..bytes.len().min(4)];
    let Some(c) = head.utf8_chunks().next()?.valid().chars().next() else {
        return str::from_utf8(head).err()?.error_len().map(|length| (length, None));
    };
    let key = match (control_key(c.into()), c) {
        (Some(code), _) => Key::new(code, mods),
        (_, '\0') => Key::new(Code::Char(' '), mods | Mods::CTRL),
        (_, ..' ') => Key::new(Code::Char(char::from(c as u8 + 0x40).to_ascii_lowercase()), mods | Mods::CTRL),
        _ => Key::typing(c, mods),
    };
    Some((c.len_utf8(), Some(Event::Key(key))))
}

fn csi(body: &str, end: u8) -> Option<Event> {
    let fields: Vec<Vec<Option<u32>>> = body
        .trim_start_matches(['<', '?'])
        .trim_end_matches('$')
        .split(';')
        .map(|field| field.split(':').map(|part| part.parse().ok()).collect())
        .collect();
    let part = |field: usize, part: usize| fields.get(field).and_then(|parts| *parts.get(part)?);
    let mods = Mods::from_bits_retain(part(1, 0).unwrap_or(1).saturating_sub(1) as u8);
    let stroke = [Stroke::Press, Stroke::Repeat, Stroke::Release]
        .get(part(1, 1).unwrap_or(1).checked_sub(1)? as usize)
        .copied()?;
    let code = match (body.chars().next(), end, part(0, 0)) {
        (Some('<'), b'M' | b'm', _) => return mouse(part(0, 0)?, part(1, 0)?, part(2, 0)?, end == b'm'),
        (Some('?'), b'c', _) => return Some(Event::Identified),
        (Some('?'), b'u', _) => return Some(Event::SpeaksKitty),
        (Some('?'), b'n', Some(997)) => return Some(Event::SchemeChanged),
        (Some('?'), b'y', Some(1016)) => return matches!(part(1, 0), Some(1 | 2)).then_some(Event::ReportsPixels),
        (Some('?' | '<' | '>' | '='), ..) => return None,
        (None, b'I' | b'O', _) => return Some(Event::Focus(end == b'I')),
        (_, b't', Some(6)) => {
            return Some(Event::CellPixels(part(2, 0)?.try_into().ok()?, part(1, 0)?.try_into().ok()?));
        }
        (_, b'Z', _) => return Some(Event::Key(Key::new(Code::Tab, mods | Mods::SHIFT))),
        (_, b'~', Some(27)) | (_, b'u', _) => {
            let number = part(if end == b'u' { 0 } else { 2 }, 0)?;
            let character = |index| part(0, index).and_then(char::from_u32);
            let base = match (control_key(if number == 8 { 127 } else { number }), number) {
                (Some(code), _) => Key::new(code, mods),
                (_, 57344..=63743) => Key::new(Code::Kitty(number), mods),
                _ => Key::typing(char::from_u32(number)?, mods),
            };
            let text = fields
                .get(2)
                .filter(|_| end == b'u')
                .map(|text| text.iter().filter_map(|c| char::from_u32((*c)?)).collect::<String>())
                .filter(|text| !text.is_empty());
            return Some(Event::Key(Key {
                stroke,
                shifted: character(1).or(base.shifted),
                base: character(2),
                text,
                ..base
            }));
        }
        (_, b'~', Some(1 | 7)) => Code::Home,
        (_, b'~', Some(4 | 8)) => Code::End,
        (_, b'~', Some(number @ 11..=14)) => Code::F(number as u8 - 10),
        (_, b'~', Some(29)) => MENU,
        (_, b'~', Some(57427)) => KEYPAD_MIDDLE,
        (_, b'R', Some(1)) => Code::F(3),
        (_, _, number) => CSI_KEYS.iter().find(|known| (known.1, known.2) == (number.unwrap_or(1), end))?.0,
    };
    Some(Event::Key(Key { stroke, ..Key::new(code, mods) }))
}

fn mouse(code: u32, col: u32, row: u32, released: bool) -> Option<Event> {
    let code = u16::try_from(code).ok()?;
    let button = BUTTONS.iter().find(|(_, number)| *number == code & !0b11_1100)?.0;
    let mods = MOUSE_MODS.iter().filter(|(_, bit)| code & bit != 0).map(|(modifier, _)| *modifier).collect();
    let gesture = match () {
        () if code & 32 != 0 => Gesture::Move,
        () if released => Gesture::Release,
        () => Gesture::Press,
    };
    let [col, row] = [col, row].map(|place| place.saturating_sub(1).min(u16::MAX.into()) as u16);
    Some(Event::Mouse(Mouse { gesture, button, mods, col, row, within: (0, 0) }))
}

/// The answer to a colour query, such as `11;rgb:1e1e/1e1e/2e2e`.
fn color(answer: &str) -> Option<Event> {
    let (which, value) = answer.split_once(";rgb:")?;
    let channel = |digits: &str| {
        let most = 1_u32.checked_shl(4 * digits.len() as u32).filter(|_| (1..=4).contains(&digits.len()))? - 1;
        Some((u32::from_str_radix(digits, 16).ok()? * 255 / most) as u8)
    };
    let rgb = value.split('/').map(channel).collect::<Option<Vec<_>>>()?.try_into().ok()?;
    Some(match which {
        "10" => Event::Foreground(rgb),
        "11" => Event::Background(rgb),
        _ => Event::Palette(which.strip_prefix("4;")?.parse().ok()?, rgb),
    })
}

#[cfg(test)]
mod tests {
    use zynk_protocol::input::Button;

    use super::*;

    fn named(name: &str) -> Event {
        Event::Key(name.parse().expect(name))
    }

    fn released(name: &str) -> Event {
        Event::Key(Key { stroke: Stroke::Release, ..name.parse().expect(name) })
    }

    fn click() -> Event {
        Event::Mouse(Mouse {
            gesture: Gesture::Press,
            button: Button::Left,
            mods: Mods::CTRL,
            col: 299,
            row: 4,
            within: (0, 0),
        })
    }

    #[test]
    fn a_thousand_events_cut_at_any_byte_are_the_same_thousand() {
        let forms = [
            ("é", named("é")),
            ("A", named("A")),
            ("\r", named("enter")),
            ("\x02", named("ctrl+b")),
            ("\x1bx", named("alt+x")),
            ("\x1b[1;5D", named("ctrl+left")),
            ("\x1bOP", named("f1")),
            ("\x1b[15;2~", named("shift+f5")),
            ("\x1b[Z", named("shift+tab")),
            ("\x1b[29~", key(MENU)),
            ("\x1b[E", key(KEYPAD_MIDDLE)),
            ("\x1b[99;5;u", named("ctrl+c")),
            ("\x1b[13;2u", named("shift+enter")),
            ("\x1b[27;2;13~", named("shift+enter")),
            ("\x1b[97;1:3u", released("a")),
            ("\x1b[<16;300;5M", click()),
            ("\x1b[200~a\x1b[Ab\x1b[201~", Event::Paste("a\x1b[Ab".into())),
            ("\x1b[O", Event::Focus(false)),
            ("\x1b]11;rgb:ffff/80/0\x1b\\", Event::Background([255, 128, 0])),
            ("\x1b[?62;22c", Event::Identified),
        ];
        let (bytes, expected): (String, Vec<_>) = forms.into_iter().cycle().take(1000).unzip();
        for size in [1, 2, 3, 7, bytes.len()] {
            let mut decoder = Decoder::default();
            assert_eq!(
                bytes.as_bytes().chunks(size).flat_map(|chunk| decoder.feed(chunk)).collect::<Vec<_>>(),
                expected
            );
        }
    }

    #[test]
    fn escape_before_a_mouse_report_is_one_escape_and_no_text() {
        for report in ["\x1b[<16;300;5M", "[<16;300;5M"] {
            let mut decoder = Decoder::default();
            assert_eq!(decoder.feed(b"\x1b"), []);
            assert_eq!(decoder.give_up(), Some(named("esc")));
            assert_eq!(decoder.feed(report.as_bytes()), [click()]);
        }
        assert_eq!(Decoder::default().feed(b"\x1b\x1b[27;1:3u"), [named("esc"), released("esc")]);
    }

    #[test]
    fn answers_that_nobody_asked_for_are_no_keys() {
        let answers = b"\x1bP>|kitty(1)\x1b\\\x1b_Gi=1;OK\x1b\\\x1b[12;40R\x1b[>1;2;3c\x1b[?2026;2$y\x1b]52;c;aGk=\x07\x1b[4;600;800t";
        assert_eq!(Decoder::default().feed(answers), []);
    }

    proptest::proptest! {
        #[test]
        fn no_bytes_keep_a_later_key_from_arriving(noise in "[\x1b\\[\\]OPM<?;:0-9u~a\u{e9}\x07]{0,40}", cut in 0..40_usize) {
            let mut decoder = Decoder::default();
            decoder.feed(&noise.as_bytes()[..cut.min(noise.len())]);
            decoder.give_up();
            assert_eq!(decoder.feed(b"z"), [named("z")]);
        }
    }
}
