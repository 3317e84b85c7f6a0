//! Seeded documents and expressions for property tests. They use few names and values, so that many
//! expressions match and many nearly do.

use fastrand::Rng;

use super::{Dialect, Environment, SyntaxError, XPath};
use crate::model::{Limits, Namespaces, Time};

pub(crate) const ENVIRONMENT: Environment = Environment {
    now: Time(3000),
    steps: u64::MAX,
};

/// Parses with the prefix `n` bound as in the generated documents.
pub(crate) fn parse(text: &str, strict: bool) -> Result<XPath, SyntaxError> {
    let namespaces = Namespaces::from([("n".to_owned(), "urn:n".to_owned())]);
    XPath::parse(
        text,
        &Dialect {
            namespaces: &namespaces,
            strict,
            limits: &Limits::default(),
        },
    )
}

const VALUES: &[&str] = &[
    "1",
    "2",
    "2.0",
    " 3 ",
    "-0",
    "-1.5",
    "2e0",
    "up",
    "upper",
    "UpPER",
    "a supper at eight",
    "",
];
const TEXTS: &[&str] = &[
    "'1'",
    "'2'",
    "'up'",
    "'upper'",
    "'p'",
    "'per at ei'",
    "'a supper at'",
    "''",
];
const NUMBERS: &[&str] = &[
    "0", "1", "2", "3", "-1.5", "1.99", "2.01", "1 + 1", "'2'", "1 div 0", "0 div 0",
];
const COMPARISONS: &[&str] = &["=", "=", "!=", "<", "<=", ">", ">="];
const AXES: &[&str] = &[
    "ancestor",
    "ancestor-or-self",
    "descendant",
    "descendant-or-self",
    "following",
    "following-sibling",
    "parent",
    "preceding",
    "preceding-sibling",
    "self",
];

