//! What a person at a terminal sees, in tmux.

mod browse;
mod habits;
mod tables;

use crate::harness::Scratch;
use crate::harness::made_up::{ELF, MadeUp};

/// Writes a `perf.data` with two overloads of a long name, and a hundred cold functions.
fn long_names(dir: &Scratch) {
    let long = "std::vector<std::pair<int, int>, std::allocator<std::pair<int, int>>> outer::inner::Parser::parse";
    let names = [format!("{long}(char const*)"), format!("{long}(std::istream&)"), "main".into()];
    let mut file = MadeUp::new("com.example.a.long.name.for.a.process");
    let path = "/data/app/~~0123456789abcdefghij==/com.example-0123456789abcdefghij==/lib/arm64/libparse.so";
    file.library(0x1000, path, ELF, &names.each_ref().map(|it| &**it));
    file.sample(6000, &[0x1010, 0x1210]).sample(3000, &[0x1110, 0x1210]);
    for library in 0..10 {
        let names = Vec::from_iter((0..10).map(|it| format!("cold_{library}{it}")));
        let start = 0x10000 * (library + 1);
        file.library(
            start,
            &format!("/lib{library}.so"),
            ELF,
            &Vec::from_iter(names.iter().map(|it| &**it)),
        );
        (0..10).for_each(|it| _ = file.sample(10, &[start + 0x100 * it + 0x10, 0x1210]));
    }
    dir.write("perf.data", file.bytes());
}
