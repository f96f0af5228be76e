//! What passes between the user's terminal and a pane's program arrives as it was meant.

use crate::client::{attach, copied};
use crate::harness::*;

pub(crate) fn attached_puppet(node: &Node) -> (Terminal, Puppet) {
    let client = attach(node, 100, 30);
    let puppet = Puppet::start(node, "w1:p1", "puppet");
    client.wait_for("puppet ready");
    (client, puppet)
}

#[test]
fn keys_are_translated_between_what_each_side_speaks() {
    let node = Node::start("a");
    let (client, puppet) = attached_puppet(&node);
    let mut expected = String::new();
    for (mode, typed, read) in [
        ("", "\x1b[13u\x1b[13;1:3u\x1b[99;5u\x02\x02", "\r\x03\x02"),
        ("\x1b[>1u", "\x1b[27;2;13~", "\x1b[13;2u"),
        ("\x1b[<u\x1b[>4;2m", "\x1b[13;2u", "\x1b[27;2;13~"),
        ("\x1b[>4m\x1b[>3u", "\x1b[98;5u\x1b[98;5:3u\x1b[27ua\x1b[97;1:3u", "a\x1b[97;1:3u"),
        ("\x1b[<u\x1b[?2004h\x1b[?1004h", "\x1b[200~a\r\x02b\x1b[201~", "\x1b[200~a\r\x02b\x1b[201~"),
        ("", "\x1b[O", "\x1b[O"),
        ("", "\x1b]11;rgb:ff/ff/ff\x07\x1b[?62c\x1b[6;20;10t\x1b", "\x1b"),
    ] {
        puppet.show(&node, mode);
        client.keys(typed);
        expected += read;
        assert_eq!(until(|| puppet.input(), |input| input.len() >= expected.len()), expected);
    }
}

#[test]
fn a_large_paste_arrives_whole() {
    let node = Node::start("a");
    let ((client, puppet), paste) = (attached_puppet(&node), "0123456789 é\r".repeat(80_000));
    client.keys(&format!("\x1b[200~{paste}\x1b[201~END"));
    assert!(
        until(|| puppet.input().len(), |length| *length >= paste.len() + 3) == paste.len() + 3
            && puppet.input() == paste + "END"
    );
}

#[test]
fn styles_links_cursor_bell_and_title_reach_the_users_terminal() {
    let node = Node::start("a");
    node.configure("[ui]\nwindow_title = '{hostname}: {terminal_title}'");
    let (client, puppet) = attached_puppet(&node);
    puppet.write("\x1b[4:3;9;38;2;1;2;3;58;5;9mcurly\x1b[m \x1b]8;;https://example.com\x07link\x1b]8;;\x07 世👩‍💻|\x1b[5 q\x1b]2;⠙ busy\x07");
    for sequence in [
        "\x1b[0;9;4:3;38;2;1;2;3;58:5:9mcurly",
        "\x1b]8;;https://example.com\x1b\\link",
        "世👩‍💻",
        "\x1b[5 q",
        "\x1b]2;a: busy\x07",
    ] {
        client.wait_for_raw(sequence);
    }
    client.display().raw.clear();
    puppet.write("\x07");
    client.wait_for_raw("\x07");
}

#[test]
fn no_frame_shows_half_of_a_synchronized_update() {
    let node = Node::start("a");
    let (client, puppet) = attached_puppet(&node);
    let draft: String = (0..4000).map(|cell| format!("\x1b[{};1Hhalf drawn {cell:8}", cell % 29 + 1)).collect();
    let update = format!("\x1b[?2026h\x1b[2J{draft}\x1b[2J\x1b[Hwhole\x1b[?2026l");
    update.as_bytes().chunks(update.len() / 24).for_each(|part| puppet.write(part));
    client.wait_for("whole");
    assert!(!String::from_utf8_lossy(&client.display().raw).contains("drawn"));
}

#[test]
fn a_panes_copy_goes_to_the_client_in_use_even_from_another_node() {
    let [a, b] = mesh(["a", "b"]);
    let puppet = Puppet::agent(&b, "far");
    let clients = [(); 2].map(|()| Terminal::open(a.command(&["--node", "b"]), 100, 30));
    for client in &clients {
        client.wait_for("puppet ready");
    }
    clients[1].keys("x");
    puppet.wait_for_input("x");
    let large = "clip ".repeat(20_000);
    puppet.write(format!("\x1b]52;;{}\x07shown", data_encoding::BASE64.encode(large.as_bytes())));
    clients[1].wait_for_raw(&copied(&large));
    clients[0].wait_for("shown");
    assert!(!String::from_utf8_lossy(&clients[0].display().raw).contains("\x1b]52"));
}

#[test]
fn the_theme_follows_a_light_terminal_and_no_color_is_obeyed() {
    let node = Node::start("a");
    node.configure("[theme]\nauto_switch = true");
    let client = attach(&node, 80, 24);
    client.keys("\x1b]11;rgb:ffff/ffff/ffff\x1b\\");
    client.wait_until(|display| {
        display.parser.screen().cell(9, 1).is_some_and(|cell| cell.bgcolor() == vt100::Color::Rgb(0xe6, 0xe9, 0xef))
    });
    let mut plain = node.command(&[]);
    plain.env("NO_COLOR", "1");
    let plain = Terminal::open(plain, 80, 24);
    plain.wait_for("sh>");
    assert!(!String::from_utf8_lossy(&plain.display().raw).contains("8;2;"));
}

#[test]
fn a_stalled_client_holds_up_neither_the_pane_nor_another_client() {
    let node = Node::start("a");
    let (stalled, other) = (attach(&node, 100, 30), attach(&node, 100, 30));
    signal(&stalled.child.id().into(), rustix::process::Signal::STOP);
    other.keys("seq 300000; echo over$((1+1))\r");
    other.wait_for("over2");
    signal(&stalled.child.id().into(), rustix::process::Signal::CONT);
    stalled.wait_for("over2");
}
