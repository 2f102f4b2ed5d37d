use promgrid::promql::Limits;
use rand::prelude::*;

use super::*;

fn nested(open: &str, inside: &str, close: &str, depth: usize) -> String {
    [&open.repeat(depth), inside, &close.repeat(depth)].concat()
}

#[test]
fn input_past_a_limit_is_refused_with_the_limit_named() {
    for (query, cause) in [
        ("a + ".repeat(2_500_000) + "a", "10000001 bytes long, and the limit is 262144"),
        (nested("(", "a", ")", 100_000), "nest deeper than the limit of 1000"),
        (nested("a[", "1", "]", 50_000), "unexpected identifier \"a\" in duration"),
        (format!("a[{}]", nested("(", "1", ")", 100_000)), "nest deeper than the limit of 1000"),
        ("[".repeat(100_000), "unexpected \"[\""),
        ("-".repeat(100_000) + "a", "more operators and calls than the limit of 1000"),
        ("a+".repeat(1001) + "a", "more operators and calls than the limit of 1000"),
        (format!("label_join(a{})", ",''".repeat(50_000)), "more terms than the limit of 10000"),
        (format!("a{{b=~'{}'}}", "(x{1000})".repeat(20_000)), "expression too large"),
        (format!("a{{b=~`(?i){}`}}", r"[\x00-\x{10FFFF}]".repeat(10_000)), "expression too large"),
        (format!("a{{b=~`[{}]`}}", r"\pL".repeat(50_000)), "expression too large"),
        (format!("a{{b=~'{}'}}", nested("(", "x", ")", 50_000)), "error parsing regexp"),
        (format!("a{{{}}}", "b=~'x.*y',".repeat(20_000)), "with the query's other regexps"),
        ("a[1e30]".into(), "duration out of range"),
        ("m[1y:1ms]".into(), "a subquery has 31536000000 steps"),
        ("sum(rate(rate(m[1s:1ms])[1y:1h]))".into(), "shorten its range or widen its step"),
    ] {
        let message = lower(&query).unwrap_err().to_string();
        assert!(message.contains(cause) && message.len() < 300, "{query:.40}: {message:.400}");
    }
}

#[test]
fn a_variable_with_thousands_of_values_is_within_the_limits() {
    let hosts =
        Vec::from_iter((0..8000).map(|host| format!(r"host-{host}\.example\.org"))).join("|");
    lower(&format!("up{{instance=~`({hosts})`}}")).unwrap();
    lower(&format!("up{{instance=~`({hosts}):.*`}}")).unwrap();
}

/// The deepest queries that the highest limit lets through.
pub fn deepest(operators: usize) -> [String; 5] {
    [
        "a + ".repeat(operators) + "a",
        "a ^ ".repeat(operators) + "a",
        nested("abs(", "a", ")", operators),
        nested("-(", "a", ")", operators),
        nested("last_over_time(", "a", "[1m:1m])", operators),
    ]
}

#[test]
fn the_deepest_queries_fit_on_a_threads_stack() {
    let limits = Limits { max_operators: usize::MAX, ..Limits::default() };
    for query in deepest(Limits::MOST_OPERATORS) {
        let context = Context { limits, ..Context::instant(Millis::ZERO) };
        assert!(promql::lower(&query, &context).unwrap().dag.len() > Limits::MOST_OPERATORS);
    }
}

const SEEDS: [&str; 8] = [
    r#"sum by ( a , "b" ) ( rate ( m { a = "1" , b =~ `x.*` } [ 5m ] offset - 1h @ 10 ) )"#,
    "a / on ( x ) group_left ( y ) fill_left ( - 1 ) b ^ - 2 > bool 0x1f or c unless d </ 1e3",
    "quantile_over_time ( 0.5 , ( a + 1 ) [ 1h : step ( ) * 2 ] @ end ( ) ) # accuracy=1% \n",
    r#"label_replace ( info ( a , { b != '\x41' } ) , "a" , "$1" , "b" , "(.*)" )"#,
    "increase ( a:b [ max_of ( 1m , range ( ) / 2 ) ] anchored offset ( 1 + 2 ) ) + a smoothed",
    r#"topk ( scalar ( a ) , count_values ( "é" , { "a.b" } ) without ( a ) ) atan2 time ( )"#,
    "histogram_quantiles ( a , 'q' , 0.5 , NaN ) * absent_over_time ( a { b = 'c' } [ 1_0 ] )",
    "timestamp ( ( a ) ) - hour ( ) % clamp ( round ( + a ) , - Inf , min_of ( 1 , 9y ) )",
];

fn mutant(random: &mut StdRng, words: &[&'static str]) -> String {
    let mut tokens = Vec::from_iter(SEEDS.choose(random).unwrap().split(' '));
    for _ in 0..random.random_range(1..4) {
        let (at, word) = (random.random_range(0..tokens.len()), *words.choose(random).unwrap());
        match random.random_range(0..4) {
            0 => tokens.insert(at, word),
            1 => drop(tokens.remove(at)),
            _ => tokens[at] = word,
        }
    }
    let mut text = tokens.join(if random.random_bool(0.2) { "" } else { " " });
    if random.random_bool(0.2) {
        let at = text.floor_char_boundary(random.random_range(0..text.len()));
        text.insert(
            at,
            *['\\', '"', '`', '#', '_', '.', 'e', '9', ':', '\0', 'é'].choose(random).unwrap(),
        );
    }
    text
}

/// `PROMGRID_FUZZ_ROUNDS` makes it longer.
#[test]
fn mutated_queries_are_refused_or_give_a_valid_dag_that_survives_formatting() {
    let rounds = std::env::var("PROMGRID_FUZZ_ROUNDS").map_or(30_000, |text| text.parse().unwrap());
    let words = Vec::from_iter(SEEDS.iter().flat_map(|seed| seed.split(' ')));
    let (mut random, mut accepted) = (StdRng::seed_from_u64(4), 0);
    let lower = |text: &str| promql::lower(text, &range_context()).map(|lowered| lowered.dag);
    for text in (0..rounds).map(|_| mutant(&mut random, &words)) {
        let (_, formatted) = (promql::parse_selector(&text), promql::format(&text, all_syntax()));
        match lower(&text) {
            Ok(dag) => {
                accepted += 1;
                dag.validate().unwrap();
                assert_eq!(lower(&formatted.unwrap()), Ok(dag), "{text}");
            }
            // promql-parser's own message, which would mean that the token pass missed something.
            Err(error) => assert!(!error.to_string().contains("invalid promql query"), "{text}"),
        }
    }
    assert!(accepted > rounds / 50, "only {accepted} were valid");
}
