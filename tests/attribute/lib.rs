//! A `#[test]` that hands its function to `tests/cli/runner.rs`.

use proc_macro::TokenStream;

/// `#[test(alone)]` is for one whose result depends on when its threads get a CPU.
#[proc_macro_attribute]
pub fn test(option: TokenStream, mut function: TokenStream) -> TokenStream {
    let words = function.clone().into_iter().map(|token| token.to_string());
    let name = words.skip_while(|word| word != "fn").nth(1).expect("a test is a function");
    let path = format!(r#"concat!(module_path!(), "::{name}")"#);
    let is_alone = match option.to_string().as_str() {
        "" => false,
        "alone" => true,
        other => panic!("a test has no option `{other}`"),
    };
    let fields = format!("path: {path}, function: {name}, is_alone: {is_alone}");
    let entry = format!("inventory::submit!(crate::runner::Test {{ {fields} }});");
    function.extend(entry.parse::<TokenStream>());
    function
}
