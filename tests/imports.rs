//! Imports run one way: between the modules of docs/architecture.md, and between single files.

use std::collections::{BTreeMap, BTreeSet};

/// These do no I/O. A module may import only those before it, here and in `WITH_IO`.
const PURE: &str = "model plot xml xpath filter explain qoi dias engine";
const WITH_IO: &str = "net store sources delivery cluster runtime federation services web cli";
const IO_PATHS: [&str; 6] = [
    "tokio::",
    "sqlx::",
    "reqwest::",
    "axum::",
    "std::fs",
    "std::net",
];

type ModulePath = Vec<String>;

struct SourceFile {
    /// Without comments and tests.
    code: String,
    /// The paths of its `use` items, each with whether it is a re-export.
    uses: Vec<(ModulePath, bool)>,
}

struct Crate(BTreeMap<ModulePath, SourceFile>);

impl Crate {
    fn read() -> Self {
        let root = format!("{}/src/", env!("CARGO_MANIFEST_DIR"));
        let paths = glob::glob(&format!("{}*/**/*.rs", glob::Pattern::escape(&root))).unwrap();
        let plot = std::iter::once(format!("{root}plot.rs").into());
        let mut files = BTreeMap::new();
        for path in paths.map(Result::unwrap).chain(plot) {
            let name = &path.to_str().unwrap()[root.len()..];
            let parts = name.trim_end_matches(".rs").split(['/', '\\']);
            let module = Vec::from_iter(parts.filter(|part| *part != "mod").map(str::to_owned));
            if !module
                .iter()
                .any(|part| part.ends_with("tests") || part == "testing")
            {
                files.insert(
                    module,
                    SourceFile::new(&std::fs::read_to_string(path).unwrap()),
                );
            }
        }
        Self(files)
    }

    /// The file that defines what `path` names in `module`, following re-exports.
    fn resolve(&self, module: &[String], path: &[String]) -> Option<ModulePath> {
        let mut current = module.to_vec();
        for (position, part) in path.iter().enumerate() {
            let child = [&current[..], std::slice::from_ref(part)].concat();
            match part.as_str() {
                "crate" => current.clear(),
                "super" => drop(current.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => current = child,
                _ if position == 0 => return None,
                _ => {
                    let mut uses = self.0.get(&current)?.uses.iter();
                    let source = uses.find(|(path, _)| path.last() == Some(part));
                    let defined = source.and_then(|(path, _)| self.resolve(&current, path));
                    return defined.or(Some(current));
                }
            }
        }
        Some(current)
    }

    fn imports_of(&self, module: &ModulePath) -> BTreeSet<ModulePath> {
        let uses = self.0[module]
            .uses
            .iter()
            .filter(|(_, is_reexport)| !is_reexport);
        let imported = uses.filter_map(|(path, _)| self.resolve(module, path));
        imported.filter(|other| other != module).collect()
    }
}

impl SourceFile {
    fn new(text: &str) -> Self {
        let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let lines = text.lines().filter(|line| !line.trim().starts_with("//"));
        let code = Vec::from_iter(lines).join("\n");
        let mut uses = Vec::new();
        for (start, _) in code.match_indices("use ") {
            let before = code[..start].rsplit('\n').next().unwrap().trim();
            if before.is_empty() || before.starts_with("pub") {
                let tree = code[start + 4..].split(';').next().unwrap();
                uses.extend(
                    paths_in(tree)
                        .into_iter()
                        .map(|path| (path, !before.is_empty())),
                );
            }
        }
        Self { code, uses }
    }
}

/// The paths of a `use` tree such as `a::{b, c::{d as e}}`.
fn paths_in(tree: &str) -> Vec<ModulePath> {
    let (mut paths, mut prefixes) = (Vec::new(), vec![Vec::new()]);
    for piece in tree.split_inclusive(['{', '}', ',']) {
        let text = piece.split(" as ").next().unwrap();
        let words = text
            .split([':', '{', '}', ',', ' ', '\n'])
            .filter(|word| !word.is_empty());
        let words = Vec::from_iter(words.map(str::to_owned));
        let path = [&prefixes.last().unwrap()[..], &words].concat();
        if piece.ends_with('{') {
            prefixes.push(path);
        } else if !words.is_empty() {
            paths.push(path);
        }
        if piece.ends_with('}') {
            prefixes.pop();
        }
    }
    paths
}

#[test]
fn nested_use_trees_are_expanded() {
    let paths = paths_in("crate::{web::{a, b as c},\n cli}");
    let paths = Vec::from_iter(paths.iter().map(|path| path.join("::")));
    assert_eq!(paths, ["crate::web::a", "crate::web::b", "crate::cli"]);
}

#[test]
fn modules_import_only_earlier_ones_and_pure_ones_do_no_io() {
    let order = Vec::from_iter(PURE.split(' ').chain(WITH_IO.split(' ')));
    let mut faults = Vec::new();
    for (module, file) in Crate::read().0 {
        let rank = order
            .iter()
            .position(|name| *name == module[0])
            .expect(&module[0]);
        let mut forbidden = order[rank + 1..].to_vec();
        forbidden.extend((module[0] == "web").then_some("store"));
        let mut paths = Vec::from_iter(forbidden.iter().map(|name| format!("crate::{name}")));
        if PURE.split(' ').any(|name| name == module[0]) {
            paths.extend(IO_PATHS.map(str::to_owned));
        }
        let imports = Vec::from_iter(file.uses.iter().map(|(path, _)| path.join("::")));
        let code = file.code + &imports.join("\n");
        let used = paths.into_iter().filter(|path| code.contains(path));
        faults.extend(used.map(|path| format!("{} uses {path}", module.join("::"))));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let files = Crate::read();
    let imports = files
        .0
        .keys()
        .map(|module| (module.clone(), files.imports_of(module)));
    let mut left = BTreeMap::from_iter(imports);
    assert!(left.values().map(BTreeSet::len).sum::<usize>() > 1000);
    // Removing the files that import none of the rest, or that none imports, leaves the circles.
    loop {
        let all = left.clone();
        let imported = BTreeSet::from_iter(all.values().flatten());
        left.retain(|module, imports| {
            imported.contains(module) && imports.iter().any(|other| all.contains_key(other))
        });
        if left.len() == all.len() {
            break;
        }
    }
    let in_circles = Vec::from_iter(left.keys().map(|module| module.join("::")));
    assert!(in_circles.is_empty(), "{in_circles:#?}");
}
