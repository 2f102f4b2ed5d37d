//! Reads RE2's syntax, as Go does, by rewriting it into the `regex` crates' own.
//!
//! The two differ in many small ways: ASCII or Unicode `\d`, `\w`, `\s` and `\b`, `\Q…\E`, octal
//! escapes, braces that are not a repetition, and what `-`, `[` and `&&` mean in a class.

use std::fmt::Write;

use regex_automata::meta::Regex;
use regex_automata::nfa::thompson::WhichCaptures;
use regex_syntax::hir::Hir;

/// The most that the regexes of one query may weigh. A unit is about one state of an automaton,
/// so this keeps compiling to some ten megabytes and a tenth of a second.
pub const MAX_REGEX_WEIGHT: usize = 400_000;
/// The fixed cost of compiling anything.
const BASE_WEIGHT: usize = 200;
/// `.`, or any class that reaches beyond ASCII.
const WIDE_WEIGHT: usize = 12;
const UNICODE_CLASS_WEIGHT: usize = 4000;
/// RE2's limit, which also holds for the product of nested counts.
const MAX_REPEAT: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("error parsing regexp: {0}")]
pub struct BadRegex(String);

impl BadRegex {
    pub fn too_large() -> Self {
        Self("expression too large".into())
    }

    fn at(fault: &str, text: &str) -> Self {
        Self(format!("{fault}: `{}`", &text[..text.floor_char_boundary(100)]))
    }
}

pub(super) struct Parsed {
    pub hir: Hir,
    /// The name of each capturing group after the whole match, or `""`.
    pub groups: Vec<String>,
    pub weight: usize,
}

/// `.` matches a newline too, as in PromQL.
pub(super) fn parse(pattern: &str) -> Result<Parsed, BadRegex> {
    let mut rewriter = Rewriter { rest: pattern, spent: BASE_WEIGHT, ..Rewriter::default() };
    while !rewriter.rest.is_empty() {
        rewriter.item(pattern)?;
        if rewriter.spent > MAX_REGEX_WEIGHT {
            return Err(BadRegex::too_large());
        }
    }
    if !rewriter.open.is_empty() {
        return Err(BadRegex::at("missing closing )", pattern));
    }
    let mut parser = regex_syntax::ParserBuilder::new().dot_matches_new_line(true).build();
    let hir = parser.parse(&rewriter.out).map_err(|error| match error {
        regex_syntax::Error::Parse(error) => BadRegex::at(&error.kind().to_string(), pattern),
        _ => BadRegex::at("invalid character class range", pattern),
    })?;
    Ok(Parsed { hir, groups: rewriter.groups, weight: rewriter.spent })
}

pub(super) fn compile(hir: &Hir, captures: WhichCaptures) -> Result<Regex, BadRegex> {
    // A full DFA takes longer to build than label values take to match.
    let config = Regex::config().which_captures(captures).dfa(false).nfa_size_limit(Some(32 << 20));
    Regex::builder().configure(config).build_from_hir(hir).map_err(|_| BadRegex::too_large())
}

/// Something that a repetition can apply to.
#[derive(Clone, Copy, Default)]
struct Operand {
    /// The weight of all that came before it.
    spent_before: usize,
    /// The largest product of nested counts within it.
    repeats: usize,
}

#[derive(Default)]
struct Rewriter<'a> {
    rest: &'a str,
    out: String,
    groups: Vec<String>,
    open: Vec<Operand>,
    last: Option<Operand>,
    last_repetition: Option<&'a str>,
    ignores_case: bool,
    spent: usize,
}

impl<'a> Rewriter<'a> {
    fn item(&mut self, pattern: &str) -> Result<(), BadRegex> {
        let start = self.rest;
        if let Some((min, max)) = self.repetition() {
            return self.repeat(start, min, max);
        }
        self.last_repetition = None;
        self.last = Some(Operand { spent_before: self.spent, repeats: 1 });
        match self.next() {
            Some('(') => self.open_group(start)?,
            Some(')') => {
                let group = self.open.pop().ok_or_else(|| BadRegex::at("unexpected )", pattern))?;
                self.finish(group);
                self.emit(")", 1);
            }
            Some('|') => {
                self.last = None;
                self.emit("|", 1);
            }
            Some('[') => self.class(start)?,
            Some('.') => self.emit(".", WIDE_WEIGHT),
            Some('^' | '$') => self.emit(&start[..1], 1),
            Some('\\') => self.escape(start)?,
            Some(other) => self.literal(other),
            None => {}
        }
        Ok(())
    }

