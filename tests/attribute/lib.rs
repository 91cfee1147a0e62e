//! A `#[test]` that hands its function to `tests/cli/runner.rs`.

use proc_macro::TokenStream;

#[proc_macro_attribute]
pub fn test(_: TokenStream, mut function: TokenStream) -> TokenStream {
    let words = function.clone().into_iter().map(|token| token.to_string());
    let name = words.skip_while(|word| word != "fn").nth(1).expect("a test is a function");
    let path = format!(r#"concat!(module_path!(), "::{name}")"#);
    let entry = format!("inventory::submit!(crate::runner::Test({path}, {name}));");
    function.extend(entry.parse::<TokenStream>());
    function
}
