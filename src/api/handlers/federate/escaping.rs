//! The ways in which a scraper can ask for names that are not plain to be spelled.

use std::borrow::Cow;

#[derive(Clone, Copy, PartialEq)]
pub enum Escaping {
    None,
    Underscores,
    Dots,
    Values,
}

impl Escaping {
    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::None, Self::Underscores, Self::Dots, Self::Values];
        all.into_iter().find(|own| own.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "allow-utf-8",
            Self::Underscores => "underscores",
            Self::Dots => "dots",
            Self::Values => "values",
        }
    }

    pub fn metric(self, name: &str) -> Cow<'_, str> {
        self.spell(name, true)
    }

    pub fn label(self, name: &str) -> Cow<'_, str> {
        self.spell(name, false)
    }

    fn spell(self, name: &str, is_metric: bool) -> Cow<'_, str> {
        if self == Self::None || is_plain(name, is_metric) {
            return name.into();
        }
        let mut spelled = String::from(if self == Self::Values { "U__" } else { "" });
        for (at, letter) in name.char_indices() {
            match (self, letter) {
                (Self::Dots | Self::Values, '_') => spelled.push_str("__"),
                _ if fits(at, letter, is_metric) => spelled.push(letter),
                (Self::Dots, '.') => spelled.push_str("_dot_"),
                (Self::Dots, _) => spelled.push_str("__"),
                (Self::Values, _) => spelled.push_str(&format!("_{:x}_", u32::from(letter))),
                _ => spelled.push('_'),
            }
        }
        spelled.into()
    }
}

/// Whether the text format can hold a name without quotes.
pub fn is_plain(name: &str, is_metric: bool) -> bool {
    name.char_indices().all(|(at, letter)| fits(at, letter, is_metric))
}

fn fits(at: usize, letter: char, is_metric: bool) -> bool {
    match letter {
        '0'..='9' => at > 0,
        ':' => is_metric,
        _ => letter.is_ascii_alphabetic() || letter == '_',
    }
}