    /// Takes `*`, `+`, `?` or a count in braces. Any other brace is a literal.
    fn repetition(&mut self) -> Option<(usize, Option<usize>)> {
        let number = |text: &str| {
            let is_plain = !text.is_empty() && (text == "0" || !text.starts_with('0'));
            is_plain.then(|| text.parse().unwrap_or(usize::MAX))
        };
        let (counts, rest) = match self.rest.split_at_checked(1)? {
            ("*", rest) => ((0, None), rest),
            ("+", rest) => ((1, None), rest),
            ("?", rest) => ((0, Some(1)), rest),
            ("{", rest) => {
                let (inside, rest) = rest.split_at(rest.find(|c| !matches!(c, '0'..='9' | ','))?);
                let counts = match inside.split_once(',') {
                    None => (number(inside)?, number(inside)),
                    Some((min, "")) => (number(min)?, None),
                    Some((_, max)) if max.contains(',') => return None,
                    Some((min, max)) => (number(min)?, Some(number(max)?)),
                };
                (counts, rest.strip_prefix('}')?)
            }
            _ => return None,
        };
        self.rest = rest.strip_prefix('?').unwrap_or(rest);
        Some(counts)
    }

    fn repeat(&mut self, start: &'a str, min: usize, max: Option<usize>) -> Result<(), BadRegex> {
        let text = self.since(start);
        if let Some(first) = self.last_repetition.replace(start) {
            return Err(BadRegex::at("invalid nested repetition operator", self.since(first)));
        }
        let missing = || BadRegex::at("missing argument to repetition operator", text);
        let operand = self.last.ok_or_else(missing)?;
        let copies = max.unwrap_or(min).max(1);
        let repeats = operand.repeats.saturating_mul(copies);
        if repeats > MAX_REPEAT || max.is_some_and(|max| max < min) {
            return Err(BadRegex::at("invalid repeat count", text));
        }
        self.emit(text, (self.spent - operand.spent_before) * (copies - 1) + copies);
        self.finish(Operand { repeats, ..operand });
        Ok(())
    }

    fn finish(&mut self, operand: Operand) {
        self.last = Some(operand);
        if let Some(group) = self.open.last_mut() {
            group.repeats = group.repeats.max(operand.repeats);
        }
    }

    fn open_group(&mut self, start: &'a str) -> Result<(), BadRegex> {
        let group = self.last.take();
        let is_lookbehind = self.rest.starts_with("?<=") || self.rest.starts_with("?<!");
        if !is_lookbehind && (self.eat("?P<") || self.eat("?<")) {
            let name = self.take_while(|c| c.is_ascii_alphanumeric() || c == '_');
            if name.is_empty() || !self.eat(">") {
                return Err(BadRegex::at("invalid named capture", start));
            }
            self.groups.push(name.into());
            self.emit("(", 2);
        } else if self.eat("?") {
            if !self.flags(start)? {
                return Ok(());
            }
        } else {
            self.groups.push(String::new());
            self.emit("(", 2);
        }
        self.open.extend(group);
        Ok(())
    }

    /// Takes the rest of `(?flags)` or `(?flags:`, and says whether it opens a group.
    fn flags(&mut self, start: &'a str) -> Result<bool, BadRegex> {
        let flags = self.take_while(|c| "imsU-".contains(c));
        let (on, off) = flags.split_once('-').unwrap_or((flags, ""));
        let is_well_formed = !flags.ends_with('-') && !off.contains('-');
        let Some(end @ (':' | ')')) = self.next().filter(|_| is_well_formed) else {
            return Err(BadRegex::at("invalid or unsupported Perl syntax", self.since(start)));
        };
        self.ignores_case |= on.contains('i');
        // `u` is always on, and keeps the list from being empty. No flag may be named twice.
        self.out.push_str("(?u");
        self.out.extend("imsU".chars().filter(|&flag| on.contains(flag) && !off.contains(flag)));
        self.out.extend((!off.is_empty()).then_some('-'));
        self.out.extend("imsU".chars().filter(|&flag| off.contains(flag)));
        self.out.push(end);
        self.spent += 1;
        Ok(end == ':')
    }

