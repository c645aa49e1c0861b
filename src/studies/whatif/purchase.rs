//! Searches for the mix of new nodes that lowers the mean delay most within a budget. Each mix is
//! tried as a trial, and the cheapest mix that is about as good as the best is chosen.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::tester::{AS_IT_IS, Tester};
use super::trial::{Recorded, Trial};
use crate::core::error::{Error, Result, quoted};
use crate::core::limits;
use crate::edges::table::Pair;
use crate::studies::verdict::metrics::MEAN_DELAY;
use crate::studies::verdict::{Change, LEAST_SHARE};

/// The purchase is also tried under this growth in load.
pub const GROWTH: &str = "load=+20%";
/// Every mix is tried if there are at most `MOST_MIXES`, and if that replays at most
/// `MOST_JOBS_REPLAYED` jobs in total.
const MOST_MIXES: usize = 300;
const MOST_JOBS_REPLAYED: usize = 1_000_000;
/// If there are too many mixes, the budget is spent in this many steps. The curve also divides the
/// budget into this many steps.
const STEPS: usize = 6;
const STAGE: &str = "Trying purchases";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct PurchaseSettings {
    /// The price of one node of each kind.
    pub price: Vec<Pair>,
    pub budget: Option<f64>,
}

/// The number of nodes to buy of each kind that has a price.
type Mix = Vec<usize>;

/// A point on the curve of mean delay against cost.
#[derive(Serialize)]
pub struct Point {
    pub cost: f64,
    pub nodes: BTreeMap<String, usize>,
    pub mean_delay_min: f64,
    pub mean_delay_min_with_growth: f64,
}

#[derive(Serialize)]
pub struct Purchase {
    /// The nodes to buy, by kind. The map is empty if no nodes help.
    pub nodes: BTreeMap<String, usize>,
    pub cost: f64,
    pub budget: f64,
    #[serde(skip)]
    pub can_afford_a_node: bool,
    /// The text of the purchase's trial.
    pub change: String,
    /// The best mixes at different costs, starting with no nodes.
    pub curve: Vec<Point>,
}

/// The kinds of nodes that can be bought, with their prices and the budget.
pub struct Shop {
    prices: Vec<(String, f64)>,
    budget: f64,
}

impl Shop {
    /// Checks the prices and the budget. Returns `None` if neither is given.
    pub fn open(settings: &PurchaseSettings, recorded: &Recorded) -> Result<Option<Self>> {
        let is_amount = |amount: &f64| amount.is_finite() && *amount > 0.0;
        let budget = match (settings.budget, settings.price.is_empty()) {
            (None, true) => return Ok(None),
            (Some(budget), false) if budget == 0.0 || is_amount(&budget) => budget,
            (Some(_), false) => return Err(Error::setting("%s must be 0 or more", &["budget"])),
            _ => {
                return Err(Error::setting(
                    "give %s and %s together",
                    &["price", "budget"],
                ));
            }
        };
        let mut prices: Vec<(String, f64)> = Vec::new();
        for Pair { name, value } in &settings.price {
            let fault = |problem: String| Error::setting(format!("%s {problem}"), &["price"]);
            let price = value.parse().ok().filter(is_amount);
            let price = price.ok_or_else(|| {
                fault(format!(
                    "expects a plain number above 0, as in gpu=25000, and found {}",
                    quoted(value)
                ))
            })?;
            if name.is_empty() || name.contains([' ', ';']) {
                return Err(fault(format!(
                    "expects the name of a node, a feature or a partition, and found {}",
                    quoted(name)
                )));
            }
            if prices.iter().any(|(known, _)| known == name) {
                return Err(fault(format!(
                    "gives {} two prices; leave one out",
                    quoted(name)
                )));
            }
            Trial::prepare(recorded, &format!("nodes=+1:{name}"))?;
            prices.push((name.clone(), price));
        }
        Ok(Some(Self { prices, budget }))
    }

    fn cost(&self, mix: &Mix) -> f64 {
        mix.iter()
            .zip(&self.prices)
            .map(|(&count, (_, price))| count as f64 * price)
            .sum()
    }

    fn nodes(&self, mix: &Mix) -> BTreeMap<String, usize> {
        let counts = self.prices.iter().zip(mix).filter(|&(_, &count)| count > 0);
        counts
            .map(|((kind, _), &count)| (kind.clone(), count))
            .collect()
    }

