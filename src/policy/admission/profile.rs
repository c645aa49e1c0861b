//! The tokens that are expected to be free from now on, as a step function.

use crate::workload::time::Millis;

#[derive(Debug, Default)]
pub struct Profile {
    /// `free[i]` holds from `times[i]` to `times[i + 1]`, and the last one for ever.
    times: Vec<Millis>,
    free: Vec<u32>,
    /// Recent searches as tokens, duration and result. A job that needs at least as much of both cannot start sooner.
    searches: Vec<(u32, Millis, Millis)>,
    /// The tokens and duration that last failed to fit now.
    misfit: Option<(u32, Millis)>,
}

impl Profile {
    const REMEMBERED_SEARCHES: usize = 16;

    pub fn reset(&mut self, now: Millis, mut free: u32, ends: impl Iterator<Item = (Millis, u32)>) {
        self.times.clear();
        self.free.clear();
        self.searches.clear();
        self.misfit = None;
        let mut time = now;
        ends.for_each(|(end, tokens)| {
            if end > time {
                self.times.push(time);
                self.free.push(free);
            }
            (time, free) = (end, free + tokens);
        });
        self.times.push(time);
        self.free.push(free);
    }

    pub fn fits_now(&mut self, tokens: u32, duration: Millis) -> bool {
        if tokens > self.free[0] || self.misfit.is_some_and(|(fewer, shorter)| fewer <= tokens && shorter <= duration) {
            return false;
        }
        let fits = self.shortage(0, tokens, duration).is_none();
        if !fits {
            self.misfit = Some((tokens, duration));
        }
        fits
    }

    /// The last step that lacks the tokens for a job that starts at step `start`.
    fn shortage(&self, start: usize, tokens: u32, duration: Millis) -> Option<usize> {
        let end = self.times[start].saturating_add(duration);
        let steps = self.times[start..].partition_point(|&time| time < end);
        self.free[start..start + steps].iter().rposition(|&free| free < tokens).map(|step| start + step)
    }

    /// Reserves the earliest stretch that has room; returns its start, and the tokens left free then.
    pub fn reserve_earliest(&mut self, tokens: u32, duration: Millis) -> (Millis, u32) {
        let easier = self.searches.iter().filter(|&&(fewer, shorter, _)| fewer <= tokens && shorter <= duration);
        let not_before = easier.map(|&(.., start)| start).max().unwrap_or(Millis::MIN);
        let mut start = self.times.partition_point(|&time| time < not_before);
        // The last step has the whole cluster free, so the search ends.
        loop {
            start += self.free[start..].iter().position(|&free| free >= tokens).unwrap_or(0);
            match self.shortage(start, tokens, duration) {
                Some(short) if short + 1 < self.times.len() => start = short + 1,
                _ => break,
            }
        }
        let (from, until) = (self.times[start], self.times[start].saturating_add(duration));
        let end = self.times.partition_point(|&time| time < until);
        if self.times.get(end) != Some(&until) {
            self.times.insert(end, until);
            self.free.insert(end, self.free[end - 1]);
        }
        self.free[start..end].iter_mut().for_each(|free| *free = free.saturating_sub(tokens));
        self.searches.retain(|&(other_tokens, other_duration, _)| (other_tokens, other_duration) != (tokens, duration));
        if self.searches.len() == Self::REMEMBERED_SEARCHES {
            self.searches.remove(0);
        }
        self.searches.push((tokens, duration, from));
        (from, self.free[start])
    }
}
