//! One reader of events: a connection that has subscribed, a wait, or the plugins' hooks.

use std::io;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use zynk_protocol::calls::events::{EventsWait, Subscribe, Subscription};
use zynk_protocol::calls::{Call, Reply, Request, Response};
use zynk_protocol::ids::NodeId;
use zynk_protocol::info::event::EventKind;
use zynk_protocol::screen::{Format, Source};
use zynk_protocol::{Error, Result};

use super::{Event, Recent, changes, gap, shaped};
use crate::api::connection::{Reader, Writer, has_hung_up};
use crate::api::context::Context;
use crate::api::handlers::{system, terminals, turns};
use crate::api::{dispatch, routing};

const REPLAYED: u64 = 512;
const MAX_SUBSCRIPTIONS: usize = 256;
const BATCH: usize = 256;

/// A place in the order of events.
pub(in crate::api) struct Cursor {
    recent: watch::Receiver<Recent>,
    after: u64,
}

impl Cursor {
    pub(in crate::api) fn new(cx: &Context, after: u64) -> Self {
        Self { recent: cx.node.events.recent.subscribe(), after }
    }

    /// The next few, or `None` if some are no longer kept. It then goes on with the oldest that is.
    pub(in crate::api) async fn next(&mut self) -> Option<Vec<Arc<Event>>> {
        let recent = self.recent.wait_for(|recent| recent.last() != self.after).await.ok()?;
        if !(recent.before..recent.last()).contains(&self.after) {
            self.after = recent.before;
            return None;
        }
        let events: Vec<_> =
            recent.events.range((self.after - recent.before) as usize..).take(BATCH).cloned().collect();
        self.after += events.len() as u64;
        Some(events)
    }
}

struct Subscriber {
    cx: Context,
    cursor: Cursor,
    wanted: Vec<(Vec<EventKind>, Subscription)>,
    /// The lines of the two kinds that are sampled for this subscriber alone, and so have no number.
    sampled: mpsc::Receiver<Value>,
    _samplers: JoinSet<Result<()>>,
}

fn kinds_of(name: &str) -> Result<Vec<EventKind>> {
    let plain = name.replace('.', "_");
    let fits = |kind: &&EventKind| {
        let own = kind.as_str().replace('.', "_");
        plain.strip_suffix('*').map_or(own == plain, |start| own.starts_with(start))
    };
    Some(EventKind::ALL.iter().filter(fits).copied().collect::<Vec<_>>()).filter(|kinds| !kinds.is_empty()).ok_or_else(
        || {
            let all: Vec<_> = EventKind::ALL.iter().map(|kind| kind.as_str()).collect();
            Error::invalid_params(format!("there is no event {name:?}")).next(format!("use one of: {}", all.join(", ")))
        },
    )
}

/// Tells of the last line that matches, or of the scroll position, whenever that differs from before.
fn sampler(
    cx: Context,
    kind: EventKind,
    wish: Subscription,
    out: mpsc::Sender<Value>,
) -> Result<impl Future<Output = Result<()>>> {
    let pane =
        cx.pane(wish.pane_id.as_deref().ok_or_else(|| Error::invalid_params(format!("{kind} needs a pane_id")))?)?;
    let pattern = match (kind, &wish.r#match) {
        (EventKind::PaneScrollChanged, _) => None,
        (_, pattern) => Some(terminals::compile(
            pattern.as_ref().ok_or_else(|| Error::invalid_params(format!("{kind} needs a match")))?,
        )?),
    };
    let source = wish.source.filter(|source| *source != Source::Recent).unwrap_or(Source::RecentUnwrapped);
    let (mut published, mut last) = (cx.terminal(&pane)?.published, json!(cx.describe().pane(pane.id)?.scroll));
    Ok(async move {
        loop {
            published.mark_unchanged();
            let (started, pane) = (tokio::time::Instant::now(), cx.pane(&pane.terminal.to_string())?);
            let (key, data) = match &pattern {
                Some(pattern) => {
                    let read = terminals::read_pane(&cx, &pane, source, wish.lines, Format::Text).await?;
                    let line = read.text.lines().rfind(|line| pattern.is_match(line));
                    ("matched_line", json!({ "pane_id": pane.id, "matched_line": line, "read": read }))
                }
                None => (
                    "scroll",
                    json!({ "pane_id": pane.id, "workspace_id": pane.id.workspace, "scroll": cx.describe().pane(pane.id)?.scroll }),
                ),
            };
            let rested = started + started.elapsed() * 5;
            if std::mem::replace(&mut last, data[key].clone()) != last && !last.is_null() {
                out.send(shaped(kind, data)).await.map_err(Error::internal)?;
            }
            published.changed().await.map_err(Error::internal)?;
            if rested > tokio::time::Instant::now() {
                tokio::time::sleep_until(rested).await;
            }
        }
    })
}

impl Subscriber {
    fn new(cx: &Context, wishes: Vec<Subscription>, after: u64) -> Result<Self> {
        if !(1..=MAX_SUBSCRIPTIONS).contains(&wishes.len()) {
            return Err(Error::invalid_params(format!("a connection takes 1 to {MAX_SUBSCRIPTIONS} subscriptions")));
        }
        let ((out, sampled), mut samplers, mut wanted) = (mpsc::channel(4), JoinSet::new(), Vec::new());
        for mut wish in wishes {
            wish.pane_id = wish.pane_id.map(|id| cx.pane(&id).map(|pane| pane.id.to_string())).transpose()?;
            match kinds_of(&wish.r#type)?[..] {
                [kind @ (EventKind::PaneOutputMatched | EventKind::PaneScrollChanged)] => {
                    drop(samplers.spawn(sampler(cx.clone(), kind, wish, out.clone())?))
                }
                ref kinds => wanted.push((kinds.to_vec(), wish)),
            }
        }
        Ok(Self { cx: cx.clone(), cursor: Cursor::new(cx, after), wanted, sampled, _samplers: samplers })
    }

