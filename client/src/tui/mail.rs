//! The messages view: the mesh's conversations, a live thread, search, and writing as the user.

use zynk_protocol::calls::Reply;
use zynk_protocol::calls::message::{Cancel, Conversations, Edit, Query, Release, Send, Show, Thread, Watch};
use zynk_protocol::ids::MessageId;
use zynk_protocol::info::message::MessageInfo;
use zynk_protocol::input::{Code, Key, Mods};
use zynk_protocol::{Result, address, text};

use super::app::App;
use super::config::keys::Action;
use super::field::Field;
use super::links::Then;
use crate::prose;

const MAX_LINE: usize = 400;
const PAGE: usize = 10;

/// What an answer is to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Ask {
    List,
    Thread,
    Change,
    /// What the user typed is kept until this has succeeded.
    Write,
    Amend,
    Arrival,
}

/// A conversation by its last message, or a search result.
pub(super) struct Entry {
    pub(super) message: MessageInfo,
    /// Pieces of a line, each with whether it matched.
    pub(super) line: Vec<(String, bool)>,
}

#[derive(Clone)]
pub(super) enum Writing {
    Addressee,
    New(String),
    Reply(MessageId),
    Edit(MessageId),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Part {
    #[default]
    List,
    Thread,
    Search,
}

#[derive(Default)]
pub(super) struct Mail {
    pub(super) entries: Vec<Entry>,
    pub(super) chosen: usize,
    pub(super) thread: Vec<MessageInfo>,
    pub(super) selected: usize,
    /// How many of the selected message's lines are scrolled past.
    pub(super) scroll: usize,
    pub(super) part: Part,
    pub(super) query: Field,
    pub(super) writing: Option<(Writing, Field)>,
    /// Why nothing is listed.
    pub(super) problem: Option<String>,
    /// The message to select once it has been read.
    wanted: Option<MessageId>,
    revision: Option<u64>,
    is_list_fresh: bool,
    is_thread_fresh: bool,
}

impl Mail {
    pub(super) fn choose(&mut self, index: usize) {
        self.chosen = index.min(self.entries.len().saturating_sub(1));
        self.wanted = self.entries.get(self.chosen).map(|entry| entry.message.message_id);
        self.is_thread_fresh = false;
    }

    pub(super) fn select(&mut self, index: usize) {
        (self.selected, self.scroll) = (index.min(self.thread.len().saturating_sub(1)), 0);
    }

    pub(super) fn step(&mut self, by: isize) {
        match self.part {
            Part::Thread => self.select(self.selected.saturating_add_signed(by)),
            Part::List | Part::Search => self.choose(self.chosen.saturating_add_signed(by)),
        }
    }

    pub(super) fn paste(&mut self, text: &str) {
        match &mut self.writing {
            Some((Writing::Addressee, field)) => field.insert_line(text, MAX_LINE),
            Some((_, field)) => field.insert(&text.replace("\r\n", "\n").replace('\r', "\n")),
            None if self.part == Part::Search => {
                self.query.insert_line(text, MAX_LINE);
                self.start_over();
            }
            None => {}
        }
    }

    fn start_over(&mut self) {
        (self.is_list_fresh, self.wanted, self.chosen) = Default::default();
        self.thread.clear();
    }

    /// The conversation that is being read stays chosen, wherever it has moved to.
    fn list(&mut self, entries: Vec<Entry>) {
        let (before, reading) = (
            self.entries.get(self.chosen).map(|entry| entry.message.message_id),
            self.thread.first().map(|first| first.conversation_id),
        );
        let find = |test: &dyn Fn(&MessageInfo) -> bool| entries.iter().position(|entry| test(&entry.message));
        let kept = find(&|message| Some(message.message_id) == self.wanted.or(before))
            .filter(|_| self.wanted.is_some() || reading.is_some())
            .or(find(&|message| Some(message.conversation_id) == reading));
        (self.entries, self.problem) = (entries, None);
        match kept {
            Some(index) => self.chosen = index,
            None if self.wanted.is_none() => self.choose(0),
            None => {}
        }
    }

    fn read(&mut self, thread: Vec<MessageInfo>) {
        let is_at_end = self.selected + 1 >= self.thread.len() && thread.len() > self.thread.len() && self.scroll == 0;
        self.thread = thread;
        match self.thread.iter().position(|message| Some(message.message_id) == self.wanted) {
            Some(index) => (self.wanted, self.selected, self.scroll) = (None, index, 0),
            None if is_at_end || self.selected >= self.thread.len() => self.select(usize::MAX),
            None => {}
        }
    }
}

impl App {
    /// Opens the view, at a message if one is given.
    pub(super) fn open_mail(&mut self, wanted: Option<MessageId>) {
        let part = if wanted.is_some() { Part::Thread } else { Part::List };
        self.mail = Some(Mail { wanted, part, ..Mail::default() });
    }

