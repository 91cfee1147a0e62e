//! How a share moved between two recordings, and whether chance alone could have moved it so.

use crate::profile::shaped::Sum;

/// The chance that sampling noise alone marks any row of a comparison as changed.
const FALSE_ALARMS: f64 = 0.01;

/// Shares are in percent, and differences in percentage points.
#[derive(Clone, Copy)]
pub struct Change {
    pub before: f64,
    pub after: f64,
    /// The largest difference that noise explains.
    pub noise: f64,
}

impl Change {
    /// Of `parts` within `wholes`, as one of `row_count` rows that are looked at together.
    pub fn new(parts: [Sum; 2], wholes: [Sum; 2], row_count: usize) -> Change {
        let shares = [0, 1].map(|side| parts[side].share_of(&wholes[side]));
        let whole_squared = |side: usize| (wholes[side].weight.max(1) as f64).powi(2);

        // A share is p = Σwx / Σw, where x is 1 for the row's samples, so its variance is
        // Σw²(x - p)² / (Σw)². That sees it when a row consists of a few heavy samples.
        let observed = |side: usize| {
            let (p, inside) = (shares[side], parts[side].squares);
            let outside = (wholes[side].squares - inside).max(0.0);
            (inside * (1.0 - p).powi(2) + outside * p.powi(2)) / whole_squared(side)
        };
        // But it is 0 for a row that a short recording happened to miss. So also take what the
        // variance would be if both had one share: p(1 - p) / n, with n = (Σw)² / Σw².
        let sizes = [0, 1].map(|side| whole_squared(side) / wholes[side].squares.max(1.0));
        let pooled = (shares[0] * sizes[0] + shares[1] * sizes[1]) / (sizes[0] + sizes[1]);
        let expected = pooled * (1.0 - pooled) * (1.0 / sizes[0] + 1.0 / sizes[1]);
        let deviation = expected.max(observed(0) + observed(1)).sqrt();

        let z = deviations_allowed(row_count);
        Change { before: 100.0 * shares[0], after: 100.0 * shares[1], noise: 100.0 * z * deviation }
    }

    /// Of a heap, where amounts matter and shares do not: a leak that is mended makes nothing else
    /// grow. So both sides are shares of the greater whole.
    pub fn of_amounts(parts: [Sum; 2], wholes: [Sum; 2], row_count: usize) -> Change {
        let scale = 100.0 / wholes[0].weight.max(wholes[1].weight).max(1) as f64;
        let [before, after] = parts.map(|part| part.weight as f64 * scale);
        let deviation = (parts[0].squares + parts[1].squares).sqrt();
        Change { before, after, noise: deviations_allowed(row_count) * deviation * scale }
    }

    pub fn points(&self) -> f64 {
        self.after - self.before
    }

    pub fn is_noise(&self) -> bool {
        self.points().abs() <= self.noise
    }
}

/// A normal variable is beyond z deviations with a chance under exp(-z²/2), and each row has its
/// own chance to be.
fn deviations_allowed(row_count: usize) -> f64 {
    (2.0 * (row_count.max(1) as f64 / FALSE_ALARMS).ln()).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(samples: u64, each: u64) -> Sum {
        Sum { samples, weight: samples * each, squares: (samples * each * each) as f64 }
    }

    #[test]
    fn more_samples_reveal_a_smaller_change() {
        let change = |n: u64| Change::new([sum(n / 10, 7), sum(n / 8, 7)], [sum(n, 7); 2], 20);
        assert!(change(1000).is_noise());
        assert!(!change(40_000).is_noise());
    }

    #[test]
    fn one_long_wait_proves_nothing() {
        let (wait, mut whole) = (sum(1, 5000), sum(10_000, 1));
        whole.add(wait);
        let change = Change::new([Sum::default(), wait], [sum(10_000, 1), whole], 20);
        assert!(change.points() > 30.0 && change.is_noise());
    }

    #[test]
    fn draws_from_one_distribution_seldom_differ() {
        const ROWS: usize = 50;
        let mut state = 1u64;
        let mut draw = |samples: u64| {
            let mut counts = [0; ROWS];
            for _ in 0..samples {
                state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                // A few hot rows and a long tail.
                counts[(((state >> 40) as f64 / 16_777_216.0).powi(4) * ROWS as f64) as usize] += 1;
            }
            counts
        };
        let alarms = (0..500).filter(|_| {
            let (mut rows, wholes) =
                (draw(1000).into_iter().zip(draw(2000)), [sum(1000, 1), sum(2000, 1)]);
            rows.any(|(a, b)| !Change::new([sum(a, 1), sum(b, 1)], wholes, ROWS).is_noise())
        });
        assert!(alarms.count() <= 5);
    }
}
