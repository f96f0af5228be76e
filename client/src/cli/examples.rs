//! The examples that end each command's help. They are added only when help is shown, so other runs do not pay for them.

use clap::Command;

const EXAMPLES: &str = include_str!("examples.txt");
/// A group shows the first few of its commands' examples.
const SHOWN: usize = 3;

/// `command` must be built, or its deferred subcommands get none.
pub(super) fn added_to(command: Command, path: &str) -> Command {
    let path = format!("{path}{} ", command.get_name());
    let own = EXAMPLES.lines().filter(|line| format!("{line} ").contains(&path));
    let lines: String = own.take(SHOWN).map(|line| format!("\n  {line}")).collect();
    let before = command.get_after_help().map(|words| format!("{words}\n\n")).unwrap_or_default();
    let command = if lines.is_empty() { command } else { command.after_help(format!("{before}Examples:{lines}")) };
    command.mut_subcommands(|inner| added_to(inner, &path))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::cli::{Cli, manual};

    fn without_examples(command: &Command) -> Vec<String> {
        let shown = command.get_subcommands().filter(|inner| !inner.is_hide_set() && inner.get_name() != "help");
        let own = command.get_after_help().is_none().then(|| command.get_name().to_owned());
        own.into_iter().chain(shown.flat_map(without_examples)).collect()
    }

    /// What is wrong with each zynk command in a line of shell.
    fn mistakes(line: &str) -> Vec<String> {
        let words = shlex::split(&line.replace("<(", "< ").replace("$(zynk", "zynk").replace(')', "")).expect(line);
        let commands = words.split(|word| word.starts_with(['|', '&', '<', '>']) || word.starts_with("2>"));
        let own = commands.filter_map(|words| Some(&words[words.iter().position(|word| word == "zynk")?..]));
        let errors = own.filter_map(|words| Some(format!("{line}: {}", Cli::try_parse_from(words).err()?)));
        // A job has its ticket in a variable.
        errors.filter(|error| !(line.starts_with("job$") && error.contains("not provided:\n  <TICKET>"))).collect()
    }

    #[test]
    fn every_command_has_an_example() {
        assert_eq!(without_examples(&manual::whole()), [""; 0]);
    }

    #[test]
    fn every_command_in_the_examples_and_the_manual_is_valid() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let pages = root.join("docs").read_dir().expect("the manual").flatten().map(|page| page.path());
        let pages = pages.chain([root.join("README.md"), root.join("client/src/integration/SKILL.md")]);
        let manual: String = pages.flat_map(std::fs::read_to_string).collect();
        let blocks = manual.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
        let lines: Vec<_> = blocks.chain([EXAMPLES]).flat_map(str::lines).collect();
        assert!(lines.len() > EXAMPLES.lines().count() && mistakes("zynk sned").len() == 1);
        assert_eq!(lines.into_iter().flat_map(mistakes).collect::<Vec<_>>(), [""; 0]);
    }
}
