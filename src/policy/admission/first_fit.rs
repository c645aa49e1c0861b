//! `first-fit`: start whatever fits, and make room for important jobs by yielding others.

use super::{Hold, Round};
use crate::policy::queue::Cost;
use crate::workload::Level;

/// A running job that could be yielded: its slot, X and tokens.
type Candidate = (u32, Level, u32);

pub fn run(round: &mut Round, yield_limit: usize) {
    // Candidates are taken from the front and each yield uses up the limit, so the round never needs
    // more of them than this, and what is left of them is what is left of the limit.
    let mut candidates = std::mem::take(&mut round.decisions.candidates);
    candidates.clear();
    candidates.extend(round.running.victims().take(yield_limit));
    loop {
        let free = round.free;
        let could_start = |tokens, claim| tokens <= free || needed(&candidates, claim, tokens - free).is_some();
        let Some(job) = round.walk.next(could_start) else { break };
        if job.tokens > free {
            let Some(taken) = needed(&candidates, Cost::Claim.of(&job), job.tokens - free) else {
                // Only an overdue job gets this far without a way to start. Rank alone would not help it.
                round.decisions.holds.push(Hold { job: job.index, at: None, spare: 0 });
                break;
            };
            let mut surplus = candidates[..taken].iter().map(|&(.., tokens)| tokens).sum::<u32>() + free - job.tokens;
            for at in (0..taken).rev() {
                match surplus.checked_sub(candidates[at].2) {
                    Some(left) => surplus = left,
                    None => round.evict(candidates.remove(at).0, job.index),
                }
            }
        }
        round.start(job);
    }
    round.decisions.candidates = candidates;
}

/// How many candidates from the front free the `lacking` tokens, if those of a strictly worse X than `claim` can.
#[inline]
fn needed(candidates: &[Candidate], claim: i64, lacking: u32) -> Option<usize> {
    let mut freed = 0;
    let mut worse = candidates.iter().take_while(|(_, x, _)| i64::from(x.0) > claim);
    let last = worse.position(|(.., tokens)| {
        freed += tokens;
        freed >= lacking
    });
    last.map(|last| last + 1)
}
