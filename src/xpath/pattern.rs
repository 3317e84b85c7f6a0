//! The regular expressions of `matches()`, which search in time linear in the text.
//!
//! A pattern is checked when its expression is parsed, and compiled when it is first used. Compiled
//! patterns are cached, since the syntax tree holds only their text.

use std::sync::{Arc, LazyLock, Mutex};

use foldhash::HashMap;
use regex_automata::meta::Regex;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind};

use crate::model::lock;

const MAX_LENGTH: usize = 2000;
/// With its repetitions written out, a pattern may have this many character ranges. `\w` has 800.
const MAX_RANGES: usize = 250_000;
/// The cache is emptied when its patterns take this many bytes.
const MAX_CACHE_BYTES: usize = 64 << 20;
/// An estimate of what a pattern allocates when it searches.
const SEARCH_BYTES: usize = 2048;
/// Advancing this many of a pattern's states over one byte costs one evaluation step.
const STATES_PER_STEP: usize = 4;

pub(super) struct Pattern {
    regex: Regex,
    states: usize,
}

#[derive(Default)]
struct Cache {
    /// By flags and pattern.
    patterns: HashMap<(String, String), Arc<Pattern>>,
    bytes: usize,
}

static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);

impl Pattern {
    /// The compiled pattern, or `None` if it is invalid, and the evaluation steps that getting it took.
    pub fn get(text: &str, flags: &str) -> (Option<Arc<Self>>, usize) {
        let key = (flags.to_owned(), text.to_owned());
        if let Some(known) = lock(&CACHE).patterns.get(&key) {
            return (Some(known.clone()), 1);
        }
        let compile = |hir: Hir| {
            let config = Regex::config().nfa_size_limit(None);
            let regex = Regex::builder().configure(config).build_from_hir(&hir);
            let (regex, states) = (regex.ok()?, size(&hir, |_| 1));
            Some(Arc::new(Self { regex, states }))
        };
        let Some(pattern) = parse(text, flags).ok().and_then(compile) else {
            return (None, MAX_RANGES);
        };
        let bytes = pattern.regex.memory_usage() + SEARCH_BYTES;
        let mut cache = lock(&CACHE);
        if cache.bytes + bytes > MAX_CACHE_BYTES {
            *cache = Cache::default();
        }
        cache.bytes += bytes;
        cache.patterns.insert(key, pattern.clone());
        (Some(pattern), bytes / 2)
    }

    /// The most evaluation steps that searching the text can take.
    pub fn steps(&self, text: &str) -> usize {
        (text.len() + 1).saturating_mul(self.states) / STATES_PER_STEP
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }
}

/// Why `matches()` can't use this pattern with these flags, if it can't.
pub(crate) fn pattern_problem(text: &str, flags: &str) -> Option<String> {
    parse(text, flags).err()
}

fn parse(text: &str, flags: &str) -> Result<Hir, String> {
    if let Some(flag) = flags.chars().find(|flag| !"imsx".contains(*flag)) {
        return Err(format!("{flag} is none of the flags i, m, s and x"));
    }
    if text.len() > MAX_LENGTH {
        return Err(format!("it is longer than {MAX_LENGTH} bytes"));
    }
    let parsed = ParserBuilder::new()
        .case_insensitive(flags.contains('i'))
        .multi_line(flags.contains('m'))
        .dot_matches_new_line(flags.contains('s'))
        .build()
        .parse(&to_rust_syntax(text, flags.contains('x')));
    let hir = parsed.map_err(|error| match error {
        regex_syntax::Error::Parse(error) => error.kind().to_string(),
        regex_syntax::Error::Translate(error) => error.kind().to_string(),
        other => other.to_string(),
    })?;
    let ranges = |class: &Class| match class {
        Class::Unicode(class) => class.ranges().len(),
        Class::Bytes(class) => class.ranges().len(),
    };
    match size(&hir, ranges) > MAX_RANGES {
        true => Err("its counted repetitions make it too large".to_owned()),
        false => Ok(hir),
    }
}

/// XPath subtracts classes as `[a-z-[aeiou]]`, has no other operators within a class, and with the
/// flag `x` ignores white space only outside of classes.
fn to_rust_syntax(text: &str, ignores_space: bool) -> String {
    let (mut written, mut letters, mut depth) = (String::new(), text.chars().peekable(), 0);
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => {
                written.push(letter);
                written.extend(letters.next());
                continue;
            }
            ' ' | '\t' | '\n' | '\r' if ignores_space && depth == 0 => continue,
            '[' => depth += 1,
            ']' if depth > 0 => depth -= 1,
            '-' if depth > 0 && letters.peek() == Some(&'[') => written.push('-'),
            '&' | '~' if depth > 0 => written.push('\\'),
            _ => {}
        }
        written.push(letter);
    }
    written
}

/// The size of a pattern with its repetitions written out. The parser has limited its depth.
fn size(hir: &Hir, of_class: fn(&Class) -> usize) -> usize {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => 1,
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Class(class) => of_class(class).max(1),
        HirKind::Capture(group) => size(&group.sub, of_class) + 1,
        HirKind::Repetition(repeated) => {
            let copies = repeated.max.unwrap_or(repeated.min).max(1);
            (size(&repeated.sub, of_class).saturating_mul(copies as usize)).min(MAX_RANGES + 1)
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(|part| size(part, of_class)).sum()
        }
    }
}
