//! `missing-distribution`, `undeclared-dependency` and `version-conflict`.

use itertools::Itertools;
use rustc_hash::FxHashSet;
use selfheal_python::ast::Stmt;
use selfheal_python::library::Resolved;
use selfheal_python::syntax::first_part;
use selfheal_rules::Severity;

use super::absence::{is_gone, uninstalled};
use super::certainty::supplies_itself;
use super::declared::{outdated, undeclared};
use super::distributions::{distribution_of, is_published};
use super::scan::Scan;
use crate::wording::listed;
use crate::{Finding, Fix};

pub fn check(scan: &Scan) -> Vec<Finding> {
    let project = scan.project;
    let supplies_itself = supplies_itself(scan.file.text());
    let (mut findings, mut seen) = (Vec::new(), FxHashSet::default());
    for (stmt, place, module, name) in scan.imports.modules() {
        let absent = uninstalled(project, module, name);
        let works = || {
            !matches!(project.library.import(module), Resolved::Missing)
                && !name.is_some_and(|name| is_gone(project, module, name))
        };
        let present = || distribution_of(project, module).filter(|_| works());
        let Some(distribution) = absent.clone().or_else(present) else { continue };
        if !seen.insert(distribution.clone()) {
            continue;
        }
        findings.extend(
            conflict(scan, &distribution).map(|it| scan.finding("version-conflict", place, it)),
        );
        if supplies_itself
            || first_part(module) == "workflows"
            || !is_published(project, &distribution)
        {
            continue;
        }
        // An import in a function or a branch is often of an optional provider.
        let is_unconditional = scan.file.body.iter().any(|top: &Stmt| std::ptr::eq(top, stmt));
        let advice = (!is_unconditional).then_some(Severity::Info);
        if absent.is_some() {
            let python = project.interpreter().map(|it| format!(" for {}", it.display()));
            let message = format!(
                "`{module}` needs {distribution}, which is not installed{}",
                python.unwrap_or_default()
            );
            let mut finding = scan.finding("missing-distribution", place, message);
            finding.severity = advice.unwrap_or(finding.severity);
            findings.push(finding);
        }
        if let Some(gap) = undeclared(scan, &distribution) {
            let manifest = gap.manifest.source.path.file_name().unwrap_or_default().display();
            let message =
                format!("`{module}` needs {distribution}, which {manifest} does not declare");
            let mut finding = scan.finding("undeclared-dependency", place, message);
            finding.severity =
                advice.or((!gap.is_certain).then_some(Severity::Info)).unwrap_or(finding.severity);
            let title = format!("Add {distribution} to {manifest}");
            let fix = gap.edit(project, &distribution).map(|edit| Fix::safe(title, [edit]));
            finding.fix = fix.map(|fix| Fix { safe: gap.is_certain && is_unconditional, ..fix });
            findings.push(finding);
        }
    }
    findings.extend(excluded_target(scan));
    findings
}

fn excluded_target(scan: &Scan) -> Option<Finding> {
    let (_, place, ..) = *scan.imports.modules().first().filter(|_| scan.project.is_targeted())?;
    let (pins, edits): (Vec<_>, Vec<_>) = outdated(scan).into_iter().unzip();
    pins.first()?;
    let message = format!(
        "the project requires {}, which shuts out the target",
        listed(pins.iter().unique())
    );
    let mut finding = scan.finding("version-conflict", place, message);
    finding.fix(Fix::safe("Require the target's versions", edits));
    Some(finding)
}

/// The first requirement of an installed agent library that another one, or Pydantic, breaks.
fn conflict(scan: &Scan, distribution: &str) -> Option<String> {
    let project = scan.project;
    let environment = project.environment.as_ref().filter(|_| !project.is_targeted())?;
    let own = environment.distribution(distribution)?;
    own.requirements().iter().filter(|it| it.marker.is_none()).find_map(|wanted| {
        let matters = wanted.name == "pydantic" || project.version_of(&wanted.name).is_some();
        let other = environment.distribution(&wanted.name).filter(|_| matters)?;
        (!wanted.allows(&other.version)).then(|| {
            format!(
                "{distribution} {} requires {} {}, but {} is installed",
                own.version, wanted.name, wanted.versions, other.version
            )
        })
    })
}
