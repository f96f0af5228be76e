//! Search with the real embedding model.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::Value;

use crate::harness::corpus::{self, filler, labelled, send_all};
use crate::harness::*;

fn query(node: &Node, text: &str, ranking: &str) -> Value {
    node.json(&["query", "--json", "--limit", "10", "--ranking", ranking, "--", text])
}

/// The figures are those of the Sentence Transformers quickstart, for the model before it was quantised.
#[test]
fn similarities_are_the_published_ones() {
    let node = Node::idle(&[]);
    let mut model = node.command(&["--as-embedder"]);
    node.write("texts", "\"The weather is lovely today.\"\n\"It's so sunny outside!\"\n\"He drove to the stadium.\"\n");
    model.arg(corpus::model().expect("the model")).stdin(std::fs::File::open(node.path("texts")).expect("a file"));
    let output = model.output().expect("zynk runs").stdout;
    let vector = |line: &str| {
        let answer: Result<(String, Vec<u8>), String> = serde_json::from_str(line).expect("JSON");
        answer.expect("a vector").1.into_iter().map(|value| f64::from(value.cast_signed())).collect()
    };
    let vectors: Vec<Vec<f64>> = String::from_utf8_lossy(&output).lines().map(vector).collect();
    let dot = |a: usize, b: usize| vectors[a].iter().zip(&vectors[b]).map(|(a, b)| a * b).sum::<f64>();
    for (a, b, published) in [(0, 1, 0.6660), (0, 2, 0.1046), (1, 2, 0.1411)] {
        let cosine = dot(a, b) / (dot(a, a) * dot(b, b)).sqrt();
        assert!((cosine - published).abs() < 0.03, "{cosine} is not {published}");
    }
}

#[test]
fn hybrid_beats_keywords_and_vectors_alone_and_nonsense_finds_nothing() {
    let (node, rows) = (Node::with_model(), labelled());
    send_all(&node, "user", &filler(1).take(2000).collect::<Vec<_>>());
    let ids: Vec<_> = rows.iter().map(|row| node.send("user", row[2])).collect();
    node.embed_all();
    let split = std::env::var("ZYNK_SPLIT").unwrap_or("test".to_owned());
    let [hybrid, keywords, vectors] = ["rrf", "bm25", "vector"].map(|ranking| {
        let place = |(row, id): (&Vec<&str>, &String)| {
            column(&query(&node, row[1], ranking)["results"], "message_id").iter().position(|found| found == id)
        };
        let places: Vec<_> = rows.iter().zip(&ids).filter(|(row, _)| row[0] == split).map(place).collect();
        let mean =
            |worth: fn(usize) -> f64| places.iter().flatten().copied().map(worth).sum::<f64>() / places.len() as f64;
        let figures = [mean(|_| 1.0), mean(|place| 1.0 / (place + 1) as f64)];
        println!("{ranking}: recall@10 {:.3}, MRR {:.3}, of {} queries", figures[0], figures[1], places.len());
        figures
    });
    for nonsense in [
        "xqzvbn",
        "asdf qwerty zxcv",
        "blorptang fizzlewump",
        "\"",
        "purple giraffe ballet",
        "zzzz",
        "香蕉",
        "jkhsdf8734 kjh",
    ] {
        assert_eq!(column(&query(&node, nonsense, "rrf")["results"], "similarity"), [""; 0], "{nonsense}");
    }
    assert!((0..2).all(|figure| hybrid[figure] > keywords[figure].max(vectors[figure])));
}

#[test]
fn a_message_is_found_by_meaning_at_once_and_to_its_end_until_it_is_forgotten() {
    let node = Node::with_model();
    let long = filler(2).take(60).collect::<Vec<_>>().join("\n")
        + "\n"
        + "Our puppy chewed my shoes and barked all night, so the neighbours complained. The vet says that dogs of his age \
        are teething and need more walks. He howls whenever he is left alone, and growls at the postman. We have signed up for \
        obedience classes, and bought a crate, a leash and some chew toys. The trainer thinks that terrier pups calm down by \
        their first birthday. Until then he will keep yapping at squirrels and whining at the back door before sunrise. Today he \
        dug up the flower bed, and buried a bone in it.";
    let (id, other) = (
        node.send("user", &long),
        node.json(&["send", "user", "--type", "note", "my cat sleeps all day"])["message_id"].clone(),
    );
    let found = &until(
        || query(&node, "noisy troublesome canine", "rrf"),
        |found| found["vector_index"]["ready"] == true,
    )["results"][0];
    assert!(
        found["message_id"] == id
            && ["puppy", "terrier", "howls"].iter().any(|word| text(&found["snippet"]).contains(word))
            && found["matched_modes"][0] == "vector",
        "{found}"
    );
    assert_eq!(
        node.json(&["query", "kitten napping", "--type", "note", "--limit", "1", "--json"])["results"][0]["message_id"],
        other
    );
    let fresh = node.send("user", "the automobile will not start");
    assert_eq!(query(&node, "car is broken", "rrf")["results"][0]["message_id"], fresh);
    node.ok(&["message", "forget", &id]);
    assert!(!query(&node, "noisy troublesome canine", "rrf").to_string().contains(&id));
}

#[test]
fn the_first_query_fetches_the_model_and_a_wrong_file_is_refused() {
    let (node, hub) = (Node::start("a"), TcpListener::bind("127.0.0.1:0").expect("a port"));
    let address = format!("http://{}", hub.local_addr().expect("an address"));
    std::thread::spawn(move || {
        for (index, mut stream) in hub.incoming().flatten().take(3).enumerate() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let file = head[0]
                .split(' ')
                .nth(1)
                .and_then(|path| path.split_once(&format!("/{}/", zynk_protocol::model::REVISION)))
                .expect("a path")
                .1;
            let mut bytes = std::fs::read(corpus::model().expect("the model").join(file)).expect("a file");
            bytes[0] ^= u8::from(index == 0);
            let _ = write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", bytes.len())
                .and_then(|()| stream.write_all(&bytes));
        }
    });
    node.send("user", "the automobile will not start");
    let ask = || {
        let output = node
            .command(&["query", "car is broken"])
            .env_remove("HF_HUB_OFFLINE")
            .env("HF_ENDPOINT", &address)
            .output()
            .expect("zynk runs");
        String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned()
    };
    let (refused, resting) = (ask(), ask());
    assert!(
        refused.contains("Fetching")
            && refused.contains("checksum")
            && !resting.contains("Fetching")
            && resting.contains("bm25"),
        "{refused}{resting}"
    );
    std::fs::remove_file(node.path("home/models/all-MiniLM-L6-v2.failed")).expect("the mark");
    assert!(ask().contains("Fetching"));
    until(ask, |said| said.contains("automobile") && said.contains("meaning #1"));
}
