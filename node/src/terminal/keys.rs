//! Writes a key as the program asked to hear of it: by the kitty protocol, xterm's modifyOtherKeys, or neither.

use zynk_protocol::input::{CONTROL_KEYS, CSI_KEYS, Code, Key, MENU, Mods, Stroke};
use zynk_protocol::screen::Modes;

const DISAMBIGUATE: u8 = 1;
const EVENT_TYPES: u8 = 2;
const ALTERNATES: u8 = 4;
const ALL_KEYS: u8 = 8;
const TEXT: u8 = 16;

pub(crate) fn encode(key: &Key, modes: &Modes) -> Vec<u8> {
    let flags = modes.kitty_flags;
    // Event types alone add repeats and releases, and leave a press as it was.
    let deciding = DISAMBIGUATE | ALL_KEYS | if key.stroke == Stroke::Press { 0 } else { EVENT_TYPES };
    let text = if key.stroke == Stroke::Release && flags & EVENT_TYPES == 0 {
        String::new()
    } else if flags & deciding != 0 {
        kitty(key, modes)
    } else {
        legacy(&key.without_keypad(), modes)
    };
    text.into_bytes()
}

fn control_byte(code: Code) -> Option<u8> {
    CONTROL_KEYS.iter().find(|(known, _)| *known == code).map(|(_, byte)| *byte)
}

fn csi_form(code: Code) -> Option<(u32, char)> {
    CSI_KEYS.iter().find(|(known, ..)| *known == code).map(|&(_, number, end)| (number, end.into()))
}

fn kitty(key: &Key, modes: &Modes) -> String {
    let has = |flag| modes.kitty_flags & flag != 0;
    let released = key.stroke == Stroke::Release;
    let bare = key.mods.without_locks().is_empty();
    let text = key.text.clone().or_else(|| key.without_keypad().typed().map(String::from)).filter(|_| !released);
    if !has(ALL_KEYS) {
        match (&text, key.code) {
            (Some(text), _) => return text.clone(),
            // These stay as they were, so that `reset` can be typed after a program crashes.
            (_, Code::Enter | Code::Tab | Code::Backspace) if bare => {
                return if released { String::new() } else { legacy(key, modes) };
            }
            _ if key.is_modifier() => return String::new(),
            _ => {}
        }
    }
    let (number, end) = match key.code {
        Code::Char(c) => (c.into(), 'u'),
        code @ Code::Kitty(number) => csi_form(code).unwrap_or((number, 'u')),
        code => csi_form(code).unwrap_or((control_byte(code).unwrap_or(0).into(), 'u')),
    };
    let subfields = |values: &[Option<u32>]| {
        let all: Vec<_> = values.iter().map(|value| value.map(|value| value.to_string()).unwrap_or_default()).collect();
        all.join(":").trim_end_matches(':').to_owned()
    };
    let shifted = key.character().filter(|&c| key.mods.contains(Mods::SHIFT) && Code::Char(c) != key.code);
    let [shifted, base] = [shifted, key.base].map(|c| c.filter(|_| has(ALTERNATES)).map(u32::from));
    let stroke = Some(key.stroke as u32 + 1).filter(|&stroke| stroke > 1 && has(EVENT_TYPES));
    let mods = Some(u32::from(key.mods.bits()) + 1).filter(|&mods| mods > 1 || stroke.is_some());
    let typed: Vec<_> =
        text.iter().filter(|_| has(TEXT)).flat_map(|text| text.chars()).map(|c| Some(c.into())).collect();
    let fields = [subfields(&[Some(number), shifted, base]), subfields(&[mods, stroke]), subfields(&typed)].join(";");
    match fields.trim_end_matches(';') {
        "1" => format!("\x1b[{end}"),
        fields => format!("\x1b[{fields}{end}"),
    }
}

fn legacy(key: &Key, modes: &Modes) -> String {
    let mods = key.mods.without_locks();
    let parameter = mods.bits() + 1;
    let form = match key.code {
        Code::F(3) => Some((1, 'R')),
        MENU => Some((29, '~')),
        code => csi_form(code),
    };
    if let Some((number, end)) = form {
        return match end {
            _ if !mods.is_empty() => format!("\x1b[{number};{parameter}{end}"),
            '~' => format!("\x1b[{number}~"),
            _ if modes.application_cursor || matches!(key.code, Code::F(_)) => format!("\x1bO{end}"),
            _ => format!("\x1b[{end}"),
        };
    }
    if let Some(text) = key.text.clone().or_else(|| key.typed().map(String::from)) {
        return text;
    }
    let Some(c) = key.character().or(control_byte(key.code).map(char::from)) else { return String::new() };
    // The form that old terminals have for the key, and the modifiers which that form conveys.
    let (plain, conveyed) = match key.code {
        Code::Tab if mods.contains(Mods::SHIFT) => ("\x1b[Z".to_owned(), Mods::SHIFT),
        Code::Backspace if mods.contains(Mods::CTRL) => ("\x08".to_owned(), Mods::CTRL),
        Code::Char(_) if mods.contains(Mods::CTRL) => match control_of(c).or_else(|| control_of(key.base?)) {
            Some(control) => (control.into(), Mods::CTRL),
            None => (c.into(), Mods::SHIFT),
        },
        Code::Char(_) => (c.into(), Mods::SHIFT),
        _ => (c.into(), Mods::empty()),
    };
    let extended = match modes.modify_other_keys {
        0 => false,
        1 => !(mods - conveyed - Mods::ALT).is_empty(),
        _ => !mods.is_empty() && (key.code, mods) != (Code::Tab, Mods::SHIFT),
    };
    match () {
        () if extended => format!("\x1b[27;{parameter};{}~", u32::from(c)),
        () if mods.intersects(Mods::SUPER | Mods::HYPER) => String::new(),
        () if mods.intersects(Mods::ALT | Mods::META) => format!("\x1b{plain}"),
        () => plain,
    }
}

