//! Compares each account's use of the cluster with its share, so that the search for weights can
//! refuse unfair changes.
//!
//! Every job runs in the end, so the use over a whole replay is the same under any order. An order
//! only decides who has the cluster while jobs wait. At those times, an account is due its share of
//! what runs, or its whole demand if that is less.

use serde::{Deserialize, Serialize};

use crate::core::policy::slurm_site::Shares;
use crate::core::replay::Schedule;
use crate::core::stats::ratio;
use crate::core::workload::time::Millis;
use crate::core::workload::{Catalog, Workload};
use crate::studies::verdict::LEAST_SHARE;

/// The number of evenly spaced moments at which a replay is sampled.
const LOOKS: usize = 400;
/// An account that is due a smaller share of all use than this has too few jobs to judge.
const NOTABLE: f64 = 0.02;

/// The tree of accounts, including those that only the jobs name.
pub struct Accounts {
    shares: Shares,
    children: Vec<Vec<usize>>,
    /// For each account, the total shares of the users directly under it.
    of_users: Vec<f64>,
    /// The account of each AU.
    of_au: Vec<usize>,
}

/// For each account, including the accounts below it: what it used and what it was due. Both are in
/// billing units, summed over the sampled moments.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Use(Vec<[f64; 2]>);

#[derive(Debug, Clone, Serialize)]
pub struct AccountUse {
    pub account: String,
    /// The account's share of the whole cluster.
    pub share: f64,
    /// The account's part of all use while jobs wait, under the baseline and then under the
    /// proposal.
    pub used: [f64; 2],
    /// The part that the account is due, in the same order.
    pub due: [f64; 2],
    /// False if the account gets less than it is due, and clearly less of it than under the
    /// baseline.
    pub is_honoured: bool,
}

impl Use {
    pub fn sum(all: impl IntoIterator<Item = Self>) -> Self {
        let add = |a: Self, b: Self| {
            Self(
                a.0.iter()
                    .zip(b.0)
                    .map(|(a, b)| [a[0] + b[0], a[1] + b[1]])
                    .collect(),
            )
        };
        all.into_iter().reduce(add).unwrap_or_default()
    }
}

impl Accounts {
    pub fn new(shares: Option<&Shares>, catalog: &Catalog) -> Self {
        let mut shares = shares.cloned().unwrap_or_default();
        let of_au: Vec<usize> = catalog
            .aus
            .all()
            .map(|au| shares.account(catalog.aus.name(au)))
            .collect();
        let (mut children, mut of_users) = (
            vec![Vec::new(); shares.accounts.len()],
            vec![0.0; shares.accounts.len()],
        );
        (1..shares.accounts.len())
            .for_each(|account| children[shares.accounts[account].0].push(account));
        for &(account, _, _, user_shares) in &shares.users {
            of_users[account] += user_shares.unwrap_or(1.0);
        }
        Self {
            shares,
            children,
            of_users,
            of_au,
        }
    }

    fn weight(&self, account: usize) -> f64 {
        self.shares.accounts[account].1.unwrap_or(1.0)
    }

