use jiff::Timestamp;
use zynk_protocol::ids::{ConversationId, MessageId, NodeId};
use zynk_protocol::log::{Delivery, Record, Role};
use zynk_protocol::message::{Envelope, Mode, Participant, Party, Status, Step};
use zynk_protocol::quic::Identity;

use super::Subset;
use super::messages::{self, Order, Selection};
use super::words::Term;
use super::{Log, Outcome, keywords, log, tickets, vectors};

struct Node {
    log: Log,
}

pub(crate) fn empty_log(identity: std::sync::Arc<Identity>) -> Log {
    sure(Log::in_memory(identity))
}

pub(crate) fn entries_after(log: &Log, origin: zynk_protocol::log::Origin, seq: u64) -> Vec<zynk_protocol::log::Entry> {
    sure(log::entries_after(&log.db, origin, seq))
}

#[track_caller]
pub(crate) fn sure<T>(outcome: Outcome<T>) -> T {
    outcome.map_err(zynk_protocol::Error::from).expect("the store works")
}

pub(crate) fn envelope(id: u64, from: NodeId, to: NodeId) -> Envelope {
    Envelope {
        id: MessageId(id),
        conversation: ConversationId(1),
        parent: None,
        from: Party { node: from, who: Participant::Named("author".into()), seat: None },
        to: Party { node: to, who: Participant::Named("reviewer".into()), seat: None },
        verified: true,
        cwd: None,
        branch: None,
        git_sha: None,
        kind: None,
        trace: None,
        mode: Mode::FollowUp,
        created_at: Timestamp::UNIX_EPOCH,
    }
}

impl Node {
    fn key() -> std::sync::Arc<Identity> {
        Identity::from_pkcs8(&Identity::generate()).expect("a key").into()
    }

    fn new() -> Self {
        Self { log: empty_log(Self::key()) }
    }

    fn id(&self) -> NodeId {
        self.log.origin.node
    }

    fn send(&mut self, id: u64, to: NodeId, body: &str) {
        sure(self.log.append(&Record::Message(envelope(id, self.id(), to).into()), Some(body.into())));
    }

    fn own_entries(&mut self) -> Vec<zynk_protocol::log::Entry> {
        sure(self.log.sign());
        entries_after(&self.log, self.log.origin, 0)
    }

    fn learn_from(&mut self, other: &mut Node) {
        assert!(sure(self.log.ingest(&other.own_entries())));
    }

    fn advance(&mut self, id: u64, step: Step) -> bool {
        sure(messages::advance(&mut self.log, MessageId(id), step)).is_ok()
    }

    fn thread(&self) -> Vec<(String, Status)> {
        let all = sure(messages::thread(&self.log.db, ConversationId(1)));
        all.iter().map(|message| (message.body.clone().unwrap_or_default(), message.status())).collect()
    }

    fn found(&self, text: &str, exact: bool) -> Vec<u64> {
        let found = sure(keywords::rank(&self.log.db, &mut Term::all_in(text, exact), exact, &Subset::All));
        let id =
            |n| sure(Selection::default().arrived_as(n).envelopes(&self.log.db, Order::Arrival, None))[0].envelope.id.0;
        found.into_iter().map(|(n, _)| id(n)).collect()
    }
}

#[test]
fn every_node_reaches_the_same_thread_whichever_log_comes_first() {
    let (mut a, mut b, mut c) = (Node::new(), Node::new(), Node::new());
    a.send(9, b.id(), "question");
    b.learn_from(&mut a);
    sure(b.log.append(&Record::Edit(MessageId(9)), Some("better".into())));
    assert!(b.advance(9, Step::Typing) && b.advance(9, Step::Submitted));
    b.send(2, a.id(), "answer");
    a.learn_from(&mut b);
    c.learn_from(&mut b);
    c.learn_from(&mut a);
    c.learn_from(&mut a);
    for node in [a, b, c] {
        assert_eq!(node.thread(), [("better".into(), Status::Submitted), ("answer".into(), Status::Queued)]);
        assert_eq!((node.found("better", false), node.found("question", false)), (vec![9], vec![]));
    }
}

