//! Symbol tables come from anywhere. No name may crash the program or eat its memory.

use std::thread;

use super::{cases, demangle};

/// Demangles with half the stack that a thread gets by default.
fn stays_mangled(name: &str) -> bool {
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(1 << 20);
        thread.spawn_scoped(scope, || demangle(name) == name).unwrap().join().unwrap()
    })
}

/// The substitution that refers to the candidate with this index.
fn back_reference(index: usize) -> String {
    let Some(mut number) = index.checked_sub(1) else { return "S_".into() };
    let mut code = String::from("_");
    while number > 0 || code.len() == 1 {
        code.insert(0, char::from_digit(number as u32 % 36, 36).unwrap().to_ascii_uppercase());
        number /= 36;
    }
    format!("S{code}")
}

#[test]
fn every_kind_of_nesting_has_a_limit() {
    for [start, open, middle, close, end] in [
        ["_Z1f", "P", "i", "", ""],
        ["_Z1f", "A1_", "i", "", ""],
        ["_Z1f", "PFv", "i", "E", ""],
        ["_Z1f", "KDwP", "i", "EFvvE", ""],
        ["_Z1f", "U1q", "i", "", ""],
        ["_Z1f", "Dv1_", "i", "", ""],
        ["_Z1f", "1AI", "i", "E", ""],
        ["_Z1f", "N1AI", "i", "EE", ""],
        ["_Z1f", "N1AUl", "i", "E_E", ""],
        ["_Z1f", "N1Acv", "i", "E", ""],
        ["_Z1f", "DTst", "i", "E", ""],
        ["_Z1fI", "J", "i", "E", "E"],
        ["_Z1fI", "L_Z1gI", "i", "EE", "E"],
        ["_Z1fIX", "ng", "Li1E", "", "EE"],
        ["_Z1fIX", "cl", "1g", "E", "EE"],
        ["_Z1fIX", "ildx", "Li1E", "Li1EE", "EE"],
        ["_Z1fIX", "rqQ", "Li1E", "E", "EE"],
        ["_Z1fIX", "nw", "Li1E", "_iE", "EE"],
        ["_ZN1AUl", "Tt", "Ty", "E", "vE_E"],
        ["_ZN1AUl", "Tp", "Ty", "", "vE_E"],
        ["_Z", "Z", "1f", "E1x", ""],
        ["_Z", "Th0_", "1f", "", ""],
        ["_Z", "N1ACI1", "1B", "E", ""],
        ["_ZN", "1a", "", "", "E"],
        ["_R", "Nv", "C1a", "1b", ""],
        ["_RIC1a", "R", "u", "", "E"],
    ] {
        let nest = |depth| [start, &open.repeat(depth), middle, &close.repeat(depth), end].concat();
        assert!(!stays_mangled(&nest(100)), "{}", nest(2));
        assert!(stays_mangled(&nest(20_000)), "{}", nest(2));
    }
}

#[test]
fn back_references_cannot_nest_without_limit() {
    for [open, close] in [["P", ""], ["Fv", "E"], ["F", "vE"], ["Dp", ""], ["S_I", "E"]] {
        // The types are hidden in a constraint, so that only the deepest is printed.
        let chain = |length| {
            let link = |index| format!("{open}{}{close}", back_reference(index));
            let links: String = (0..length).map(link).collect();
            format!("_Z1fIiQsP{links}EEv{}", back_reference(length))
        };
        assert!(!stays_mangled(&chain(50)), "{}", chain(2));
        assert!(stays_mangled(&chain(5000)), "{}", chain(2));
    }
}

#[test]
fn text_that_doubles_is_given_up() {
    let bomb = |doublings| {
        let pair = |index| format!("S_I{0}{0}E", back_reference(index));
        format!("_Z1f1A{}", (0..doublings).map(pair).collect::<String>())
    };
    assert_eq!(demangle(&bomb(2)), "f(A, A<A, A>, A<A<A, A>, A<A, A>>)");
    assert!(!stays_mangled(&bomb(10)));
    assert!(stays_mangled(&bomb(100)));
}

#[test]
fn work_that_prints_nothing_is_given_up() {
    // Each expansion is of an empty pack, so whatever it prints is taken back.
    let bomb = |doublings| {
        let pair = |level: usize| format!("DpFT_{0}{0}E", back_reference(1 + 3 * level));
        format!("_Z1fIJEEvT_{}", (0..doublings).map(pair).collect::<String>())
    };
    assert_eq!(demangle(&bomb(3)), "void f<>()");
    assert!(stays_mangled(&bomb(100)));
}

#[test]
fn a_parameter_cannot_be_its_own_argument() {
    for argument in ["S0_", "PS0_", "RS0_", "KS0_", "A1_S0_", "FS0_vE", "JS0_E"] {
        assert!(stays_mangled(&format!("_ZN1AcvT_I{argument}EEv")), "{argument}");
    }
}

#[test]
fn huge_numbers_and_lists_are_refused() {
    let huge = "9".repeat(40);
    for name in [format!("_Z{huge}a"), format!("_Z1fS{huge}_"), format!("_Z1fIiEvT{huge}_")] {
        assert!(stays_mangled(&name), "{name}");
    }
    assert!(stays_mangled(&format!("_Z1f{}", "i".repeat(100_000))));
    assert!(stays_mangled(&format!("_Z1f1A{}", "S_".repeat(100_000))));
}

#[test]
fn spliced_names_never_panic() {
    let others = ["_Z2é2ßIiE", "_ZN1a17h2a68d4d833d7495aE", "_RINvCs12_1a1bRShB2_E"];
    let seeds: Vec<_> = cases().map(|case| case.0).chain(others).map(str::as_bytes).collect();
    let mut state = 0x2545_f491_4f6c_dd1d_u64;
    let mut below = |limit: usize| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        (state % limit as u64) as usize
    };
    let mut demangled = 0;
    for _ in 0..50_000 {
        let mut name = seeds[below(seeds.len())].to_vec();
        for _ in 0..=below(3) {
            let donor = seeds[below(seeds.len())];
            let graft = donor[below(donor.len())..].iter().take(below(8));
            let start = 2 + below(name.len() - 1);
            name.splice(start..name.len().min(start + below(4)), graft.copied());
        }
        let name = String::from_utf8_lossy(&name);
        demangled += usize::from(demangle(&name) != name);
    }
    assert!(demangled > 1000, "only {demangled} of the names reached the printer");
}
