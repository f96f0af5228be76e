//! Text as search sees it. The index, queries and snippets all take their words from here.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

const MAX_WORD: usize = 64;
const MAX_TERMS: usize = 32;
const SNIPPET_WORDS: usize = 24;
const SNIPPET_BYTES: usize = 320;
/// A long text is read for a snippet this many words at a time, until some hold a term.
const STRIDE: usize = 4000;
const STOP_WORDS: &str = "a about an and are as at be been but by can could did do does for from had has have how i if in \
    into is it its me my of on or our s should so t that the their then there they this to us was we were what when \
    where which who why will with would you your";

/// Scripts with no spaces between words, and emoji. Each character is a word, so any run of them is a phrase.
fn stands_alone(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{2600}'..='\u{27bf}' | '\u{1f300}'..='\u{1faff}')
        || c.is_alphanumeric()
            && matches!(c, '\u{3000}'..='\u{9fff}' | '\u{ac00}'..='\u{faff}' | '\u{ff66}'..='\u{ffdc}' | '\u{20000}'..)
}

/// Without case, accents or an English ending.
fn fold(word: &str) -> String {
    let is_kept = |c: &char| {
        !matches!(c, '\u{300}'..='\u{36f}' | '\u{fe0f}') && (!c.is_ascii() || c.is_alphanumeric() || "+#".contains(*c))
    };
    let plain: String = word.nfkd().flat_map(char::to_lowercase).filter(is_kept).take(MAX_WORD).collect();
    match plain.bytes().all(|byte| byte.is_ascii_lowercase()) {
        true => Stemmer::create(Algorithm::English).stem(&plain).into_owned(),
        false => plain,
    }
}

/// Each word's place in the text, and its folded form.
fn words(text: &str) -> impl Iterator<Item = (Range<usize>, String)> {
    let mut end = 0;
    let places = std::iter::from_fn(move || {
        let (skipped, first) = text[end..].char_indices().find(|(_, c)| c.is_alphanumeric() || stands_alone(*c))?;
        let (start, rest) = (end + skipped, &text[end + skipped + first.len_utf8()..]);
        let goes_on = |c: char| is_combining_mark(c) || c.is_alphanumeric() && !stands_alone(c) && !stands_alone(first);
        // C++ and F# are not C and F.
        let sign = ["++", "#"].into_iter().find(|sign| first.is_ascii_alphabetic() && rest.starts_with(sign));
        end = text.len() - sign.map_or_else(|| rest.trim_start_matches(goes_on), |sign| &rest[sign.len()..]).len();
        Some(start..end)
    });
    // Long texts are mostly logs, which say the same few words again and again.
    let mut known = HashMap::new();
    let mut folded = move |word| known.entry(word).or_insert_with(|| fold(word)).clone();
    places.map(move |place| (place.clone(), folded(&text[place]))).filter(|(_, word)| !word.is_empty())
}

pub(super) fn for_index(text: &str) -> String {
    words(text).map(|(_, word)| word + " ").collect()
}

/// Words that must stand together, as those of `src/main.rs` do.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Term {
    words: Vec<String>,
    /// The last word may be the start of a longer one.
    open: bool,
}

impl Term {
    /// A query's terms. Words such as "the" count only where there are no others.
    pub(crate) fn all_in(query: &str, exact: bool) -> Vec<Self> {
        let is_filler = |part: &str| {
            words(part)
                .all(|(place, _)| STOP_WORDS.split(' ').any(|stop| part[place.clone()].eq_ignore_ascii_case(stop)))
        };
        let parts: Vec<_> = if exact { vec![query] } else { query.split_whitespace().collect() };
        let (all_filler, mut terms) = (parts.iter().all(|part| is_filler(part)), Vec::new());
        for part in parts.into_iter().filter(|part| all_filler || !is_filler(part)) {
            let term = Self { words: words(part).map(|(_, word)| word).collect(), open: false };
            if !term.words.is_empty() && !terms.contains(&term) && terms.len() < MAX_TERMS {
                terms.push(term);
            }
        }
        terms
    }

    /// Lets the last word match longer ones, unless it is so short that thousands would.
    pub(super) fn open_up(&mut self) -> bool {
        self.open = self.words.last().is_some_and(|last| last.chars().count() + usize::from(self.words.len() > 1) >= 3);
        self.open
    }

    /// Folded words hold no quote, so nothing of the user's is FTS syntax.
    pub(super) fn expression(&self) -> String {
        format!("\"{}\"{}", self.words.join(" "), if self.open { "*" } else { "" })
    }