fn control_of(c: char) -> Option<char> {
    let byte = match u8::try_from(c).ok()? {
        b' ' | b'2' => 0,
        digit @ b'3'..=b'7' => digit - b'3' + 0x1b,
        b'8' | b'?' => 0x7f,
        b'~' => 0x1e,
        b'/' | b'-' => 0x1f,
        byte @ (b'@'..=b'_' | b'a'..=b'z') => byte & 0x1f,
        _ => return None,
    };
    Some(byte.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(name: &str, stroke: Stroke, modes: Modes) -> String {
        String::from_utf8_lossy(&encode(&Key { stroke, ..name.parse().expect(name) }, &modes)).into_owned()
    }

    fn check(modes: Modes, cases: &[(&str, &str)]) {
        for (name, expected) in cases {
            assert_eq!(written(name, Stroke::Press, modes), *expected, "{name}");
        }
    }

    fn kitty(kitty_flags: u8) -> Modes {
        Modes { kitty_flags, ..Modes::default() }
    }

    #[test]
    fn a_program_that_asked_for_nothing_gets_xterm_keys() {
        check(
            Modes::default(),
            &[
                ("a", "a"),
                ("A", "A"),
                ("ctrl+c", "\x03"),
                ("alt+x", "\x1bx"),
                ("ctrl+space", "\0"),
                ("shift+enter", "\r"),
                ("shift+tab", "\x1b[Z"),
                ("up", "\x1b[A"),
                ("ctrl+left", "\x1b[1;5D"),
                ("f3", "\x1bOR"),
                ("f5", "\x1b[15~"),
            ],
        );
        check(Modes { application_cursor: true, ..Modes::default() }, &[("up", "\x1bOA"), ("delete", "\x1b[3~")]);
    }

    #[test]
    fn modify_other_keys_tells_apart_what_old_terminals_cannot() {
        let level = |modify_other_keys| Modes { modify_other_keys, ..Modes::default() };
        check(level(1), &[("shift+enter", "\x1b[27;2;13~"), ("ctrl+c", "\x03"), ("ctrl+1", "\x1b[27;5;49~")]);
        check(level(2), &[("ctrl+c", "\x1b[27;5;99~"), ("A", "A"), ("enter", "\r")]);
    }

    #[test]
    fn kitty_flags_each_add_their_part() {
        check(
            kitty(1),
            &[
                ("a", "a"),
                ("esc", "\x1b[27u"),
                ("enter", "\r"),
                ("shift+enter", "\x1b[13;2u"),
                ("ctrl+c", "\x1b[99;5u"),
                ("up", "\x1b[A"),
                ("f3", "\x1b[13~"),
            ],
        );
        check(kitty(2), &[("ctrl+c", "\x03"), ("esc", "\x1b")]);
        check(kitty(5), &[("alt+A", "\x1b[97:65;4u")]);
        check(kitty(25), &[("a", "\x1b[97;;97u"), ("A", "\x1b[97;2;65u"), ("enter", "\x1b[13u")]);
    }

    #[test]
    fn the_menu_key_and_the_middle_of_the_keypad_have_both_their_forms() {
        let both = |code| [0, 1].map(|flags| encode(&Key::new(code, Mods::empty()), &kitty(flags)));
        assert_eq!(both(MENU), [&b"\x1b[29~"[..], b"\x1b[57363u"]);
        assert_eq!(both(zynk_protocol::input::KEYPAD_MIDDLE), [b"\x1b[E"; 2]);
    }

    #[test]
    fn releases_reach_only_programs_that_asked() {
        assert_eq!(written("enter", Stroke::Release, Modes::default()), "");
        assert_eq!(written("a", Stroke::Release, kitty(1)), "");
        assert_eq!(written("a", Stroke::Release, kitty(3)), "\x1b[97;1:3u");
        assert_eq!(written("enter", Stroke::Release, kitty(3)), "");
        assert_eq!(written("up", Stroke::Repeat, kitty(3)), "\x1b[1;1:2A");
    }
}