    fn text(&self, mix: &Mix) -> String {
        Vec::from_iter(
            self.nodes(mix)
                .iter()
                .map(|(kind, count)| format!("nodes=+{count}:{kind}")),
        )
        .join("; ")
    }

    /// Returns how many more nodes of this kind the budget allows. The count is also limited, so
    /// that all kinds together stay well below the maximum number of nodes in a cluster.
    fn affordable(&self, mix: &Mix, kind: usize) -> usize {
        // Prices with decimals must not lose the last node to rounding.
        let count = (self.budget - self.cost(mix)) / self.prices[kind].1 + 1e-9;
        (count as usize)
            .min((limits::NODES as usize / 10 / self.prices.len()).saturating_sub(mix[kind]))
    }

    /// Returns every affordable mix, or `None` if there are more than `most`.
    fn every_mix(&self, most: usize) -> Option<Vec<Mix>> {
        let mut mixes = vec![vec![0; self.prices.len()]];
        for kind in 0..self.prices.len() {
            let with_kind = mixes.iter().flat_map(|mix| {
                (0..=self.affordable(mix, kind)).map(move |count| with_count(mix, kind, count))
            });
            mixes = with_kind.take(most + 1).collect();
        }
        (mixes.len() <= most).then_some(mixes)
    }

    pub fn choose(&self, tester: &mut Tester) -> Result<Purchase> {
        let nothing = vec![0; self.prices.len()];
        let mut search = Search {
            shop: self,
            tester,
            tried: [nothing.clone()].into(),
        };
        let most_mixes = MOST_MIXES.min(MOST_JOBS_REPLAYED / search.tester.recorded.jobs.max(1));
        match self.every_mix(most_mixes) {
            Some(mixes) => search.try_all(&mixes)?,
            None => {
                search.spend_in_steps(&nothing)?;
                search.trim()?;
            }
        }
        let mix = search.without_useless_kinds(search.cheapest_of_the_best())?;
        Ok(Purchase {
            nodes: self.nodes(&mix),
            cost: self.cost(&mix),
            budget: self.budget,
            can_afford_a_node: (0..nothing.len()).any(|kind| self.affordable(&nothing, kind) > 0),
            change: self.text(&mix),
            curve: search.curve(&mix)?,
        })
    }
}

fn with_count(mix: &Mix, kind: usize, count: usize) -> Mix {
    let mut changed = mix.clone();
    changed[kind] = count;
    changed
}

struct Search<'s, 't> {
    shop: &'s Shop,
    tester: &'s mut Tester<'t>,
    tried: BTreeSet<Mix>,
}

impl Search<'_, '_> {
    fn try_all(&mut self, mixes: &[Mix]) -> Result<()> {
        self.tried.extend(mixes.iter().cloned());
        self.tester.screen(
            STAGE,
            &Vec::from_iter(mixes.iter().map(|mix| self.shop.text(mix))),
        )
    }

    fn delay(&self, mix: &Mix) -> f64 {
        self.tester.mean_delay(&self.shop.text(mix))
    }

    /// Spends the budget greedily: each step buys the kind that gains most for its price. Wide jobs
    /// may gain nothing from a few nodes, so spending the whole budget on each kind is tried too.
    fn spend_in_steps(&mut self, nothing: &Mix) -> Result<()> {
        let shop = self.shop;
        let kinds = 0..shop.prices.len();
        self.try_all(&Vec::from_iter(kinds.clone().map(|kind| {
            with_count(nothing, kind, shop.affordable(nothing, kind))
        })))?;
        let mut mix = nothing.clone();
        loop {
            let step = |kind: usize| {
                let count = (shop.budget / STEPS as f64 / shop.prices[kind].1).ceil() as usize;
                with_count(
                    &mix,
                    kind,
                    mix[kind] + count.min(shop.affordable(&mix, kind)),
                )
            };
            let larger = Vec::from_iter(kinds.clone().map(step).filter(|larger| *larger != mix));
            self.try_all(&larger)?;
            let gain = |larger: &Mix| {
                (self.delay(&mix) - self.delay(larger)) / (shop.cost(larger) - shop.cost(&mix))
            };
            match larger
                .iter()
                .filter(|larger| gain(larger) > 0.0)
                .max_by(|a, b| gain(a).total_cmp(&gain(b)))
            {
                Some(best) => mix = best.clone(),
                None => return Ok(()),
            }
        }
    }

