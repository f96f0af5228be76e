//! Tells the user of things: toasts, notifications and sounds.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use zynk_protocol::attach::{Position, Sound};
use zynk_protocol::ids::MessageId;
use zynk_protocol::text;
use zynk_protocol::topology::{AgentStatus, NodeView};

use super::app::App;
use super::config::keys::Action;
use super::config::ui::{Delivery, Switch};
use super::outer::{desktop, tty};
use super::place::Spot;
use super::sound;

const SHOWN_FOR: Duration = Duration::from_secs(6);
const MAX_TOASTS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tone {
    Plain,
    Warning,
    /// It stays until the first key.
    Hint,
    /// It stays until it is mended or clicked.
    Config,
}

pub(super) struct Toast {
    pub(super) title: String,
    pub(super) body: String,
    pub(super) tone: Tone,
    pub(super) position: Position,
    pub(super) target: Option<Spot>,
    pub(super) mail: Option<MessageId>,
    until: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Alerts {
    pub(super) toasts: Vec<Toast>,
    pub(super) last_target: Option<Spot>,
    /// Changes of status to tell of, if they last until then.
    pending: HashMap<Spot, (AgentStatus, Instant)>,
}

impl Alerts {
    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.toasts.iter().filter_map(|toast| toast.until).chain(self.pending.values().map(|(_, due)| *due)).min()
    }
}

impl App {
    fn add_toast(&mut self, title: &str, body: &str, tone: Tone) -> &mut Toast {
        let until = matches!(tone, Tone::Plain | Tone::Warning).then(|| Instant::now() + SHOWN_FOR);
        let (toasts, position) = (&mut self.alerts.toasts, self.config.ui.toast.zynk.position);
        toasts.retain(|toast| toast.title != title);
        toasts.drain(..toasts.len().saturating_sub(MAX_TOASTS - 1));
        self.view.refresh(false);
        toasts.push_mut(Toast {
            title: title.to_owned(),
            body: body.to_owned(),
            tone,
            position,
            target: None,
            mail: None,
            until,
        })
    }

    fn remove_toasts(&mut self, test: impl Fn(&Toast) -> bool) {
        if self.alerts.toasts.extract_if(.., |toast| test(toast)).count() > 0 {
            self.view.refresh(false);
        }
    }

    pub(super) fn toast(&mut self, title: &str, body: &str) {
        self.add_toast(title, body, Tone::Plain);
    }

    pub(super) fn warn(&mut self, title: &str, body: &str) {
        self.add_toast(title, body, Tone::Warning);
    }

    pub(super) fn tell_mail(&mut self, title: &str, body: &str, id: MessageId) {
        self.notify_outside(title, body);
        self.add_toast(title, body, Tone::Plain).mail = Some(id);
    }

    /// Closes the toasts about mail, and returns the newest's message.
    pub(super) fn take_mail_toast(&mut self) -> Option<MessageId> {
        self.alerts.toasts.extract_if(.., |toast| toast.mail.is_some()).last()?.mail
    }

    pub(super) fn tell_copied(&mut self, characters: usize) {
        let settings = self.config.ui.toast.clipboard.clone();
        if settings.enabled {
            let toast = self.add_toast("Copied", &format!("{characters} characters"), Tone::Plain);
            (toast.position, toast.until) = (settings.position, Some(Instant::now() + SHOWN_FOR / 4));
        }
    }

    pub(super) fn report_config(&mut self, problems: &[String]) {
        self.remove_toasts(|toast| toast.tone == Tone::Config);
        if let Some(first) = problems.first() {
            self.add_toast(first, "See all with `zynk config check`.", Tone::Config);
        }
    }

