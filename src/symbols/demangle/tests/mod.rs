mod hostile;
mod llvm;

use std::borrow::Cow;

use super::{Dialect, demangle, without_module_hash};

/// Mangled C++ names that between them use most of the grammar, each with LLVM's spelling.
fn cases() -> impl Iterator<Item = (&'static str, &'static str)> {
    let rows = include_str!("cases.tsv").lines().filter(|line| !line.starts_with('#'));
    rows.map(|row| row.split_once('\t').unwrap())
}

#[test]
fn cpp_names_read_as_llvm_prints_them() {
    for (mangled, expected) in cases() {
        assert_eq!(demangle(mangled), expected, "{mangled}");
    }
}

#[test]
fn long_doubles_of_other_machines_are_read() {
    assert_eq!(demangle("_Z1fILe3ff8000000000000EE"), "f<0x1.8p+0L>");
    assert_eq!(demangle("_Z1fILec0008000000000000000000000000000EE"), "f<-0x1.8p+1L>");
}

#[test]
fn rust_names_lose_their_hashes() {
    for (mangled, expected) in [
        ("_ZN4main4main17h2a68d4d833d7495aE", "main::main"),
        ("_ZN4main4main17h2a68d4d833d7495aE.llvm.123", "main::main"),
        ("_ZN4main4main17h2a68d4d833d7495aE.cold", "main::main.cold"),
        ("_ZN13drop$LT$T$GT$17h2a68d4d833d7495aE", "drop<T>"),
        ("_RNvC6_123foo3bar", "123foo::bar"),
        ("_RNvCs1234_7mycrate3foo.llvm.9", "mycrate::foo"),
    ] {
        assert_eq!(demangle(mangled), expected);
    }
}

#[test]
fn cpp_names_are_not_taken_for_rust() {
    assert_eq!(demangle("_ZN12_GLOBAL__N_11xE"), "(anonymous namespace)::x");
    assert_eq!(demangle("_ZN1a17h2a68d4d833d7495aEv"), "a::h2a68d4d833d7495a()");
}

#[test]
fn the_linkers_names_are_marked() {
    assert_eq!(demangle("__dl__ZN6soinfo4linkEv"), "[linker]soinfo::link()");
    assert_eq!(demangle("__dl_memcpy"), "[linker]memcpy");
    assert_eq!(demangle("__dl__Z9"), "[linker]_Z9");
}

#[test]
fn stubs_keep_their_suffix_and_a_modules_hash_goes() {
    assert_eq!(demangle("_ZN1a1fEi@plt"), "a::f(int)@plt");
    for (name, expected) in
        [("_ZL1fv$#", "f()"), ("_ZL1fv$#.cfi", "f() (.cfi)"), ("scan$#", "scan")]
    {
        let name = name.replace('#', "6bc8685becf5c4108fb52845fef67ac2");
        assert_eq!(
            Dialect::Abi.demangle_bytes(&without_module_hash(name.as_bytes())),
            expected.as_bytes()
        );
    }
    for name in [&b"_Z1fv$6bc8685b"[..], b"a.B.c$6bc8685becf5c4108fb52845fef67ac2"] {
        assert_eq!(without_module_hash(name), name);
    }
}

#[test]
fn other_names_stay_and_are_not_copied() {
    let plain = ["", "f", "i", "main", "_start", "_Reset", "RNvC1a1b", "a.B.c(int)", "@plt"];
    let damaged = ["_Z", "_Z3fo", "_Z1fS_", "_Z1fT_", "_ZN1aE1", "_Z1é", "_R", "_RNvB0_1a"];
    let suffixed = ["_Z9@plt", "_Z1fv$6bc8685b"];
    for name in plain.into_iter().chain(damaged).chain(suffixed) {
        assert!(matches!(demangle(name), Cow::Borrowed(same) if same == name), "{name}");
    }
}

/// LLVM leaves these mangled, so the spelling is that of GNU's c++filt.
#[test]
fn conversions_to_template_types_are_read() {
    for (mangled, target) in [
        ("_ZN1n1PIcEcvSt6vectorIcSaIcEEEv", "std::vector<char, std::allocator<char>>"),
        ("_ZN1n1PIcEcvNSt3__16vectorIcSaIcEEEEv", "std::__1::vector<char, std::allocator<char>>"),
        (
            "_ZN1n1PIcEcvNSt3__16vectorIcNS2_9allocatorIcEEEEEv",
            "std::__1::vector<char, std::__1::allocator<char>>",
        ),
    ] {
        assert_eq!(demangle(mangled), format!("n::P<char>::operator {target}()"));
    }
}

#[test]
fn a_template_template_parameter_can_be_referred_back_to() {
    // template <template <class> class C> void f(C<int>, C<int>*)
    let name = "_Z1fI1VEvT_IiEPS2_";
    assert_eq!(demangle(name), "void f<V>(V<int>, V<int>*)");
    assert_eq!(Dialect::Llvm19.demangle(name), name);
    // f(C<int>, C<char>)
    assert_eq!(demangle("_Z1fI1VEvT_IiES1_IcE"), "void f<V>(V<int>, V<char>)");
}
