use zynk_protocol::screen::{Appearance, Attrs, Color, Format, Point, Row, Size, Source};

use super::*;

fn terminal(cols: u16, rows: u16) -> Terminal {
    Terminal::new(Size { cols, rows }, Limits { rows: 1000, bytes: 1 << 20 }, Appearance::default())
}

fn all(terminal: &Terminal) -> String {
    terminal.read(Source::RecentUnwrapped, Some(usize::MAX), Format::Text).0
}

fn numbered(lines: std::ops::Range<u32>) -> String {
    lines.map(|number| format!("line {number} 世界 e\u{301}\n")).collect()
}

fn print(terminal: &mut Terminal, text: &str) -> Vec<Event> {
    terminal.feed(text.replace('\n', "\r\n").as_bytes())
}

fn replies(output: &str) -> String {
    let text = |event| if let Event::Reply(bytes) = event { String::from_utf8(bytes).ok() } else { None };
    print(&mut terminal(80, 24), output).into_iter().filter_map(text).collect()
}

#[test]
fn history_survives_compaction_and_any_width() {
    let mut terminal = terminal(40, 10);
    for start in (0..400).step_by(100) {
        print(&mut terminal, &numbered(start..start + 100));
        assert!(terminal.compact());
    }
    for cols in [9, 40, 13, 200] {
        terminal.resize(Size { cols, rows: 10 });
        assert_eq!(all(&terminal), numbered(0..400), "{cols} columns");
    }
}

#[test]
fn a_row_keeps_its_number_when_older_ones_are_dropped() {
    let mut terminal = terminal(40, 10);
    for lines in [0..500, 500..3000, 3000..3700] {
        print(&mut terminal, &numbered(lines));
        terminal.compact();
    }
    let first = terminal.extent(None).first;
    assert!((2400..2700).contains(&first), "{first}");
    assert_eq!(all(&terminal), numbered(first as u32..3700));
}

#[test]
fn erasing_scrollback_and_printing_again_leaves_one_copy() {
    let mut terminal = terminal(40, 10);
    let mut viewer = Viewer::default();
    viewer.top = Some(5);
    for _ in 0..40 {
        print(&mut terminal, &format!("\x1b[2J\x1b[3J\x1b[H{}", numbered(0..100)));
        terminal.compact();
        let (status, _) = terminal.changes_for(&mut viewer, false).expect("a frame");
        assert!((status.extent.first..=status.extent.screen).contains(&status.extent.top));
    }
    assert_eq!(all(&terminal), numbered(0..100));
}

#[test]
fn the_alternate_screen_leaves_history_alone_in_each_spelling() {
    for mode in [47, 1047, 1049] {
        let mut terminal = terminal(40, 10);
        print(&mut terminal, &format!("{}\x1b[?{mode}h{}", numbered(0..100), numbered(500..600)));
        assert!(!all(&terminal).contains("line 99 "));
        print(&mut terminal, &format!("\x1b[?{mode}l"));
        assert_eq!(all(&terminal), numbered(0..100));
    }
}

#[test]
fn queries_are_answered_in_the_order_asked() {
    assert_eq!(replies("\x1b[6n\x1b]7501;?\x1b\\\x1b[c"), "\x1b[1;1R\x1b]7501;?\x1b\\\x1b[?62;22;52c");
    assert_eq!(replies("\x1b]11;?\x07\x1b[?1016h\x1b[?1016$p"), "\x1b]11;rgb:0000/0000/0000\x07\x1b[?1016;1$y");
    assert_eq!(replies("\x1b[>5u\x1b[?u\x1b[16t"), "\x1b[?5u\x1b[6;16;8t");
}

#[test]
fn output_cannot_make_the_emulator_delete_a_file() {
    let file = tempfile::Builder::new().prefix("tty-graphics-protocol").tempfile().expect("a file");
    std::fs::write(&file, [0; 3]).expect("a pixel");
    let path = data_encoding::BASE64.encode(file.path().as_os_str().as_encoded_bytes());
    assert_eq!(replies(&format!("\x1b_Gi=1,a=t,t=t,f=24,s=1,v=1;{path}\x1b\\")), "");
    assert!(file.path().exists());
}

