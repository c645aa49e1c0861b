//! Stand-ins for the names of users, accounts, jobs and reservations.

use rustc_hash::FxHashMap;

use crate::core::workload::{Names, name_pattern};

/// Each name gets the next number, so a stand-in says nothing of it.
#[derive(Default)]
pub struct Aliases {
    users: Names,
    accounts: Names,
    reservations: Names,
    series: Names,
    jobs: FxHashMap<String, String>,
}

fn numbered(kind: &str, names: &mut Names, name: &str) -> String {
    // `sshare` draws its tree with spaces.
    let indent = &name[..name.len() - name.trim_start().len()];
    match name.trim() {
        "" | "root" => name.into(),
        bare => format!("{indent}{kind}{}", names.intern(&bare.to_lowercase())),
    }
}

impl Aliases {
    /// A cell of one of the dumps.
    pub fn cell(&mut self, header: &str, text: &str) -> String {
        match header {
            "User" => numbered("user", &mut self.users, text),
            "Account" | "ParentName" | "Par Name" => numbered("account", &mut self.accounts, text),
            "Reservation" => numbered("reservation", &mut self.reservations, text),
            "JobName" if !text.is_empty() => self.job(text),
            // As in `CANCELLED by 1234`.
            "State" => text.split(' ').next().unwrap_or_default().into(),
            _ => text.into(),
        }
    }

    /// Run times are estimated from the jobs whose names differ only in their numbers, so those stay alike.
    fn job(&mut self, name: &str) -> String {
        let number = self.jobs.len() + 1;
        let alias = self.jobs.entry(name.into()).or_insert_with(|| {
            let series = self.series.intern(&name_pattern(name)).to_string();
            let letters: String = series
                .bytes()
                .map(|digit| char::from(digit - b'0' + b'g'))
                .collect();
            format!("job-{letters}_{number}")
        });
        alias.clone()
    }

    /// The output of a command with `-P`.
    pub fn table(&mut self, text: &str, name_header: &str) -> String {
        let mut lines = text.lines();
        let header = lines.next().unwrap_or_default();
        let headers: Vec<&str> = header
            .split('|')
            .map(|own| if own == "Name" { name_header } else { own })
            .collect();
        let rows = lines.map(|line| {
            let cells = headers
                .iter()
                .zip(line.split('|'))
                .map(|(header, cell)| self.cell(header, cell));
            cells.collect::<Vec<_>>().join("|") + "\n"
        });
        [format!("{header}\n")].into_iter().chain(rows).collect()
    }

    /// Whether this is the name of a user or an account.
    pub fn hides(&self, name: &str) -> bool {
        !name.is_empty()
            && [&self.users, &self.accounts]
                .iter()
                .any(|names| names.find(&name.to_lowercase()).is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_replaced_alike_everywhere_and_series_stay_series() {
        let mut aliases = Aliases::default();
        let table = aliases.table(
            "Account|User|ParentName\nroot||\n Lab||root\n  lab|ann|\n",
            "Name",
        );
        assert_eq!(
            table,
            "Account|User|ParentName\nroot||\n account1||root\n  account1|user1|\n"
        );
        assert_eq!(aliases.cell("User", "ann"), "user1");
        let names = ["fold_1", "fold_2", "scan_1", "fold_1", "307", "195"]
            .map(|name| aliases.cell("JobName", name));
        let patterns = names.each_ref().map(|name| name_pattern(name));
        assert!(names[0] == names[3] && names[0] != names[1] && !names.concat().contains("fold"));
        assert!(
            patterns[0] == patterns[1] && patterns[0] != patterns[2] && patterns[4] != patterns[5]
        );
    }
}