    /// Returns the highest mean delay that counts as no worse than the lowest found so far.
    fn good_enough(&self) -> f64 {
        let lowest = self
            .tried
            .iter()
            .map(|mix| self.delay(mix))
            .fold(f64::INFINITY, f64::min);
        let noticeable = self.tester.evidence(AS_IT_IS).samples[0].noticeable[MEAN_DELAY];
        (lowest * (1.0 + LEAST_SHARE)).max(lowest + noticeable)
    }

    fn cheapest_of_the_best(&self) -> Mix {
        let (bound, cost) = (self.good_enough(), |mix: &Mix| self.shop.cost(mix));
        let good = self.tried.iter().filter(|mix| self.delay(mix) <= bound);
        let cheapest = good.min_by(|a, b| {
            cost(a)
                .total_cmp(&cost(b))
                .then(self.delay(a).total_cmp(&self.delay(b)))
        });
        cheapest.cloned().unwrap_or_default()
    }

    /// The steps are coarse, so this bisects for the fewest nodes of each kind that perform equally
    /// well.
    fn trim(&mut self) -> Result<()> {
        for kind in 0..self.shop.prices.len() {
            let mix = self.cheapest_of_the_best();
            let (mut fewest, mut enough) = (0, mix[kind]);
            while fewest < enough {
                let smaller = with_count(&mix, kind, fewest.midpoint(enough));
                self.try_all(std::slice::from_ref(&smaller))?;
                if self.delay(&smaller) <= self.good_enough() {
                    enough = smaller[kind]
                } else {
                    fewest = smaller[kind] + 1
                }
            }
        }
        Ok(())
    }

    /// The best of many single replays is partly luck. A kind is therefore only bought if the
    /// repeats also show that the mix does better with it than without it.
    fn without_useless_kinds(&mut self, mut mix: Mix) -> Result<Mix> {
        for kind in 0..mix.len() {
            if mix[kind] == 0 {
                continue;
            }
            let pair = [with_count(&mix, kind, 0), mix.clone()];
            self.try_all(&pair)?;
            let texts = pair.each_ref().map(|mix| self.shop.text(mix));
            self.tester.repeat_sparingly(&texts)?;
            let change = Change::of_metric(
                self.tester.evidence(&texts[0]),
                self.tester.evidence(&texts[1]),
                MEAN_DELAY,
            );
            if !change.is_some_and(|change| change.is_sizeable && change.share() < 0.0) {
                mix[kind] = 0;
            }
        }
        Ok(mix)
    }

    /// Returns a point for the `chosen` mix, and for the best tried mix within each of several
    /// evenly spaced shares of the budget.
    fn curve(&mut self, chosen: &Mix) -> Result<Vec<Point>> {
        let shop = self.shop;
        let best_within = |most: f64| {
            let within = self.tried.iter().filter(|mix| shop.cost(mix) <= most);
            within.min_by(|a, b| {
                self.delay(a)
                    .total_cmp(&self.delay(b))
                    .then(shop.cost(a).total_cmp(&shop.cost(b)))
            })
        };
        let steps =
            (0..=STEPS).filter_map(|step| best_within(shop.budget * step as f64 / STEPS as f64));
        let mut mixes = Vec::from_iter(BTreeSet::from_iter(steps.chain([chosen]).cloned()));
        mixes.sort_by(|a, b| shop.cost(a).total_cmp(&shop.cost(b)));
        let grown = Vec::from_iter(
            mixes
                .iter()
                .map(|mix| format!("{GROWTH}; {}", shop.text(mix))),
        );
        self.tester.screen("Trying more load", &grown)?;
        let point = |(mix, grown): (&Mix, &String)| Point {
            cost: shop.cost(mix),
            nodes: shop.nodes(mix),
            mean_delay_min: self.delay(mix),
            mean_delay_min_with_growth: self.tester.mean_delay(grown),
        };
        Ok(mixes.iter().zip(&grown).map(point).collect())
    }
}
