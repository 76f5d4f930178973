//! With no environment, a project may allow several releases. A finding is sure if it holds in the
//! oldest of them as well as in the newest.

use std::sync::LazyLock;

use regex::Regex;
use selfheal_python::project::Requirement;
use selfheal_python::{Imports, Project, SourceFile};
use selfheal_rules::Severity;

use crate::Finding;

/// The checks whose verdict can differ between two releases of a library.
const VERSIONED: &[&str] = &[
    "missing-argument",
    "moved-import",
    "pre-v1-openai-api",
    "removed-api",
    "removed-method",
    "swallowed-kwarg",
    "tool-error-not-handled",
    "undeclared-model-field",
    "unknown-argument",
    "wrong-engine-method",
];

/// Text by which a notebook or a script shows that it gets its own packages.
const SELF_SUPPLIED: &[&str] = &["pip install", "pip3 install", "uv add", "# /// script"];

static PIN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(?-u:\b)(langchain|langgraph|llama[-_]index|openai|anthropic)[^\s"'\\]*[=<][^\s"'\\]*"#,
    )
    .expect("the pattern is valid")
});

pub fn supplies_itself(text: &str) -> bool {
    SELF_SUPPLIED.iter().any(|sign| text.contains(sign))
}

/// Makes hints of the findings in a file that installs other releases than those that were read,
/// or that serves a notebook which does.
pub fn soften_self_supplied(imports: &Imports, file: &SourceFile, findings: &mut [Finding]) {
    let project = &imports.project;
    if project.is_targeted() || !findings.iter().any(is_at_stake) {
        return;
    }
    let is_other = |pin: &Requirement| {
        project.version_of(&pin.name).is_some_and(|known| !pin.allows(&known.version))
    };
    let other_pin = |text: &str| {
        supplies_itself(text).then_some(())?;
        PIN.find_iter(text).filter_map(|it| Requirement::parse(it.as_str())).find(is_other)
    };
    let own = other_pin(file.text()).map(|pin| ("this file", pin));
    let beside = || {
        let is_helper = file.source.notebook.is_none()
            && project.environment.is_none()
            && file.path().parent() != Some(&project.root);
        let notebooks = is_helper.then(|| imports.notebooks_beside(file.path()))?;
        Some(("a notebook beside it", notebooks.iter().find_map(|it| other_pin(&it.text))?))
    };
    if let Some((who, Requirement { name, versions, .. })) = own.or_else(beside) {
        let reason = format!("{who} installs {name}{versions}");
        findings.iter_mut().filter(|it| is_at_stake(it)).for_each(|it| soften(it, &reason));
    }
}

/// The first releases of LangGraph treat unset keys, streams and much else in their own way.
pub fn soften_early_langgraph(project: &Project, findings: &mut [Finding]) {
    if project.version_of("langgraph").is_some_and(|it| it.version.release() < &[0, 1][..]) {
        let on_graphs = findings.iter_mut().filter(|it| it.check.library == "LangGraph");
        on_graphs.for_each(|it| soften(it, "LangGraph before 0.1 may differ"));
    }
}

/// Makes hints of the findings that `in_oldest` does not give too.
pub fn soften_uncertain(
    project: &Project,
    findings: &mut [Finding],
    in_oldest: impl FnOnce() -> Vec<Finding>,
) {
    let Some(oldest) = project.oldest.as_ref().filter(|_| findings.iter().any(is_at_stake)) else {
        return;
    };
    let confirmed = if oldest.versions.is_empty() { Vec::new() } else { in_oldest() };
    for finding in findings.iter_mut().filter(|finding| is_at_stake(finding)) {
        if !confirmed.iter().any(|other| other.key() == finding.key()) {
            soften(finding, "the project may use an older release");
        }
    }
}

fn is_at_stake(finding: &Finding) -> bool {
    VERSIONED.contains(&finding.check.name)
}

fn soften(finding: &mut Finding, reason: &str) {
    finding.severity = Severity::Hint;
    finding.message += &format!(" ({reason})");
    // The fix could break code that works in the release that is really used.
    finding.fix.iter_mut().for_each(|fix| fix.safe = false);
}
