//! The allowed differences, read from the tables in differences.md.

/// One question, and what each server said.
pub struct Difference {
    pub name: String,
    pub record_type: &'static str,
    pub ours: String,
    pub theirs: String,
}

/// One name pattern of a row. Each field holds the patterns in backticks of its cell.
#[derive(Debug)]
pub struct Allowed {
    pub line: usize,
    pub name: String,
    /// The one version of CoreDNS that is known to show it, from the end of its case.
    pub only_in: Option<String>,
    types: Vec<String>,
    ours: Vec<String>,
    theirs: Vec<String>,
}

impl Allowed {
    pub fn covers(&self, difference: &Difference) -> bool {
        let any = |patterns: &[String], text| patterns.iter().any(|pattern| matches(pattern, text));
        matches(&self.name, &difference.name)
            && any(&self.types, difference.record_type)
            && any(&self.ours, &difference.ours)
            && any(&self.theirs, &difference.theirs)
    }
}

pub fn read() -> Vec<Allowed> {
    let page = include_str!("differences.md");
    let mut allowed = Vec::new();
    let mut in_table = false;
    for (line, row) in (1..).zip(page.lines()) {
        in_table = row.starts_with("| Case | Names | Types | slicedns | CoreDNS |")
            || in_table && row.starts_with('|');
        let cells: Vec<Vec<String>> = row
            .split('|')
            .map(|cell| cell.split('`').skip(1).step_by(2).map(String::from).collect())
            .collect();
        let case = row.split('|').nth(1).unwrap_or_default().trim();
        let only_in = case.strip_suffix(')').and_then(|case| Some(case.rsplit_once(" (")?.1));
        if let (true, [_, _case, names, types, ours, theirs, ..]) = (in_table, &cells[..]) {
            allowed.extend(names.iter().map(|name| Allowed {
                line,
                name: name.clone(),
                only_in: only_in.map(String::from),
                types: types.clone(),
                ours: ours.clone(),
                theirs: theirs.clone(),
            }));
        }
    }
    allowed
}

/// Whether `text` is `pattern`, in which `*` stands for any run of characters.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    text.strip_prefix(head)
        .is_some_and(|tail| (0..=tail.len()).any(|at| matches(rest, &tail[at..])))
}