#[test]
fn a_pile_of_combining_marks_stays_small() {
    let mut terminal = terminal(80, 24);
    print(&mut terminal, &format!("a{}\x1b[65535bz", "\u{301}".repeat(20_000)));
    assert_eq!(all(&terminal), format!("a{}z\n", "\u{301}".repeat(30)));
}

#[test]
fn cells_keep_their_style_link_and_width() {
    let mut terminal = terminal(80, 24);
    print(&mut terminal, "\x1b[4:3;9;38;2;1;2;3;58:5:9m\x1b]8;;https://example.com\x07界\x1b]8;;\x07\x1b[m👩‍💻\x1b(0q");
    let row = terminal.visible_rows().next().expect("a row");
    let cells: Vec<_> = row.cells().collect();
    assert_eq!(cells.iter().map(|cell| (cell.0, cell.1)).collect::<Vec<_>>(), [(0, "界"), (2, "👩‍💻"), (4, "─")]);
    let look = cells[0].2;
    assert_eq!(look.style.attrs, Attrs::CURLY_UNDERLINE | Attrs::STRIKE);
    assert_eq!((look.style.fg, look.style.underline), (Color::Rgb([1, 2, 3]), Color::Indexed(9)));
    assert_eq!(look.link.as_deref(), Some("https://example.com"));
}

#[test]
fn erasing_above_the_second_row_erases_the_first() {
    let mut terminal = terminal(10, 4);
    print(&mut terminal, "one\ntwo\x1b[2G\x1b[1J");
    assert_eq!(all(&terminal), "\n  o\n");
}

#[test]
fn search_and_copy_reach_across_wraps_and_cold_history() {
    let mut terminal = terminal(10, 5);
    print(&mut terminal, &format!("12345世 Needle\n{}", "filler\n".repeat(300)));
    terminal.compact();
    let (from, to) = terminal.search("needle", Point { row: 200, col: 0 }, false).expect("a match");
    assert_eq!((from, to), (Point { row: 0, col: 8 }, Point { row: 1, col: 3 }));
    assert_eq!(terminal.copy(to, Point { row: 0, col: 6 }, false), "世 Needle");
    let beyond = Point { row: u64::MAX, col: u16::MAX };
    assert_eq!(terminal.copy(beyond, beyond, false), "");
    assert_eq!(terminal.search("NEEDLE", from, true), None);
}

#[test]
fn a_paste_cannot_end_itself() {
    let modes = Modes { bracketed_paste: true, ..Modes::default() };
    assert_eq!(encode(Input::Paste("a\x1b[201~b".into()), &modes, (1, 1)), b"\x1b[200~a[201~b\x1b[201~");
}

const FRAGMENTS: [&str; 24] = [
    "text ",
    "世",
    "\u{301}",
    "\r\n",
    "\n",
    "\t",
    "\x08",
    "\x1b[31m",
    "\x1b[44m",
    "\x1b[m",
    "\x1b[H",
    "\x1b[3;4H",
    "\x1b[K",
    "\x1b[1J",
    "\x1b[2J",
    "\x1b[2L",
    "\x1b[M",
    "\x1b[2P",
    "\x1b[2@",
    "\x1b[2;4r",
    "\x1b[r",
    "\x1bM",
    "\x1b[?1049h",
    "\x1b[?1049l",
];

proptest::proptest! {
    #[test]
    fn frames_add_up_to_the_screen(
        bursts in proptest::collection::vec(proptest::collection::vec(proptest::sample::select(&FRAGMENTS[..]), 1..6), 1..60),
    ) {
        let (mut terminal, mut viewer) = (terminal(12, 5), Viewer::default());
        let mut shown = vec![Row::default(); 5];
        for burst in bursts {
            terminal.feed(burst.concat().as_bytes());
            for (at, row) in terminal.changes_for(&mut viewer, false).into_iter().flat_map(|(_, rows)| rows) {
                shown[usize::from(at)] = row;
            }
            assert_eq!(shown, terminal.visible_rows().collect::<Vec<_>>());
        }
    }
}
