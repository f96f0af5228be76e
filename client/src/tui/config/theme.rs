//! Colours: the built-in themes, and the user's changes to them.

use serde::Deserialize;
use zynk_protocol::screen::{Attrs, Color, Style};
use zynk_protocol::sections;

const THEMES: &str = include_str!("themes.txt");
const NAMED: [&str; 8] = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"];

fn rows() -> impl Iterator<Item = std::str::SplitWhitespace<'static>> {
    THEMES.lines().filter(|line| !line.starts_with('#')).map(str::split_whitespace)
}

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    rows().filter_map(|mut row| row.next())
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ThemeName(pub(crate) String);

impl TryFrom<String> for ThemeName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let known = names().any(|known| known == name);
        known
            .then(|| Self(name.clone()))
            .ok_or_else(|| format!("unknown theme {name:?}; there are: {}", names().collect::<Vec<_>>().join(", ")))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Paint(pub(crate) Color);

fn color(text: &str) -> Option<Color> {
    let text = text.trim().to_ascii_lowercase().replace([' ', '_', '-'], "");
    let named = |name: &str| NAMED.iter().position(|known| *known == name).map(|index| index as u8);
    let rgb = match (text.strip_prefix("rgb("), text.strip_prefix('#').or((text.len() == 6).then_some(&text))) {
        (Some(list), _) => list.strip_suffix(')')?.split(',').map(|part| part.parse().ok()).collect(),
        (_, Some(hex)) if hex.len() == 3 => hex.chars().map(|digit| Some(digit.to_digit(16)? as u8 * 17)).collect(),
        (_, Some(hex)) => data_encoding::HEXLOWER.decode(hex.as_bytes()).ok(),
        _ => None,
    };
    rgb.and_then(|rgb: Vec<u8>| rgb.try_into().ok()).map(Color::Rgb).or(match text.as_str() {
        "reset" | "default" => Some(Color::Default),
        "gray" | "grey" | "darkgray" | "darkgrey" => Some(Color::Indexed(8)),
        name => {
            let bright =
                name.strip_prefix("light").or(name.strip_prefix("bright")).and_then(named).map(|index| index + 8);
            named(name).or(bright).or(name.parse().ok()).map(Color::Indexed)
        }
    })
}

impl TryFrom<String> for Paint {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        color(&text)
            .map(Self)
            .ok_or_else(|| format!("{text:?} is no colour; write #rrggbb, rgb(r, g, b), a name such as cyan, or reset"))
    }
}

/// Each role, and the column of themes.txt that it takes.
macro_rules! roles {
    ($($role:ident = $column:literal),*) => {
        #[derive(Debug, Clone, Default, PartialEq)]
        pub(crate) struct Theme {
            $(pub(crate) $role: Color,)*
        }

        sections! {
            pub(crate) struct Custom { $($role: Option<Paint> = None,)* }
        }

        impl Theme {
            fn new(columns: &[Color], custom: &Custom) -> Self {
                Self { $($role: custom.$role.map_or(columns[$column], |paint| paint.0),)* }
            }
        }
    };
}

roles!(
    accent = 12,
    panel_bg = 0,
    sidebar_bg = 1,
    active_row_bg = 2,
    selection_bg = 3,
    surface0 = 2,
    surface1 = 3,
    surface_dim = 1,
    overlay0 = 4,
    overlay1 = 5,
    text = 6,
    subtext0 = 7,
    mauve = 8,
    green = 9,
    yellow = 10,
    red = 11,
    blue = 12,
    teal = 13,
    peach = 14
);

sections! {
    pub(crate) struct ThemeConfig {
        name: ThemeName = ThemeName("catppuccin".into()),
        auto_switch: bool = false,
        dark_name: ThemeName = ThemeName("catppuccin".into()),
        light_name: ThemeName = ThemeName("catppuccin-latte".into()),
        custom: Custom = Custom::default(),
    }
}

impl ThemeConfig {
    /// `accent` is `ui.accent`, which `theme.custom.accent` outranks.
    pub(crate) fn resolve(&self, dark: bool, accent: Option<Paint>) -> Theme {
        if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
            return Theme::default();
        }
        let name =
            [&self.name, &self.light_name, &self.dark_name][usize::from(self.auto_switch) * (1 + usize::from(dark))];
        let row = rows().find(|row| row.clone().next() == Some(&name.0)).into_iter().flatten();
        let columns: Vec<_> = row.skip(1).filter_map(color).collect();
        Theme::new(&columns, &Custom { accent: self.custom.accent.or(accent), ..self.custom.clone() })
    }
}

impl Theme {
    pub(crate) fn has_color(&self) -> bool {
        *self != Self::default()
    }

    /// Stands out as chosen, with or without colours.
    pub(crate) fn chosen(&self) -> Style {
        match self.panel_bg {
            Color::Default => Style { fg: self.accent, attrs: Attrs::INVERSE | Attrs::BOLD, ..Style::default() },
            panel => Style { fg: panel, bg: self.accent, attrs: Attrs::BOLD, ..Style::default() },
        }
    }
}

pub(crate) fn on(fg: Color, bg: Color) -> Style {
    Style { fg, bg, ..Style::default() }
}

pub(crate) fn bold(style: Style) -> Style {
    Style { attrs: style.attrs | Attrs::BOLD, ..style }
}

/// Marks a row or a selection by its background, or by inversion where the theme has none.
pub(crate) fn highlight(style: &mut Style, bg: Color) {
    match bg {
        Color::Default => style.attrs ^= Attrs::INVERSE,
        bg => style.bg = bg,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_eighteen_themes_have_every_colour() {
        assert_eq!(rows().map(|row| row.skip(1).filter_map(color).count()).collect::<Vec<_>>(), [15; 18]);
    }

    #[test]
    fn colours_are_read_in_each_spelling() {
        let read =
            ["#FF8000", "#f80", "rgb(255, 128, 0)", "yellow", "light-blue", "reset", "#12", "rgb(1,2)"].map(color);
        let (rgb, indexed) = (|rgb| Some(Color::Rgb(rgb)), |index| Some(Color::Indexed(index)));
        assert_eq!(
            read,
            [
                rgb([255, 128, 0]),
                rgb([255, 136, 0]),
                rgb([255, 128, 0]),
                indexed(3),
                indexed(12),
                Some(Color::Default),
                None,
                None
            ]
        );
    }
}
