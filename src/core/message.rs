//! Sentences that name settings.

use std::fmt;

/// A sentence that names settings. Each front spells those in its own way, as `--from` or as
/// `from`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    /// The text before, between and after the settings.
    parts: Vec<String>,
    settings: Vec<&'static str>,
}

impl Message {
    const BLANK: &str = "%s";

    /// `text` has a `%s` for each of the settings. The user's words may hold that too, so they come
    /// after those.
    pub(crate) fn new(text: impl Into<String>, settings: &[&'static str]) -> Self {
        let parts = text
            .into()
            .splitn(settings.len() + 1, Self::BLANK)
            .map(String::from)
            .collect();
        Self {
            parts,
            settings: settings.into(),
        }
    }

    /// The same where the user's words come before the settings.
    pub(crate) fn after_input(text: impl Into<String>, settings: &[&'static str]) -> Self {
        let mut parts: Vec<String> = text
            .into()
            .rsplitn(settings.len() + 1, Self::BLANK)
            .map(String::from)
            .collect();
        parts.reverse();
        Self {
            parts,
            settings: settings.into(),
        }
    }

    /// The `parts` with semicolons between them, after an `opening` and before an `ending`.
    pub(crate) fn joined(opening: &str, parts: &[Self], ending: Self) -> Self {
        let mut whole = Self::new(opening, &[]);
        for (at, part) in parts.iter().enumerate() {
            whole.append(if at == 0 { "" } else { "; " }, part);
        }
        whole.append("", &ending);
        whole
    }

    fn append(&mut self, gap: &str, other: &Self) {
        let joint = self.parts.pop().unwrap_or_default() + gap + &other.parts[0];
        self.parts
            .extend([joint].into_iter().chain(other.parts[1..].iter().cloned()));
        self.settings.extend(&other.settings);
    }

    /// The settings that it names, as a scenario file writes them.
    pub fn settings(&self) -> &[&'static str] {
        &self.settings
    }

    /// The sentence, with each setting as `spell` writes it.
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