#[test]
fn a_message_is_typed_once_and_its_status_never_goes_back() {
    let mut node = Node::new();
    node.send(1, node.id(), "once");
    assert!(node.advance(1, Step::Typing));
    assert!(!node.advance(1, Step::Typing) && !node.advance(1, Step::Failed("cancelled".into())));
    assert!(node.advance(1, Step::Unconfirmed));
    assert!(!node.advance(1, Step::Typing));
    assert!(node.advance(1, Step::Received));
    assert!(!node.advance(1, Step::Submitted));
}

#[test]
fn a_node_cannot_speak_for_another() {
    let (mut a, b, mut liar) = (Node::new(), Node::new(), Node::new());
    a.send(1, b.id(), "real");
    let receipt = Delivery { message: MessageId(1), step: Step::Received, at: Timestamp::UNIX_EPOCH };
    sure(liar.log.append(&Record::Delivery(receipt), None));
    sure(liar.log.append(&Record::Edit(MessageId(1)), Some("edited".into())));
    sure(liar.log.append(&Record::Message(envelope(2, b.id(), a.id()).into()), Some("forged".into())));
    a.learn_from(&mut liar);
    assert_eq!(a.thread(), [("real".into(), Status::Queued)]);
}

#[test]
fn changed_or_skipped_entries_are_refused() {
    let (mut a, mut b) = (Node::new(), Node::new());
    a.send(1, b.id(), "one");
    a.send(2, b.id(), "two");
    let mut entries = a.own_entries();
    assert!(!sure(b.log.ingest(&entries[1..])));
    entries[0].body.iter_mut().for_each(|body| body.text = "other".into());
    assert!(!sure(b.log.ingest(&entries)));
    assert_eq!(b.thread(), []);
}

#[test]
fn one_commit_of_many_entries_travels_in_batches_that_each_prove_themselves() {
    let (mut a, mut b) = (Node::new(), Node::new());
    a.log.db.execute_batch("BEGIN").expect("a transaction");
    (1..=300).for_each(|id| a.send(id, b.id(), &" ".repeat(9000)));
    sure(a.log.commit());
    let (mut held, origin) = (0, a.log.origin);
    while held < 300 {
        let batch = entries_after(&a.log, origin, held);
        assert!(batch.len() < 64 && sure(b.log.ingest(&batch)), "{}", batch.len());
        held += batch.len() as u64;
    }
    assert_eq!((b.thread().len(), sure(Log::load(a.log.db, Node::key())).heads()), (300, vec![(origin, 300)]));
}

#[test]
fn a_failed_commit_leaves_the_log_able_to_go_on() {
    let (mut a, mut b) = (Node::new(), Node::new());
    a.log.db.execute_batch("PRAGMA max_page_count = 60; BEGIN").expect("a small disk");
    let record = Record::Message(envelope(1, a.id(), b.id()).into());
    assert!(a.log.all_or_nothing(|log| log.append(&record, Some("x ".repeat(500_000)))).is_err());
    assert!(a.log.commit().is_err());
    a.send(2, b.id(), "small");
    b.learn_from(&mut a);
    assert_eq!(b.thread(), [("small".into(), Status::Queued)]);
}

#[test]
fn any_text_is_a_query() {
    let mut node = Node::new();
    node.send(1, node.id(), "what's broken in src/main.rs? The café's parse_args in C++, 数据库连接失败。テストが失敗");
    node.send(2, node.id(), "main is NOT src in C, 连数 テス");
    for text in [
        "src/main.rs",
        "what's broken?",
        "cafe",
        "args",
        "pars",
        "parse_ar",
        "parsing",
        "broken\0\"",
        "c++",
        "数据库",
        "失敗",
        "テスト",
        "CAFÉ",
    ] {
        assert_eq!(node.found(text, false), [1], "{text}");
    }
    assert_eq!((node.found("NOT src", true), node.found("src NOT", true)), (vec![2], vec![]));
    assert_eq!(node.found("\" * ( ^", false), [0; 0]);
}

#[test]
fn a_ticket_serves_its_uses_until_it_expires() {
    let (mut node, at) = (Node::new(), |second| Timestamp::constant(second, 0));
    let terms = tickets::Terms { role: Role::Member, expires: at(10), uses: 1, addressees: Vec::new() };
    sure(tickets::issue(&node.log, &[1; 16], &terms, at(0)));
    let mut redeem = |secret, now| {
        tickets::redeem(&mut node.log, &[secret; 16], NodeId([1; 32]), &Default::default(), at(now))
            .map_err(|fault| zynk_protocol::Error::from(fault).code)
    };
    assert_eq!(redeem(2, 0), Err("invalid_ticket".into()));
    assert_eq!(redeem(1, 10), Err("ticket_expired".into()));
    assert_eq!(redeem(1, 9), Ok(Role::Member));
    assert_eq!(redeem(1, 9), Err("ticket_used".into()));
}

