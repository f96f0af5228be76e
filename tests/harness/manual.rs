//! Takes lines of shell from the manual, and runs them as they are printed.

use std::process::{Child, Command, Stdio};

use super::Node;

/// The lines of the shell block that holds these words, without the prompts that name a machine.
pub(crate) fn block<const N: usize>(page: &str, words: &str) -> [String; N] {
    let page = std::fs::read_to_string(page).expect("a page");
    let mut blocks = page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    let lines = blocks.find(|block| block.contains(words)).expect("the block").lines();
    let lines = lines.map(|line| line.split_once("$ ").map_or(line, |(_, command)| command).to_owned());
    lines.collect::<Vec<_>>().try_into().expect("as many lines as the test runs")
}

pub(crate) fn shell(node: &Node, line: &str) -> Command {
    let mut shell = node.program("sh");
    shell.args(["-c", line]);
    shell
}

pub(crate) fn start(node: &Node, line: &str) -> Child {
    shell(node, line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("a shell")
}

/// The output of a line that must succeed.
#[track_caller]
pub(crate) fn printed(child: Child) -> String {
    let output = child.wait_with_output().expect("the line ends");
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}