pub(crate) struct Generator(pub Rng);

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.0.usize(..choices.len())]
    }

    /// A document whose root element has about this many children.
    pub fn document(&mut self, width: usize) -> String {
        let children: String = (0..width)
            .map(|_| self.element(if width > 10 { 1 } else { 3 }))
            .collect();
        let (name, attributes) = (self.pick(&["a", "a", "b"]), self.attributes());
        format!("<{name} xmlns:n='urn:n'{attributes}>{children}</{name}>")
    }

    /// The same markup with other values in its attributes.
    pub fn revalued(&mut self, xml: &str) -> String {
        let pieces = xml
            .split('\'')
            .enumerate()
            .map(|(index, piece)| match index % 2 {
                1 if piece != "urn:n" => self.pick(VALUES),
                _ => piece,
            });
        pieces.collect::<Vec<_>>().join("'")
    }

    fn attributes(&mut self) -> String {
        let mut attributes = String::new();
        for (name, percent) in [("x", 70), ("y", 50), ("n:x", 10)] {
            if self.0.u8(..100) < percent {
                attributes += &format!(" {name}='{}'", self.pick(VALUES));
            }
        }
        attributes
    }

    fn element(&mut self, depth: u8) -> String {
        let (name, attributes) = (
            self.pick(&["a", "a", "b", "b", "c", "n:a"]),
            self.attributes(),
        );
        let content: String = (0..self.0.u8(..4))
            .map(|_| match self.0.u8(..10) {
                0 => "<!--2-->".to_owned(),
                1..7 if depth > 0 => self.element(depth - 1),
                _ => self.pick(VALUES).to_owned(),
            })
            .collect();
        format!("<{name}{attributes}>{content}</{name}>")
    }

    pub fn subscription(&mut self) -> String {
        match self.0.u8(..12) {
            0 | 1 => format!("{} and {}", self.absolute_path(), self.subscription()),
            2 => format!("({} or {})", self.absolute_path(), self.subscription()),
            3 => format!("({} | {})", self.absolute_path(), self.absolute_path()),
            4 => format!("not({})", self.subscription()),
            5 | 6 => {
                let path = self.absolute_path() + self.pick(&["", "/@x", "//@y", "/text()", "/b"]);
                self.test(&path)
            }
            _ => self.absolute_path(),
        }
    }

    pub fn absolute_path(&mut self) -> String {
        self.pick(&["/", "//", "//"]).to_owned() + &self.relative_path(2)
    }

    fn relative_path(&mut self, depth: u8) -> String {
        let mut path = self.step(depth);
        for _ in 0..self.0.u8(..3) {
            path = path + self.pick(&["/", "/", "//"]) + &self.step(depth);
        }
        path
    }

    fn step(&mut self, depth: u8) -> String {
        let name = self.pick(&["a", "a", "a", "b", "b", "c", "*", "*", "n:a", "n:*"]);
        let mut step = match self.0.u8(..30) {
            0 => return "..".to_owned(),
            1 => "node()".to_owned(),
            2 | 3 => format!("{}::{name}", self.pick(AXES)),
            _ => name.to_owned(),
        };
        while depth > 0 && self.0.u8(..10) < 2 + depth {
            step += &format!("[{}]", self.predicate(depth - 1));
        }
        step
    }

    fn predicate(&mut self, depth: u8) -> String {
        match self.0.u8(..20) {
            0 => self
                .pick(&[
                    "1",
                    "2",
                    "last()",
                    "position() > 1",
                    "position() = last() - 1",
                ])
                .to_owned(),
            1 | 2 => format!("{} and {}", self.predicate(0), self.predicate(depth)),
            3..=5 => format!("({} or {})", self.predicate(0), self.predicate(depth)),
            6 => format!("not({})", self.predicate(depth)),
            7 | 8 => self.field(depth),
            9 => {
                let field = self.field(depth);
                format!(
                    "{field} > {} and {field} <= {}",
                    self.pick(NUMBERS),
                    self.pick(NUMBERS)
                )
            }
            _ => {
                let field = self.field(depth);
                self.test(&field)
            }
        }
    }

    fn field(&mut self, depth: u8) -> String {
        match self.0.u8(..8) {
            0 => self.relative_path(depth) + self.pick(&["", "/@x"]),
            1 => self
                .pick(&[
                    ".//b",
                    ".//@x",
                    "../@x",
                    "@*",
                    "@n:x",
                    "/a/@x",
                    "(a | @y)",
                    "*/*",
                    "@*[1]",
                    "../b",
                    "(a | b)[@x = 1]",
                    "(b | @y)[. > 1]",
                    "(a)[2]/@x",
                    "//b[@y = 2]",
                    "(../b | ../@y)",
                    "(b[@x = 1] | c[. = 2])[1]",
                    "b[@x = 2]/@y",
                ])
                .to_owned(),
            _ => self
                .pick(&["@x", "@x", "@y", "@y", ".", "text()", "a", "b", "b/@x"])
                .to_owned(),
        }
    }

    fn test(&mut self, field: &str) -> String {
        let (text, number, comparison) =
            (self.pick(TEXTS), self.pick(NUMBERS), self.pick(COMPARISONS));
        let equality = self.pick(&["=", "=", "!="]);
        let function = self.pick(&[
            "string",
            "number",
            "normalize-space",
            "count",
            "sum",
            "string-length",
            "local-name",
        ]);
        match self.0.u8(..23) {
            0..=3 => format!("{field} {equality} {text}"),
            4..=7 => format!("{field} {comparison} {number}"),
            8 => format!("{number} {comparison} {field}"),
            9 | 10 => format!("contains({field}, {text})"),
            11 => format!("starts-with({field}, {text})"),
            12 => format!("{function}({field}) {equality} {text}"),
            13 => format!("{function}({field}) {comparison} {number}"),
            14 => format!("contains({function}({field}), {text})"),
            15 => format!("{function}({field})"),
            16 => format!("-{field} * b[@x = 1] {comparison} {number}"),
            17 => {
                let letters = self.pick(&[
                    "'UP', 'up'",
                    "'UPER', 'uper'",
                    "'U', 'u'",
                    "'Pp', 'pu'",
                    "'UP', 'u'",
                ]);
                format!("contains(translate({field}, {letters}), {text})")
            }
            18 => {
                let outer = self.pick(&["round", "string", "string-length", "boolean", "-"]);
                match self.0.bool() {
                    true => format!("{outer}({function}({field})) {comparison} {number}"),
                    false => format!(
                        "starts-with({outer}({function}({field})), {})",
                        self.pick(&["'N'", "'0'", text])
                    ),
                }
            }
            19 => {
                let operator = self.pick(&["+", "-", "*", "div", "mod"]);
                format!("{function}({field}) {operator} count(b[@x = 1]) {comparison} {number}")
            }
            20 => format!("normalize-space(translate({field}, 'UP', 'up')) {equality} {text}"),
            _ => {
                let other = self.pick(&[
                    "@y",
                    "b",
                    "true()",
                    "@x * 2",
                    "string(b[@x = 1])",
                    "count(a[@y = 1])",
                ]);
                match self.0.bool() {
                    true => format!("{field} {comparison} {other}"),
                    false => format!("{function}({field}) {comparison} {other}"),
                }
            }
        }
    }
}
