//! Keys and mouse events, apart from how any terminal writes them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

bitflags::bitflags! {
    /// The bits are those of the kitty keyboard protocol.
    #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct Mods: u8 {
        const SHIFT = 1;
        const ALT = 2;
        const CTRL = 4;
        const SUPER = 8;
        const HYPER = 16;
        const META = 32;
        const CAPS_LOCK = 64;
        const NUM_LOCK = 128;
    }
}

impl Mods {
    #[must_use]
    pub fn without_locks(self) -> Self {
        self - Self::CAPS_LOCK - Self::NUM_LOCK
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Code {
    /// The key's character without Shift.
    Char(char),
    Enter,
    Tab,
    Backspace,
    Escape,
    Up,
    Down,
    Right,
    Left,
    Home,
    End,
    Insert,
    Delete,
    PageUp,
    PageDown,
    /// F1 to F12.
    F(u8),
    /// A key that only the kitty protocol names, by its number there: the keypad, modifiers, media keys.
    Kitty(u32),
}

/// The keys that terminals write as `CSI number ; modifiers final`.
pub const CSI_KEYS: [(Code, u32, u8); 23] = [
    (Code::Up, 1, b'A'),
    (Code::Down, 1, b'B'),
    (Code::Right, 1, b'C'),
    (Code::Left, 1, b'D'),
    (Code::Home, 1, b'H'),
    (Code::End, 1, b'F'),
    (Code::Insert, 2, b'~'),
    (Code::Delete, 3, b'~'),
    (Code::PageUp, 5, b'~'),
    (Code::PageDown, 6, b'~'),
    (Code::F(1), 1, b'P'),
    (Code::F(2), 1, b'Q'),
    (Code::F(3), 13, b'~'),
    (Code::F(4), 1, b'S'),
    (Code::F(5), 15, b'~'),
    (Code::F(6), 17, b'~'),
    (Code::F(7), 18, b'~'),
    (Code::F(8), 19, b'~'),
    (Code::F(9), 20, b'~'),
    (Code::F(10), 21, b'~'),
    (Code::F(11), 23, b'~'),
    (Code::F(12), 24, b'~'),
    (KEYPAD_MIDDLE, 1, b'E'),
];

pub const KEYPAD_MIDDLE: Code = Code::Kitty(57427);
pub const MENU: Code = Code::Kitty(57363);

/// The keys that are one control byte, which is also their number in the kitty protocol.
pub const CONTROL_KEYS: [(Code, u8); 4] =
    [(Code::Enter, b'\r'), (Code::Tab, b'\t'), (Code::Backspace, 0x7f), (Code::Escape, 0x1b)];

/// The first name of a key is the one that is shown.
const NAMES: [(Code, &[&str]); 26] = [
    (Code::Enter, &["enter", "return"]),
    (Code::Tab, &["tab"]),
    (Code::Backspace, &["backspace", "bspace"]),
    (Code::Escape, &["esc", "escape"]),
    (Code::Up, &["up"]),
    (Code::Down, &["down"]),
    (Code::Right, &["right"]),
    (Code::Left, &["left"]),
    (Code::Home, &["home"]),
    (Code::End, &["end"]),
    (Code::Insert, &["insert"]),
    (Code::Delete, &["delete", "del"]),
    (Code::PageUp, &["pageup", "page_up", "pgup"]),
    (Code::PageDown, &["pagedown", "page_down", "pgdn"]),
    (Code::Char(' '), &["space"]),
    (Code::Char('-'), &["minus"]),
    (Code::Char('+'), &["plus"]),
    (Code::Char(','), &[",", "comma"]),
    (Code::Char('.'), &[".", "period"]),
    (Code::Char('/'), &["/", "slash"]),
    (Code::Char('\\'), &["\\", "backslash"]),
    (Code::Char(';'), &[";", "semicolon"]),
    (Code::Char('`'), &["`", "backtick"]),
    (Code::Char('\''), &["'", "quote"]),
    (Code::Char('='), &["=", "equal"]),
    (Code::Char('&'), &["&", "ampersand"]),
];

const MODIFIERS: [(Mods, &[&str]); 4] = [
    (Mods::CTRL, &["ctrl+", "control+", "c-"]),
    (Mods::ALT, &["alt+", "meta+", "option+", "m-"]),
    (Mods::SUPER, &["super+", "cmd+"]),
    (Mods::SHIFT, &["shift+", "s-"]),
];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stroke {
    #[default]
    Press,
    Repeat,
    Release,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key {
    pub code: Code,
    pub mods: Mods,
    pub stroke: Stroke,
    /// The key's character with Shift, if the terminal told.
    pub shifted: Option<char>,
    /// The character at this place on a US keyboard, if the terminal told.
    pub base: Option<char>,
    /// What the key types, if the terminal told.
    pub text: Option<String>,
}

impl Key {
    pub fn new(code: Code, mods: Mods) -> Self {
        Self { code, mods, stroke: Stroke::Press, shifted: None, base: None, text: None }
    }

    /// The key that types `c`.
    pub fn typing(c: char, mods: Mods) -> Self {
        let mut lower = c.to_lowercase();
        match (lower.next(), lower.next()) {
            (Some(lower), None) if lower != c => {
                Self { shifted: Some(c), ..Self::new(Code::Char(lower), mods | Mods::SHIFT) }
            }
            _ => Self::new(Code::Char(c), mods),
        }
    }

    /// The key's character, with Shift and Caps Lock applied.
    pub fn character(&self) -> Option<char> {
        let Code::Char(c) = self.code else { return None };
        let shift = self.mods.contains(Mods::SHIFT);
        let upper = c.to_uppercase().next().filter(|_| c.to_uppercase().len() == 1).unwrap_or(c);
        Some(match (shift, self.mods.contains(Mods::CAPS_LOCK) && upper != c) {
            (true, false) => self.shifted.unwrap_or(upper),
            (false, true) => upper,
            _ => c,
        })
    }

    /// Shift, Ctrl, Caps Lock and the like, pressed alone.
    pub fn is_modifier(&self) -> bool {
        matches!(self.code, Code::Kitty(57358..=57360 | 57441..=57454))
    }

    /// The key of the main block that means the same as this key of the keypad.
    #[must_use]
    pub fn without_keypad(&self) -> Self {
        use Code::*;
        const MOVES: [Code; 10] = [Left, Right, Up, Down, PageUp, PageDown, Home, End, Insert, Delete];
        let code = match self.code {
            Kitty(57414) => Enter,
            Kitty(number @ 57399..=57416) => Char(b"0123456789./*-+ =,"[number as usize - 57399].into()),
            Kitty(number @ 57417..=57426) => MOVES[number as usize - 57417],
            code => code,
        };
        Self { code, ..self.clone() }
    }

    /// The character that the key puts into a line of text.
    pub fn typed(&self) -> Option<char> {
        self.character().filter(|_| (self.mods.without_locks() - Mods::SHIFT).is_empty())
    }
}

impl FromStr for Key {
    type Err = Error;

    /// Reads `ctrl+c`, `C-c`, `shift+enter`, `f5` or a single character.
    fn from_str(name: &str) -> Result<Self> {
        let (mut rest, mut mods) = (name, Mods::empty());
        let leads = |rest: &str, word: &str| {
            rest.len() > word.len() && rest.get(..word.len()).is_some_and(|head| head.eq_ignore_ascii_case(word))
        };
        while let Some((modifier, word)) = MODIFIERS
            .iter()
            .find_map(|(modifier, words)| Some((*modifier, words.iter().find(|word| leads(rest, word))?)))
        {
            mods |= modifier;
            rest = &rest[word.len()..];
        }
        let lower = rest.to_lowercase();
        let named = NAMES.iter().find(|(_, names)| names.contains(&lower.as_str())).map(|(code, _)| *code);
        let function = lower.strip_prefix('f').and_then(|n| n.parse().ok()).filter(|n| (1..=12).contains(n));
        match (named.or(function.map(Code::F)), rest.parse::<char>()) {
            (Some(code), _) => Ok(Self::new(code, mods)),
            (_, Ok(c)) if mods.contains(Mods::CTRL) => Ok(Self::typing(c.to_ascii_lowercase(), mods)),
            (_, Ok(c)) if !c.is_control() => Ok(Self::typing(c, mods)),
            _ => Err(Error::new("invalid_key", format!("{name:?} is not a key"))
                .next("name keys like `enter`, `esc`, `up`, `f5`, `ctrl+c` or `a`")),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (_, words) in MODIFIERS.iter().filter(|(modifier, _)| self.mods.contains(*modifier)) {
            f.write_str(words[0])?;
        }
        match (NAMES.iter().find(|(code, _)| *code == self.code), self.code) {
            (Some((_, names)), _) => f.write_str(names[0]),
            (_, Code::Char(c)) => write!(f, "{c}"),
            (_, Code::F(number)) => write!(f, "f{number}"),
            (_, code) => write!(f, "{code:?}"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Button {
    Left,
    Middle,
    Right,
    None,
    WheelUp,
    WheelDown,
    WheelLeft,
    WheelRight,
    Back,
    Forward,
}

/// Each button's number in xterm's mouse reports.
pub const BUTTONS: [(Button, u16); 10] = [
    (Button::Left, 0),
    (Button::Middle, 1),
    (Button::Right, 2),
    (Button::None, 3),
    (Button::WheelUp, 64),
    (Button::WheelDown, 65),
    (Button::WheelLeft, 66),
    (Button::WheelRight, 67),
    (Button::Back, 128),
    (Button::Forward, 129),
];

/// Each modifier's bit in xterm's mouse reports.
pub const MOUSE_MODS: [(Mods, u16); 3] = [(Mods::SHIFT, 4), (Mods::ALT, 8), (Mods::CTRL, 16)];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Gesture {
    Press,
    Release,
    Move,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mouse {
    pub gesture: Gesture,
    pub button: Button,
    pub mods: Mods,
    /// Counted from zero.
    pub col: u16,
    pub row: u16,
    /// Pixels from the cell's top left corner.
    pub within: (u16, u16),
}

/// Something for a pane's program. The node writes it in the form that the program asked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Input {
    Key(Key),
    Paste(String),
    Mouse(Mouse),
    Focus(bool),
    /// Written as it is.
    Bytes(Vec<u8>),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn key_names_have_one_meaning_in_any_spelling() {
        let names = ["C-c", "Ctrl+C", "shift+Return", "N", "alt++", "-", "F5", "m-s-tab"];
        let shown = names.map(|name| name.parse::<Key>().expect(name).to_string());
        assert_eq!(shown, ["ctrl+c", "ctrl+c", "shift+enter", "shift+n", "alt+plus", "minus", "f5", "alt+shift+tab"]);
    }

    #[test]
    fn words_that_name_no_key_are_refused() {
        for name in ["", "ctrl+", "hello", "f13", "hyper+x"] {
            assert!(name.parse::<Key>().is_err(), "{name}");
        }
    }
}
