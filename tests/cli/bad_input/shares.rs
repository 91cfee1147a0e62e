//! Sums that hold for any recording.

use fastrand::Rng;

use super::with;
use crate::harness::made_up::{ELF, MadeUp};

#[test]
fn self_shares_add_up_to_the_whole() {
    for seed in 0..12 {
        let (mut rng, mut file) = (Rng::with_seed(seed), MadeUp::new("app"));
        file.library(0x1000, "/bin/app", ELF, &["a", "b", "c", "a"]).map(0x2000, 0x800, "/none");
        let (count, mut total) = (rng.u64(1..200), 0);
        for _ in 0..count {
            if rng.u8(..10) == 0 {
                file.thread(rng.u32(10..12), rng.u32(10..14), ["x", "y"][rng.usize(..2)]);
            }
            // With recursion, and addresses in no function and in no file.
            let chain: Vec<u64> = (0..rng.u8(1..9)).map(|_| 0x100 * rng.u64(16..48)).collect();
            let period = 1 << rng.u8(..40);
            file.sample(period, &chain);
            total += period;
        }
        let dir = with(&file);
        for keys in ["symbol", "dso", "comm,tid", "pid,dso,symbol,vaddr_in_file"] {
            let report = dir.report(&format!("--sort {keys}"));
            let own = |field| report.rows().iter().map(move |row| &row["self"][field]);
            let sum = |field| own(field).map(|it| it.as_u64().unwrap()).sum::<u64>();
            assert_eq!((sum("samples"), sum("period")), (count, total), "seed {seed}, {keys}");
            let percent: f64 = own("percent").map(|it| it.as_f64().unwrap()).sum();
            assert!((percent - 100.0).abs() < 0.01, "seed {seed}, {keys}: {percent}");
            for row in report.rows() {
                let period = |scope| row[scope]["period"].as_u64().unwrap();
                assert!((period("self")..=total).contains(&period("children")), "seed {seed}");
            }
        }
    }
}
