//! A `Message` is an error or a warning that refers to settings. It keeps their names apart from
//! the text, so that the command line, Python and settings files can each use their usual spelling.

use std::fmt;

/// A sentence that refers to settings. Each interface spells a setting in its usual way, such as
/// `--from` on the command line and `from` in a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    /// The text before, between and after the settings.
    parts: Vec<String>,
    settings: Vec<&'static str>,
}

impl Message {
    const PLACEHOLDER: &str = "%s";

    /// Builds a message from a `text` that has one `%s` for each setting. Text from the user may
    /// also contain `%s`, so it must come after the last placeholder.
    pub(crate) fn new(text: impl Into<String>, settings: &[&'static str]) -> Self {
        let parts = text
            .into()
            .splitn(settings.len() + 1, Self::PLACEHOLDER)
            .map(String::from)
            .collect();
        Self {
            parts,
            settings: settings.into(),
        }
    }

    /// Works like `new`, but for a `text` in which the user's input comes before the placeholders.
    pub(crate) fn after_input(text: impl Into<String>, settings: &[&'static str]) -> Self {
        let mut parts: Vec<String> = text
            .into()
            .rsplitn(settings.len() + 1, Self::PLACEHOLDER)
            .map(String::from)
            .collect();
        parts.reverse();
        Self {
            parts,
            settings: settings.into(),
        }
    }

    /// Joins `parts` with semicolons, and puts `opening` before them and `ending` after them.
    pub(crate) fn joined(opening: &str, parts: &[Self], ending: Self) -> Self {
        let mut whole = Self::new(opening, &[]);
        for (at, part) in parts.iter().enumerate() {
            whole.append(if at == 0 { "" } else { "; " }, part);
        }
        whole.append("", &ending);
        whole
    }

    fn append(&mut self, separator: &str, other: &Self) {
        let joint = self.parts.pop().unwrap_or_default() + separator + &other.parts[0];
        self.parts
            .extend([joint].into_iter().chain(other.parts[1..].iter().cloned()));
        self.settings.extend(&other.settings);
    }

    /// Returns the settings that the message refers to, spelled as in a scenario file.
    pub fn settings(&self) -> &[&'static str] {
        &self.settings
    }

    /// Returns the sentence, using `spell` to write each setting.
    pub(crate) fn spelled(&self, spell: impl Fn(&str) -> String) -> String {
        let later = self.parts[1..].iter().zip(&self.settings);
        later.fold(self.parts[0].clone(), |text, (part, setting)| {
            text + &spell(setting) + part
        })
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::new(text, &[])
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelled(|setting| format!("`{setting}`")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blank_in_the_users_words_stays_text() {
        let (before, after) = (
            Message::after_input("50%s.csv; see %s", &["a"]),
            Message::new("%s: 50%s", &["b"]),
        );
        let whole = Message::joined("%s ", &[before, after], Message::new(". %s", &["c"]));
        assert_eq!(whole.to_string(), "%s 50%s.csv; see `a`; `b`: 50%s. `c`");
    }
}