    pub(super) fn mail_has_come(&mut self, id: MessageId) {
        self.links.call(None, &Show { message_id: id.to_string() }, Then::Mail(Ask::Arrival));
    }

    /// Asks for whatever is out of date, one thing of a kind at a time.
    pub(super) fn run_mail(&mut self) {
        let (Some(mail), links) = (&mut self.mail, &mut self.links) else { return };
        let [listing, reading, watching] =
            [Ask::List, Ask::Thread, Ask::Change].map(|ask| links.awaits(|then| then == Then::Mail(ask)));
        if links.is_lost(None) {
            return (mail.is_list_fresh, mail.is_thread_fresh) = (false, false);
        }
        if !listing && !std::mem::replace(&mut mail.is_list_fresh, true) {
            let (text, then) = (mail.query.text.clone(), Then::Mail(Ask::List));
            match text.trim().is_empty() {
                true => links.call(None, &Conversations { limit: None }, then),
                false => links.call(
                    None,
                    &Query {
                        text,
                        filters: Default::default(),
                        limit: Some(50),
                        exact: false,
                        ranking: Default::default(),
                    },
                    then,
                ),
            }
        } else if !listing && !watching && mail.problem.is_none() {
            links.call(None, &Watch { after: mail.revision }, Then::Mail(Ask::Change));
        }
        if let Some(id) = mail.wanted.or(mail.thread.first().map(|first| first.message_id))
            && !reading
            && !std::mem::replace(&mut mail.is_thread_fresh, true)
        {
            links.call(None, &Thread { id: id.to_string() }, Then::Mail(Ask::Thread));
        }
    }

    pub(super) fn mail_answered(&mut self, ask: Ask, outcome: Result<Reply>) {
        match (ask, outcome, &mut self.mail) {
            (Ask::Arrival, Ok(Reply::Message { message, .. }), None) => {
                let keys = self.keymap.shown(Action::Messages, self.config.keys.prefix);
                let start = text::line(
                    message.body.as_deref().unwrap_or_default().trim().lines().next().unwrap_or_default(),
                    140,
                );
                self.tell_mail(
                    &format!("Message from {}", message.from),
                    &format!("{start}\n{keys} opens it"),
                    message.message_id,
                );
            }
            (Ask::Arrival, ..) | (.., None) => {}
            (Ask::Write | Ask::Amend, Err(error), _) => {
                self.warn(&error.message, error.next.as_deref().unwrap_or_default())
            }
            (_, Err(error), Some(mail)) => mail.problem = Some(error.message),
            (_, Ok(Reply::MessageRevision { revision }), Some(mail)) => {
                (mail.revision, mail.is_list_fresh, mail.is_thread_fresh) = (Some(revision), false, false);
            }
            (Ask::Write, Ok(reply), Some(mail)) => {
                if let Reply::MessageSent { sent } = reply {
                    mail.query = Field::default();
                    mail.start_over();
                    (mail.wanted, mail.is_thread_fresh) = (Some(sent.message_id), false);
                }
                mail.writing = None;
            }
            (_, Ok(Reply::ZynkQueryResult { results, .. }), Some(mail)) => {
                mail.list(
                    results.into_iter().map(|hit| Entry { line: prose::snippet(&hit), message: hit.message }).collect(),
                );
            }
            (_, Ok(Reply::MessageList { messages, .. }), Some(mail)) => {
                let line = |message: &MessageInfo| {
                    vec![(message.body.as_deref().unwrap_or(prose::FORGOTTEN).replace('\n', " "), false)]
                };
                mail.list(messages.into_iter().map(|message| Entry { line: line(&message), message }).collect());
            }
            (_, Ok(Reply::ZynkThreadResult { messages, .. }), Some(mail)) => mail.read(messages),
            _ => {}
        }
    }

