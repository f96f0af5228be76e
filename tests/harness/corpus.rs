//! Messages such as agents write, for the tests and benchmarks of search.

use std::io::{BufRead, Write};

use serde_json::json;

use super::Node;

fn rows(file: &'static str, separator: char) -> impl Iterator<Item = Vec<&'static str>> {
    file.lines().filter(|line| !line.starts_with('#')).map(move |line| line.split(separator).collect())
}

/// Each is a split, a query, and the message that answers it.
pub(crate) fn labelled() -> Vec<Vec<&'static str>> {
    rows(include_str!("corpus/labelled.tsv"), '\t').collect()
}

/// Messages that answer no query. A seed always gives the same ones.
pub(crate) fn filler(seed: u64) -> impl Iterator<Item = String> {
    let (parts, mut random): (Vec<_>, _) =
        (rows(include_str!("corpus/filler.txt"), '|').collect(), fastrand::Rng::with_seed(seed));
    std::iter::repeat_with(move || {
        let mut text = "{message}".to_owned();
        while let Some((start, end)) = text.find('{').zip(text.find('}')) {
            let choices = parts.iter().find(|part| part[0] == &text[start + 1..end]).expect("a part");
            text.replace_range(start..=end, choices[random.usize(1..choices.len())]);
        }
        text
    })
}

/// Sends from 64 connections at once.
pub(crate) fn send_all(node: &Node, to: &str, bodies: &[String]) {
    let send = |sender: usize| {
        let (mut socket, mut line) = (node.socket(), String::new());
        for body in bodies.iter().skip(sender).step_by(64) {
            let request = json!({ "id": "1", "method": "message.send", "params": { "to": to, "body": body } });
            socket.get_mut().write_all(format!("{request}\n").as_bytes()).expect("a request");
            line.clear();
            assert!(socket.read_line(&mut line).is_ok() && line.contains("message_sent"), "{line}");
        }
    };
    std::thread::scope(|scope| (0..64).for_each(|sender| drop(scope.spawn(move || send(sender)))));
}

/// The folder into which `tests/lab/run` has had the real model fetched.
pub(crate) fn model() -> Option<std::path::PathBuf> {
    let cache = std::env::var_os("AGENT_KIT_CACHE")
        .map(Into::into)
        .or_else(|| Some(std::env::home_dir()?.join(".cache/zynk-agent-kit")))?;
    Some(zynk_protocol::model::folder(&cache.join("zynk"))).filter(|folder| folder.exists())
}

impl Node {
    pub(crate) fn with_model() -> Self {
        let node = Self::idle(&[]);
        node.configure(&format!("[search]\nmodel = {:?}", model().expect("the model, which tests/lab/run fetches")));
        node.ok(&["node", "start", "--name", "a"]);
        node
    }

    /// Waits until every message is embedded, for as long as that gets on.
    pub(crate) fn embed_all(&self) {
        let pending = || self.json(&["query", "anything", "--json"])["vector_index"]["pending_jobs"].as_u64();
        let mut left = pending();
        while left > Some(0) {
            left = super::until(
                || self.json(&["db", "status", "--json"])["not_embedded"].as_u64(),
                |now| *now < left.map(|left| left.saturating_sub(64).max(1)),
            );
        }
    }
}
