//! Keeps text from elsewhere from acting on a terminal.

use std::borrow::Cow;

/// Characters that steer a terminal, or that reorder or break the text around them.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line of at most `limit` characters, with nothing active in it.
pub fn line(text: &str, limit: usize) -> String {
    text.chars().filter(|&c| !is_active(c)).take(limit).collect()
}

/// Keeps line breaks and tabs, and shows any other active character as a symbol.
pub fn inert(text: &str) -> String {
    let symbol = |c: char| match c {
        '\n' | '\t' => c,
        '\r' | '\u{2028}' | '\u{2029}' => '\n',
        '\0'..='\x1f' => char::from_u32(0x2400 + c as u32).unwrap_or(char::REPLACEMENT_CHARACTER),
        c if is_active(c) => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    text.replace("\r\n", "\n").chars().map(symbol).collect()
}

/// Keeps colours too. It borrows text that holds nothing to change.
pub fn only_styled(text: &str) -> Cow<'_, str> {
    let is_plain = |part: &str| part.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~' | b'\n' | b'\t'));
    if is_plain(text) {
        return text.into();
    }
    let piece = |(index, part): (usize, &str)| {
        let after = part.strip_prefix('[').map(|rest| rest.trim_start_matches(|c| matches!(c, '0'..=';')));
        let escape = if after.is_some_and(|after| after.starts_with('m')) { "\x1b" } else { "␛" };
        [if index == 0 { "" } else { escape }, &inert(part)].concat()
    };
    text.split('\x1b').enumerate().map(piece).collect()
}

/// The words as a line that sh, bash, zsh and fish all split into the same words again, if a terminal can take it.
pub fn command_line(words: &[String]) -> Option<String> {
    let quoted = |word: &String| {
        let is_plain =
            word.starts_with(|c| c != '=') && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:=,+".contains(c));
        // Inside quotes, fish gives a backslash a meaning and the others do not.
        if is_plain {
            word.clone()
        } else {
            format!("'{}'", word.split('\\').map(|part| part.replace('\'', r"'\''")).collect::<Vec<_>>().join(r"'\\'"))
        }
    };
    Some(words.iter().map(quoted).collect::<Vec<_>>().join(" "))
        .filter(|line| line.len() <= 4000 && !line.contains(is_active))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_become_visible() {
        assert_eq!(inert("a\x1b[201~\r\n\tb\u{9b}\x03"), "a␛[201~\n\tb\u{fffd}␃");
    }

    #[test]
    fn styled_text_keeps_its_colours_and_nothing_else() {
        assert_eq!(
            only_styled("\x1b[0;38:5:1mé\x1b[0m\n\x1b]52;c;\x07\x1b[>4;2m\x1b[2J"),
            "\x1b[0;38:5:1mé\x1b[0m\n␛]52;c;␇␛[>4;2m␛[2J"
        );
    }

    #[test]
    fn a_shell_reads_a_command_line_back_as_its_words() {
        let words = ["printf", "%s|", "", "a b", "it's", r"\'\\", "$(x) `y` !z *", "~", "é"].map(String::from);
        let output = std::process::Command::new("sh").args(["-c", &command_line(&words).expect("a line")]).output();
        assert_eq!(output.expect("a shell").stdout, format!("{}|", words[2..].join("|")).into_bytes());
        assert_eq!(command_line(&["a\nb".into()]), None);
    }

    #[test]
    fn a_line_has_no_breaks_and_a_bounded_length() {
        assert_eq!(line("ab\n\x1b\u{202e}cdé!", 5), "abcdé");
    }
}
