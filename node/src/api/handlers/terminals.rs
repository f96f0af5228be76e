//! Reads a pane's screen, and writes to its program.

use std::time::Instant;

use zynk_protocol::calls::Reply;
use zynk_protocol::calls::pane::*;
use zynk_protocol::info::workspace::Read;
use zynk_protocol::input::Input;
use zynk_protocol::screen::{Format, Source};
use zynk_protocol::topology::Pane;
use zynk_protocol::{Error, Result};

use crate::api::context::Context;

pub(in crate::api) async fn read_pane(
    cx: &Context,
    pane: &Pane,
    source: Source,
    lines: Option<usize>,
    format: Format,
) -> Result<Read> {
    let (text, truncated) = cx.terminal(pane)?.inspect(move |terminal| terminal.read(source, lines, format)).await?;
    let (pane_id, workspace_id, tab_id) = (pane.id.to_string(), pane.id.workspace.to_string(), pane.tab.to_string());
    Ok(Read { pane_id, workspace_id, tab_id, source, format, text, revision: 0, truncated })
}

pub(crate) async fn read(cx: &Context, call: PaneRead) -> Result<Reply> {
    Ok(Reply::PaneRead { read: read_pane(cx, &cx.pane(&call.pane_id)?, call.source, call.lines, call.format).await? })
}

pub(in crate::api) fn compile(pattern: &Pattern) -> Result<regex::Regex> {
    let compiled = match pattern {
        Pattern::Substring(text) => regex::Regex::new(&regex::escape(text)),
        Pattern::Regex(pattern) => regex::Regex::new(pattern),
    };
    compiled.map_err(|cause| Error::new("invalid_regex", cause))
}

pub(crate) async fn wait_for_output(cx: &Context, call: WaitForOutput) -> Result<Reply> {
    let pane = cx.pane(&call.pane_id)?;
    let pattern = compile(&call.r#match)?;
    let mut published = cx.terminal(&pane)?.published;
    // A match must not depend on where the pane's width happens to break a line.
    let source = if call.source == Source::Recent { Source::RecentUnwrapped } else { call.source };
    let wait = async {
        let mut seen = published.borrow().extent.screen;
        loop {
            // Reach back to what was last searched, however much has scrolled by since.
            let (started, top) = (Instant::now(), published.borrow_and_update().extent.screen);
            let passed = top.saturating_sub(std::mem::replace(&mut seen, top)) as usize;
            let lines = call.lines.or((source == Source::RecentUnwrapped).then_some(80 + 2 * passed));
            let read = read_pane(cx, &pane, source, lines, Format::Text).await?;
            if let Some(line) = read.text.lines().find(|line| pattern.is_match(line)) {
                return Ok(Reply::OutputMatched {
                    pane_id: pane.id.to_string(),
                    revision: 0,
                    matched_line: line.to_owned(),
                    read,
                });
            }
            // Searching may take a fifth of the node's time at most.
            let rested = tokio::time::Instant::now() + started.elapsed() * 4;
            published.changed().await.map_err(|_| Error::not_found("pane", pane.id))?;
            if rested > tokio::time::Instant::now() {
                tokio::time::sleep_until(rested).await;
            }
        }
    };
    cx.within(call.timeout_ms, "the output", wait).await
}

pub(crate) async fn copy(cx: &Context, call: PaneCopy) -> Result<Reply> {
    let terminal = cx.terminal(&cx.pane(&call.pane_id)?)?;
    let text = terminal.inspect(move |terminal| terminal.copy(call.from, call.to, call.block)).await?;
    if cx.client.is_some() && !cx.scope.read_only {
        cx.node.workspaces.around.clipboard.send_replace(text.clone());
    }
    Ok(Reply::Text { text })
}

pub(crate) async fn search(cx: &Context, call: PaneSearch) -> Result<Reply> {
    let terminal = cx.terminal(&cx.pane(&call.pane_id)?)?;
    Ok(Reply::PaneSearch {
        found: terminal.inspect(move |terminal| terminal.search(&call.text, call.from, call.backward)).await?,
    })
}

/// If any key's name is wrong, nothing is written.
pub(super) async fn write(cx: &Context, pane: &Pane, first: Option<Input>, keys: &[String]) -> Result<Reply> {
    let keys = keys.iter().map(|key| key.parse().map(Input::Key));
    cx.terminal(pane)?
        .input(None, first.map(Ok).into_iter().chain(keys).collect::<Result<_>>()?)
        .await
        .map(|()| Reply::Ok)
}

pub(crate) async fn send_text(cx: &Context, call: SendText) -> Result<Reply> {
    write(cx, &cx.pane(&call.pane_id)?, Some(Input::Bytes(call.text.into_bytes())), &[]).await
}

pub(crate) async fn send_keys(cx: &Context, call: SendKeys) -> Result<Reply> {
    write(cx, &cx.pane(&call.pane_id)?, None, &call.keys).await
}

pub(crate) async fn send_input(cx: &Context, call: SendInput) -> Result<Reply> {
    write(cx, &cx.pane(&call.pane_id)?, call.text.map(Input::Paste), &call.keys).await
}