    fn wants(&self, event: &Event) -> bool {
        let fits = |(kinds, wish): &(Vec<EventKind>, Subscription)| {
            let mut ids = [&wish.workspace_id, &wish.tab_id, &wish.pane_id, &wish.message_id].into_iter().flatten();
            let has_status = |wanted| event.status.is_some_and(|status| turns::meets(status, &[wanted]));
            event.kind.is_none_or(|kind| {
                kinds.contains(&kind)
                    && ids.all(|id| event.about.split(' ').any(|about| about == id))
                    && wish.agent_status.is_none_or(has_status)
            })
        };
        event.session.as_deref().is_none_or(|session| session == self.cx.session()) && self.wanted.iter().any(fits)
    }

    /// One or more lines.
    async fn next(&mut self) -> String {
        loop {
            let lines = tokio::select! {
                Some(event) = self.sampled.recv() => format!("{event}\n"),
                events = self.cursor.next() => match events {
                    Some(events) => events.iter().filter(|event| self.wants(event)).map(|event| &*event.line).collect(),
                    None => {
                        let mut line = gap("the events before this number are no longer kept");
                        line["seq"] = self.cursor.after.into();
                        format!("{line}\n")
                    }
                },
            };
            if !lines.is_empty() {
                return lines;
            }
        }
    }
}

pub(in crate::api) async fn wait(
    cx: &Context,
    EventsWait { match_event: wish, timeout_ms }: EventsWait,
) -> Result<Reply> {
    let kind = EventKind::PaneAgentStatusChanged;
    cx.tell_changes();
    let mut subscriber = Subscriber::new(cx, vec![wish.clone()], cx.node.events.last())?;
    let Some((id, wanted)) =
        wish.pane_id.zip(wish.agent_status).filter(|_| subscriber.wanted.iter().any(|(kinds, _)| *kinds == [kind]))
    else {
        let lines = cx.within(timeout_ms, "the event", async { Ok(subscriber.next().await) }).await?;
        return Ok(Reply::WaitMatched {
            event: serde_json::from_str(lines.lines().next().unwrap_or_default()).map_err(Error::internal)?,
        });
    };
    let terminal = cx.terminal(&cx.pane(&id)?)?;
    terminal.fresh_facts().await?;
    let seen = cx
        .within(timeout_ms, "the status", turns::watch(&terminal, |seen| turns::meets(seen.facts.status, &[wanted])))
        .await?;
    Ok(Reply::WaitMatched {
        event: shaped(kind, changes::status(cx.pane(&terminal.terminal.to_string())?.id, &seen.facts)),
    })
}

fn accept(cx: &Context, request: Request) -> Result<(Subscriber, Reply)> {
    dispatch::admit(cx, Subscribe::METHOD, Subscribe::RIGHT)?;
    let call: Subscribe = dispatch::parse_params(request)?;
    cx.tell_changes();
    let (oldest, last) = (cx.node.events.recent.borrow().before, cx.node.events.last());
    let seq = if call.snapshot { last } else { call.after.unwrap_or(oldest.max(last.saturating_sub(REPLAYED))) };
    let snapshot = call.snapshot.then(|| system::snapshot_of(cx)).transpose()?;
    Ok((Subscriber::new(cx, call.subscriptions, seq)?, Reply::SubscriptionStarted { seq, snapshot }))
}

/// Passes on the lines of another node, with `@NODE` on their ids.
async fn relay(cx: &Context, node: NodeId, request: Request, mut reader: Reader, mut writer: Writer) -> io::Result<()> {
    let id = request.id.clone();
    let (_send, receive) = match cx.hand_over(node, request).await {
        Ok(stream) => stream,
        Err(error) => return writer.write_all(dispatch::refusal(id, error).as_bytes()).await,
    };

    let (mut receive, name) = (BufReader::new(receive), cx.node.mesh.name_of(node));
    loop {
        let mut line = String::new();
        let mut bounded = (&mut receive).take(routing::MAX_RESPONSE);
        tokio::select! {
            read = bounded.read_line(&mut line) => read?,
            true = has_hung_up(cx.caller, &mut reader, &mut writer) => return Ok(()),
        };
        let mut event: Value = serde_json::from_str(&line)?;
        routing::qualify(&mut event, &name);
        writer.write_all(format!("{event}\n").as_bytes()).await?;
    }
}

pub(in crate::api) async fn serve(
    cx: Context,
    mut request: Request,
    mut reader: Reader,
    mut writer: Writer,
) -> io::Result<()> {
    let (id, cx) = (request.id.clone(), Context { scope: request.scope.clone(), ..cx });
    let accepted = match cx.destination(&mut request) {
        Ok(Some(node)) => return relay(&cx, node, request, reader, writer).await,
        Ok(None) => accept(&cx, request),
        Err(error) => Err(error),
    };
    let (mut subscriber, mut lines) = match accepted {
        Ok((subscriber, reply)) => (subscriber, Response::new(id, Ok(reply)).to_line()),
        Err(error) => return writer.write_all(dispatch::refusal(id, error).as_bytes()).await,
    };
    loop {
        writer.write_all(lines.as_bytes()).await?;
        lines = tokio::select! {
            biased;
            lines = subscriber.next() => lines,
            true = has_hung_up(cx.caller, &mut reader, &mut writer) => return Ok(()),
        };
    }
}
