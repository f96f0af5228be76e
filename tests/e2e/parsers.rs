//! The fuzzer's targets on seeded input.

#[path = "../fuzz/targets.rs"]
mod targets;

use targets::TARGETS;

/// A line of libFuzzer's dictionary.
fn bytes_of(quoted: &str) -> Vec<u8> {
    let mut parts = quoted.trim_matches('"').split("\\x");
    let first = parts.next().unwrap_or_default().bytes();
    let escaped = parts.flat_map(|part| u8::from_str_radix(&part[..2], 16).into_iter().chain(part[2..].bytes()));
    first.chain(escaped).collect()
}

#[test]
fn no_mix_of_the_dictionarys_words_breaks_a_parser() {
    let words: Vec<_> = include_str!("../fuzz/words.dict").lines().map(bytes_of).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let input: Vec<u8> = (0..random.usize(..60)).flat_map(|_| words[random.usize(..words.len())].clone()).collect();
        println!("{}", input.escape_ascii());
        TARGETS.iter().for_each(|(_, target)| target(&input));
    }
}
