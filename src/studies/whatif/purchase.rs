//! The mix of nodes that lowers the mean delay most within a budget.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::tester::{AS_IT_IS, Tester};
use super::trial::{Recorded, Trial};
use crate::core::error::{Error, Result, quoted};
use crate::core::limits;
use crate::edges::table::Pair;
use crate::studies::verdict::metrics::MEAN_DELAY;
use crate::studies::verdict::{Change, LEAST_SHARE};

/// The growth under which the purchase is tried too.
pub const GROWTH: &str = "load=+20%";
/// Every mix is tried if there are at most this many, and if that replays at most so many jobs.
const MOST_MIXES: usize = 300;
const MOST_JOBS_REPLAYED: usize = 1_000_000;
/// Otherwise the budget is spent in this many steps. The curve has as many points.
const STEPS: usize = 6;
const STAGE: &str = "Trying purchases";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct PurchaseSettings {
    /// The price of one node of each kind.
    pub price: Vec<Pair>,
    pub budget: Option<f64>,
}

/// How many nodes are bought of each kind that has a price.
type Mix = Vec<usize>;

/// The mean delay that a sum of money buys.
#[derive(Serialize)]
pub struct Point {
    pub cost: f64,
    pub nodes: BTreeMap<String, usize>,
    pub mean_delay_min: f64,
    pub mean_delay_min_with_growth: f64,
}

#[derive(Serialize)]
pub struct Purchase {
    /// It is empty if no nodes help.
    pub nodes: BTreeMap<String, usize>,
    pub cost: f64,
    pub budget: f64,
    #[serde(skip)]
    pub can_afford_a_node: bool,
    /// The text of its trial.
    pub change: String,
    /// From no nodes to the most that was tried, by cost.
    pub curve: Vec<Point>,
}

pub struct Shop {
    prices: Vec<(String, f64)>,
    budget: f64,
}

impl Shop {
    /// `None` if nothing is to be bought.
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

    /// How many more nodes of this kind the budget allows. All kinds together stay well within the
    /// limit on a cluster's nodes.
    fn affordable(&self, mix: &Mix, kind: usize) -> usize {
        // Prices with decimals must not lose the last node to rounding.
        let count = (self.budget - self.cost(mix)) / self.prices[kind].1 + 1e-9;
        (count as usize)
            .min((limits::NODES as usize / 10 / self.prices.len()).saturating_sub(mix[kind]))
    }

    /// `None` if there are more than `most`.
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
        match self
            .every_mix(MOST_MIXES.min(MOST_JOBS_REPLAYED / search.tester.recorded.jobs.max(1)))
        {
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

    /// Each step buys the kind that gains most for its price. Wide jobs may gain nothing from a few
    /// nodes, so the whole budget is also tried on each kind.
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

    /// A mean delay up to this is as good as the lowest that has been found.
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

    /// The steps are coarse, so the fewest nodes of each kind that do as well are found by
    /// bisection.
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

    /// The best of many single replays owes something to luck. So a kind is only bought if the mix
    /// also does better with it than without it in the repeats.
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

    /// The best mix that was tried within each of some even shares of the budget, and the one that
    /// is `chosen`.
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
