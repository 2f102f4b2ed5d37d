use rand::prelude::*;

use super::*;

fn regex(pattern: &str) -> Matcher {
    Matcher::new("a", MatchOp::Regex, pattern).unwrap_or_else(|error| panic!("{pattern}: {error}"))
}

#[test]
fn patterns_mean_what_they_mean_in_re2() {
    for (pattern, accepted, refused) in [
        ("10.*", "10.1", "20.10"),
        ("a.b", "a\nb", "ab"),
        ("a|b", "b", "ab"),
        (r"\d+", "42", "٤٢"),
        (r"\w+", "a_1", "é"),
        (r"\s", "\x0c", "\x0b"),
        (r"é\ba", "éa", "a"),
        (r"[\w-.]+", "a-.", ","),
        (r"[^\D]", "1", "a"),
        ("[a&&b]", "&", "c"),
        ("[]a[]", "[", "b"),
        ("[[:alpha:]-]", "-", "1"),
        (r"\Qa.b\E+", "a.bb", "axb"),
        ("a{,2}", "a{,2}", "aa"),
        ("{a}x{2}", "{a}xx", "{a}x"),
        (r"\101\x42\x{43}\_\<", "ABC_<", "abc_<"),
        ("(?ii)straße", "STRAßE", "STRASSE"),
        ("(?-s:.)", "a", "\n"),
        (r"\p{Greek}\p{^L}\PL", "α12", "αβ2"),
        ("a b#", "a b#", "ab"),
        ("^a$", "a", "a\n"),
        ("(a)|(b)", "a", "a)|(b"),
    ] {
        assert!(regex(pattern).matches(accepted), "{pattern} on {accepted:?}");
        assert!(!regex(pattern).matches(refused), "{pattern} on {refused:?}");
    }
}

#[test]
fn what_re2_refuses_is_refused_in_its_words() {
    for (pattern, fault) in [
        ("a)|(b", "unexpected ): `a)|(b`"),
        ("(a", "missing closing ): `(a`"),
        ("[a", "missing closing ]: `[a`"),
        ("*a", "missing argument to repetition operator: `*`"),
        ("a**", "invalid nested repetition operator: `**`"),
        ("a{1001}", "invalid repeat count: `{1001}`"),
        ("(a{100}){11}", "invalid repeat count: `{11}`"),
        ("[z-a]", "invalid character class range: `z-a`"),
        (r"\1", r"invalid escape sequence: `\1`"),
        (r"\u0041", r"invalid escape sequence: `\u`"),
        ("(?x)a", "invalid or unsupported Perl syntax: `(?x`"),
        ("(?!a)", "invalid or unsupported Perl syntax: `(?!`"),
        (r"\pL{1000}", "expression too large"),
    ] {
        let error = Matcher::new("a", MatchOp::Regex, pattern).unwrap_err();
        assert_eq!(error.to_string(), format!("error parsing regexp: {fault}"));
    }
}

#[test]
fn simple_patterns_are_recognised() {
    assert_eq!(regex(r"(b\.c|a|)").literals().unwrap(), ["", "a", "b.c"]);
    assert_eq!(regex("^(x|y)[12]s?$").literals().unwrap().len(), 8);
    assert_eq!(
        [regex("api-.*x"), regex(r"(api-)\d+")].each_ref().map(Matcher::prefix),
        ["api-"; 2]
    );
    assert!([".*", "(.*)", "^.*.*?$"].map(regex).iter().all(Matcher::is_always_true));
    assert!(![".+", "(?-s).*", ".*a.*", ""].map(regex).iter().any(Matcher::is_always_true));
}

#[test]
fn fast_paths_agree_with_a_plain_regex_engine() {
    let atoms =
        ["a", "b", "ab", ".*", ".+", ".", "|", "(a|b)", "(ab|)", "[ab]", "b?", "^", "$", "(.*)"];
    let mut random = StdRng::seed_from_u64(1);
    let mut draw = |from: &[&str], most| -> String {
        (0..random.random_range(0..=most)).map(|_| *from.choose(&mut random).unwrap()).collect()
    };
    for _ in 0..1500 {
        let pattern = draw(&atoms, 5);
        let oracle = regex::Regex::new(&format!("^(?s:{pattern})$")).unwrap();
        let matcher = regex(&pattern);
        for value in (0..20).map(|_| draw(&["a", "b", "a", "b", "\n", "é"], 4)) {
            assert_eq!(matcher.matches(&value), oracle.is_match(&value), "{pattern} on {value:?}");
            assert!(!oracle.is_match(&value) || value.starts_with(matcher.prefix()), "{pattern}");
        }
    }
}

#[test]
fn no_pattern_panics() {
    let pieces: Vec<_> =
        r"\ ( ) [ ] { } ? * + | ^ $ . - , : < > = P p Q E x d b i 0 1 7 9 a é [: :] (? \p{ \x{"
            .split(' ')
            .collect();
    let mut random = StdRng::seed_from_u64(2);
    let valid = (0..20_000).filter(|_| {
        let length = random.random_range(1..9);
        let pattern: String = (0..length).map(|_| *pieces.choose(&mut random).unwrap()).collect();
        Matcher::new("a", MatchOp::Regex, &pattern).map(|matcher| matcher.matches("aé")).is_ok()
    });
    assert!((2000..18_000).contains(&valid.count()));
}

#[test]
fn a_template_is_filled_in_as_go_does_it() {
    let pattern = Pattern::new(r"(?P<host>[^:]+):(\d+)(x)?").unwrap();
    for (template, expected) in [
        ("$2/$host", "80/web"),
        ("${1}x $1x.", "webx ."),
        ("$0 $3$9$01", "web:80 "),
        ("$$1 $ ${1 $", "$1 $ ${1 $"),
    ] {
        assert_eq!(pattern.replace("web:80", template).as_deref(), Some(expected));
    }
    assert_eq!(pattern.replace("web:80y", "$1"), None);
}

#[test]
fn a_matcher_is_compiled_again_when_it_is_deserialised() {
    let json = serde_json::to_string(&regex("x+")).unwrap();
    assert_eq!(json, r#"{"name":"a","op":"=~","value":"x+"}"#);
    assert!(serde_json::from_str::<Matcher>(&json).unwrap().matches("xx"));
    assert!(serde_json::from_str::<Matcher>(&json.replace("x+", "+")).is_err());
}

#[test]
fn only_a_matcher_that_refuses_no_value_accepts_any() {
    use MatchOp::*;
    let accepts = |(op, value)| Matcher::new("l", op, value).unwrap().accepts_any_value();
    assert!(
        [(Regex, ".+"), (Regex, ".*"), (NotEqual, ""), (NotRegex, "")].into_iter().all(accepts)
    );
    let others = [(Regex, "a.+"), (Equal, ""), (NotEqual, "a"), (NotRegex, ".+"), (NotRegex, "|a")];
    assert!(!others.into_iter().any(accepts));
}
