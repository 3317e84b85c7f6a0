//! A minimal Markdown reader for the README, the changelog and the pages under docs/.

use std::path::{Path, PathBuf};

pub struct Page {
    pub path: PathBuf,
    /// The text outside code blocks.
    pub prose: String,
    pub blocks: Vec<Block>,
}

pub struct Block {
    pub language: String,
    pub code: String,
    /// The file and line, for a test's message.
    pub location: String,
}

pub fn all() -> Vec<Page> {
    let root = glob::Pattern::escape(env!("CARGO_MANIFEST_DIR"));
    let patterns =
        ["README.md", "CHANGELOG.md", "docs/**/*.md"].map(|rest| format!("{root}/{rest}"));
    let paths = patterns
        .iter()
        .flat_map(|pattern| glob::glob(pattern).unwrap());
    paths.map(|path| Page::read(&path.unwrap())).collect()
}

pub fn named(name: &str) -> Page {
    Page::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join(name))
}

pub fn blocks_in(language: &str) -> Vec<Block> {
    let blocks = all().into_iter().flat_map(|page| page.blocks);
    blocks.filter(|block| block.language == language).collect()
}

impl Page {
    pub fn read(path: &Path) -> Self {
        let text = std::fs::read_to_string(path).unwrap();
        let (mut prose, mut blocks) = (String::new(), Vec::new());
        let mut lines = text.lines().zip(1..);
        while let Some((line, number)) = lines.next() {
            let Some(language) = line.trim().strip_prefix("```") else {
                prose += &format!("{line}\n");
                continue;
            };
            let code = lines.by_ref().take_while(|(line, _)| line.trim() != "```");
            blocks.push(Block {
                language: language.to_owned(),
                code: code.map(|(line, _)| format!("{line}\n")).collect(),
                location: format!("{}:{number}", path.display()),
            });
        }
        Self {
            path: path.to_owned(),
            prose,
            blocks,
        }
    }

    /// The inline code spans, with a table's `\|` unescaped.
    pub fn spans(&self) -> Vec<String> {
        let spans = self.prose.split('`').skip(1).step_by(2);
        spans.map(|span| span.replace("\\|", "|")).collect()
    }

    /// The targets of links and images.
    pub fn links(&self) -> Vec<&str> {
        let text = self.prose.split('`').step_by(2);
        let links = text.flat_map(|text| text.split("](").skip(1));
        links.map(|link| link.split(')').next().unwrap()).collect()
    }

    /// The headings' URL fragments, as GitHub generates them.
    pub fn anchors(&self) -> Vec<String> {
        let anchor = |heading: &str| {
            let mut title = heading.trim_start_matches('#').trim().to_lowercase();
            title.retain(|letter| letter.is_alphanumeric() || " -_".contains(letter));
            title.replace(' ', "-")
        };
        let headings = self.prose.lines().filter(|line| line.starts_with('#'));
        headings.map(anchor).collect()
    }
}
