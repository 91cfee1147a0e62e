//! `-c` on events that the kernel counts in software.

use super::set_up;
use crate::harness::{self, reports::number_after};
use crate::{assert_within, require};

#[test]
fn one_page_fault_in_a_thousand_is_sampled_and_the_total_is_right() {
    let dir = require!(set_up());
    dir.compile("awkward.c", "");
    let tracepoint = harness::root().is_ok() && cfg!(target_arch = "x86_64");
    let events = ["page-faults", "exceptions:page_fault_user"];
    for event in &events[..1 + usize::from(tracepoint)] {
        for flags in ["", "-g", "-g --post-unwind", "--call-graph fp"] {
            dir.record(&format!(
                "{flags} -c 1000 -e {event} -f 1000 -e cpu-clock ./awkward faults 50000"
            ));
            let (faults, text) = (dir.report(""), dir.ok("report"));
            // Each CPU that it ran on keeps a remainder.
            assert_within!(faults.samples(), 42..=50, (event, flags));
            assert_eq!(number_after(&text, "Event count: "), 1000 * faults.samples());
            // A tracepoint's own address is the kernel's.
            assert!(faults.under("touch") == 100.0 || event.contains(':') && flags.is_empty());
        }
    }
}
