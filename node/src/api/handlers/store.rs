//! Care of a running node's store: export, import, the indexes, and forgetting.

use std::path::PathBuf;

use zynk_protocol::calls::Reply;
use zynk_protocol::calls::message::Forget;
use zynk_protocol::calls::store::{Export, Import, Reindex};
use zynk_protocol::info::message::Exported;
use zynk_protocol::log::{Record, Role};
use zynk_protocol::{Error, Result};

use super::{mailbox, reading, searching};
use crate::api::context::Context;
use crate::store::import::{self, Change};
use crate::store::messages::{self, Order};
use crate::store::{Durability, Outcome, keywords, vectors};

/// With bodies of the largest size, a page stays under what one node passes to another.
const PAGE: u32 = 32;
const PAGE_BYTES: usize = 1 << 20;

pub(crate) async fn export(cx: &Context, Export { filters, page }: Export) -> Result<Reply> {
    let selection = searching::selection(cx, &filters)?.scanning_by_arrival();
    let read = cx.node.store.read(move |db| {
        let (mut all, mut bytes, mut last) = (Vec::new(), 0, page.unwrap_or(0));
        while bytes < PAGE_BYTES {
            let found = selection.clone().arrived_after(last).list(db, Order::Arrival, Some(PAGE))?;
            if found.is_empty() {
                return Ok((all, None));
            }
            for message in found {
                (last, bytes) = (message.n, bytes + 500 + message.body.as_ref().map_or(0, String::len));
                all.push((
                    messages::history(db, message.envelope.id)?,
                    import::original(db, message.envelope.id)?,
                    message,
                ));
            }
        }
        Ok((all, Some(last)))
    });
    let (all, next_page) = read.await?;
    let exported = |(steps, imported, message)| Exported {
        message: cx.message_info(message),
        history: reading::history(steps),
        imported,
    };
    Ok(Reply::DbExport { messages: all.into_iter().map(exported).collect(), next_page })
}

pub(crate) async fn import(cx: &Context, Import { path }: Import) -> Result<Reply> {
    let (mut changes, mut after) = (Vec::new(), 0);
    loop {
        let path = PathBuf::from(&path);
        let page = tokio::task::spawn_blocking(move || import::read(&path, after)).await.map_err(Error::internal)??;
        let Some(last) = page.last() else { break };
        after = last.row;
        let add = cx.node.store.write(Durability::Synced, |log| {
            page.into_iter().map(|old| import::add(log, old)).collect::<Outcome<Vec<_>>>()
        });
        changes.extend(add.await?);
    }
    let count = |wanted| changes.iter().filter(|change| **change == wanted).count();
    Ok(Reply::DbImport {
        imported: count(Change::Imported),
        updated: count(Change::Updated),
        unchanged: count(Change::Unchanged),
    })
}

pub(crate) async fn reindex(cx: &Context, Reindex { embeddings }: Reindex) -> Result<Reply> {
    let rebuild = cx.node.store.write(Durability::Synced, move |log| {
        keywords::rebuild(log)?;
        if embeddings { vectors::start_over(log, "none") } else { vectors::rebuild_sketches(log) }
    });
    rebuild.await.map(|()| Reply::Ok)
}

pub(crate) async fn forget(cx: &Context, call: Forget) -> Result<Reply> {
    let (envelope, me) = (mailbox::get(cx, &call.message_id).await?.envelope, cx.node.mesh.id());
    if cx.node.store.roster().members[&me].role != Role::Member && ![envelope.from.node, envelope.to.node].contains(&me)
    {
        return Err(Error::new("forbidden", "a messages-only node may forget only what it sent or was sent")
            .next("run this on a member with control"));
    }
    cx.node.store.write(Durability::Synced, move |log| log.append(&Record::Forget(vec![envelope.id]), None)).await?;
    reading::shown(cx, envelope.id).await
}
