//! The store at three sizes, as whole commands with the model warm.
//!
//! The first 10,000 messages are embedded by the model. Each later one gets a blend of two of those, with noise.

use rusqlite::Connection;

use crate::harness::Node;
use crate::harness::corpus::{self, filler, labelled, send_all};
use crate::rows::{median, millis};
use crate::{Figures, quantile};

const REAL: usize = 10_000;

fn vectors(db: &Connection, condition: &str) -> Vec<(i64, Vec<u8>)> {
    let mut statement = db.prepare(&format!("SELECT n, vector FROM vectors WHERE {condition}")).expect("the vectors");
    statement.query_map([], |row| row.try_into()).and_then(Iterator::collect).expect("the vectors")
}

fn generate_vectors(node: &Node, real: &[(i64, Vec<u8>)]) {
    node.ok(&["node", "stop"]);
    let (mut db, mut random) =
        (Connection::open(node.path("home/zynk.db")).expect("the store"), fastrand::Rng::with_seed(1));
    let db = db.transaction().expect("a transaction");
    let (first, last): (i64, i64) = db
        .query_row("SELECT (SELECT max(n) + 1 FROM vectors), max(n) FROM messages", [], |row| row.try_into())
        .expect("a range");
    for n in first..=last {
        let [a, b] = [(); 2].map(|()| &real[random.usize(..real.len())].1);
        let blend = a.iter().zip(b).map(|(a, b)| {
            (0.7 * f32::from(a.cast_signed()) + 0.3 * f32::from(b.cast_signed()) + 30.0 * (random.f32() - 0.5)) as i8
                as u8
        });
        db.prepare_cached("INSERT INTO vectors (n, start, vector) VALUES (?, 0, ?)")
            .and_then(|mut insert| insert.execute((n, blend.collect::<Vec<_>>())))
            .expect("a vector");
    }
    db.execute("UPDATE backlog SET first = ?", [last + 1]).and_then(|_| db.commit()).expect("the backlog");
    node.ok(&["node", "start"]);
    node.ok(&["db", "reindex"]);
}

/// The share of the true ten nearest that a query gives, each query being a message whose vector is known.
fn shortlist_recall(node: &Node, queries: &[(String, Vec<u8>)]) -> f64 {
    let all = vectors(&Connection::open(node.path("home/zynk.db")).expect("the store"), "true");
    let dot = |a: &[u8], b: &[u8]| {
        f64::from(a.iter().zip(b).map(|(a, b)| i32::from(a.cast_signed()) * i32::from(b.cast_signed())).sum::<i32>())
    };
    let found = queries.iter().map(|(text, own)| {
        let mut cosines: Vec<_> =
            all.iter().map(|(_, other)| dot(own, other) / (dot(own, own) * dot(other, other)).sqrt()).collect();
        let tenth = *cosines.select_nth_unstable_by(9, |a, b| b.total_cmp(a)).1;
        let results = node.json(&["query", "--ranking", "vector", "--limit", "10", "--json", text])["results"].clone();
        results.as_array().into_iter().flatten().filter(|hit| hit["similarity"].as_f64() >= Some(tenth - 1e-4)).count()
    });
    found.sum::<usize>() as f64 / 10.0 / queries.len() as f64
}

pub(crate) fn sizes() -> Figures {
    if corpus::model().is_none() {
        return vec![("store: skipped, since it needs the model that tests/lab/run fetches".to_owned(), f64::NAN)];
    }
    let (node, rows, mut figures) = (Node::with_model(), labelled(), Vec::new());
    let probes: Vec<_> = filler(7).take(30).inspect(|text| drop(node.send("user", text))).collect();
    let (first, mut bodies, mut held, mut real) = (node.send("user", "a thread"), filler(1), 0, Vec::new());
    rows.iter().take(20).for_each(|row| drop(node.ok(&["reply", &first, row[2]])));
    for size in [REAL, 100_000, 1_000_000] {
        let more: Vec<_> = bodies.by_ref().take(size - held).collect();
        let rate = more.len() as f64 * 1000.0 / millis(|| send_all(&node, "user", &more));

        let [send, inbox, thread] = [&["send", "user", "one more"][..], &["inbox"], &["thread", &first]]
            .map(|words| median(200, || node.ok(words)));
        // Before any rebuild of the index, so that it is as the sends left it.
        let times = |ranking: &str| {
            rows.iter()
                .map(|row| millis(|| node.ok(&["query", "--ranking", ranking, "--", row[1]])))
                .collect::<Vec<_>>()
        };
        let keyword = times("bm25");
        if size == REAL {
            figures.push(("Messages embedded a second".to_owned(), REAL as f64 * 1000.0 / millis(|| node.embed_all())));
            real = vectors(&Connection::open(node.path("home/zynk.db")).expect("the store"), "start = 0 ORDER BY n");
        } else {
            generate_vectors(&node, &real);
        }
        let recall = shortlist_recall(
            &node,
            &probes.iter().cloned().zip(real.iter().map(|(_, vector)| vector.clone())).collect::<Vec<_>>(),
        );
        let hybrid = times("rrf");
        let filtered = || node.ok(&["query", "slow build", "--agent", "user"]);
        let named = [
            ("64 senders, synced messages a second", rate),
            ("send, ms", send),
            ("inbox, ms", inbox),
            ("thread, ms", thread),
            ("keyword query, ms, p50", quantile(keyword.clone(), 0.5)),
            ("keyword query, ms, p95", quantile(keyword, 0.95)),
            ("hybrid query, ms, p50", quantile(hybrid.clone(), 0.5)),
            ("hybrid query, ms, p95", quantile(hybrid, 0.95)),
            ("hybrid query with --agent, ms, the first", millis(filtered)),
            ("hybrid query with --agent, ms, p50", median(9, filtered)),
            ("the shortlist's recall@10", recall),
        ];
        figures.extend(named.map(|(name, value)| (format!("{size} messages: {name}"), value)));
        held = size;
    }
    figures
}
