//! These are the statistical and floating-point helpers that several modules share.

/// Returns the zero-based index of a nearest-rank percentile among `count` sorted values.
pub fn nearest_rank(count: usize, percent: usize) -> usize {
    (percent * count).div_ceil(100).max(1) - 1
}

/// Returns the nearest-rank percentile. This reorders `values`.
pub fn percentile(values: &mut [f64], percent: usize) -> Option<f64> {
    let position = nearest_rank(values.len(), percent);
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(position, f64::total_cmp).1)
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values
        .into_iter()
        .fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    ratio(sum, count)
}

/// Returns the quotient, or `None` if it would be infinite or NaN.
pub fn ratio(numerator: f64, denominator: f64) -> Option<f64> {
    Some(numerator / denominator).filter(|quotient| quotient.is_finite())
}

/// Returns the smallest and the largest value, ignoring NaN.
pub fn extent(values: impl IntoIterator<Item = f64>) -> Option<(f64, f64)> {
    let numbers = values.into_iter().filter(|value| !value.is_nan());
    numbers
        .map(|value| (value, value))
        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// Returns the indices that sort `values` in ascending order. Equal values keep their order.
pub fn ascending(values: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    // Adding 0.0 turns -0.0 into 0.0, which `total_cmp` would otherwise treat as different.
    order.sort_by(|&a, &b| (values[a] + 0.0).total_cmp(&(values[b] + 0.0)));
    order
}

/// Ranks the values, starting at 1 for the smallest. Equal values share the mean of their ranks.
pub fn ranks(values: &[f64]) -> Vec<f64> {
    let mut ranks = vec![0.0; values.len()];
    let mut below = 0;
    for tied in ascending(values).chunk_by(|&a, &b| values[a] == values[b]) {
        for &index in tied {
            ranks[index] = below as f64 + (tied.len() + 1) as f64 / 2.0;
        }
        below += tied.len();
    }
    ranks
}

/// Computes Spearman's rho as the Pearson correlation of the mean ranks, which corrects for ties.
pub fn spearman(a: &[f64], b: &[f64]) -> Option<f64> {
    let centre = (a.len() + 1) as f64 / 2.0;
    let (mut product, mut spread_a, mut spread_b) = (0.0, 0.0, 0.0);
    for (a, b) in ranks(a).into_iter().zip(ranks(b)) {
        product += (a - centre) * (b - centre);
        spread_a += (a - centre).powi(2);
        spread_b += (b - centre).powi(2);
    }
    ratio(product, (spread_a * spread_b).sqrt())
}

/// Computes Kendall's tau-b in O(n log n) time.
pub fn kendall(a: &[f64], b: &[f64]) -> Option<f64> {
    // Mean ranks are multiples of one half, so doubling them gives indices into a Fenwick tree.
    let keys: Vec<usize> = ranks(b)
        .into_iter()
        .map(|rank| (rank * 2.0) as usize)
        .collect();
    let mut counts = vec![0i64; 2 * b.len() + 1];
    let count_up_to = |counts: &[i64], mut key: usize| {
        let mut sum = 0;
        while key > 0 {
            sum += counts[key];
            key &= key - 1;
        }
        sum
    };
    let (mut agreement, mut seen) = (0, 0);
    for tied in ascending(a).chunk_by(|&i, &j| a[i] == a[j]) {
        for &index in tied {
            agreement +=
                count_up_to(&counts, keys[index] - 1) - (seen - count_up_to(&counts, keys[index]));
        }
        for &index in tied {
            let mut key = keys[index];
            while key < counts.len() {
                counts[key] += 1;
                key += key & key.wrapping_neg();
            }
        }
        seen += tied.len() as i64;
    }
    ratio(agreement as f64, (untied_pairs(a) * untied_pairs(b)).sqrt())
}

fn untied_pairs(values: &[f64]) -> f64 {
    let pairs = |count: usize| (count * count.saturating_sub(1) / 2) as f64;
    let order = ascending(values);
    let tied: f64 = order
        .chunk_by(|&a, &b| values[a] == values[b])
        .map(|run| pairs(run.len()))
        .sum();
    pairs(values.len()) - tied
}

/// Maps a number to an integer that sorts in the same order, with NaN last.
#[inline]
pub fn sortable(number: f64) -> u64 {
    let bits = (number + 0.0).to_bits();
    if number.is_nan() {
        u64::MAX
    } else {
        bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)
    }
}

/// Finds the greatest number for which `holds` is true, or minus infinity if there is none. If
/// `holds` is true for a number, it must also be true for every smaller one.
pub fn last_where(holds: impl Fn(f64) -> bool) -> f64 {
    let (mut within, mut past) = (sortable(f64::NEG_INFINITY), sortable(f64::INFINITY));
    while past - within > 1 {
        let middle = within.midpoint(past);
        if holds(of_sortable(middle)) {
            within = middle;
        } else {
            past = middle;
        }
    }
    of_sortable(within)
}

/// Finds the greatest `f64` that is at most `limit`, or below `limit` if `is_strict` is set. If
/// `is_single` is set, the value is rounded to single precision before the comparison.
pub fn last_passing(limit: f64, is_strict: bool, is_single: bool) -> f64 {
    last_where(|value| {
        let compared = if is_single {
            f64::from(value as f32)
        } else {
            value
        };
        if is_strict {
            compared < limit
        } else {
            compared <= limit
        }
    })
}

/// Undoes [`sortable`].
#[inline]
pub fn of_sortable(bits: u64) -> f64 {
    f64::from_bits(if bits >> 63 == 1 {
        bits ^ 1 << 63
    } else {
        !bits
    })
}

/// The values from `least` to `most`, both included.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Interval<T> {
    pub least: T,
    pub most: T,
}

impl<T: Copy + PartialOrd> Interval<T> {
    pub fn point(value: T) -> Self {
        Self {
            least: value,
            most: value,
        }
    }

    /// Returns the smallest interval that contains both intervals.
    #[inline]
    pub fn join(self, other: Self) -> Self {
        Self {
            least: if other.least < self.least {
                other.least
            } else {
                self.least
            },
            most: if other.most > self.most {
                other.most
            } else {
                self.most
            },
        }
    }
}

/// Rounds to three significant digits, which keeps the constants of a model readable.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rank_correlations_correct_for_ties() {
        // There are 2 concordant and 6 discordant pairs. 8 pairs are untied in `a`, and 9 in `b`.
        let (a, b) = ([12.0, 2.0, 1.0, 12.0, 2.0], [1.0, 4.0, 7.0, 1.0, 0.0]);
        assert!((kendall(&a, &b).unwrap() + 4.0 / 72f64.sqrt()).abs() < 1e-12);
        assert!((spearman(&a, &b).unwrap() + 5.0 / 85.5f64.sqrt()).abs() < 1e-12);
    }

    #[test]
    fn a_constant_column_has_no_correlation() {
        assert_eq!(spearman(&[1.0, 1.0], &[1.0, 2.0]), None);
        assert_eq!(kendall(&[1.0, 1.0], &[1.0, 2.0]), None);
    }

    #[test]
    fn percentiles_are_nearest_rank() {
        let mut values = [40.0, 15.0, 50.0, 20.0, 35.0];
        assert_eq!(
            [30, 40, 50, 100].map(|p| percentile(&mut values, p).unwrap()),
            [20.0, 20.0, 35.0, 50.0]
        );
    }
}