#[test]
fn a_forgotten_message_loses_its_text_and_edits_whichever_log_comes_first() {
    let (mut a, mut b, mut early, mut late) = (Node::new(), Node::new(), Node::new(), Node::new());
    a.send(1, b.id(), "hunter2");
    b.learn_from(&mut a);
    sure(b.log.append(&Record::Edit(MessageId(1)), Some("hunter3".into())));
    sure(early.log.append(&Record::Forget(vec![MessageId(1)]), None));
    early.learn_from(&mut b);
    early.learn_from(&mut a);
    a.learn_from(&mut early);
    b.learn_from(&mut early);
    late.learn_from(&mut a);
    late.learn_from(&mut b);
    assert_eq!(late.thread(), [(String::new(), Status::Failed)]);
    for node in [a, b, early, late] {
        let kept = node.log.db.query_row("SELECT count(body) FROM entries", [], |row| row.get(0));
        assert_eq!((kept, node.found("hunter", false)), (Ok(0), vec![]));
    }
}

#[test]
fn a_common_word_still_finds_old_messages_within_a_filter_or_with_other_words() {
    let mut node = Node::new();
    node.send(1, node.id(), "alpha beta");
    (2..11_000).for_each(|n| sure(node.log.index(n, ["alpha", "beta"][n as usize % 2])));
    node.log.db.execute_batch("UPDATE messages SET n = 11000").expect("a later arrival");
    let rank = |text, within| sure(keywords::rank(&node.log.db, &mut Term::all_in(text, false), false, &within));
    assert_eq!(
        (rank("alpha", Subset::Only(vec![1, 3])), rank("beta alpha", Subset::All)[0]),
        (vec![(1, 1.0)], (1, 1.0))
    );
}

#[test]
fn a_wide_filter_and_a_narrow_one_each_pass_just_their_messages() {
    let mut node = Node::new();
    (1..=100).for_each(|id| node.send(id, node.id(), "alpha"));
    let passed = |after| {
        let subset = sure(Subset::of(&node.log.db, &Selection::default().arrived_after(after)));
        (matches!(subset, Subset::Wide(..)), sure(subset.keep(&node.log.db, 1..=100)))
    };
    assert_eq!([passed(10), passed(95)], [(true, (11..=100).collect()), (false, (96..=100).collect())]);
}

#[test]
fn the_backlog_gives_each_body_once_newest_first_and_again_after_an_edit() {
    let mut node = Node::new();
    (1..=40).for_each(|id| node.send(id, node.id(), &id.to_string()));
    sure(vectors::start_over(&node.log, "model"));
    let (vector, mut seen) =
        (|body: &str| (0..64).map(|at| if body == at.to_string() { 100 } else { 0 }).collect::<Vec<u8>>(), Vec::new());
    while let Some((range, mut batch)) = sure(vectors::next_pending(&node.log.db)) {
        if seen.is_empty() {
            sure(node.log.append(&Record::Edit(MessageId(40)), Some("50".into())));
        }
        batch.iter_mut().for_each(|pending| pending.vectors.push((0, vector(&pending.body))));
        seen.extend(batch.iter().map(|pending| pending.body.clone()));
        sure(vectors::store(&node.log, "model", range, batch));
    }
    let best = |node: &Node, body| {
        sure(vectors::nearest(&node.log.db, &vector(body), &Subset::All))
            .first()
            .filter(|near| near.similarity > 0.9)
            .map(|near| near.n)
    };
    assert_eq!((seen.len(), &*seen[15], sure(vectors::count_pending(&node.log.db))), (41, "40", 0));
    assert_eq!([best(&node, "7"), best(&node, "50"), best(&node, "40")], [Some(7), Some(40), None]);
    sure(node.log.append(&Record::Forget(vec![MessageId(7)]), None));
    assert_eq!(best(&node, "7"), None);
}