    pub(super) fn greet(&mut self, problems: &[String]) {
        self.report_config(problems);
        let is_first_run = || std::fs::File::create_new(self.folder.join("welcomed")).is_ok();
        if self.only.is_none() && self.config.onboarding.unwrap_or_else(is_first_run) {
            let lines = [
                (Action::SplitVertical, "split"),
                (Action::Detach, "detach; everything runs on"),
                (Action::Help, "all keys"),
            ];
            let lines =
                lines.map(|(action, what)| format!("{}  {what}", self.keymap.shown(action, self.config.keys.prefix)));
            self.add_toast(
                "Welcome to zynk",
                &format!("Start an agent here, and it shows in the sidebar.\n{}", lines.join("\n")),
                Tone::Hint,
            );
        }
    }

    pub(super) fn dismiss_hint(&mut self) {
        self.remove_toasts(|toast| toast.tone == Tone::Hint);
    }

    /// What a script or a program asks to have shown is shown even where agents' changes are not.
    pub(super) fn notify(&mut self, title: &str, body: &str, position: Option<Position>, sound: Sound) {
        let (title, body) = if title.is_empty() { (body, "") } else { (title, body) };
        if !self.notify_outside(title, body) {
            let toast = self.add_toast(title, body, Tone::Plain);
            toast.position = position.unwrap_or(toast.position);
        }
        sound::play(sound, &self.config.ui.sound, &self.folder);
    }

    /// Returns whether the terminal or the desktop was given the notification.
    fn notify_outside(&self, title: &str, body: &str) -> bool {
        let (title, body) = (text::line(title, 120), text::line(body, 240));
        match self.config.ui.toast.delivery {
            // The word in front keeps the text from being read as one of OSC 9's numbered commands.
            Delivery::Terminal => tty::write(&format!("\x1b]9;zynk: {title} {body}\x1b\\")),
            Delivery::System => return desktop::notify(&title, &body),
            Delivery::Off | Delivery::Zynk => return false,
        }
        true
    }

    /// Notes the agents that have just become blocked or done.
    pub(super) fn watch_agents(&mut self, before: &[NodeView]) {
        let due = Instant::now() + Duration::from_secs(self.config.ui.toast.delay_seconds.into());
        for at in self.place.panes().filter(|at| at.status() >= AgentStatus::Done) {
            let earlier =
                before.iter().find(|node| node.id == at.node.id).and_then(|node| node.topology.pane(at.pane.id));
            if earlier.is_some_and(|earlier| earlier.facts.status != at.status()) {
                self.alerts.pending.insert(at.spot(), (at.status(), due));
            }
        }
    }

    pub(super) fn run_alerts(&mut self, now: Instant) {
        self.remove_toasts(|toast| toast.until.is_some_and(|until| until <= now));
        let due: Vec<_> = self.alerts.pending.extract_if(|_, (_, due)| *due <= now).collect();
        for (spot, (status, _)) in due {
            let is_seen = self.present && self.view.terminal_area(spot).is_some();
            let Some(at) = self.place.locate(spot).filter(|at| at.status() == status && !is_seen) else { continue };
            let (what, sound) =
                if status == AgentStatus::Blocked { ("needs you", Sound::Request) } else { ("is done", Sound::Done) };
            let (title, body) =
                (format!("{} {what}", at.title()), format!("{}{}", at.workspace.label, self.suffix(at.node)));
            if self.is_audible(at.pane.facts.agent.as_deref().unwrap_or_default()) {
                sound::play(sound, &self.config.ui.sound, &self.folder);
            }
            if self.config.ui.toast.delivery != Delivery::Off && !self.notify_outside(&title, &body) {
                self.add_toast(
                    &title,
                    &body,
                    if status == AgentStatus::Blocked { Tone::Warning } else { Tone::Plain },
                )
                .target = Some(spot);
            }
            self.alerts.last_target = Some(spot);
        }
    }

    fn is_audible(&self, kind: &str) -> bool {
        let spelled_for = |name: &str| name.replace("github_", "").replace('_', "") == kind;
        let own = self.config.ui.sound.agents.iter().find(|(name, _)| spelled_for(name)).map(|(_, switch)| *switch);
        // Droid plays sounds of its own.
        own.filter(|switch| *switch != Switch::Default).map_or(kind != "droid", |switch| switch == Switch::On)
    }
}
