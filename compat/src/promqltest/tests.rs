use clap::ValueEnum;

use super::*;

const LOAD: &str = r#"
load 1m
  m{a="1"} 9x9
  m{a="1"} 1+1x2 _ stale
  m{a="2"} 5-1x2
  h {{sum:3 count:2 buckets:[2]}}+{{sum:1 count:1 buckets:[1]}}x2
"#;

fn failures(eval: &str, placements: &[Placement]) -> usize {
    let outcome = run_script(&format!("{LOAD}\n{}", eval.replace("; ", "\n")), placements).unwrap();
    assert_eq!(outcome.cases, eval.matches("eval ").count());
    outcome.failures.len()
}

#[test]
fn right_expectations_pass_wherever_the_samples_lie() {
    let script = [
        r#"eval instant at 1m sort_desc(m); expect ordered; m{a="2"} 4; m{a="1"} 2"#,
        "eval range from 2m to 4m step 1m sum(m); expect no_warn; {} 6 6 3",
        "eval instant at 2m h * 2; {} {{sum:10 count:8 buckets:[8]}}",
        "eval instant at 0 quantile(2, m); expect warn regex: between 0 and 1; {} +Inf",
        "eval instant at 0 m * on () m; expect fail",
        "clear; eval instant at 0 scalar(m); NaN",
    ];
    assert_eq!(failures(&script.join("\n\n"), Placement::value_variants()), 0);
}

#[test]
fn every_kind_of_wrong_expectation_fails() {
    for eval in [
        "eval instant at 1m sum(m); {} 6.001",
        "eval instant at 1m sum(m)",
        "eval instant at 1m sum(m); 6",
        "eval instant at 1m sum(m); m 6",
        "eval instant at 1m sum(absent); {} 6",
        r#"eval instant at 1m sort(m); expect ordered; m{a="2"} 4; m{a="1"} 2"#,
        "eval range from 2m to 4m step 1m sum(m); {} 6 _ 3",
        "eval instant at 2m h; h {{sum:5 count:4 buckets:[4] offset:1}}",
        "eval instant at 2m h; h {{sum:5 count:4 buckets:[4] counter_reset_hint:gauge}}",
        "eval instant at 0 sum(m); expect warn; {} 6",
        "eval instant at 0 quantile(2, m); expect no_warn; {} +Inf",
        "eval instant at 0 sum(m); expect fail",
        "eval instant at 0 m * on () m; expect fail msg: something else",
        r#"eval instant at 0 "a"; expect string "b""#,
    ] {
        assert_eq!(failures(eval, &[Placement::Head]), 1, "{eval}");
    }
}

#[test]
fn a_malformed_script_is_refused_with_its_line() {
    let error = run_script("\nload 1m\n  m 1 two", &[Placement::Head]).unwrap_err();
    assert_eq!(
        format!("{error:#}"),
        "the command at line 2: `two` is no number: invalid float literal"
    );
}
