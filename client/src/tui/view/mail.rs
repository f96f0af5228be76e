//! Draws the messages view: conversations on the left, the chosen one on the right, and a line to type on.

use zynk_protocol::info::message::MessageInfo;
use zynk_protocol::layout::Rect;
use zynk_protocol::message::Status;
use zynk_protocol::text;

use super::Sheet;
use super::boxes::{frame, wrap};
use super::tokens::{Line, Piece};
use crate::prose;
use crate::tui::app::App;
use crate::tui::config::theme::{bold, highlight, on};
use crate::tui::mail::{Mail, Part, Writing};
use crate::tui::mouse::Hit;

/// Below this width, the list and the thread take turns.
const BOTH: u16 = 84;
/// The rest of a longer body is for `zynk message show`.
const MAX_SHOWN: usize = 64 << 10;

fn row(area: Rect, y: usize) -> Rect {
    let rest = area.inset(0, y.min(area.height.into()) as u16, 0, 0);
    Rect { height: rest.height.min(1), ..rest }
}

impl App {
    pub(super) fn draw_mail(&self, sheet: &mut Sheet) {
        let (Some(mail), theme, area) = (&self.mail, &self.theme, self.view.regions.panes) else { return };
        let (bg, quiet) = (theme.panel_bg, on(theme.overlay1, theme.panel_bg));
        frame(&mut sheet.canvas, area, on(theme.accent, bg));
        let title = if mail.query.text.is_empty() {
            " messages ".to_owned()
        } else {
            format!(" messages: {} ", mail.query.text)
        };
        sheet.canvas.text(area.inset(2, 0, 2, 0), &title, bold(on(theme.accent, bg)));
        sheet.hits.push((area, Hit::Mail(mail.part, None)));

        let (body, last) = (area.inset(1, 1, 1, 3), usize::from(area.height.saturating_sub(2)));
        let split = match mail.part {
            _ if body.width >= BOTH => (body.width * 2 / 5).min(56),
            Part::Thread => 0,
            Part::List | Part::Search => body.width,
        };
        self.draw_entries(sheet, mail, Rect { width: split, ..body });
        let divider = u16::from(split > 0);
        (0..body.height * divider)
            .for_each(|y| _ = sheet.canvas.text(body.inset(split, y, 0, 0), "│", on(theme.surface1, bg)));
        self.draw_thread(sheet, mail, body.inset(split + divider, 0, 0, 0));

        let (above, bottom) = (row(area.inset(2, 0, 2, 0), last.saturating_sub(1)), row(area.inset(2, 0, 2, 0), last));
        sheet.canvas.text(above, &"─".repeat(above.width.into()), on(theme.surface1, bg));
        let (label, field) = match &mail.writing {
            Some((Writing::Addressee, field)) => ("to".to_owned(), field),
            Some((Writing::New(to), field)) => (format!("to {to} ›"), field),
            Some((Writing::Reply(_), field)) => ("reply ›".to_owned(), field),
            Some((Writing::Edit(_), field)) => ("edit ›".to_owned(), field),
            None if mail.part == Part::Search => ("search ›".to_owned(), &mail.query),
            None => {
                let is_queued =
                    mail.thread.get(mail.selected).is_some_and(|message| message.delivery_status == Status::Queued);
                if is_queued {
                    sheet.canvas.text(above.inset(1, 0, 0, 0), " e edit · x cancel · u release ", quiet);
                }
                sheet.canvas.text(bottom, "/ search · c new · r reply · g sender · q close", quiet);
                return;
            }
        };
        let hint = match &mail.writing {
            Some((Writing::Addressee, _)) => format!(" tab: {} ", self.addresses(&field.text).join("  ")),
            Some(_) => " enter sends · alt+enter breaks the line · esc drops it ".to_owned(),
            None => String::new(),
        };
        sheet.canvas.text(above.inset(1, 0, 0, 0), &hint, quiet);
        self.draw_field(sheet, bottom, &label, field);
    }