    fn starts(&self, text: &[(Range<usize>, String)]) -> bool {
        let fits = |(index, (own, (_, word))): (usize, (&String, &(_, String)))| {
            own == word || self.open && index + 1 == self.words.len() && word.starts_with(own)
        };
        text.len() >= self.words.len() && self.words.iter().zip(text).enumerate().all(fits)
    }
}

/// One line of the text, where the most terms meet or else from `from` on, and the places of the terms in it.
pub(crate) fn snippet(text: &str, terms: &[Term], from: usize) -> (String, Vec<(usize, usize)>) {
    let (mut unread, mut all, mut found, mut tried) = (words(text).peekable(), Vec::new(), Vec::new(), 0);
    while found.is_empty() && unread.peek().is_some() {
        all.extend(unread.by_ref().take(STRIDE));
        // A term, or the line around it, may run on into words that are not yet read.
        let until = all.len() - unread.peek().map_or(0, |_| STRIDE / 4);
        let places = std::mem::replace(&mut tried, until)..until;
        found.extend(places.filter_map(|at| Some((at, terms.iter().find(|term| term.starts(&all[at..]))?))));
    }
    let variety = |first: usize| {
        let near = found[first..].iter().take_while(|(at, _)| *at < found[first].0 + SNIPPET_WORDS);
        near.map(|(_, term)| &term.words).collect::<HashSet<_>>().len()
    };
    let first = match (0..found.len()).rev().max_by_key(|first| variety(*first)) {
        Some(best) => found[best].0.saturating_sub(5).min(all.len().saturating_sub(SNIPPET_WORDS)),
        None => all.partition_point(|(place, _)| place.start < from),
    };
    let start = all.get(first).filter(|_| first > 0).map_or(0, |(place, _)| place.start);
    let end = all.get(first + SNIPPET_WORDS).map_or(text.len(), |(place, _)| place.start);
    let end = end.min(text.floor_char_boundary(start + SNIPPET_BYTES));

    let (mut line, mut marks, mut taken) = (String::from(if start > 0 { "…" } else { "" }), Vec::new(), start);
    let push = |line: &mut String, part: &str| {
        for c in part.chars().map(|c| if c.is_whitespace() { ' ' } else { c }) {
            line.extend(Some(c).filter(|c| *c != ' ' || !line.ends_with(' ')));
        }
    };
    for (at, term) in found {
        let place = all[at].0.start..all[at + term.words.len() - 1].0.end.min(end);
        if (taken..end).contains(&place.start) {
            push(&mut line, &text[std::mem::replace(&mut taken, place.end)..place.start]);
            let mark = line.len();
            push(&mut line, &text[place]);
            marks.push((mark, line.len()));
        }
    }
    push(&mut line, text[taken..end].trim_end());
    (line + if end < text.len() { "…" } else { "" }, marks)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snippet_shows_where_the_most_terms_meet() {
        let text = format!("parser {} the\n\n  Parsers failed {}", "x ".repeat(40), "y ".repeat(40));
        let (line, marks) = snippet(&text, &Term::all_in("why does the parser fail", false), 0);
        assert!(line.starts_with("…x x x x the Parsers failed y") && line.ends_with("y…"), "{line}");
        assert_eq!(marks.iter().map(|&(start, end)| &line[start..end]).collect::<Vec<_>>(), ["Parsers", "failed"]);
    }

    #[test]
    fn a_phrase_is_marked_wherever_it_stands_in_a_long_text() {
        for before in [STRIDE / 4 * 3 - 1, STRIDE - 1, 3 * STRIDE] {
            let text = format!("{}src/main.rs {}", "src ".repeat(before), "y ".repeat(STRIDE));
            let (line, marks) = snippet(&text, &Term::all_in("src/main.rs", false), 0);
            assert!(marks.len() == 1 && line.starts_with("…src src src src src src/main.rs y"), "{line}");
        }
    }

    proptest::proptest! {
        #[test]
        fn any_text_is_found_in_itself_and_marked_within_its_snippet(text in "(\\PC|[ \"+#é世\\n]){0,90}", from in 0..400_usize) {
            let terms = Term::all_in(&text, false);
            let (line, marks) = snippet(&text, &terms, from);
            proptest::prop_assert!(marks.iter().all(|&(start, end)| line.get(start..end).is_some()));
            proptest::prop_assert!(terms.iter().all(|term| term.expression().matches('"').count() == 2 && for_index(&text).contains(&term.words.join(" "))));
        }
    }
}
