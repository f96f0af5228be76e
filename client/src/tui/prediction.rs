//! Shows typed text before a slow link has echoed it. It does no IO.
//!
//! Nothing is shown until the pane has echoed one key since the last Enter or other surprise. So a password
//! prompt stays blank even if it came up while the key was on its way.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use zynk_protocol::input::{Code, Input, Stroke};
use zynk_protocol::screen::{Attrs, Point};

use super::screen::Screen;

/// How long a program may take to echo a key that its node has taken.
const ECHO: Duration = Duration::from_millis(250);

struct Guess {
    /// The input's number.
    number: u64,
    /// The cell, and what it will hold. A space after a Backspace.
    at: Point,
    shows: char,
    /// Where the cursor will be.
    then: Point,
    /// When the node was known to have the key.
    taken: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Predictor {
    guesses: VecDeque<Guess>,
    trusted: bool,
    /// Where the cursor was in the last frame.
    cursor: Point,
    /// The last input whose effect cannot be foreseen. Nothing is guessed until its answer has come.
    barrier: Option<u64>,
}

fn cell(screen: &Screen, at: Point) -> (char, Attrs) {
    let found = screen.row(at.row).and_then(|row| row.cells().find(|(col, ..)| *col == usize::from(at.col)));
    found.map_or((' ', Attrs::empty()), |(_, text, look)| (text.chars().next().unwrap_or(' '), look.style.attrs))
}

impl Predictor {
    fn give_up(&mut self) {
        self.barrier = self.guesses.back().map(|last| last.number).max(self.barrier);
        (self.guesses, self.trusted) = Default::default();
    }

    pub(super) fn typed(&mut self, number: u64, input: &Input, screen: &Screen) {
        let key = match input {
            Input::Key(key) if key.stroke == Stroke::Release || key.is_modifier() => return,
            Input::Focus(_) => return,
            Input::Key(key) => Some(key),
            _ => None,
        };
        let from = self.guesses.back().map_or(screen.cursor_point(), |last| last.then);
        let guess = key.filter(|_| self.barrier.is_none()).and_then(|key| {
            let status = screen.status.filter(|status| status.echoes && status.extent.top == status.extent.screen)?;
            let ((under, attrs), is_guessed) = (cell(screen, from), self.guesses.iter().any(|guess| guess.at == from));
            // Text in the middle of a line would have to move.
            let is_free = under == ' ' || attrs.contains(Attrs::DIM) || is_guessed;
            match key.typed().filter(|c| unicode_width::UnicodeWidthChar::width(*c) == Some(1)) {
                Some(c) if is_free && from.col + 2 < status.size.cols => {
                    Some((from, c, Point { col: from.col + 1, ..from }))
                }
                // Only what is still a guess is known not to be part of a prompt.
                None if key.code == Code::Backspace && key.mods.without_locks().is_empty() => {
                    let before = Point { col: from.col.checked_sub(1)?, ..from };
                    self.guesses.iter().any(|guess| guess.at == before).then_some((before, ' ', before))
                }
                _ => None,
            }
        });
        match guess {
            Some((at, shows, then)) => self.guesses.push_back(Guess { number, at, shows, then, taken: None }),
            None => self.barrier = Some(number),
        }
    }

    /// The node has every input up to this number.
    pub(super) fn taken(&mut self, number: u64, now: Instant) {
        self.guesses
            .iter_mut()
            .filter(|guess| guess.number <= number)
            .for_each(|guess| _ = guess.taken.get_or_insert(now));
        if self.barrier.take_if(|barrier| *barrier <= number).is_some() {
            (self.guesses, self.trusted) = Default::default();
        }
    }

    pub(super) fn frame(&mut self, screen: &Screen) {
        let (cursor, before) = (screen.cursor_point(), std::mem::replace(&mut self.cursor, screen.cursor_point()));
        let is_met = |guess: &Guess| {
            guess.then == cursor && cell(screen, guess.at).0 == guess.shows && (guess.shows != ' ' || cursor != before)
        };
        match self.guesses.iter().position(is_met) {
            _ if !screen.status.is_some_and(|status| status.echoes) => self.give_up(),
            Some(last) => {
                self.trusted |= self.guesses.drain(..=last).next_back().is_some_and(|guess| guess.shows != ' ')
            }
            None if cursor != before => self.give_up(),
            None => {}
        }
    }

    pub(super) fn due(&self) -> Option<Instant> {
        Some(self.guesses.front()?.taken? + ECHO)
    }

    pub(super) fn expire(&mut self, settled: u64, now: Instant) {
        if self.due().is_some_and(|due| due <= now) {
            self.give_up();
        }
        self.taken(settled, now);
    }

    /// The cells to mark, each with where the cursor is after it.
    pub(super) fn shown(&self) -> impl DoubleEndedIterator<Item = (Point, char, Point)> {
        self.guesses.iter().filter(|_| self.trusted).map(|guess| (guess.at, guess.shows, guess.then))
    }
}

#[cfg(test)]
mod tests {
    use zynk_protocol::ids::TerminalId;
    use zynk_protocol::screen::{Cursor, Frame, Row, Size, Status};

    use super::*;

    #[derive(Default)]
    struct Session(Predictor, Screen, u64);

    impl Session {
        fn show(&mut self, line: &str, echoes: bool) -> String {
            let (mut row, cursor) = (Row::default(), Cursor { col: line.len() as u16, ..Cursor::default() });
            row.push(line, &Default::default());
            let status = Status {
                size: Size { cols: 40, rows: 1 },
                extent: Default::default(),
                cursor,
                modes: Default::default(),
                echoes,
            };
            self.1.apply(Frame { terminal: TerminalId(1), status, rows: vec![(0, row)], graphics: None });
            self.0.frame(&self.1);
            self.press("")
        }

        fn press(&mut self, keys: &str) -> String {
            for key in keys.split_whitespace() {
                self.2 += 1;
                self.0.typed(self.2, &Input::Key(key.parse().expect("a key")), &self.1);
            }
            self.0.shown().map(|(_, shows, _)| shows).collect()
        }

        fn trusting() -> Self {
            let mut session = Self::default();
            assert_eq!([session.show("$ ", true), session.press("a b"), session.show("$ a", true)], ["", "", "b"]);
            session
        }
    }

    #[test]
    fn after_one_echo_keys_show_at_once_until_they_are_confirmed() {
        let mut session = Session::trusting();
        assert_eq!(
            [session.press("c backspace d"), session.show("$ abc", true), session.show("$ abd", true)],
            ["bc d", " d", ""]
        );
        assert_eq!(session.press("e"), "e");
    }

    #[test]
    fn a_wrong_or_unanswered_guess_is_withdrawn() {
        assert_eq!(Session::trusting().show("$ a*", true), "");
        let (mut session, now) = (Session::trusting(), Instant::now());
        session.0.taken(2, now);
        session.0.expire(2, now + ECHO);
        assert_eq!(session.press("c"), "");
    }

    #[test]
    fn a_password_never_shows() {
        let mut session = Session::trusting();
        assert_eq!(session.press("enter p w"), "b");
        session.0.taken(session.2, Instant::now());
        // Even where the node cannot tell, as with ssh inside the pane.
        assert_eq!([session.show("Password: ", true), session.press("p w")], ["", ""]);
        let mut session = Session::trusting();
        assert_eq!([session.show("$ ab", false), session.press("p w")], ["", ""]);
    }
}
