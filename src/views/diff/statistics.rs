//! How a figure moved between two sets of runs, and whether chance alone could have moved it so.
//!
//! `html/page/change.js` works out the same for what a reader selects, and a test holds the two equal.

use distrs::{Normal, StudentsT};

use crate::profile::Sum;

/// The chance that noise alone marks any total of a comparison as changed, and any of its rows.
/// Totals have their own, so that a long tail of rows cannot hide a slowdown of the whole.
pub const FALSE_TOTALS: f64 = 0.002;
pub const FALSE_ROWS: f64 = 0.008;

/// With fewer degrees of freedom, runs of few samples can agree by luck.
const TRUSTED_FREEDOM: f64 = 8.0;

/// The chance of seeing a change, for which [`Change::runs_to_see`] plans.
const POWER: f64 = 0.8;

/// A figure over some runs.
#[derive(Clone, Copy, Default)]
pub struct Moments {
    pub runs: f64,
    pub mean: f64,
    /// The sum of the runs' squared distances from the mean.
    pub scatter: f64,
    /// The sum of the variances that sampling alone gives the runs.
    pub sampling: f64,
}

impl Moments {
    pub fn of_run(mean: f64, sampling: f64) -> Moments {
        Moments { runs: 1.0, mean, scatter: 0.0, sampling }
    }

    /// Of `part` of a run's samples, times `scale`. The run's total is exact to about one sample,
    /// and only its division is left to chance. `usual` is the part's share over all runs.
    pub fn of_samples(part: Sum, whole: Sum, usual: f64, scale: f64) -> Moments {
        // A share is p = Σwx / Σw, where x is 1 for the part's samples, so the part's variance is
        // Σw²(x - p)². That sees it when a row consists of a few heavy samples.
        let (p, outside) = (part.share_of(&whole), (whole.squares - part.squares).max(0.0));
        let observed = part.squares * (1.0 - p).powi(2) + outside * p.powi(2);
        // But it is 0 for a row that a short recording happened to miss.
        let expected = usual * (1.0 - usual) * whole.squares;
        let one_sample = usual * whole.squares / whole.samples.max(1) as f64;
        let variance = observed.max(expected).max(one_sample);
        Moments::of_run(part.weight as f64 * scale, variance * scale.powi(2))
    }

    pub fn add(&mut self, other: Moments) {
        let (runs, distance) = (self.runs + other.runs, other.mean - self.mean);
        self.scatter += other.scatter + distance.powi(2) * self.runs * other.runs / runs;
        self.mean += distance * other.runs / runs;
        (self.runs, self.sampling) = (runs, self.sampling + other.sampling);
    }
}

/// The means of the two sides, and how far their difference can be trusted.
#[derive(Clone, Copy)]
pub struct Change {
    pub before: f64,
    pub after: f64,
    /// Half the width of the confidence interval of the difference.
    pub noise: f64,
    /// What counts as 100%.
    whole: f64,
    /// The standard deviation between runs, if there were several.
    deviation: Option<f64>,
    pub false_alarms: f64,
}

impl Change {
    /// The interval misses the true difference with the chance `false_alarms`.
    pub fn new([base, new]: [Moments; 2], whole: f64, false_alarms: f64) -> Change {
        let (runs, freedom) = (base.runs + new.runs, base.runs + new.runs - 2.0);
        let floor = if freedom < TRUSTED_FREEDOM || base.scatter + new.scatter == 0.0 {
            (base.sampling + new.sampling) / runs
        } else {
            0.0
        };
        // Pooled, since the sides scatter alike if nothing has changed.
        let deviation =
            (freedom > 0.0).then(|| ((base.scatter + new.scatter) / freedom).max(floor).sqrt());
        let noise = match deviation {
            Some(deviation) => {
                critical(false_alarms, freedom) * deviation * (runs / base.runs / new.runs).sqrt()
            }
            None => critical(false_alarms, 0.0) * (2.0 * floor).sqrt(),
        };
        Change { before: base.mean, after: new.mean, noise, whole, deviation, false_alarms }
    }

    pub fn difference(&self) -> f64 {
        self.after - self.before
    }