    /// The account and all its ancestors, up to the root.
    fn lineage(&self, account: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(account), |&child| {
            (child != 0).then(|| self.shares.accounts[child].0)
        })
    }

    pub fn measure(&self, workload: &Workload, schedule: &Schedule) -> Use {
        let (mut found, origin) = (vec![[0.0; 2]; self.children.len()], workload.origin());
        let Some(site) = &workload.catalog.site else {
            return Use(found);
        };
        let last_start = schedule
            .delays(workload)
            .map(|(job, _)| schedule.jobs[job].first_start)
            .max()
            .unwrap_or(origin);
        let step = (last_start - origin) / LOOKS as Millis + 1;
        let look =
            |time: Millis| ((time - origin + step - 1) / step).clamp(0, LOOKS as Millis) as usize;
        let mut turns = vec![Vec::new(); LOOKS + 1];
        for (request, record) in workload
            .requests
            .iter()
            .zip(&schedule.jobs)
            .filter(|(_, record)| record.ran())
        {
            // Billing is rounded up to whole numbers, so that adding and subtracting it leaves no
            // rounding error.
            let (account, billing) = (
                self.of_au[request.au as usize],
                site.shape(request).billing.ceil(),
            );
            turns[look(request.submit)].push((account, 0.0, billing));
            turns[look(record.first_start)].push((account, billing, 0.0));
            turns[look(record.finish)].push((account, -billing, -billing));
        }
        let [mut running, mut asked] = [(); 2].map(|()| vec![0.0; found.len()]);
        for changes in &turns[..LOOKS] {
            for &(job_account, runs, asks) in changes {
                for account in self.lineage(job_account) {
                    running[account] += runs;
                    asked[account] += asks;
                }
            }
            if asked[0] > running[0] {
                found
                    .iter_mut()
                    .zip(&running)
                    .for_each(|([used, _], running)| *used += running);
                self.hand_down(0, running[0], &asked, &mut found);
            }
        }
        Use(found)
    }

    /// Divides what an account is due among its children and its direct users, by their shares.
    /// What one of them does not request goes to the others.
    fn hand_down(&self, account: usize, mut due: f64, asked: &[f64], found: &mut [[f64; 2]]) {
        const LEAST_WEIGHT: f64 = 1e-9;
        found[account][1] += due;
        let below = self.children[account].iter().map(|&child| {
            (
                Some(child),
                asked[child],
                self.weight(child).max(LEAST_WEIGHT),
            )
        });
        let asked_directly = asked[account] - below.clone().map(|(_, asked, _)| asked).sum::<f64>();
        let mut claims = Vec::from_iter(
            below
                .chain([(None, asked_directly, self.of_users[account].max(1.0))])
                .filter(|claim| claim.1 > 0.0),
        );
        claims.sort_by(|a, b| (a.1 / a.2).total_cmp(&(b.1 / b.2)));
        let mut weights: f64 = claims.iter().map(|claim| claim.2).sum();
        for (child, wanted, weight) in claims {
            let given = wanted.min(due * weight / weights.max(weight));
            (due, weights) = (due - given, weights - weight);
            child
                .into_iter()
                .for_each(|child| self.hand_down(child, given, asked, found));
        }
    }

    /// The accounts that were due anything, the largest first.
    pub fn compare(&self, sides: [&Use; 2]) -> Vec<AccountUse> {
        let share_in_parent = |account: usize| {
            let siblings = self.children[self.shares.accounts[account].0]
                .iter()
                .map(|&sibling| self.weight(sibling));
            if account == 0 {
                1.0
            } else {
                ratio(self.weight(account), siblings.sum()).unwrap_or(0.0)
            }
        };
        let of_account = |account: usize| {
            let part = |kind: usize| {
                sides.map(|side| ratio(side.0[account][kind], side.0[0][kind]).unwrap_or(0.0))
            };
            let (used, due) = (part(0), part(1));
            let [before, after] =
                [0, 1].map(|side| ratio(used[side], due[side]).unwrap_or(1.0).min(1.0));
            AccountUse {
                account: self.shares.names.get(account as u32).into(),
                share: self.lineage(account).map(share_in_parent).product(),
                used,
                due,
                is_honoured: due[1] < NOTABLE || after >= before - LEAST_SHARE,
            }
        };
        let mut all = Vec::from_iter(
            (1..self.children.len())
                .map(of_account)
                .filter(|usage| usage.due != [0.0; 2]),
        );
        all.sort_by(|a, b| b.due[0].total_cmp(&a.due[0]));
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_an_account_does_not_ask_for_goes_first_to_its_siblings() {
        let mut shares = Shares::default();
        let [science, arts, physics, biology] =
            ["science", "arts", "physics", "biology"].map(|name| shares.account(name));
        shares.accounts = vec![
            (0, None),
            (0, Some(3.0)),
            (0, Some(1.0)),
            (science, Some(1.0)),
            (science, Some(1.0)),
        ];
        let (accounts, mut found) = (
            Accounts::new(Some(&shares), &Catalog::default()),
            [[0.0; 2]; 5],
        );
        accounts.hand_down(0, 100.0, &[410.0, 210.0, 200.0, 10.0, 200.0], &mut found);
        assert_eq!(
            [science, arts, physics, biology].map(|account| found[account][1]),
            [75.0, 25.0, 10.0, 65.0]
        );

        let with_arts = |used: f64| {
            Use(vec![
                [100.0; 2],
                [100.0 - used, 75.0],
                [used, 25.0],
                [0.0; 2],
                [0.0; 2],
            ])
        };
        let is_honoured = |before, after| {
            accounts.compare([&with_arts(before), &with_arts(after)])[1].is_honoured
        };
        assert!(is_honoured(40.0, 25.0) && is_honoured(20.0, 19.5) && !is_honoured(25.0, 22.0));
    }
}
