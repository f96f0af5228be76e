//! Writes a mouse event as the program asked to hear of it, or not at all.

use zynk_protocol::input::{BUTTONS, Button, Gesture, MOUSE_MODS, Mouse};
use zynk_protocol::screen::{Modes, MouseEncoding, MouseTracking};

pub(super) fn encode(mouse: &Mouse, modes: &Modes, cell: (u16, u16)) -> Vec<u8> {
    let needs = match (mouse.gesture, mouse.button) {
        (Gesture::Press, _) => MouseTracking::Presses,
        (Gesture::Release, _) => MouseTracking::Clicks,
        (Gesture::Move, Button::None) => MouseTracking::Motion,
        (Gesture::Move, _) => MouseTracking::Drags,
    };
    if modes.mouse < needs {
        return Vec::new();
    }
    let sgr = matches!(modes.mouse_encoding, MouseEncoding::Sgr | MouseEncoding::SgrPixels);
    let released = mouse.gesture == Gesture::Release;
    // Only SGR can say which button was released.
    let button = if released && !sgr { Button::None } else { mouse.button };
    let number = BUTTONS.iter().filter(|(known, _)| *known == button).map(|(_, number)| number);
    let mods = MOUSE_MODS.iter().filter(|(modifier, _)| mouse.mods.contains(*modifier)).map(|(_, bit)| bit);
    let code = u32::from(number.chain(mods).sum::<u16>()) + if mouse.gesture == Gesture::Move { 32 } else { 0 };
    let place = |index: u16, size: u16, within: u16| match modes.mouse_encoding {
        MouseEncoding::SgrPixels => u32::from(index) * u32::from(size) + u32::from(within) + 1,
        _ => u32::from(index) + 1,
    };
    let (x, y) = (place(mouse.col, cell.0, mouse.within.0), place(mouse.row, cell.1, mouse.within.1));
    let values = [code, x, y].into_iter().map(|value| value + 32);
    let report = match modes.mouse_encoding {
        _ if sgr => return format!("\x1b[<{code};{x};{y}{}", if released { 'm' } else { 'M' }).into_bytes(),
        MouseEncoding::Utf8 => values.map(char::from_u32).collect::<Option<String>>().map(String::into_bytes),
        _ => values.map(|value| u8::try_from(value).ok()).collect(),
    };
    report.map(|report| [b"\x1b[M", &report[..]].concat()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use zynk_protocol::input::Mods;

    use super::*;

    fn written(gesture: Gesture, mouse: MouseTracking, mouse_encoding: MouseEncoding) -> String {
        let event = Mouse { gesture, button: Button::Right, mods: Mods::CTRL, col: 2, row: 3, within: (1, 5) };
        let modes = Modes { mouse, mouse_encoding, ..Modes::default() };
        String::from_utf8_lossy(&encode(&event, &modes, (10, 20))).into_owned()
    }

    #[test]
    fn each_encoding_has_its_own_form() {
        assert_eq!(written(Gesture::Release, MouseTracking::Clicks, MouseEncoding::Sgr), "\x1b[<18;3;4m");
        assert_eq!(written(Gesture::Move, MouseTracking::Drags, MouseEncoding::SgrPixels), "\x1b[<50;22;66M");
        assert_eq!(written(Gesture::Release, MouseTracking::Clicks, MouseEncoding::Legacy), "\x1b[M3#$");
    }

    #[test]
    fn a_program_hears_only_what_it_asked_for() {
        assert_eq!(written(Gesture::Press, MouseTracking::Off, MouseEncoding::Sgr), "");
        assert_eq!(written(Gesture::Move, MouseTracking::Clicks, MouseEncoding::Sgr), "");
    }
}
