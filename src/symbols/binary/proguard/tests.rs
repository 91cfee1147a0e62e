use super::*;

const MAPPING: &str = r#"# compiler: R8
com.app.Parser -> a.b:
# {"id":"sourceFile","fileName":"Parsing.kt"}
    int depth -> a
    1:4:void com.app.Lexer$Word.next():10:13 -> c
    1:4:void parse(int):7 -> c
    void bridge() -> c
      # {"id":"com.android.tools.r8.synthesized"}
    void com.app.ParserTools.moved() -> d
    1:2:int size():3 -> e
    3:5:void clear(int):9 -> e
    6:7:void clear(long):12:19 -> e
    0:0:void fill():30:30 -> f
    1:3:void fill():0:0 -> f
      # {"id":"com.android.tools.r8.outlineCallsite","positions":{"1":8,"3":9}}
    8:8:void fill():31:31 -> f
    9:9:void com.app.TextKt.pad():5:5 -> f
    9:9:void fill():32 -> f
com.app.Parser$$Lambda0 -> a.c:
# {'id':'com.android.tools.r8.synthesized'}
    1:1:void com.app.Parser.lambda$0():40:40 -> run
    1:1:void run():0 -> run
      # {'id':'com.android.tools.r8.synthesized'}
    2:2:void com.app.Parser.lambda$0():41:41 -> run
    2:2:void run():0 -> run
    1:2:void outline():0:0 -> o
      # {"id":"com.android.tools.r8.outline"}
    3:5:void outline():1:1 -> o
"#;

fn parsed(mapping: &str) -> Result<ProguardMap, usize> {
    let mut classes = Classes::default();
    parse::add(&mut classes, mapping).map(|()| ProguardMap(classes.into()))
}

fn retrace(name: &str, line: Option<u32>, line_in_outline: Option<u32>) -> String {
    let frame = ObfuscatedFrame { name, file: Some("a/SourceFile"), line, line_in_outline };
    let Retraced { frames, is_outline } = parsed(MAPPING).unwrap().retrace(frame).unwrap();
    let shown = frames.iter().map(|OriginalFrame { method, file, line }| {
        let mark = if method.is_synthesized { "~" } else { "" };
        format!("{mark}{}({file}:{line})", method.name)
            .replace("com.app.", "")
            .replace("com/app/", "")
    });
    Vec::from_iter(shown.chain(is_outline.then(|| "outline".into()))).join(" ")
}

#[test]
fn names_are_restored() {
    let map = parsed(MAPPING).unwrap();
    let original = |name| map.original(name).map(|method| method.name);
    assert_eq!(original("a.b.c").unwrap(), "com.app.Parser.parse");
    assert_eq!(original("a.b.d").unwrap(), "com.app.ParserTools.moved");
    assert_eq!(original("a.b.onCreate").unwrap(), "com.app.Parser.onCreate");
    assert_eq!(original("a.b.e").unwrap(), "com.app.Parser.clear|size");
    assert_eq!(original("x.y.c"), None);
}

#[test]
fn a_line_gives_the_method_and_what_was_inlined() {
    for (name, line, expected) in [
        ("a.b.c", Some(3), "Lexer$Word.next(Lexer.java:12) Parser.parse(Parsing.kt:7)"),
        ("a.b.d", Some(50), "ParserTools.moved(ParserTools.java:50)"),
        ("a.b.onCreate", Some(50), "Parser.onCreate(Parsing.kt:50)"),
        ("a.b.e", Some(2), "Parser.size(Parsing.kt:3)"),
        ("a.b.e", Some(6), "Parser.clear(Parsing.kt:0)"),
        ("a.b.e", Some(50), "Parser.clear|size(Parsing.kt:0)"),
        ("a.b.e", None, "Parser.clear|size(Parsing.kt:0)"),
        ("a.b.f", Some(0), "Parser.fill(Parsing.kt:30)"),
        ("a.c.run", Some(2), "Parser.lambda$0(Parsing.kt:41) ~Parser$$Lambda0.run(Parser.java:0)"),
    ] {
        assert_eq!(retrace(name, line, None), expected);
    }
}

#[test]
fn an_outline_has_its_lines_in_its_caller() {
    assert!(retrace("a.c.o", Some(4), None).ends_with(" outline"));
    assert_eq!(retrace("a.b.f", Some(2), Some(1)), "Parser.fill(Parsing.kt:31)");
    assert_eq!(
        retrace("a.b.f", Some(2), Some(4)),
        "TextKt.pad(Text.kt:5) Parser.fill(Parsing.kt:32)"
    );
    assert_eq!(retrace("a.b.f", Some(2), None), "Parser.fill(Parsing.kt:0)");
}

#[test]
fn a_stray_line_is_reported() {
    assert_eq!(parsed("a -> b:\n\nnonsense").err(), Some(3));
    assert_eq!(parsed("a -> b:\nc -> d\n void e() -> f").err(), Some(2));
    assert_eq!(parsed("a -> b:\n 1:x:void e() -> f").err(), Some(2));
    assert_eq!(parsed("a -> b:\n void )e( -> f").err(), Some(2));
}
