//! The shapes in which commands print, and the one place that turns a failure into text and an exit code.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use zynk_protocol::calls::{Call, Response};
use zynk_protocol::{Error, Result, text};

use crate::connect::request_id;

pub(super) type Outcome = Result<(), Failure>;

pub(super) enum Failure {
    /// Words on standard error.
    Text(Error),
    /// A response line with this id, on standard error.
    Envelope(String, Error),
    /// The command has printed all that there is to say.
    Exit(u8),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Text(error)
    }
}

impl Failure {
    pub(super) fn envelope<C: Call>(error: Error) -> Self {
        Self::Envelope(request_id::<C>(), error)
    }
}

pub(super) fn exit_code(error: &Error) -> u8 {
    if matches!(error.code.as_str(), "usage" | "invalid_trace_id") { 2 } else { 1 }
}

pub(super) fn usage(cause: &str) -> Failure {
    Error::new("usage", cause).next("see `--help`").into()
}

/// Ends with help, or with a mistake in the command line, whose words clap repeats as they are.
pub(super) fn exit_with(error: &clap::Error) -> ! {
    if !error.use_stderr() {
        error.exit();
    }
    note(error.render().to_string().trim_end());
    std::process::exit(error.exit_code())
}

pub(super) fn finish(outcome: Outcome) -> ExitCode {
    let (code, said) = match outcome {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Exit(code)) => return code.into(),
        Err(Failure::Envelope(id, error)) => {
            (exit_code(&error), inert_json(Response::<()>::new(id, Err(error)).to_line()))
        }
        Err(Failure::Text(error)) => {
            let hint = error.next.iter().map(|next| format!("next: {next}\n")).collect::<String>();
            (exit_code(&error), text::inert(&format!("error: {} ({})\n{hint}", error.message, error.code)))
        }
    };
    let _ = io::stderr().write_all(said.as_bytes());
    code.into()
}

/// Whatever a node has answered, nothing but colours reaches the terminal.
pub(super) fn print(text: &str) -> Outcome {
    write(&text::only_styled(text))
}

/// A reader that has had enough, like `head`, ends the command quietly.
fn write(text: &str) -> Outcome {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(|cause| match cause.kind() {
        ErrorKind::BrokenPipe => Failure::Exit(0),
        _ => Error::new("io_error", format!("cannot write the output: {cause}")).into(),
    })
}

/// Prints text that may hold other people's words.
pub(super) fn print_inert(text: &str) -> Outcome {
    write(&text::inert(text))
}

/// Words for the person, kept off standard output.
pub(super) fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", text::inert(text));
}

/// With no person at a terminal, the answer is no.
pub(super) fn confirm(question: &str) -> bool {
    let mut answer = String::new();
    if io::stdin().is_terminal() && io::stderr().is_terminal() {
        note(&format!("{question} [y/N]"));
        let _ = io::stdin().read_line(&mut answer);
    }
    ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}

/// JSON leaves C1 controls as they are, and a terminal may act on them.
fn inert_json(json: String) -> String {
    let is_c1 = |c: char| ('\u{7f}'..='\u{9f}').contains(&c);
    match json.is_ascii() || !json.contains(is_c1) {
        true => json,
        false => json.chars().map(|c| if is_c1(c) { format!("\\u{:04x}", c as u32) } else { c.into() }).collect(),
    }
}

pub(super) fn json(value: &impl Serialize) -> Outcome {
    write(&inert_json(serde_json::to_string(value).map_err(Error::internal)? + "\n"))
}

pub(super) fn envelope(id: String, outcome: Result<Box<RawValue>>) -> Outcome {
    match outcome {
        Ok(result) => write(&inert_json(Response::new(id, Ok(result)).to_line())),
        Err(error) => Err(Failure::Envelope(id, error)),
    }
}

/// The fields of `first`, then those of `second`.
pub(super) fn merged(mut first: Value, second: &impl Serialize) -> Value {
    if let (Some(fields), Ok(Value::Object(more))) = (first.as_object_mut(), serde_json::to_value(second)) {
        fields.extend(more);
    }
    first
}

/// The `--json` form of the commands that read messages: success and failure both go to standard output.
pub(super) fn result(command: &str, next: &str, outcome: Result<impl Serialize>) -> Outcome {
    match outcome {
        Ok(reply) => {
            json(&merged(merged(json!({ "result": "ok", "command": command }), &reply), &json!({ "next": next })))
        }
        Err(error) => {
            let (code, message, next) = (&error.code, &error.message, error.next.as_deref().unwrap_or("see `--help`"));
            json(
                &json!({ "result": "failed", "command": command, "code": code, "message": message, "context": {}, "next": next }),
            )?;
            Err(Failure::Exit(exit_code(&error)))
        }
    }
}

/// Rows with their columns lined up.
pub(super) fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Outcome {
    let rows: Vec<_> = rows.into_iter().collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    print_inert(&rows.iter().map(line).collect::<String>())
}
