//! Tracks fair-share usage with Slurm's decay. The fair-share factors in `fair_share` are computed
//! from this usage.

use serde::{Deserialize, Serialize};

use crate::core::model::SlurmWeights;
use crate::core::workload::time::{Millis, SECOND, seconds};

/// The usage of each node of the share tree, including that of its descendants. As in Slurm, usage
/// is charged and decayed once in every period.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ledger {
    period: Millis,
    /// The share of usage that is left after one period.
    decay: f64,
    /// The end of the last whole period, counted from time 0 of the replay.
    pub settled_at: Millis,
    accounts: Vec<Account>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Account {
    /// The usage up to `settled_at`, in token-seconds.
    settled: f64,
    /// The usage from `settled_at` to `charged_until`, in token-seconds.
    pending: f64,
    charged_until: Millis,
    /// The rate at which the running jobs add usage, per second.
    running: f64,
}

impl Account {
    fn pending_at(&self, time: Millis) -> f64 {
        self.pending + self.running * seconds(time - self.charged_until)
    }
}

impl Ledger {
    pub fn new(weights: &SlurmWeights) -> Self {
        let period = weights.period.0.max(SECOND);
        // Slurm uses this first-order approximation of an exact half-life.
        let per_second = if weights.half_life.0 > 0 {
            (1.0 - 0.693 / seconds(weights.half_life.0)).max(0.0)
        } else {
            1.0
        };
        Self {
            period,
            decay: per_second.powf(seconds(period)),
            settled_at: 0,
            accounts: Vec::new(),
        }
    }

    /// Makes room for this many nodes. The first call also sets the ledger's clock, which is
    /// negative during a warm-up.
    pub fn open(&mut self, nodes: usize, now: Millis) {
        if self.accounts.is_empty() {
            self.settled_at = now - now.rem_euclid(self.period);
        }
        self.accounts.resize(nodes, Account::default());
    }

    /// Adds usage that was `age` old when the ledger was opened.
    pub fn add_earlier(&mut self, node: usize, usage: f64, age: Millis) {
        self.accounts[node].settled +=
            usage * self.decay.powf(age.max(0) as f64 / self.period as f64);
    }

    /// The node's usage up to `time`. That time must be the end of the last period, or a later time
    /// after which the node's rate has not changed.
    pub fn usage(&self, node: usize, time: Millis) -> f64 {
        let account = &self.accounts[node];
        account.settled
            + if time > self.settled_at {
                account.pending_at(time)
            } else {
                0.0
            }
    }

    /// Closes all the periods that have ended by `now` in one step.
    pub fn settle(&mut self, now: Millis) {
        let periods = (now - self.settled_at) / self.period;
        if periods < 1 {
            return;
        }
        let first_end = self.settled_at + self.period;
        self.settled_at += periods * self.period;
        let later_decay = self.decay.powf((periods - 1) as f64);
        let later_periods = if self.decay < 1.0 {
            self.decay * (1.0 - later_decay) / (1.0 - self.decay)
        } else {
            (periods - 1) as f64
        };
        for account in &mut self.accounts {
            let after_first = (account.settled + account.pending_at(first_end)) * self.decay;
            account.settled =
                after_first * later_decay + account.running * seconds(self.period) * later_periods;
            (account.pending, account.charged_until) = (0.0, self.settled_at);
        }
    }

    /// Adds `rate`, which may be negative, to the rate at which the node accrues usage.
    pub fn change(&mut self, node: usize, rate: f64, now: Millis) {
        self.settle(now);
        let account = &mut self.accounts[node];
        *account = Account {
            pending: account.pending_at(now),
            charged_until: now,
            // Adding and subtracting fractions leaves rounding errors, so treat a tiny rate as
            // zero.
            running: Some(account.running + rate)
                .filter(|&running| running > 1e-6)
                .unwrap_or(0.0),
            ..*account
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::workload::time::{DAY, MINUTE};

    #[test]
    fn usage_is_charged_and_decays_as_in_slurm() {
        let mut ledger = Ledger::new(&SlurmWeights::UNSET);
        ledger.open(1, 0);
        ledger.change(0, 10.0, 0);
        ledger.change(0, -10.0, 5 * MINUTE);
        let charged = ledger.accounts[0].settled;
        assert!((charged - 2998.969).abs() < 1e-3);
        ledger.settle(5 * MINUTE + 7 * DAY);
        assert!((ledger.accounts[0].settled / charged - 0.500_073_40).abs() < 1e-8);
    }

    #[test]
    fn many_periods_at_once_equal_one_after_another() {
        let settled = |step: usize| {
            let mut ledger = Ledger::new(&SlurmWeights::UNSET);
            ledger.open(1, 0);
            ledger.change(0, 3.0, MINUTE);
            (0..=DAY).step_by(step).for_each(|time| ledger.settle(time));
            ledger.accounts[0].settled
        };
        assert!((settled(DAY as usize) / settled(MINUTE as usize) - 1.0).abs() < 1e-10);
    }
}
