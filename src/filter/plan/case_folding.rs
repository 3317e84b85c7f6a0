//! Lets case-insensitive tests share one field.
//!
//! XPath 1.0 ignores case through `translate`, and people list only the letters of their own word:
//! `translate(., 'DOWN', 'down')`. Each word would then be a separate computed field. Rewritten
//! with the whole alphabet, all words of a script share one.

use std::collections::{BTreeMap, BTreeSet};

use super::value_test::ValueTest;
use crate::xpath::syntax::{Expr, Function};

type Mapping = BTreeMap<char, char>;

/// Cyrillic, Greek and each Latin supplement lie within an aligned block of this many code points.
const BLOCK: u32 = 128;

/// Rewrites `subject` to translate the whole alphabet, if that cannot change the result of `test`.
pub(crate) fn with_whole_alphabet(subject: &Expr, test: ValueTest) -> Option<Expr> {
    let (
        Expr::Call(function, arguments),
        ValueTest::Text(sought) | ValueTest::Prefix(sought) | ValueTest::Keyword(sought),
    ) = (subject, test)
    else {
        return None;
    };
    let arguments = match (function, &arguments[..]) {
        (Function::NormalizeSpace, [inner]) => vec![with_whole_alphabet(inner, test)?],
        (Function::Translate, [text, Expr::Literal(from), Expr::Literal(to)]) => {
            let literal = |letters: String| Expr::Literal(letters.into());
            let (from, to) = whole_mapping(from, to, sought)?.into_iter().unzip();
            vec![text.clone(), literal(from), literal(to)]
        }
        _ => return None,
    };
    Some(Expr::Call(*function, arguments))
}

fn whole_mapping(from: &str, to: &str, sought: &str) -> Option<Mapping> {
    // If a letter is listed twice, the first counts.
    let mut written: Mapping = from.chars().rev().zip(to.chars().rev()).collect();
    written.retain(|from, to| from != to);
    let changes_spaces =
        (written.iter()).any(|(from, to)| from.is_whitespace() || to.is_whitespace());
    if changes_spaces || from.chars().count() != to.chars().count() {
        return None;
    }
    let blocks = written.keys().map(|letter| u32::from(*letter) / BLOCK);
    let blocks: BTreeSet<u32> = blocks.chain([0]).collect();
    let letters = (blocks.iter()).flat_map(|block| block * BLOCK..(block + 1) * BLOCK);
    let lowering: Mapping = letters.filter_map(with_lowercase).collect();
    let raising = lowering
        .iter()
        .map(|(capital, lower)| (*lower, *capital))
        .collect();
    [lowering, raising]
        .into_iter()
        .find_map(|mut whole: Mapping| {
            whole.extend(written.iter().filter(|(from, _)| !from.is_ascii()));
            agree_on(sought, &written, &whole).then_some(whole)
        })
}

/// A capital and its lowercase letter, if the two convert to each other.
fn with_lowercase(code: u32) -> Option<(char, char)> {
    let capital = char::from_u32(code).filter(|letter| letter.is_uppercase())?;
    let lower = capital.to_lowercase().next()?;
    lower
        .to_uppercase()
        .eq([capital])
        .then_some((capital, lower))
}

/// Whether the mappings differ only in letters that neither maps to a letter of `sought`.
fn agree_on(sought: &str, one: &Mapping, other: &Mapping) -> bool {
    one.keys().chain(other.keys()).all(|letter| {
        let results = [one, other].map(|mapping| *mapping.get(letter).unwrap_or(letter));
        results[0] == results[1] || !sought.contains(results)
    })
}
