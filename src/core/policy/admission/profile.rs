//! The availability profile for backfilling. It holds the number of tokens that are expected to be
//! free from now on, as a step function of time.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::core::policy::expected_ends::{EndKey, ExpectedEnds};
use crate::core::workload::time::Millis;

/// Steps are only built up to the start of the latest reservation. After that time tokens are only
/// freed, so the last step is the tightest from then on. The cost therefore depends on how far the
/// plan reaches, and not on the number of running jobs.
#[derive(Debug, Clone, Default)]
pub struct Profile {
    /// `free[i]` holds from `times[i]` to `times[i + 1]`.
    times: Vec<Millis>,
    free: Vec<u32>,
    /// The ends of this round's starts and reservations that lie after the last step.
    planned_ends: BinaryHeap<Reverse<(Millis, u32)>>,
    /// The next few ends of running jobs after the last step. `fetched` is the last end that was
    /// read into this buffer.
    running_ends: VecDeque<(Millis, u32)>,
    fetched: Option<EndKey>,
    /// Recent searches, as (tokens, duration, start found). A job that needs at least as many
    /// tokens for at least as long cannot start sooner.
    searches: Vec<(u32, Millis, Millis)>,
    /// The tokens of the last job that did not fit now, and the shortest duration for which that
    /// many tokens do not fit.
    misfit: Cell<Option<(u32, Millis)>>,
}

impl Profile {
    const REMEMBERED_SEARCHES: usize = 16;
    const ENDS_AT_ONCE: usize = 32;

    /// `started` holds the end and the tokens of each job that this round has started.
    pub fn reset(&mut self, now: Millis, free: u32, started: impl Iterator<Item = (Millis, u32)>) {
        self.times.clear();
        self.free.clear();
        self.planned_ends.clear();
        self.running_ends.clear();
        self.searches.clear();
        (self.fetched, self.misfit) = Default::default();
        self.times.push(now);
        self.free.push(free);
        self.planned_ends.extend(started.map(Reverse));
    }

    #[inline]
    fn next_running_end(&mut self, running: &ExpectedEnds) -> Option<Millis> {
        if self.running_ends.is_empty() {
            for (key, tokens) in running.after(self.fetched).take(Self::ENDS_AT_ONCE) {
                self.running_ends.push_back((key.0, tokens));
                self.fetched = Some(key);
            }
        }
        self.running_ends.front().map(|&(end, _)| end)
    }

    /// Builds one more step. Returns false if no more tokens will be freed after the last step.
    fn extend(&mut self, running: &ExpectedEnds) -> bool {
        let planned = self.planned_ends.peek().map(|&Reverse((end, _))| end);
        let Some(time) = self
            .next_running_end(running)
            .into_iter()
            .chain(planned)
            .min()
        else {
            return false;
        };
        let mut free = self.free[self.free.len() - 1];
        while self.next_running_end(running) == Some(time) {
            free += self
                .running_ends
                .pop_front()
                .map_or(0, |(_, tokens)| tokens);
        }
        while let Some(&Reverse((_, tokens))) =
            self.planned_ends.peek().filter(|next| next.0.0 == time)
        {
            free += tokens;
            self.planned_ends.pop();
        }
        self.times.push(time);
        self.free.push(free);
        true
    }

    #[inline]
    pub fn fits_now(&self, tokens: u32, duration: Millis) -> bool {
        let is_harder = |(fewer, shorter): (u32, Millis)| fewer <= tokens && shorter <= duration;
        tokens <= self.free[0]
            && !self.misfit.get().is_some_and(is_harder)
            && self.has_room_now(tokens, duration)
    }

    fn has_room_now(&self, tokens: u32, duration: Millis) -> bool {
        let (now, end) = (self.times[0], self.times[0].saturating_add(duration));
        let mut steps = self
            .times
            .iter()
            .zip(&self.free)
            .take_while(|&(&time, _)| time < end);
        let Some((short_from, _)) = steps.find(|&(_, &free)| free < tokens) else {
            return true;
        };
        self.misfit.set(Some((tokens, short_from - now + 1)));
        false
    }

    /// For a job that starts at step `start`, the last step during its run that has too few tokens.
    fn shortage(&self, start: usize, tokens: u32, duration: Millis) -> Option<usize> {
        let end = self.times[start].saturating_add(duration);
        let steps = self.times[start..].partition_point(|&time| time < end);
        self.free[start..start + steps]
            .iter()
            .rposition(|&free| free < tokens)
            .map(|step| start + step)
    }

    pub fn reserve_now(&mut self, tokens: u32, duration: Millis) {
        self.reserve(0, tokens, duration);
    }

    /// Reserves the earliest period that has room. Returns its start, and the tokens that are left
    /// free at that time.
    pub fn reserve_earliest(
        &mut self,
        tokens: u32,
        duration: Millis,
        running: &ExpectedEnds,
    ) -> (Millis, u32) {
        let easier = self
            .searches
            .iter()
            .filter(|&&(fewer, shorter, _)| fewer <= tokens && shorter <= duration);
        let not_before = easier
            .map(|&(.., start)| start)
            .max()
            .unwrap_or(Millis::MIN);
        let mut start = self.times.partition_point(|&time| time < not_before);
        loop {
            let Some(steps) = self.free[start..].iter().position(|&free| free >= tokens) else {
                while self.free[self.free.len() - 1] < tokens && self.extend(running) {}
                start = self.free.len() - 1;
                break;
            };
            start += steps;
            let Some(short) = self.shortage(start, tokens, duration) else {
                break;
            };
            start = short + 1;
        }
        self.reserve(start, tokens, duration);
        self.searches.retain(|&(other_tokens, other_duration, _)| {
            (other_tokens, other_duration) != (tokens, duration)
        });
        if self.searches.len() == Self::REMEMBERED_SEARCHES {
            self.searches.remove(0);
        }
        self.searches.push((tokens, duration, self.times[start]));
        (self.times[start], self.free[start])
    }

    fn reserve(&mut self, start: usize, tokens: u32, duration: Millis) {
        let until = self.times[start].saturating_add(duration);
        let end = self.times.partition_point(|&time| time < until);
        match self.times.get(end) {
            None => self.planned_ends.push(Reverse((until, tokens))),
            Some(&time) if time == until => {}
            Some(_) => {
                self.times.insert(end, until);
                self.free.insert(end, self.free[end - 1]);
            }
        }
        self.free[start..end]
            .iter_mut()
            .for_each(|free| *free = free.saturating_sub(tokens));
    }
}