    /// `amount`, as a percentage of the whole.
    pub fn percent_of(&self, amount: f64) -> f64 {
        if self.whole > 0.0 { 100.0 * amount / self.whole } else { 0.0 }
    }

    pub fn percent(&self) -> f64 {
        self.percent_of(self.difference())
    }

    pub fn noise_percent(&self) -> f64 {
        self.percent_of(self.noise)
    }

    pub fn is_noise(&self) -> bool {
        self.difference().abs() <= self.noise
    }

    /// Whether it grew by more than `percent`, and beyond noise.
    pub fn exceeds(&self, percent: f64) -> bool {
        self.percent() > percent && !self.is_noise()
    }

    /// How many runs a side would show a change of `percent`, if that is known and feasible.
    pub fn runs_to_see(&self, percent: f64) -> Option<u32> {
        let (deviation, margin) = (self.percent_of(self.deviation?), Normal::ppf(POWER, 0.0, 1.0));
        (2..10_000).find(|&runs| {
            let (runs, freedom) = (f64::from(runs), f64::from(2 * runs - 2));
            (critical(self.false_alarms, freedom) + margin) * deviation * (2.0 / runs).sqrt()
                <= percent
        })
    }
}

/// How many standard errors half an interval spans. With no degree of freedom, the variance is that
/// of sampling, which is known.
pub fn critical(false_alarms: f64, freedom: f64) -> f64 {
    match freedom > 0.0 {
        true => StudentsT::ppf(1.0 - false_alarms / 2.0, freedom),
        false => -Normal::ppf(false_alarms / 2.0, 0.0, 1.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(samples: u64, each: u64) -> Sum {
        Sum { samples, weight: samples * each, squares: (samples * each * each) as f64 }
    }

    fn of_shares(parts: [Sum; 2], wholes: [Sum; 2], rows: usize) -> Change {
        let usual = (parts[0].weight + parts[1].weight) as f64
            / (wholes[0].weight + wholes[1].weight) as f64;
        let side = |it: usize| {
            Moments::of_samples(parts[it], wholes[it], usual, 1.0 / wholes[it].weight as f64)
        };
        Change::new([0, 1].map(side), 1.0, FALSE_ROWS / rows as f64)
    }

    #[test]
    fn more_samples_reveal_a_smaller_change() {
        let change = |n: u64| of_shares([sum(n / 10, 7), sum(n / 8, 7)], [sum(n, 7); 2], 20);
        assert!(change(1000).is_noise());
        assert!(!change(40_000).is_noise());
    }

    #[test]
    fn one_long_wait_proves_nothing() {
        let (wait, mut whole) = (sum(1, 5000), sum(10_000, 1));
        whole.add(wait);
        let change = of_shares([Sum::default(), wait], [sum(10_000, 1), whole], 20);
        assert!(change.percent() > 30.0 && change.is_noise());
    }

    #[test]
    fn draws_from_one_distribution_seldom_differ() {
        const ROWS: usize = 50;
        let mut rng = fastrand::Rng::with_seed(1);
        let mut draw = |samples: u64| {
            let mut counts = [0; ROWS];
            // A few hot rows and a long tail.
            (0..samples).for_each(|_| counts[(rng.f64().powi(4) * ROWS as f64) as usize] += 1);
            counts
        };
        let alarms = (0..500).filter(|_| {
            let (mut rows, wholes) =
                (draw(1000).into_iter().zip(draw(2000)), [sum(1000, 1), sum(2000, 1)]);
            rows.any(|(a, b)| !of_shares([sum(a, 1), sum(b, 1)], wholes, ROWS).is_noise())
        });
        assert!(alarms.count() <= 5);
    }

    /// Both sides have a variance of 2.5, and tables give t = 3.355 for 99% and 8 degrees of freedom.
    #[test]
    fn the_interval_is_students() {
        let side = |start: u32| {
            let mut all = Moments::default();
            (start..start + 5).for_each(|it| all.add(Moments::of_run(it.into(), 0.0)));
            all
        };
        let change = Change::new([side(98), side(103)], 100.0, 0.01);
        assert_eq!((change.before, change.percent()), (100.0, 5.0));
        assert!((change.noise - 3.355).abs() < 0.001, "{}", change.noise);
    }
}
