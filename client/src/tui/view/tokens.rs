//! Turns a configured row of tokens into styled text, and fits it to a width.

use zynk_protocol::layout::Rect;
use zynk_protocol::screen::{Attrs, Color, Style};
use zynk_protocol::topology::{AgentStatus, ContextUse, NodeView, Workspace};

use super::Sheet;
use crate::tui::app::App;
use crate::tui::config::theme::on;
use crate::tui::config::ui::{Field, Indicators, Rows, Token};
use crate::tui::outer::canvas::{Canvas, shortened, width};
use crate::tui::place::Located;

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];

pub(super) struct Piece {
    pub(super) text: String,
    pub(super) style: Style,
    /// It may be shortened.
    pub(super) flexible: bool,
}

impl Piece {
    pub(super) fn fixed(text: impl Into<String>, style: Style) -> Self {
        Self { text: text.into(), style, flexible: false }
    }

    pub(super) fn flexible(text: impl Into<String>, style: Style) -> Self {
        Self { text: text.into(), style, flexible: true }
    }
}

#[derive(Default)]
pub(super) struct Line {
    pub(super) left: Vec<Piece>,
    pub(super) right: Vec<Piece>,
}

impl Line {
    /// The longest flexible piece gives way first.
    pub(super) fn draw(&self, canvas: &mut Canvas, area: Rect) {
        let pieces = || self.left.iter().chain(&self.right);
        let mut widths: Vec<u16> = pieces().map(|piece| width(&piece.text).min(area.width)).collect();
        let room = area.width.saturating_sub(u16::from(!self.right.is_empty()));
        while widths.iter().sum::<u16>() > room
            && let Some((longest, _)) = widths
                .iter_mut()
                .zip(pieces())
                .filter(|(width, piece)| piece.flexible && **width > 0)
                .max_by_key(|(width, _)| **width)
        {
            *longest -= 1;
        }
        let (mut rest, right_width) = (area, widths[self.left.len()..].iter().sum::<u16>());
        for (index, (piece, width)) in pieces().zip(widths).enumerate() {
            if index == self.left.len() {
                rest = rest.inset(rest.width.saturating_sub(right_width), 0, 0, 0);
            }
            rest = canvas.text(rest, &shortened(&piece.text, width), piece.style);
        }
    }
}

/// What a row is about: a workspace, or an agent in one.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub(super) node: &'a NodeView,
    pub(super) workspace: &'a Workspace,
    pub(super) agent: Option<Located<'a>>,
    pub(super) active: bool,
}

impl App {
    pub(super) fn status_color(&self, status: AgentStatus) -> Color {
        match status {
            AgentStatus::Blocked => self.theme.red,
            AgentStatus::Done => self.theme.teal,
            AgentStatus::Working => self.theme.yellow,
            AgentStatus::Idle => self.theme.green,
            AgentStatus::Unknown => self.theme.overlay0,
        }
    }

    pub(super) fn icon(&self, sheet: &mut Sheet, status: AgentStatus, bg: Color) -> Piece {
        // Without colours, the dots would all look alike.
        let symbols = self.config.ui.status_indicators == Indicators::Symbols || !self.theme.has_color();
        let mark = match (status, symbols) {
            (AgentStatus::Working, _) if self.config.ui.working_animation => {
                sheet.spinning = true;
                SPINNER[sheet.turns as usize % SPINNER.len()]
            }
            (AgentStatus::Unknown, _) => "·",
            (AgentStatus::Idle, _) => "○",
            (_, false) => "●",
            (AgentStatus::Working, true) => "◐",
            (AgentStatus::Blocked, true) => "!",
            (AgentStatus::Done, true) => "✓",
        };
        Piece::fixed(mark, on(self.status_color(status), bg))
    }

