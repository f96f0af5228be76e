//! Decides whether a key is the client's or the pane's.

use zynk_protocol::attach::Entry;
use zynk_protocol::input::{Code, Input, Key, Stroke};

use super::app::{App, Mode};
use super::config::keys::{Action, Chord};
use super::images;

impl App {
    pub(super) fn key(&mut self, key: Key) {
        if key.stroke == Stroke::Release {
            let down = self.pressed.extract_if(.., |(code, _)| *code == key.code).last();
            return down.map_or((), |(_, spot)| self.send_input(spot, Input::Key(key)));
        }
        self.pressed.retain(|(code, _)| *code != key.code);
        let is_free = !self.is_modal() && self.mode == Mode::Typing && !self.is_in_copy_mode();
        if key.is_modifier() {
            return if is_free {
                self.pass_on(key)
            };
        }
        self.dismiss_hint();
        let (chord, prefixed) = (Chord::of(&key), self.mode == Mode::Prefix);
        let bound = self
            .keymap
            .find(prefixed, chord)
            .filter(|(action, _)| self.only.is_none() || matches!(action, Action::Detach | Action::CopyMode));
        if is_free && bound.is_none() && chord != self.config.keys.prefix {
            if self.config.keys.remote_image_paste.has(&key) && self.paste_image(images::from_clipboard) {
                return;
            }
            return self.pass_on(key);
        }
        self.view.refresh(false);
        if self.overlay.is_some() {
            self.overlay_key(&key);
        } else if chord == self.config.keys.prefix {
            // The prefix twice is the prefix for the pane. Holding it down is not.
            if prefixed && key.stroke == Stroke::Press {
                self.mode = Mode::Typing;
                self.pass_on(key);
            } else {
                self.mode = Mode::Prefix;
            }
        } else if self.mode == Mode::Resize {
            self.resize_key(&key);
        } else if prefixed || bound.is_some() {
            self.mode = Mode::Typing;
            bound.into_iter().for_each(|(action, index)| self.act(action, index));
        } else if self.mail.is_some() {
            self.mail_key(&key);
        } else {
            self.copy_mode_key(&key);
        }
    }

    fn resize_key(&mut self, key: &Key) {
        match key.code {
            Code::Left | Code::Char('h') => self.act(Action::ResizeLeft, 0),
            Code::Down | Code::Char('j') => self.act(Action::ResizeDown, 0),
            Code::Up | Code::Char('k') => self.act(Action::ResizeUp, 0),
            Code::Right | Code::Char('l') => self.act(Action::ResizeRight, 0),
            _ => self.mode = Mode::Typing,
        }
    }

    fn pass_on(&mut self, key: Key) {
        let Some(spot) = self.place.here().map(|at| at.spot()) else { return };
        self.pressed.push((key.code, spot));
        self.pressed.drain(..self.pressed.len().saturating_sub(16));
        if key.is_modifier() { self.send_input(spot, Input::Key(key)) } else { self.type_here(Input::Key(key)) }
    }

    pub(super) fn paste(&mut self, text: String) {
        match &mut self.overlay {
            Some(overlay) => {
                overlay.paste(&text);
                self.view.refresh(false);
            }
            None if let Some(mail) = &mut self.mail => {
                mail.paste(&text);
                self.view.refresh(false);
            }
            None => {
                if !self.paste_image(|| images::from_paste(&text)) {
                    self.type_here(Input::Paste(text))
                }
            }
        }
    }

    /// Returns whether the pane is on another machine, and there was an image for it.
    fn paste_image(&mut self, find: impl FnOnce() -> Option<Vec<u8>>) -> bool {
        let spot = self.place.here().map(|at| at.spot()).filter(|spot| self.links.is_distant(self.route(spot.node)));
        let image = spot.filter(|_| !self.links.scope.read_only).and_then(|spot| Some((spot, find()?)));
        image.map(|(spot, bytes)| self.enter(spot, Entry::Image(bytes))).is_some()
    }

    /// Typing ends a selection, and returns to the live screen.
    fn type_here(&mut self, input: Input) {
        let Some((spot, terminal)) = self.place.here().map(|at| (at.spot(), at.pane.terminal)) else { return };
        self.stop_copying();
        self.screens.entry(terminal).and_modify(|screen| screen.pinned = None);
        self.send_input(spot, input);
    }
}