    fn escape(&mut self, start: &'a str) -> Result<(), BadRegex> {
        if self.eat("Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            for c in quoted.chars() {
                self.last = Some(Operand { spent_before: self.spent, repeats: 1 });
                self.literal(c);
            }
        } else if self.eat("A") || self.eat("z") {
            self.emit(&start[..2], 1);
        } else if self.eat("b") || self.eat("B") {
            self.emit(&format!("(?-u:{})", &start[..2]), 1);
        } else if !self.class_escape(start)? {
            let c = self.escaped_char(start)?;
            self.literal(c);
        }
        Ok(())
    }

    /// After a backslash, takes a class such as `\d` or `\p{Greek}`, if one is there.
    fn class_escape(&mut self, start: &'a str) -> Result<bool, BadRegex> {
        let Some(letter) = self.rest.chars().next().filter(|&c| "dDsSwWpP".contains(c)) else {
            return Ok(false);
        };
        self.next();
        let mut negated = letter.is_ascii_uppercase();
        let (members, weight) = match letter.to_ascii_lowercase() {
            'd' => ("0-9".into(), WIDE_WEIGHT),
            's' => (r"\t\n\f\r\x20".into(), WIDE_WEIGHT),
            'w' => ("0-9A-Za-z_".into(), WIDE_WEIGHT),
            _ => {
                let is_braced = self.eat("{");
                negated ^= is_braced && self.eat("^");
                let name = match is_braced {
                    true => self.take_while(|c| c.is_ascii_alphabetic() || c == '_').into(),
                    false => String::from_iter(self.next().filter(char::is_ascii_alphabetic)),
                };
                if name.is_empty() || is_braced && !self.eat("}") {
                    return Err(BadRegex::at("invalid character class range", self.since(start)));
                }
                (format!(r"\p{{{name}}}"), UNICODE_CLASS_WEIGHT)
            }
        };
        self.emit(&format!("[{}{members}]", if negated { "^" } else { "" }), weight);
        Ok(true)
    }

    /// After a backslash, takes an escape that stands for one character.
    fn escaped_char(&mut self, start: &'a str) -> Result<char, BadRegex> {
        let number = |digits, radix| char::from_u32(u32::from_str_radix(digits, radix).ok()?);
        let digits = |text: &str, most, radix| {
            text.chars().take(most).take_while(|c| c.is_digit(radix)).count()
        };
        let octal = digits(self.rest, 3, 8);
        let c = if octal > 1 || self.rest.starts_with('0') {
            number(self.take(octal), 8)
        } else if self.eat("x{") {
            number(self.take_while(|c| c.is_ascii_hexdigit()), 16).filter(|_| self.eat("}"))
        } else if self.eat("x") {
            (digits(self.rest, 2, 16) == 2).then(|| number(self.take(2), 16)).flatten()
        } else {
            let trailing = || BadRegex::at("trailing backslash at end of expression", "");
            let c = self.next().ok_or_else(trailing)?;
            let control = "aftnrv".find(c).map(|at| char::from(b"\x07\x0c\t\n\r\x0b"[at]));
            control.or((c.is_ascii() && !c.is_ascii_alphanumeric()).then_some(c))
        };
        c.ok_or_else(|| BadRegex::at("invalid escape sequence", self.since(start)))
    }

    fn class(&mut self, class: &'a str) -> Result<(), BadRegex> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.emit(opening, WIDE_WEIGHT);
        // The first member may be `]`.
        self.class_member(class)?;
        while !self.eat("]") {
            self.class_member(class)?;
        }
        self.emit("]", 0);
        Ok(())
    }

    fn class_member(&mut self, class: &'a str) -> Result<(), BadRegex> {
        let start = self.rest;
        let bad_range = |text| BadRegex::at("invalid character class range", text);
        if self.eat("[:") {
            self.eat("^");
            let name = self.take_while(|c| c.is_ascii_alphabetic());
            if self.eat(":]") {
                let named = self.since(start);
                regex_syntax::ast::ClassAsciiKind::from_name(name)
                    .ok_or_else(|| bad_range(named))?;
                self.emit(named, WIDE_WEIGHT);
                return Ok(());
            }
        } else if self.eat(r"\") && self.class_escape(start)? {
            return Ok(());
        }
        self.rest = start;
        let first = self.class_char(class)?;
        self.literal(first);
        if !self.rest.starts_with("-]") && self.eat("-") {
            let last = self.class_char(class)?;
            let width = (last as usize).checked_sub(first as usize);
            let width = width.ok_or_else(|| bad_range(self.since(start)))?;
            // Case is folded one character at a time.
            self.emit("-", if self.ignores_case { width / 32 } else { 0 });
            self.literal(last);
        }
        Ok(())
    }

    fn class_char(&mut self, class: &'a str) -> Result<char, BadRegex> {
        let start = self.rest;
        match self.next() {
            Some('\\') => self.escaped_char(start),
            Some(c) => Ok(c),
            None => Err(BadRegex::at("missing closing ]", class)),
        }
    }

    fn literal(&mut self, c: char) {
        self.spent += c.len_utf8();
        if c.is_alphanumeric() {
            self.out.push(c);
        } else {
            _ = write!(self.out, r"\x{{{:x}}}", u32::from(c));
        }
    }

    fn emit(&mut self, text: &str, weight: usize) {
        self.out.push_str(text);
        // Folding the case of a class that holds most of Unicode takes milliseconds.
        let is_folded_class = self.ignores_case && weight >= UNICODE_CLASS_WEIGHT;
        self.spent += if is_folded_class { weight * 4 } else { weight };
    }

    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.take(c.len_utf8());
        Some(c)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(bytes);
        taken
    }

    fn take_while(&mut self, accepts: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|c| !accepts(c)).unwrap_or(self.rest.len()))
    }

    fn since(&self, start: &'a str) -> &'a str {
        &start[..start.len() - self.rest.len()]
    }
}