    fn piece(&self, sheet: &mut Sheet, token: &Token, subject: Subject) -> Option<Piece> {
        let (Subject { node, workspace, agent, active }, theme) = (subject, &self.theme);
        let status =
            agent.map_or(if node.online { workspace.status(None) } else { AgentStatus::Unknown }, |at| at.status());
        let (main, minor) = (if active { theme.text } else { theme.subtext0 }, theme.overlay1);
        let metadata = agent.map(|at| &at.pane.facts.metadata);
        let (text, color) = match token.field {
            None => (metadata.map_or(&workspace.tokens, |metadata| &metadata.tokens).get(&token.name)?.clone(), minor),
            Some(field) => match field {
                Field::StateIcon => (self.icon(sheet, status, theme.sidebar_bg).text, self.status_color(status)),
                Field::StateText if !node.online => ("offline".to_owned(), minor),
                Field::StateText if status == AgentStatus::Unknown => return None,
                Field::StateText => {
                    let label = metadata.and_then(|metadata| metadata.state_labels.get(&status).cloned());
                    (
                        label.unwrap_or_else(|| status.to_string()),
                        if status == AgentStatus::Idle { minor } else { self.status_color(status) },
                    )
                }
                Field::Workspace => (workspace.label.clone(), if agent.is_none() { main } else { minor }),
                Field::Agent => (agent?.title().to_owned(), main),
                Field::Tab => (workspace.tab_label(agent?.tab()?), minor),
                Field::Pane => {
                    (metadata?.title.clone().or(agent?.pane.label.clone()).unwrap_or(agent?.pane.id.to_string()), minor)
                }
                Field::Project => (workspace.project.clone()?, minor),
                Field::Notice => (agent?.pane.facts.notice.clone()?, theme.peach),
                Field::Context => {
                    let ContextUse { used, limit } = agent?.pane.facts.context?;
                    let words: Vec<_> =
                        [used].into_iter().chain(limit).map(|tokens| format!("{}k", tokens.div_ceil(1000))).collect();
                    (
                        words.join(" / "),
                        if limit.is_some_and(|limit| used >= limit - limit / 5) { theme.peach } else { minor },
                    )
                }
                Field::Node => (node.name.clone(), minor),
                Field::TerminalTitle | Field::TerminalTitleStripped => (agent?.pane.facts.title.clone()?, minor),
                Field::Branch => (workspace.git.as_ref()?.branch.clone(), if active { theme.mauve } else { minor }),
                Field::GitStatus => {
                    let git = workspace.git.as_ref()?;
                    let counts = [("↑", git.ahead), ("↓", git.behind), ("±", git.changed)]
                        .into_iter()
                        .filter(|(_, count)| *count > 0);
                    (
                        Some(counts.map(|(mark, count)| format!("{mark}{count}")).collect::<Vec<_>>().join(" "))
                            .filter(|text| !text.is_empty())?,
                        theme.peach,
                    )
                }
            },
        };
        let mut style =
            on(if node.online { token.fg.map_or(color, |paint| paint.0) } else { theme.overlay0 }, theme.sidebar_bg);
        style.attrs.set(Attrs::BOLD, token.bold.unwrap_or(active && color == main));
        style.attrs.set(Attrs::DIM, token.dim.unwrap_or(!node.online && !theme.has_color()));
        Some(Piece {
            text,
            style,
            flexible: !matches!(
                token.field,
                Some(Field::StateIcon | Field::StateText | Field::GitStatus | Field::Context)
            ),
        })
    }

    /// A row with nothing to show is left out, but a subject always has one line.
    pub(super) fn lines(&self, sheet: &mut Sheet, rows: &Rows, subject: Subject) -> Vec<Line> {
        let (mut lines, gap) =
            (Vec::<Line>::new(), |text| Piece::fixed(text, on(self.theme.overlay0, self.theme.sidebar_bg)));
        for row in &rows.0 {
            let (mut line, mut before) = (Line::default(), None);
            for (index, token) in row.iter().enumerate() {
                let Some(piece) = self.piece(sheet, token, subject) else { continue };
                match (before, token.field) {
                    (Some(_), Some(Field::StateText)) if index + 1 == row.len() => {
                        line.right.push(piece);
                        continue;
                    }
                    (None, field) if !lines.is_empty() && field != Some(Field::StateIcon) => line.left.push(gap("  ")),
                    (None, _) => {}
                    (Some(Some(Field::StateIcon)), _) | (_, Some(Field::GitStatus)) => line.left.push(gap(" ")),
                    _ => line.left.push(gap(" · ")),
                }
                line.left.push(piece);
                before = Some(token.field);
            }
            lines.extend(before.map(|_| line));
        }
        lines.resize_with(lines.len().max(1), Line::default);
        if let Some(waiting) = subject.agent.map(|at| at.pane.facts.waiting).filter(|waiting| *waiting > 0) {
            let space = if lines[0].right.is_empty() { "" } else { " " };
            lines[0]
                .right
                .insert(0, Piece::fixed(format!("»{waiting}{space}"), on(self.theme.blue, self.theme.sidebar_bg)));
        }
        lines
    }
}
