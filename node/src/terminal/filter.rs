//! Stands between a program's output and the emulator. It lifts out the sequences that the emulator
//! lacks or that the pane must know of, and bounds what the emulator would collect without limit.

const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;
const CAN: u8 = 0x18;
const SUB: u8 = 0x1a;

const MAX_CSI: usize = 256;
const MAX_STRING: usize = 8 << 10;
/// OSC 52 carries the clipboard, in base 64.
const MAX_CLIPBOARD: usize = 8 << 20;

#[derive(Debug, PartialEq)]
pub(super) enum Piece<'a> {
    /// Text, and sequences that need no attention.
    Plain(&'a [u8]),
    /// A whole control sequence, without its `ESC [`.
    Csi(&'a [u8]),
    /// A whole OSC, DCS or APC string. `kind` is the byte after its ESC.
    String { kind: u8, body: &'a [u8], bell: bool },
    /// `ESC c`.
    Reset,
}

#[derive(Default, Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
enum State {
    #[default]
    Ground,
    Escape,
    Csi,
    String(u8),
}

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Filter {
    state: State,
    held: Vec<u8>,
    overflowed: bool,
}

/// The length of the control sequence at the start of `bytes`, if it is whole and needs no attention.
fn plain_csi(bytes: &[u8]) -> Option<usize> {
    let rest = bytes.strip_prefix(b"\x1b[")?;
    let end = rest.iter().take(MAX_CSI).position(|byte| !matches!(byte, b'0'..=b';'))?;
    (matches!(rest[end], b'@'..=b'~') && !matches!(rest[end], b'J' | b'b' | b'r')).then_some(end + 3)
}

/// The length of the text and plain sequences at the start of `bytes`.
fn plain_run(bytes: &[u8]) -> usize {
    let mut at = 0;
    while let Some(escape) = memchr::memchr(ESC, &bytes[at..]) {
        match plain_csi(&bytes[at + escape..]) {
            Some(length) => at += escape + length,
            None => return at + escape,
        }
    }
    bytes.len()
}

impl Filter {
    pub(super) fn is_between_sequences(&self) -> bool {
        self.state == State::Ground
    }

    /// Where the output is cut into calls makes no difference to what the pieces add up to.
    pub(super) fn feed(&mut self, mut bytes: &[u8], mut emit: impl FnMut(Piece)) {
        while !bytes.is_empty() {
            let run = match self.state {
                State::Ground => plain_run(bytes),
                State::String(_) => {
                    bytes.iter().position(|byte| matches!(*byte, ESC | BEL | CAN | SUB)).unwrap_or(bytes.len())
                }
                State::Escape | State::Csi => 0,
            };
            let (run, rest) = bytes.split_at(run);
            match self.state {
                _ if run.is_empty() => {}
                State::Ground => emit(Piece::Plain(run)),
                _ => self.hold(run),
            }
            let Some((&byte, rest)) = rest.split_first() else { return };
            self.step(byte, &mut emit);
            bytes = rest;
        }
    }

    fn hold(&mut self, bytes: &[u8]) {
        let start = self.held.iter().chain(bytes).take(3);
        let limit = match self.state {
            State::Csi => MAX_CSI,
            State::String(b']') if start.eq(b"52;") => MAX_CLIPBOARD,
            _ => MAX_STRING,
        };
        self.overflowed |= self.held.len() + bytes.len() > limit;
        if !self.overflowed {
            self.held.extend_from_slice(bytes);
        }
    }

    fn enter(&mut self, state: State) {
        self.state = state;
        self.overflowed = false;
        self.held.clear();
        self.held.shrink_to(MAX_CSI);
    }

    fn step(&mut self, byte: u8, emit: &mut impl FnMut(Piece)) {
        match (self.state, byte) {
            (_, CAN | SUB) => self.enter(State::Ground),
            // An ESC ends a string. The `\` of its terminator then passes as an escape that does nothing.
            (State::String(kind), _) => {
                if !self.overflowed {
                    emit(Piece::String { kind, body: &self.held, bell: byte == BEL });
                }
                self.enter(if byte == ESC { State::Escape } else { State::Ground });
            }
            (State::Ground, _) | (_, ESC) => self.enter(State::Escape),
            (_, ..b' ') => emit(Piece::Plain(&[byte])),
            (_, 0x7f..) => {}
            (State::Escape, b'[') => self.enter(State::Csi),
            (State::Escape, b']' | b'P' | b'_' | b'^' | b'X') => self.enter(State::String(byte)),
            (State::Escape, _) => {
                let plain = [ESC, byte];
                emit(if byte == b'c' { Piece::Reset } else { Piece::Plain(&plain) });
                self.enter(State::Ground);
            }
            (State::Csi, _) => {
                self.hold(&[byte]);
                if byte >= b'@' {
                    if !self.overflowed {
                        emit(Piece::Csi(&self.held));
                    }
                    self.enter(State::Ground);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What comes out, with strings in braces.
    fn run<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> String {
        let (mut filter, mut out) = (Filter::default(), Vec::new());
        for chunk in chunks {
            filter.feed(chunk, |piece| match piece {
                Piece::Plain(bytes) => out.extend(bytes),
                Piece::Csi(body) => out.extend([b"\x1b[", body].concat()),
                Piece::String { kind, body, .. } => out.extend([b"{", &[kind][..], body, b"}"].concat()),
                Piece::Reset => out.extend(b"{reset}"),
            });
        }
        String::from_utf8_lossy(&out).into_owned()
    }

    #[test]
    fn strings_are_lifted_out_wherever_the_output_is_cut() {
        let output = b"a\x1b[1;31mb\x1b]7501;?\x07c\x1b[?25l\x1b_Gx\x1b\\\x1bcd";
        for size in 1..output.len() {
            assert_eq!(run(output.chunks(size)), "a\x1b[1;31mb{]7501;?}c\x1b[?25l{_Gx}\x1b\\{reset}d");
        }
    }

    #[test]
    fn a_control_byte_inside_an_escape_does_not_hide_a_string() {
        assert_eq!(run([&b"\x1b\0\x7f_Gx\x07"[..]]), "\0{_Gx}");
    }

    #[test]
    fn an_endless_string_is_dropped_and_output_goes_on() {
        let filler = [b'x'; 4096];
        let chunks = [&b"\x1b]0;"[..]].into_iter().chain(std::iter::repeat_n(&filler[..], 100)).chain([&b"\x07ok"[..]]);
        assert_eq!(run(chunks), "ok");
    }
}
