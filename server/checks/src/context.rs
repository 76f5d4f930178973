//! What a check is given, and how it reports.

use std::cell::{RefCell, RefMut};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use selfheal_python::flow::{Call, Event, Flow, Run, Site};
use selfheal_python::library::Library;
use selfheal_python::{Project, SourceFile};
use selfheal_rules::{Check, Severity};

use crate::{Finding, Location, intent};

pub type CheckFn = fn(&Context);

pub struct Context<'a> {
    pub flow: &'a Flow<'a>,
    /// The file that is analysed. Events, and so findings, may also lie in the files that it uses.
    pub file: &'a SourceFile,
    pub runs: Vec<&'a Run<'a>>,
    calls: Vec<&'a Call<'a>>,
    findings: RefCell<Vec<Finding>>,
}

impl<'a> Context<'a> {
    pub fn new(flow: &'a Flow<'a>) -> Self {
        let runs = flow.runs();
        let calls = runs.iter().flat_map(|run| run.calls()).collect();
        Self { flow, file: flow.file, runs, calls, findings: RefCell::default() }
    }

    pub fn project(&self) -> &'a Project {
        &self.flow.imports.project
    }

    pub fn library(&self) -> &'a Library {
        self.flow.library()
    }

    /// The events of all runs. Code that is reached along several paths is met once for each.
    pub fn events(&self) -> impl Iterator<Item = &'a Event<'a>> {
        self.runs.iter().flat_map(|run| &run.events)
    }

    pub fn calls(&self) -> impl Iterator<Item = &'a Call<'a>> + Clone {
        self.calls.iter().copied()
    }

    /// Reports a finding of the check whose page is `rules/checks/{check}.md`. Repeats are merged.
    pub fn report(
        &self,
        check: &str,
        at: impl Into<Location>,
        message: impl Into<String>,
    ) -> RefMut<'_, Finding> {
        let check = Check::find(check).unwrap_or_else(|| panic!("the check {check} has no page"));
        let finding = Finding::new(check, at.into(), message.into());
        RefMut::map(self.findings.borrow_mut(), |findings| findings.push_mut(finding))
    }

    /// Whether an earlier check has found an error or warning within this code.
    pub fn has_reported(&self, site: Site) -> bool {
        self.findings.borrow().iter().any(|Finding { location, severity, .. }| {
            matches!(severity, Severity::Error | Severity::Warning)
                && site.range.contains_range(location.range)
                && location.path() == site.file.path()
        })
    }

    pub fn extend(&self, findings: Vec<Finding>) {
        self.findings.borrow_mut().extend(findings);
    }

    pub fn run(&self, checks: &[CheckFn]) {
        checks.iter().for_each(|check| self.isolated(|| check(self)));
    }

    /// A panic costs only this work, on this file. The panic hook has logged it.
    pub fn isolated(&self, work: impl FnOnce()) {
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            self.log("a check failed and was skipped");
        }
    }

    /// Says why the findings of this file may be incomplete.
    pub fn log(&self, cause: &str) {
        writeln!(std::io::stderr(), "selfheal: {}: {cause}", self.file.path().display()).ok();
    }

    pub fn into_findings(self) -> Vec<Finding> {
        let mut findings = self.findings.take();
        findings.retain_mut(|finding| {
            let Ok(file) = self.flow.imports.read(finding.location.path()) else { return true };
            let site = Site::new(&file, finding.location.range);
            let is_half_typed = finding.check.name != "syntax-error" && file.is_damaged(site.range);
            intent::soften_one_off(finding, site);
            intent::soften_bad_example(finding, site);
            intent::soften_leftover(finding, site, &self);
            !is_half_typed && !intent::is_foreseen(finding, site)
        });
        findings
    }
}

impl From<Site<'_>> for Location {
    fn from(site: Site) -> Self {
        Self { source: site.file.source.clone(), range: site.range }
    }
}

#[cfg(test)]
mod tests {
    use selfheal_python::{Options, Workspace};

    use super::*;

    #[test]
    fn a_panic_costs_only_its_own_check() {
        fn report<'a>(cx: &'a Context, message: &str) -> RefMut<'a, Finding> {
            cx.report("syntax-error", cx.calls().next().unwrap().site, message)
        }
        fn library(cx: &Context) {
            cx.run(&[
                |cx| drop(report(cx, "before")),
                |cx| {
                    let _borrowed = report(cx, "during");
                    panic!("a bug")
                },
                |cx| drop(report(cx, "after")),
            ]);
        }
        let path = std::path::Path::new("/a.py");
        let workspace = Workspace::new(Options { python: None, is_indexed: |_| false });
        let snapshot = workspace.snapshot().with_text(path, "f()".into());
        let findings = Flow::of(
            &snapshot,
            path,
            |_, _| None,
            |flow| {
                let cx = Context::new(flow);
                cx.run(&[library, |_| panic!("a bug"), |cx| drop(report(cx, "another library"))]);
                cx.into_findings()
            },
        );
        let messages: Vec<_> = findings.unwrap().into_iter().map(|it| it.message).collect();
        assert_eq!(messages, ["before", "during", "after", "another library"]);
    }

    /// A test cannot read its own standard error, so this runs the one above in a process.
    #[test]
    fn a_panic_is_logged_with_its_file() {
        let mut test = std::process::Command::new(std::env::current_exe().unwrap());
        let output = test.args(["a_panic_costs_only_its_own_check", "--nocapture"]).output();
        let log = String::from_utf8(output.unwrap().stderr).unwrap();
        assert_eq!(log.matches("a bug").count(), 2, "{log}");
        assert_eq!(log.matches("/a.py: a check failed and was skipped").count(), 2, "{log}");
    }
}