    fn draw_entries(&self, sheet: &mut Sheet, mail: &Mail, area: Rect) {
        let (theme, bg, room) = (&self.theme, self.theme.panel_bg, usize::from(area.height / 2));
        sheet.hits.push((area, Hit::Mail(Part::List, None)));
        if mail.entries.is_empty() {
            sheet.canvas.text(
                area.inset(1, 0, 0, 0),
                mail.problem.as_deref().unwrap_or("no messages"),
                on(theme.overlay0, bg),
            );
        }
        for (slot, (index, entry)) in
            (0..room).zip(mail.entries.iter().enumerate().skip((mail.chosen + 1).saturating_sub(room)))
        {
            let (message, both) = (&entry.message, Rect { height: 2, ..row(area, 2 * slot) });
            let count =
                if message.conversation_seq > 1 { format!("#{} ", message.conversation_seq) } else { String::new() };
            let right =
                vec![Piece::fixed(format!("{count}{}", prose::age(message.created_at)), on(theme.overlay1, bg))];
            Line { left: vec![Piece::flexible(prose::parties(message), on(theme.text, bg))], right }
                .draw(&mut sheet.canvas, row(both, 0).inset(1, 0, 1, 0));
            let style = |matched| if matched { bold(on(theme.yellow, bg)) } else { on(theme.overlay1, bg) };
            entry.line.iter().fold(row(both, 1).inset(1, 0, 1, 0), |rest, (piece, matched)| {
                sheet.canvas.text(rest, piece, style(*matched))
            });
            if index == mail.chosen {
                let colour = if mail.part == Part::Thread { theme.surface0 } else { theme.selection_bg };
                sheet.canvas.restyle(both, |style| highlight(style, colour));
            }
            sheet.hits.push((both, Hit::Mail(Part::List, Some(index))));
        }
    }

    fn message_lines(&self, message: &MessageInfo, width: u16) -> Vec<Line> {
        let (theme, bg) = (&self.theme, self.theme.panel_bg);
        let colour = match message.delivery_status {
            Status::Queued => theme.yellow,
            Status::Submitted | Status::Received => theme.green,
            Status::Failed | Status::Unconfirmed | Status::Drafted => theme.red,
        };
        let status = prose::status_words(message.delivery_status, message.reason, message.cause.as_deref());
        let heading = Line {
            left: vec![Piece::flexible(prose::parties(message), bold(on(theme.text, bg)))],
            right: vec![Piece::flexible(status, on(colour, bg))],
        };
        let plain = |text: &str, colour| Line {
            left: vec![Piece::flexible(text.trim_end(), on(colour, bg))],
            right: Vec::new(),
        };
        let facts = plain(&(prose::local_time(message.created_at) + &prose::circumstances(message)), theme.overlay0);
        let body = message.body.as_deref().unwrap_or(prose::FORGOTTEN);
        let mut shown = text::inert(&body[..body.floor_char_boundary(MAX_SHOWN)]).replace('\t', "    ");
        shown.extend((body.len() > MAX_SHOWN).then(|| format!("\n… zynk message show {}", message.message_id)));
        [heading, facts]
            .into_iter()
            .chain(wrap(&shown, width).map(|line| plain(line, theme.subtext0)))
            .chain([Line::default()])
            .collect()
    }

    /// The selected message, those after it, and as many before it as there is room for.
    fn draw_thread(&self, sheet: &mut Sheet, mail: &Mail, area: Rect) {
        let (room, mut lines) = (usize::from(area.height), Vec::new());
        let of = |index: usize| {
            self.message_lines(&mail.thread[index], area.width.saturating_sub(3))
                .into_iter()
                .map(move |line| (index, line))
        };
        sheet.hits.push((area, Hit::Mail(Part::Thread, None)));
        if mail.thread.is_empty() || area.width == 0 {
            return;
        }
        lines.extend(of(mail.selected));
        lines.drain(..mail.scroll.min(lines.len().saturating_sub(room)));
        let before: Vec<_> =
            (0..mail.selected).rev().flat_map(|index| of(index).rev()).take(room.saturating_sub(lines.len())).collect();
        lines.extend(
            (mail.selected + 1..mail.thread.len())
                .flat_map(of)
                .take(room.saturating_sub(lines.len() + before.len().min(room / 3))),
        );
        let kept = room.saturating_sub(lines.len());
        for (y, (index, line)) in before.into_iter().take(kept).rev().chain(lines).take(room).enumerate() {
            line.draw(&mut sheet.canvas, row(area, y).inset(2, 0, 1, 0));
            if index == mail.selected && !line.left.is_empty() {
                let colour = if mail.part == Part::Thread { self.theme.accent } else { self.theme.surface1 };
                sheet.canvas.text(row(area, y), "▌", on(colour, self.theme.panel_bg));
            }
            sheet.hits.push((row(area, y), Hit::Mail(Part::Thread, Some(index))));
        }
    }
}