    pub(super) fn mail_key(&mut self, key: &Key) {
        let (Some(mail), key) = (&mut self.mail, key.without_keypad()) else { return };
        if mail.writing.is_some() {
            return self.writing_key(&key);
        }
        let (message, amend) = (mail.thread.get(mail.selected).cloned(), Then::Mail(Ask::Amend));
        match (key.code, key.typed().filter(|_| mail.part != Part::Search), message) {
            (Code::Up, ..) | (_, Some('k'), _) => mail.step(-1),
            (Code::Down, ..) | (_, Some('j'), _) => mail.step(1),
            (Code::PageUp, ..) => mail.scroll = mail.scroll.saturating_sub(PAGE),
            (Code::PageDown, ..) | (_, Some(' '), _) => mail.scroll += PAGE,
            (Code::Enter | Code::Tab, ..) if mail.part == Part::Search => mail.part = Part::List,
            (Code::Escape, ..)
                if mail.part == Part::Search || mail.part == Part::List && !mail.query.text.is_empty() =>
            {
                (mail.part, mail.query) = Default::default();
                mail.start_over();
            }
            _ if mail.part == Part::Search => {
                let typed = mail.query.edit(&key);
                mail.paste(&typed);
            }
            (Code::Escape | Code::Tab | Code::Left, ..) | (_, Some('h'), _) if mail.part == Part::Thread => {
                mail.part = Part::List
            }
            (Code::Enter | Code::Tab | Code::Right, _, Some(_)) | (_, Some('l'), Some(_)) => mail.part = Part::Thread,
            (Code::Escape, ..) | (_, Some('q'), _) => self.mail = None,
            (_, Some('/'), _) => mail.part = Part::Search,
            (_, Some('c'), _) => mail.writing = Some((Writing::Addressee, Field::default())),
            (_, Some('r'), Some(message)) => {
                mail.writing = Some((Writing::Reply(message.message_id), Field::default()))
            }
            (_, Some('e'), Some(message)) => {
                mail.writing = Some((Writing::Edit(message.message_id), message.body.unwrap_or_default().into()))
            }
            (_, Some('x'), Some(message)) => {
                self.links.call(None, &Cancel { message_id: message.message_id.to_string() }, amend)
            }
            (_, Some('u'), Some(message)) => {
                self.links.call(None, &Release { message_id: message.message_id.to_string() }, amend)
            }
            (_, Some('g'), Some(message)) => self.go_to_sender(&message),
            _ => {}
        }
    }

    fn go_to_sender(&mut self, message: &MessageInfo) {
        let (name, node) = address::split(&message.from);
        let by_name = || {
            self.place.panes().find(|at| Some(at.node.name.as_str()) == node && at.pane.name.as_deref() == Some(name))
        };
        let found = self
            .place
            .panes()
            .find(|at| Some(at.pane.terminal) == message.from_terminal_id)
            .or_else(by_name)
            .map(|at| at.spot());
        match found {
            Some(_) => self.go(found),
            None => self.toast(&format!("{} has no pane", message.from), ""),
        }
    }

    /// The addresses that start with what has been typed.
    pub(super) fn addresses(&self, start: &str) -> Vec<String> {
        let agents = self.place.panes().filter(|at| at.pane.is_participant());
        agents
            .map(|at| format!("{}{}", at.pane.participant(), self.suffix(at.node)))
            .filter(|address| address.starts_with(start))
            .collect()
    }

    fn writing_key(&mut self, key: &Key) {
        let typed =
            self.mail.iter().flat_map(|mail| &mail.writing).find(|(writing, _)| matches!(writing, Writing::Addressee));
        let completion = typed.and_then(|(_, field)| self.addresses(&field.text).into_iter().next());
        let (Some(mail), then) = (&mut self.mail, Then::Mail(Ask::Write)) else { return };
        let Some((writing, field)) = mail.writing.as_mut().filter(|_| !self.links.awaits(|awaited| awaited == then))
        else {
            return;
        };
        let (body, is_plain) = (field.text.clone(), key.mods.without_locks().is_empty());
        match (key.code, writing.clone()) {
            (Code::Escape, _) => mail.writing = None,
            (Code::Tab, Writing::Addressee) => *field = completion.unwrap_or(body).into(),
            (Code::Enter, Writing::Addressee) => {
                (*writing, *field) = (Writing::New(body.trim().to_owned()), Field::default())
            }
            (Code::Enter, Writing::New(to)) if is_plain => self.links.call(None, &Send::new(to, body), then),
            (Code::Enter, Writing::Reply(id)) if is_plain => {
                self.links.call(None, &Send { reply: true, ..Send::new(id.to_string(), body) }, then)
            }
            (Code::Enter, Writing::Edit(id)) if is_plain => {
                self.links.call(None, &Edit { message_id: id.to_string(), body }, then)
            }
            (Code::Enter, _) => field.insert("\n"),
            (Code::Char('j'), _) if key.mods.contains(Mods::CTRL) => mail.paste("\n"),
            _ => {
                let typed = field.edit(key);
                mail.paste(&typed);
            }
        }
    }
}
