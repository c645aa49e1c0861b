//! Proposes new settings for `slurm.conf`, and judges them on jobs that the search has not seen.
//! `knobs` lists the changes to try, `search` tries them one at a time, and `shares` checks that
//! accounts still get their fair share.

mod knobs;
mod search;
mod shares;

use self::knobs::Changes;
use self::search::Search;
pub use self::shares::AccountUse;
use self::shares::{Accounts, Use};
use super::assessment::Assessment;
use super::objective::Objective;
use super::scenarios::Scenarios;
use super::search::{Budget, Progress, Step};
use super::{MOST_JOBS_IN_FINAL, Tuner};
use crate::core::error::{Error, Result, listed};
use crate::core::message::Message;
use crate::core::policy::OrderKind;
use crate::core::progress::Stage;
use crate::core::replay::Replay;
use crate::edges::slurm::conf::{Parsed, Rewritten, SlurmConf, rewrite};
use crate::edges::table::Source;
use crate::studies::batches::Batches;
use crate::studies::replay::each;
use crate::studies::verdict::{Method, Objection};

pub struct Proposal {
    /// Empty if nothing is worth changing.
    pub changes: Changes,
    pub file: Rewritten,
    /// Whether the file holds a password, or is a copy of a file that not everyone may read.
    pub is_secret: bool,
    pub steps: Vec<Step>,
    pub assessment: Assessment,
    /// Each account's use, on the same jobs as the verdict.
    pub accounts: Vec<AccountUse>,

    pub warnings: Vec<Message>,
}

impl Tuner {
    /// `new_name` is what the diff calls the new file.
    pub fn propose(
        &self,
        new_name: &str,
        progress: &dyn Progress,
        batches: &Batches,
    ) -> Result<Proposal> {
        let (setup, baseline) = (&self.replays.setup, &self.replays.policies[0]);
        let (Some(source), OrderKind::Multifactor(site, _)) = (&self.conf, &baseline.order) else {
            return Err(Error::setting(
                "only %s weights proposes settings",
                &["learner"],
            ));
        };
        let split = self.split(batches)?;
        let training = setup.trace.workload(&split.training);
        let (objective, scenarios) = (
            Objective::new(&self.search)?,
            Scenarios::new(&split, baseline, setup)?,
        );
        let accounts = Accounts::new(site.shares.as_ref(), &setup.trace.catalog);
        let cluster = SlurmConf::read_for(source, true)?.cluster;
        let search = Search {
            cluster: &cluster,
            site,
            scenarios: &scenarios,
            objective: &objective,
            accounts: &accounts,
            batches,
        };
        let (best, steps) = search.run(&training, &Budget::new(&self.search, 1.0), progress)?;

        // The policy to judge is read back from the exact bytes that will be written.
        let file = rewrite(source, &best.changes, new_name)?;
        let written = SlurmConf::read_for(&Source::from_bytes(source.name(), &file.bytes), true)?;
        let policy = search.policy_of(&written.cluster);
        let latest = self.latest(&split.training, MOST_JOBS_IN_FINAL);
        let (seen, unseen, windows) = self.try_out(&split, &latest, [&policy; 2], &[])?;
        let (held_back, repeats) = (setup.trace.workload(&split.held_back), self.replays.repeats);
        let (judged, schedules) = unseen
            .as_ref()
            .map_or((setup.trace.workload(&latest), seen.schedules()), |trial| {
                (held_back, trial.schedules())
            });
        // As in the verdict, a long window needs no repeats.
        let is_short = repeats.method_for(&judged) == Method::Repeats;
        let numbers = Vec::from_iter((0..repeats.count()).filter(|_| is_short));
        let _stage = Stage::of_replays(
            "Checking the shares",
            2 * numbers.len() * judged.requests.len(),
        );
        let use_under = |policy, schedule| {
            let replay = Replay::new(judged, policy, setup.rules);
            let measure = |&number: &usize| {
                repeats.measure(&replay, number, |workload, schedule| {
                    accounts.measure(workload, schedule)
                })
            };
            let repeated = each(&numbers, judged.requests.len(), measure)?;
            let unchanged = accounts.measure(&judged, schedule);
            Ok::<_, Error>(Use::sum(repeated.into_iter().chain([unchanged])))
        };
        let accounts = accounts.compare([
            &use_under(baseline, schedules[0])?,
            &use_under(&policy, schedules[1])?,
        ]);
        let shortchanged = Vec::from_iter(
            accounts
                .iter()
                .filter(|usage| !usage.is_honoured)
                .map(|usage| &usage.account),
        );
        let unfair = (!shortchanged.is_empty()).then(|| {
            Objection::new(
                format!(
                    "these accounts get less of their share: {}",
                    listed(shortchanged)
                ),
                "tune on more jobs, or agree on the change with them",
            )
        });
        Ok(Proposal {
            warnings: warnings(source, &file)?,
            assessment: Assessment::new(seen, unseen, &split, windows, &objective, unfair),
            is_secret: source.is_private() || holds_password(&file.bytes),
            changes: best.changes,
            file,
            steps,
            accounts,
        })
    }
}

/// Whether the text seems to contain a password. Comments count too, since an old password often
/// stays in one.
fn holds_password(conf: &[u8]) -> bool {
    let text = String::from_utf8_lossy(conf)
        .to_lowercase()
        .replace([' ', '\t'], "");
    ["pass=", "password=", "token="]
        .iter()
        .any(|key| text.contains(key))
}

fn warnings(source: &Source, file: &Rewritten) -> Result<Vec<Message>> {
    let is_whole = Parsed::of(source)?.names_controller();
    let found = [
        (!is_whole).then(|| {
            let text = format!(
                "{} names no controller, as in a file from `ares collect`, so Slurm cannot start \
                 on the new one. Make the changes in your own file, or pass that as %s",
                source.name()
            );
            Message::after_input(text, &["slurm-conf"])
        }),
        (!file.overridden.is_empty()).then(|| {
            format!(
                "an included file sets {}; the new lines at the end override that, and Slurm logs \
                 the repeat",
                listed(&file.overridden)
            )
            .into()
        }),
    ];
    Ok(found.into_iter().flatten().collect())
}
