//! Runs the commands of a Markdown page, and rewrites the page with their real output. Comparing the
//! result with the page shows whether the page is still true.
//!
//! In a `console` block, each line that begins with `$ ` is a command, and the other lines are its
//! output. A block of any other language is saved as a file if its first line is `# Save as NAME`.

use std::path::PathBuf;

use crate::support::Folder;

/// A terminal in a scratch folder.
pub struct Shell(Folder);

impl Shell {
    pub fn in_folder(folder: Folder) -> Self {
        Self(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path(name)
    }

    /// Runs a command that must succeed, and returns what a user would see: both output streams, in
    /// the order in which they were written.
    pub fn run(&self, line: &str) -> String {
        let output = std::process::Command::new("sh")
            .arg("-c")
            .arg(format!("ares() {{ \"$ARES\" \"$@\"; }}; exec 2>&1; {line}"))
            .env("ARES", env!("CARGO_BIN_EXE_ares"))
            .env_remove("COLUMNS")
            .current_dir(self.path(""))
            .output()
            .unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success(), "`{line}` failed:\n{text}");
        text.lines()
            .map(|line| line.trim_end().to_owned() + "\n")
            .collect()
    }

    /// Returns the page with the real output in each `console` block.
    pub fn follow(&self, page: &str) -> String {
        let parts = page.split("```").enumerate().map(|(index, part)| {
            let is_block = index % 2 == 1;
            if is_block {
                self.follow_block(part)
            } else {
                part.to_owned()
            }
        });
        Vec::from_iter(parts).join("```")
    }

    fn follow_block(&self, block: &str) -> String {
        let (language, body) = block.split_once('\n').unwrap();
        if language == "console" {
            let commands = body.lines().filter_map(|line| line.strip_prefix("$ "));
            let transcript: String = commands
                .map(|command| format!("$ {command}\n{}", self.run(command)))
                .collect();
            return format!("console\n{transcript}");
        }
        if let Some(name) = body
            .lines()
            .next()
            .and_then(|line| line.strip_prefix("# Save as "))
        {
            std::fs::write(self.path(name), body).unwrap();
        }
        block.to_owned()
    }
}
