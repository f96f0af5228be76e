//! The terminal client, driven by the mouse.

use crate::client::{attach, copied};
use crate::fidelity::attached_puppet;
use crate::harness::*;

const WHEEL_UP: u16 = 64;

#[test]
fn clicks_focus_and_drags_resize_and_reorder() {
    let node = Node::start("a");
    let client = attach(&node, 126, 30);
    client.keys("\x02v");
    let (border, _) = client.wait_for("╮╭");
    client.click((30, 10));
    client.keys("echo in=$ZYNK_PANE_ID\r");
    client.wait_for("in=w1:p1");
    client.drag((border, 10), (border + 20, 10));
    until(|| node.json(&["pane", "layout"])["layout"]["panes"][0]["rect"]["width"].clone(), |width| width == 70);

    node.ok(&["tab", "create", "--label", "second"]);
    client.drag(client.wait_for("second"), (27, 0));
    client.wait_for("1 second");
    node.ok(&["workspace", "create", "--label", "other"]);
    client.drag(client.wait_for("other"), (5, 1));
    until(|| column(&node.json(&["workspace", "list"])["workspaces"], "workspace_id"), |order| *order == ["w2", "w1"]);
}

#[test]
fn selecting_copies_and_a_right_click_opens_a_menu() {
    let node = Node::start("a");
    let (client, puppet) = attached_puppet(&node);
    puppet.write("alpha src/beta.rs gamma\r\ndelta https://example.com/x");
    client.wait_for("example.com/x");
    let (col, row) = client.wait_for("gamma");
    client.drag((col, row), (col - 14, row + 1));
    client.wait_for_raw(&copied("gamma\ndelta"));
    (0..2).for_each(|_| client.click((col - 5, row)));
    client.wait_for_raw(&copied("src/beta.rs"));
    client.mouse(16, (col, row + 1), 'M');
    client.wait_for_raw(&copied("https://example.com/x"));
    client.mouse(2, (50, 10), 'M');
    client.click(client.wait_for("split downward"));
    until(|| column(&node.json(&["pane", "list"])["panes"], "pane_id").len(), |count| *count == 2);
    assert_eq!(puppet.input(), "");
}

#[test]
fn the_wheel_scrolls_a_shell_and_goes_to_a_program_that_asks() {
    let node = Node::start("a");
    let (client, puppet) = attached_puppet(&node);
    puppet.write((0..100).map(|number| format!("line {number}.\r\n")).collect::<String>());
    client.wait_for("line 99.");
    client.mouse(WHEEL_UP, (50, 10), 'M');
    client.wait_for("↑ 3/");
    client.click((99, 1));
    client.wait_for("line 0.");
    client.keys("x");
    client.wait_for("line 99.");

    puppet.write("\x1b[?1049hpager");
    client.wait_for("pager");
    client.mouse(WHEEL_UP, (50, 10), 'M');
    puppet.wait_for_input("x\x1b[A\x1b[A\x1b[A");
    puppet.write("\x1b[?1002;1006h mouse on");
    client.wait_for("mouse on");
    client.mouse(WHEEL_UP, (30, 3), 'M');
    client.drag((30, 3), (2, 4));
    puppet.wait_for_input("\x1b[A\x1b[<64;5;3M\x1b[<0;5;3M\x1b[<32;1;4M\x1b[<0;1;4m");

    client.keys("\x1b[?1016;2$y\x1b[6;20;10t");
    puppet.write("\x1b[?1016h");
    client.wait_for_raw("\x1b[?1016h");
    client.mouse(0, (303, 67), 'M');
    puppet.wait_for_input("\x1b[<0;44;48M");
}
