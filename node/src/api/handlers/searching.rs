//! `query`, and the filters that it shares with `db export`.

use jiff::{Span, Timestamp, Zoned, civil};
use zynk_protocol::calls::Reply;
use zynk_protocol::calls::message::{Filters, Query};
use zynk_protocol::info::message::Hit;
use zynk_protocol::{Error, Result, address};

use super::reading::{find_node, invalid_filter, involving, limit};
use crate::api::context::Context;
use crate::search::{Evidence, Question};
use crate::store::messages::Selection;

const MAX_QUERY: usize = 4096;

/// Reads `2h`, `3 days`, `today`, `yesterday`, a local date or time, or an RFC 3339 time.
fn since(text: &str, now: &Zoned) -> Option<Timestamp> {
    let local = || match text {
        "today" => now.start_of_day().ok(),
        "yesterday" => now.yesterday().ok()?.start_of_day().ok(),
        _ => match text.parse::<Span>() {
            Ok(span) => now.checked_sub(span.abs()).ok(),
            Err(_) => text.parse::<civil::DateTime>().ok()?.to_zoned(now.time_zone().clone()).ok(),
        },
    };
    text.parse().ok().or_else(|| Some(local()?.timestamp()))
}

pub(super) fn selection(cx: &Context, filters: &Filters) -> Result<Selection> {
    let mut selection = involving(cx, cx.visible(), filters.agent.as_deref())?
        .equal("workspace", filters.workspace.as_deref().map(|id| address::split(id).0.to_owned()))
        .equal("kind", filters.r#type.clone())
        .equal("branch", filters.branch.clone())
        .equal("cwd", filters.cwd.clone())
        .equal("trace", filters.trace.clone());
    if let Some((_, Some(node))) = filters.workspace.as_deref().map(address::split) {
        selection = selection.for_node(find_node(cx, node)?);
    }
    if let Some(node) = &filters.node {
        selection = selection.touching_node(find_node(cx, node)?);
    }
    if let Some(id) = &filters.conversation {
        selection = selection.conversation(id.parse().map_err(invalid_filter)?);
    }
    if let Some(text) = &filters.since {
        let time = since(text, &Zoned::now()).ok_or_else(|| {
            invalid_filter(format!("{text:?} is no time")).next("write `2h`, `yesterday` or `2027-01-31`")
        });
        selection = selection.since(time?);
    }
    Ok(selection)
}

pub(crate) async fn query(cx: &Context, Query { text, filters, limit: asked, exact, ranking }: Query) -> Result<Reply> {
    if text.trim().is_empty() || text.len() > MAX_QUERY {
        return Err(Error::new("invalid_query", format!("a query has 1 to {MAX_QUERY} bytes"))
            .next("give the words to look for"));
    }
    let (within, limit) = (selection(cx, &filters)?, limit(asked, 20, 200)? as usize);
    let (found, ranking, mut vector_index) =
        cx.node.search.answer(Question { text: text.clone(), exact, ranking, within, limit }).await?;
    // The model is the issuer's concern, and its count is of everyone's messages.
    if cx.guest.is_some() {
        (vector_index.error, vector_index.pending_jobs) = (None, 0);
    }
    let hit = |(message, evidence): (_, Evidence)| {
        let modes = [("bm25", evidence.by_keyword), ("vector", evidence.by_meaning)];
        Hit {
            message: cx.message_info(message),
            score: evidence.score,
            matched_modes: modes
                .iter()
                .filter(|(_, rank)| rank.is_some())
                .map(|(mode, _)| (*mode).to_owned())
                .collect(),
            bm25_rank: evidence.by_keyword,
            vector_rank: evidence.by_meaning,
            similarity: evidence.similarity,
            snippet: Some(evidence.snippet.0),
            highlights: evidence.snippet.1,
        }
    };
    let results: Vec<_> = found.into_iter().map(hit).collect();
    Ok(Reply::ZynkQueryResult { query: text, filters, ranking, vector_index, count: results.len(), results })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn since_takes_spans_days_and_dates() {
        let now = civil::date(2027, 3, 10)
            .at(12, 0, 0, 0)
            .to_zoned(jiff::tz::TimeZone::fixed(jiff::tz::offset(2)))
            .expect("a time");
        let read = ["2h", "yesterday", "2027-01-31", "2027-01-31T05:00:00Z", "soon"]
            .map(|text| since(text, &now).map(|time| time.to_string()));
        let expected =
            ["2027-03-10T08:00:00Z", "2027-03-08T22:00:00Z", "2027-01-30T22:00:00Z", "2027-01-31T05:00:00Z", ""];
        assert_eq!(read.map(Option::unwrap_or_default), expected);
    }
}
