//! Sentences that name settings.

use std::fmt;

/// A sentence that names settings. Each front spells those in its own way, as `--from` or as `from`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    /// Has a [`Self::BLANK`] for each of the settings.
    text: String,
    settings: Vec<&'static str>,
}

impl Message {
    const BLANK: &str = "%s";

    pub(crate) fn new(text: impl Into<String>, settings: &[&'static str]) -> Self {
        Self { text: text.into(), settings: settings.into() }
    }

    /// The `parts` with semicolons between them, after an `opening` and before an `ending`.
    pub(crate) fn joined(opening: &str, parts: &[Self], ending: Self) -> Self {
        let texts: Vec<&str> = parts.iter().map(|part| part.text.as_str()).collect();
        let settings = parts.iter().chain([&ending]).flat_map(|part| part.settings.iter().copied()).collect();
        Self { text: format!("{opening}{}{}", texts.join("; "), ending.text), settings }
    }

    /// The settings that it names, as a scenario file writes them.
    pub fn settings(&self) -> &[&'static str] {
        &self.settings
    }

    /// The sentence, with each setting as `spell` writes it.
    pub(crate) fn spelled(&self, spell: impl Fn(&str) -> String) -> String {
        let mut parts = self.text.splitn(self.settings.len() + 1, Self::BLANK);
        let first = parts.next().unwrap_or_default().to_owned();
        parts.zip(&self.settings).fold(first, |text, (part, setting)| text + &spell(setting) + part)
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
